"""Works out whether a table's target is a number or a class, and which metric suits it."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arbor.bench.table.cells import MISSING, Cells, Table, count_runs, matches, to_numbers
from arbor.errors import UsageError
from arbor.text import did_you_mean, one_line

_CLASS_METRICS = ("accuracy", "balanced_accuracy", "f1", "f1_macro", "mcc")
# These are for two classes, and take the probability of the positive one.
_PROBABILITY_METRICS = ("auc", "average_precision", "log_loss", "brier")
_REGRESSION_METRICS = ("rmse", "mae", "mse", "r2")
METRICS = (*_CLASS_METRICS, *_PROBABILITY_METRICS, *_REGRESSION_METRICS)
MEANS_OVER_ROWS = ("accuracy", "log_loss", "brier", "mae", "mse")
_ONE_SIDED_METRICS = ("f1", "average_precision")  # they depend on which class is positive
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
_YES_OR_NO = r"(?i)yes|no|y|n|true|false|t|f"


@dataclass(frozen=True)
class Target:
    """The column to predict, and the metric that scores the predictions."""

    name: str
    labels: NDArray[Any]  # each row's number, or the place of its class in `classes`
    metric: str
    classes: list[str]  # empty for a number. Of two classes, a predicted chance is the last one's
    positive: str | None = None  # of two classes, the one that f1 and average_precision are about

    @property
    def direction(self) -> str:
        return "minimize" if self.metric in _MINIMIZED else "maximize"

    @property
    def prediction(self) -> str:
        """Describe what the model must write for a row."""
        if not self.classes:
            return "a number"
        if self.metric in _PROBABILITY_METRICS:
            description = f"the chance that {self.name} is {self.classes[-1]}"
        else:
            description = f"one of the classes {_list_classes(self.classes)}"
            if self.positive:
                description += f", or the chance of {self.classes[-1]}"
        if self.positive and self.metric in _ONE_SIDED_METRICS:
            description += f" ({self.positive} is the positive class)"
        return description


def remove_unlabelled_rows(table: Table, name: str) -> None:
    """Leave out the rows whose target is missing, however that is written."""
    cells = table.columns[name]
    is_missing = matches(cells, MISSING)
    if matches(cells, r"\+").any():
        is_missing &= ~matches(cells, "-")
    if not is_missing.any():
        return
    _check_missing_is_no_class(table, name, cells.filter(~is_missing))
    spellings = [cell or "empty" for cell in pc.unique(cells.filter(is_missing)).to_pylist()]
    table.remarks.append(
        f"Left out for having no {name} ({_list_classes(spellings)}): {is_missing.sum():,}."
    )
    table.keep_rows(~is_missing)


def _check_missing_is_no_class(table: Table, name: str, present: Cells) -> None:
    """Refuse None beside Mild and Severe, or NA beside EU, where either may be a class."""
    if matches(present, _YES_OR_NO).all() or matches(present, _FORMATTED_NUMBER).any():
        return
    doubtful = "(?i)none|unknown"
    if matches(present, "[A-Z]{2,4}").all():
        doubtful += "|(?-i:NA)"
    is_doubtful = matches(table.columns[name], doubtful)
    if is_doubtful.any():
        raise UsageError(
            f"{table.first_of(name, is_doubtful)} could be a class or a missing label. "
            "Empty such cells if the label is missing, or give the class another name."
        )


def read_target(table: Table, name: str, metric: str | None, positive: str | None) -> Target:
    """Return the target in this column. Without a metric, its values decide what kind it is.

    The column's classes are given one spelling each.
    """
    if metric:
        metric = _canonical_metric(metric)
    cells = table.columns[name]
    if pc.all(pc.equal(cells, cells[0])).as_py():
        raise UsageError(
            f"The column {name!r} has fewer than two different values, "
            "so there is nothing to predict."
        )

    numbers = to_numbers(cells)
    is_word = np.isnan(numbers)
    if metric:
        is_regression = metric in _REGRESSION_METRICS
    elif is_word.any():
        is_regression = _are_formatted_amounts(cells)
    else:
        is_regression = not _are_class_numbers(numbers)
    if not is_regression:
        numbers_or_none = None if is_word.any() else numbers
        return _read_classes(table, name, numbers_or_none, metric or "accuracy", positive)

    if is_word.any():
        raise UsageError(
            f"{table.first_of(name, is_word)} is no plain number. "
            "Write numbers as in 1234.5, and leave an unknown one empty."
        )
    if positive:
        raise UsageError(f"--positive is for two classes, and {name!r} is read as a number.")
    return Target(name, numbers, metric or "rmse", classes=[])


def _read_classes(
    table: Table, name: str, numbers: NDArray[np.float64] | None, metric: str, positive: str | None
) -> Target:
    encoded = table.columns[name].dictionary_encode()
    _check_class_count(name, len(encoded.dictionary), len(table))
    spellings = encoded.dictionary.to_pylist()
    if numbers is None:
        names = spellings
        classes = sorted(names, key=str.casefold)
    else:
        # 1 and 1.0 are one class.
        first_spellings = {float(spelling): spelling for spelling in reversed(spellings)}
        names = [first_spellings[float(spelling)] for spelling in spellings]
        classes = sorted(set(names), key=float)
    _check_class_count(name, len(classes), len(table))
    _check_spellings(name, classes)
    _check_two_classes(name, classes, metric, positive)
    if names != spellings:
        table.columns[name] = pa.array(names, pa.string()).take(encoded.indices)

    if positive:
        positive = _find_class(classes, positive)
        classes.sort(key=lambda it: it == positive)
    elif len(classes) == 2:
        is_first_rarer = 2 * pc.sum(pc.equal(table.columns[name], classes[0])).as_py() < len(table)
        positive = classes[0] if is_first_rarer else classes[1]
        # Nobody writes the chance of 0 or of no, however rare that is.
        if numbers is None and not re.fullmatch(_YES_OR_NO, positive):
            classes.sort(key=lambda it: it == positive)
    places = {class_name: place for place, class_name in enumerate(classes)}
    place_type = np.min_scalar_type(len(classes))
    labels = np.array([places[it] for it in names], dtype=place_type)[encoded.indices.to_numpy()]
    return Target(name, labels, metric, classes, positive)


def _canonical_metric(metric: str) -> str:
    """Return our name for a metric, which may be given as scikit-learn and others spell it."""
    name = re.sub(r"[- ]", "_", metric.strip().lower())
    name = name.removeprefix("neg_").removesuffix("_score")
    name = _METRIC_ALIASES.get(name, name)
    if name not in METRICS:
        raise UsageError(f"There is no metric {metric!r}. {did_you_mean(name, METRICS)}")
    return name


def _are_class_numbers(numbers: NDArray[np.float64]) -> bool:
    distinct = count_runs(np.sort(numbers))
    if distinct <= 2:
        return True
    return distinct <= _MAX_NUMBERED_CLASSES and not (numbers % 1).any()


def _are_formatted_amounts(cells: Cells) -> bool:
    share = float(matches(cells, _FORMATTED_NUMBER).mean())
    return share > _MOSTLY and len(pc.unique(cells)) > _MAX_NUMBERED_CLASSES


def _check_class_count(column: str, count: int, row_count: int) -> None:
    if not 2 <= count <= row_count / 2:
        raise UsageError(
            f"The column {column!r} has {count:,} different values in {row_count:,} rows, "
            "which can't be learned as classes. For a number, add --metric rmse."
        )


def _check_spellings(column: str, classes: list[str]) -> None:
    for folded, count in Counter(map(str.casefold, classes)).items():
        if count > 1:
            spellings = " and ".join(repr(name) for name in classes if name.casefold() == folded)
            raise UsageError(
                f"The column {column!r} has both {spellings}. Spell each class one way."
            )


def _check_two_classes(column: str, classes: list[str], metric: str, positive: str | None) -> None:
    """Refuse more than two classes where the metric or --positive needs two."""
    if len(classes) > 2 and (positive or metric in _PROBABILITY_METRICS):
        option = "--positive" if positive else metric
        raise UsageError(
            f"{option} is for two classes, and {column!r} has {len(classes)}: "
            f"{_list_classes(classes)}. Try --metric f1_macro."
        )


def _find_class(classes: list[str], positive: str) -> str:
    for name in classes:
        if name.casefold() == positive.casefold():
            return name
    raise UsageError(f"--positive {positive} is none of the classes: {_list_classes(classes)}.")


def _list_classes(classes: list[str]) -> str:
    return one_line(", ".join(classes), 200)
