"""Refuses a spreadsheet's row of totals, which would pass for a case with enormous values."""

import math
import re
from typing import NoReturn

import numpy as np
import pyarrow.compute as pc

from arbor.bench.table.cells import Cells, Table, to_numbers
from arbor.errors import UsageError

_TOTAL = re.compile(
    r"(?i)((grand |sub)?total(s|e|es|t| général| general)?|sum|summe|somme|somma|suma|soma|summa"
    r"|gesamt(summe|ergebnis)?|insgesamt|totaal|razem|celkem|toplam|итого|всего|合计|总计|合計|합계)"
    r" ?:?"
)
_LAST_ROWS = 3  # a mean or a note may follow the totals
_GLANCE_ROWS = 100
_MIN_TIMES_LARGER = 3  # than any other value. Among a few numbers, one is a sum by chance
_ROUNDING = 1e-3


def check_none_named_total(columns: list[Cells], table: Table, file_name: str) -> None:
    """Refuse an outer row with a word like "Total", unless other rows have it there too."""
    for row in _outer_rows(table):
        cells = [column[row].as_py() for column in columns]
        # In a row that is full, such a word is more likely a value, unless it comes first.
        for column, cell in zip(columns, cells[:1] if all(cells) else cells, strict=False):
            if _TOTAL.fullmatch(cell) and pc.sum(pc.equal(column, cell)).as_py() == 1:
                _refuse(table, row, file_name)


def check_none_sums_up(table: Table, file_name: str) -> None:
    """Refuse an outer row with a number that is the sum of its column, in any language."""
    rows = _outer_rows(table)
    for cells in table.columns.values():
        outer = np.nan_to_num(to_numbers(cells.take(rows)))
        row = rows[int(np.abs(outer).argmax())]
        total = outer[rows.index(row)]
        inner = cells[1 : max(1, len(table) - _LAST_ROWS)]
        if not _dwarfs(total, inner[:_GLANCE_ROWS]):
            continue
        rest = np.nansum(to_numbers(inner)) + sum(outer[: rows.index(row)] if row else outer[1:])
        if math.isclose(total, rest, rel_tol=_ROUNDING) and _dwarfs(total, inner):
            _refuse(table, row, file_name)


def _dwarfs(number: float, cells: Cells) -> bool:
    sizes = np.abs(np.nan_to_num(to_numbers(cells)))
    return bool(len(sizes) and abs(number) > _MIN_TIMES_LARGER * sizes.max())


def _outer_rows(table: Table) -> list[int]:
    """Return the first row, and the last few."""
    return [0, *range(max(1, len(table) - _LAST_ROWS), len(table))]


def _refuse(table: Table, row: int, file_name: str) -> NoReturn:
    raise UsageError(
        f"{file_name}, line {table.lines[row]}: this seems to be a row of totals. Remove it."
    )
