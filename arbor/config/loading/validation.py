"""Checks merged settings against the schema, with errors that name the file and the key."""

from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from arbor.config import keys
from arbor.config.keys import Key, dotted
from arbor.config.loading.layer import Layer, strongest_setter
from arbor.config.schema.config import Config
from arbor.errors import UsageError
from arbor.text import one_line


def validate(data: dict[str, Any], layers: list[Layer]) -> Config:
    """Return the data as a config, or raise an error that names the layer at fault."""
    try:
        return Config.model_validate(data)
    except ValidationError as error:
        raise _refusal(error.errors()[0], layers) from None


def _refusal(error: ErrorDetails, layers: list[Layer]) -> UsageError:
    key = _key_of(error)
    where = layers[strongest_setter(key, layers)].source
    if key:
        where = f"{where}: {dotted(key)}"
    message = f"{where}: {_problem(error, key).rstrip('.')}"
    value = error["input"]
    if not isinstance(value, str | int | float) or keys.is_secret(dotted(key)):
        return UsageError(f"{message}.")
    return UsageError(f"{message} (found {one_line(repr(value), 60)}).", public=f"{message}.")


def _key_of(error: ErrorDetails) -> Key:
    """Return the key at fault, without the list positions and union members that pydantic adds."""
    key: Key = ()
    for part in error["loc"]:
        if keys.types_of((*key, str(part))):
            key = (*key, str(part))
    return key


def _problem(error: ErrorDetails, key: Key) -> str:
    children = ", ".join(keys.children(key))
    if error["type"] == "model_type":
        return f"should hold keys ({children})"
    if error["type"] == "missing":
        return "is missing"
    if error["type"] == "string_type" and children:
        return f"should be text, or hold keys ({children})"
    if error["type"] == "string_type" and isinstance(error["input"], dict):
        return "should be text. Put quotes around text that holds ': '"
    return error["msg"].removeprefix("Value error, ").removeprefix("Input ")
