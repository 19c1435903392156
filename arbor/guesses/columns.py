"""Guesses from its name and values what a column of a table is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ID_WORDS = {"id", "ids", "uid", "uuid", "guid", "key", "identifier", "pid", "sid", "mrn"}
_ROW_WORDS = {"row", "rownames", "index", "idx", "unnamed", "record", "line"}
_SUBJECTS = (
    "subject|subj|patient|participant|person|individual|respondent|user|customer|client|account|"
    "member|student|player|employee|author|speaker|household|session|device|store|firm|animal|"
    "donor|document|doc"
)
_SUBJECT = re.compile(rf"(?:{_SUBJECTS}) ?(?:id|no|nr|nbr|num|number|code|name)?")
_CODE = re.compile(r"[A-Za-z]{1,12}[-_ #]?\d+\w*|[0-9a-fA-F-]{16,}|\S+@\S+\.\w+")
_SERIAL = re.compile(r"\d{6,}")
_MIN_LAST_DIGITS = 7
_MIN_NAMED_IDS = 3
_MIN_UNNAMED_IDS = 15  # fewer different values are more likely a category
_MAX_RUNS_PER_ID = 1.1

_DATE_WORDS = {"date", "datetime", "timestamp", "epoch"}
# With more different values than these, the column is no position in a cycle, such as a weekday.
_PERIODS = {"time": 31, "hour": 25, "day": 31, "week": 53, "month": 12, "quarter": 4, "year": 7}
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR = r"(?:1[6-9]|20)\d\d"
_DATE = re.compile(
    rf"""(?:[a-z]{{3,9}},?\ )?  # a weekday
    (?: {_YEAR} [-/.] \d\d? [-/.] \d\d?
      | \d\d? [-/.] \d\d? [-/.] (?:{_YEAR}|\d\d)
      | {_YEAR} (?:[-/]\d\d? | [-\ ]?[qmw]\d\d? | [-/\ ]{_MONTH})
      | {_YEAR} (?:0[1-9]|1[0-2]) (?:[0-2]\d|3[01])
      | (?:\d\d?[-/] | q[1-4][-/\ ]) {_YEAR}
      | (?:\d\d?[-/\ ]?)? {_MONTH} [-/\ ]? \d{{1,4}} (?:[a-z]{{0,2}},?\ {_YEAR})?
    )(?:[,t\ ]+\d\d?:\d\d.*)?""",
    re.IGNORECASE | re.VERBOSE,
)
_MOSTLY = 0.9


@dataclass(frozen=True)
class Column:
    """What the guesses know of a column."""

    name: str
    sample: Sequence[str]  # some of its cells that aren't missing
    filled: int  # how many cells aren't missing
    distinct: int  # how many different values those have
    runs: int  # how many stretches of equal neighbours they form


def is_row_id(column: Column) -> bool:
    """Guess whether the column only names each row, so that copies of a row may differ in it.

    No setting changes this guess, which can only keep more rows together.
    """
    if column.distinct < column.filled or not column.sample:
        return False
    if (_ID_WORDS | _ROW_WORDS).intersection(_words(column.name)):
        return True
    # Sentences and decimal numbers are often unique too, without being ids.
    return not any(re.search(r"[\s.]", cell) for cell in column.sample)


def is_repeated_id(column: Column) -> bool:
    """Guess whether the column names something that has several rows, such as a patient.

    `--group`, `--time` or `--independent` settles it.
    """
    if column.distinct == column.filled:
        return False
    words = _words(column.name)
    if _ID_WORDS.intersection(words[-1:] + words[:1]) or _SUBJECT.fullmatch(" ".join(words)):
        return column.distinct >= _MIN_NAMED_IDS
    if column.distinct < _MIN_UNNAMED_IDS:
        return False
    if _mostly_match(_CODE, column.sample):
        return True
    if column.filled < 2 * column.distinct or is_measurement(column):
        return False
    # Whatever its name, the rows of one subject tend to stand together.
    stand_together = column.runs <= _MAX_RUNS_PER_ID * column.distinct
    # Long amounts, such as prices, repeat only where they are round.
    last_digits = {cell[-1] for cell in column.sample}
    are_serials = _mostly_match(_SERIAL, column.sample) and len(last_digits) >= _MIN_LAST_DIGITS
    return stand_together or (are_serials and not is_date(column))


def is_measurement(column: Column) -> bool:
    """Guess from its fractions whether the column measures something, and so is no id.

    `--group` overrides it.
    """
    return any(re.fullmatch(r"-?\d*\.\d*[1-9]\d*", cell) for cell in column.sample)


def is_date(column: Column) -> bool:
    """Guess whether the column says when each row happened.

    `--group`, `--time` or `--independent` settles it.
    """
    if column.distinct < 2:
        return False
    if _mostly_match(_DATE, column.sample):
        return True
    if not _mostly_match(re.compile(r"\d.*"), column.sample):
        return False
    words = _words(column.name)
    if _DATE_WORDS.intersection(words[-1:] + words[:1]):
        return True
    cycle = _PERIODS.get(" ".join(words))
    return cycle is not None and column.distinct > cycle


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _mostly_match(pattern: re.Pattern[str], cells: Sequence[str]) -> bool:
    matches = sum(1 for cell in cells if pattern.fullmatch(cell))
    return matches > _MOSTLY * len(cells)
