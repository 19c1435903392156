"""Calls the methods of an object on the host, over one connection's input and output.

A message is a line of JSON, and then any raw bytes. A method's annotations give its values back
their types. Its parameter `content`, and a result that is `bytes`, travel raw.
"""

import json
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, reduce
from inspect import getattr_static, signature
from typing import IO, Any, Protocol, TypeVar, cast, get_type_hints

from pydantic import TypeAdapter

from arbor.errors import LabError, UsageError, explained

T = TypeVar("T")

# A shell's start-up files may print anything before it. The number rises when a method that the
# courier calls changes.
_GREETING = b"arbor answers in protocol "
_PROTOCOL = b"1"
_RAW = "content"
_LONGEST_SILENCE = 3600  # seconds. sshd may never notice that its client has gone.


class Line(Protocol):
    """Both ends of a connection to the host's program."""

    input: IO[bytes]
    output: IO[bytes]


def _send(stream: IO[bytes], message: dict[str, Any], raw: bytes = b"") -> None:
    stream.write(json.dumps(message | {"raw": len(raw)}).encode() + b"\n")
    stream.write(raw)
    stream.flush()


def _receive(stream: IO[bytes]) -> tuple[dict[str, Any], bytes]:
    """Return a message and its bytes. Raise `EOFError` unless both have come whole."""
    line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    message = json.loads(line)
    raw = stream.read(message["raw"])
    if len(raw) < message["raw"]:
        raise EOFError
    return message, raw


@cache
def _types(function: Callable[..., Any]) -> dict[str, TypeAdapter[Any]]:
    return {name: TypeAdapter(hint) for name, hint in get_type_hints(function).items()}


def serve(root: object, requests: IO[bytes], replies: IO[bytes], is_alone: bool = False) -> None:
    """Answer calls until the client leaves. A process that `is_alone` ends after a long silence."""
    replies.write(b"\n" + _GREETING + _PROTOCOL + b"\n")
    replies.flush()
    with suppress(EOFError, BrokenPipeError):
        while True:
            if is_alone:
                signal.alarm(_LONGEST_SILENCE)
            request, raw = _receive(requests)
            if is_alone:
                signal.alarm(0)
            _send(replies, *_answer(root, request, raw))


def _answer(root: object, request: dict[str, Any], raw: bytes) -> tuple[dict[str, Any], bytes]:
    try:
        method: Any = reduce(getattr, request["path"], root)
        types = _types(method.__func__)
        given = request["arguments"]
        arguments = {name: types[name].validate_python(value) for name, value in given.items()}
        if _RAW in types:
            arguments[_RAW] = raw
        result = method(**arguments)
    except Exception as error:  # noqa: BLE001 - the client raises it
        failure = explained(error)
        return {"error": str(failure), "is_usage": isinstance(failure, UsageError)}, b""
    if isinstance(result, bytes):
        return {}, result
    return {"result": types["return"].dump_python(result)}, b""


class Client:
    """The calling end. `why_ended` returns the error for a connection that has closed."""

    def __init__(self, host: str, line: Line, why_ended: Callable[[], Exception]) -> None:
        self._host = host
        self._line = line
        self._why_ended = why_ended
        greeting = next((text for text in line.output if text.startswith(_GREETING)), None)
        if not greeting:
            raise why_ended()
        if greeting.removeprefix(_GREETING).strip() != _PROTOCOL:
            raise UsageError(
                f"The study on {host} was started by a release of Arbor that this one can't "
                "talk to. Use that release until the study has stopped."
            )

    def stand_in(self, kind: type[T]) -> T:
        """Return an object whose methods, and those of its properties, run on the host."""
        return cast(T, _StandIn(self, kind, []))

    def call(self, path: list[str], function: Callable[..., Any], given: dict[str, Any]) -> Any:
        types = _types(function)
        raw = given.pop(_RAW, b"")
        arguments = {name: types[name].dump_python(value) for name, value in given.items()}
        try:
            _send(self._line.input, {"path": path, "arguments": arguments}, raw)
            reply, raw = _receive(self._line.output)
        except (EOFError, BrokenPipeError):
            raise self._why_ended() from None
        if "error" in reply:
            kind = UsageError if reply["is_usage"] else LabError
            raise kind(f"On {self._host}: {reply['error']}")
        if "result" in reply:
            return types["return"].validate_python(reply["result"])
        return raw


class _StandIn:
    def __init__(self, client: Client, kind: type, path: list[str]) -> None:
        self._client = client
        self._kind = kind
        self._path = path

    def __getattr__(self, name: str) -> Any:
        member = getattr_static(self._kind, name)
        path = [*self._path, name]
        if isinstance(member, property | cached_property):
            getter = member.fget if isinstance(member, property) else member.func
            return _StandIn(self._client, get_type_hints(getter)["return"], path)

        def call(*args: Any, **kwargs: Any) -> Any:
            given = dict(signature(member).bind(None, *args, **kwargs).arguments)
            del given["self"]
            return self._client.call(path, member, given)

        return call
