"""A tool is an async function: its signature gives the arguments, and its docstring tells the model what it does."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from pydantic_core import from_json

from arbor.text import one_line

T = TypeVar("T")


class Arguments(BaseModel):
    """The base of a tool's arguments, and of the objects inside them."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class BadCall(Exception):
    """The model's call can't be run. The message tells it why."""


class Tool(Generic[T]):
    """Use it as a decorator. A `UsageError` that the function raises goes to the model as the result."""

    _described: dict[
        Any, tuple[type[Arguments], dict[str, Any]]
    ] = {}  # each episode makes the same closures anew

    def __init__(self, function: Callable[..., Awaitable[T]]) -> None:
        self.name, self.run = function.__name__, function
        if function.__code__ not in self._described:
            self._described[function.__code__] = _describe(function)
        self._arguments, self.spec = self._described[function.__code__]

    def parse(self, text: str) -> dict[str, Any]:
        given = json_object(text)
        if given is None:
            raise BadCall(f"the arguments are not a valid JSON object: {one_line(text, 200)}")
        if any("\0" in value for value in given.values() if isinstance(value, str)):
            raise BadCall("an argument holds a NUL character")
        try:
            return dict(
                self._arguments.model_validate({k: v for k, v in given.items() if v is not None})
            )
        except ValidationError as error:
            faults = [
                f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"
                for fault in error.errors()[:8]
            ]
            raise BadCall(f"wrong arguments. {'; '.join(faults)}") from None


def json_object(text: str) -> dict[str, Any] | None:
    try:
        value = from_json(text.encode(errors="replace") or b"{}", allow_inf_nan=False)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _describe(function: Callable[..., Any]) -> tuple[type[Arguments], dict[str, Any]]:
    fields: dict[str, Any] = {
        name: (
            parameter.annotation,
            ... if parameter.default is parameter.empty else parameter.default,
        )
        for name, parameter in inspect.signature(function).parameters.items()
    }
    arguments = create_model(function.__name__, __base__=Arguments, **fields)
    schema = arguments.model_json_schema()
    spec = {
        "name": function.__name__,
        "description": " ".join((function.__doc__ or "").split()),
        "parameters": _plain(schema, schema.get("$defs", {})),
    }
    return arguments, {"type": "function", "function": spec}


def _plain(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Without references and unions with null, which some servers misread, and without words that say nothing."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rsplit("/", 1)[-1]] | schema
    if choices := [
        _plain(choice, definitions)
        for choice in schema.get("anyOf", [])
        if choice.get("type") != "null"
    ]:
        rest = {key: value for key, value in schema.items() if key != "anyOf"}
        schema = rest | (choices[0] if len(choices) == 1 else {"anyOf": choices})
    plain = {}
    for key, value in schema.items():
        if key == "properties":
            plain[key] = {name: _plain(part, definitions) for name, part in value.items()}
        elif key in ("items", "additionalProperties") and isinstance(value, dict):
            plain[key] = _plain(value, definitions)
        elif key not in ("title", "$defs", "$ref", "additionalProperties") and (
            key != "default" or value
        ):
            plain[key] = value
    return plain
