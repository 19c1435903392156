"""The values of a params file by dotted key, as DVC names them. A candidate may have written the file."""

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


def load(name: str, content: bytes | None) -> Any:
    """None if it is missing, too large or not valid."""
    if content is None or len(content) > 8 * MAX_BYTES:
        return None
    try:
        match PurePosixPath(name).suffix.lower():
            case ".json":
                return json.loads(content)
            case ".toml":
                return tomllib.loads(content.decode("utf-8-sig"))
            case ".py":
                return _python(name, content.decode("utf-8-sig"))
        return parse_yaml(content, name)
    except (UsageError, ValueError, RecursionError):
        return None


def _python(name: str, text: str) -> Any:
    from dvc.utils.serialize import ParseError, parse_py  # it reads the syntax, and runs nothing

    try:
        return parse_py(text, name)
    except ParseError:
        return None


def flatten(data: Any, above: str = "") -> Iterator[tuple[str, str]]:
    """Each value that holds no keys, as text that differs whenever the value does."""
    if isinstance(data, dict) and data and above.count(".") < 50:
        for name, value in data.items():
            yield from flatten(value, f"{above}.{name}" if above else str(name))
    else:
        yield above, repr(data)


def under(key: str, prefix: str) -> bool:
    return not prefix or f"{key}.".startswith(f"{prefix}.")


def values(name: str, content: bytes | None, prefix: str = "") -> dict[str, str]:
    found = {key: value for key, value in flatten(load(name, content)) if under(key, prefix)}
    if not (name.endswith(".py") and content and prefix):
        return found
    # DVC reads only plain assignments, and Python has many other ways to give a name a value.
    bound = Counter(_bindings(content)) if found.keys() - {""} else Counter()
    return {
        key: f"{value}, set {bound[key.split('.')[-1]] + bound['*']} times"
        for key, value in found.items()
    }


def _bindings(content: bytes) -> Iterator[object]:
    for node in ast.walk(ast.parse(content)):
        match node:
            case (
                ast.Name(id=name, ctx=ast.Store() | ast.Del())
                | ast.Attribute(attr=name, ctx=ast.Store() | ast.Del())
            ):
                yield name
            case ast.Subscript(slice=ast.Constant(value=key), ctx=ast.Store()):
                yield key
            case ast.alias():
                yield node.asname or node.name
