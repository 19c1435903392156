"""Describes a data table by its columns and its size, for an agent that may not see its rows."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import mode

from arbor.text import one_line

SUFFIXES = (".csv", ".tsv", ".parquet")

_SEPARATORS = ",;\t|"
_MAX_BYTES = 8_000_000  # the rows of a larger file are estimated
_SAMPLE_ROWS = 1000
_SAMPLE_CHARACTERS = 500_000  # in which the separator is looked for
_MIN_ROWS = 20  # with fewer, one text may differ from all the others by chance
_MIN_REPEATS = 5  # of each label
_MAX_HEADER_CHARACTERS = 2000
_TITLE = re.compile(r"[^\W\d][\w .:/%()\[\]#?-]{0,63}")
_NUMBER_OR_DATE = re.compile(r"[-+.$€£]*\d[\d\s.,:/%eETZ+-]*")
_MISSING = {"", "na", "n/a", "nan", "null", "none", "nil", "inf", "missing", "unknown", "?", "-"}

Row = list[str]


def describe_table(path: Path) -> str:
    """Return a table's number of rows and its header, if that is clearly no row."""
    try:
        if path.suffix.lower() == ".parquet":
            return _describe_parquet(path)
        return _describe_csv(path)
    except (OSError, ValueError, csv.Error):  # its message could quote a row
        return "it can't be read as a table"


def _describe_parquet(path: Path) -> str:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        titles = one_line(", ".join(file.schema_arrow.names), _MAX_HEADER_CHARACTERS)
        return f"{file.metadata.num_rows:,} rows, with the columns: {titles}"


def _describe_csv(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(_MAX_BYTES)
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    widths = {separator: _usual_width(text, separator) for separator in _SEPARATORS}
    separator = max(widths, key=widths.__getitem__)
    rows = _rows(text, separator)
    sample = list(islice(rows, _SAMPLE_ROWS))
    if not sample:
        return "it is empty"

    count = len(sample) + sum(1 for _ in rows)
    share_read = len(content) / path.stat().st_size
    about = "about " if share_read < 1 else ""
    count = round(count / share_read)
    first, *others = sample
    width = widths[separator]
    if len(first) != width or not _is_header(first, others):
        return (
            f"{about}{count:,} rows of width {width}, separated by {separator!r}. "
            "The first may be a row and no header, so it is not shown"
        )
    header = separator.join(first)[:_MAX_HEADER_CHARACTERS]
    return f"{about}{count - 1:,} rows, below the header {header!r}"


def _rows(text: str, separator: str) -> Iterator[Row]:
    return filter(None, csv.reader(io.StringIO(text, newline=None), delimiter=separator))


def _usual_width(text: str, separator: str) -> int:
    widths = []
    with suppress(csv.Error):  # with the wrong separator, a quote may swallow the whole file
        for row in islice(_rows(text[:_SAMPLE_CHARACTERS], separator), _SAMPLE_ROWS):
            widths.append(len(row))
    return mode(widths) if widths else 0


def _is_header(first: Row, others: list[Row]) -> bool:
    """Return whether each cell could be a title, and at least one could be no value."""
    whole_rows = [row for row in others if len(row) == len(first)]
    stands_out = False
    for position, cell in enumerate(first):
        title = cell.strip()
        if not title:  # as above row numbers, or after the last column
            continue
        values = [row[position].strip() for row in whole_rows]
        if not _TITLE.fullmatch(title) or title in values:
            return False
        stands_out = stands_out or _stands_out(title, values)
    return stands_out


def _stands_out(title: str, values: list[str]) -> bool:
    """Return whether a cell heads numbers or a closed set of labels, or is the only word."""
    values = [value for value in values if value.lower() not in _MISSING]
    if not values or title.lower() in _MISSING:
        return False
    if all(_NUMBER_OR_DATE.fullmatch(value) for value in values):
        return True
    if len(values) < _MIN_ROWS:
        return False
    # Where no label is rare, a new one is unlikely.
    if min(Counter(values).values()) >= _MIN_REPEATS:
        return True
    return _is_plain_word(title) and not any(map(_is_plain_word, values))


def _is_plain_word(text: str) -> bool:
    return text.replace("_", "").isalpha()
