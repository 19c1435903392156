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
    "NeedsPerson",
    "Study",
    "UsageError",
    "Work",
    "open_study",
    "reopen_study",
]
__all__ += ["Experiment", "Outcome", "Recipe", "Result", "Run"]  # the records of an experiment


def __getattr__(name: str) -> object:
    """Imports on first use, since every command and every DVC worker imports this package."""
    for home in ("errors", "config", "api.study", "api.records") if name in __all__ else ():
        if hasattr(module := import_module(f"arbor.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module 'arbor' has no attribute {name!r}")
