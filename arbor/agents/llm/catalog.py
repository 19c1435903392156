"""Loads litellm, and reads its table of models: their prices, sizes and retirement dates."""

import logging
import os
import re
import warnings
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cache
from typing import Any

Facts = dict[str, Any]  # one model's entry in litellm's table

_RETIREMENT_NOTICE = timedelta(days=30)
# Each provider's family of models for everyday coding. The group is the version.
_CODING_MODELS = {
    "anthropic": r"claude-sonnet-(\d(?:-\d)?)",
    "openai": r"gpt-([\d.]+)(?:-sol)?",
    "gemini": r"gemini/gemini-([\d.]+)-(?:pro|flash)",
}
# litellm's providers, by the name that OpenRouter has for each maker.
_MAKERS = {"anthropic": "anthropic", "openai": "openai", "google": "gemini", "x-ai": "xai"}
# Only the standard tier's rates: Arbor asks for no priority, and for no caching by the hour.
_RATE_KEY = re.compile(
    r"(?P<kind>input_cost_per_token|cache_creation_input_token_cost|output_cost_per_token)"
    r"(?:_above_(?P<thousands>\d+)k_tokens)?"
)


@cache
def load_litellm() -> Any:
    """Import litellm, which takes seconds, and keep it quiet."""
    # Without these, the import would call GitHub and load `./.env`.
    os.environ.update(
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
        LITELLM_MODE="PRODUCTION",
    )
    import litellm

    litellm.disable_hf_tokenizer_download = True
    # aiohttp complains on the terminal about connections that are left open at exit.
    litellm.disable_aiohttp_transport = True
    litellm.suppress_debug_info = True
    for name in ("LiteLLM", "LiteLLM Router", "LiteLLM Proxy"):
        logging.getLogger(name).disabled = True
    # pydantic says this of litellm's types for Gemini.
    warnings.filterwarnings("ignore", message=".* using the `ReadOnly` qualifier")
    return litellm


def facts_of(provider: str, name: str) -> Facts:
    """Return the model's entry in the table, which is empty for an unlisted model."""
    # litellm's `get_model_info` is not used, because it calls some providers.
    table = load_litellm().model_cost
    name = name.removeprefix("responses/")
    facts: Facts = table.get(f"{provider.removesuffix('_chat')}/{name}") or table.get(name, {})
    if "litellm_provider" in facts:
        return facts
    if provider == "openrouter":
        return _makers_facts(name)
    return {}


def _makers_facts(openrouter_name: str) -> Facts:
    """Return the maker's own entry. The table lists few of OpenRouter's, which has their prices."""
    maker, _, name = openrouter_name.partition("/")
    if maker not in _MAKERS:
        return {}
    if maker == "anthropic":
        name = name.replace(".", "-")
    return facts_of(_MAKERS[maker], name)


@dataclass(frozen=True)
class Price:
    """A model's rates, in dollars a token."""

    input: float
    output: float
    # The rates for prompts that are longer than so many tokens.
    above: dict[int, "Price"] = field(default_factory=dict)
    cached_input: float | None = None  # for what is read from the provider's cache

    def at(self, input_tokens: int) -> "Price":
        """Return the rates for a prompt of this length."""
        passed_sizes = [size for size in self.above if input_tokens > size]
        if not passed_sizes:
            return self
        return self.above[max(passed_sizes)]

    def of(self, input_tokens: int, output_tokens: int) -> float:
        """Return the cost of one call, in dollars."""
        rates = self.at(input_tokens)
        return rates.input * input_tokens + rates.output * output_tokens


def listed_price(facts: Facts) -> Price | None:
    """Return the highest rates that can apply: writing to the cache costs more than plain input."""
    if facts.get("input_cost_per_token") is None or facts.get("output_cost_per_token") is None:
        return None

    # Each rate, with the prompt size above which it applies.
    input_rates: list[tuple[int, float]] = []
    output_rates: list[tuple[int, float]] = []
    for key, rate in facts.items():
        match = _RATE_KEY.fullmatch(key)
        if match:
            rates = output_rates if match["kind"].startswith("output") else input_rates
            rates.append((int(match["thousands"] or 0) * 1000, float(rate or 0)))

    above = {}
    for size, _ in input_rates + output_rates:
        if size:
            above[size] = Price(_highest_rate(input_rates, size), _highest_rate(output_rates, size))
    return Price(
        _highest_rate(input_rates, 0),
        _highest_rate(output_rates, 0),
        above,
        cached_input=facts.get("cache_read_input_token_cost"),
    )


def _highest_rate(rates: list[tuple[int, float]], prompt_size: int) -> float:
    return max(rate for size, rate in rates if size <= prompt_size)


def retirement(facts: Facts) -> str:
    """Return a phrase for a model that is retired or soon will be, and "" for any other."""
    day = str(facts.get("deprecation_date", ""))
    today = date.today()
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", day) or day > str(today + _RETIREMENT_NOTICE):
        return ""
    if day <= str(today):
        return f"was retired on {day}"
    return f"will be retired on {day}"


def suggestion(provider: str) -> str:
    """Name the provider's newest coding model that calls tools and isn't retiring.

    Where none is known, the name is a placeholder.
    """
    placeholder = f"{provider}/MODEL"
    if provider not in _CODING_MODELS:
        return placeholder
    versions = {}
    for name, facts in load_litellm().model_cost.items():
        match = re.fullmatch(_CODING_MODELS[provider], name)
        if match and facts.get("supports_function_calling") and not retirement(facts):
            full_name = f"{provider}/{name.removeprefix(f'{provider}/')}"
            versions[full_name] = [int(part) for part in re.findall(r"\d+", match[1])]
    return max(versions, key=lambda name: versions[name], default=placeholder)
