"""Mends the slips that small models make in tool calls, where only one thing can be meant."""

import ast
import json
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from arbor.agents.llm.tools import json_object, name_and_arguments
from arbor.agents.llm.transcript import Message

Schema = dict[str, Any]

_MAX_CHARACTERS = 200_000  # a longer text is left as it is
_MAX_CANDIDATES = 50  # places in a text that are tried as the start of a call
_MAX_NAME_PREFIX = 100  # characters before the arguments in which a tool's name is looked for
_CALL_ID_LENGTH = 9  # Mistral takes only ids of nine letters and digits

_THINKING = re.compile(r"\A.*</think>", re.S)
_CALL_MARKUP = re.compile(
    r"```(?:json|tool_\w+)?|</?(?:tool_calls?|tools|function)>|\[TOOL_CALLS]|<\|python_tag\|>"
)
# The start of a JSON object, or of a list of them.
_JSON_START = re.compile(r"""(?:\[\s*)?\{\s*["}]""")
# Llama's and Mistral's ways to name the tool in front of its arguments.
_NAME_PREFIX = re.compile(r"(?:<function=([\w.]+)>|\b(\w+)\[ARGS])\s*\Z")
# What follows `<function=` and `<parameter=` in Qwen's tags.
_QWEN_FUNCTION = re.compile(r"\A([\w.]+)>\s*((?:<parameter=.*</parameter>)?)\s*</function>", re.S)
_QWEN_PARAMETER = re.compile(r"\A(\w+)>\n?(.*?)\n?</parameter>\s*\Z", re.S)


class _TextCall(NamedTuple):
    """A tool call that the model wrote into its text, instead of making it."""

    name: str
    arguments: Any
    source: str  # the part of the text that it was written in


def mend(message: Message, schemas: Mapping[str, Schema], may_talk: bool) -> Message:
    """Return the reply with its slips mended. `schemas` has each tool's arguments, by its name."""
    if not message.get("tool_calls"):
        message = _with_calls_from_text(message, schemas, may_talk)
    if not message.get("tool_calls"):
        return message
    return message | {"tool_calls": [_mend_call(call, schemas) for call in message["tool_calls"]]}


def new_call_id() -> str:
    """Return an id for a call that came without one."""
    return uuid.uuid4().hex[:_CALL_ID_LENGTH]


def _with_calls_from_text(
    message: Message, schemas: Mapping[str, Schema], may_talk: bool
) -> Message:
    """Turn the calls that are written in a reply's text into real ones."""
    if len(message["content"]) > _MAX_CHARACTERS:
        return message
    text = _THINKING.sub("", message["content"])
    text_calls = [call for call in _text_calls(text) if _tool_name(call.name, schemas) in schemas]
    if not text_calls:
        return message

    for call in text_calls:
        text = text.replace(call.source, "", 1)
    other_words = _CALL_MARKUP.sub("", text).strip()
    if may_talk and other_words:
        return message  # it may only be quoting a call

    calls = []
    for call in text_calls:
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        calls.append({"id": new_call_id(), "type": "function", "function": function})
    return message | {"content": other_words, "tool_calls": calls}


def _tool_name(name: str, schemas: Mapping[str, Schema]) -> str:
    """Return the tool that a name such as `functions.Read<|channel|>` means, or else the name."""
    bare_name = name.partition("<|")[0].strip().lower().removeprefix("functions.")
    return bare_name if bare_name in schemas else name


def _mend_call(call: Message, schemas: Mapping[str, Schema]) -> Message:
    name, arguments = name_and_arguments(call)
    name = _tool_name(name, schemas)
    arguments = arguments or "{}"
    if name in schemas:
        arguments = _mend_arguments(arguments, schemas[name])
    return call | {"function": call["function"] | {"name": name, "arguments": arguments}}


def _mend_arguments(text: str, schema: Schema) -> str:
    """Return the arguments' JSON, changed only if that makes it fit the schema better."""
    arguments = _coerce(text, schema)
    if not isinstance(arguments, dict) or arguments == json_object(text):
        return text
    # The lenient decoding lets through what `Tool.parse` refuses, such as NaN.
    if not json_object(json.dumps(arguments)):
        return text
    return json.dumps(arguments, ensure_ascii=False)


def _coerce(value: Any, schema: Schema) -> Any:
    """Return the value as the schema's type, where that is no guess."""
    kind = schema.get("type")
    if kind in ("array", "object"):
        value = _decode(_decode(value))  # some models encode it twice
    if kind == "array" and value is not None:
        return _coerce_list(value, schema.get("items", {}))
    if kind == "object" and isinstance(value, dict):
        properties = schema.get("properties", {})
        return {key: _coerce(item, properties.get(key, {})) for key, item in value.items()}
    # A float is left alone, because 1.1 could be the node 1.10.
    if kind == "string" and type(value) is int:
        return str(value)
    return value


def _coerce_list(value: Any, item_schema: Schema) -> Any:
    if isinstance(value, list):
        return [_coerce(item, item_schema) for item in value]
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        return value  # it is broken JSON, and not a lone item
    if value in ("", {}):
        return []
    return [_coerce(value, item_schema)]


def _decode(value: Any) -> Any:
    """Decode JSON, even with raw line breaks, or a Python literal. Return anything else as is."""
    if not isinstance(value, str) or len(value) > _MAX_CHARACTERS:
        return value
    text = value.strip().removeprefix("```json").removesuffix("```").strip()
    if text.startswith(("[", "{", '"')) or text in ("null", "None"):
        with suppress(ValueError, RecursionError):
            return json.loads(text, strict=False)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return json.loads(json.dumps(ast.literal_eval(text)))
    return value


def _text_calls(text: str) -> list[_TextCall]:
    """Return the calls that are written in a text, as Qwen's tags or as JSON."""
    calls = list(_qwen_calls(text))
    for call in calls:
        text = text.replace(call.source, "", 1)
    return calls + list(_json_calls(text))


def _qwen_calls(text: str) -> Iterator[_TextCall]:
    for part in text.split("<function=")[1:_MAX_CANDIDATES]:
        function = _QWEN_FUNCTION.match(part)
        if not function:
            continue
        arguments = _qwen_arguments(function[2])
        if arguments is not None:
            yield _TextCall(function[1], arguments, source=f"<function={function[0]}")


def _qwen_arguments(text: str) -> dict[str, str] | None:
    """Return the values of the parameter tags, or None if one of them is broken."""
    arguments = {}
    for part in text.split("<parameter=")[1:]:
        parameter = _QWEN_PARAMETER.match(part)
        if not parameter:
            return None
        arguments[parameter[1]] = parameter[2]
    return arguments


def _json_calls(text: str) -> Iterator[_TextCall]:
    for value, start, end in _json_values(text):
        source = text[start:end]
        prefix = _NAME_PREFIX.search(text[max(0, start - _MAX_NAME_PREFIX) : start])
        if prefix:
            yield _TextCall(prefix[1] or prefix[2], value, prefix[0] + source)
            continue
        for function in _function_objects(value):
            match function:
                case {"name": str(name), "arguments": arguments}:
                    yield _TextCall(name, arguments, source)
                case {"name": str(name), "parameters": arguments}:
                    yield _TextCall(name, arguments, source)


def _function_objects(value: Any) -> list[Any]:
    """Return what may be calls in a value: a lone one, a list, or the API's own `tool_calls`."""
    items = value.get("tool_calls", [value]) if isinstance(value, dict) else value
    if not isinstance(items, list):
        return []
    return [item.get("function", item) for item in items if isinstance(item, dict)]


def _json_values(text: str) -> Iterator[tuple[Any, int, int]]:
    """Yield each object or list of objects in a text, with where it starts and ends."""
    bare_text = _CALL_MARKUP.sub("", text).strip()
    value = _decode(bare_text)
    if isinstance(value, dict | list) and bare_text in text:
        start = text.index(bare_text)
        yield value, start, start + len(bare_text)
        return

    decoder = json.JSONDecoder(strict=False)
    end = 0
    for _ in range(_MAX_CANDIDATES):
        opening = _JSON_START.search(text, end)
        if not opening:
            return
        try:
            value, end = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            return  # what lies inside a broken call is no call
        yield value, opening.start(), end
