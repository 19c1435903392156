"""Warns of what would let a model score well on a table without having learned anything."""

import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from arbor.bench.table.cells import MISSING, Cells, Integers, Table, matches, to_numbers
from arbor.bench.table.splitting import Splits
from arbor.bench.table.target import Target

_MAX_SAMPLE_ROWS = 10_000
_MAX_SAMPLE_CHARS = 200
# A column gives the target away if it leaves no more than this share of a constant guess's error.
_GIVEAWAY_ERROR = 0.05
_IMBALANCED_SHARE = 0.9  # of the rows, in one class
_FAR = 1e9  # in multiples of a column's range


def find_warnings(table: Table, inputs: list[str], target: Target, splits: Splits) -> Iterator[str]:
    """Yield a message for each column that gives the target away, and for a lopsided metric."""
    train_rows = splits.rows["train"][:_MAX_SAMPLE_ROWS]
    test_rows = splits.rows["test"][:_MAX_SAMPLE_ROWS]
    sampled = np.concatenate([train_rows, test_rows])
    labels = pd.Series(target.labels[sampled], index=sampled, dtype=float)
    for name in inputs:
        train = _sample(table.columns[name], train_rows)
        test = _sample(table.columns[name], test_rows)
        if _relative_error(train, test, labels, bool(target.classes)) <= _GIVEAWAY_ERROR:
            yield (
                f"The column {name!r} gives {target.name} away: "
                "it predicts nearly every row by itself. "
                f"If it isn't known when a prediction is needed, add --drop {shlex.quote(name)}."
            )
    if target.metric == "accuracy":
        yield from _class_imbalance(target)


def _sample(cells: Cells, rows: Integers) -> "pd.Series[str]":
    starts = pc.utf8_slice_codeunits(cells.take(rows), 0, _MAX_SAMPLE_CHARS)
    return pd.Series(starts.to_pylist(), index=rows, dtype=object)


def _class_imbalance(target: Target) -> Iterator[str]:
    shares = np.bincount(target.labels) / len(target.labels)
    if shares.max() >= _IMBALANCED_SHARE:
        better_metric = "auc" if len(shares) == 2 else "f1_macro"
        yield (
            f"Always saying {target.classes[shares.argmax()]} has an accuracy of "
            f"{shares.max():.0%}. --metric {better_metric} tells more."
        )


def _relative_error(
    train: "pd.Series[str]", test: "pd.Series[str]", labels: "pd.Series[float]", are_classes: bool
) -> float:
    """Return the error of guessing from this one column, relative to that of a constant guess."""
    train_labels = labels[train.index]
    test_labels = labels[test.index]

    numbers = _as_numbers(pd.concat([train, test]))
    if numbers is None:
        guesses = _guess_by_equal_cell(train, train_labels, test, are_classes)
    else:
        guesses = _guess_by_nearest_number(numbers[train.index], train_labels, numbers[test.index])

    constant_guess = _typical_label(train_labels, are_classes)
    constant_error = _mean_error(test_labels, constant_guess, are_classes)
    if not constant_error:
        return 1
    return _mean_error(test_labels, guesses, are_classes) / constant_error


def _as_numbers(cells: "pd.Series[str]") -> "pd.Series[float] | None":
    """Return the column as numbers, or None for text. Missing ones lie far below the others."""
    texts = pa.array(cells, pa.string())
    is_missing = matches(texts, MISSING)
    numbers = pd.Series(to_numbers(texts), index=cells.index)
    if is_missing.all() or not np.isfinite(numbers[~is_missing]).all():
        return None
    far_below = numbers.min() - _FAR * (1 + numbers.max() - numbers.min())
    return numbers.fillna(far_below)


def _guess_by_nearest_number(
    train: "pd.Series[float]", train_labels: "pd.Series[Any]", test: "pd.Series[float]"
) -> Any:
    """Give each test row the label of the nearest training row."""
    by_number = pd.Series(train_labels.to_numpy(), index=train.to_numpy())
    by_number = by_number.sort_index(kind="stable")
    by_number = by_number[~by_number.index.duplicated()]
    return by_number.reindex(test, method="nearest").to_numpy()


def _guess_by_equal_cell(
    train: "pd.Series[str]",
    train_labels: "pd.Series[Any]",
    test: "pd.Series[str]",
    are_classes: bool,
) -> Any:
    """Give each test row the label of the first training row that has the same text."""
    # A text that is new tells only that the cell isn't empty.
    labels_of_filled = train_labels[train != ""]
    if labels_of_filled.empty:
        labels_of_filled = train_labels
    fallback = _typical_label(labels_of_filled, are_classes)
    by_text = train_labels.groupby(train).first()
    return test.map(by_text).fillna(fallback).to_numpy()


def _typical_label(labels: "pd.Series[Any]", are_classes: bool) -> Any:
    if are_classes:
        return labels.mode().iloc[0]
    return labels.median()  # one outlier would make the mean so bad that any column beats it


def _mean_error(labels: "pd.Series[Any]", guesses: Any, are_classes: bool) -> float:
    if are_classes:
        return float((labels != guesses).mean())
    return float(((labels - guesses) ** 2).mean())
