"""Arbor improves a repository against a metric: the model proposes, and code decides."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from arbor.api.records import Experiment, Outcome, Recipe, Result, Run
    from arbor.api.study import Study, open_study, reopen_study
    from arbor.api.work import Work
    from arbor.config import Config
    from arbor.errors import ArborError, NeedsPerson, UsageError

__all__ = [
    "ArborError",
    "Config",
    "Experiment",
    "NeedsPerson",
    "Outcome",
    "Recipe",
    "Result",
    "Run",
    "Study",
    "UsageError",
    "Work",
    "open_study",
    "reopen_study",
]

_NAMES_BY_MODULE = {
    "arbor.api.records": ["Experiment", "Outcome", "Recipe", "Result", "Run"],
    "arbor.api.study": ["Study", "open_study", "reopen_study"],
    "arbor.api.work": ["Work"],
    "arbor.config": ["Config"],
    "arbor.errors": ["ArborError", "NeedsPerson", "UsageError"],
}


def __getattr__(name: str) -> object:
    """Import a name on first use, since every command and every DVC worker imports this package."""
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'arbor' has no attribute {name!r}")
