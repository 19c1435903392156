"""The noise rule for timings: a paired t-test.

A machine's speed drifts, so each run of the candidate is paired with the run of trunk beside it.
"""

import math
from dataclasses import dataclass
from statistics import fmean

from arbor.gate.rule import Evidence, Repeat
from arbor.gate.rules.comparison import Comparison
from arbor.gate.rules.noise import FUTILITY_Z, MIN_WINNER_RUNS, NoiseRule, alpha_per_look
from arbor.gate.statistics import CONFIDENCE, INTERVAL_TAIL, Spread, quantile, scores, varies
from arbor.text import duration
from arbor.tree import Verdict

Pairs = list[tuple[float, float]]  # trunk's score and the candidate's, for each turn


@dataclass
class PairedRule(NoiseRule):
    """A rule that runs both sides in turns. It falls back to `NoiseRule` if a score is no time."""

    in_turns = True

    def judge(self, evidence: Evidence) -> Verdict | Repeat:
        if len(evidence.trunk) < len(evidence.candidate):
            return "trunk"
        pairs = list(zip(scores(evidence.trunk), scores(evidence.candidate), strict=False))
        lowest_score = min(min(pair) for pair in pairs)
        if lowest_score <= 0 or evidence.candidate[0].has_sampling_error:
            return super().judge(evidence)
        if len(pairs) < min(MIN_WINNER_RUNS, self.max_repeats):
            return "candidate"

        # The test is on ratios, because a slower machine multiplies both times.
        log_ratios = [evidence.objective.gain(math.log(old), math.log(new)) for old, new in pairs]
        if not varies(log_ratios):
            return super().judge(evidence)
        return self._judge_pairs(evidence, pairs, log_ratios)

    def _judge_pairs(
        self, evidence: Evidence, pairs: Pairs, log_ratios: list[float]
    ) -> Verdict | Repeat:
        comparison = Comparison.of(evidence, self.threshold)
        shortfall = comparison.shortfall()
        alpha = alpha_per_look(self.alpha(evidence), self.max_repeats)
        count = len(pairs)
        mean_ratio = fmean(log_ratios)
        deviation = Spread.of(log_ratios).deviation

        def critical_ratio(turns: int) -> float:
            """Return the mean log ratio above which so many turns are significant."""
            return quantile(alpha, turns - 1) * deviation / math.sqrt(turns)

        merge = mean_ratio > critical_ratio(count) and not shortfall
        if not merge and count < self.max_repeats:
            optimistic_ratio = mean_ratio + FUTILITY_Z * deviation / math.sqrt(count)
            if optimistic_ratio > critical_ratio(self.max_repeats):
                return "candidate"

        wins = sum(ratio > 0 for ratio in log_ratios)
        position = "beyond" if merge else "within"
        ending = shortfall or f"better in {wins} of {count} turns, which is {position} noise"
        margin = _margin_of_error(pairs)
        return Verdict(
            merge=merge,
            reason=comparison.sentence(ending),
            gain=comparison.gain,
            interval=(comparison.gain - margin, comparison.gain + margin),
            confidence=CONFIDENCE,
            is_within_noise=not merge and not shortfall,
        )

    def cost(self, evidence: Evidence, seconds: float) -> str:
        min_runs = min(MIN_WINNER_RUNS, self.max_repeats)
        worst_time = duration(2 * self.max_repeats * seconds)
        return (
            "The metric is a timing, so the gate runs a candidate and trunk in turns, "
            f"{min_runs} to {self.max_repeats} times each "
            f"(about {worst_time} at worst; gate.max_repeats sets the cap)."
        )


def _margin_of_error(pairs: Pairs) -> float:
    """Return half the width of the mean difference's confidence interval, in the metric's units."""
    differences = [new - old for old, new in pairs]
    error = Spread.of(differences).deviation / math.sqrt(len(pairs))
    return quantile(INTERVAL_TAIL, len(pairs) - 1) * error
