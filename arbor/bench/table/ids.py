"""Tells a repeated id by what its rows share, whatever its heading.

Rows with the same age are about as alike as rows whose ages are a year apart. Rows with the same id
are far more alike than those of neighbouring ids.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from arbor.bench.table.cells import (
    MISSING,
    Cells,
    Integers,
    Table,
    fingerprints,
    hashes,
    matches,
    to_numbers,
)
from arbor.bench.table.target import Target
from arbor.guesses.columns import Column, is_date, is_measurement, is_row_id

_MAX_ROWS = 50_000  # the first ones are looked at
_MIN_VALUES = 20  # that are on several rows
_PAIRS_PER_VALUE = 3  # so that one common value, such as 0, doesn't decide
_MAX_PAIRS = 1500
_MIN_STANDARD_ERRORS = 4
# How much the rows of one value differ, as a share of how much those of neighbouring values do.
_CONSTANT = 0.1
_ALIKE = 0.75
_MIN_CLUES = 2


@dataclass(frozen=True)
class _Pairs:
    """Pairs of rows that agree in a column, in the order of its values."""

    first: Integers
    second: Integers
    are_numbers: bool


def find_id(table: Table, columns: list[Column], target: Target) -> Column | None:
    """Return the column with the most values, of those whose rows seem to share a subject."""
    candidates = list(filter(_could_be_id, columns))
    if not candidates:
        return None
    # Copies of a row agree in everything, and stay together anyway.
    telling = [table.columns[it.name][:_MAX_ROWS] for it in columns if not is_row_id(it)]
    _, rows = np.unique(fingerprints(telling), return_index=True)
    np.random.default_rng(0).shuffle(rows)  # in a sorted table, neighbours are alike

    for column in sorted(candidates, key=lambda column: -column.distinct):
        pairs = _pairs(table.columns[column.name][:_MAX_ROWS], rows)
        others = [table.columns[other.name] for other in columns if other is not column]
        if pairs and _share_a_subject(pairs, column, others, target):
            return column
    return None


def _could_be_id(column: Column) -> bool:
    has_repeats = _MIN_VALUES <= column.distinct <= column.filled - _MIN_VALUES
    return has_repeats and not is_measurement(column) and not is_date(column)


def _pairs(cells: Cells, rows: Integers) -> _Pairs | None:
    rows = rows[~matches(cells, MISSING)[rows]]
    values: NDArray[Any] = to_numbers(cells)[rows]
    are_numbers = not np.isnan(values).any()
    if not are_numbers:
        values = hashes(cells)[rows]
    order = np.argsort(values, kind="stable")
    _, starts, counts = np.unique(values[order], return_index=True, return_counts=True)
    if np.count_nonzero(counts > 1) < _MIN_VALUES:
        return None
    by_offset = [starts[counts > offset + 1] + offset for offset in range(_PAIRS_PER_VALUE)]
    places = np.sort(np.concatenate(by_offset))[:_MAX_PAIRS]
    return _Pairs(rows[order[places]], rows[order[places + 1]], are_numbers)


def _share_a_subject(pairs: _Pairs, column: Column, others: list[Cells], target: Target) -> bool:
    labels = target.labels[np.concatenate([pairs.first, pairs.second])]
    in_target = _relative_difference(labels, is_ordered=not target.classes)
    if in_target <= _CONSTANT:
        return True
    if column.distinct < math.sqrt(column.filled):  # few values, each on many rows: a category
        return False
    # A category goes with the target too, or has a parent. But a quantity acts through its size.
    if in_target <= _ALIKE and pairs.are_numbers:
        return True
    clues = sum(_is_constant(cells, pairs) for cells in others)
    return clues + (in_target <= _ALIKE) >= _MIN_CLUES


def _is_constant(cells: Cells, pairs: _Pairs) -> bool:
    if pc.mean(pc.not_equal(cells.take(pairs.first), cells.take(pairs.second))).as_py() > _CONSTANT:
        return False
    sample = cells.take(np.concatenate([pairs.first, pairs.second]))
    numbers = to_numbers(sample)
    if np.isnan(numbers[~matches(sample, MISSING)]).any():
        return _relative_difference(hashes(sample), is_ordered=False) <= _CONSTANT
    return _relative_difference(numbers, is_ordered=True) <= _CONSTANT


def _relative_difference(values: NDArray[Any], is_ordered: bool) -> float:
    """Compare the pairs with rows of neighbouring values. Return 1 if order or luck explains it.

    `values` are those of each pair's first row, and then of each second one.
    """
    if is_ordered:
        values = pd.Series(values).rank(na_option="top").to_numpy()
    first, second = np.split(values, 2)

    def differences(left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(np.abs(left - right) if is_ordered else left != right)

    same = differences(first, second)
    neighbours = differences(first[:-_PAIRS_PER_VALUE], second[_PAIRS_PER_VALUE:])
    strangers = differences(first, np.random.default_rng(0).permutation(second))
    gap = neighbours.mean() - same.mean()
    standard_error = math.sqrt(same.var() / len(same) + neighbours.var() / len(neighbours))
    follows_order = gap < (strangers.mean() - same.mean()) / 2
    if follows_order or gap <= _MIN_STANDARD_ERRORS * standard_error:
        return 1
    return float(same.mean() / neighbours.mean())
