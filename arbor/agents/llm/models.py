"""Which model plays a role: where it is served, what it costs, and which options go with each request."""

import difflib
import logging
import os
import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from arbor.config import Config, LlmSettings
from arbor.errors import UsageError
from arbor.text import one_line

Role = Literal["coordinator", "executor"]
_DEFAULT_WINDOW = 128_000
_EFFORT_TOKENS = 4096  # the thinking budget that litellm gives Claude for reasoning_effort=high


@cache
def load_litellm() -> Any:
    """The import takes seconds. Without these switches it would also call GitHub and load `./.env`."""
    os.environ.update(
        LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True", LITELLM_MODE="PRODUCTION"
    )
    import litellm

    litellm.disable_hf_tokenizer_download = True
    litellm.disable_aiohttp_transport = True  # aiohttp complains on the terminal of sessions left open at exit
    litellm.suppress_debug_info = True
    for name in ("LiteLLM", "LiteLLM Router", "LiteLLM Proxy"):
        logging.getLogger(name).disabled = True
    return litellm


@dataclass(frozen=True)
class Price:
    """Dollars a token."""

    input: float
    output: float

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return self.input * input_tokens + self.output * output_tokens


@dataclass(frozen=True)
class Model:
    name: str
    provider: str
    window: int
    most_output: int
    least_output: int  # with fewer tokens than this, a reply isn't worth paying for
    price: Price | None  # the highest rates that can apply
    own_price: bool  # the user gave it, and litellm's bill is not used
    marks_cache: bool  # Claude caches a prefix only where it is marked
    missing_keys: list[str]
    options: dict[str, Any] = field(repr=False)


def model_for(config: Config, role: Role) -> Model:
    llm, litellm = config.llm, load_litellm()
    name = _name(llm, role)
    if not name:
        raise UsageError(f"The {role} has no model. Run `arbor setup`, or set llm.model.")
    provider, bare = _provider(name)
    # Not get_model_info: it calls some providers, and misses the models of the Responses API.
    listed = bare.removeprefix("responses/")
    facts = litellm.model_cost.get(f"{provider}/{listed}") or litellm.model_cost.get(listed, {})

    base_url, key = _endpoint(llm, role, provider)
    absent = [] if key else litellm.validate_environment(name)["missing_keys"]
    missing_keys = [variable for variable in absent if variable.endswith("_API_KEY")]
    if base_url and missing_keys:
        key, missing_keys = "none", []  # a local server needs no key, but the client library insists on one

    options: dict[str, Any] = {"api_base": base_url, "api_key": key, "timeout": llm.timeout}
    options |= llm.model_dump(include={"max_tokens", "temperature", "top_p", "reasoning_effort"})
    if llm.thinking_budget_tokens:
        options["thinking"] = {"type": "enabled", "budget_tokens": llm.thinking_budget_tokens}
    if llm.reasoning_effort and not facts and provider == "openai":
        options["allowed_openai_params"] = ["reasoning_effort"]  # litellm can't know what such a server takes
    if listed != bare or facts.get("mode") == "responses":
        options["store"] = False
        if facts.get("supports_reasoning") or not facts:
            options["include"] = ["reasoning.encrypted_content"]

    is_claude = provider == "anthropic" or (provider != "openai" and "claude" in name)
    thinking = llm.thinking_budget_tokens or (_EFFORT_TOKENS if is_claude and llm.reasoning_effort else 0)
    window = config.context.window or facts.get("max_input_tokens") or _DEFAULT_WINDOW
    most_output = llm.max_tokens or facts.get("max_output_tokens") or window
    own_price = _own_price(llm, listed_price := _listed_price(facts))
    return Model(
        name=name,
        provider=provider,
        window=window,
        most_output=most_output,
        least_output=min(most_output, thinking + 512),
        price=own_price or listed_price,
        own_price=own_price is not None,
        marks_cache=is_claude,
        missing_keys=missing_keys,
        options={option: value for option, value in options.items() if value is not None},
    )


def check_models(config: Config) -> None:
    """Refuses, before anything is spent, a model that can't be called or can't be kept within the budget."""
    has_model = bool(_name(config.llm, "coordinator"))
    roles: list[Role] = []
    if config.strategist.kind == "llm" or (config.strategist.kind == "auto" and has_model):
        roles.append("coordinator")
    if config.executor.kind == "llm" and (roles or config.ideas):
        roles.append("executor")
    for role in roles:
        model = model_for(config, role)
        if model.missing_keys:
            raise UsageError(f"{model.name} needs a key. Set {' or '.join(model.missing_keys)}, or run `arbor setup`.")
        _check_options(model)
        if model.price is None and (config.budget.cost or (role == "executor" and config.budget.node.cost)):
            raise UsageError(
                f"{model.name} has no known price, so a limit in dollars can't be kept. Set llm.input_price and "
                "llm.output_price (dollars a million tokens), or limit tokens instead."
            )


def _check_options(model: Model) -> None:
    litellm = load_litellm()
    provider, bare = _provider(model.name)
    names = ("temperature", "top_p", "reasoning_effort", "thinking", "allowed_openai_params")
    chosen = {name: model.options[name] for name in names if name in model.options}
    try:
        litellm.get_optional_params(model=bare.removeprefix("responses/"), custom_llm_provider=provider, **chosen)
    except litellm.BadRequestError as error:
        cause = re.split(r"\s*To drop", str(error).split(": ", 1)[-1])[0]  # the rest is advice for programmers
        raise UsageError(f"{model.name} refuses a setting: {one_line(cause, 300)} Change it under llm.") from None


def _name(llm: LlmSettings, role: Role) -> str | None:
    return (llm.coordinator_model if role == "coordinator" else llm.executor_model) or llm.model


def _provider(name: str) -> tuple[str, str]:
    litellm = load_litellm()
    try:
        bare, provider, *_ = litellm.get_llm_provider(name)
    except litellm.BadRequestError:
        given, slash, rest = name.partition("/")
        if slash and (close := difflib.get_close_matches(given.lower(), litellm.models_by_provider, n=1, cutoff=0.8)):
            raise UsageError(f"No provider is named {given!r}. Did you mean {close[0]}/{rest}?") from None
        raise UsageError(
            f"The provider of the model {name!r} is unknown. Write it as PROVIDER/MODEL, such as "
            f"anthropic/claude-sonnet-4-5, or as openai/{name} with llm.base_url for an OpenAI-compatible server."
        ) from None
    return provider, bare


def _endpoint(llm: LlmSettings, role: Role, provider: str) -> tuple[str | None, str | None]:
    """`base_url` and `api_key` belong to the main model: its key never goes to another provider or server."""
    own_url = llm.coordinator_base_url if role == "coordinator" else llm.executor_base_url
    main = llm.model or llm.coordinator_model or llm.executor_model or ""
    if own_url not in (None, llm.base_url) or _provider(main)[0] != provider:
        return own_url, None
    return llm.base_url, llm.api_key.get_secret_value() if llm.api_key else None


def _listed_price(facts: dict[str, Any]) -> Price | None:
    def highest(*prefixes: str) -> float:
        """Long prompts and cache writes cost more. Arbor asks for neither priority nor hour-long caching."""
        rates = [key for key in facts if key.startswith(prefixes) and "priority" not in key and "1hr" not in key]
        return float(max(facts[key] or 0 for key in rates))

    if facts.get("input_cost_per_token") is None or facts.get("output_cost_per_token") is None:
        return None
    return Price(highest("input_cost_per_token", "cache_creation_input_token_cost"), highest("output_cost_per_token"))


def _own_price(llm: LlmSettings, listed: Price | None) -> Price | None:
    if llm.input_price is None and llm.output_price is None:
        return None
    if llm.input_price is None or llm.output_price is None:
        raise UsageError("Set both llm.input_price and llm.output_price, or neither.")
    if listed and len({_name(llm, "coordinator"), _name(llm, "executor")} - {None}) > 1:
        return None  # of two models, one pair of prices is meant for the one that has none
    return Price(llm.input_price / 1e6, llm.output_price / 1e6)
