"""Reads a table as people save it. Cells stay text, so the model gets the user's own values."""

import io
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from arbor.bench.table import rows, totals
from arbor.bench.table.cells import BATCH_BYTES, CellsBuilder, Table, find_title
from arbor.bench.table.numbers import make_numbers_plain
from arbor.bench.table.rows import Header, Row
from arbor.errors import UsageError
from arbor.text import one_line

_PARQUET_MAGIC = b"PAR1"
_ARCHIVE_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")  # zip or xlsx, xls, gzip
_PARQUET_BATCH_ROWS = 10_000
_MIN_BATCH_ROWS = 50  # each column of a batch has a fixed cost, which a wide table would multiply


def read_table(path: Path, target: str, drop: list[str]) -> Table:
    """Read a CSV or Parquet file. The columns in `drop` are there too, but may hold anything."""
    if not path.is_file():
        raise UsageError(f"There is no file {path}.")
    with path.open("rb") as file:
        magic = file.read(len(_PARQUET_MAGIC))
    if magic.startswith(_ARCHIVE_MAGIC):
        raise UsageError(
            f"{path.name} is a workbook or an archive. Save the table as CSV or Parquet."
        )
    if magic == _PARQUET_MAGIC:
        return _read_parquet(path, target, drop)
    try:
        return _read_csv(path, target, drop)
    except UnicodeDecodeError:
        line = _first_undecodable_line(path)
        raise UsageError(
            f'{path.name} is not UTF-8 text, on line {line}. Save it as "CSV UTF-8".'
        ) from None


def _first_undecodable_line(path: Path) -> int:
    with path.open(encoding="utf-8", errors="replace") as file:
        return next(number for number, line in enumerate(file, 1) if "\ufffd" in line)


def _read_csv(path: Path, target: str, drop: list[str]) -> Table:
    with path.open(encoding="utf-8-sig") as file:
        header = rows.find_header(file, target, path.name)
    try:
        table = _make_table(header, rows.rows_below(path, header, True), target, path.name)
    except rows.BrokenQuote:
        # Files with tabs are often written with no quoting at all.
        if header.separator != "\t" or _has_quoted_titles(path, header):
            raise
        table = _make_table(header, rows.rows_below(path, header, False), target, path.name)
        table.remarks.append("Quotation marks don't come in pairs, so they are read as text.")
    dropped = [table.find(name) for name in drop]
    make_numbers_plain(table, [it for it in table.columns if it not in dropped], header.separator)
    totals.check_none_sums_up(table, path.name)
    return table


def _has_quoted_titles(path: Path, header: Header) -> bool:
    with path.open(encoding="utf-8-sig") as file:
        return '"' in next(line for number, line in enumerate(file, 1) if number == header.row.line)


def _read_parquet(path: Path, target: str, drop: list[str]) -> Table:
    try:
        frame = pd.read_parquet(path, dtype_backend="numpy_nullable")
    except (ValueError, OSError) as error:
        raise UsageError(f"{path.name} is damaged: {one_line(str(error), 200)}") from None
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    titles = [str(name).strip() for name in frame.columns]
    dropped = [find_title(titles, name) for name in drop]
    for title, (_, values) in zip(titles, frame.items(), strict=True):
        if title not in dropped and values.dtype == object and not all(map(_fits_in_csv, values)):
            raise UsageError(
                f"The column {title!r} holds lists or bytes, which CSV can't. "
                f"Leave it out: --drop {title}"
            )
    header = Header(",", Row(1, 1, titles))
    parsed = rows.parse(_csv_lines(frame), ",", path.name, skipped=1)
    # No quote can stray here, so each row counts as one line.
    body = (Row(line, line, row.cells) for line, row in enumerate(parsed, 2))
    return _make_table(header, body, target, path.name)


def _fits_in_csv(value: object) -> bool:
    return pd.api.types.is_scalar(value) and type(value) is not bytes


def _csv_lines(frame: pd.DataFrame) -> Iterator[str]:
    for start in range(0, len(frame), _PARQUET_BATCH_ROWS):
        part = frame.iloc[start : start + _PARQUET_BATCH_ROWS]
        text = part.to_csv(index=False, header=False, lineterminator="\r\n")
        yield from io.StringIO(text, newline=None)


def _make_table(header: Header, body: Iterable[Row], target: str, file_name: str) -> Table:
    body = iter(body)
    first_rows = list(islice(body, 3))
    body = chain(first_rows, body)
    titles = header.row.cells
    if _are_numbered_beyond(titles, first_rows):
        titles = ["", *titles]
    _check_unique_titles(titles, file_name)
    target_position = titles.index(find_title(titles, target))
    # A spreadsheet may save empty columns after the last one.
    width = max(number for number, title in enumerate(titles, 1) if title)

    builders = [CellsBuilder() for _ in range(width)]
    lines = array("i")
    # The header comes again where files were joined.
    for batch in _batches(row for row in body if row.cells != titles):
        _check_row_widths(batch, width, file_name)
        rows.check_none_swallowed(batch, header, target_position, file_name)
        lines.extend(row.line for row in batch)
        for position, builder in enumerate(builders):
            builder.extend([row.cells[position] for row in batch])
    if not lines:
        raise UsageError(f"{file_name} has no rows below its header.")

    columns = [builder.finish() for builder in builders]
    table = Table({}, np.frombuffer(lines, dtype=np.int32))
    totals.check_none_named_total(columns, table, file_name)
    for position, cells in enumerate(columns):
        if titles[position]:
            table.columns[titles[position]] = cells
        # A first column without a name holds row numbers, as pandas and R write them.
        elif position and pc.any(pc.not_equal(cells, "")).as_py():
            raise UsageError(
                f"Column {position + 1} of {file_name} has values and no name. "
                "Name it, or remove it."
            )
    return table


def _are_numbered_beyond(titles: list[str], first_rows: list[Row]) -> bool:
    """Return whether rows start with a number that the header has no cell for, as in R's files."""
    are_wider = all(any(row.cells[len(titles) :]) for row in first_rows)
    return are_wider and [row.cells[0] for row in first_rows] == ["1", "2", "3"]


def _batches(body: Iterable[Row]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    for row in body:
        batch.append(row)
        size += len(row.cells) + sum(map(len, row.cells))
        if size >= BATCH_BYTES and len(batch) >= _MIN_BATCH_ROWS:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def _check_unique_titles(titles: list[str], file_name: str) -> None:
    for title, count in Counter(titles).items():
        if title and count > 1:
            raise UsageError(f"{file_name} has two columns named {title!r}. Rename one.")


def _check_row_widths(batch: list[Row], width: int, file_name: str) -> None:
    for line, _, cells in batch:
        if len(cells) < width or any(cells[width:]):
            raise UsageError(
                f"{file_name}, line {line}: {len(cells)} values where the header has {width}. "
                "Put quotes around a value that holds the separator, close every quote, "
                "and remove any notes."
            )
