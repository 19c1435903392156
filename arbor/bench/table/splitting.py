"""Deals a table's clusters of rows out to the splits, and to units on which models are compared.

Every cluster gets a position between 0 and 1, and the splits are consecutive ranges of those
positions. A unit is one cluster, or a block of them.
"""

import hashlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arbor.bench.table.cells import Integers, dense_ranks
from arbor.bench.table.relations import Relations
from arbor.bench.table.target import MEANS_OVER_ROWS, Target
from arbor.errors import UsageError

MIN_ROWS = 40
_SHARES = {"train": 0.5, "dev": 0.15, "test": 0.2, "final": 0.15}
# With folds, the rows of train are those of dev too, which leaves more for test.
_SHARES_WITH_FOLDS = {"train": 0.4, "test": 0.45, "final": 0.15}
_BLOCKS = 100  # the scorer computes the metric once for each
# Neighbouring rows are alike, so blocks of time are long. With fewer, no gain could be proven.
_MIN_TIME_BLOCKS = 16
_MAX_TIME_BLOCKS = 30
_MAX_ROWS_SCORED_SINGLY = 20_000
_MAX_STRATA = 10
_MIN_STRATUM_CLUSTERS = 20


@dataclass(frozen=True)
class Splits:
    """Where each row goes."""

    rows: dict[str, Integers]  # of each split, in the order in which they are written
    units: dict[str, Integers]  # of each of those rows, from 1
    # Of each row of train, from 1. With times, 0 marks the earliest, which are only learned from.
    folds: Integers | None


def check_row_count(count: int, target_name: str) -> None:
    """Refuse a table that is too small to split."""
    if count < MIN_ROWS:
        raise UsageError(f"{count} rows have a {target_name}. The splits need at least {MIN_ROWS}.")


def assign_splits(target: Target, relations: Relations, fold_count: int | None) -> Splits:
    """Split the rows. Without times, each split gets the same mix of the target."""
    random = _random_from_labels(target.labels)
    clusters = relations.clusters
    if not relations.are_times:
        clusters = _shuffled(int(clusters.max()) + 1, random)[clusters]
    positions = _positions(clusters, _strata(clusters, target, relations))

    shares = _SHARES_WITH_FOLDS if fold_count else _SHARES
    ends = np.cumsum(list(shares.values()))
    split_numbers = np.searchsorted(ends, positions).astype(np.int8)[clusters]
    order = _shuffled(len(clusters), random)
    if relations.are_times:
        order = order[np.argsort(clusters[order], kind="stable")]
    rows = {name: order[split_numbers[order] == number] for number, name in enumerate(shares)}
    for name, split_rows in rows.items():
        _check_clusters(name, clusters[split_rows], relations)

    folds = None
    if fold_count:
        train = rows["train"]
        folds = _number_folds(clusters[train], positions, fold_count, relations.are_times)
        rows = {"train": train, "dev": train[folds > 0]} | rows
    units = {}
    for name, split_rows in rows.items():
        units[name] = _number_units(clusters[split_rows], target, relations.are_times)
        _check_classes(name, units[name], target.labels[split_rows], target, relations)
    return Splits(rows, units, folds)


def _random_from_labels(labels: NDArray[Any]) -> np.random.RandomState:
    """Seed a generator with the labels.

    So the same table always splits alike, and nobody without the labels can undo the shuffle.
    """
    digest = hashlib.sha256(labels.data).digest()
    return np.random.RandomState(np.frombuffer(digest, "<u4"))


def _shuffled(count: int, random: np.random.RandomState) -> Integers:
    numbers = np.arange(count, dtype=np.int32)
    random.shuffle(numbers)
    return numbers


def _strata(clusters: Integers, target: Target, relations: Relations) -> Integers:
    """Return each cluster's class, or its quantile of the labels, going by one of its rows."""
    count = int(clusters.max()) + 1
    # A class with few groups would have them all in the middle, and none in final.
    has_few_groups = relations.column and count < _MIN_STRATUM_CLUSTERS * len(target.classes)
    if relations.are_times or has_few_groups:
        return np.zeros(count, dtype=np.int32)
    labels = np.empty(count, dtype=target.labels.dtype)
    labels[clusters] = target.labels
    if target.classes:
        return labels
    stratum_count = min(_MAX_STRATA, count // _MIN_STRATUM_CLUSTERS)
    borders = np.quantile(labels, np.arange(1, stratum_count) / max(1, stratum_count))
    return np.searchsorted(borders, labels).astype(np.int32)


def _positions(clusters: Integers, strata: Integers) -> NDArray[np.float32]:
    """Line up the clusters of each stratum between 0 and 1, and return the middle of each."""
    sizes = np.bincount(clusters).astype(np.int32)
    by_stratum = np.argsort(strata, kind="stable").astype(np.int32)
    positions = np.empty(len(sizes), dtype=np.float32)
    for members in np.split(by_stratum, np.cumsum(np.bincount(strata))[:-1]):
        widths = sizes[members]
        middles = np.cumsum(widths, dtype=np.float64)
        middles -= widths / 2
        middles /= max(1, widths.sum())
        positions[members] = middles
    return positions


def _number_folds(
    clusters: Integers, positions: NDArray[np.float32], count: int, are_times: bool
) -> Integers:
    ranks = dense_ranks(clusters)
    cluster_count = int(ranks.max()) + 1
    most = cluster_count - 1 if are_times else cluster_count
    if count > most:
        raise UsageError(f"Rows that belong together leave at most {most} folds. Ask for fewer.")
    if are_times:
        return np.asarray(ranks.astype(np.int64) * (count + 1) // cluster_count)
    # Consecutive ranges of positions have the same mix of the target.
    cluster_positions = np.empty(cluster_count)
    cluster_positions[ranks] = positions[clusters]
    places = np.argsort(np.argsort(cluster_positions, kind="stable"))
    return np.asarray(1 + places[ranks] * count // cluster_count)


def _number_units(clusters: Integers, target: Target, are_times: bool) -> Integers:
    """Number a split's units from 1. Where there are too many clusters, they form blocks."""
    ranks = dense_ranks(clusters)
    cluster_count = int(ranks.max()) + 1
    if are_times:
        blocks = min(max(round(2 * math.sqrt(cluster_count)), _MIN_TIME_BLOCKS), _MAX_TIME_BLOCKS)
    elif target.metric in MEANS_OVER_ROWS and len(clusters) <= _MAX_ROWS_SCORED_SINGLY:
        blocks = cluster_count
    else:
        blocks = _BLOCKS
    units = 1 + ranks.astype(np.int64) * min(blocks, cluster_count) // cluster_count
    return units.astype(np.int32)


def _check_clusters(split: str, clusters: Integers, relations: Relations) -> None:
    """Refuse a split in which the metric is undefined once a single unit is left out."""
    if _has_two_values(clusters):
        return
    if not relations.column:
        raise UsageError(f"{split} would get too few different rows. The table needs more.")
    raise UsageError(
        f"{relations.column!r} has too few different values ({relations.clusters.max() + 1}), "
        f"or one has most of the rows, so {split} would get {min(1, len(clusters))}. "
        "Split by a finer column."
    )


def _check_classes(
    split: str, units: Integers, labels: NDArray[Any], target: Target, relations: Relations
) -> None:
    """Refuse a split in which one of two classes is gone once a single unit is left out."""
    if len(target.classes) != 2:
        return
    for number, class_name in enumerate(target.classes):
        in_class = labels == number
        if not _has_two_values(units[in_class]):
            advice = "It needs more of them"
            if relations.column:
                advice += f", over more values of {relations.column!r}"
            raise UsageError(
                f"{split} would get too few rows whose {target.name} is {class_name} "
                f"({in_class.sum()}). {advice}."
            )


def _has_two_values(values: Integers) -> bool:
    return bool((values != values[:1]).any())
