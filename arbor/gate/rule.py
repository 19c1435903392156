"""What a merge rule is given, what it may answer, and the guards that hold under every rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Protocol

from arbor.config import Guard
from arbor.text import number
from arbor.tree import Objective, Verdict


@dataclass(frozen=True)
class Sample:
    score: float
    examples: Mapping[str, float] | None = None
    size: int | None = None  # the score is a share of so many examples
    metrics: Mapping[str, float | bool] = field(default_factory=dict)


@dataclass(frozen=True)
class Evidence:
    """Runs on the gate's split, in the metric's own units. `trunk` is whatever the candidate must beat."""

    objective: Objective
    trunk: Sequence[Sample]  # taken since it became trunk
    trunk_won_with: Sequence[
        Sample
    ] = ()  # the runs that got it merged, luck included; none for the baseline
    candidate: Sequence[Sample] = ()
    earlier: Sequence[
        Sequence[float]
    ] = ()  # the scores of every other commit measured, a list for each
    judged: int = 0  # contests before this one
    risk: float | None = (
        None  # the chance of a false merge that this one may take, if not the rule's usual
    )
    flattery: float = (
        0  # what selection on these very examples is expected to have added to the gain
    )
    against: str = "trunk"  # or the tip


Repeat = Literal["candidate", "trunk"]


class Rule(Protocol):
    """A rule declares what it needs, so that nothing outside it asks which rule it is."""

    fixed_seed: ClassVar[bool] = False  # every run gets the study's seed, instead of one of its own
    screens_on_dev: ClassVar[bool] = True  # a node must beat trunk on dev to reach the gate
    counts_dev_run: ClassVar[bool] = (
        False  # where the gate's split is dev, a node's first run counts there too
    )
    in_turns: ClassVar[bool] = (
        False  # `evidence.trunk` holds only the runs taken in turns with the candidate's
    )
    kills_before_a_pause: ClassVar[int | None] = None
    refusal: ClassVar[str] = "it reached the gate, and was not merged"  # all that agents are told

    def allowance(self, judged: int) -> float | None:
        """The part of the study's false merge rate that the next contest spends."""
        return None

    def wants_trunk(self, evidence: Evidence) -> bool:
        """Whether to measure the baseline, or a trunk that has just moved, once more."""

    def judge(self, evidence: Evidence) -> Verdict | Repeat:
        """A verdict, or the side to measure once more. The candidate has at least one run."""

    def cost(self, evidence: Evidence, seconds: float) -> str:
        """What the gate will cost, in a sentence, given the baseline's runs and how long one takes."""


def violations(guards: Mapping[str, Guard], metrics: Mapping[str, float | bool]) -> list[str]:
    """A phrase for each guard that is broken, or that can't be checked. Booleans count as 0 and 1."""
    found = []
    for name, guard in guards.items():
        if name not in metrics:
            found.append(f"{name} is guarded, but the evaluation reported no number for it")
        elif guard.min is not None and metrics[name] < guard.min:
            found.append(
                f"{name} is {number(metrics[name])}, below its minimum of {number(guard.min)}"
            )
        elif guard.max is not None and metrics[name] > guard.max:
            found.append(
                f"{name} is {number(metrics[name])}, above its maximum of {number(guard.max)}"
            )
    return found
