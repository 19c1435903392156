"""Assigns each row of a table to a split, and to a unit on which two models are compared.

Rows that must stay together, such as those of one group or of one date, form a cluster. Every row
gets a position between 0 and 1, and the splits are consecutive ranges of those positions. A unit
is one cluster, or a block of them.
"""

import hashlib
import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from arbor.bench.table.target import MEANS_OVER_ROWS, Target
from arbor.errors import UsageError
from arbor.text import one_line

SHARES = {"train": 0.5, "dev": 0.15, "test": 0.2, "final": 0.15}
MIN_ROWS = 40
_BLOCKS = 100  # the scorer computes the metric once for each
_TIME_BLOCKS = 30  # neighbouring rows are alike, so these blocks are longer
_MAX_SINGLE_ROW_UNITS = 20_000
_MAX_STRATA = 10
_MIN_STRATUM_ROWS = 20
_DAY_OR_MONTH_FIRST = r"\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}\b.*"
_MONTH_NAME = r"[A-Za-z]{3}"


def assign_splits(
    target: Target, groups: "pd.Series[str] | None", times: "pd.Series[str] | None"
) -> pd.DataFrame:
    """Return each row's `split` and `unit`, in the order in which the rows are to be written."""
    row_count = len(target.values)
    if row_count < MIN_ROWS:
        raise UsageError(
            f"{row_count} rows have a {target.name}. Four splits need at least {MIN_ROWS}."
        )
    labels = _numeric_labels(target)
    random = _random_from_labels(labels)
    order = random.permutation(row_count)

    clusters: NDArray[Any]
    max_units = _BLOCKS
    blocks = _BLOCKS
    if times is not None:
        _, clusters = np.unique(_sortable_times(times), return_inverse=True)
        order = order[np.argsort(clusters[order], kind="stable")]
        positions = _cluster_positions(clusters)
        max_units = _TIME_BLOCKS
        blocks = _TIME_BLOCKS
    elif groups is not None:
        _check_filled(groups)
        codes, group_names = pd.factorize(groups)
        clusters = random.permutation(len(group_names))[codes]
        positions = _cluster_positions(clusters)
    else:
        clusters = np.argsort(order)
        positions = _stratified_positions(labels, order, are_classes=bool(target.classes))
        if target.metric in MEANS_OVER_ROWS:
            max_units = _MAX_SINGLE_ROW_UNITS

    columns = {"split": _splits_at(positions), "cluster": clusters}
    rows = pd.DataFrame(columns, index=target.values.index).iloc[order]
    rows["unit"] = rows.groupby("split")["cluster"].transform(_number_units, max_units, blocks)
    _check_units(rows, target, split_by=groups if times is None else times)
    return rows


def _numeric_labels(target: Target) -> NDArray[np.float64]:
    if not target.classes:
        return np.array(target.values, dtype=float)
    class_numbers = {name: number for number, name in enumerate(target.classes)}
    return np.array(target.values.map(class_numbers), dtype=float)


def _random_from_labels(labels: NDArray[np.float64]) -> np.random.RandomState:
    """Seed a generator with the labels.

    So the same table always splits alike, and nobody without the labels can undo the shuffle.
    """
    digest = hashlib.sha256(labels.tobytes()).digest()
    return np.random.RandomState(np.frombuffer(digest, "<u4"))


def _cluster_positions(clusters: NDArray[np.int_]) -> NDArray[np.float64]:
    """Line the clusters up between 0 and 1, and give each row the middle of its own."""
    sizes = np.bincount(clusters)
    middles = (np.cumsum(sizes) - sizes / 2) / len(clusters)
    return np.asarray(middles[clusters])


def _stratified_positions(
    labels: NDArray[np.float64], order: NDArray[np.int_], are_classes: bool
) -> NDArray[np.float64]:
    """Return each row's position among those of its class, or of its quantile of the labels."""
    shuffled = pd.Series(labels[order], index=order)
    if are_classes:
        strata = shuffled
    else:
        stratum_count = min(_MAX_STRATA, len(order) // _MIN_STRATUM_ROWS)
        ranks = shuffled.rank(method="first") - 1
        strata = ranks * stratum_count // len(order)
    by_stratum = shuffled.groupby(strata)
    positions = (by_stratum.cumcount() + 0.5) / by_stratum.transform("size")
    return np.asarray(positions.sort_index())


def _splits_at(positions: NDArray[np.float64]) -> NDArray[np.str_]:
    names = np.array(list(SHARES))
    ends = np.cumsum(list(SHARES.values()))
    return np.asarray(names[np.searchsorted(ends, positions)])


def _number_units(clusters: "pd.Series[int]", max_units: int, blocks: int) -> "pd.Series[int]":
    """Number a split's units from 1. More than `max_units` clusters are joined into `blocks`."""
    ranks = clusters.rank(method="dense").astype(int) - 1
    cluster_count = int(ranks.max()) + 1
    if cluster_count <= max_units:
        return 1 + ranks
    return 1 + ranks * blocks // cluster_count


def _check_filled(cells: "pd.Series[str]") -> None:
    is_empty = cells == ""
    if is_empty.any():
        raise UsageError(
            f"Line {is_empty.idxmax()} has no {cells.name}. Fill it in, or remove the row."
        )


def _sortable_times(cells: "pd.Series[str]") -> "pd.Series[float]":
    """Return numbers that are in the order of the column's times, which are numbers or dates."""
    _check_filled(cells)
    numbers = pd.to_numeric(cells, errors="coerce")
    if numbers.notna().all():
        return numbers.astype(float)

    is_ambiguous = bool(cells.str.fullmatch(_DAY_OR_MONTH_FIRST).all())
    readings = _parse_dates(cells, is_ambiguous)
    rankings = [dates.rank() for dates in readings if dates.notna().all()]
    advice = "Write dates as in 2024-01-31."
    if not rankings:
        best_reading = min(readings, key=lambda dates: dates.isna().sum())
        invalid = cells[best_reading.isna()]
        shown = one_line(invalid.iloc[0], 40)
        raise UsageError(f"Line {invalid.index[0]}: {shown!r} is no date like the others. {advice}")
    if is_ambiguous and not rankings[0].equals(rankings[-1]):
        raise UsageError(
            f"In {cells.name!r}, {cells.iloc[0]} may start with the day or with the month. {advice}"
        )
    return rankings[0]


def _parse_dates(cells: "pd.Series[str]", is_ambiguous: bool) -> "list[pd.Series[pd.Timestamp]]":
    """Parse the dates in each of the ways in which they may be meant. What fails becomes NaT."""
    options: list[dict[str, Any]]
    if is_ambiguous:
        options = [{"dayfirst": False}, {"dayfirst": True}]
    elif cells.str.contains(_MONTH_NAME).all():
        options = [{"format": "ISO8601"}, {"format": "mixed"}]
    else:
        options = [{"format": "ISO8601"}, {"format": None}]
    with warnings.catch_warnings(action="ignore"):
        return [pd.to_datetime(cells, errors="coerce", utc=True, **option) for option in options]


def _check_units(rows: pd.DataFrame, target: Target, split_by: "pd.Series[str] | None") -> None:
    """Refuse splits in which the metric is undefined once a single unit is left out."""
    for split in SHARES:
        units = rows["unit"][rows["split"] == split]
        if split_by is not None and units.nunique() < 2:
            raise UsageError(
                f"{split_by.name!r} has too few different values ({split_by.nunique()}), "
                f"or one has most of the rows, so {split} would get {units.nunique()}. "
                "Split by a finer column."
            )
        if len(target.classes) != 2:
            continue
        for class_name in target.classes:
            in_class = target.values[units.index] == class_name
            if units[in_class].nunique() < 2:
                advice = "It needs more of them"
                if split_by is not None:
                    advice += f", over more values of {split_by.name!r}"
                raise UsageError(
                    f"{split} would get too few rows whose {target.name} is {class_name} "
                    f"({in_class.sum()}). {advice}."
                )
