"""litellm, and what its table knows of a model: prices, sizes and the day on which it is retired."""

import logging
import os
import re
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cache
from typing import Any

Facts = dict[str, Any]
_NOTICE = timedelta(days=30)
# Each maker's line of models for everyday coding. The group is the version.
_LINES = {
    "anthropic": r"claude-sonnet-(\d(?:-\d)?)",
    "openai": r"gpt-([\d.]+)(?:-sol)?",
    "gemini": r"gemini/gemini-([\d.]+)-(?:pro|flash)",
}
# The standard tier alone: Arbor asks for no priority, and for no caching by the hour.
_RATE = re.compile(
    r"(input_cost_per_token|cache_creation_input_token_cost|output_cost_per_token)(?:_above_(\d+)k_tokens)?"
)


@cache
def load_litellm() -> Any:
    """The import takes seconds. Without these switches it would also call GitHub and load `./.env`."""
    os.environ.update(
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
        LITELLM_MODE="PRODUCTION",
    )
    import litellm

    litellm.disable_hf_tokenizer_download = True
    litellm.disable_aiohttp_transport = (
        True  # aiohttp complains on the terminal of sessions left open at exit
    )
    litellm.suppress_debug_info = True
    for name in ("LiteLLM", "LiteLLM Router", "LiteLLM Proxy"):
        logging.getLogger(name).disabled = True
    return litellm


def facts_of(provider: str, name: str) -> Facts:
    """Empty for an unlisted model. Not `get_model_info`, which calls some providers."""
    table, name = load_litellm().model_cost, name.removeprefix("responses/")
    facts: Facts = table.get(f"{provider.removesuffix('_chat')}/{name}") or table.get(name, {})
    return facts if "litellm_provider" in facts else {}


@dataclass(frozen=True)
class Price:
    """Dollars a token."""

    input: float
    output: float
    above: dict[int, "Price"] = field(
        default_factory=dict
    )  # the rates of prompts longer than so many tokens

    def at(self, input_tokens: int) -> "Price":
        return self.above.get(
            max((size for size in self.above if input_tokens > size), default=0), self
        )

    def of(self, input_tokens: int, output_tokens: int) -> float:
        rates = self.at(input_tokens)
        return rates.input * input_tokens + rates.output * output_tokens


def listed_price(facts: Facts) -> Price | None:
    """The highest rates that can apply: writing to the cache costs more than plain input."""
    if facts.get("input_cost_per_token") is None or facts.get("output_cost_per_token") is None:
        return None
    found = [(match, facts[key] or 0) for key in facts if (match := _RATE.fullmatch(key))]
    rates = [
        (int(match[2] or 0) * 1000, match[1].startswith("output"), rate) for match, rate in found
    ]

    def highest(size: int, of_output: bool) -> float:
        return float(
            max(
                rate for start, is_output, rate in rates if start <= size and is_output == of_output
            )
        )

    above = {size: Price(highest(size, False), highest(size, True)) for size, _, _ in rates if size}
    return Price(highest(0, False), highest(0, True), above)


def retirement(facts: Facts) -> str:
    """Words for a model that is retired or soon will be, and nothing for any other."""
    day, today = str(facts.get("deprecation_date", "")), date.today()
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", day) or day > str(today + _NOTICE):
        return ""
    return f"{'was' if day <= str(today) else 'will be'} retired on {day}"


def suggestion(provider: str) -> str:
    """The newest model of its usual line that can call tools and is here to stay, or else a placeholder."""
    versions = {
        name.removeprefix(f"{provider}/"): [int(part) for part in re.findall(r"\d+", match[1])]
        for name, facts in load_litellm().model_cost.items()
        if provider in _LINES and (match := re.fullmatch(_LINES[provider], name))
        if facts.get("supports_function_calling") and not retirement(facts)
    }
    return f"{provider}/{max(versions, key=versions.__getitem__, default='MODEL')}"
