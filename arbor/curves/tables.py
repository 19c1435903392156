"""Reads a training log in CSV or TSV, such as those of Keras, Lightning and DVCLive."""

import codecs
import csv
import io
import math
import re
from array import array
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from arbor.curves.records import Log, Series
from arbor.text import one_line

_MAX_COLUMNS = 200
_SAMPLED_ROWS = 50  # in which the delimiter and the header are looked for
_DELIMITERS = ",\t;|"
# Columns that count, the finest first. One of them is the x axis, and none is a curve.
_COUNTERS = ["step", "steps", "globalstep", "iteration", "iter", "epoch", "epochs", "round"]
_CLOCKS = ["timestamp", "walltime"]
# Keras writes NA for a validation that it skipped.
_BLANKS = {"", "na", "n/a", "#n/a", "none", "null", "-"}
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class _Column:
    """The numbers of one column, with the row that each is in."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.rows = array("q")
        self.values = array("d")
        self.unreadable = 0
        self.first_unreadable = ""
        self._has_decimal_commas = False
        self._ambiguous = ""  # a cell such as 1,234

    @property
    def key(self) -> str:
        return re.sub(r"[\W_]", "", self.name.lower())

    @property
    def ambiguous_cell(self) -> str:
        """Return a cell whose comma may mark decimals or thousands, unless another settles it."""
        return "" if self._has_decimal_commas else self._ambiguous

    def add(self, row: int, cell: str) -> None:
        try:
            value = float(cell)
        except ValueError:
            self._add_text(row, cell.strip())
        else:
            self.rows.append(row)
            self.values.append(value)

    def _add_text(self, row: int, text: str) -> None:
        if text.lower() in _BLANKS:
            return
        if not _DECIMAL_COMMA.fullmatch(text):
            self.unreadable += 1
            self.first_unreadable = self.first_unreadable or text
            return
        if _THOUSANDS.fullmatch(text):
            self._ambiguous = self._ambiguous or text
        else:
            self._has_decimal_commas = True
        self.add(row, text.replace(",", "."))


def read_table(content: bytes) -> Log:
    """Return each column of numbers, against the column that counts steps or else the row."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    log = Log()
    columns, row_count = _read_columns(text, log.problems)
    if not row_count:
        return Log(problems=[*log.problems, "it has no rows of numbers"])
    columns = [column for column in columns if _is_numeric(column, log.problems)]
    counters = [column for column in columns if column.key in _COUNTERS]
    counters.sort(key=lambda column: _COUNTERS.index(column.key))
    if row_count < 2 and not counters:  # such as a table of final metrics
        log.problems.append("it has only one row, so it is no curve")
        return log

    axes = [(counter.name, _by_row(counter, row_count)) for counter in counters]
    for column in columns:
        # A column without a name is the index that pandas writes.
        if column.name and column.key not in [*_COUNTERS, *_CLOCKS]:
            log.series.append(_series(column, axes, row_count))
    if not log.series and not log.problems:
        log.problems.append("it has no column of numbers to draw")
    return log


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    """Yield the rows that are neither empty nor comments."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        is_comment = len(row) == 1 and row[0].startswith("#")
        if any(map(str.strip, row)) and not is_comment:
            yield row


def _sample(text: str, delimiter: str) -> list[list[str]]:
    rows = []
    with suppress(csv.Error):  # the whole reading reports it
        for row in islice(_rows(text[:1_000_000], delimiter), _SAMPLED_ROWS):
            rows.append(row)
    return rows


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _find_header(rows: list[list[str]]) -> int | None:
    """Return the place of the row of names, which may have a title above it and units below."""
    header = None
    most_names = 0
    for place, row in enumerate(rows):
        numbers = sum(map(_is_number, row))
        names = sum(bool(cell.strip()) for cell in row) - numbers
        if numbers and names <= most_names:
            break
        if names > most_names and names > numbers:
            header = place
            most_names = names
    return header


def _fit(rows: list[list[str]]) -> tuple[int, int]:
    """Rate a delimiter by the numbers that it gives, and then by the width of its header."""
    header = _find_header(rows)
    width = 1 if header is None else len(rows[header])
    return sum(_is_number(cell) for row in rows for cell in row[:width]), width


def _read_columns(text: str, problems: list[str]) -> tuple[list[_Column], int]:
    """Return the columns and the number of rows."""
    samples = {delimiter: _sample(text, delimiter) for delimiter in _DELIMITERS}
    delimiter = max(samples, key=lambda delimiter: _fit(samples[delimiter]))
    sample = samples[delimiter]
    header = _find_header(sample)
    if header is None:
        names = [f"column {number + 1}" for number in range(len(sample[0]) if sample else 0)]
    else:
        names = [name.strip() for name in sample[header]]
    if len(names) > _MAX_COLUMNS:
        problems.append(f"only its first {_MAX_COLUMNS} columns are read")
    columns = [_Column(name) for name in names[:_MAX_COLUMNS]]

    row_count = 0
    too_wide = 0
    rows = islice(_rows(text, delimiter), 0 if header is None else header + 1, None)
    try:
        for row in rows:
            if len(names) > 1 and not any(map(_is_number, row)):  # units, or a header again
                cells = [cell.strip() for cell in row]
                if cells != names and set(filter(None, cells)).intersection(names):
                    problems.append(f"it is read up to row {row_count}, where its header changes")
                    break
                continue
            if any(map(str.strip, row[len(names) :])):
                too_wide += 1
                continue
            for column, cell in zip(columns, row, strict=False):
                if cell:
                    column.add(row_count, cell)
            row_count += 1
    except csv.Error as error:
        problems.append(f"it can't be read past row {row_count} ({error})")
    if too_wide:
        problems.append(f"rows with more cells than its header are left out ({too_wide})")
    return columns, row_count


def _is_numeric(column: _Column, problems: list[str]) -> bool:
    """Return whether a column can be drawn. Say why not, unless it is plainly one of text."""
    name = one_line(column.name, 60)
    if column.ambiguous_cell:
        problems.append(
            f"{name} is not drawn, since the comma in {column.ambiguous_cell} may mark decimals or "
            "thousands. Write numbers with a point, and no separator"
        )
        return False
    if column.values and len(column.values) >= column.unreadable:
        return True
    if name and not column.values and not column.unreadable:
        problems.append(f"{name} is blank in every row")
    example = one_line(column.first_unreadable, 40)
    if re.search(r"\d", example) and column.key not in [*_CLOCKS, "time", "date"]:
        problems.append(f"{name} is not drawn, since cells such as {example!r} are no numbers")
    return False


def _by_row(column: _Column, row_count: int) -> "array[float]":
    values = array("d", [math.nan]) * row_count
    for row, value in zip(column.rows, column.values, strict=True):
        values[row] = value
    return values


def _series(column: _Column, axes: list[tuple[str, "array[float]"]], row_count: int) -> Series:
    """Put a column against the first counter that has a value for each point, and rarely repeats.

    A step that starts again in each epoch would draw the epochs over one another.
    """
    blank = row_count - len(column.values) - column.unreadable
    for name, by_row in axes:
        x = array("d", (by_row[row] for row in column.rows))
        if all(map(math.isfinite, x)) and 2 * len(set(x)) > len(x):
            return Series(column.name, name, x, column.values, blank, column.unreadable)
    x = array("d", (row + 1 for row in column.rows))
    return Series(column.name, "row", x, column.values, blank, column.unreadable)
