"""`arbor setup`: picks a model, tries it, and saves it for every repository."""

import asyncio
import tempfile
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from arbor.agents.llm import Client, Role, Tool, model_for
from arbor.agents.templates import render
from arbor.cli.onboarding.ask import ask, insist, say
from arbor.config import Config
from arbor.config.loading.files import read_yaml, user_file
from arbor.errors import ArborError, UsageError

_EXAMPLES = """\
Arbor takes any litellm model that can call tools. For example:

  anthropic/claude-sonnet-4-5     Anthropic
  openai/gpt-5                    OpenAI, or any server with its API
  gemini/gemini-2.5-pro           Google
  openrouter/MAKER/MODEL          OpenRouter
  ollama_chat/MODEL               Ollama
  hosted_vllm/MODEL               vLLM
"""
_LOCAL_URLS = {
    "ollama": "http://localhost:11434",
    "ollama_chat": "http://localhost:11434",
    "hosted_vllm": "http://localhost:8000/v1",
}
_REPLACED = ("provider", "model", "base_url", "api_key")


def set_up(model: str | None = None, base_url: str | None = None, api_key: str | None = None) -> None:
    """Asks questions only if no model is given. Nothing is saved unless a call succeeds."""
    if user_file().exists():
        read_yaml(user_file())  # a broken file is reported before the questions, and not replaced
    if not model:
        model, base_url, api_key = _interview(base_url, api_key)
    base_url = base_url or _LOCAL_URLS.get(model.partition("/")[0])
    llm = {name: value for name, value in {"model": model, "base_url": base_url, "api_key": api_key}.items() if value}
    say(f"Trying {model} ...")
    try:
        calls_tools = try_model(Config.model_validate({"llm": llm}))
    except ArborError as error:
        raise UsageError(f"{error} Nothing was saved.") from None
    if not calls_tools:
        say("It answered, but did not call the tool that it was asked to. A study needs a model that does.")
    _save(llm)
    say(f"Saved in {user_file()}, which only you can read.")


def try_model(config: Config, role: Role = "coordinator") -> bool:
    """Makes one small call, and says whether the model called a tool."""

    @Tool
    async def ready() -> str:
        """Confirm that you can call tools."""
        return ""

    llm = config.llm.model_copy(update={"max_retries": 0, "timeout": min(config.llm.timeout, 120)})
    client = Client(config.model_copy(update={"llm": llm}), role)
    if missing := client.model.missing_keys:
        raise UsageError(f"{client.model.name} needs a key. Set {' or '.join(missing)}, or give one to `arbor setup`.")
    reply = asyncio.run(client.complete([{"role": "user", "content": render("intake_ping")}], [ready.spec]))
    return bool(reply.message.get("tool_calls"))


def _interview(base_url: str | None, api_key: str | None) -> tuple[str, str | None, str | None]:
    say(_EXAMPLES)
    while True:
        name = insist("Model")
        try:
            missing = model_for(Config.model_validate({"llm": {"model": name}}), "coordinator").missing_keys
            break
        except UsageError as error:
            say(str(error))
    local = _LOCAL_URLS.get(name.partition("/")[0], "")
    base_url = base_url or ask("Server's URL" if local else "Server's URL (Enter for the provider's own)", local)
    hint = " (Enter for none)" if base_url else "" if missing else " (Enter for the one in your environment)"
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
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:  # made for its owner alone
        yaml.dump(data, draft)
    Path(draft.name).replace(path)
