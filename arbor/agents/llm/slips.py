"""The slips that small models make again and again, mended where only one thing can be meant."""

import ast
import json
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from arbor.agents.llm.tools import json_object
from arbor.agents.llm.transcript import Message

Schema = dict[str, Any]
_LONGEST = 200_000  # characters; a longer text is left as it is
_MOST_STARTS = 50
_THOUGHTS = re.compile(r"\A.*</think>", re.S)
_WRAPPERS = re.compile(
    r"```(?:json|tool_\w+)?|</?(?:tool_calls?|tools|function)>|\[TOOL_CALLS]|<\|python_tag\|>"
)
_NAME_FIRST = re.compile(
    r"(?:<function=([\w.]+)>|\b(\w+)\[ARGS])\s*\Z"
)  # Llama's and Mistral's forms
_FUNCTION = re.compile(
    r"\A([\w.]+)>\s*((?:<parameter=.*</parameter>)?)\s*</function>", re.S
)  # Qwen's
_PARAMETER = re.compile(r"\A(\w+)>\n?(.*?)\n?</parameter>\s*\Z", re.S)


def mended(message: Message, schemas: Mapping[str, Schema], may_talk: bool) -> Message:
    """`schemas` are those of the tools' arguments. A model that may talk can also quote a call, among other words."""
    if not (calls := message.get("tool_calls")) and len(message["content"]) <= _LONGEST:
        text = _THOUGHTS.sub("", message["content"])
        found = [call for call in _written_calls(text) if _tool(call[0], schemas) in schemas]
        for _, _, words in found:
            text = text.replace(words, "", 1)
        text = _WRAPPERS.sub("", text).strip()
        if found and not (may_talk and text):
            # Mistral takes only ids of nine letters and digits.
            named = [
                {"name": name, "arguments": json.dumps(arguments)} for name, arguments, _ in found
            ]
            calls = [
                {"id": uuid.uuid4().hex[:9], "type": "function", "function": function}
                for function in named
            ]
            message = message | {"content": text}
    if not calls:
        return message
    return message | {
        "tool_calls": [call | {"function": _function(call["function"], schemas)} for call in calls]
    }


def _tool(name: str, schemas: Mapping[str, Schema]) -> str:
    plain = name.partition("<|")[0].strip().lower().removeprefix("functions.")
    return plain if plain in schemas else name


def _function(function: Message, schemas: Mapping[str, Schema]) -> Message:
    name, text = _tool(function.get("name") or "", schemas), function.get("arguments") or "{}"
    fitted = _fitted(text, schemas[name]) if name in schemas else None
    if isinstance(fitted, dict) and fitted != json_object(text) and json_object(json.dumps(fitted)):
        text = json.dumps(fitted, ensure_ascii=False)
    return function | {"name": name, "arguments": text}


def _fitted(value: Any, schema: Schema) -> Any:
    kind = schema.get("type")
    if kind in ("array", "object") and isinstance(value, str):
        value = _decoded(_decoded(value))  # some encode it twice
    if kind == "array" and value is not None:
        if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
            return value  # broken, and not a lone item
        items = value if isinstance(value, list) else [] if value in ("", {}) else [value]
        return [_fitted(item, schema.get("items", {})) for item in items]
    if kind == "object" and isinstance(value, dict):
        return {
            key: _fitted(item, schema.get("properties", {}).get(key, {}))
            for key, item in value.items()
        }
    return (
        str(value) if kind == "string" and type(value) is int else value
    )  # 1.1 could be the node 1.10


def _decoded(text: Any) -> Any:
    """JSON, also with raw line breaks, or a Python literal. Text that is neither stays as it is."""
    if isinstance(text, str) and len(text) <= _LONGEST:
        bare = text.strip().removeprefix("```json").removesuffix("```").strip()
        if bare.startswith(("[", "{", '"')) or bare in ("null", "None"):
            with suppress(ValueError, RecursionError):
                return json.loads(bare, strict=False)
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return json.loads(json.dumps(ast.literal_eval(bare)))
    return text


def _written_calls(text: str) -> Iterator[tuple[str, Any, str]]:
    """Each one's name, its arguments, and the words that it was written in."""
    for part in text.split("<function=")[1:_MOST_STARTS]:
        if match := _FUNCTION.match(part):
            pairs = [_PARAMETER.match(pair) for pair in match[2].split("<parameter=")[1:]]
            if all(pairs):
                yield (
                    match[1],
                    {pair[1]: pair[2] for pair in pairs if pair},
                    f"<function={match[0]}",
                )
                text = text.replace(f"<function={match[0]}", "", 1)
    for value, start, end in _values(text):
        if named := _NAME_FIRST.search(text[max(0, start - 100) : start]):
            yield named[1] or named[2], value, named[0] + text[start:end]
            continue
        listed = value.get("tool_calls", [value]) if isinstance(value, dict) else value
        for item in listed if isinstance(listed, list) else []:
            match item.get("function", item) if isinstance(item, dict) else None:
                case {"name": str(name), "arguments": arguments} | {
                    "name": str(name),
                    "parameters": arguments,
                }:
                    yield name, arguments, text[start:end]


def _values(text: str) -> Iterator[tuple[Any, int, int]]:
    """The objects and lists of objects in a text, with their places."""
    if (
        isinstance(whole := _decoded(bare := _WRAPPERS.sub("", text).strip()), dict | list)
        and bare in text
    ):
        yield whole, text.index(bare), text.index(bare) + len(bare)
        return
    decoder, end = json.JSONDecoder(strict=False), 0
    for _ in range(_MOST_STARTS):
        if not (opening := re.compile(r"""(?:\[\s*)?\{\s*["}]""").search(text, end)):
            return
        try:
            value, end = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            return  # what lies inside a broken call is no call
        yield value, opening.start(), end
