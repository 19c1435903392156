"""Works out which model plays a role: where it is served, what it costs, and its options."""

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
from arbor.config.schema.agents import program_of
from arbor.errors import UsageError
from arbor.text import one_line

Role = Literal["coordinator", "executor"]
Address = tuple[str, str | None]  # a model's name, and its server if that isn't the provider's

# Sizes, in tokens.
_DEFAULT_WINDOW = 128_000
_OLLAMA_WINDOW = 32_768  # it sets memory aside for the whole window
_UNLISTED_OUTPUT = 8192  # few servers refuse this much
_MIN_REPLY = 512
_BEDROCK_OUTPUT = 32_000  # the whole limit counts against the account's tokens a minute

_OPENAI_PROVIDERS = ("openai", "azure")
_SAMPLING_OPTIONS = (
    "temperature",
    "top_p",
    "reasoning_effort",
    "thinking",
    "allowed_openai_params",
)
_CLAUDE_MIN_TOP_P = 0.95  # while it thinks


@dataclass(frozen=True)
class Model:
    """A model, with all that is needed to call it and to budget for it. Sizes are in tokens."""

    name: str
    route: str  # the name that litellm gets
    provider: str
    window: int
    max_output: int  # the longest reply, if no limit is sent
    safe_output: int  # the largest limit to send
    needs_output_limit: bool  # without one, replies would be cut short
    min_output: int  # with a lower limit than this, a reply isn't worth paying for
    price: Price | None  # the highest rates that can apply
    own_price: bool  # the user gave the price, so litellm's bill is not used
    is_claude: bool
    takes_pictures: bool
    missing_keys: list[str]  # variables, one of which must hold its API key
    warning: str  # that it is retired, or soon will be
    limit_option: str  # the name of the option that limits the output
    options: dict[str, Any] = field(repr=False)  # they hold the API key

    @property
    def address(self) -> Address:
        return self.name, self.options.get("api_base")


def models_for(config: Config, role: Role) -> list[Model]:
    """Return the role's own model, and then its fallbacks."""
    models = [model_for(config, role)]
    for name in config.llm.fallback_models:
        if name != models[0].name:
            models.append(_make_model(config, name, role_url=None))
    return models


def model_for(config: Config, role: Role) -> Model:
    """Return the role's own model."""
    llm = config.llm
    name = _model_name(llm, role)
    if not name:
        raise UsageError(f"The {role} has no model. Run `arbor setup`, or set llm.model.")
    role_url = llm.coordinator_base_url if role == "coordinator" else llm.executor_base_url
    return _make_model(config, name, role_url)


def check_models(config: Config) -> list[str]:
    """Refuse a model that can't be called or kept within the budget, before anything is spent.

    Return the warnings about the models that passed.
    """
    models_by_role = {role: models_for(config, role) for role in _roles_with_a_model(config)}
    warnings = []
    for models in models_by_role.values():
        for model in models:
            if model.missing_keys:
                variables = " or ".join(model.missing_keys)
                raise UsageError(
                    f"{model.name} needs a key. Set {variables}, or run `arbor setup`."
                )
            if model.warning and model.warning not in warnings:
                warnings.append(model.warning)
    check_cost_limits(config)
    return warnings


def check_cost_limits(config: Config) -> None:
    """Refuse a limit in dollars that the user has set, if a model under it has no known price."""
    for role in _roles_with_a_model(config):
        if config.budget.needs_prices:
            section = "budget"
        elif role == "executor" and config.budget.node.cost:
            section = "budget.node"
        else:
            continue
        models = models_for(config, role) if _model_name(config.llm, role) else []
        for model in models:
            if model.price is None and not program_of(model.name):
                raise UsageError(
                    f"{model.name} has no known price, so the limit {section}.cost can't be kept. "
                    f"Use {section}.tokens in its place, or set llm.input_price and "
                    "llm.output_price (dollars a million tokens)."
                )


def models_in_use(config: Config) -> dict[Role, Model]:
    """Return the own model of each role that a model plays."""
    return {role: model_for(config, role) for role in _roles_with_a_model(config)}


def _roles_with_a_model(config: Config) -> list[Role]:
    roles: list[Role] = []
    strategist = config.strategist.kind
    if strategist == "llm" or (strategist == "auto" and _model_name(config.llm, "coordinator")):
        roles.append("coordinator")
    has_ideas_to_implement = bool(roles or config.ideas)
    if config.executor.kind == "llm" and has_ideas_to_implement:
        roles.append("executor")
    return roles


def _model_name(llm: LlmSettings, role: Role) -> str | None:
    role_model = llm.coordinator_model if role == "coordinator" else llm.executor_model
    return role_model or llm.model


def _make_model(config: Config, name: str, role_url: str | None) -> Model:
    program = program_of(name)
    if program:
        return _program_as_model(config, name, program)
    llm = config.llm
    provider, bare_name = _split_provider(name)
    facts = facts_of(provider, bare_name)
    is_claude = provider == "anthropic" or (provider != "openai" and "claude" in name)

    base_url, api_key = _endpoint(llm, role_url, provider)
    missing_keys = [] if api_key else _missing_keys(name)
    if base_url and missing_keys:
        # A local server needs no key, but the client library insists on one.
        api_key = "none"
        missing_keys = []

    # All of Azure's deployments take `max_completion_tokens`.
    limit_option = "max_completion_tokens" if provider == "azure" else "max_tokens"
    options = {
        "api_base": base_url,
        "api_key": api_key,
        "timeout": llm.timeout,
        limit_option: llm.max_tokens,
        **_sampling_options(llm, provider, facts),
    }
    options = {option: value for option, value in options.items() if value is not None}

    window = config.context.window or _default_window(provider, facts)
    if provider.startswith("ollama"):
        # Without it, Ollama cuts a prompt to a few thousand tokens and says nothing.
        options["num_ctx"] = window

    route = name
    if _uses_responses_api(provider, bare_name, llm.reasoning_effort, base_url):
        route = f"{provider}/responses/{bare_name.removeprefix('responses/')}"
        options["store"] = False
        if facts.get("supports_reasoning") or not facts:
            options["include"] = ["reasoning.encrypted_content"]

    thinking_tokens = _check_sampling(name, options, is_claude)
    known_max_output = llm.max_tokens or facts.get("max_output_tokens")
    max_output = known_max_output or window
    _check_room_for_reply(name, thinking_tokens, max_output)
    safe_output = known_max_output or min(window // 2, _UNLISTED_OUTPUT) + thinking_tokens
    if provider == "bedrock" and not llm.max_tokens:
        safe_output = min(safe_output, _BEDROCK_OUTPUT + thinking_tokens)

    table_price = listed_price(facts)
    user_price = _user_price(llm, is_listed=table_price is not None)
    # On a server of the user's own, an `openai/` name says nothing about the model behind it.
    is_compatible_server = bool(base_url) and provider == "openai"
    return Model(
        name=name,
        route=route,
        provider=provider,
        window=window,
        max_output=max_output,
        safe_output=safe_output,
        # Bedrock's own limit is 4,096, and so is litellm's for a Claude that it doesn't list.
        needs_output_limit=provider == "bedrock" or (provider == "anthropic" and not facts),
        min_output=min(max_output, thinking_tokens + _MIN_REPLY),
        price=user_price or table_price,
        own_price=user_price is not None,
        is_claude=is_claude,
        takes_pictures=bool(facts.get("supports_vision") if llm.images is None else llm.images),
        missing_keys=missing_keys,
        warning="" if is_compatible_server else _retirement_warning(name, provider, facts),
        limit_option=limit_option,
        options=options,
    )


def _program_as_model(config: Config, name: str, program: str) -> Model:
    """Describe a program that runs on the user's subscription, which has no price and no key."""
    window = config.context.window or _DEFAULT_WINDOW
    return Model(
        name=name,
        route=name,
        provider=program,
        window=window,
        max_output=window,
        safe_output=window,
        min_output=_MIN_REPLY,
        needs_output_limit=False,
        price=None,
        own_price=False,
        is_claude=False,
        takes_pictures=config.llm.images is not False,
        missing_keys=[],
        warning="",
        limit_option="",
        options={},
    )


def _split_provider(name: str) -> tuple[str, str]:
    """Return the model's provider, and its name without the provider."""
    litellm = load_litellm()
    try:
        bare_name, provider, *_ = litellm.get_llm_provider(name)
    except litellm.BadRequestError:
        raise UsageError(_unknown_provider_message(name)) from None
    return provider, bare_name


def _unknown_provider_message(name: str) -> str:
    provider, slash, bare_name = name.partition("/")
    providers = load_litellm().models_by_provider
    similar = difflib.get_close_matches(provider.lower(), providers, n=1, cutoff=0.8)
    if slash and similar:
        return f"No provider is named {provider!r}. Did you mean {similar[0]}/{bare_name}?"
    return (
        f"The provider of the model {name!r} is unknown. Write it as PROVIDER/MODEL, such as "
        f"{suggestion('anthropic')}, or as openai/{name} with llm.base_url for an "
        "OpenAI-compatible server."
    )


def _endpoint(
    llm: LlmSettings, role_url: str | None, provider: str
) -> tuple[str | None, str | None]:
    """Return a model's base URL and API key.

    `llm.base_url` and `llm.api_key` belong to the main model, whose key must never go to another
    provider or server.
    """
    if role_url not in (None, llm.base_url):
        return role_url, None
    main_model = llm.model or llm.coordinator_model or llm.executor_model or ""
    if program_of(main_model):
        return role_url, None
    main_provider, _ = _split_provider(main_model)
    if provider != main_provider:
        return role_url, None
    api_key = llm.api_key.get_secret_value() if llm.api_key else None
    return llm.base_url, api_key


def _missing_keys(name: str) -> list[str]:
    missing_variables = load_litellm().validate_environment(name)["missing_keys"]
    return [variable for variable in missing_variables if variable.endswith("_API_KEY")]


def _default_window(provider: str, facts: Facts) -> int:
    window: int = facts.get("max_input_tokens") or _DEFAULT_WINDOW
    if provider.startswith("ollama"):
        return min(window, _OLLAMA_WINDOW)
    return window


def _sampling_options(llm: LlmSettings, provider: str, facts: Facts) -> dict[str, Any]:
    options: dict[str, Any] = {
        "temperature": llm.temperature,
        "top_p": llm.top_p,
        "reasoning_effort": llm.reasoning_effort,
    }
    if llm.thinking_budget_tokens:
        options["thinking"] = {"type": "enabled", "budget_tokens": llm.thinking_budget_tokens}
    if llm.reasoning_effort and not facts and provider in _OPENAI_PROVIDERS:
        # litellm can't know which model an unlisted name stands for, and would refuse the option.
        options["allowed_openai_params"] = ["reasoning_effort"]
    return options


def _uses_responses_api(
    provider: str, bare_name: str, effort: str | None, base_url: str | None
) -> bool:
    """Return whether litellm would send a request with tools to OpenAI's Responses API.

    litellm decides for each request, but one conversation must keep to one API, with tools or
    without.
    """
    if provider not in _OPENAI_PROVIDERS:
        return False
    any_tools = [{"type": "function", "function": {}}]
    model_info, _ = load_litellm().main.responses_api_bridge_check(
        bare_name, provider, tools=any_tools, reasoning_effort=effort, api_base=base_url
    )
    return bool(model_info.get("mode") == "responses")


def _check_sampling(name: str, options: dict[str, Any], is_claude: bool) -> int:
    """Refuse sampling options that the model doesn't take. Return its budget of thinking tokens."""
    chosen = {option: options[option] for option in _SAMPLING_OPTIONS if option in options}
    if not chosen:
        return 0
    litellm = load_litellm()
    provider, bare_name = _split_provider(name)
    try:
        translated = litellm.get_optional_params(
            bare_name.removeprefix("responses/"), custom_llm_provider=provider, **chosen
        )
    except litellm.BadRequestError as error:
        message = str(error).split(": ", 1)[-1]
        # From "To drop" on, it is advice for programmers.
        cause = one_line(re.split(r"\s*To drop", message)[0], width=300)
        raise UsageError(f"{name} refuses a setting: {cause} Change it under llm.") from None

    thinking = translated.get("thinking") or chosen.get("thinking") or {}
    if is_claude and thinking:
        has_temperature = chosen.get("temperature", 1) != 1
        if has_temperature or chosen.get("top_p", 1) < _CLAUDE_MIN_TOP_P:
            raise UsageError(
                f"While it thinks, {name} takes no llm.temperature, "
                f"and no llm.top_p below {_CLAUDE_MIN_TOP_P}. Remove it."
            )
    return int(thinking.get("budget_tokens", 0))


def _check_room_for_reply(name: str, thinking_tokens: int, max_output: int) -> None:
    if max_output <= thinking_tokens:
        raise UsageError(
            f"{name} may think for {thinking_tokens} tokens, which leaves none of its "
            f"{max_output} for the reply. "
            "Raise llm.max_tokens, or lower llm.thinking_budget_tokens or llm.reasoning_effort."
        )


def _user_price(llm: LlmSettings, is_listed: bool) -> Price | None:
    """Return the price that the user set, if it is meant for this model."""
    if llm.input_price is None and llm.output_price is None:
        return None
    if llm.input_price is None or llm.output_price is None:
        raise UsageError("Set both llm.input_price and llm.output_price, or neither.")
    names = {_model_name(llm, "coordinator"), _model_name(llm, "executor"), *llm.fallback_models}
    names.discard(None)
    if is_listed and len(names) > 1:
        # Of several models, the one pair of prices is meant for those that have none.
        return None
    million = 1e6
    return Price(llm.input_price / million, llm.output_price / million)


def _retirement_warning(name: str, provider: str, facts: Facts) -> str:
    phrase = retirement(facts)
    if not phrase:
        return ""
    return (
        f"{name} {phrase}, by litellm's table. "
        f"Pick another with `arbor setup`, such as {suggestion(provider)}."
    )
