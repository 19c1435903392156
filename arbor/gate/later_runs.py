"""Checks a merge against the runs that trunk has had besides those that it won with.

A few good runs can hide that a change sometimes fails badly. Later ones show it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from arbor.gate.drift import has_moved
from arbor.gate.rule import Evidence, Repeat, Sample
from arbor.gate.rules.comparison import Comparison
from arbor.gate.statistics import RunNoise, Spread, is_jitter, quantile, scores
from arbor.tree import Objective, Verdict

# Before a merge is taken back, both sides run this often in turns, in case the machine has changed.
_MIN_TURNS = 3
# Runs diverge if their deviation is this many times that of the others.
_DIVERGENCE = 5
# A winner whose later runs diverge must show its gain again, at this significance level.
_ALPHA_AFTER_DIVERGENCE = 0.05
# Where any commit's runs have diverged, trunk ends with this many times `max_repeats` runs.
_CLOSING_ROUNDS = 4


@dataclass(frozen=True)
class LaterRuns:
    """The runs that a merge is checked against, in the metric that it was won in."""

    objective: Objective
    winner: Sequence[Sample]  # trunk's runs that had no part in the verdict
    won_with: Sequence[Sample]  # and those that had
    former: Sequence[Sample]  # the former trunk's
    # Those that the two have taken in turns, for this check.
    winner_in_turns: Sequence[Sample] = ()
    former_in_turns: Sequence[Sample] = ()
    earlier: Sequence[Sequence[float]] = ()  # other commits' scores, which show the noise
    is_timing: bool = False  # only runs taken side by side can be compared

    def evidence(self) -> Evidence:
        """Return all the runs, or only those in turns if the others may be out of date."""
        former = self.former_in_turns
        winner = self.winner_in_turns
        has_drifted = has_moved(scores(self.former), scores(former), self.earlier)
        if not (former and (self.is_timing or has_drifted)):
            former = [*self.former, *former]
            winner = [*self.winner, *winner]
        return Evidence(self.objective, former, candidate=winner, against="the former trunk")


def judge_later_runs(runs: LaterRuns, max_repeats: int) -> Verdict | Repeat:
    """Return whether the merge stands, or the side to run again. "trunk" is the former trunk.

    It falls if the winner still shows no gain once it has had all its runs.
    """
    turns = len(runs.former_in_turns)
    if len(runs.winner_in_turns) < turns:
        return "candidate"
    evidence = runs.evidence()
    objection = _objection(evidence, runs.won_with)
    if not objection:
        return Verdict(merge=True, reason="Its later runs don't contradict the merge.")
    if turns < min(_MIN_TURNS, max_repeats) or len(evidence.candidate) < max_repeats:
        return "trunk"
    comparison = Comparison.of(evidence)
    reason = comparison.sentence(f"in the runs that came after its win, {objection}")
    return Verdict(merge=False, reason=reason, gain=comparison.gain)


def _objection(evidence: Evidence, won_with: Sequence[Sample]) -> str:
    """Return how the winner's later runs contradict its gain, or an empty text."""
    former = scores(evidence.trunk)
    later = scores(evidence.candidate)
    if not former or not later:
        return ""
    gain = Comparison.of(evidence).gain
    if gain <= 0:
        return "which is no better"
    assumed = Spread.pooled([Spread.of(former), Spread.of(scores(won_with))])
    if not _diverges(later, assumed):
        return ""
    error = RunNoise.of(former, later, ()).error(len(former), len(later))
    if gain > quantile(_ALPHA_AFTER_DIVERGENCE, len(later) - 1) * error:
        return ""
    return "which vary so much more that its gain is within their noise"


def _diverges(runs: Sequence[float], usual: Spread) -> bool:
    if not runs or is_jitter(runs):
        return False
    return Spread.of(runs).deviation > _DIVERGENCE * usual.deviation


def closing_runs(
    trunk: Sequence[float], others: Sequence[Sequence[float]], max_repeats: int
) -> int:
    """Return how many runs trunk must have had since its contest, for the study to end on it.

    `trunk` are all its scores so far, and `others` those of each other commit.
    """
    if is_jitter(trunk):
        return 0
    spread = Spread.of(trunk)
    if any(_diverges(runs, spread) for runs in others):
        return _CLOSING_ROUNDS * max_repeats
    return max_repeats
