"""Claude Code, driven as its Agent SDK does: over its standard input and output.

Arbor's tools are an MCP server whose messages travel the same way, so no port is opened for them.
"""

import json
import os
import sys
from http import HTTPStatus
from pathlib import Path
from typing import Any

from arbor.agents.llm.failures import Overflow
from arbor.agents.llm.pictures import Illustrated, as_base64, format_of
from arbor.agents.llm.programs.episode import NAMESPACE, Answer, Episode, Function
from arbor.agents.llm.programs.process import NETWORK_VARIABLES, Event, ProgramBroke, inherited
from arbor.agents.llm.tools import json_object
from arbor.agents.usage_limits import limit_error
from arbor.errors import ArborError, UsageError
from arbor.tree import Usage

_PREFIX = f"mcp__{NAMESPACE}__"
_SERVERS = {"mcpServers": {NAMESPACE: {"type": "sdk", "name": NAMESPACE, "alwaysLoad": True}}}
_FLAGS = [
    *("--print", "--verbose", "--include-partial-messages", "--no-session-persistence"),
    *("--input-format", "stream-json", "--output-format", "stream-json"),
    *("--tools", "", "--setting-sources", "", "--disable-slash-commands"),
    *("--strict-mcp-config", "--mcp-config", json.dumps(_SERVERS)),
    *("--permission-mode", "dontAsk", "--allowedTools", f"mcp__{NAMESPACE}"),
]
_FIXED_VARIABLES = {
    # Or `@PATH` in a prompt, which may quote a candidate, would show the model that file.
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    # Arbor compacts the conversation, and bounds each tool's time and output.
    "DISABLE_COMPACT": "1",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": "0",
    "MCP_TOOL_TIMEOUT": str(2**31 - 1),  # milliseconds
    "MAX_MCP_OUTPUT_TOKENS": "200000",
}
_CONNECTION_VARIABLES = [
    *NETWORK_VARIABLES,
    *("ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_MODEL"),
    "CLAUDE_CODE_OAUTH_TOKEN",
]
# Anthropic would bill these in place of the subscription. They go only to a server of the user's.
_KEY_VARIABLES = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"]
_FINAL_ERRORS = ("billing_error", "invalid_request", "model_not_found")


class ClaudeCodeEpisode(Episode):
    title = "Claude Code"
    command = "claude"
    login_command = "claude auth login"

    async def start(self, system: str, prompt: str, tools: list[Function]) -> None:
        self._tools = tools
        self._message_id = ""  # of the reply that is arriving
        self._is_streaming = False
        own = self._process.own
        home = _users_folder()
        settings = _users_settings(home)
        (own / "system.md").write_text(system, encoding="utf-8", errors="replace")

        argv = [self.path(), *_FLAGS, "--system-prompt-file", str(own / "system.md")]
        variables = _connection_variables(settings) | _FIXED_VARIABLES
        model = self._model or variables.get("ANTHROPIC_MODEL") or settings.get("model")
        if model:
            argv.append(f"--model={model}")
        if self._llm.reasoning_effort:
            argv.append(f"--effort={self._llm.reasoning_effort}")
        # Its settings folder is new. Only the login is read from the user's, and renewed there.
        variables["CLAUDE_CONFIG_DIR"] = str(own / "settings")
        variables["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = _login_folder_name(home)
        variables["XDG_CACHE_HOME"] = str(own / "cache")
        variables["CLAUDE_CODE_MAX_RETRIES"] = str(self._llm.max_retries)
        await self._process.start(argv, variables, login=home, urls=[])

        request = {"subtype": "initialize"}
        self._process.send({"type": "control_request", "request_id": "0", "request": request})
        # A prompt that starts with a slash would be taken for a command.
        content = f"\\{prompt}" if prompt.lstrip().startswith("/") else prompt
        self._process.send({"type": "user", "message": {"role": "user", "content": content}})

    def _read(self, event: Event) -> bool:
        match event:
            case {"type": "control_request", "request": {"subtype": "mcp_message"}}:
                return self._serve(event)
            case {"type": "control_request"}:
                raise ProgramBroke(f"it asked for {event['request']['subtype']}")
            case {"type": "system", "subtype": "init"}:
                self._check_tools(event["tools"])
            case {"type": "system", "subtype": "api_retry"}:
                status = event.get("error_status") or "no connection"
                self._warn(f"{self.title} retries: {status} ({event.get('error')})")
            case {"type": "stream_event"}:
                return self._read_stream(event["event"])
            case {"type": "assistant", "error": str()}:
                return self._read_error(event)
            case {"type": "assistant"}:
                self._read_blocks(event["message"])
            case {"type": "user", "message": {"content": list(blocks)}} if not self._answer.calls:
                # Arbor marks no result as an error, so such a one is the program's own.
                self._answer.is_astray |= any(block.get("is_error") for block in blocks)
            case {"type": "result", "is_error": True}:
                raise ProgramBroke(event.get("result") or "; ".join(event.get("errors", [])))
            case {"type": "result"}:
                return True
        return False

    def _check_tools(self, names: list[str]) -> None:
        wanted = [_PREFIX + tool["name"] for tool in self._tools]
        differing = sorted(set(names).symmetric_difference(wanted))
        if differing:
            raise UsageError(
                f"{self.title} would not give the model exactly the role's tools. These differ: "
                f"{', '.join(differing)}. Update it, and check your organization's settings for it."
            )

    def _read_stream(self, event: Event) -> bool:
        if event["type"] == "message_start":
            self._begin(event["message"])
            self._is_streaming = True
        elif event["type"] == "message_delta":
            self._read_ending(event["delta"]["stop_reason"], event["usage"])
        elif event["type"] == "message_stop":
            self._is_streaming = False
            if not self._has_ending:  # the stream broke off, and the program asks again
                self._answer = Answer(is_astray=self._answer.is_astray)
            return self._has_ending
        return False

    def _begin(self, message: Event) -> None:
        """Start on a reply. What had arrived of one that broke off is dropped."""
        self._message_id = message["id"]
        self._is_streaming = False
        self._has_ending = False
        self._counts = dict(message["usage"])
        self._answer = Answer(is_astray=self._answer.is_astray)

    def _read_blocks(self, message: Event) -> None:
        if message["id"] != self._message_id:  # after a broken stream, a reply comes in one piece
            self._begin(message)
            self._read_ending(message["stop_reason"], {})
        for block in message["content"]:
            if block["type"] == "text":
                self._answer.text += block["text"]
            elif block["type"] == "tool_use":
                name = block["name"].removeprefix(_PREFIX)
                is_arbors = name != block["name"]
                self._answer.add_call(block["id"], name, json.dumps(block["input"]), is_arbors)

    def _read_ending(self, stop_reason: str | None, new_counts: Event) -> None:
        self._has_ending = True
        self._counts |= {name: count for name, count in new_counts.items() if count}
        self._answer.usage = read_usage(self._counts, cost=None)
        self._answer.cut_off = stop_reason == "max_tokens"
        if stop_reason == "refusal":
            self._answer.refusal = "a safety filter"

    def _read_error(self, event: Event) -> bool:
        """Raise the error that the program reports in place of a reply, unless it is a refusal."""
        words = "".join(block.get("text", "") for block in event["message"]["content"])
        kind = event["error"]
        if event["message"].get("stop_reason") == "refusal":
            self._answer.refusal = words
            return True
        if kind == "max_output_tokens":
            self._answer.cut_off = True
            return True
        if is_usage_limit(event):
            raise limit_error(self.title, words, resets_at(event))
        if event.get("api_error_status") == HTTPStatus.FORBIDDEN:
            # The program files this under authentication, though the login was recognized.
            reason = words.rpartition("API Error: ")[2].rstrip(".")
            raise ArborError(
                f"{self.title}'s account may not make this request: {reason}. Check your plan, or "
                "choose another model with llm.model=claude_code/NAME. If the login was revoked, "
                f"run `{self.login_command}`."
            )
        if kind == "authentication_failed":
            raise self._not_signed_in(words)
        if "prompt is too long" in words.lower() or event.get("api_error_status") == 413:
            raise Overflow(f"{self.title}: {words}.")
        if kind in _FINAL_ERRORS:
            raise ArborError(f"{self.title} failed: {words}")
        raise ProgramBroke(words)

    def _serve(self, event: Event) -> bool:
        """Answer a message of MCP. Return whether it shows that the reply is whole."""
        message = event["request"]["message"]
        match message["method"]:
            case "initialize":
                result = {
                    "protocolVersion": message["params"]["protocolVersion"],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": NAMESPACE, "version": "1"},
                }
            case "tools/list":
                result = {"tools": [_mcp_tool(tool) for tool in self._tools]}
            case "tools/call":
                self._on_call(message["params"]["_meta"]["claudecode/toolUseId"], event)
                return bool(self._answer.calls) and not self._is_streaming
            case _:
                result = {}
        self._respond(event, result)
        return False

    def _send_result(self, request: Event, result: Illustrated) -> None:
        content = [{"type": "text", "text": result.text}]
        for picture in result.pictures:
            media_type = f"image/{format_of(picture)}"
            content.append({"type": "image", "data": as_base64(picture), "mimeType": media_type})
        self._respond(request, {"content": content})

    def _respond(self, request: Event, result: Event) -> None:
        id = request["request"]["message"].get("id")
        response = {
            "subtype": "success",
            "request_id": request["request_id"],
            "response": {"mcp_response": {"jsonrpc": "2.0", "id": id, "result": result}},
        }
        self._process.send({"type": "control_response", "response": response})


def is_usage_limit(event: Event) -> bool:
    """Return whether the message that stands for a reply tells of the subscription's limit."""
    return event.get("api_error") == "usage_limit_reached"


def resets_at(event: Event) -> float | None:
    """Return the Unix time at which the limit that such a message tells of resets."""
    match event:
        case {"api_error_params": {"rate_limit_info": {"resetsAt": int(moment) | float(moment)}}}:
            return moment
    return None


def read_usage(counts: Event, cost: float | None) -> Usage:
    """Return Anthropic's counts of tokens, in which the cached ones stand apart."""
    uncached = counts.get("input_tokens") or 0
    written_to_cache = counts.get("cache_creation_input_tokens") or 0
    read_from_cache = counts.get("cache_read_input_tokens") or 0
    return Usage(
        input_tokens=uncached + written_to_cache + read_from_cache,
        output_tokens=counts.get("output_tokens") or 0,
        cached_tokens=read_from_cache,
        cost=cost,
    )


def _mcp_tool(tool: Function) -> Event:
    return {
        "name": tool["name"],
        "description": tool["description"],
        "inputSchema": tool["parameters"],
    }


def _users_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").resolve()


def _login_folder_name(home: Path) -> str:
    if sys.platform == "darwin":
        # The keychain's entry is named after the variable as it was set, or after none.
        return os.environ.get("CLAUDE_CONFIG_DIR", "")
    return str(home)


def _users_settings(home: Path) -> dict[str, Any]:
    """Return the user's own settings, of which only the model and the connection are used."""
    file = home / "settings.json"
    if not file.exists():
        return {}
    settings = json_object(file.read_text(encoding="utf-8-sig", errors="replace").strip())
    if settings is None or not isinstance(settings.get("env", {}), dict):
        raise UsageError(f"{file} is not valid, so its server and model are unknown. Mend it.")
    return settings


def _connection_variables(settings: dict[str, Any]) -> dict[str, str]:
    names = [*_CONNECTION_VARIABLES, *_KEY_VARIABLES]
    from_settings = {name: str(value) for name, value in settings.get("env", {}).items()}
    variables = inherited(names) | from_settings
    server = variables.get("ANTHROPIC_BASE_URL", "")
    if not server or "//api.anthropic.com" in server:
        names = _CONNECTION_VARIABLES
    return {name: value for name, value in variables.items() if name in names}
