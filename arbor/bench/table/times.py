"""Puts a column of dates or numbers in order, and refuses one that could be read two ways.

Each format that reads every cell is a reading, and all readings must give the same order.
"""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from arbor.bench.table.cells import (
    Cells,
    Integers,
    Table,
    batches,
    count_runs,
    dense_ranks,
    hashes,
    matches,
    to_numbers,
)
from arbor.errors import UsageError

_ISO = "ISO8601"
_ADVICE = "Write dates as in 2024-01-31."
_DATE_AND_CLOCK = r"^(.*?)(?:[ T,]+(\d\d?:\d\d.*))?$"
_WEEKDAY_OR_ORDINAL = r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b"
_BETWEEN_PARTS = r"[\W_]+|(?<=\d)(?=[^\W\d])|(?<=[^\W\d])(?=\d)"
_YEAR = r"(19|20)\d\d"
_LEAP_YEAR = "2000"
_GLANCE_ROWS = 50
# Two digits give the years 1969 to 2068. Dates at both ends of that really lie next to each other.
_MAX_SPAN_OF_SHORT_YEARS = np.timedelta64(60 * 365, "D")


def _formats() -> list[str]:
    """Return the formats of a date whose parts have one space between them."""
    # Only the order counts, so a quarter can be read as a month, and a week as a day of the year.
    formats = ["%Y Q %m", "Q %m %Y", "%Y W %j", "%Y M %m", "%y %m %d", "%d%m%Y", "%m%d%Y", "%m%Y"]
    for month, year in product(("%m", "%b", "%B"), ("%Y", "%y")):
        formats += [
            f"%d {month} {year}",
            f"{month} %d {year}",
            f"{month} {year}",
            f"{year} {month}",
        ]
    for month in ("%m", "%b", "%B"):
        formats += [f"%Y {month} %d", f"%d {month}", f"{month} %d"]
    return [_ISO, *formats]


def rank_times(table: Table, name: str) -> Integers:
    """Return for each row how many different times come before its own."""
    table.check_filled(name)
    cells = table.columns[name]
    numbers = to_numbers(cells)
    if not np.isnan(numbers).any() and not _ends_in_years(cells):
        ranks = dense_ranks(numbers)
        _check_no_decimal_months(table, name, ranks)
        return ranks

    ranks_by_format = _readings(table, name)
    first, *others = ranks_by_format.values()
    example = table.first_of(name, np.array([True]))
    if any(not np.array_equal(first, other) for other in others):
        raise UsageError(
            f"{example} could be read two ways: its numbers may be the day, the month or the "
            f"year, and the order of the rows depends on that. {_ADVICE}"
        )
    if not any(map(_has_year, ranks_by_format)):
        raise UsageError(f"{example} has no year. {_ADVICE}")
    return first


def _ends_in_years(cells: Cells) -> bool:
    """Return whether the numbers are dates such as 31012024 or 1.2024, which rise out of order."""
    return bool(matches(cells, rf"(\d{{1,4}}|\d\d?\.){_YEAR}").all())


def _check_no_decimal_months(table: Table, name: str, ranks: Integers) -> None:
    """Refuse 2024.1 beside 2024.10, which are January and October, but the same number."""
    cells = table.columns[name]
    if not matches(cells, rf"{_YEAR}\.\d\d?").all():
        return
    if count_runs(np.sort(hashes(cells))) > ranks.max() + 1:
        example = table.first_of(name, matches(cells, r".*0"))
        raise UsageError(f"{example} could be a number, or a year and a month. {_ADVICE}")


def _readings(table: Table, name: str) -> dict[str, Integers]:
    """Return the rows' ranks by each format that reads every cell."""
    cells = table.columns[name]
    glance = cells[:_GLANCE_ROWS]
    failures = {format: np.isnat(_parse(glance, format)).sum() for format in _formats()}
    if not failures[_ISO]:
        failures = {_ISO: 0}
    fewest = min(failures.values())
    readings = {}
    unread = []
    for format in (format for format, count in failures.items() if count == fewest):
        times = np.concatenate([_parse(batch, format) for batch in batches(cells)])
        if np.isnat(times).any():
            unread.append(np.isnat(times))
            if fewest:
                break
            continue
        if "%y" in format and times.max() - times.min() > _MAX_SPAN_OF_SHORT_YEARS:
            example = table.first_of(name, times == times.max())
            raise UsageError(f"{example} could be in either of two centuries. {_ADVICE}")
        readings[format] = dense_ranks(times)
    if not readings:
        example = table.first_of(name, min(unread, key=np.count_nonzero))
        raise UsageError(f"{example} is no date, or not one like the others. {_ADVICE}")
    return readings


def _has_year(format: str) -> bool:
    return format == _ISO or "%y" in format.lower()


def _parse(cells: Cells, format: str) -> NDArray[np.datetime64]:
    """Return each cell's time, or NaT where the format doesn't fit."""
    texts = pd.Series(cells.to_pylist(), dtype=object)
    if format == _ISO:
        return _to_times(texts, _ISO)

    parts = texts.str.extract(_DATE_AND_CLOCK)
    dates = parts[0].str.replace(_WEEKDAY_OR_ORDINAL, "", regex=True)
    dates = dates.str.replace(_BETWEEN_PARTS, " ", regex=True).str.strip()
    dates = dates.str.replace(r"(?i)\bsept\b", "Sep", regex=True)
    if " " not in format:  # a spreadsheet drops the first zero of 01022024
        dates = dates.str.zfill(len(format) + 2)
    if not _has_year(format):
        dates = dates + f" {_LEAP_YEAR}"
        format += " %Y"
    day = f"{_LEAP_YEAR}-01-01"
    clocks = _to_times(f"{day} " + parts[1].fillna("00:00").astype(object), "mixed")
    return np.asarray(_to_times(dates, format) + (clocks - np.datetime64(day)))


def _to_times(texts: "pd.Series[str]", format: str) -> NDArray[np.datetime64]:
    with warnings.catch_warnings(action="ignore"):
        times = pd.to_datetime(texts, format=format, errors="coerce", utc=True)
    return times.dt.tz_localize(None).to_numpy(dtype="datetime64[us]")
