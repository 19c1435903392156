"""The margin rule: one measurement a side, and `merge_threshold` between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from arbor.gate.rule import Evidence, Rule, Sample
from arbor.gate.statistics import gain, mean
from arbor.text import duration, number
from arbor.tree import Verdict


@dataclass(frozen=True)
class Comparison:
    """The candidate's mean against trunk's, before any allowance for noise."""

    trunk: Sequence[Sample]
    candidate: Sequence[Sample]
    gain: float
    threshold: float  # percent
    against: str = "trunk"

    @classmethod
    def of(cls, evidence: Evidence, threshold: float) -> "Comparison":
        trunk = evidence.trunk or evidence.trunk_won_with
        return cls(
            trunk,
            evidence.candidate,
            gain(evidence.objective, trunk, evidence.candidate),
            threshold,
            evidence.against,
        )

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
        return f"Scored {_described(self.candidate)} against {self.against}'s {_described(self.trunk)}, {ending}."


def _described(runs: Sequence[Sample]) -> str:
    return number(mean(runs)) + (f" ({len(runs)} runs)" if len(runs) > 1 else "")


@dataclass
class MarginRule(Rule):
    fixed_seed = counts_dev_run = True
    threshold: float

    def wants_trunk(self, evidence: Evidence) -> bool:
        return not evidence.trunk and not evidence.trunk_won_with

    def judge(self, evidence: Evidence) -> Verdict:
        comparison = Comparison.of(evidence, self.threshold)
        shortfall = comparison.shortfall()
        ending = shortfall or f"a gain of {number(comparison.gain)} with no allowance for noise"
        return Verdict(
            merge=not shortfall, reason=comparison.sentence(ending), gain=comparison.gain
        )

    def cost(self, evidence: Evidence, seconds: float) -> str:
        return f"The gate runs each candidate once (about {duration(seconds)}), and makes no allowance for noise."
