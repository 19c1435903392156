"""What may be said of one commit against another. Only a `Claim` says "proven"."""

from collections.abc import Sequence
from typing import Literal

from pydantic import computed_field

from arbor.config import Task
from arbor.config.schema.task import in_units
from arbor.gate import conditions
from arbor.gate.conditions import Circumstances, Gap
from arbor.gate.guards import Guards
from arbor.gate.intervals import gain_interval
from arbor.gate.reuse import describe_asks, describe_final_looks, final_widening
from arbor.gate.rule import Sample, metric_samples
from arbor.gate.statistics import is_close, mean, scores, varies
from arbor.tree import Objective, Record, Split, Verdict
from arbor.tree.memory import Reuse

Standing = Literal["proven", "unproven", "unconfirmed", "worse"]
Interval = tuple[float, float]

_ONE_TRAINING = (
    "The score doesn't follow $ARBOR_SEED, so if training has a seed of its own, "
    "the claim is about this trained model, and not about the method."
)


class Figure(Record):
    """The mean of a further objective, or of a guard, on each side."""

    name: str
    before: float
    after: float
    gain: float | None = None  # of an objective; positive is better in either direction
    interval: Interval | None = None


class Claim(Record):
    """A gain is unproven until each condition of a proof is shown to hold."""

    split: Split
    metric: str
    direction: str
    before: float
    after: float
    gain: float  # positive is better in either direction
    interval: Interval | None  # the gain's confidence interval, if all its noise is known
    runs: tuple[int, int]
    verdicts: list[Verdict]  # one for each step from the first commit to the second
    is_exact: bool  # the metric is no sample, so any gain is real
    gaps: list[Gap]  # the conditions that are missing, apart from what these runs contradict
    is_confirmation: bool = False  # the gain comes from data that no verdict has used
    is_noisy: bool = False  # its runs vary
    is_about_one_training: bool = False  # no run has changed the training's seed
    tolerance: float = 0  # what the main metric may lose for a gain in another objective
    others: list[Figure] = []
    broken_guards: list[str] = []  # by the runs that came after the verdicts
    reuse: Reuse = Reuse()  # of its data by earlier studies, where the verdicts allowed for that

    @property
    def won(self) -> list[Figure]:
        """Return the further objectives that a verdict was won in, and that are still ahead."""
        names = {verdict.objective for verdict in self.verdicts if verdict.merge}
        return [other for other in self.others if other.name in names and (other.gain or 0) > 0]

    @property
    def has_won_in_main(self) -> bool:
        """Return whether a verdict was about the main metric, and that is still ahead."""
        return self.gain > 0 and any(not verdict.objective for verdict in self.verdicts)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def standing(self) -> Standing:
        if self.gain < 0 and not (self.won and self._is_loss_tolerated):
            return "worse"
        gains = [(other.gain or 0, other.interval) for other in self.won]
        if not self.verdicts or any(not verdict.objective for verdict in self.verdicts):
            gains.append((self.gain, self.interval))
        if self.broken_guards or not any(self._shows_a_gain(*gain) for gain in gains):
            return "unconfirmed"
        if any(gap.condition == "uncontradicted" for gap in self.gaps):  # as its study found
            return "unconfirmed"
        has_passed = bool(self.verdicts) and all(verdict.merge for verdict in self.verdicts)
        return "proven" if has_passed and not self.gaps else "unproven"

    @property
    def _is_loss_tolerated(self) -> bool:
        least_loss = -self.interval[1] if self.interval else -self.gain
        return least_loss <= self.tolerance or is_close(least_loss, self.tolerance)

    def _shows_a_gain(self, gain: float, interval: Interval | None) -> bool:
        if self.is_confirmation and interval:
            return gain > (gain - interval[0]) * final_widening(self.reuse)
        return gain > 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def is_proven(self) -> bool:
        return self.standing == "proven"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def reason(self) -> str:
        return " ".join(verdict.reason for verdict in self.verdicts)

    @property
    def missing(self) -> list[Gap]:
        """Return each condition that is not shown to hold, with the one to mend first in front."""
        has_passed = any(verdict.merge for verdict in self.verdicts)
        is_named = any(gap.condition == "uncontradicted" for gap in self.gaps)
        if is_named or not has_passed or self.standing not in ("worse", "unconfirmed"):
            return self.gaps
        return [self._contradiction(), *self.gaps]

    def _contradiction(self) -> Gap:
        runs = "the final split" if self.is_confirmation else f"later runs on {self.split}"
        if self.standing == "worse":
            problem = f"It passed the gate, but is behind the baseline in {runs}."
            cure = "Don't merge it; `arbor diff` shows what suits only the data that chose it."
        elif self.broken_guards:
            problem = f"It passed the gate, but with its later runs, {self.broken_guards[0]}."
            cure = "Decide whether that is acceptable before you merge it."
        else:
            problem = f"It passed the gate, but no clear gain shows in {runs}."
            cure = "Score it on more data that had no part in choosing it."
        return Gap(condition="uncontradicted", problem=problem, cure=cure)

    @property
    def conclusion(self) -> str:
        """Say how far the gain is proven, and what is missing. Every view uses these words."""
        words = {
            "proven": "Proven.",
            "unproven": "Unproven.",
            "unconfirmed": "Unconfirmed.",
            "worse": "Worse.",
        }
        sentences = [words[self.standing]]
        if self.is_proven and not self.has_won_in_main:
            sentences = [f"Proven for {' and '.join(figure.name for figure in self.won)}."]
        for gap in self.missing[:1]:
            # Where no gain shows, what else a proof would need is beside the point.
            if self.standing == "unproven" or gap.condition == "uncontradicted":
                sentences.append(str(gap))
        if self.is_proven and self.has_won_in_main and self.is_about_one_training:
            sentences.append(_ONE_TRAINING)
        if self.reuse.asks:
            sentences.append(f"{describe_asks(self.reuse)}, and the gate allowed for that.")
        if self.reuse.final_looks and self.is_confirmation and self.interval:
            sentences.append(describe_final_looks(self.reuse))
        return " ".join(sentences)

    @property
    def percent(self) -> float | None:
        return 100 * self.gain / abs(self.before) if self.before else None

    def with_gaps_of(self, study: "Claim | None") -> "Claim":
        """Return it with what a study's own claim lacks, which new runs can't mend."""
        if not study:
            return self
        present = {gap.condition for gap in study.missing}
        own = [gap for gap in self.gaps if gap.condition not in present]
        return self.model_copy(update={"gaps": [*study.missing, *own], "reuse": study.reuse})


def make_claim(
    circumstances: Circumstances,
    objective: Objective,
    split: Split,
    before: Sequence[Sample],
    after: Sequence[Sample],
    verdicts: Sequence[Verdict] = (),
    *,
    at_the_gate: tuple[Sequence[Sample], Sequence[Sample]] | None = None,
    earlier: Sequence[Sequence[float]] = (),
    selection_bias: float = 0,
) -> Claim:
    """Return the claim that two commits' runs support. Without a verdict, nothing is proven.

    `at_the_gate` are all their runs on the split of the verdicts, where `before` and `after` are
    others. `earlier` and `selection_bias` are for `gain_interval`.
    """
    task = circumstances.config.task
    gate_before, gate_after = at_the_gate or (before, after)
    gaps = conditions.gaps(circumstances, gate_before, gate_after, verdicts)
    estimate = gain_interval(objective, before, after, earlier, selection_bias)
    interval = estimate.interval
    if not at_the_gate and verdicts and verdicts[-1].interval and not verdicts[-1].objective:
        interval = verdicts[-1].interval
    if not conditions.knows_all_noise(circumstances, gate_before, gate_after):
        interval = None

    is_confirmation = at_the_gate is not None and split == "final"
    broken_guards = Guards(task, gate_before).broken(gate_after) if at_the_gate else []
    if is_confirmation:
        broken_guards += Guards(task, before).clearly_broken(after)
    is_noisy = varies(scores(before)) or varies(scores(after))
    has_luck = is_noisy or not task.metric.exact
    return Claim(
        split=split,
        metric=objective.metric,
        direction=objective.direction,
        before=mean(before),
        after=mean(after),
        gain=estimate.gain,
        interval=interval,
        runs=(len(before), len(after)),
        verdicts=list(verdicts),
        is_exact=task.metric.exact,
        gaps=gaps,
        is_confirmation=is_confirmation,
        is_noisy=is_noisy,
        is_about_one_training=conditions.is_about_one_training(circumstances, gate_after),
        tolerance=in_units(task.metric.tolerance, mean(before)),
        others=_figures(task, before, after),
        broken_guards=broken_guards,
        reuse=circumstances.reuse if has_luck and circumstances.rule == "noise" else Reuse(),
    )


def _figures(task: Task, before: Sequence[Sample], after: Sequence[Sample]) -> list[Figure]:
    figures = []
    for name in {**task.objectives, **task.guards}:
        if not all(name in run.metrics for run in [*before, *after]):
            continue
        values_before = metric_samples(name, before)
        values_after = metric_samples(name, after)
        figure = Figure(name=name, before=mean(values_before), after=mean(values_after))
        if name in task.objectives:
            estimate = gain_interval(Objective(task.objectives[name]), values_before, values_after)
            update = {"gain": estimate.gain, "interval": estimate.interval}
            figure = figure.model_copy(update=update)
        figures.append(figure)
    return figures
