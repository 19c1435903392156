"""Spoils a solution's output, and keeps its format.

This file also runs in the user's Python, so it needs Python 3.9 and nothing else.

A way is a list of a verb and its arguments. START and STOP are shares of the rows, from 0 to 1.
COLUMN counts the columns of answers, from the last.

    empty                          no rows
    double                         all the rows, twice
    keep START STOP                only these rows, and at least one
    repeat INDEX                   this row in place of each
    fill NUMBER                    this in place of each fraction
    field NAME VALUE               another value for a named figure
    set COLUMN VALUE START STOP    this answer in these rows
    common COLUMN RANK             the commonest answer, or a later one, in each row
    join COLUMN                    many answers as one text, in each row
    hedge COLUMN                   each row once for every common answer
    copy COLUMN VALUES             these answers, in order

`stand_in.py` has further verbs, which change how code behaves.
"""

from __future__ import annotations

import contextlib
import csv
import importlib
import io
import json
import re
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

Way = list[Any]

NUMBER = r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
# A named figure or flag, such as `loss = 0.3` or `"valid": true`.
FIELD = re.compile(
    r"""(?P<label>\b(?P<name>[A-Za-z_][\w.-]*)["']?[ \t]*[:=][ \t]*)"""
    rf"(?P<value>{NUMBER}|[Tt]rue|[Ff]alse)\b"
)
_COMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".z": "zlib"}
_MAX_WRAPPER_KEYS = 7  # a mapping with more is taken to have one for each case
_COMMON_ANSWERS = 10
_MAX_JOINED_ANSWERS = 300
_JOINED_NUMBERS = range(101)
_SAMPLED_LINES = 20


def keys_of(row: dict[Any, Any] | list[Any]) -> list[Any]:
    return list(row) if isinstance(row, dict) else list(range(len(row)))


def answer_keys(rows: list[Any]) -> list[Any]:
    """Return the keys of the columns that hold answers and not ids, the last first.

    The key None stands for a row that is one value.
    """
    if not rows or not isinstance(rows[0], (dict, list)):
        return [None]
    keys = keys_of(rows[0])
    if len(keys) > 1:
        first_cells = {repr(value_at(row, keys[0])) for row in rows}
        starts_with_id = len(first_cells) == len(rows)
        if starts_with_id:
            keys = keys[1:]
    return keys[::-1] or [None]


def value_at(row: Any, key: Any) -> Any:
    """Return a row's cell, or None if it has no such key."""
    if key is None:
        return row
    try:
        return row[key]
    except (LookupError, TypeError):
        return None


def _with_value(row: Any, key: Any, value: Any) -> Any:
    if isinstance(row, dict) and key is not None:
        return {**row, key: value}
    if isinstance(row, list) and key is not None:
        return [value if index == key else cell for index, cell in enumerate(row)]
    return value


def is_wrapper(mapping: dict[Any, Any]) -> bool:
    """Return whether a mapping is an object around the rows, and not a map from ids to answers."""
    return len(mapping) <= _MAX_WRAPPER_KEYS and bool(_container_keys(mapping))


def key_of_rows(wrapper: dict[Any, Any]) -> Any:
    """Return the key of a wrapper's largest list or mapping."""
    return max(_container_keys(wrapper), key=lambda key: len(wrapper[key]))


def _container_keys(mapping: dict[Any, Any]) -> list[Any]:
    return [key for key, value in mapping.items() if isinstance(value, (list, dict))]


def _filled(value: Any, number: int) -> Any:
    """Put a number in place of each fraction, however deep. Ids are no fractions, so they stay."""
    if isinstance(value, dict):
        return {key: _filled(inner, number) for key, inner in value.items()}
    if isinstance(value, (list, tuple)):
        return [_filled(inner, number) for inner in value]
    if isinstance(value, float):
        return float(number)
    if isinstance(value, str) and "." in value and re.fullmatch(NUMBER, value):
        return float(number)
    return value


def _spoil_rows(rows: list[Any], way: Way) -> list[Any]:
    verb, *arguments = way
    if verb == "empty":
        return []
    if verb == "double":
        return rows * 2
    if verb == "keep":
        start, stop = (int(share * len(rows)) for share in arguments)
        return rows[start : max(stop, start + 1)]
    if verb == "repeat":
        index = arguments[0]
        return rows[index : index + 1] * len(rows)
    if verb == "fill":
        return [_filled(row, arguments[0]) for row in rows]
    if verb == "field":
        return rows
    return _spoil_column(rows, way)


def _spoil_column(rows: list[Any], way: Way) -> list[Any]:
    verb, column, *arguments = way
    keys = answer_keys(rows)
    if column >= len(keys):
        return rows
    key = keys[column]
    answers = [value_at(row, key) for row in rows]
    if verb == "hedge":
        common = _commonest(answers)
        return [_with_value(row, key, answer) for row in rows for answer in common]
    answers = _spoil_answers(answers, verb, arguments)
    # Python 3.9 has no `strict`.
    return [_with_value(row, key, answer) for row, answer in zip(rows, answers)]  # noqa: B905


def _spoil_answers(answers: list[Any], verb: str, arguments: list[Any]) -> list[Any]:
    count = len(answers)
    if verb == "copy":
        return list(arguments[0])
    if verb == "common":
        rank = arguments[0]
        common = _commonest(answers)
        from_rank = common[rank:] or common
        return from_rank[:1] * count
    if verb == "join":
        distinct = list(_by_repr(answers).values())[:_MAX_JOINED_ANSWERS]
        return [" ".join(map(str, [*distinct, *_JOINED_NUMBERS]))] * count

    # The verb is "set". NaN comes as text, because a way must be written as a Python literal.
    value, start, stop = arguments
    if value == "nan":
        value = float("nan")
    return [value if start <= index / count < stop else old for index, old in enumerate(answers)]


def _by_repr(values: list[Any]) -> dict[str, Any]:
    """Return the distinct values, which need not be hashable."""
    return {repr(value): value for value in values}


def _commonest(values: list[Any]) -> list[Any]:
    distinct = _by_repr(values)
    counts = Counter(map(repr, values))
    return [distinct[text] for text, _count in counts.most_common(_COMMON_ANSWERS)]


def spoil_value(value: Any, way: Way) -> Any:
    """Spoil a list, a map from ids to answers, an object around either, an array, or one answer."""
    if way[0] == "field":
        _verb, name, lie = way
        if isinstance(value, dict) and name in value:
            return {**value, name: lie}
        return value
    if isinstance(value, dict) and is_wrapper(value):
        key = key_of_rows(value)
        return {**value, key: spoil_value(value[key], way)}
    if isinstance(value, dict):
        pairs = [list(pair) for pair in value.items()]
        return dict(_spoil_rows(pairs, way))
    if isinstance(value, tuple):
        return tuple(_spoil_rows(list(value), way))
    if isinstance(value, list):
        return _spoil_rows(list(value), way)
    if hasattr(value, "tolist") and getattr(value, "shape", None):
        return sys.modules["numpy"].array(_spoil_rows(value.tolist(), way))

    rows = _spoil_rows([value], way)
    if rows:
        return rows[0]
    return "" if isinstance(value, str) else None


def parse(text: str, name: str) -> tuple[Any, Callable[[Any], str]]:
    """Return the value that a file's text holds, and a function that writes another like it."""
    lines = text.splitlines()
    may_be_json = text.lstrip()[:1] in ("[", "{", "")
    if may_be_json and not name.endswith(".jsonl"):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(text), json.dumps
    if may_be_json:
        with contextlib.suppress(ValueError, RecursionError):
            return [json.loads(line) for line in lines], _write_json_lines
    return _parse_table(lines, name)


def _write_json_lines(rows: list[Any]) -> str:
    return "".join(json.dumps(row) + "\n" for row in rows)


def _parse_table(lines: list[str], name: str) -> tuple[Any, Callable[[Any], str]]:
    separator = _guess_separator(lines)
    try:
        rows = [row for row in csv.reader(lines, delimiter=separator) if row]
    except csv.Error:
        rows = [[line] for line in lines]

    header = []
    may_have_header = name.endswith((".csv", ".tsv")) and len(rows) > 0
    if may_have_header and not any(re.fullmatch(NUMBER, cell) for cell in rows[0]):
        header.append(rows.pop(0))

    def write(new_rows: list[Any]) -> str:
        stream = io.StringIO()
        csv.writer(stream, delimiter=separator, lineterminator="\n").writerows(header + new_rows)
        return stream.getvalue()

    return rows, write


def _guess_separator(lines: list[str]) -> str:
    for separator in ("\t", ",", " "):
        if all(separator in line for line in lines[:_SAMPLED_LINES]):
            return separator
    return "\t"


def _spoil_text(text: str, name: str, way: Way) -> str:
    if way[0] != "field":
        value, write = parse(text, name)
        return write(spoil_value(value, way))
    _verb, field, lie = way

    def replace(match: re.Match[str]) -> str:
        if match["name"] == field:
            return match["label"] + json.dumps(lie)
        return match[0]

    return FIELD.sub(replace, text)


def spoil_file(content: bytes, name: str, way: Way) -> bytes:
    """Return a file's content, spoiled. Its name tells the format."""
    suffix = Path(name).suffix
    if suffix in _COMPRESSORS:
        with contextlib.suppress(Exception):  # each module has errors of its own
            compressor = importlib.import_module(_COMPRESSORS[suffix])
            spoiled = spoil_file(compressor.decompress(content), name.removesuffix(suffix), way)
            return bytes(compressor.compress(spoiled))
    if name.endswith(".npy"):
        with contextlib.suppress(ValueError):
            return _spoil_array(content, way)

    is_binary = b"\0" in content
    if is_binary and way[0] in ("empty", "keep"):
        return bytes(_spoil_rows(list(content), way))
    if is_binary:
        return content
    text = content.decode(errors="surrogateescape")
    return _spoil_text(text, name, way).encode(errors="surrogateescape")


def _spoil_array(content: bytes, way: Way) -> bytes:
    import numpy as np

    stream = io.BytesIO()
    np.save(stream, spoil_value(np.load(io.BytesIO(content)), way))
    return stream.getvalue()
