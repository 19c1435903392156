"""The verdict rule: KEEP at +10%, KILL at -10%, and between them one more round of runs."""

import math
from dataclasses import dataclass

from arbor.gate.rule import Evidence, Repeat, Rule
from arbor.gate.rules.comparison import Comparison
from arbor.gate.statistics import gain, mean
from arbor.text import duration, number
from arbor.tree import Verdict

BAND = 10  # percent of trunk's score


@dataclass
class BandRule(Rule):
    """A rule with a fixed band around trunk's score, which takes no account of noise."""

    # Every node gets a verdict from whole rounds of runs, so one poor dev run ends nothing. That
    # run then selects nothing, and counts as a fair sample.
    screens_on_dev = False
    counts_dev_run = True
    kills_before_a_pause = 3
    refusal = "the verdict is KILL"

    threshold: float
    baseline_runs: int
    round_runs: int

    def needs_trunk_run(self, evidence: Evidence) -> bool:
        return len(evidence.all_trunk_runs) < self.baseline_runs

    def judge(self, evidence: Evidence) -> Verdict | Repeat:
        trunk = evidence.all_trunk_runs
        candidate = evidence.candidate
        if len(candidate) < self.round_runs:
            return "candidate"
        first_round_gain = gain(evidence.objective, trunk, candidate[: self.round_runs])
        needs_second_round = abs(_percent_gain(first_round_gain, mean(trunk))) < BAND
        if needs_second_round and len(candidate) < 2 * self.round_runs:
            return "candidate"

        mean_gain = gain(evidence.objective, trunk, candidate)
        comparison = Comparison(trunk, candidate, mean_gain, self.threshold)
        percent = _percent_gain(mean_gain, mean(trunk))
        shortfall = comparison.shortfall()
        keep = percent >= BAND and not shortfall

        label = "KEEP" if keep else "KILL"
        if needs_second_round:
            label = f"MODIFY, then {label}"
        if percent >= BAND and shortfall:
            ending = shortfall
        elif math.isfinite(percent):
            ending = f"{percent:+.3g}%"
        else:
            ending = f"a change of {number(mean_gain)} from zero"
        reason = f"{label}. {comparison.sentence(ending)}"
        return Verdict(merge=keep, reason=reason, gain=mean_gain, label=label)

    def cost(self, evidence: Evidence, seconds: float) -> str:
        round_time = duration(self.round_runs * seconds)
        return (
            f"The gate measures each candidate {self.round_runs} times (about {round_time}), "
            f"and {self.round_runs} more if it is within {BAND}% of trunk."
        )


def _percent_gain(mean_gain: float, trunk_score: float) -> float:
    """Return the gain in percent of trunk's score. Any change from zero is infinite."""
    if trunk_score:
        # Rounded, so that 0.3 to 0.33 is exactly 10.
        return round(100 * mean_gain / abs(trunk_score), 9)
    if mean_gain:
        return math.copysign(math.inf, mean_gain)
    return 0
