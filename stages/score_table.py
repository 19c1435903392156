"""Scores predictions against one split's labels: `python score.py LABELS PREDICTIONS`.

It runs none of the model's code. Beside the metric it prints `per_example`, whose mean is the
metric, so that two models can be compared on the same rows.
"""

from __future__ import annotations

import csv
import json
import math
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

try:
    import numpy as np
    from sklearn import metrics
except ImportError:
    sys.exit(
        f"The scorer needs scikit-learn. Install it: {sys.executable} -m pip install scikit-learn"
    )

SETTINGS = json.loads(Path(__file__).with_suffix(".json").read_bytes())
METRIC = SETTINGS["metric"]
CLASSES = SETTINGS["classes"]  # empty for a number. Of two classes, the positive one is last

RANKING_METRICS = ("auc", "average_precision")  # only the order of the predictions counts
PROBABILITY_METRICS = (*RANKING_METRICS, "log_loss", "brier")
MIN_PROBABILITY = 1e-15  # a probability of 0 would cost an infinite log loss
THRESHOLD = 0.5  # from this probability on, the positive class is predicted
LARGEST_NUMBER = 1e100
BOOLEANS = {"true": "1", "false": "0"}
MAX_QUOTED_CHARS = 40
MAX_QUOTED_CLASSES = 20

SCORERS: dict[str, Callable[[Any, Any], float]] = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1": partial(metrics.f1_score, average="binary" if len(CLASSES) == 2 else "macro"),
    "f1_macro": partial(metrics.f1_score, average="macro"),
    "mcc": metrics.matthews_corrcoef,
    "auc": metrics.roc_auc_score,
    "average_precision": metrics.average_precision_score,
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


def read_rows(path: str) -> list[list[str]]:
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return [[cell.strip() for cell in row] for row in csv.reader(file) if row]


def read_labels(path: str) -> tuple[Any, Any]:
    """Return each row's true value, with classes as their numbers, and each row's unit."""
    rows = read_rows(path)[1:]
    class_numbers = {name: number for number, name in enumerate(CLASSES)}
    truth = [class_numbers[label] if CLASSES else float(label) for label, _ in rows]
    units = [int(unit) for _, unit in rows]
    return np.array(truth), np.array(units)


def read_predictions(path: str, row_count: int) -> list[str]:
    """Return the cells of the file's column of predictions."""
    try:
        header, *rows = read_rows(path)
    except (OSError, ValueError, csv.Error):
        sys.exit(
            f"{path} is missing, empty or not CSV in UTF-8. "
            "It needs a header, and one prediction a row."
        )
    if len(rows) != row_count:
        message = f"{path} has {len(rows)} rows below its header, and the input has {row_count}."
        if len(rows) + 1 == row_count:
            message += " Is the header missing?"
        sys.exit(message)
    columns = prediction_columns(header)
    if len(columns) != 1 or any(len(row) != len(header) for row in rows):
        sys.exit(f"{path} should have one column, or else one that is named prediction.")
    return [row[columns[0]] for row in rows]


def prediction_columns(header: list[str]) -> list[int]:
    """Return the positions of the columns that may hold the predictions."""
    if len(header) == 1:
        return [0]
    titles = [title.casefold() for title in header]
    expected = (SETTINGS["target"].casefold(), "prediction")
    named = [column for column, title in enumerate(titles) if title in expected]
    if named:
        return named
    return [column for column, title in enumerate(titles) if title not in ("", "id")]


def normalize(cell: str) -> float | str:
    """Return the cell's value, so that 1, 1.0 and True are one class, and so are yes and Yes."""
    try:
        number = float(BOOLEANS.get(cell.lower(), cell))
    except ValueError:
        return cell.casefold()
    return number if math.isfinite(number) else cell.casefold()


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
    return np.array(numbers)


def parse_classes(cells: list[str]) -> Any:
    """Return the predictions as class numbers, or as probabilities where the metric takes those.

    Classes are numbered in their order, so that of two, the positive one is 1.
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
    if len(CLASSES) == 2 and isinstance(values[0], float):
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


def score_units(score: float, truth: Any, predictions: Any, units: Any) -> dict[str, float]:
    """Return a value for each unit, which is a row or a block of rows. Their mean is the score.

    A block gets its jackknife pseudo-value: the metric plus the block's pull on it.
    """
    names = list(dict.fromkeys(units))
    if METRIC in ROW_SCORERS and len(names) == len(units):
        values = ROW_SCORERS[METRIC](truth, predictions)
    else:
        scores_without = []
        for name in names:
            others = units != name
            scores_without.append(SCORERS[METRIC](truth[others], predictions[others]))
        pulls = np.mean(scores_without) - np.array(scores_without)
        values = score + (len(names) - 1) * pulls
    return {str(name): to_ten_digits(values[index]) for index, name in enumerate(names)}


def to_ten_digits(value: Any) -> float:
    return float(f"{float(value):.10g}")


def main(labels_file: str, predictions_file: str) -> None:
    # scikit-learn would warn of a class that is never predicted, once for each block.
    warnings.simplefilter("ignore")
    truth, units = read_labels(labels_file)
    predictions = parse_predictions(read_predictions(predictions_file, len(truth)))
    score = float(SCORERS[METRIC](truth, predictions))
    per_example = score_units(score, truth, predictions, units)
    print(json.dumps({METRIC: score, "per_example": per_example}))


if __name__ == "__main__":
    main(*sys.argv[1:])
