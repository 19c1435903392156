"""Asks Optuna which values to try next, and which of them mattered."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from arbor.agents.tuning.ranges import Range

if TYPE_CHECKING:
    from optuna import Study
    from optuna.distributions import BaseDistribution

Point = Mapping[str, float]  # a number, or the index of a choice, for each name
History = Sequence[tuple[Point, float]]  # with how good each point was; higher is better
Distributions = dict[str, "BaseDistribution"]


def distribution_of(wanted: Range) -> "BaseDistribution":
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if wanted.choices:
        return CategoricalDistribution(range(len(wanted.choices)))
    if wanted.is_whole:
        return IntDistribution(int(wanted.low), int(wanted.high), log=wanted.is_log)
    return FloatDistribution(wanted.low, wanted.high, log=wanted.is_log)


def draw_points(
    distributions: Distributions, history: History, seed: int, count: int
) -> Iterator[Point]:
    """Draw from a tree-structured Parzen estimator of the history, or at random without one."""
    study = _study(distributions, history, seed)
    for _ in range(count):
        yield study.ask(distributions).params


def importances(distributions: Distributions, history: History) -> dict[str, float]:
    """Return each name's share in what sets the best points apart, by PED-ANOVA."""
    from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

    study = _study(distributions, history, seed=0)
    with warnings.catch_warnings(action="ignore"):  # Optuna 4 calls it experimental
        return get_param_importances(study, evaluator=PedAnovaImportanceEvaluator())


def _study(distributions: Distributions, history: History, seed: int) -> "Study":
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=1, seed=seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for point, value in history:
        trial = optuna.create_trial(params=dict(point), distributions=distributions, value=value)
        study.add_trial(trial)
    return study
