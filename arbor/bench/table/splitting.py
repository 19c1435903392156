"""Deals a table's rows to the splits, and within a split to the units on which two models are compared."""

import hashlib
import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from arbor.bench.table.target import MEANS, Target
from arbor.errors import UsageError
from arbor.text import one_line

SHARES = {"train": 0.5, "dev": 0.15, "test": 0.2, "final": 0.15}
FEWEST_ROWS = 40
_BLOCKS = 100  # the scorer computes the metric once for each
_STRETCHES = 30  # of time. Neighbouring rows are alike, so these are longer
_MOST_SINGLE_ROWS = 20_000
_DAY_OR_MONTH_FIRST = r"\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}\b.*"


def deal(
    target: Target, groups: "pd.Series[str] | None", times: "pd.Series[str] | None"
) -> pd.DataFrame:
    """Each row's `split` and `unit`, in the order in which the rows are written."""
    values = target.values
    if len(values) < FEWEST_ROWS:
        raise UsageError(
            f"{len(values)} rows have a {target.name}. Four splits need at least {FEWEST_ROWS}."
        )
    # Seeded by the answers: the same table always splits alike, and nobody without them can undo the shuffle.
    answers = (
        values.map({name: place for place, name in enumerate(target.classes)})
        if target.classes
        else values
    )
    numbers = np.array(answers, dtype=float)
    random = np.random.RandomState(np.frombuffer(hashlib.sha256(numbers.tobytes()).digest(), "<u4"))
    order = random.permutation(len(values))
    bundles: NDArray[Any]  # rows with the same number stay together
    if times is not None:
        bundles = np.unique(_moments(times), return_inverse=True)[1]
        order, places = order[np.argsort(bundles[order], kind="stable")], _in_turn(bundles)
    elif groups is not None:
        codes, names = pd.factorize(_filled(groups))
        places = _in_turn(bundles := random.permutation(len(names))[codes])
    else:
        bundles, places = np.argsort(order), _stratified(numbers, order, bool(target.classes))
    splits = np.array(list(SHARES))[np.searchsorted(np.cumsum(list(SHARES.values())), places)]
    rows = pd.DataFrame({"split": splits, "bundle": bundles}, values.index).iloc[order]
    is_single = times is None and groups is None and target.metric in MEANS
    most = _STRETCHES if times is not None else _MOST_SINGLE_ROWS if is_single else _BLOCKS
    rows["unit"] = rows.groupby("split")["bundle"].transform(_units, most, is_single)
    _check(rows, target, groups if times is None else times)
    return rows


def _in_turn(bundles: NDArray[np.int_]) -> NDArray[np.float64]:
    """Each row's place between 0 and 1, which is the middle of its bundle's."""
    sizes = np.bincount(bundles)
    return np.asarray(((np.cumsum(sizes) - sizes / 2) / len(bundles))[bundles])


def _stratified(
    numbers: NDArray[np.float64], order: NDArray[np.int_], are_classes: bool
) -> NDArray[np.float64]:
    """Each row's place between 0 and 1 among those of its class, or of its tenth of the range."""
    shuffled = pd.Series(numbers[order], order)
    strata = (
        shuffled
        if are_classes
        else (shuffled.rank(method="first") - 1) * min(10, len(order) // 20) // len(order)
    )
    alike = shuffled.groupby(strata)
    return np.asarray(((alike.cumcount() + 0.5) / alike.transform("size")).sort_index())


def _units(bundles: "pd.Series[int]", most: int, is_single: bool) -> "pd.Series[int]":
    ranks = bundles.rank(method="dense").astype(int) - 1
    count = int(ranks.max()) + 1
    return 1 + (ranks if count <= most else ranks * (_BLOCKS if is_single else most) // count)


def _filled(cells: "pd.Series[str]") -> "pd.Series[str]":
    if (cells == "").any():
        raise UsageError(
            f"Line {(cells == '').idxmax()} has no {cells.name}. Fill it in, or remove the row."
        )
    return cells


def _moments(cells: "pd.Series[str]") -> "pd.Series[float]":
    if (numbers := pd.to_numeric(_filled(cells), errors="coerce")).notna().all():
        return numbers.astype(float)
    either_way = cells.str.fullmatch(_DAY_OR_MONTH_FIRST).all()
    with warnings.catch_warnings(action="ignore"):
        if either_way:
            readings = [
                pd.to_datetime(cells, errors="coerce", utc=True, dayfirst=first)
                for first in (False, True)
            ]
        else:
            formats = [
                "ISO8601",
                "mixed" if cells.str.contains("[A-Za-z]{3}").all() else None,
            ]  # with named months
            readings = [
                pd.to_datetime(cells, errors="coerce", utc=True, format=it) for it in formats
            ]
    readings.sort(key=lambda moments: moments.isna().sum())
    cure = "Write dates as in 2024-01-31."
    if readings[0].isna().any():
        odd = cells[readings[0].isna()]
        raise UsageError(
            f"Line {odd.index[0]}: {one_line(odd.iloc[0], 40)!r} is no date like the others. {cure}"
        )
    ranks = [moments.rank() for moments in readings if moments.notna().all()]
    if either_way and not ranks[0].equals(ranks[-1]):
        raise UsageError(
            f"In {cells.name!r}, {cells.iloc[0]} may start with the day or with the month. {cure}"
        )
    return ranks[0]


def _check(rows: pd.DataFrame, target: Target, by: "pd.Series[str] | None") -> None:
    """The metric must stay defined when any one unit is left out."""
    for split in SHARES:
        units = rows["unit"][rows["split"] == split]
        if by is not None and units.nunique() < 2:
            raise UsageError(
                f"{by.name!r} has too few different values ({by.nunique()}), or one has most of the rows, "
                f"so {split} would get {units.nunique()}. Split by a finer column."
            )
        for name in target.classes if len(target.classes) == 2 else []:
            if units[target.values[units.index] == name].nunique() < 2:
                raise UsageError(
                    f"{split} would get too few rows whose {target.name} is {name} "
                    f"({(target.values[units.index] == name).sum()}). It needs more of them"
                    f"{'' if by is None else f', over more values of {by.name!r}'}."
                )
