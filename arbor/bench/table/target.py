"""What is to be predicted, and the metric that suits it."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from arbor.bench.table.reading import MISSING
from arbor.errors import UsageError
from arbor.text import did_you_mean, one_line

_FOR_NUMBERS = ("rmse", "mae", "mse", "r2")
_FOR_TWO_CLASSES = (
    "auc",
    "average_precision",
    "log_loss",
    "brier",
)  # these take the chance of the positive class
METRICS = (
    "accuracy",
    "balanced_accuracy",
    "f1",
    "f1_macro",
    "mcc",
    *_FOR_TWO_CLASSES,
    *_FOR_NUMBERS,
)
MEANS = ("accuracy", "log_loss", "brier", "mae", "mse")
_MINIMIZED = ("log_loss", "brier", "rmse", "mae", "mse")
_OTHER_NAMES = {
    **dict.fromkeys(["roc_auc", "auroc", "auc_roc"], "auc"),
    **dict.fromkeys(["ap", "pr_auc", "auprc"], "average_precision"),
    **{
        "acc": "accuracy",
        "logloss": "log_loss",
        "macro_f1": "f1_macro",
        "matthews_corrcoef": "mcc",
    },
    **{
        "root_mean_squared_error": "rmse",
        "mean_absolute_error": "mae",
        "mean_squared_error": "mse",
    },
}
_MOST_NUMBERED_CLASSES = 20  # more whole numbers than this are taken for amounts
_NUMBER_LIKE = r"\W{0,2}\d[\d\s.,']*\W{0,2}"


@dataclass(frozen=True)
class Target:
    name: str
    values: "pd.Series[str]"  # of the rows that have one
    metric: str
    classes: list[str]  # none for a number. Of two, the positive one is last

    @property
    def direction(self) -> str:
        return "minimize" if self.metric in _MINIMIZED else "maximize"

    @property
    def prediction(self) -> str:
        """What the model must write for a row."""
        if not self.classes:
            return "a number"
        if self.metric in _FOR_TWO_CLASSES:
            return f"the chance that {self.name} is {self.classes[-1]}"
        positive = (
            f" ({self.classes[-1]} is the positive one)"
            if (self.metric, len(self.classes)) == ("f1", 2)
            else ""
        )
        return f"one of the classes {one_line(', '.join(self.classes), 200)}{positive}"


def read_target(cells: "pd.Series[str]", metric: str | None, positive: str | None) -> Target:
    name, metric = str(cells.name), metric and _known(metric)
    present = cells[~cells.str.fullmatch(MISSING)]
    numbers = pd.to_numeric(present, errors="coerce").astype(float)
    is_number = np.isfinite(numbers)
    if present.empty or cells.nunique() < 2:
        raise UsageError(
            f"The column {name!r} has fewer than two different values, so there is nothing to predict."
        )
    looks_numeric = (
        present.str.fullmatch(_NUMBER_LIKE).mean() > 0.9
        and present.nunique() > _MOST_NUMBERED_CLASSES
    )
    if not is_number.all() and (metric in _FOR_NUMBERS if metric else looks_numeric):
        odd = present[~is_number]
        raise UsageError(
            f"Line {odd.index[0]}: {one_line(odd.iloc[0], 40)!r} in {name!r} is no plain number. "
            "Write numbers as in 1234.5, and leave an unknown one empty."
        )
    has_few_values = numbers.nunique() <= 2 or (
        numbers.nunique() <= _MOST_NUMBERED_CLASSES and not (numbers % 1).any()
    )
    if metric in _FOR_NUMBERS or (is_number.all() and not has_few_values and not metric):
        return Target(name, present, metric or "rmse", [])
    if is_number.all():  # 1 and 1.0 are one class
        values = present.groupby(numbers).transform("first")
        classes = sorted(set(values), key=float)
    else:  # here, None or NA may well be a class
        values = cells[cells != ""]
        classes = sorted(set(values), key=str.casefold)
    return _with_classes(Target(name, values, metric or "accuracy", classes), positive)


def _known(metric: str) -> str:
    name = re.sub(r"[- ]", "_", metric.strip().lower()).removeprefix("neg_").removesuffix("_score")
    if (name := _OTHER_NAMES.get(name, name)) not in METRICS:
        raise UsageError(f"There is no metric {metric!r}. {did_you_mean(name, METRICS)}")
    return name


def _with_classes(target: Target, positive: str | None) -> Target:
    classes, name = target.classes, target.name
    listed = one_line(", ".join(classes), 200)
    if twice := [it for it, count in Counter(map(str.casefold, classes)).items() if count > 1]:
        spellings = " and ".join(repr(it) for it in classes if it.casefold() == twice[0])
        raise UsageError(f"The column {name!r} has both {spellings}. Spell each class one way.")
    if not 2 <= len(classes) <= len(target.values) / 2:
        raise UsageError(
            f"The column {name!r} has {len(classes):,} different values in {len(target.values):,} rows, "
            "which can't be learned as classes. For a number, add --metric rmse."
        )
    if len(classes) > 2 and (target.metric in _FOR_TWO_CLASSES or positive):
        wanted = "--positive" if positive else target.metric
        raise UsageError(
            f"{wanted} is for two classes, and {name!r} has {len(classes)}: {listed}. Try --metric f1_macro."
        )
    if positive and positive.casefold() not in map(str.casefold, classes):
        raise UsageError(f"--positive {positive} is none of the classes: {listed}.")
    classes.sort(key=lambda it: it.casefold() == (positive or "").casefold())
    return target
