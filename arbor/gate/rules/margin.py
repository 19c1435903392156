"""The margin rule: one measurement a side, and `merge_threshold` between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from arbor.gate.rule import Evidence, Sample
from arbor.gate.statistics import gain, mean
from arbor.text import number
from arbor.tree.records import Verdict


@dataclass(frozen=True)
class Contest:
    """The candidate's mean against trunk's, before any allowance for noise."""

    trunk: Sequence[Sample]
    candidate: Sequence[Sample]
    gain: float
    threshold: float  # percent

    @classmethod
    def of(cls, evidence: Evidence, threshold: float) -> "Contest":
        trunk = evidence.trunk or evidence.trunk_won_with
        return cls(trunk, evidence.candidate, gain(evidence.sign, trunk, evidence.candidate), threshold)

    @property
    def required(self) -> float:
        return abs(mean(self.trunk)) * self.threshold / 100

    def shortfall(self) -> str:
        """Why the gain is too small even if it is real, or nothing."""
        if self.gain <= 0:
            return "which is no better"
        if self.gain < self.required and not math.isclose(self.gain, self.required):
            return (
                f"a gain of {number(self.gain)} where merge_threshold ({number(self.threshold)}%) "
                f"asks for {number(self.required)}"
            )
        return ""

    def sentence(self, ending: str) -> str:
        return f"Scored {_described(self.candidate)} against trunk's {_described(self.trunk)}, {ending}."


def _described(runs: Sequence[Sample]) -> str:
    return number(mean(runs)) + (f" ({len(runs)} runs)" if len(runs) > 1 else "")


@dataclass
class MarginRule:
    threshold: float
    fixed_seed: bool = True

    def wants_trunk(self, evidence: Evidence) -> bool:
        return not evidence.trunk and not evidence.trunk_won_with

    def judge(self, evidence: Evidence) -> Verdict:
        contest = Contest.of(evidence, self.threshold)
        shortfall = contest.shortfall()
        ending = shortfall or f"a gain of {number(contest.gain)} with no allowance for noise"
        return Verdict(merge=not shortfall, reason=contest.sentence(ending), gain=contest.gain)

    def cost(self, evidence: Evidence, seconds: float) -> str:
        return f"The gate runs each candidate once ({duration(seconds)}), and makes no allowance for noise."


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"about {max(1, round(seconds))} s"
    return f"about {seconds / 60:.0f} min" if seconds < 5400 else f"about {seconds / 3600:.1f} h"
