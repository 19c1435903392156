"""A scripted model on loopback, which speaks the chat, Responses and Anthropic formats.

def script(request):
    return call("finish", report="Done.") if request.results else call("bash", command="ls")

with ModelServer(script) as server:
    config = Config(llm=server.llm())
"""

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from arbor.agents.llm.catalog import load_litellm
from tests.support import streams

MODELS = {
    "chat": "openai/scripted",
    "responses": "openai/responses/gpt-5",
    "anthropic": "anthropic/claude-sonnet-4-5",
}
KEY = "sk-scripted-0123456789abcdef"


@dataclass
class Request:
    path: str
    headers: dict[str, str]  # names in lower case
    raw: bytes

    @cached_property
    def body(self) -> dict[str, Any]:
        return json.loads(self.raw)

    @property
    def format(self) -> str:
        endpoint = self.path.partition("?")[0].rsplit("/", 1)[-1]
        return {"messages": "anthropic", "responses": "responses"}.get(endpoint, "chat")

    @property
    def tools(self) -> list[str]:
        """The tools' names, which tell the role: `plan`, `reflect` or the executor's `finish`."""
        return [tool.get("function", tool).get("name", "") for tool in self.body.get("tools", [])]

    @cached_property
    def turns(self) -> list[tuple[str, str]]:
        """The role and text of each message, in any format. A tool's result has the role "tool"."""
        system = self.body.get("system") or self.body.get("instructions")
        turns = [("system", _text(system))] if system else []
        for item in self.body.get("messages") or self.body["input"]:
            if item.get("type") == "function_call_output":
                turns.append(("tool", _text(item["output"])))
            elif "role" in item:
                turns += _message_turns(item["role"], item.get("content"))
        return turns

    @property
    def text(self) -> str:
        return "\n".join(text for _, text in self.turns)

    @property
    def last(self) -> str:
        return self.turns[-1][1]

    @property
    def results(self) -> list[str]:
        """What the tools have answered so far."""
        return [text for role, text in self.turns if role == "tool"]


def _message_turns(role: str, content: Any) -> list[tuple[str, str]]:
    """Return a message's turns. In Anthropic's format, a user's message holds tools' results."""
    blocks = content if isinstance(content, list) else []
    results = [block for block in blocks if block["type"] == "tool_result"]
    turns = [("tool", _text(block["content"])) for block in results]
    if _text(content) or not results:
        turns.append((role, _text(content)))
    return turns


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(block.get("text", "") for block in content)
    return content or ""


@dataclass
class Reply:
    text: str | None = None
    # Each call's tool and arguments. Arguments that are a string are sent as they are.
    calls: list[tuple[str, dict[str, Any] | str]] = field(default_factory=list)
    thinking: str = ""  # sent as a signed block, or as an encrypted reasoning item
    cut_off: bool = False
    tokens: tuple[int, int] | None = None  # input and output; default: a quarter of the bytes
    status: int = 200  # with any other, `text` is the error's message
    code: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    raw: bytes | list[bytes] | None = None  # the whole body, or its events
    # Further keys of a chat message, or of another format's body.
    more: dict[str, Any] = field(default_factory=dict)
    namespace: str = ""  # of its calls, in the Responses format
    pause: float = 0  # seconds between the events of a stream
    breaks_after: int | None = None  # so many events


def call(tool: str, /, **arguments: Any) -> Reply:
    return Reply(calls=[(tool, arguments)])


def error(
    status: int, message: str, code: str | None = None, headers: dict[str, str] | None = None
) -> Reply:
    return Reply(message, status=status, headers=headers or {}, code=code)


def _error(format: str, reply: Reply) -> dict[str, Any]:
    if format == "anthropic":
        kinds = {
            401: "authentication_error",
            429: "rate_limit_error",
            500: "api_error",
            529: "overloaded_error",
        }
        kind = reply.code or kinds.get(reply.status, "invalid_request_error")
        return {
            "type": "error",
            "error": {"type": kind, "message": reply.text},
            "request_id": "req_011",
        }
    kind = "server_error" if reply.status >= 500 else "invalid_request_error"
    kind = reply.code if reply.code == "insufficient_quota" else kind
    return {"error": {"message": reply.text, "type": kind, "param": None, "code": reply.code}}


Script = Callable[[Request], Reply | str]


def in_turn(*replies: Reply | str) -> Script:
    """Return a script that gives these replies in order, and then the last one for ever."""
    rest = iter(replies)
    return lambda request: next(rest, replies[-1])


class ModelServer:
    """A server that answers each request as its script says.

    An exception in the script is answered with a 400, and raised again when the `with` block ends.
    """

    def __init__(self, script: Script, streams: bool = True, passes_reviews: bool = True) -> None:
        self.script = script
        self._streams = streams
        self._passes_reviews = passes_reviews
        self.reviews: list[Request] = []  # the reviewer's requests, which the script never got
        self.requests: list[Request] = []
        self._failures: list[Exception] = []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.answer = self._answer
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def llm(self, format: str = "chat", **more: Any) -> dict[str, Any]:
        """Return a config's `llm` section for this server. The chat model has no known price."""
        base_url = self.url if format == "anthropic" else f"{self.url}/v1"
        return {"model": MODELS[format], "base_url": base_url, "api_key": KEY} | more

    def __enter__(self) -> Self:
        load_litellm()  # here, or each fork that runs the `arbor` command would import it anew
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._http.shutdown()
        self._http.server_close()
        if self._failures:
            raise self._failures[0]

    def _answer(self, request: Request) -> tuple[Reply, bytes | list[bytes]]:
        is_review = self._passes_reviews and _is_review(request)
        if is_review:
            self.reviews.append(request)
        else:
            self.requests.append(request)
        serial = len(self.requests)
        try:
            reply = call("review", verdict="pass") if is_review else self.script(request)
        except Exception as failure:  # noqa: BLE001 - raised again in the test's own thread
            self._failures.append(failure)
            reply = error(400, f"the script failed: {failure!r}")
        reply = Reply(reply) if isinstance(reply, str) else reply
        if reply.raw is not None:
            return reply, reply.raw
        if reply.status != 200:
            return reply, json.dumps(_error(request.format, reply)).encode()
        body = _body(request, reply, serial)
        if self._streams and request.body.get("stream"):
            return reply, streams.events(request.format, body)[: reply.breaks_after]
        return reply, json.dumps(body).encode()


def _is_review(request: Request) -> bool:
    return b'"review"' in request.raw and "review" in request.tools


def _body(request: Request, reply: Reply, serial: int) -> dict[str, Any]:
    """Return the whole reply in the request's format."""
    calls = []
    for index, (name, arguments) in enumerate(reply.calls):
        arguments_json = arguments if isinstance(arguments, str) else json.dumps(arguments)
        calls.append((f"call_{serial}_{index}", name, arguments_json))
    tokens = reply.tokens or (len(request.raw) // 4, len(f"{reply.text}{calls}") // 4)
    if request.format == "chat":
        body = _chat(reply, calls, *tokens)
        body["choices"][0]["message"] |= reply.more
    elif request.format == "responses":
        body = _responses(reply, calls, *tokens) | reply.more
    else:
        body = _anthropic(reply, calls, *tokens) | reply.more
    return body | {"id": f"reply_{serial}", "model": request.body["model"]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply, body = self.server.answer(Request(self.path, headers, raw))
        try:
            self.send_response(reply.status)
            kind = "application/json" if isinstance(body, bytes) else "text/event-stream"
            for name, value in ({"content-type": kind} | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            parts = [body] if isinstance(body, bytes) else body
            for part in parts:
                self.wfile.write(part)
                threading.Event().wait(reply.pause)
        except ConnectionError:
            pass  # the client was cancelled or killed

    def log_message(self, *_: Any) -> None:
        pass


def _chat(
    reply: Reply, calls: list[tuple[str, str, str]], read: int, written: int
) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": reply.text}
    if calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for id, name, arguments in calls
        ]
    finish = "tool_calls" if calls else "stop"
    if reply.cut_off:
        finish = "length"
    return {
        "object": "chat.completion",
        "created": 0,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        },
    }


def _responses(
    reply: Reply, calls: list[tuple[str, str, str]], read: int, written: int
) -> dict[str, Any]:
    output: list[dict[str, Any]] = []
    if reply.thinking:
        output.append(
            {
                "type": "reasoning",
                "id": "rs_1",
                "summary": [],
                "encrypted_content": f"sealed:{reply.thinking}",
            }
        )
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output.append(
            {
                "type": "message",
                "id": "msg_1",
                "role": "assistant",
                "status": "completed",
                "content": content,
            }
        )
    for id, name, arguments in calls:
        output.append(
            {
                "type": "function_call",
                "id": f"fc_{id}",
                "call_id": id,
                "name": name,
                "arguments": arguments,
            }
        )
        if reply.namespace:
            output[-1]["namespace"] = reply.namespace
    return {
        "object": "response",
        "created_at": 0,
        "status": "incomplete" if reply.cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_off else None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {"input_tokens": read, "output_tokens": written, "total_tokens": read + written},
    }


def _anthropic(
    reply: Reply, calls: list[tuple[str, str, str]], read: int, written: int
) -> dict[str, Any]:
    content: list[dict[str, Any]] = []
    if reply.thinking:
        content.append(
            {
                "type": "thinking",
                "thinking": reply.thinking,
                "signature": f"signed:{reply.thinking}",
            }
        )
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for id, name, arguments in calls:
        content.append({"type": "tool_use", "id": id, "name": name, "input": json.loads(arguments)})
    stop_reason = "tool_use" if calls else "end_turn"
    if reply.cut_off:
        stop_reason = "max_tokens"
    return {
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": stop_reason,
        "usage": {"input_tokens": read, "output_tokens": written},
    }
