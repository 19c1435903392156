"""What may be said of one commit against another. Only a `Claim` says "proven"."""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal

from pydantic import computed_field

from arbor.config import Task
from arbor.gate.intervals import gain_interval
from arbor.gate.rule import Sample
from arbor.gate.statistics import mean, scores, varies
from arbor.tree import Objective, Record, Split, Verdict

Standing = Literal["proven", "unproven", "unconfirmed", "worse"]


class Figure(Record):
    """The mean of a further objective, or of a guard, on each side."""

    name: str
    before: float
    after: float


class Claim(Record):
    split: Split
    metric: str
    direction: str
    before: float
    after: float
    gain: float  # positive is better in either direction
    interval: tuple[float, float] | None  # the gain's confidence interval, if noise is known
    runs: tuple[int, int]
    verdicts: list[Verdict]  # one for each step from the first commit to the second
    is_exact: bool  # the metric is no sample, so any gain is real
    is_confirmation: bool = False  # the gain comes from data that no verdict has used
    is_noisy: bool = False  # its runs vary
    others: list[Figure] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def standing(self) -> Standing:
        # A win in a further objective may leave the main metric level, or a little behind.
        if not any(verdict.objective for verdict in self.verdicts):
            if self.gain < 0:
                return "worse"
            may_be_nothing = self.interval is not None and self.interval[0] <= 0
            if self.gain == 0 or (self.is_confirmation and may_be_nothing):
                return "unconfirmed"
        if self.verdicts and all(map(self._is_beyond_noise, self.verdicts)):
            return "proven"
        return "unproven"

    def _is_beyond_noise(self, verdict: Verdict) -> bool:
        return verdict.merge and (self.is_exact or verdict.interval is not None)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def is_proven(self) -> bool:
        return self.standing == "proven"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def reason(self) -> str:
        return " ".join(verdict.reason for verdict in self.verdicts)

    @property
    def percent(self) -> float | None:
        return 100 * self.gain / abs(self.before) if self.before else None


def make_claim(
    task: Task,
    objective: Objective,
    split: Split,
    before: Sequence[Sample],
    after: Sequence[Sample],
    verdict: Verdict | None = None,
) -> Claim:
    """Return the claim that two commits' runs support. Without a verdict, nothing is proven."""
    estimate = gain_interval(objective, before, after)
    interval = estimate.interval
    if verdict and verdict.interval and not verdict.objective:
        interval = verdict.interval
    return Claim(
        split=split,
        metric=objective.metric,
        direction=objective.direction,
        before=mean(before),
        after=mean(after),
        gain=estimate.gain,
        interval=interval,
        runs=(len(before), len(after)),
        verdicts=[verdict] if verdict else [],
        is_exact=task.metric.exact,
        is_noisy=varies(scores(before)) or varies(scores(after)),
        others=_figures(task, before, after),
    )


def _figures(task: Task, before: Sequence[Sample], after: Sequence[Sample]) -> list[Figure]:
    figures = []
    for name in {**task.objectives, **task.guards}:
        if all(name in run.metrics for run in [*before, *after]):
            mean_before = fmean(run.metrics[name] for run in before)
            mean_after = fmean(run.metrics[name] for run in after)
            figures.append(Figure(name=name, before=mean_before, after=mean_after))
    return figures
