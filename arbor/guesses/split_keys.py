"""Guesses which of a project's parameters choose what is scored."""

import re
from collections.abc import Iterable, Mapping

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# A key with one of these words is about the data that is scored, unless it is plainly harmless.
_SCORED_DATA = {"test", "testing", "val", "valid", "validation", "holdout", "heldout", "backtest"}
_HARMLESS = {
    *("batch", "batchsize", "bs", "workers", "device", "interval", "every", "freq", "frequency"),
    *("log", "verbose", "patience", "tta", "augment", "augmentation", "transform", "transforms"),
    *("threshold", "beam", "beams", "temperature", "crop", "resize"),
}
# A key with one of these words chooses data, if another word says that it is for scoring.
_MAY_BE_SCORED = {"eval", "evaluate", "evaluation", "dev", "split"}
_CHOOSES_ROWS = {
    *("range", "date", "dates", "start", "end", "cutoff", "year", "years", "month", "months"),
    *("days", "period", "ids", "indices", "rows", "samples", "examples", "subset", "limit"),
    *("split", "size", "ratio", "frac", "fraction", "seed", "fold", "folds"),
}
_WHOLE_NAMES = {"split", "splits", "n_splits", "fold", "folds", "n_folds", "num_folds", "kfold"}
_SPLIT_VALUE = re.compile(r"\d|train|test|val|dev")  # and not a tree's way to split, such as gini


def usual_params_files(suffixes: Iterable[str]) -> list[str]:
    """Guess the names of the files that hold a project's parameters, with each of the suffixes.

    `task.params_file` adds one, and `task.editable` opens every key of one.
    """
    return [stem + suffix for suffix in suffixes for stem in ("params", "config")]


def split_keys(values: Mapping[str, str]) -> list[str]:
    """Guess which keys choose what is scored, such as `prepare.split` or `test_dates_range`.

    The seeds beside them are added, and so is a key's twin for training, which could be moved
    over the test data. `values` is a params file's text by dotted key. The guess is added to
    `task.protected`. `task.space` opens a key, and `task.editable` a whole file.
    """
    keys = []
    for key, value in values.items():
        if not _chooses_what_is_scored(key, value):
            continue
        section = key.rpartition(".")[0]
        related = [key, f"{section}.seed", f"{section}.random_state"]
        if _words(key) & _CHOOSES_ROWS:
            related.append(re.sub(r"test|valid(ation)?|val(?![a-z])", "train", key))
        keys += [name for name in related if name in values]
    return list(dict.fromkeys(keys))


def _chooses_what_is_scored(key: str, value: str) -> bool:
    name = key.rpartition(".")[2]
    if name.lower() in _WHOLE_NAMES:
        return bool(_SPLIT_VALUE.search(value))
    words = _words(key)
    if words & _HARMLESS:
        return False
    if words & _SCORED_DATA:
        return True
    if "min" in words:  # as in a tree's min_samples_split
        return False
    return any(words & (_CHOOSES_ROWS - {word}) for word in words & _MAY_BE_SCORED)


def _words(key: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(key.replace("held_out", "heldout"))}
