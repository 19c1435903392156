"""Holds a table's cells as text, in Arrow arrays, which take little more room than the file."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arbor.errors import UsageError
from arbor.text import did_you_mean, one_line

Cells: TypeAlias = pa.Array
Mask: TypeAlias = NDArray[np.bool_]
Integers: TypeAlias = NDArray[np.integer[Any]]

# The ways in which people and programs write a missing value.
MISSING = r"(?i)|#?n[/.]?a\.?|nan|nat|null|none|missing|unknown|<na>|\\n|-+|[?.]|#[a-z/0]+[!?]"
NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
# A cell takes many times its size as a Python object, so only this much text is turned at once.
BATCH_BYTES = 100_000
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it loses nothing


class CellsBuilder:
    """Collects a column in buffers that grow in place. Joining arrays would hold it twice."""

    def __init__(self) -> None:
        self._text = bytearray()
        self._lengths = array("i", [0])

    def extend(self, cells: list[str]) -> None:
        encoded = list(map(str.encode, cells))
        self._text += b"".join(encoded)
        self._lengths.extend(map(len, encoded))

    def finish(self) -> Cells:
        """Return the column. The builder can't be used afterwards."""
        offsets: Integers = np.frombuffer(self._lengths, dtype=np.int32)
        kind = pa.string()
        if len(self._text) > np.iinfo(np.int32).max:
            offsets = offsets.astype(np.int64)
            kind = pa.large_string()
        np.cumsum(offsets, out=offsets)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self._text)]
        return pa.Array.from_buffers(kind, len(offsets) - 1, buffers)


@dataclass
class Table:
    """The columns of a file, and what the user should know about how they were read."""

    columns: dict[str, Cells]
    lines: Integers  # on which each row starts in the file
    remarks: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, name: str) -> str:
        """Return the name of the column that the user means."""
        return find_title(self.columns, name)

    def keep_rows(self, is_kept: Mask) -> None:
        """Remove the other rows, one column at a time, so that the table is never held twice."""
        if is_kept.all():
            return
        for name, cells in self.columns.items():
            self.columns[name] = cells.filter(is_kept)
        self.lines = self.lines[is_kept]

    def first_of(self, name: str, is_meant: Mask) -> str:
        """Describe the first of these cells of a column, to start a message."""
        row = int(is_meant.argmax())
        cell = one_line(self.columns[name][row].as_py(), 40)
        return f"Line {self.lines[row]}: {cell!r} in {name!r}"

    def check_filled(self, name: str) -> None:
        """Refuse a column that lacks a value in some row."""
        is_missing = matches(self.columns[name], MISSING)
        if is_missing.any():
            line = self.lines[is_missing.argmax()]
            raise UsageError(f"Line {line} has no {name}. Fill it in, or remove the row.")


def find_title(titles: Iterable[str], name: str) -> str:
    """Return the title that the user means, whatever its letter case."""
    titles = list(titles)
    alike = [title for title in titles if title.casefold() == name.strip().casefold()]
    if name in alike:
        return name
    if len(alike) == 1:
        return alike[0]
    suggestion = one_line(did_you_mean(name, titles), 400)
    raise UsageError(f"The table has no column {name!r}. {suggestion}")


def matches(cells: Cells, pattern: str) -> Mask:
    """Return whether each whole cell matches the regular expression."""
    found = pc.match_substring_regex(cells, f"^(?:{pattern})$")
    return np.asarray(found.to_numpy(zero_copy_only=False))


def to_numbers(cells: Cells) -> NDArray[np.float64]:
    """Return the value of each cell, or NaN where it is no plain, finite number."""
    numbers = []
    for batch in batches(cells):
        plain = pc.if_else(matches(batch, NUMBER), pc.utf8_ltrim(batch, "+"), "nan")
        numbers.append(plain.cast(pa.float64()).to_numpy())
    values = np.concatenate(numbers)
    values[np.isinf(values)] = np.nan
    return values


def batches(cells: Cells) -> Iterator[Cells]:
    """Yield the cells in parts that are small enough to turn into Python objects."""
    size = rows_per_batch([cells])
    for start in range(0, max(1, len(cells)), size):
        yield cells.slice(start, size)


def rows_per_batch(columns: list[Cells]) -> int:
    total_bytes = sum(int(cells.nbytes) for cells in columns)
    return max(1, BATCH_BYTES * len(columns[0]) // max(1, total_bytes))


def hashes(cells: Cells) -> NDArray[np.uint64]:
    """Return a number for each cell, which is the same for equal cells only."""
    result = np.empty(len(cells), dtype=np.uint64)
    start = 0
    for batch in batches(cells):
        texts = batch.to_numpy(zero_copy_only=False)
        result[start : start + len(batch)] = pd.util.hash_array(texts, categorize=False)
        start += len(batch)
    return result


def fingerprints(columns: list[Cells]) -> NDArray[np.uint64]:
    """Return a number for each row, which is the same only for rows that agree in every column."""
    result = np.zeros(len(columns[0]), dtype=np.uint64)
    for cells in columns:
        result *= _HASH_FACTOR
        result += hashes(cells)
    return result


def count_runs(values: NDArray[Any]) -> int:
    """Return the number of stretches of equal neighbours."""
    if not len(values):
        return 0
    return 1 + int(np.count_nonzero(values[1:] != values[:-1]))


def dense_ranks(values: NDArray[Any]) -> Integers:
    """Number the different values from 0, in rising order, and return each one's number."""
    order = np.argsort(values)
    in_order = values[order]
    is_new = in_order[1:] != in_order[:-1]
    del in_order
    ranks = np.zeros(len(values), dtype=np.int32)
    ranks[order[1:]] = np.cumsum(is_new, dtype=np.int32)
    return ranks
