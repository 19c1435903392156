"""Turns an async function into a tool.

Its signature gives the arguments, and its docstring tells the model what it does.
"""

import inspect
from collections.abc import Awaitable, Callable
from types import CodeType
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, create_model, model_validator
from pydantic_core import from_json

from arbor.text import one_line

T = TypeVar("T")

_MAX_REPORTED_FAULTS = 8
_UNINFORMATIVE_KEYS = ("title", "$defs", "$ref", "additionalProperties")
# No sensible call meets these bounds, and one that does is told of them.
_FAR_BOUNDS = ("minLength", "maxLength", "minimum", "exclusiveMinimum")


class Arguments(BaseModel):
    """The base of a tool's arguments, and of the objects inside them."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _leave_out_blanks(cls, arguments: Any) -> Any:
        """Read a null, or an optional argument's blank text, as left out. Models send both."""
        if not isinstance(arguments, dict):
            return arguments
        kept = {}
        for name, value in arguments.items():
            field = cls.model_fields.get(name)
            is_optional = field is not None and not field.is_required()
            if value is None or (is_optional and _is_blank(value)):
                continue
            if is_optional and isinstance(value, list):
                value = [item for item in value if not _is_blank(item)]
            kept[name] = value
        return kept


class BadCall(Exception):
    """The model's call can't be run. The message tells it why."""


class AskAgain(Exception):
    """A finishing call was in order, but the model should think once more. It gets the message."""


class Tool(Generic[T]):
    """A decorator that makes a function callable by a model.

    A `UsageError` that the function raises goes to the model as the result.
    """

    # Each episode makes the same closures anew, so their descriptions are cached by their code.
    _descriptions: dict[CodeType, tuple[type[Arguments], dict[str, Any]]] = {}

    def __init__(self, function: Callable[..., Awaitable[T]]) -> None:
        self.name = function.__name__
        self.run = function
        if function.__code__ not in self._descriptions:
            self._descriptions[function.__code__] = _describe(function)
        self._arguments_model, self.spec = self._descriptions[function.__code__]

    def parse(self, text: str) -> dict[str, Any]:
        """Return a call's validated arguments, or raise `BadCall`."""
        arguments = json_object(text)
        if arguments is None:
            quoted = one_line(text, width=200)
            raise BadCall(f"the arguments are not a valid JSON object: {quoted}")
        if any("\0" in value for value in arguments.values() if isinstance(value, str)):
            raise BadCall("an argument holds a NUL character")
        try:
            return dict(self._arguments_model.model_validate(arguments))
        except ValidationError as error:
            raise BadCall(f"wrong arguments. {_describe_faults(error)}") from None


def json_object(text: str) -> dict[str, Any] | None:
    """Parse a JSON object, or return None if the text is not one. An empty text counts as `{}`."""
    try:
        value = from_json(text.encode(errors="replace") or b"{}", allow_inf_nan=False)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def name_and_arguments(call: dict[str, Any]) -> tuple[str, str]:
    """Return a tool call's name and the JSON of its arguments. A model may leave either empty."""
    function = call["function"]
    return function.get("name") or "", function.get("arguments") or ""


def _is_blank(value: Any) -> bool:
    return isinstance(value, str) and not value.strip()


def _describe_faults(error: ValidationError) -> str:
    faults = []
    for fault in error.errors()[:_MAX_REPORTED_FAULTS]:
        location = ".".join(str(part) for part in fault["loc"])
        faults.append(f"{location}: {fault['msg']}")
    return "; ".join(faults)


def _describe(function: Callable[..., Any]) -> tuple[type[Arguments], dict[str, Any]]:
    """Return the pydantic model of a function's arguments, and the spec that a provider gets."""
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        is_required = parameter.default is parameter.empty
        fields[name] = (parameter.annotation, ... if is_required else parameter.default)
    arguments_model = create_model(function.__name__, __base__=Arguments, **fields)
    schema = arguments_model.model_json_schema()
    spec = {
        "name": function.__name__,
        "description": " ".join((function.__doc__ or "").split()),
        "parameters": _simplify(schema, schema.get("$defs", {})),
    }
    return arguments_model, {"type": "function", "function": spec}


def _simplify(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Return a JSON schema without references and unions with null, which some servers misread.

    Keys that tell the model nothing are left out too.
    """
    if "$ref" in schema:
        definition_name = schema["$ref"].rsplit("/", 1)[-1]
        schema = definitions[definition_name] | schema
    schema = _without_null_choice(schema, definitions)

    simplified = {}
    for key, value in schema.items():
        is_empty_default = key == "default" and not value
        if key == "properties":
            simplified[key] = {name: _simplify(part, definitions) for name, part in value.items()}
        elif key in ("items", "additionalProperties") and isinstance(value, dict):
            simplified[key] = _simplify(value, definitions)
        elif key not in _UNINFORMATIVE_KEYS + _FAR_BOUNDS and not is_empty_default:
            simplified[key] = value
    return simplified


def _without_null_choice(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    choices = []
    for choice in schema.get("anyOf", []):
        if choice.get("type") != "null":
            choices.append(_simplify(choice, definitions))
    if not choices:
        return schema
    other_keys = {key: value for key, value in schema.items() if key != "anyOf"}
    if len(choices) == 1:
        return other_keys | choices[0]
    return other_keys | {"anyOf": choices}
