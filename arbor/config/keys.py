"""The schema's keys, read from the pydantic models."""

import difflib
import re
import types
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, SecretStr

from arbor.config.schema.config import Config
from arbor.config.schema.section import OnResume

Key = tuple[str, ...]


def dotted(key: Key) -> str:
    return ".".join(key)


def _members(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _members(get_args(annotation)[0])
    if get_origin(annotation) in (Union, types.UnionType):
        return [member for option in get_args(annotation) for member in _members(option)]
    return [annotation]


def _is_model(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel)


def kinds(key: Key) -> list[Any]:
    """The types that a key's value may have: none for an unknown key."""
    found: list[Any] = [Config]
    for name in key:
        inner = [get_args(kind)[1] for kind in found if get_origin(kind) is dict]
        inner += [
            kind.model_fields[name].annotation
            for kind in found
            if _is_model(kind) and name in kind.model_fields
        ]
        found = [member for annotation in inner for member in _members(annotation)]
    return found


def children(key: Key) -> list[str]:
    return [name for kind in kinds(key) if _is_model(kind) for name in kind.model_fields]


def is_map(key: Key) -> bool:
    """Whether the user chooses the names below this key."""
    return any(get_origin(kind) is dict for kind in kinds(key))


def is_text(key: Key) -> bool:
    return bool({str, SecretStr} & set(kinds(key))) and int not in kinds(key)


def is_choice(key: Key) -> bool:
    """Whether the value is one of a few words."""
    return any(get_origin(kind) is Literal for kind in kinds(key))


def is_secret(name: str) -> bool:
    return bool(re.search(r"api.?key|secret|passw|token(?!s)|^notify($|=)", name, re.IGNORECASE))


def all_keys(key: Key = ()) -> Iterator[Key]:
    """Every key that takes a value, in the schema's order."""
    for name in children(key):
        child = (*key, name)
        if children(child) and not is_text(child):
            yield from all_keys(child)
        else:
            yield child


def on_resume(key: Key) -> OnResume:
    """The key's own mark, or that of the nearest section above it."""
    fields = [kind.model_fields[key[-1]] for kind in kinds(key[:-1]) if _is_model(kind)]
    return next(
        (mark for mark in fields[0].metadata if isinstance(mark, OnResume)), None
    ) or on_resume(key[:-1])


def values(data: dict[str, Any]) -> dict[Key, Any]:
    """A whole config by the schema's keys. One that it lacks, being older than the key, has its default."""
    whole = Config.model_validate(data).model_dump(mode="json")
    return {key: reduce(lambda section, name: section[name], key, whole) for key in all_keys()}


def leaves(data: dict[str, Any], above: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Nested data, flat. `a.b: 1` means `a: {b: 1}`, except in a map, whose names may hold dots."""
    for name, value in data.items():
        key = (*above, name) if is_map(above) else (*above, *name.split("."))
        if isinstance(value, dict):
            yield from leaves(value, key)
        else:
            yield key, value


def nested(values: dict[Key, Any]) -> dict[str, Any]:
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
    """What an unknown key was meant to be: a neighbour, the same name in another section, or an older name."""
    known = max(length for length in range(len(key)) if kinds(key[:length]))
    section, name = key[:known], key[known]
    if not children(section):
        return f"{dotted(section)} takes a value, not keys."
    if close := difflib.get_close_matches(name.lower(), children(section), n=1, cutoff=0.7):
        meant = (*section, close[0], *key[known + 1 :])
        return f"Did you mean {dotted(meant if kinds(meant) else meant[: known + 1])}?"
    by_last_name = {other[-1]: dotted(other) for other in reversed(list(all_keys()))}
    candidates = {other: other for other in other_names} | by_last_name
    for word in (dotted(key), name, key[-1]):
        if close := difflib.get_close_matches(word.lower(), candidates, n=1, cutoff=0.75):
            return f"Did you mean {candidates[close[0]]}?"
    return f"{dotted(section) or 'The top level'} has: {', '.join(children(section))}."
