"""Finds the header and the rows of a CSV file, and refuses one whose quotes would swallow rows."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from arbor.bench.table.cells import NUMBER
from arbor.errors import UsageError
from arbor.text import did_you_mean, one_line

_SEPARATORS = ",;\t|"
# The header is looked for only at the start of a file.
_HEADER_SEARCH_LINES = 100
_HEADER_SEARCH_ROWS = 20
_QUOTE_ADVICE = (
    'Put quotes around the whole value, and double those inside it, as in "a ""b"" c". '
    "Or save the table as Parquet."
)


class Row(NamedTuple):
    line: int  # on which it starts
    last_line: int
    cells: list[str]


class Header(NamedTuple):
    separator: str
    row: Row


class BrokenQuote(UsageError):
    """A quotation mark opens a value, and nothing closes it where the value ends."""


def find_header(lines: Iterable[str], target: str, file_name: str) -> Header:
    """Return the separator and the row that make the target one of the most columns.

    The header need not be the first row, since a title may stand above it.
    """
    start = "".join(islice(lines, _HEADER_SEARCH_LINES))
    candidates = []
    for separator in _SEPARATORS:
        rows = parse(io.StringIO(start), separator, file_name)
        candidates += [Header(separator, row) for row in islice(rows, _HEADER_SEARCH_ROWS)]
    if not candidates:
        raise UsageError(f"{file_name} is empty.")

    with_target = [candidate for candidate in candidates if _has_title(candidate.row, target)]
    if not with_target:
        titles = max(candidates, key=_header_rank).row.cells
        suggestion = one_line(did_you_mean(target, titles), 400)
        raise UsageError(f"{file_name} has no column {target!r}. {suggestion}")
    return max(with_target, key=_header_rank)


def _has_title(row: Row, title: str) -> bool:
    return title.strip().casefold() in map(str.casefold, row.cells)


def _header_rank(candidate: Header) -> tuple[int, int]:
    """Rank a row by its number of filled cells, and then by how early it comes."""
    filled_cells = [cell for cell in candidate.row.cells if cell]
    return len(filled_cells), -candidate.row.line


def rows_below(path: Path, header: Header, has_quotes: bool) -> Iterator[Row]:
    """Yield the rows below the header. Without `has_quotes`, a quotation mark is ordinary text."""
    quoting = csv.QUOTE_MINIMAL if has_quotes else csv.QUOTE_NONE
    skipped = header.row.last_line
    with path.open(encoding="utf-8-sig") as file:
        lines = islice(file, skipped, None)
        yield from parse(lines, header.separator, path.name, skipped, strict=True, quoting=quoting)


def parse(
    lines: Iterable[str], separator: str, file_name: str, skipped: int = 0, **dialect: Any
) -> Iterator[Row]:
    """Yield each row that isn't empty. `skipped` is the number of lines before these."""
    csv.field_size_limit(sys.maxsize)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, **dialect)
    line = skipped + 1
    try:
        for raw_cells in reader:
            cells = [cell.strip() for cell in raw_cells]
            last_line = skipped + reader.line_num
            if any(cells):
                yield Row(line, last_line, cells)
            line = last_line + 1
    except csv.Error:
        raise BrokenQuote(
            f"{file_name}, line {line}: a value starts with a quotation mark, "
            f"and doesn't end with one. {_QUOTE_ADVICE}"
        ) from None


def check_none_swallowed(rows: list[Row], header: Header, target: int, file_name: str) -> None:
    """Refuse a value that runs from one stray quotation mark to another, over several rows.

    That is valid CSV. It shows in lines that are rows by themselves, with a likely target.
    """
    long_rows = [row for row in rows if row.last_line > row.line]
    if not long_rows:
        return
    targets = {row.cells[target] for row in rows} - {""}
    are_numbers = all(re.fullmatch(NUMBER, cell) for cell in targets)
    for row in long_rows:
        whole_lines = [line for line in _lines_of(row, header) if len(line) == len(row.cells)]
        cells = [line[target].strip() for line in whole_lines]
        likely = [it for it in cells if it in targets or (are_numbers and re.fullmatch(NUMBER, it))]
        if len(likely) > 1:
            raise UsageError(
                f"{file_name}, line {row.line}: a quotation mark makes one value of what seem to "
                f"be the rows up to line {row.last_line}. {_QUOTE_ADVICE}"
            )


def _lines_of(row: Row, header: Header) -> list[list[str]]:
    """Return the cells of each of the row's lines, as if its long values had no quotes."""
    lines: list[list[str]] = [[]]
    for cell in row.cells:
        if "\n" not in cell:
            lines[-1].append(cell)
            continue
        first, *others = cell.split("\n")
        lines[-1] += first.split(header.separator)
        lines += [line.split(header.separator) for line in others]
    return lines
