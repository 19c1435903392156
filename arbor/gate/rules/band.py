"""The verdict rule: KEEP at +10%, KILL at -10%, and between them one more round."""

import math
from dataclasses import dataclass

from arbor.gate.rule import Evidence, Repeat
from arbor.gate.rules.margin import Contest, duration
from arbor.gate.statistics import gain, mean
from arbor.text import number
from arbor.tree.records import Verdict

BAND = 10  # percent
KILLS_BEFORE_A_PAUSE = 3


@dataclass
class BandRule:
    threshold: float
    baseline_runs: int
    round_runs: int
    fixed_seed: bool = False

    def wants_trunk(self, evidence: Evidence) -> bool:
        return len(evidence.trunk) + len(evidence.trunk_won_with) < self.baseline_runs

    def judge(self, evidence: Evidence) -> Verdict | Repeat:
        trunk, runs = [*evidence.trunk_won_with, *evidence.trunk], evidence.candidate
        if len(runs) < self.round_runs:
            return "candidate"
        first_round = Contest(trunk, runs[: self.round_runs], gain(evidence.sign, trunk, runs[: self.round_runs]), 0)
        modify = abs(_change(first_round)) < BAND
        if modify and len(runs) < 2 * self.round_runs:
            return "candidate"
        contest = Contest(trunk, runs, gain(evidence.sign, trunk, runs), self.threshold)
        keep = (change := _change(contest)) >= BAND and not contest.shortfall()
        label = "MODIFY, then " * modify + ("KEEP" if keep else "KILL")
        ending = f"{change:+.3g}%" if math.isfinite(change) else f"a change of {number(contest.gain)} from zero"
        if change >= BAND and not keep:
            ending = contest.shortfall()
        return Verdict(merge=keep, reason=f"{label}. {contest.sentence(ending)}", gain=contest.gain, label=label)

    def cost(self, evidence: Evidence, seconds: float) -> str:
        return (
            f"The gate measures each candidate {self.round_runs} times ({duration(self.round_runs * seconds)}), "
            f"and {self.round_runs} more if it is within {BAND}% of trunk."
        )


def _change(contest: Contest) -> float:
    """In percent of trunk's score; positive is better. Rounded, so that 0.3 to 0.33 is exactly 10."""
    if size := abs(mean(contest.trunk)):
        return round(100 * contest.gain / size, 9)
    return math.copysign(math.inf, contest.gain) if contest.gain else 0
