"""What a merge rule is given, what it may answer, and the guards that hold under every rule."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Protocol

from arbor.config import Guard
from arbor.text import number
from arbor.tree import Objective, Verdict


@dataclass(frozen=True)
class Sample:
    """The result of one run of an evaluation."""

    score: float
    examples: Mapping[str, float] | None = None  # the score of each example, by its id
    size: int | None = None  # the number of examples, where the score is a proportion of them
    metrics: Mapping[str, float | bool] = field(default_factory=dict)
    groups: Mapping[str, str] | None = None  # by id, for the examples that share their luck
    is_time: bool = False  # the score was reported as a time

    @property
    def has_sampling_error(self) -> bool:
        """Whether the score is known to come from a sample of examples."""
        return bool(self.examples or self.size)


def metric_samples(metric: str, runs: Sequence[Sample]) -> list[Sample]:
    """Return the runs that reported this metric, with it as their score."""
    return [Sample(float(run.metrics[metric])) for run in runs if metric in run.metrics]


@dataclass(frozen=True)
class Evidence:
    """The runs that a rule decides on: on the gate's split, and in the metric's own units.

    "Trunk" stands here for whichever commit the candidate must beat.
    """

    objective: Objective
    # The runs taken since that commit became trunk.
    trunk: Sequence[Sample]
    # The runs that got it merged, whose mean has selection bias. The baseline has none.
    trunk_won_with: Sequence[Sample] = ()
    candidate: Sequence[Sample] = ()
    # The scores of every other commit that was measured, in a list for each commit.
    earlier: Sequence[Sequence[float]] = ()
    # How many contests came before this one.
    judged: int = 0
    # This test's alpha, which is its chance of a false merge. None leaves it to the rule.
    risk: float | None = None
    # The selection bias: what choosing on these same examples is expected to add to the gain.
    selection_bias: float = 0
    # What a verdict's reason calls the commit to beat: trunk, or the tip.
    against: str = "trunk"
    # How many of the first runs in `trunk` were taken before the candidate's first.
    old_trunk_runs: int = 0
    # The scores may depend on a service, which can change after any number of equal runs.
    may_call_a_service: bool = False

    @property
    def reference_runs(self) -> Sequence[Sample]:
        """The runs that give trunk's mean: those without selection bias, if it has any."""
        return self.trunk or self.trunk_won_with

    @property
    def all_trunk_runs(self) -> list[Sample]:
        """Every run of trunk. Selection biases the mean of the winning runs, not their spread."""
        return [*self.trunk_won_with, *self.trunk]


# The side to measure once more. Only a guard asks for the baseline.
Repeat = Literal["candidate", "trunk", "baseline"]
Judge = Callable[[Evidence], Verdict | Repeat]


class Rule(Protocol):
    """A way to decide whether a candidate merges.

    A rule declares what it needs, so that the gate never has to ask which rule it is.
    """

    # Every run gets the study's seed, instead of one of its own.
    fixed_seed: ClassVar[bool] = False
    # A node must beat trunk on dev to reach the gate.
    screens_on_dev: ClassVar[bool] = True
    # Where the gate's split is dev, a node's first run counts at the gate too.
    counts_dev_run: ClassVar[bool] = False
    # `evidence.trunk` holds only the runs that alternated with the candidate's.
    in_turns: ClassVar[bool] = False
    # Trunk runs again before a noisy merge, and a merge that later runs contradict is taken back.
    rechecks: ClassVar[bool] = False
    # The study pauses after this many KILL verdicts in a row.
    kills_before_a_pause: ClassVar[int | None] = None
    # All that agents are told of a candidate that was refused.
    refusal: ClassVar[str] = "it reached the gate, and was not merged"

    def alpha_for_contest(self, judged: int) -> float | None:
        """Return the alpha that the next contest spends, or None if the rule tests nothing."""
        return None

    def needs_trunk_run(self, evidence: Evidence) -> bool:
        """Return whether to measure the baseline, or a trunk that has just moved, once more."""

    def judge(self, evidence: Evidence) -> Verdict | Repeat:
        """Return a verdict, or the side to measure once more. The candidate has a run already."""

    def cost(self, evidence: Evidence, seconds: float) -> str:
        """Describe what the gate will cost, given the baseline's runs and how long one takes."""


def violations(guards: Mapping[str, Guard], metrics: Mapping[str, float | bool]) -> list[str]:
    """Return a phrase for each guard that is broken or can't be checked. Booleans are 0 and 1."""
    phrases = []
    for name, guard in guards.items():
        if name not in metrics:
            phrases.append(f"{name} is guarded, but the evaluation reported no number for it")
            continue
        value = metrics[name]
        if guard.min is not None and value < guard.min:
            phrases.append(f"{name} is {number(value)}, below its minimum of {number(guard.min)}")
        elif guard.max is not None and value > guard.max:
            phrases.append(f"{name} is {number(value)}, above its maximum of {number(guard.max)}")
    return phrases
