"""Scores predictions against one split's labels: `python score.py LABELS PREDICTIONS`.

It runs none of the model's code. Beside the metric it prints `per_example`, whose mean is the metric, so that two
models can be compared on the same rows.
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
METRIC, CLASSES = SETTINGS["metric"], SETTINGS["classes"]
OF_CHANCES = ("auc", "average_precision", "log_loss", "brier")
SUREST = 1e-15  # a chance of 0 would cost an infinite log loss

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
BY_ROW: dict[str, Callable[[Any, Any], Any]] = {
    "accuracy": lambda truth, guess: truth == guess,
    "log_loss": lambda truth, guess: -np.log(np.where(truth, guess, 1 - guess)),
    "brier": lambda truth, guess: (truth - guess) ** 2,
    "mae": lambda truth, guess: abs(truth - guess),
    "mse": lambda truth, guess: (truth - guess) ** 2,
}


def read(path: str) -> list[list[str]]:
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return [[cell.strip() for cell in row] for row in csv.reader(file) if row]


def meaning(cell: str) -> float | str:
    """So that 1, 1.0 and True are one class, and so are yes and Yes."""
    try:
        number = float({"true": "1", "false": "0"}.get(cell.lower(), cell))
    except ValueError:
        return cell.casefold()
    return number if math.isfinite(number) else cell.casefold()


def read_predictions(path: str, wanted: int) -> list[str]:
    try:
        header, *rows = read(path)
    except (OSError, ValueError, csv.Error):
        sys.exit(
            f"{path} is missing, empty or not CSV in UTF-8. It needs a header, and one prediction a row."
        )
    if len(rows) != wanted:
        hint = " Is the header missing?" if len(rows) + 1 == wanted else ""
        sys.exit(f"{path} has {len(rows)} rows below its header, and the input has {wanted}.{hint}")
    names = [name.casefold() for name in header]
    named = [
        place
        for place, name in enumerate(names)
        if name in (SETTINGS["target"].casefold(), "prediction")
    ]
    places = named or [
        place for place, name in enumerate(names) if name not in ("", "id") or len(names) == 1
    ]
    if len(places) != 1 or any(len(row) != len(header) for row in rows):
        sys.exit(f"{path} should have one column, or else one that is named prediction.")
    return [row[places[0]] for row in rows]


def as_numbers(
    cells: list[str], lowest: float = -1e100, highest: float = 1e100, wanted: str = "a number"
) -> Any:
    for row, cell in enumerate(cells, 1):
        if isinstance(number := meaning(cell), str) or not lowest <= number <= highest:
            sys.exit(f"The prediction for row {row} is {cell[:40]!r}, and should be {wanted}.")
    return np.array([meaning(cell) for cell in cells])


def as_guesses(cells: list[str]) -> Any:
    """Classes are numbered in their order, so that of two, the positive one is 1."""
    if not CLASSES:
        return as_numbers(cells)
    places = {meaning(name): place for place, name in enumerate(CLASSES)}
    known = [places.get(meaning(cell)) for cell in cells]
    are_chances = METRIC in OF_CHANCES and set(map(meaning, cells)) <= {0, 1}
    chance = f"the chance of {CLASSES[-1]}"
    if None not in known and not are_chances:
        guesses = np.array(known)
    elif METRIC in ("auc", "average_precision"):  # only their order counts
        guesses = as_numbers(cells, wanted=chance)
    elif len(CLASSES) == 2 and METRIC in OF_CHANCES:
        guesses = as_numbers(cells, 0, 1, chance)
    elif len(CLASSES) == 2 and isinstance(meaning(cells[0]), float):
        guesses = (
            as_numbers(cells, 0, 1, f"{CLASSES[0]}, {CLASSES[1]} or {chance}") >= 0.5
        ).astype(int)
    else:
        row = known.index(None)
        sys.exit(
            f"The prediction for row {row + 1} is {cells[row][:40]!r}, and not one of {', '.join(CLASSES[:20])}."
        )
    return np.clip(guesses, SUREST, 1 - SUREST) if METRIC == "log_loss" else guesses


def by_unit(score: float, truth: Any, guesses: Any, units: Any) -> dict[str, float]:
    """A unit is a row, or a block of them. A block gets its jackknife pseudo-value: the metric plus its pull on it."""
    names = list(dict.fromkeys(units))
    if METRIC in BY_ROW and len(names) == len(units):
        values = BY_ROW[METRIC](truth, guesses)
    else:
        without = np.array(
            [SCORERS[METRIC](truth[units != name], guesses[units != name]) for name in names]
        )
        values = score + (len(names) - 1) * (without.mean() - without)
    return {str(name): float(f"{value:.10g}") for name, value in zip(names, map(float, values))}  # noqa: B905


def main(labels_file: str, predictions_file: str) -> None:
    warnings.simplefilter("ignore")  # of a class that is never predicted, once for each block
    labels, units = zip(*read(labels_file)[1:])  # noqa: B905
    places = {name: place for place, name in enumerate(CLASSES)}
    truth = np.array([places[label] if CLASSES else float(label) for label in labels])
    guesses = as_guesses(read_predictions(predictions_file, len(labels)))
    score = float(SCORERS[METRIC](truth, guesses))
    print(
        json.dumps(
            {
                METRIC: score,
                "per_example": by_unit(score, truth, guesses, np.array(units, dtype=int)),
            }
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
