"""Compares the candidate's mean score with trunk's, which is where every rule starts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from arbor.digits import ScoreFormat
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

    @property
    def digits(self) -> ScoreFormat:
        return ScoreFormat.of([mean(self.trunk), mean(self.candidate)])

    @property
    def change(self) -> str:
        """The gain in words, such as "a gain of 0.1" or "a loss of 0.1"."""
        kind = "a loss" if self.gain < 0 else "a gain"
        return f"{kind} of {self.digits.amount(abs(self.gain))}"

    def shortfall(self) -> str:
        """Return why the gain is too small even if it is real, or "" if it is large enough."""
        if self.gain <= 0:
            return "which is no better"
        if self.gain < self.required_gain and not math.isclose(self.gain, self.required_gain):
            return (
                f"{self.change} where merge_threshold ({number(self.threshold)}%) "
                f"asks for {number(self.required_gain)}"
            )
        return ""

    def sentence(self, ending: str) -> str:
        """Return a verdict's reason: both mean scores, and then `ending`."""
        candidate = _describe_runs(self.candidate, self.digits)
        trunk = _describe_runs(self.trunk, self.digits)
        return f"Scored {candidate} against {self.against}'s {trunk}, {ending}."


def _describe_runs(runs: Sequence[Sample], digits: ScoreFormat) -> str:
    score = digits.score(mean(runs))
    if len(runs) > 1:
        return f"{score} ({len(runs)} runs)"
    return score
