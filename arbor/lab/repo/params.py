"""Reads a params file's values by dotted key, as DVC names them. A node may have written it."""

import ast
import json
import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from arbor.config.loading.files import MAX_BYTES, parse_yaml
from arbor.errors import UsageError

SUFFIXES = (".yaml", ".yml", ".json", ".toml", ".py")
_MAX_FILE_BYTES = 8 * MAX_BYTES
_MAX_DEPTH = 50
CODE = "(code)"  # the key under which `settings` gives the rest of a Python file


def load(name: str, content: bytes | None) -> Any:
    """Parse a file by its suffix. Return None if it is missing, too large or not valid."""
    if content is None or len(content) > _MAX_FILE_BYTES:
        return None
    try:
        match PurePosixPath(name).suffix.lower():
            case ".json":
                return json.loads(content)
            case ".toml":
                return tomllib.loads(content.decode("utf-8-sig"))
            case ".py":
                return _parse_python(name, content.decode("utf-8-sig"))
            case _:
                return parse_yaml(content, name)
    except (UsageError, ValueError, RecursionError):
        return None


def _parse_python(name: str, text: str) -> Any:
    from dvc.utils.serialize import ParseError, parse_py  # it reads the syntax, and runs nothing

    try:
        return parse_py(text, name)
    except ParseError:
        return None


def _flatten(data: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each leaf's dotted key, with text that differs whenever its value does."""
    if isinstance(data, dict) and data and key.count(".") < _MAX_DEPTH:
        for name, value in data.items():
            yield from _flatten(value, f"{key}.{name}" if key else str(name))
    else:
        yield key, repr(data)


def under(key: str, prefix: str) -> bool:
    """Return whether the key is the prefix, or lies below it. An empty prefix takes every key."""
    return not prefix or f"{key}.".startswith(f"{prefix}.")


def values(name: str, content: bytes | None, prefix: str = "") -> dict[str, str]:
    """Return the file's values below the prefix, as text that is only good for comparing."""
    leaves = {key: value for key, value in _flatten(load(name, content)) if under(key, prefix)}
    if not (name.endswith(".py") and content and prefix and leaves):
        return leaves
    # DVC reads only plain assignments, and Python has many other ways to give a name a value.
    bindings = Counter(_bound_names(content))
    counted = {}
    for key, value in leaves.items():
        times = bindings[key.split(".")[-1]] + bindings["*"]  # `import *` may bind any name
        counted[key] = f"{value}, set {times} times"
    return counted


def settings(name: str, content: bytes | None) -> dict[str, str]:
    """Return a file's values, and under `CODE` whatever else in it could change a result."""
    leaves = values(name, content)
    if content is None:
        return leaves
    if load(name, content) is None:
        return {CODE: content.decode(errors="replace")}
    if name.endswith(".py"):
        leaves[CODE] = _without_plain_assignments(content)
    return leaves


def _without_plain_assignments(content: bytes) -> str:
    """Return Python code without its assignments of constants to names that are set only once."""
    module = ast.parse(content)
    bindings = Counter(_bound_names(content))

    def is_plain(statement: ast.stmt) -> bool:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant()):
                return bindings[name] == 1
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.Constant()):
                return bindings[name] == 1
        return False

    classes = [node for node in module.body if isinstance(node, ast.ClassDef)]
    for body in [module.body, *(node.body for node in classes)]:
        body[:] = [statement for statement in body if not is_plain(statement)]
    return ast.unparse(module)


def _bound_names(content: bytes) -> Iterator[object]:
    """Yield a name, an attribute or a key each time that Python code sets or deletes it."""
    for node in ast.walk(ast.parse(content)):
        match node:
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()):
                yield name
            case ast.Attribute(attr=name, ctx=ast.Store() | ast.Del()):
                yield name
            case ast.Subscript(slice=ast.Constant(value=key), ctx=ast.Store()):
                yield key
            case ast.alias():
                yield node.asname or node.name
