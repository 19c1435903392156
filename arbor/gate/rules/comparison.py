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
    threshold: float  # `merge_threshold`, in percent of trunk's score
    against: str = "trunk"

    @classmethod
    def of(cls, evidence: Evidence, threshold: float = 0) -> "Comparison":
        trunk = evidence.reference_runs
        mean_gain = gain(evidence.objective, trunk, evidence.candidate)
        return cls(trunk, evidence.candidate, mean_gain, threshold, evidence.against)

    @property
    def required_gain(self) -> float:
        """The threshold in the metric's own units."""
        return abs(mean(self.trunk)) * self.threshold / 100

    def shortfall(self) -> str:
        """Return why the gain is too small even if it is real, or "" if it is large enough."""
        if self.gain <= 0:
            return "which is no better"
        if self.gain < self.required_gain and not math.isclose(self.gain, self.required_gain):
            return (
                f"a gain of {number(self.gain)} where merge_threshold ({number(self.threshold)}%) "
                f"asks for {number(self.required_gain)}"
            )
        return ""

    def sentence(self, ending: str) -> str:
        """Return a verdict's reason: both mean scores, and then `ending`."""
        candidate = _describe_runs(self.candidate)
        trunk = _describe_runs(self.trunk)
        return f"Scored {candidate} against {self.against}'s {trunk}, {ending}."


def _describe_runs(runs: Sequence[Sample]) -> str:
    score = number(mean(runs))
    if len(runs) > 1:
        return f"{score} ({len(runs)} runs)"
    return score
