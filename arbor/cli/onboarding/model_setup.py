"""`arbor setup`: picks a model, tries it, and saves it for every repository."""

import tempfile
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML

from arbor.agents.llm import model_for
from arbor.agents.llm.catalog import suggestion
from arbor.agents.llm.trial import try_model
from arbor.cli.ask import ask, insist, say
from arbor.config import Config
from arbor.config.keys import leaves, nested
from arbor.config.loading.files import read_yaml, user_file
from arbor.errors import ArborError, UsageError

_PROVIDERS = {
    "anthropic": "Anthropic",
    "openai": "OpenAI, or any server with its API",
    "gemini": "Google",
    "openrouter/MAKER": "OpenRouter",
    "ollama_chat": "Ollama",
    "hosted_vllm": "vLLM",
}
_LOCAL_URLS = {
    "ollama": "http://localhost:11434",
    "ollama_chat": "http://localhost:11434",
    "hosted_vllm": "http://localhost:8000/v1",
}
_PARAMETERS = (
    "max_tokens",
    "temperature",
    "top_p",
    "reasoning_effort",
    "thinking_budget_tokens",
    "timeout",
)
_REPLACED = ("provider", "model", "base_url", "api_key")


def set_up(
    model: str | None = None, base_url: str | None = None, api_key: str | None = None
) -> None:
    """Asks questions only if no model is given. Nothing is saved unless a call succeeds."""
    # A broken file is reported before the questions, and not replaced.
    saved = (
        nested(dict(leaves(read_yaml(user_file())))).get("llm") if user_file().exists() else None
    )
    parameters = {
        name: saved[name] for name in _PARAMETERS if isinstance(saved, dict) and name in saved
    }
    if not model:
        model, base_url, api_key = _interview(base_url, api_key)
    base_url = base_url or _LOCAL_URLS.get(model.partition("/")[0])
    llm = {
        name: value
        for name, value in {"model": model, "base_url": base_url, "api_key": api_key}.items()
        if value
    }
    say(f"Trying {model} ...")
    try:
        config = Config.model_validate({"llm": parameters | llm})
        calls_tools = try_model(config)
    except (ArborError, ValidationError) as error:
        raise UsageError(f"{error} Nothing was saved.") from None
    if not calls_tools:
        say(
            "It answered, but did not call the tool that it was asked to. A study needs a model that does."
        )
    if warning := model_for(config, "coordinator").warning:
        say(warning)
    _save(llm)
    say(f"Saved in {user_file()}, which only you can read.")


def _interview(base_url: str | None, api_key: str | None) -> tuple[str, str | None, str | None]:
    say("Arbor takes any litellm model that can call tools. For example:\n")
    say("".join(f"  {suggestion(provider):<32}{words}\n" for provider, words in _PROVIDERS.items()))
    while True:
        name = insist("Model")
        try:
            missing = model_for(
                Config.model_validate({"llm": {"model": name}}), "coordinator"
            ).missing_keys
            break
        except UsageError as error:
            say(str(error))
    local = _LOCAL_URLS.get(name.partition("/")[0], "")
    base_url = base_url or ask(
        "Server's URL" if local else "Server's URL (Enter for the provider's own)", local
    )
    hint = (
        " (Enter for none)"
        if base_url
        else ""
        if missing
        else " (Enter for the one in your environment)"
    )
    return name, base_url, api_key or ask(f"API key{hint}", secret=True)


def _save(llm: dict[str, Any]) -> None:
    """The file's other keys and its comments stay."""
    path, yaml = user_file().resolve(), YAML()
    data = (yaml.load(path.read_bytes()) if path.exists() else None) or {}
    if not isinstance(data.get("llm"), dict):
        data["llm"] = {}
    for name in _REPLACED:
        for section, key in ((data, name), (data, f"llm.{name}"), (data["llm"], name)):
            section.pop(key, None)
    data["llm"].update(llm)
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with tempfile.NamedTemporaryFile(
        dir=path.parent, delete=False
    ) as draft:  # made for its owner alone
        yaml.dump(data, draft)
    Path(draft.name).replace(path)
