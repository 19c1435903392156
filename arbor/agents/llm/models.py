"""Which model plays a role: where it is served, what it costs, and which options go with each request."""

import difflib
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from arbor.agents.llm.catalog import (
    Facts,
    Price,
    facts_of,
    listed_price,
    load_litellm,
    retirement,
    suggestion,
)
from arbor.config import Config, LlmSettings
from arbor.errors import UsageError
from arbor.text import one_line

Role = Literal["coordinator", "executor"]
_DEFAULT_WINDOW = 128_000
_OLLAMA_WINDOW = 32_768  # it sets memory aside for the whole window
_UNLISTED_OUTPUT = 8192  # tokens; few servers refuse this much
_SAMPLING = ("temperature", "top_p", "reasoning_effort", "thinking", "allowed_openai_params")


@dataclass(frozen=True)
class Model:
    name: str
    route: str  # the name that litellm gets
    provider: str
    window: int
    most_output: int  # if no limit is sent
    safe_output: int  # the largest limit to send
    least_output: int  # with fewer tokens than this, a reply isn't worth paying for
    price: Price | None  # the highest rates that can apply
    own_price: bool  # the user gave it, and litellm's bill is not used
    is_claude: bool
    missing_keys: list[str]
    warning: str
    limit_option: str
    options: dict[str, Any] = field(repr=False)

    @property
    def address(self) -> tuple[str, str | None]:
        return self.name, self.options.get("api_base")


def models_for(config: Config, role: Role) -> list[Model]:
    """The role's own, and then those that take over from it."""
    own = model_for(config, role)
    return [
        own,
        *(_model(config, name, None) for name in config.llm.fallback_models if name != own.name),
    ]


def model_for(config: Config, role: Role) -> Model:
    if not (name := _name(llm := config.llm, role)):
        raise UsageError(f"The {role} has no model. Run `arbor setup`, or set llm.model.")
    return _model(
        config, name, llm.coordinator_base_url if role == "coordinator" else llm.executor_base_url
    )


def _model(config: Config, name: str, own_url: str | None) -> Model:
    llm, (provider, bare) = config.llm, _provider(name)
    facts = facts_of(provider, bare)
    base_url, key = _endpoint(llm, own_url, provider)
    absent = [] if key else load_litellm().validate_environment(name)["missing_keys"]
    missing_keys = [variable for variable in absent if variable.endswith("_API_KEY")]
    if base_url and missing_keys:
        key, missing_keys = (
            "none",
            [],
        )  # a local server needs no key, but the client library insists on one

    window = config.context.window or facts.get("max_input_tokens") or _DEFAULT_WINDOW
    limit_option = (
        "max_completion_tokens" if provider == "azure" else "max_tokens"
    )  # all deployments take that one
    options: dict[str, Any] = {"api_base": base_url, "api_key": key, "timeout": llm.timeout}
    options |= llm.model_dump(include={"temperature", "top_p", "reasoning_effort"}) | {
        limit_option: llm.max_tokens
    }
    if llm.thinking_budget_tokens:
        options["thinking"] = {"type": "enabled", "budget_tokens": llm.thinking_budget_tokens}
    if llm.reasoning_effort and not facts and provider in ("openai", "azure"):
        options["allowed_openai_params"] = [
            "reasoning_effort"
        ]  # litellm can't know what such a name stands for
    if provider.startswith(
        "ollama"
    ):  # without it, Ollama cuts a prompt to a few thousand tokens and says nothing
        options["num_ctx"] = window = config.context.window or min(window, _OLLAMA_WINDOW)
    if by_responses := _uses_responses(provider, bare, llm.reasoning_effort, base_url):
        options["store"] = False
        if facts.get("supports_reasoning") or not facts:
            options["include"] = ["reasoning.encrypted_content"]
    options = {option: value for option, value in options.items() if value is not None}

    is_claude = provider == "anthropic" or (provider != "openai" and "claude" in name)
    thinking = _check_options(name, options, is_claude)
    most_output = llm.max_tokens or facts.get("max_output_tokens") or window
    if most_output <= thinking:
        raise UsageError(
            f"{name} may think for {thinking} tokens, which leaves none of its {most_output} for the reply. "
            "Raise llm.max_tokens, or lower llm.thinking_budget_tokens or llm.reasoning_effort."
        )
    is_known = llm.max_tokens or facts.get("max_output_tokens")
    own_price = _own_price(llm, listed := listed_price(facts))
    return Model(
        name=name,
        route=f"{provider}/responses/{bare.removeprefix('responses/')}" if by_responses else name,
        provider=provider,
        window=window,
        most_output=most_output,
        safe_output=most_output if is_known else min(window // 2, _UNLISTED_OUTPUT) + thinking,
        least_output=min(most_output, thinking + 512),
        price=own_price or listed,
        own_price=own_price is not None,
        is_claude=is_claude,
        missing_keys=missing_keys,
        warning="" if base_url and provider == "openai" else _warning(name, provider, facts),
        limit_option=limit_option,
        options=options,
    )


def _warning(name: str, provider: str, facts: Facts) -> str:
    if not (words := retirement(facts)):
        return ""
    return f"{name} {words}, by litellm's table. Pick another with `arbor setup`, such as {suggestion(provider)}."


def _uses_responses(provider: str, bare: str, effort: str | None, base_url: str | None) -> bool:
    """litellm decides by a request's tools. One conversation must keep to one API, with tools or without."""
    if provider not in ("openai", "azure"):
        return False
    tools = [{"type": "function", "function": {}}]
    found, _ = load_litellm().main.responses_api_bridge_check(
        bare, provider, tools=tools, reasoning_effort=effort, api_base=base_url
    )
    return bool(found.get("mode") == "responses")


def check_models(config: Config) -> list[str]:
    """Refuses, before anything is spent, a model that can't be called or kept within the budget. Returns warnings."""
    has_model = bool(_name(config.llm, "coordinator"))
    roles: list[Role] = []
    if config.strategist.kind == "llm" or (config.strategist.kind == "auto" and has_model):
        roles.append("coordinator")
    if config.executor.kind == "llm" and (roles or config.ideas):
        roles.append("executor")
    models = [(role, model) for role in roles for model in models_for(config, role)]
    for role, model in models:
        if model.missing_keys:
            raise UsageError(
                f"{model.name} needs a key. Set {' or '.join(model.missing_keys)}, or run `arbor setup`."
            )
        if model.price is None and (
            config.budget.cost or (role == "executor" and config.budget.node.cost)
        ):
            raise UsageError(
                f"{model.name} has no known price, so a limit in dollars can't be kept. Set llm.input_price and "
                "llm.output_price (dollars a million tokens), or limit tokens instead."
            )
    return list(dict.fromkeys(model.warning for _, model in models if model.warning))


def _check_options(name: str, options: dict[str, Any], is_claude: bool) -> int:
    """Returns the tokens that are set aside for thinking."""
    litellm, (provider, bare) = load_litellm(), _provider(name)
    if not (chosen := {option: options[option] for option in _SAMPLING if option in options}):
        return 0
    try:
        sent = litellm.get_optional_params(
            bare.removeprefix("responses/"), custom_llm_provider=provider, **chosen
        )
    except litellm.BadRequestError as error:
        cause = re.split(r"\s*To drop", str(error).split(": ", 1)[-1])[
            0
        ]  # the rest is advice for programmers
        raise UsageError(
            f"{name} refuses a setting: {one_line(cause, 300)} Change it under llm."
        ) from None
    thinking = sent.get("thinking") or chosen.get("thinking") or {}
    if (
        is_claude
        and thinking
        and (chosen.get("temperature", 1) != 1 or chosen.get("top_p", 1) < 0.95)
    ):
        raise UsageError(
            f"While it thinks, {name} takes no llm.temperature, and no llm.top_p below 0.95. Remove it."
        )
    return int(thinking.get("budget_tokens", 0))


def _name(llm: LlmSettings, role: Role) -> str | None:
    return (llm.coordinator_model if role == "coordinator" else llm.executor_model) or llm.model


def _provider(name: str) -> tuple[str, str]:
    litellm = load_litellm()
    try:
        bare, provider, *_ = litellm.get_llm_provider(name)
    except litellm.BadRequestError:
        given, slash, rest = name.partition("/")
        if slash and (
            close := difflib.get_close_matches(
                given.lower(), litellm.models_by_provider, n=1, cutoff=0.8
            )
        ):
            raise UsageError(
                f"No provider is named {given!r}. Did you mean {close[0]}/{rest}?"
            ) from None
        raise UsageError(
            f"The provider of the model {name!r} is unknown. Write it as PROVIDER/MODEL, such as "
            f"{suggestion('anthropic')}, or as openai/{name} with llm.base_url for an OpenAI-compatible server."
        ) from None
    return provider, bare


def _endpoint(
    llm: LlmSettings, own_url: str | None, provider: str
) -> tuple[str | None, str | None]:
    """`base_url` and `api_key` belong to the main model: its key never goes to another provider or server."""
    main = llm.model or llm.coordinator_model or llm.executor_model or ""
    if own_url not in (None, llm.base_url) or _provider(main)[0] != provider:
        return own_url, None
    return llm.base_url, llm.api_key.get_secret_value() if llm.api_key else None


def _own_price(llm: LlmSettings, listed: Price | None) -> Price | None:
    if llm.input_price is None and llm.output_price is None:
        return None
    if llm.input_price is None or llm.output_price is None:
        raise UsageError("Set both llm.input_price and llm.output_price, or neither.")
    if (
        listed
        and len({_name(llm, "coordinator"), _name(llm, "executor"), *llm.fallback_models} - {None})
        > 1
    ):
        return None  # of several models, one pair of prices is meant for those that have none
    return Price(llm.input_price / 1e6, llm.output_price / 1e6)
