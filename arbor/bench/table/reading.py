"""Reads a table as people save it. Cells stay text, so the model gets the user's own values."""

import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from arbor.errors import UsageError
from arbor.text import did_you_mean, one_line

# The ways in which people write a missing number.
MISSING = re.compile(r"(?i)|#?n/?a|nan|null|none|<na>|[-?.]")
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum):?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*(,\d+)?([eE][-+]?\d+)?")
_THOUSANDS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_SEPARATORS = ",;\t|"

_PARQUET_MAGIC = b"PAR1"
_ARCHIVE_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")  # zip or xlsx, xls, gzip

# The header is looked for only at the start of a file.
_HEADER_SEARCH_ROWS = 20
_HEADER_SEARCH_CHARS = 5_000_000


class _Row(NamedTuple):
    line: int  # on which it starts
    cells: list[str]


class _HeaderCandidate(NamedTuple):
    separator: str
    row: _Row


def read_table(path: Path, target: str, drop: list[str]) -> pd.DataFrame:
    """Read a CSV or Parquet file. The table's index is each row's line in the file."""
    text = _read_as_csv_text(path, drop)
    csv.field_size_limit(sys.maxsize)
    separator, first_row = _find_header(text, target, path.name)
    header, *body = [row for row in _parse_rows(text, separator) if row.line >= first_row.line]
    table = _make_table(header.cells, body, path.name)
    if separator != ",":
        table = table.apply(_with_decimal_points, args=(separator,))
    return table.drop(columns=[find_column(table, name) for name in drop])


def find_column(table: pd.DataFrame, name: str) -> str:
    """Return the name of the column that the user means, whatever its letter case."""
    matches = [title for title in table.columns if title.casefold() == name.strip().casefold()]
    if name in matches:
        return name
    if len(matches) == 1:
        return matches[0]
    raise UsageError(f"The table has no column {name!r}. {_suggest(name, table.columns)}")


def _suggest(name: str, titles: Iterable[str]) -> str:
    return one_line(did_you_mean(name, titles), 400)


def _read_as_csv_text(path: Path, drop: list[str]) -> str:
    if not path.is_file():
        raise UsageError(f"There is no file {path}.")
    with path.open("rb") as file:
        magic = file.read(len(_PARQUET_MAGIC))
    if magic.startswith(_ARCHIVE_MAGIC):
        raise UsageError(
            f"{path.name} is a workbook or an archive. Save the table as CSV or Parquet."
        )
    try:
        if magic == _PARQUET_MAGIC:
            return _parquet_to_csv(path, drop)
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f'{path.name} is not UTF-8 text, on line {line}. Save it as "CSV UTF-8".'
        ) from None


def _parquet_to_csv(path: Path, drop: list[str]) -> str:
    try:
        table = pd.read_parquet(path, dtype_backend="numpy_nullable")
    except (ValueError, OSError) as error:
        raise UsageError(f"{path.name} is damaged: {one_line(str(error), 200)}") from None
    for name, values in table.items():
        if name not in drop and not values.map(_fits_in_csv).all():
            raise UsageError(
                f"The column {name!r} holds lists or bytes, which CSV can't. "
                f"Leave it out: --drop {name}"
            )
    has_named_index = any(table.index.names)
    return table.to_csv(index=has_named_index)


def _fits_in_csv(value: object) -> bool:
    return pd.api.types.is_scalar(value) and type(value) is not bytes


def _parse_rows(text: str, separator: str) -> Iterator[_Row]:
    """Yield each row that isn't empty."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line = 1
    for raw_cells in reader:
        cells = [cell.strip() for cell in raw_cells]
        if any(cells):
            yield _Row(line, cells)
        line = reader.line_num + 1


def _find_header(text: str, target: str, file_name: str) -> _HeaderCandidate:
    """Return the separator and the row that make the target one of the most columns.

    The header need not be the first row, since a title may stand above it.
    """
    candidates = []
    for separator in _SEPARATORS:
        rows = _parse_rows(text[:_HEADER_SEARCH_CHARS], separator)
        for row in islice(rows, _HEADER_SEARCH_ROWS):
            candidates.append(_HeaderCandidate(separator, row))
    if not candidates:
        raise UsageError(f"{file_name} is empty.")

    with_target = [candidate for candidate in candidates if _has_title(candidate.row, target)]
    if not with_target:
        titles = max(candidates, key=_header_rank).row.cells
        raise UsageError(f"{file_name} has no column {target!r}. {_suggest(target, titles)}")
    return max(with_target, key=_header_rank)


def _has_title(row: _Row, title: str) -> bool:
    return title.strip().casefold() in map(str.casefold, row.cells)


def _header_rank(candidate: _HeaderCandidate) -> tuple[int, int]:
    """Rank a row by its number of filled cells, and then by how early it comes."""
    filled_cells = [cell for cell in candidate.row.cells if cell]
    return len(filled_cells), -candidate.row.line


def _make_table(header: list[str], body: list[_Row], file_name: str) -> pd.DataFrame:
    # A spreadsheet may save empty columns after the last one.
    width = max(number for number, title in enumerate(header, 1) if title)
    _check_unique_titles(header, file_name)
    _check_row_widths(body, width, file_name)
    _check_no_totals(body, file_name)

    # The header comes again where files were joined.
    body = [row for row in body if row.cells != header]
    table = pd.DataFrame(
        [row.cells[:width] for row in body],
        index=[row.line for row in body],
        columns=header[:width],
        dtype=object,
    )
    # A first column without a name holds row numbers, as pandas and R write them.
    for position in range(1, width):
        if not header[position] and table.iloc[:, position].any():
            raise UsageError(
                f"Column {position + 1} of {file_name} has values and no name. "
                "Name it, or remove it."
            )
    has_title = [bool(title) for title in table.columns]
    return table.loc[:, has_title]


def _check_unique_titles(header: list[str], file_name: str) -> None:
    for title, count in Counter(header).items():
        if title and count > 1:
            raise UsageError(f"{file_name} has two columns named {title!r}. Rename one.")


def _check_row_widths(body: list[_Row], width: int, file_name: str) -> None:
    for line, cells in body:
        if len(cells) < width or any(cells[width:]):
            raise UsageError(
                f"{file_name}, line {line}: {len(cells)} values where the header has {width}. "
                "Put quotes around a value that holds the separator, close every quote, "
                "and remove any notes."
            )


def _check_no_totals(body: list[_Row], file_name: str) -> None:
    """Refuse a last row that starts with a word like "Total", unless other rows do so too."""
    if not body:
        return
    *others, last = body
    first_cell = last.cells[0]
    if _TOTAL.fullmatch(first_cell) and all(row.cells[0] != first_cell for row in others):
        raise UsageError(
            f"{file_name}, line {last.line}: this seems to be a row of totals. Remove it."
        )


def _with_decimal_points(cells: "pd.Series[str]", separator: str) -> "pd.Series[str]":
    """Turn the decimal commas in a column of numbers into points."""
    with_comma = cells[cells.str.contains(",", regex=False)]
    if with_comma.empty:
        return cells
    is_number = cells.str.fullmatch(_DECIMAL_COMMA) | cells.str.fullmatch(MISSING)
    if not is_number.all():
        return cells
    # Spreadsheets that separate with semicolons write 1,5. Elsewhere, 1,234 may be a thousand.
    if separator != ";" and with_comma.str.fullmatch(_THOUSANDS_COMMA).all():
        raise UsageError(
            f"Line {with_comma.index[0]}: {with_comma.iloc[0]} in {cells.name!r} "
            "may be thousands or decimals. "
            "Save the numbers with a decimal point, and without separators."
        )
    return cells.str.replace(",", ".")
