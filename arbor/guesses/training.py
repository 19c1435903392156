"""Guesses whether the evaluation's script is also the code to improve."""

import re
from collections.abc import Iterable, Set

_TRAINING_CALL = re.compile(
    r"\.(fit|fit_transform|partial_fit|backward)\(|\b(trainer|xgb|lgb|lightgbm|xgboost)\.train\(",
    re.IGNORECASE,
)
_NAMED_FOR_TRAINING = re.compile(r"(.*/)?(train|finetune|fit)[\w-]*\.\w+")


def trains(script: str, text: str) -> bool:
    """Guess whether a script trains a model, from its path and from the calls in its text.

    `task.editable` overrides it, and so does naming the script in `task.protected`.
    """
    return bool(_NAMED_FOR_TRAINING.fullmatch(script) or _TRAINING_CALL.search(text))


def names_in(texts: Iterable[str]) -> set[str]:
    """Return each word of some commands and scripts that could name a file or a folder."""
    return set(re.findall(r"[\w-]+", " ".join(texts)))


def may_hold_settings(path: str, names: Set[str]) -> bool:
    """Guess whether a script takes settings from a file, from the `names_in` it and its command.

    It does if it names the file or a folder above it. `task.editable` overrides it.
    """
    stems = {part.partition(".")[0] for part in path.split("/")}
    return path.endswith("params.yaml") or not stems.isdisjoint(names)
