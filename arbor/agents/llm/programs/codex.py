"""Codex, driven as its SDK does: `codex app-server`, over its standard input and output."""

import json
import os
import tomllib
from pathlib import Path
from typing import Any

from arbor.agents.llm.failures import Overflow
from arbor.agents.llm.pictures import Illustrated, data_url
from arbor.agents.llm.programs.episode import NAMESPACE, Episode, Function
from arbor.agents.llm.programs.process import Event, ProgramBroke, inherited
from arbor.agents.usage_limits import limit_error
from arbor.errors import ArborError, UsageError
from arbor.text import one_line
from arbor.tree import Usage

# All that is taken from the user's config.toml: the model, the server and the account.
_USERS_KEYS = [
    *("model", "model_reasoning_effort", "model_provider", "model_providers"),
    *("openai_base_url", "chatgpt_base_url", "forced_login_method", "forced_chatgpt_workspace_id"),
]
_VARIABLES = ["CODEX_ACCESS_TOKEN", "CODEX_CA_CERTIFICATE", "CODEX_REFRESH_TOKEN_URL_OVERRIDE"]
_FEATURES_TURNED_OFF = [
    *("apps", "plugins", "hooks", "memories", "goals", "pets", "tool_suggest", "sleep_tool"),
    *("shell_tool", "shell_snapshot", "view_image", "image_generation"),
    *("browser_use", "computer_use", "daemon_auto_start"),
    "unbounded_connection_retries",  # with it, a server that can't be reached is tried for ever
]
_SETTINGS: dict[str, Any] = {
    "features": dict.fromkeys(_FEATURES_TURNED_OFF, False),
    "agents": {"enabled": False},
    "skills": {"include_instructions": False, "bundled": {"enabled": False}},
    "cloud": {"skills": {"enabled": False}},
    "tools": {
        "experimental_request_user_input": {"enabled": False},
        "update_plan": {"enabled": False},
    },
    "web_search": "disabled",
    "include_permissions_instructions": False,
    "include_environment_context": False,
    "project_doc_max_bytes": 0,
    "tool_output_token_limit": 200_000,  # Arbor bounds each result itself
    "check_for_update_on_startup": False,
    "analytics": {"enabled": False},
}
# Codex's list of models gives each some tools that no setting turns off.
_WITHOUT_OWN_TOOLS: dict[str, Any] = {
    "tool_mode": "direct",
    "experimental_supported_tools": [],
    "apply_patch_tool_type": None,
    "supports_search_tool": False,
}
_REFUSALS = ("cyberPolicy", "bioPolicy", "misalignmentPolicyViolation")
_FINAL_ERRORS = ("modelNotFound", "badRequest")
_UNAUTHORIZED = 401
_FULL = 100  # percent


class CodexEpisode(Episode):
    title = "Codex"
    command = "codex"
    login_command = "codex login"

    async def start(self, system: str, prompt: str, tools: list[Function]) -> None:
        self._resets_at: float | None = None
        await self._start_server()
        client = {"clientInfo": {"name": "arbor", "version": "1"}}
        await self._call("initialize", client | {"capabilities": {"experimentalApi": True}})
        self._process.send({"method": "initialized"})
        await self._check_account()

        thread = {
            "model": self._model or None,
            "baseInstructions": system,
            "dynamicTools": [_namespace(tools)] if tools else [],
            "environments": [],  # so there is no place in which it could run or edit anything
            "approvalPolicy": "never",
            "sandbox": "read-only",
            "ephemeral": True,
            "experimentalRawEvents": True,
        }
        started = await self._call("thread/start", thread)
        turn = {
            "threadId": started["thread"]["id"],
            "input": [{"type": "text", "text": prompt}],
            "effort": self._llm.reasoning_effort,
        }
        self._process.send({"id": "turn/start", "method": "turn/start", "params": turn})

    async def _start_server(self) -> None:
        """Start Codex with a new folder of settings, which has a link to the user's login."""
        users_folder = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
        settings = _users_settings(users_folder) | _SETTINGS
        home = self._process.own / "settings"
        home.mkdir()
        # To renew the login, Codex follows the link, and replaces the file in the user's folder.
        login = (users_folder / "auth.json").resolve()
        (home / "auth.json").symlink_to(login)
        provider = settings.get("model_providers", {}).get(settings.get("model_provider"), {})
        names = [*_VARIABLES, provider.get("env_key", "")]
        names += provider.get("env_http_headers", {}).values()
        variables = inherited(names) | {"CODEX_HOME": str(home)}
        model_urls = [provider.get("base_url"), settings.get("openai_base_url")]
        self._has_own_server = any(model_urls)
        server_urls = [url for url in [*model_urls, settings.get("chatgpt_base_url")] if url]

        async def run(*arguments: str) -> None:
            _write_toml(home / "config.toml", settings)
            argv = [self.path(), *arguments]
            await self._process.start(argv, variables, login.parent, server_urls)

        await run("debug", "models")
        catalog = await self._process.receive()
        await self._process.stop()
        for model in catalog["models"]:
            model.update(_WITHOUT_OWN_TOOLS)
        (home / "models.json").write_text(json.dumps(catalog), encoding="utf-8")
        settings["model_catalog_json"] = str(home / "models.json")
        await run("app-server")

    async def _check_account(self) -> None:
        state = await self._call("getAuthStatus", {"includeToken": False, "refreshToken": False})
        if not state["requiresOpenaiAuth"]:
            return
        if not state["authMethod"]:
            raise self._not_signed_in(
                "it has no auth.json. If its login is in the keyring, "
                'set cli_auth_credentials_store = "file" in its config.toml'
            )
        if state["authMethod"] == "apikey" and not self._has_own_server:
            raise self._not_signed_in("it has an API key, which would be billed with no limit")

    async def _call(self, method: str, params: Event) -> Any:
        self._process.send({"id": method, "method": method, "params": params})
        while True:
            event = await self._process.receive()
            if event.get("id") == method and "result" in event:
                return event["result"]
            self._read(event)

    def _read(self, event: Event) -> bool:
        match event:
            case {"id": method, "error": error}:
                raise ProgramBroke(f"it refused {method}: {error['message']}")
            case {"method": "item/tool/call", "params": call}:
                self._on_call(call["callId"], event)
            case {"id": _, "method": method}:
                raise ProgramBroke(f"it asked for {method}")
            case {"method": "rawResponseItem/completed", "params": {"item": item}}:
                self._read_item(item)
            case {"method": "rawResponse/completed", "params": response}:
                self._answer.usage += _usage(response["usage"] or {})
                # Codex makes requests of its own too. After an empty reply, the turn ends.
                return bool(self._answer.text or self._answer.calls)
            case {"method": "account/rateLimits/updated", "params": {"rateLimits": limits}}:
                self._resets_at = _latest_reset(limits) or self._resets_at
            case {"method": "error", "params": {"willRetry": True, "error": error}}:
                return self._on_retry(error)
            case {"method": "turn/completed", "params": {"turn": {"error": dict(error)}}}:
                return self._read_error(error)
            case {"method": "turn/completed"}:
                return True
        return False

    def _read_item(self, item: Event) -> None:
        if item["type"] == "message" and item["role"] == "assistant":
            self._answer.text += "".join(part.get("text", "") for part in item["content"])
        elif item["type"] in ("function_call", "custom_tool_call"):
            is_arbors = item.get("namespace") == NAMESPACE
            self._answer.add_call(
                item["call_id"], item["name"], item.get("arguments", ""), is_arbors
            )

    def _on_retry(self, error: Event) -> bool:
        """Return whether a reply that broke off counts as whole: Codex waits for its calls."""
        self._warn(f"{self.title} retries: {one_line(_words(error), 160)}")
        return bool(self._answer.calls)

    def _read_error(self, error: Event) -> bool:
        """Raise the error with which the turn failed, unless it is a refusal."""
        words = _words(error)
        kind = error["codexErrorInfo"]
        if kind in _REFUSALS:
            self._answer.refusal = words
            return True
        if kind == "usageLimitExceeded":
            raise limit_error(self.title, words, self._resets_at)
        if kind == "unauthorized" or _status(kind) == _UNAUTHORIZED:
            raise self._not_signed_in(words)
        if kind == "contextWindowExceeded":
            raise Overflow(f"{self.title}: {words}")
        if kind in _FINAL_ERRORS:
            raise ArborError(f"{self.title} failed: {words}")
        raise ProgramBroke(words)

    def _send_result(self, request: Event, result: Illustrated) -> None:
        items = [{"type": "inputText", "text": result.text}]
        for picture in result.pictures:
            items.append({"type": "inputImage", "imageUrl": data_url(picture)})
        answer = {"contentItems": items, "success": True}
        self._process.send({"id": request["id"], "result": answer})


def _namespace(tools: list[Function]) -> Event:
    functions = []
    for tool in tools:
        function = {"type": "function", "name": tool["name"], "description": tool["description"]}
        functions.append(function | {"inputSchema": tool["parameters"]})
    description = "The tools for this work."
    return {"type": "namespace", "name": NAMESPACE, "description": description, "tools": functions}


def _usage(counts: Event) -> Usage:
    return Usage(
        input_tokens=counts.get("inputTokens", 0),
        output_tokens=counts.get("outputTokens", 0),
        cached_tokens=counts.get("cachedInputTokens", 0),
        cost=None,
    )


def _latest_reset(limits: Event) -> float | None:
    """Return when the last of the windows that are used up resets."""
    windows = [limits[name] for name in ("primary", "secondary") if limits[name]]
    resets = [window["resetsAt"] for window in windows if window["usedPercent"] >= _FULL]
    return max(filter(None, resets), default=None)


def _words(error: Event) -> str:
    return " ".join(filter(None, [error["message"], error.get("additionalDetails")]))


def _status(kind: Any) -> int | None:
    """Return the HTTP status of an error such as `{"httpConnectionFailed": {...}}`."""
    if not isinstance(kind, dict):
        return None
    return next((details.get("httpStatusCode") for details in kind.values()), None)


def _users_settings(folder: Path) -> dict[str, Any]:
    file = folder / "config.toml"
    if not file.exists():
        return {}
    try:
        settings = tomllib.loads(file.read_text(encoding="utf-8-sig", errors="replace"))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file} is not valid: {error}. Mend it.") from None
    return {key: settings[key] for key in _USERS_KEYS if key in settings}


def _write_toml(file: Path, settings: dict[str, Any]) -> None:
    import tomlkit

    file.write_text(tomlkit.dumps(settings), encoding="utf-8")
