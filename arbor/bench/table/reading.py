"""Reads a table as people save it. Every cell stays text, so that the model gets the user's own values."""

import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from arbor.errors import UsageError
from arbor.text import did_you_mean, one_line

MISSING = re.compile(r"(?i)|#?n/?a|nan|null|none|<na>|[-?.]")  # among numbers
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum):?")
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 20
_DECIMAL_COMMA = re.compile(r"[-+]?\d*(,\d+)?([eE][-+]?\d+)?")


def read_table(path: Path, target: str, drop: list[str]) -> pd.DataFrame:
    """Indexed by each row's line in the file."""
    if not path.is_file():
        raise UsageError(f"There is no file {path}.")
    with path.open("rb") as file:
        start = file.read(4)
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0") or start.startswith(b"\x1f\x8b"):
        raise UsageError(
            f"{path.name} is a workbook or an archive. Save the table as CSV or Parquet."
        )
    try:
        text = (
            _from_parquet(path, drop) if start == b"PAR1" else path.read_bytes().decode("utf-8-sig")
        )
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f'{path.name} is not UTF-8 text, on line {line}. Save it as "CSV UTF-8".'
        ) from None
    csv.field_size_limit(sys.maxsize)
    separator, header_line = _find_header(text, target, path.name)
    table = _as_table([row for row in _rows(text, separator) if row[0] >= header_line], path.name)
    if separator != ",":
        table = table.apply(_with_decimal_points, args=(separator,))
    return table.drop(columns=[column(table, name) for name in drop])


def column(table: pd.DataFrame, name: str) -> str:
    """The column that the user means."""
    alike = [found for found in table.columns if found.casefold() == name.strip().casefold()]
    if name in alike or len(alike) == 1:
        return name if name in alike else alike[0]
    raise UsageError(
        f"The table has no column {name!r}. {one_line(did_you_mean(name, table.columns), 400)}"
    )


def _from_parquet(path: Path, drop: list[str]) -> str:
    try:
        table = pd.read_parquet(path, dtype_backend="numpy_nullable")
    except (ValueError, OSError) as error:
        raise UsageError(f"{path.name} is damaged: {one_line(str(error), 200)}") from None
    for name, values in table.items():
        if (
            name not in drop
            and not values.map(
                lambda it: pd.api.types.is_scalar(it) and type(it) is not bytes
            ).all()
        ):
            raise UsageError(
                f"The column {name!r} holds lists or bytes, which CSV can't. Leave it out: --drop {name}"
            )
    return table.to_csv(index=any(table.index.names))


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that isn't empty, with the line on which it starts."""
    reader, line = (
        csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True),
        1,
    )
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield line, cells
        line = reader.line_num + 1


def _find_header(text: str, target: str, name: str) -> tuple[str, int]:
    """The separator and the line that make the target one of several columns. A title may stand above it."""
    starts = [
        (each, *row)
        for each in _SEPARATORS
        for row in islice(_rows(text[:5_000_000], each), _MOST_TITLE_LINES)
    ]
    headers = [
        start for start in starts if target.strip().casefold() in map(str.casefold, start[2])
    ]
    separator, line, cells = max(
        headers or starts, key=lambda it: (sum(map(bool, it[2])), -it[1]), default=("", 0, [])
    )
    if not cells:
        raise UsageError(f"{name} is empty.")
    if not headers:
        raise UsageError(
            f"{name} has no column {target!r}. {one_line(did_you_mean(target, cells), 400)}"
        )
    return separator, line


def _as_table(rows: list[tuple[int, list[str]]], name: str) -> pd.DataFrame:
    (_, header), *body = rows
    width = max(place for place, title in enumerate(header, 1) if title)
    if twice := [title for title, count in Counter(filter(None, header)).items() if count > 1]:
        raise UsageError(f"{name} has two columns named {twice[0]!r}. Rename one.")
    for line, cells in body:
        if len(cells) < width or any(cells[width:]):
            raise UsageError(
                f"{name}, line {line}: {len(cells)} values where the header has {width}. "
                "Put quotes around a value that holds the separator, close every quote, and remove any notes."
            )
    if (
        body
        and _TOTAL.fullmatch(body[-1][1][0])
        and all(cells[0] != body[-1][1][0] for _, cells in body[:-1])
    ):
        raise UsageError(
            f"{name}, line {body[-1][0]}: this seems to be a row of totals. Remove it."
        )
    body = [
        (line, cells[:width]) for line, cells in body if cells != header
    ]  # as in files that were joined
    table = pd.DataFrame(
        [cells for _, cells in body], [line for line, _ in body], header[:width], dtype=object
    )
    for place, title in enumerate(header[:width]):
        if place and not title and table.iloc[:, place].any():
            raise UsageError(
                f"Column {place + 1} of {name} has values and no name. Name it, or remove it."
            )
    # A first column without a name holds row numbers, as pandas and R write them.
    return table.loc[:, [bool(title) for title in table.columns]]


def _with_decimal_points(values: "pd.Series[str]", separator: str) -> "pd.Series[str]":
    """Spreadsheets that separate with semicolons write 1,5. Elsewhere, 1,234 may as well be a thousand."""
    with_comma = values[values.str.contains(",", regex=False)]
    if (
        with_comma.empty
        or not (values.str.fullmatch(_DECIMAL_COMMA) | values.str.fullmatch(MISSING)).all()
    ):
        return values
    if separator != ";" and with_comma.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}").all():
        raise UsageError(
            f"Line {with_comma.index[0]}: {with_comma.iloc[0]} in {values.name!r} may be thousands or decimals. "
            "Save the numbers with a decimal point, and without separators."
        )
    return values.str.replace(",", ".")
