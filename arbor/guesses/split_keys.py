"""Guesses which of a project's parameters choose what is held out."""

import re
from collections.abc import Iterable, Mapping

_SPLIT_KEY = re.compile(
    r"(.*\.)?(split|(split|test|val|valid|validation|holdout|train_test)"
    r"_(size|split|ratio|frac|fraction|seed))",
    re.IGNORECASE,
)
_SPLIT_VALUE = re.compile(r"\d|train|test|val|dev")  # and not a tree's way to split, such as gini


def usual_params_files(suffixes: Iterable[str]) -> list[str]:
    """Guess the names of the files that hold a project's parameters, with each of the suffixes.

    `task.params_file` adds one, and `task.editable` opens every key of one.
    """
    return [stem + suffix for suffix in suffixes for stem in ("params", "config")]


def split_keys(values: Mapping[str, str]) -> list[str]:
    """Guess which keys choose the split, such as `prepare.split`, and add the seeds beside them.

    `values` is a params file's text by dotted key. The guess is added to `task.protected`.
    `task.space` opens a key, and `task.editable` a whole file.
    """
    keys = []
    for key, value in values.items():
        if _SPLIT_KEY.fullmatch(key) and _SPLIT_VALUE.search(value):
            section = key.rpartition(".")[0]
            related = (key, f"{section}.seed", f"{section}.random_state")
            keys += [name for name in related if name in values]
    return keys
