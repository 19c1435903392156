"""The one stand-in of the tests: a scripted model on loopback, in the chat, Responses and Anthropic formats.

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
        return {"messages": "anthropic", "responses": "responses"}.get(
            self.path.partition("?")[0].rsplit("/", 1)[-1], "chat"
        )

    @property
    def tools(self) -> list[str]:
        """Their names tell the role: `plan` ideates, `reflect` reflects, `finish` is the executor's."""
        return [tool.get("function", tool).get("name", "") for tool in self.body.get("tools", [])]

    @cached_property
    def turns(self) -> list[tuple[str, str]]:
        """Role and text of each message, whatever the format. The role of a tool's result is "tool"."""
        system = self.body.get("system") or self.body.get("instructions")
        turns = [("system", _text(system))] if system else []
        for item in self.body.get("messages") or self.body["input"]:
            content = item.get("content")
            if item.get("type") == "function_call_output":
                turns.append(("tool", _text(item["output"])))
            elif "role" in item:
                blocks = content if isinstance(content, list) else []
                results = [
                    ("tool", _text(block["content"]))
                    for block in blocks
                    if block["type"] == "tool_result"
                ]
                turns += results + (
                    [] if results and not _text(content) else [(item["role"], _text(content))]
                )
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


def _text(content: Any) -> str:
    return (
        "".join(block.get("text", "") for block in content)
        if isinstance(content, list)
        else content or ""
    )


@dataclass
class Reply:
    text: str | None = None
    calls: list[tuple[str, dict[str, Any] | str]] = field(
        default_factory=list
    )  # arguments as a string go as they are
    thinking: str = ""  # sent as a signed block, or as an encrypted reasoning item
    cut_off: bool = False
    tokens: tuple[int, int] | None = None  # input and output; default: a quarter of the bytes
    status: int = 200  # with any other, `text` is the error's message
    code: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    raw: bytes | None = None  # the whole body
    more: dict[str, Any] = field(
        default_factory=dict
    )  # further keys of a chat message, or of another format's body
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
    """These replies in order, and then the last one for ever."""
    rest = iter(replies)
    return lambda request: next(rest, replies[-1])


class ModelServer:
    """An exception in the script is answered with a 400, and raised again when the `with` block ends."""

    def __init__(self, script: Script, streams: bool = True, passes_reviews: bool = True) -> None:
        self.script, self._streams, self._passes_reviews = script, streams, passes_reviews
        self.reviews: list[Request] = []  # the reviewer's requests, which the script never got
        self.requests: list[Request] = []
        self._failures: list[Exception] = []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.answer = self._answer
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def llm(self, format: str = "chat", **more: Any) -> dict[str, Any]:
        """The `llm` section of a config that uses this server. The chat model has no known price."""
        base_url = self.url if format == "anthropic" else f"{self.url}/v1"
        return {"model": MODELS[format], "base_url": base_url, "api_key": KEY} | more

    def __enter__(self) -> Self:
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._http.shutdown()
        self._http.server_close()
        if self._failures:
            raise self._failures[0]

    def _answer(self, request: Request) -> tuple[Reply, bytes | list[bytes]]:
        is_review = (
            self._passes_reviews and b'"review"' in request.raw and "review" in request.tools
        )
        (self.reviews if is_review else self.requests).append(request)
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
        calls = [
            (
                f"call_{serial}_{index}",
                name,
                arguments if isinstance(arguments, str) else json.dumps(arguments),
            )
            for index, (name, arguments) in enumerate(reply.calls)
        ]
        tokens = reply.tokens or (len(request.raw) // 4, len(f"{reply.text}{calls}") // 4)
        body = {"chat": _chat, "responses": _responses, "anthropic": _anthropic}[request.format](
            reply, calls, *tokens
        )
        (body["choices"][0]["message"] if request.format == "chat" else body).update(reply.more)
        body |= {"id": f"reply_{serial}", "model": request.body["model"]}
        if self._streams and request.body.get("stream"):
            return reply, streams.events(request.format, body)[: reply.breaks_after]
        return reply, json.dumps(body).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers["content-length"]))
        reply, body = self.server.answer(
            Request(self.path, {k.lower(): v for k, v in self.headers.items()}, raw)
        )
        try:
            self.send_response(reply.status)
            kind = "application/json" if isinstance(body, bytes) else "text/event-stream"
            for name, value in ({"content-type": kind} | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            for part in [body] if isinstance(body, bytes) else body:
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
    finish = "length" if reply.cut_off else "tool_calls" if calls else "stop"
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
        output[-1] |= {"namespace": reply.namespace} if reply.namespace else {}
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
    return {
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": "max_tokens" if reply.cut_off else "tool_use" if calls else "end_turn",
        "usage": {"input_tokens": read, "output_tokens": written},
    }
