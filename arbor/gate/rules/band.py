"""The verdict rule: KEEP at +10%, KILL at -10%, and between them one more round."""

import math
from dataclasses import dataclass

from arbor.gate.rule import Evidence, Repeat, Rule
from arbor.gate.rules.comparison import Comparison
from arbor.gate.statistics import gain, mean
from arbor.text import duration, number
from arbor.tree import Verdict

BAND = 10  # percent


@dataclass
class BandRule(Rule):
    # Every node gets a verdict, from rounds of runs: one poor dev run ends nothing, and so it is a fair sample.
    screens_on_dev, counts_dev_run, kills_before_a_pause, refusal = (
        False,
        True,
        3,
        "the verdict is KILL",
    )
    threshold: float
    baseline_runs: int
    round_runs: int

    def wants_trunk(self, evidence: Evidence) -> bool:
        return len(evidence.trunk) + len(evidence.trunk_won_with) < self.baseline_runs

    def judge(self, evidence: Evidence) -> Verdict | Repeat:
        trunk, runs = [*evidence.trunk_won_with, *evidence.trunk], evidence.candidate
        if len(runs) < self.round_runs:
            return "candidate"
        first_round = Comparison(
            trunk,
            runs[: self.round_runs],
            gain(evidence.objective, trunk, runs[: self.round_runs]),
            0,
        )
        modify = abs(_change(first_round)) < BAND
        if modify and len(runs) < 2 * self.round_runs:
            return "candidate"
        comparison = Comparison(trunk, runs, gain(evidence.objective, trunk, runs), self.threshold)
        keep = (change := _change(comparison)) >= BAND and not comparison.shortfall()
        label = ("MODIFY, then " if modify else "") + ("KEEP" if keep else "KILL")
        ending = (
            f"{change:+.3g}%"
            if math.isfinite(change)
            else f"a change of {number(comparison.gain)} from zero"
        )
        if change >= BAND and not keep:
            ending = comparison.shortfall()
        return Verdict(
            merge=keep,
            reason=f"{label}. {comparison.sentence(ending)}",
            gain=comparison.gain,
            label=label,
        )

    def cost(self, evidence: Evidence, seconds: float) -> str:
        return (
            f"The gate measures each candidate {self.round_runs} times (about {duration(self.round_runs * seconds)}), "
            f"and {self.round_runs} more if it is within {BAND}% of trunk."
        )


def _change(comparison: Comparison) -> float:
    """In percent of trunk's score; positive is better. Rounded, so that 0.3 to 0.33 is exactly 10."""
    if size := abs(mean(comparison.trunk)):
        return round(100 * comparison.gain / size, 9)
    return math.copysign(math.inf, comparison.gain) if comparison.gain else 0
