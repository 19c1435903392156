"""Scores predictions against one split's labels: `python score.py LABELS PREDICTIONS`.

It runs none of the model's code. Beside the metric it prints `per_example`, whose mean is the
metric, so that two models can be compared on the same rows. `groups` says which of those
belong together.
"""

from __future__ import annotations

import json
import math
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

sys.dont_write_bytecode = True  # this folder is protected

from table_files import SETTINGS, normalize, read_predictions, read_rows  # noqa: E402

try:
    import numpy as np
    from sklearn import metrics
except ImportError:
    sys.exit(
        f"The scorer needs scikit-learn. Install it: {sys.executable} -m pip install scikit-learn"
    )

METRIC = SETTINGS["metric"]
CLASSES = SETTINGS["classes"]  # empty for a number. Of two classes, a chance is the last one's
POSITIVE = CLASSES.index(SETTINGS["positive"]) if SETTINGS["positive"] else 1

RANKING_METRICS = ("auc", "average_precision")  # only the order of the predictions counts
PROBABILITY_METRICS = (*RANKING_METRICS, "log_loss", "brier")
MIN_PROBABILITY = 1e-15  # a probability of 0 would cost an infinite log loss
THRESHOLD = 0.5  # from this probability on, the last class is predicted
LARGEST_NUMBER = 1e100
MAX_ROWS_SCORED_SINGLY = 20_000
MAX_QUOTED_CHARS = 40
MAX_QUOTED_CLASSES = 20

SCORERS: dict[str, Callable[[Any, Any], float]] = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1": partial(
        metrics.f1_score, average="binary" if len(CLASSES) == 2 else "macro", pos_label=POSITIVE
    ),
    "f1_macro": partial(metrics.f1_score, average="macro"),
    "mcc": metrics.matthews_corrcoef,
    "auc": metrics.roc_auc_score,
    "average_precision": lambda truth, chance: metrics.average_precision_score(
        truth == POSITIVE, chance if POSITIVE else -chance
    ),
    "log_loss": metrics.log_loss,
    "brier": metrics.brier_score_loss,
    "rmse": lambda truth, guess: math.sqrt(metrics.mean_squared_error(truth, guess)),
    "mae": metrics.mean_absolute_error,
    "mse": metrics.mean_squared_error,
    "r2": metrics.r2_score,
}
# The metrics that are a mean over rows, with what each row adds to it.
ROW_SCORERS: dict[str, Callable[[Any, Any], Any]] = {
    "accuracy": lambda truth, guess: truth == guess,
    "log_loss": lambda truth, guess: -np.log(np.where(truth, guess, 1 - guess)),
    "brier": lambda truth, guess: (truth - guess) ** 2,
    "mae": lambda truth, guess: abs(truth - guess),
    "mse": lambda truth, guess: (truth - guess) ** 2,
}


def read_labels(path: str) -> tuple[Any, Any]:
    """Return each row's true value, with classes as their numbers, and each row's unit."""
    rows = read_rows(path)[1:]
    class_numbers = {name: number for number, name in enumerate(CLASSES)}
    truth = [class_numbers[label] if CLASSES else float(label) for label, _ in rows]
    units = [int(unit) for _, unit in rows]
    return np.array(truth), np.array(units)


def describe_prediction(cells: list[str], index: int) -> str:
    return f"The prediction for row {index + 1} is {cells[index][:MAX_QUOTED_CHARS]!r}"


def parse_numbers(
    cells: list[str],
    expected: str,
    lowest: float = -LARGEST_NUMBER,
    highest: float = LARGEST_NUMBER,
) -> Any:
    """Return the cells as numbers. `expected` says in the error what each should have been."""
    numbers = [normalize(cell) for cell in cells]
    for index, number in enumerate(numbers):
        if isinstance(number, str) or not lowest <= number <= highest:
            sys.exit(f"{describe_prediction(cells, index)}, and should be {expected}.")
    return np.array(numbers, dtype=float)


def parse_classes(cells: list[str]) -> Any:
    """Return the predictions as class numbers, or as probabilities where the metric takes those.

    Classes are numbered in their order, so that of two, the last one is 1.
    """
    values = [normalize(cell) for cell in cells]
    class_numbers = {normalize(name): number for number, name in enumerate(CLASSES)}
    predicted = [class_numbers.get(value) for value in values]
    # Where probabilities are asked for, 0 and 1 are probabilities, even if classes are so named.
    are_probabilities = METRIC in PROBABILITY_METRICS and set(values) <= {0, 1}
    if None not in predicted and not are_probabilities:
        return np.array(predicted)

    chance = f"the chance of {CLASSES[-1]}"
    if METRIC in RANKING_METRICS:
        return parse_numbers(cells, chance)
    if len(CLASSES) == 2 and METRIC in PROBABILITY_METRICS:
        return parse_numbers(cells, chance, lowest=0, highest=1)
    if len(CLASSES) == 2 and not isinstance(values[0], str):
        expected = f"{CLASSES[0]}, {CLASSES[1]} or {chance}"
        probabilities = parse_numbers(cells, expected, lowest=0, highest=1)
        return (probabilities >= THRESHOLD).astype(int)
    choices = ", ".join(CLASSES[:MAX_QUOTED_CLASSES])
    sys.exit(f"{describe_prediction(cells, predicted.index(None))}, and not one of {choices}.")


def parse_predictions(cells: list[str]) -> Any:
    if not CLASSES:
        return parse_numbers(cells, "a number")
    predictions = parse_classes(cells)
    if METRIC == "log_loss":
        return np.clip(predictions, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return predictions


def score_rows(truth: Any, predictions: Any, units: Any) -> dict[str, Any]:
    """Return what each row adds to the metric, and its group if some rows share a unit."""
    names = [f"row {number}" for number in range(1, len(truth) + 1)]
    values = ROW_SCORERS[METRIC](truth, predictions)
    per_example = {name: to_ten_digits(values[row]) for row, name in enumerate(names)}
    if len(set(units)) == len(units):
        return {"per_example": per_example}
    groups = {name: f"group {units[row]}" for row, name in enumerate(names)}
    return {"per_example": per_example, "groups": groups}


def score_units(score: float, truth: Any, predictions: Any, units: Any) -> dict[str, Any]:
    """Return each unit's jackknife pseudo-value: the metric plus the unit's pull on it.

    Their mean is the score. A unit holds whole groups, so these examples need no `groups`.
    """
    names = sorted(set(units))
    scores_without = []
    for name in names:
        others = units != name
        scores_without.append(SCORERS[METRIC](truth[others], predictions[others]))
    pulls = np.mean(scores_without) - np.array(scores_without)
    values = score + (len(names) - 1) * pulls
    per_example = {f"block {name}": to_ten_digits(values[it]) for it, name in enumerate(names)}
    return {"per_example": per_example}


def to_ten_digits(value: Any) -> float:
    return float(f"{float(value):.10g}")


def report(truth: Any, predictions: Any, units: Any) -> dict[str, Any]:
    score = float(SCORERS[METRIC](truth, predictions))
    if METRIC in ROW_SCORERS and len(truth) <= MAX_ROWS_SCORED_SINGLY:
        return {METRIC: score, **score_rows(truth, predictions, units)}
    return {METRIC: score, **score_units(score, truth, predictions, units)}


def main(labels_file: str, predictions_file: str) -> None:
    # scikit-learn would warn of a class that is never predicted, once for each block.
    warnings.simplefilter("ignore")
    truth, units = read_labels(labels_file)
    input_file = labels_file.replace("_labels.csv", ".csv")
    predictions = parse_predictions(read_predictions(predictions_file, input_file, len(truth)))
    print(json.dumps(report(truth, predictions, units)))


if __name__ == "__main__":
    main(*sys.argv[1:])
