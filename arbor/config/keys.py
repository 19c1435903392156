"""Answers questions about config keys, from the pydantic models."""

import difflib
import re
import types
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, SecretStr

from arbor.config.schema.config import Config
from arbor.config.schema.section import OnResume

Key = tuple[str, ...]

# How alike a misspelled name must be to a key, from 0 to 1, for the key to be suggested.
_SIMILARITY_IN_SECTION = 0.7
_SIMILARITY_ELSEWHERE = 0.75


def dotted(key: Key) -> str:
    """Return the key as users write it, such as `task.eval.dev`."""
    return ".".join(key)


def parse(name: str) -> Key:
    """Split a dotted name into a key.

    A name in a map may hold dots itself, as in `task.space.train.lr` and `task.guards.val.acc.min`.
    """
    parts = tuple(name.split("."))
    for start in range(1, len(parts)):
        section = parts[:start]
        entry = parts[: start + 1]
        if not is_map(section) or is_map(entry):
            continue
        fields = children(entry)
        if not fields:
            return (*section, dotted(parts[start:]))
        for end in range(start + 1, len(parts)):
            if parts[end] in fields:
                return (*section, dotted(parts[start:end]), *parts[end:])
    return parts


def types_of(key: Key) -> list[Any]:
    """Return the types that a key's value may have. An unknown key has none."""
    current: list[Any] = [Config]
    for name in key:
        parents = current
        current = []
        for parent in parents:
            if get_origin(parent) is dict:
                current += _union_members(get_args(parent)[1])
            elif _is_model(parent) and name in parent.model_fields:
                current += _union_members(parent.model_fields[name].annotation)
    return current


def _union_members(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _union_members(get_args(annotation)[0])
    if get_origin(annotation) in (Union, types.UnionType):
        return [member for option in get_args(annotation) for member in _union_members(option)]
    return [annotation]


def _is_model(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel)


def models_of(key: Key) -> list[type[BaseModel]]:
    """Return the pydantic models among the types that a key's value may have."""
    return [kind for kind in types_of(key) if _is_model(kind)]


def children(key: Key) -> list[str]:
    """Return the names that the schema has directly below a key."""
    return [name for model in models_of(key) for name in model.model_fields]


def is_section(key: Key) -> bool:
    """Return whether the key only holds other keys, and takes no value of its own."""
    return bool(children(key)) and not is_text(key)


def is_map(key: Key) -> bool:
    """Return whether the user chooses the names below this key."""
    return any(get_origin(kind) is dict for kind in types_of(key))


def is_text(key: Key) -> bool:
    """Return whether the key takes text, and no number."""
    allowed = types_of(key)
    return (str in allowed or SecretStr in allowed) and int not in allowed


def is_number(key: Key) -> bool:
    """Return whether the key takes a number, and neither true nor false."""
    allowed = types_of(key)
    return (int in allowed or float in allowed) and bool not in allowed


def is_choice(key: Key) -> bool:
    """Return whether the key takes one of a few words."""
    return any(get_origin(kind) is Literal for kind in types_of(key))


def is_secret(name: str) -> bool:
    """Return whether a name, or an override, looks as if its value were a secret."""
    return bool(re.search(r"api.?key|secret|passw|token(?!s)|^notify($|=)", name, re.IGNORECASE))


def all_keys(section: Key = ()) -> Iterator[Key]:
    """Yield every key that takes a value, in the schema's order."""
    for name in children(section):
        key = (*section, name)
        if is_section(key):
            yield from all_keys(key)
        else:
            yield key


def on_resume(key: Key) -> OnResume:
    """Return the key's own mark, or else that of the nearest section above it."""
    section = key[:-1]
    field = models_of(section)[0].model_fields[key[-1]]
    for mark in field.metadata:
        if isinstance(mark, OnResume):
            return mark
    return on_resume(section)


def values(data: dict[str, Any]) -> dict[Key, Any]:
    """Return the value of every key. A config that is older than a key gets its default."""
    complete = Config.model_validate(data).model_dump(mode="json")
    return {key: lookup(complete, key) for key in all_keys()}


def lookup(data: dict[str, Any], key: Key) -> Any:
    """Return a key's value in nested data, or None if the key isn't there."""
    value: Any = data
    for name in key:
        if not isinstance(value, dict):
            return None
        value = value.get(name)
    return value


def leaves(data: dict[str, Any], section: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Flatten nested data into keys and values.

    `a.b: 1` means `a: {b: 1}`, except in a map, whose names may hold dots.
    """
    for name, value in data.items():
        parts = [name] if is_map(section) else name.split(".")
        key = (*section, *parts)
        if isinstance(value, dict):
            yield from leaves(value, key)
        else:
            yield key, value


def nested(values: dict[Key, Any]) -> dict[str, Any]:
    """Turn keys and values back into nested data."""
    data: dict[str, Any] = {}
    for key, value in values.items():
        section = data
        for name in key[:-1]:
            if not isinstance(section.get(name), dict):
                section[name] = {}
            section = section[name]
        section[key[-1]] = value
    return data


def suggest_key(key: Key, other_names: Iterable[str]) -> str:
    """Return a sentence that says what an unknown key was probably meant to be.

    That is a neighbour, the same name in another section, or one of `other_names`.
    """
    known_length = max(length for length in range(len(key)) if types_of(key[:length]))
    section = key[:known_length]
    unknown_name, *rest = key[known_length:]
    neighbours = children(section)
    if not neighbours:
        return f"{dotted(section)} takes a value, not keys."

    neighbour = _closest(unknown_name, neighbours, _SIMILARITY_IN_SECTION)
    if neighbour:
        meant = (*section, neighbour, *rest)
        if not types_of(meant):
            meant = (*section, neighbour)
        return f"Did you mean {dotted(meant)}?"

    full_names = {name: name for name in other_names}
    # In reverse, so that of two keys with the same last name the earlier one is suggested.
    for other in reversed(list(all_keys())):
        full_names[other[-1]] = dotted(other)
    for word in (dotted(key), unknown_name, key[-1]):
        match = _closest(word, full_names, _SIMILARITY_ELSEWHERE)
        if match:
            return f"Did you mean {full_names[match]}?"
    return f"{dotted(section) or 'The top level'} has: {', '.join(neighbours)}."


def _closest(word: str, names: Iterable[str], similarity: float) -> str | None:
    matches = difflib.get_close_matches(word.lower(), names, n=1, cutoff=similarity)
    return matches[0] if matches else None
