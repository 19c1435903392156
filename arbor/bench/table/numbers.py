"""Rewrites numbers such as 1.234,5 as 1234.5, and refuses those that could be read two ways."""

import shlex

import pyarrow.compute as pc

from arbor.bench.table.cells import MISSING, Cells, Table, matches
from arbor.errors import UsageError
from arbor.text import one_line

_SPACERS = " '’\u00a0\u202f"  # these only ever separate thousands
_OTHER_MARK = {".": ",", ",": "."}
_GLANCE_ROWS = 100


def _written_with(mark: str) -> str:
    """Return the pattern of a missing cell, or of a number with this decimal mark."""
    grouped = rf"[1-9]\d{{0,2}}([{_OTHER_MARK[mark]}{_SPACERS}]\d{{3}})+"
    return rf"[-+]?((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?|{MISSING}"


_PATTERNS = {mark: _written_with(mark) for mark in _OTHER_MARK}


def make_numbers_plain(table: Table, names: list[str], separator: str) -> None:
    """Give each of these columns that holds numbers a decimal point, and no other separator."""
    numeric = [name for name in names if _holds_numbers(table.columns[name])]
    marks = {name: _possible_marks(table.columns[name]) for name in numeric}
    certain = {possible[0] for possible in marks.values() if len(possible) == 1}
    # Where semicolons separate the cells, a point is as likely to separate thousands.
    if not certain and separator != ";":
        certain = {"."}

    rewritten = []
    for name, possible in marks.items():
        if len(possible) == 1:
            mark = possible[0]
        else:
            mark = _settle_mark(table, name, certain, is_consistent=bool(possible))
        if _rewrite(table, name, mark):
            rewritten.append(name)
    if rewritten:
        table.remarks.append(f"Written as in 1234.5: {one_line(', '.join(rewritten), 200)}.")


def _holds_numbers(cells: Cells) -> bool:
    """Return whether the column has only numbers, and some are more than digits."""
    if matches(cells, r"-?\d*").all():
        return False
    either = "|".join(f"({pattern})" for pattern in _PATTERNS.values())
    return bool(matches(cells[:_GLANCE_ROWS], either).all() and matches(cells, either).all())


def _possible_marks(cells: Cells) -> list[str]:
    return [mark for mark, pattern in _PATTERNS.items() if matches(cells, pattern).all()]


def _settle_mark(table: Table, name: str, certain: set[str], is_consistent: bool) -> str:
    """Return the decimal mark of a column that doesn't settle it, if the other columns do."""
    cells = table.columns[name]
    has_mark = {mark: matches(cells, rf".*\d[{mark}].*|.*[{mark}]\d.*") for mark in _OTHER_MARK}
    used = {mark for mark, found in has_mark.items() if found.any()}
    if not used:
        return "."
    if is_consistent and len(used) == 1 and used == certain:
        return used.pop()
    problem = "could be read two ways, with its mark for thousands or for decimals"
    if not is_consistent:
        problem = "has a comma, and other numbers there have a decimal point"
    raise UsageError(
        f"{table.first_of(name, has_mark[min(used)])} {problem}. "
        "Save the table with commas between cells, and numbers as in 1234.5. "
        f"Or leave the column out: --drop {shlex.quote(name)}"
    )


def _rewrite(table: Table, name: str, mark: str) -> bool:
    """Rewrite the column's numbers, and return whether any changed."""
    cells = table.columns[name]
    separators = f"{_OTHER_MARK[mark]}{_SPACERS}"
    if mark == "." and not matches(cells, rf".*\d[{separators}].*").any():
        return False
    cells = pc.replace_substring_regex(cells, rf"(\d)[{separators}]", r"\1")
    table.columns[name] = pc.replace_substring(cells, ",", ".")
    return True
