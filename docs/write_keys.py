"""Writes reference/keys.md from the docstrings in arbor/config/schema/. Run it with `make docs`.

The docstrings are read from the source here. Pydantic's `use_attribute_docstrings` would read
them each time that `arbor` starts.
"""

import ast
import inspect
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from arbor.config import OnResume, keys
from arbor.config.keys import Key
from arbor.config.schema.typed import Duration

PAGE = Path(__file__).parent / "reference" / "keys.md"

_INTRODUCTION = """\
<!-- `make docs` writes this page from arbor/config/schema/. Edit the docstrings there. -->

# Config keys

This page lists every setting. You can set them in `arbor.yaml`, or on the command line as in
`arbor run budget.time=8h`. [Configuration](configuration.md) explains the files, and how to write
times, costs and paths. [The glossary](words.md) explains words such as *node*, *trunk* and *gate*.

An empty default means that the key is unset. The last column says whether you may change the key
when you resume a study. Where it says "yes, and agents", a coding agent that
[runs the study](other-agents.md) may also raise that limit.\
"""
_TABLE_HEAD = "| Key | Default | Meaning | May change on resume |\n|---|---|---|---|"
_ON_RESUME = {OnResume.FIXED: "no", OnResume.FREE: "yes", OnResume.BUDGET: "yes, and agents"}
_ANY_NAME = "NAME"  # stands for a name that the user chooses, such as a guard's metric
_PARSES_TIMES = get_args(Duration)[1]


def page() -> str:
    """Return the text of the page."""
    parts = [_INTRODUCTION]
    for section in _sections(()):
        parts.append(_heading(section))
        rows = [_row(key) for key in _keys_of(section) if not keys.is_section(key)]
        parts.append("\n".join([_TABLE_HEAD, *rows]))
    return "\n\n".join(parts) + "\n"


def _sections(section: Key) -> Iterator[Key]:
    """Yield a section, and then all that lie within it."""
    yield section
    for key in _keys_of(section):
        if keys.is_section(key):
            yield from _sections(key)
        elif keys.is_section((*key, _ANY_NAME)):
            yield from _sections((*key, _ANY_NAME))


def _keys_of(section: Key) -> list[Key]:
    return [(*section, name) for name in keys.children(section)]


def _heading(section: Key) -> str:
    if not section:
        return "## Top level"
    level = "##" if len(section) == 1 else "###"
    return f"{level} {keys.dotted(section)}\n\n{inspect.getdoc(_model_of(section))}"


def _row(key: Key) -> str:
    model = _model_of(key[:-1])
    meaning = _docstrings(model).get(key[-1])
    if not meaning:
        raise LookupError(f"{keys.dotted(key)} has no description. Put a docstring below it.")
    default = _default(model.model_fields[key[-1]])
    # The keys of a map's entry may change when the map may.
    marked = key[: key.index(_ANY_NAME)] if _ANY_NAME in key else key
    on_resume = _ON_RESUME[keys.on_resume(marked)]
    return f"| `{keys.dotted(key)}` | {default} | {meaning} | {on_resume} |"


def _model_of(section: Key) -> type[BaseModel]:
    return keys.models_of(section)[0]


@cache
def _docstrings(model: type[BaseModel]) -> dict[str, str]:
    """Return the docstring below each of a model's fields, on one line."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    docstrings = {}
    for statement, following in pairwise(ast.iter_child_nodes(definition)):
        match statement, following:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                docstrings[name] = " ".join(text.split())
    return docstrings


def _default(field: FieldInfo) -> str:
    """Return a field's default as a user would type it."""
    value = field.default
    if field.is_required():
        return "required"
    if value in (None, "", [], {}):
        return ""
    if _PARSES_TIMES in field.metadata:
        return f"`{_as_time(value)}`"
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    if isinstance(value, float):
        return f"`{value:g}`"
    if isinstance(value, list):
        return f"`[{', '.join(value)}]`"
    return f"`{value}`"


def _as_time(seconds: int) -> str:
    for unit, length in (("h", 3600), ("m", 60)):
        if seconds % length == 0:
            return f"{seconds // length}{unit}"
    return f"{seconds}s"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
