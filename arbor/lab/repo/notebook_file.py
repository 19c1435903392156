"""Reads the cells of a Jupyter notebook's file, takes its outputs out, and changes its cells."""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any

from arbor.errors import UsageError
from arbor.lab.repo.cells import Cell, origins, to_text

_Json = dict[str, Any]

SUFFIX = ".ipynb"
_VERSION = 4
_FIRST_MINOR_WITH_IDS = 5
_ID_CHARS = 8
_KINDS = ("code", "markdown", "raw")
_KEPT_METADATA = ("kernelspec", "language_info")
_PUNCTUATION = re.compile(r"[\s,:]*")  # between two values
_MAGIC_LINE = re.compile(rb"^([ \t]*)(?:!(?!=)|%{1,2}[A-Za-z]).*", re.MULTILINE)
_PYTHON = {"display_name": "Python 3", "language": "python", "name": "python3"}
EMPTY = json.dumps(
    {"cells": [], "metadata": {"kernelspec": _PYTHON}, "nbformat": _VERSION, "nbformat_minor": 5}
).encode()


class NotANotebook(UsageError):
    """The message says why a file can't be read as a notebook, and quotes nothing of it."""


def is_notebook(path: str) -> bool:
    return path.lower().endswith(SUFFIX)


def has_outputs(content: bytes) -> bool:
    return b'"output_type"' in content


def read_cells(content: bytes) -> list[Cell]:
    """Return the cells of a notebook. Raise `NotANotebook`."""
    return [_as_cell(stored) for stored in _load(content)["cells"]]


def as_text(path: str, content: bytes) -> bytes:
    """Return the text of a notebook's cells, and any other file as it is."""
    if not is_notebook(path):
        return content
    return to_text(read_cells(without_outputs(content))).encode(errors="surrogatepass")


def code_in(path: str, content: bytes) -> bytes:
    """Return the code cells of a notebook, and any other file as it is."""
    if not is_notebook(path):
        return content
    cells = read_cells(without_outputs(content))
    code = "\n".join(cell.source for cell in cells if cell.kind == "code")
    return code.encode(errors="replace")


def without_magics(code: bytes) -> bytes:
    """Return a notebook's code as plain Python, as far as that can be told line by line."""
    return _MAGIC_LINE.sub(rb"\1pass", code)


def without_outputs(content: bytes) -> bytes:
    """Return a notebook with only what is needed to run it.

    Outputs also hide in metadata, as the state of widgets does, so all that is unknown goes. In
    place of a file that can't be read comes a notebook that says so.
    """
    try:
        notebook = _load(content)
    except NotANotebook as error:
        message = f"Arbor can't read this notebook, since {error}. Mend it, and commit it."
        return with_cells(EMPTY, [Cell("code", f"raise RuntimeError({message!r})")])

    bare = {
        "cells": [_bare_cell(stored) for stored in notebook["cells"]],
        "metadata": _only(notebook.get("metadata"), *_KEPT_METADATA),
        "nbformat": _VERSION,
        "nbformat_minor": _minor_version(notebook),
    }
    if content.strip() and bare == json.loads(content):
        return content
    return _dump(bare)


def with_cells(content: bytes, cells: list[Cell]) -> bytes:
    """Return the notebook with these cells in place of its own. Raise `NotANotebook`.

    Each cell that it has already stays byte for byte. An edited one keeps its id and metadata,
    and loses the outputs that its old source gave.
    """
    notebook = _load(content)
    old_cells = [_as_cell(stored) for stored in notebook["cells"]]
    if cells == old_cells:
        return content

    origin_of = origins(old_cells, cells)
    ids = [stored.get("id") for stored in notebook["cells"]]
    has_ids = _minor_version(notebook) >= _FIRST_MINOR_WITH_IDS
    unchanged = {}
    stored_cells = []
    for place, cell in enumerate(cells):
        origin = origin_of.get(place)
        if origin is None:
            stored = _new_cell(cell, _new_id(cell, ids) if has_ids else None)
            ids.append(stored.get("id"))
        elif old_cells[origin] == cell:
            stored = notebook["cells"][origin]
            unchanged[place] = origin
        else:
            stored = _edited_cell(notebook["cells"][origin], cell)
        stored_cells.append(stored)

    layout = _Layout.of(content)
    if layout is None:
        return _dump(notebook | {"cells": stored_cells})
    return layout.write(stored_cells, unchanged)


def _load(content: bytes) -> _Json:
    """Return a notebook in version 4 of the format. As in Jupyter, an empty file is a new one."""
    if content.startswith(b"version https://git-lfs"):
        raise NotANotebook("it is stored with Git LFS, and not in git itself")
    try:
        notebook = json.loads(content if content.strip() else EMPTY)
    except json.JSONDecodeError as error:
        raise NotANotebook(f"it is not valid JSON at line {error.lineno}") from None
    except (ValueError, RecursionError):
        raise NotANotebook("it is not JSON in UTF-8") from None
    if isinstance(notebook, dict) and "worksheets" in notebook:
        notebook = _upgraded(notebook)
    if not isinstance(notebook, dict) or not isinstance(notebook.get("cells"), list):
        raise NotANotebook("it has no list of cells")
    for number, stored in enumerate(notebook["cells"], start=1):
        if not isinstance(stored, dict) or not _is_text(stored.get("source", "")):
            raise NotANotebook(f"the source of cell {number} is not text")
        if stored.get("cell_type", "code") not in _KINDS:
            raise NotANotebook(f"the type of cell {number} is not code, markdown or raw")
    return notebook


def _upgraded(old_notebook: _Json) -> _Json:
    import nbformat

    try:
        notebook = nbformat.reads(json.dumps(old_notebook), as_version=_VERSION)
    except Exception:  # noqa: BLE001 - its errors are of many kinds, and may quote an output
        raise NotANotebook("it is in an old format, which can't be converted") from None
    # The ids are random, and the same file must always give the same result.
    for stored in notebook.cells:
        stored.pop("id", None)
    notebook.nbformat_minor = _FIRST_MINOR_WITH_IDS - 1
    return dict(notebook)


def _dump(notebook: _Json) -> bytes:
    """Return a notebook's file as Jupyter would write it."""
    import nbformat

    text = nbformat.v4.writes(nbformat.from_dict(notebook))
    return f"{text}\n".encode(errors="backslashreplace")


def _is_text(source: object) -> bool:
    lines = source if isinstance(source, list) else [source]
    return all(isinstance(line, str) for line in lines)


def _minor_version(notebook: _Json) -> int:
    minor = notebook.get("nbformat_minor")
    return minor if isinstance(minor, int) else 0


def _only(mapping: object, *keys: str) -> _Json:
    if not isinstance(mapping, dict):
        return {}
    return {key: mapping[key] for key in keys if key in mapping}


def _as_cell(stored: _Json) -> Cell:
    source = "".join(stored.get("source", "")).replace("\r\n", "\n")
    return Cell(stored.get("cell_type", "code"), source)


def _bare_cell(stored: _Json) -> _Json:
    metadata = _only(stored.get("metadata"), "tags")
    return _new_cell(_as_cell(stored), stored.get("id")) | {"metadata": metadata}


def _new_cell(cell: Cell, id: str | None) -> _Json:
    stored = _edited_cell({"cell_type": cell.kind, "metadata": {}}, cell)
    if id:
        stored["id"] = id
    return dict(sorted(stored.items()))


def _edited_cell(stored: _Json, cell: Cell) -> _Json:
    edited = stored | {"source": cell.source.splitlines(keepends=True)}
    if cell.kind == "code":
        edited |= {"execution_count": None, "outputs": []}
    return edited


def _new_id(cell: Cell, taken: list[object]) -> str:
    """Return an id that follows from the cell, so that the same edit gives the same file."""
    id = hashlib.sha256(repr(cell).encode()).hexdigest()[:_ID_CHARS]
    while id in taken:
        id = hashlib.sha256(id.encode()).hexdigest()[:_ID_CHARS]
    return id


@dataclass(frozen=True)
class _Layout:
    """How a file is written. Jupyter, Colab, Kaggle and VS Code each have a way of their own."""

    encoding: str
    head: str  # all that comes before the first cell
    cells: list[str]
    tail: str

    @classmethod
    def of(cls, content: bytes) -> "_Layout | None":
        """Return the layout of a valid notebook, or None if no list of cells shows it."""
        encoding = json.detect_encoding(content)
        text = content.decode(encoding, "surrogatepass")
        if not text.strip():
            return None
        members = _spans(text, text.index("{"))
        spans: list[slice] = []
        for key, value in zip(members[::2], members[1::2], strict=True):
            if json.loads(text[key]) == "cells":
                spans = _spans(text, value.start)
        if not spans:
            return None
        cells = [text[span] for span in spans]
        return cls(encoding, text[: spans[0].start], cells, text[spans[-1].stop :])

    def write(self, stored_cells: list[_Json], unchanged: dict[int, int]) -> bytes:
        """Return the file with these cells. `unchanged` gives the old place of some of them."""
        line_start = self.head[len(self.head.rstrip()) :]
        margin = line_start.rpartition("\n")[2]
        indent = margin[: len(margin) // 2] if "\n" in line_start else None  # cells are two deep
        texts = []
        for place, stored in enumerate(stored_cells):
            if place in unchanged:
                texts.append(self.cells[unchanged[place]])
            else:
                text = json.dumps(stored, indent=indent, ensure_ascii=False)
                texts.append(text.replace("\n", line_start))
        whole = self.head + f",{line_start}".join(texts) + self.tail
        return whole.encode(self.encoding, "backslashreplace")


def _spans(text: str, opening: int) -> list[slice]:
    """Return where each item of a JSON list lies, or each key and value of an object."""
    decoder = json.JSONDecoder()
    spans: list[slice] = []
    position = opening + 1
    while True:
        gap = _PUNCTUATION.match(text, position)
        assert gap
        if text[gap.end()] in "]}":
            return spans
        _, position = decoder.raw_decode(text, gap.end())
        spans.append(slice(gap.end(), position))
