"""Compares the candidate's mean score with trunk's, which is where every rule starts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from arbor.gate.rule import Evidence, Sample
from arbor.gate.statistics import gain, mean
from arbor.text import number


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
