"""Works out whether a table's target is a number or a class, and which metric suits it."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from arbor.bench.table.reading import MISSING
from arbor.errors import UsageError
from arbor.text import did_you_mean, one_line

_CLASS_METRICS = ("accuracy", "balanced_accuracy", "f1", "f1_macro", "mcc")
# These are for two classes, and take the probability of the positive one.
_PROBABILITY_METRICS = ("auc", "average_precision", "log_loss", "brier")
_REGRESSION_METRICS = ("rmse", "mae", "mse", "r2")
METRICS = (*_CLASS_METRICS, *_PROBABILITY_METRICS, *_REGRESSION_METRICS)
MEANS_OVER_ROWS = ("accuracy", "log_loss", "brier", "mae", "mse")
_MINIMIZED = ("log_loss", "brier", "rmse", "mae", "mse")
_METRIC_ALIASES = {
    "roc_auc": "auc",
    "auroc": "auc",
    "auc_roc": "auc",
    "ap": "average_precision",
    "pr_auc": "average_precision",
    "auprc": "average_precision",
    "acc": "accuracy",
    "logloss": "log_loss",
    "macro_f1": "f1_macro",
    "matthews_corrcoef": "mcc",
    "root_mean_squared_error": "rmse",
    "mean_absolute_error": "mae",
    "mean_squared_error": "mse",
}

_MAX_NUMBERED_CLASSES = 20  # more whole numbers than this are taken for amounts
_FORMATTED_NUMBER = r"\W{0,2}\d[\d\s.,']*\W{0,2}"  # such as $1,200 or 5 %
_MOSTLY = 0.9  # of the rows


@dataclass(frozen=True)
class Target:
    """The column to predict, and the metric that scores the predictions."""

    name: str
    values: "pd.Series[str]"  # of the rows that have one
    metric: str
    classes: list[str]  # empty for a number. Of two classes, the positive one is last

    @property
    def direction(self) -> str:
        return "minimize" if self.metric in _MINIMIZED else "maximize"

    @property
    def prediction(self) -> str:
        """Describe what the model must write for a row."""
        if not self.classes:
            return "a number"
        positive = self.classes[-1]
        if self.metric in _PROBABILITY_METRICS:
            return f"the chance that {self.name} is {positive}"
        description = f"one of the classes {_list_classes(self.classes)}"
        if self.metric == "f1" and len(self.classes) == 2:
            description += f" ({positive} is the positive one)"
        return description


def read_target(cells: "pd.Series[str]", metric: str | None, positive: str | None) -> Target:
    """Return the target in this column. Without a metric, its values decide what kind it is."""
    name = str(cells.name)
    if metric:
        metric = _canonical_metric(metric)
    present = cells[~cells.str.fullmatch(MISSING)]
    if present.empty or cells.nunique() < 2:
        raise UsageError(
            f"The column {name!r} has fewer than two different values, "
            "so there is nothing to predict."
        )

    numbers = pd.to_numeric(present, errors="coerce").astype(float)
    non_numbers = present[~np.isfinite(numbers)]
    if metric:
        is_regression = metric in _REGRESSION_METRICS
    elif non_numbers.empty:
        is_regression = not _are_class_numbers(numbers)
    else:
        is_regression = _are_formatted_amounts(present)

    if is_regression:
        if not non_numbers.empty:
            shown = one_line(non_numbers.iloc[0], 40)
            raise UsageError(
                f"Line {non_numbers.index[0]}: {shown!r} in {name!r} is no plain number. "
                "Write numbers as in 1234.5, and leave an unknown one empty."
            )
        return Target(name, present, metric or "rmse", classes=[])

    if non_numbers.empty:
        # 1 and 1.0 are one class.
        values = present.groupby(numbers).transform("first")
        classes = sorted(set(values), key=float)
    else:
        # Among words, None or NA may well be a class.
        values = cells[cells != ""]
        classes = sorted(set(values), key=str.casefold)
    metric = metric or "accuracy"
    _check_classes(name, classes, len(values))
    _check_two_classes(name, classes, metric, positive)
    if positive:
        classes = _with_positive_last(classes, positive)
    return Target(name, values, metric, classes)


def _canonical_metric(metric: str) -> str:
    """Return our name for a metric, which may be given as scikit-learn and others spell it."""
    name = re.sub(r"[- ]", "_", metric.strip().lower())
    name = name.removeprefix("neg_").removesuffix("_score")
    name = _METRIC_ALIASES.get(name, name)
    if name not in METRICS:
        raise UsageError(f"There is no metric {metric!r}. {did_you_mean(name, METRICS)}")
    return name


def _are_class_numbers(numbers: "pd.Series[float]") -> bool:
    if numbers.nunique() <= 2:
        return True
    are_whole = not (numbers % 1).any()
    return are_whole and numbers.nunique() <= _MAX_NUMBERED_CLASSES


def _are_formatted_amounts(cells: "pd.Series[str]") -> bool:
    share = float(cells.str.fullmatch(_FORMATTED_NUMBER).mean())
    return share > _MOSTLY and cells.nunique() > _MAX_NUMBERED_CLASSES


def _check_classes(column: str, classes: list[str], row_count: int) -> None:
    for folded, count in Counter(map(str.casefold, classes)).items():
        if count > 1:
            spellings = " and ".join(repr(name) for name in classes if name.casefold() == folded)
            raise UsageError(
                f"The column {column!r} has both {spellings}. Spell each class one way."
            )
    if not 2 <= len(classes) <= row_count / 2:
        raise UsageError(
            f"The column {column!r} has {len(classes):,} different values in {row_count:,} rows, "
            "which can't be learned as classes. For a number, add --metric rmse."
        )


def _check_two_classes(column: str, classes: list[str], metric: str, positive: str | None) -> None:
    """Refuse more than two classes where the metric or --positive needs two."""
    if len(classes) > 2 and (positive or metric in _PROBABILITY_METRICS):
        option = "--positive" if positive else metric
        raise UsageError(
            f"{option} is for two classes, and {column!r} has {len(classes)}: "
            f"{_list_classes(classes)}. Try --metric f1_macro."
        )


def _with_positive_last(classes: list[str], positive: str) -> list[str]:
    if positive.casefold() not in map(str.casefold, classes):
        raise UsageError(f"--positive {positive} is none of the classes: {_list_classes(classes)}.")
    return sorted(classes, key=lambda name: name.casefold() == positive.casefold())


def _list_classes(classes: list[str]) -> str:
    return one_line(", ".join(classes), 200)
