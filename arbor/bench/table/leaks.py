"""Warns of what would let a model score well on a table without having learned anything."""

import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from arbor.bench.table.reading import MISSING
from arbor.bench.table.target import Target

_MAX_SAMPLE_ROWS = 20_000
# A column gives the target away if it leaves no more than this share of a constant guess's error.
_GIVEAWAY_ERROR = 0.05
_IMBALANCED_SHARE = 0.9  # of the rows, in one class
_FAR = 1e9  # in multiples of a column's range


def find_warnings(inputs: pd.DataFrame, target: Target, splits: "pd.Series[str]") -> Iterator[str]:
    """Yield a message for each leak. The rows of `inputs` are in the order of `splits`."""
    yield from _duplicate_rows(inputs, target, splits)
    yield from _giveaway_columns(inputs, target, splits)
    yield from _class_imbalance(target)


def _duplicate_rows(
    inputs: pd.DataFrame, target: Target, splits: "pd.Series[str]"
) -> Iterator[str]:
    # A copy of a row often has an id of its own, so ids don't count, unless there is nothing else.
    id_columns = [name for name in inputs.columns if _is_id_column(name, inputs[name])]
    if len(id_columns) < len(inputs.columns):
        inputs = inputs.drop(columns=id_columns)
    table = inputs.assign(**{target.name: target.values})
    hashes = pd.util.hash_pandas_object(table, index=False)

    is_public = splits.isin(["train", "dev"])
    held_out = hashes[~is_public]
    duplicates = int(held_out.isin(hashes[is_public]).sum())
    if duplicates:
        yield (
            f"{duplicates:,} of the {len(held_out):,} held-out rows are duplicates of rows in "
            "train or dev, so memorising would pay. "
            "If they are copies, remove them, or keep them together with --group."
        )


def _is_id_column(name: str, cells: "pd.Series[str]") -> bool:
    if not cells.is_unique:
        return False
    if name.lower().endswith(("id", "index", "key")):
        return True
    # Sentences and decimal numbers are often unique too, without being ids.
    return not cells.str.contains(r"[\s.]").any()


def _giveaway_columns(
    inputs: pd.DataFrame, target: Target, splits: "pd.Series[str]"
) -> Iterator[str]:
    train = inputs[splits == "train"].iloc[:_MAX_SAMPLE_ROWS]
    test = inputs[splits != "train"].iloc[:_MAX_SAMPLE_ROWS]
    for name in inputs.columns:
        if _relative_error(train[name], test[name], target) <= _GIVEAWAY_ERROR:
            yield (
                f"The column {name!r} gives {target.name} away: "
                "it predicts nearly every row by itself. "
                f"If it isn't known when a prediction is needed, add --drop {shlex.quote(name)}."
            )


def _class_imbalance(target: Target) -> Iterator[str]:
    shares = target.values.value_counts(normalize=True)
    if target.metric == "accuracy" and shares.iloc[0] >= _IMBALANCED_SHARE:
        better_metric = "auc" if len(shares) == 2 else "f1_macro"
        yield (
            f"Always saying {shares.index[0]} has an accuracy of {shares.iloc[0]:.0%}. "
            f"--metric {better_metric} tells more."
        )


def _relative_error(train: "pd.Series[str]", test: "pd.Series[str]", target: Target) -> float:
    """Return the error of guessing from this one column, relative to that of a constant guess."""
    are_classes = bool(target.classes)
    labels: pd.Series[Any] = target.values if are_classes else target.values.astype(float)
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
    is_missing = cells.str.fullmatch(MISSING)
    numbers = pd.to_numeric(cells.mask(is_missing), errors="coerce").astype(float)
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
    return labels.mean()


def _mean_error(labels: "pd.Series[Any]", guesses: Any, are_classes: bool) -> float:
    if are_classes:
        return float((labels != guesses).mean())
    return float(((labels - guesses) ** 2).mean())
