"""`arbor setup`: picks a model, tries it, and saves it for every repository."""

import tempfile
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML

from arbor.agents.llm import model_for
from arbor.agents.llm.catalog import suggestion
from arbor.agents.llm.connection import installed_programs
from arbor.agents.llm.trial import try_model
from arbor.agents.usage_limits import UsageLimit
from arbor.cli.ask import ask, insist, say, warn
from arbor.config import Config
from arbor.config.keys import leaves, nested
from arbor.config.loading.files import read_yaml, user_file
from arbor.config.schema.agents import program_of
from arbor.errors import ArborError, UsageError
from arbor.guesses.provider import local_url

_PROVIDERS = {
    "anthropic": "Anthropic",
    "openai": "OpenAI, or any server with its API",
    "gemini": "Google",
    "openrouter/MAKER": "OpenRouter",
    "ollama_chat": "Ollama",
    "hosted_vllm": "vLLM",
}
# These stay in the user's file, so the new model is tried with them.
_KEPT_KEYS = (
    "max_tokens",
    "temperature",
    "top_p",
    "reasoning_effort",
    "thinking_budget_tokens",
    "timeout",
)
_REPLACED_KEYS = ("provider", "model", "base_url", "api_key")


def set_up(
    model: str | None = None, base_url: str | None = None, api_key: str | None = None
) -> None:
    """Try a model, and save it only if a call succeeds. Ask questions only if none is given."""
    # Read first, so that a broken file is reported before the questions, and not replaced.
    kept = _read_kept_settings()
    if not model:
        model, base_url, api_key = _interview(base_url, api_key)

    if program_of(model) and (base_url or api_key):
        raise UsageError(f"{model} uses its own login and server. Give it no URL and no key.")

    llm = {"model": model}
    base_url = base_url or local_url(model)
    if base_url:
        llm["base_url"] = base_url
    if api_key:
        llm["api_key"] = api_key

    say(f"Trying {model} ...")
    _try_settings(kept | llm)
    _save(llm)
    say(f"Saved in {user_file()}, which only you can read.")


def _read_kept_settings() -> dict[str, Any]:
    if not user_file().exists():
        return {}
    # Flattening and nesting again reads `llm.timeout: 5` as it reads `llm: {timeout: 5}`.
    terms = dict(leaves(read_yaml(user_file())))
    llm = nested(terms).get("llm")
    if not isinstance(llm, dict):
        return {}
    return {name: llm[name] for name in _KEPT_KEYS if name in llm}


def _interview(base_url: str | None, api_key: str | None) -> tuple[str, str, str]:
    """Ask for the model, and for its URL and key unless they are given. Return all three."""
    programs = installed_programs()
    if programs:
        say("You can use one of these, with your subscription and no API key:\n")
        for name, title in programs.items():
            say(f"  {name:<32}{title}")
        say()
    else:
        say("To use a subscription instead of a key, install Claude Code or Codex first.\n")
    say("Name a model that can call tools, as PROVIDER/MODEL (any that LiteLLM knows):\n")
    for provider, description in _PROVIDERS.items():
        say(f"  {suggestion(provider):<32}{description}")
    say()
    model, needs_key = _ask_for_model()
    if program_of(model):
        return model, base_url or "", api_key or ""

    if not base_url:
        usual_url = local_url(model)
        hint = "" if usual_url else " (Enter for the provider's own)"
        base_url = ask(f"Server's URL{hint}", usual_url)
    if not api_key:
        if base_url:
            hint = " (Enter for none)"
        elif needs_key:
            hint = ""
        else:
            hint = " (Enter for the one in your environment)"
        api_key = ask(f"API key{hint}", secret=True)
    return model, base_url, api_key


def _ask_for_model() -> tuple[str, bool]:
    """Ask until a name is usable. Return it, and whether the environment lacks its key."""
    while True:
        name = insist("Model")
        try:
            config = Config.model_validate({"llm": {"model": name}})
            return name, bool(model_for(config, "coordinator").missing_keys)
        except UsageError as error:
            say(str(error))


def _try_settings(llm: dict[str, Any]) -> None:
    """Call the model once. Raise if that fails, and print any lesser problem."""
    try:
        config = Config.model_validate({"llm": llm})
        calls_tools = try_model(config)
    except UsageLimit as limit:
        say(f"Its login works, and a study would wait. {limit}")
        return
    except (ArborError, ValidationError) as error:
        raise UsageError(f"{error} Nothing was saved.") from None
    if calls_tools:
        say("It answered, and can call tools.")
    else:
        say(
            "It answered, but did not call the tool that it was asked to. "
            "A study needs a model that does."
        )
    warning = model_for(config, "coordinator").warning
    if warning:
        warn(warning)


def _save(llm: dict[str, Any]) -> None:
    """Put the model in the user's file. The file's other keys and its comments stay."""
    path = user_file().resolve()
    yaml = YAML()
    data: dict[str, Any] = {}
    if path.exists():
        data = yaml.load(path.read_bytes()) or {}
    if not isinstance(data.get("llm"), dict):
        data["llm"] = {}

    # A key may be spelt in any of three ways.
    for name in _REPLACED_KEYS:
        data.pop(name, None)
        data.pop(f"llm.{name}", None)
        data["llm"].pop(name, None)
    data["llm"].update(llm)

    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    # A temporary file is made for its owner alone.
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        yaml.dump(data, draft)
    Path(draft.name).replace(path)
