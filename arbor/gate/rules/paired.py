"""The noise rule for timings. A machine's speed drifts, so each run is compared with the run of trunk beside it."""

import math
from dataclasses import dataclass
from statistics import fmean

from arbor.gate.rule import Evidence, Repeat
from arbor.gate.rules.comparison import Comparison
from arbor.gate.rules.noise import OPTIMISM, WINNER_RUNS, NoiseRule
from arbor.gate.statistics import CONFIDENCE, Spread, quantile, scores, varies
from arbor.text import duration
from arbor.tree import Verdict


@dataclass
class PairedRule(NoiseRule):
    in_turns = True

    def judge(self, evidence: Evidence) -> Verdict | Repeat:
        if len(evidence.trunk) < len(evidence.candidate):
            return "trunk"
        pairs = list(zip(scores(evidence.trunk), scores(evidence.candidate), strict=False))
        if (
            min(map(min, pairs)) <= 0
            or evidence.candidate[0].examples
            or evidence.candidate[0].size
        ):
            return super().judge(evidence)
        count, most = len(pairs), self.max_repeats
        if count < min(WINNER_RUNS, most):
            return "candidate"
        # Ratios, because a slower machine multiplies both times.
        if not varies(
            ratios := [evidence.objective.gain(math.log(old), math.log(new)) for old, new in pairs]
        ):
            return super().judge(evidence)

        comparison = Comparison.of(evidence, self.threshold)
        tail = self.risk(evidence) / math.sqrt(max(1, most - WINNER_RUNS + 1))
        gain, deviation = fmean(ratios), Spread.of(ratios).deviation

        def bar(count: int) -> float:
            return quantile(tail, count - 1) * deviation / math.sqrt(count)

        merge = gain > bar(count) and not comparison.shortfall()
        if (
            not merge
            and count < most
            and gain + OPTIMISM * deviation / math.sqrt(count) > bar(most)
        ):
            return "candidate"
        tally = f"better in {sum(ratio > 0 for ratio in ratios)} of {count} turns"
        ending = (
            comparison.shortfall() or f"{tally}, which is {'beyond' if merge else 'within'} noise"
        )
        error = Spread.of([new - old for old, new in pairs]).deviation / math.sqrt(count)
        reach = quantile((1 - CONFIDENCE) / 2, count - 1) * error
        return Verdict(
            merge=merge,
            reason=comparison.sentence(ending),
            gain=comparison.gain,
            interval=(comparison.gain - reach, comparison.gain + reach),
            confidence=CONFIDENCE,
        )

    def cost(self, evidence: Evidence, seconds: float) -> str:
        fewest, most = min(WINNER_RUNS, self.max_repeats), self.max_repeats
        return (
            f"The metric is a timing, so the gate runs a candidate and trunk in turns, {fewest} to {most} times each "
            f"(about {duration(2 * most * seconds)} at worst; gate.max_repeats sets the cap)."
        )
