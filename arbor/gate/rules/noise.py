"""The noise rule: repeat a close call until its gain clears the noise, or no longer could."""

import math
from dataclasses import dataclass
from functools import lru_cache

from arbor.gate.rule import Evidence, Repeat, Rule
from arbor.gate.rules.comparison import Comparison
from arbor.gate.statistics import (
    ExampleNoise,
    RunNoise,
    Spread,
    gain_interval,
    quantile,
    scores,
    varies,
)
from arbor.text import duration, number
from arbor.tree import Verdict

BASELINE_RUNS = 3  # on a coarse grid, two runs tie by chance too often
FRESH_RUNS = 2  # of a noisy trunk that has just moved
WINNER_RUNS = 3  # the fewest that can merge a noisy candidate
TIES = 2  # equal runs that show a commit to be deterministic
TIES_AMID_NOISE = 4  # the same, once any commit of the study has varied
OPTIMISM = (
    1.5  # repeats go on while the gain is within this many standard errors of what could merge
)


@lru_cache(maxsize=4096)
def share(judged: int, planned: int) -> float:
    """A candidate's part of the study's false merge rate. Early ones get more: most nodes never reach the gate."""
    weights = [1 / (position + 5) for position in range(max(planned, judged + 1))]
    return weights[judged] / sum(weights)


@dataclass
class NoiseRule(Rule):
    threshold: float
    false_merge_rate: float
    max_repeats: int
    planned: int  # the most candidates that the study expects
    is_exact: bool = False  # the user says that the score is no sample

    def allowance(self, judged: int) -> float:
        return self.false_merge_rate * share(judged, self.planned)

    def risk(self, evidence: Evidence) -> float:
        return evidence.risk or self.allowance(evidence.judged)

    def wants_trunk(self, evidence: Evidence) -> bool:
        if not evidence.trunk_won_with:
            return len(evidence.trunk) < min(BASELINE_RUNS, self.max_repeats)
        runs = _trunk_scores(evidence)
        if not varies(runs) and len(runs) >= self._ties(evidence):
            return False
        return len(evidence.trunk) < min(FRESH_RUNS, self.max_repeats)

    def judge(self, evidence: Evidence) -> Verdict | Repeat:
        comparison = Comparison.of(evidence, self.threshold)
        risk = self.risk(evidence)
        if not varies(_trunk_scores(evidence)) and not varies(scores(evidence.candidate)):
            return self._judge_steady(evidence, comparison, risk)
        return self._judge_noisy(evidence, comparison, risk) if evidence.trunk else "trunk"

    def cost(self, evidence: Evidence, seconds: float) -> str:
        each, most = f"about {duration(max(1, seconds))}", self.max_repeats
        if most == 1:
            return f"The gate runs each candidate once ({each}); with gate.max_repeats=1 it can't see run-to-run noise."
        noise = Spread.of(scores(evidence.trunk))
        if not noise.degrees:
            return f"The baseline's runs agree, so the gate runs each candidate once ({each}) and a winner once more."
        return (
            f"The score varies by about {noise.deviation:.2g} between runs, so the gate runs a clear loser once "
            f"({each}) and a winner or a close call up to {most} times, and trunk as often "
            f"(about {duration(2 * most * seconds)} at worst; gate.max_repeats sets the cap)."
        )

    def _ties(self, evidence: Evidence) -> int:
        sides = [[*evidence.trunk_won_with, *evidence.trunk], evidence.candidate]
        examples_vary = any(run.examples != side[0].examples for side in sides for run in side[1:])
        noisy = examples_vary or any(map(varies, evidence.earlier))
        return min(TIES_AMID_NOISE if noisy else TIES, self.max_repeats)

    def _judge_steady(
        self, evidence: Evidence, comparison: Comparison, risk: float
    ) -> Verdict | Repeat:
        """Neither side has varied so far."""
        if shortfall := comparison.shortfall():
            return verdict(False, shortfall, evidence, comparison)
        gained = f"a gain of {number(comparison.gain)}"
        examples = ExampleNoise.of(
            evidence.objective, comparison.trunk, comparison.candidate, noisy=False
        )
        if examples and not examples.agrees:
            return verdict(False, _disagreement(examples), evidence, comparison)
        if examples and comparison.gain <= (
            bar := quantile(risk) * examples.error + evidence.flattery
        ):
            ending = f"{gained} that is within noise: {_tally(examples)}, and it would take about {bar:.3g}"
            return verdict(False, ending, evidence, comparison)
        ties = self._ties(evidence)
        if len(evidence.candidate) < ties:
            return "candidate"
        if len(_trunk_scores(evidence)) < ties:
            return "trunk"
        if examples:
            return verdict(
                True, f"{gained} that is beyond noise: {_tally(examples)}", evidence, comparison
            )
        why = "repeats gave the same score" if ties > 1 else "gate.max_repeats is 1"
        so = "and the metric is exact" if self.is_exact else "so noise could not be measured"
        return verdict(True, f"{gained}; {why}, {so}", evidence, comparison)

    def _judge_noisy(
        self, evidence: Evidence, comparison: Comparison, risk: float
    ) -> Verdict | Repeat:
        trunk_runs, runs, most = len(evidence.trunk), len(evidence.candidate), self.max_repeats
        noise = RunNoise.of(_trunk_scores(evidence), scores(evidence.candidate), evidence.earlier)
        examples = ExampleNoise.of(
            evidence.objective, comparison.trunk, comparison.candidate, noisy=True
        )
        sampling = quantile(risk) * examples.error if examples else 0
        # Each look is another chance to be lucky, though less than a whole one, since looks share their runs.
        tail = risk / math.sqrt(max(1, most - WINNER_RUNS + 1))
        error = noise.error(trunk_runs, runs)
        bar = math.hypot(quantile(tail, noise.degrees) * error, sampling) + evidence.flattery
        shortfall = comparison.shortfall()
        disagreement = _disagreement(examples) if examples and not examples.agrees else ""
        gained = f"a gain of {number(comparison.gain)}"

        if comparison.gain > bar and not shortfall and not disagreement:
            if runs < most and not _own_runs_convince(comparison, risk):
                return "candidate"
            return verdict(
                True, f"{gained} where noise could explain {bar:.3g}", evidence, comparison
            )

        runs_left = max(0, most - trunk_runs) + max(0, most - runs)
        final_bar = math.hypot(
            quantile(tail, noise.degrees + runs_left) * noise.error(most, most), sampling
        )
        final_bar += evidence.flattery
        if runs_left and comparison.gain + OPTIMISM * error > max(final_bar, comparison.required):
            return "trunk" if trunk_runs < min(runs, most) or runs >= most else "candidate"
        within_noise = (
            f"{gained} that is within noise: it would take about {min(bar, final_bar):.3g}"
        )
        return verdict(False, shortfall or disagreement or within_noise, evidence, comparison)


def _own_runs_convince(comparison: Comparison, risk: float) -> bool:
    """Whether to stop early. A candidate may be noisier than the study so far, which only its own runs can show."""
    runs = scores(comparison.candidate)
    if len(runs) < WINNER_RUNS:
        return False
    return comparison.gain > quantile(risk, len(runs) - 1) * Spread.of(runs).deviation / math.sqrt(
        len(runs)
    )


def _trunk_scores(evidence: Evidence) -> list[float]:
    """Every run of trunk. Those that won flatter its mean, but not its spread."""
    return scores(evidence.trunk_won_with) + scores(evidence.trunk)


def _tally(examples: ExampleNoise) -> str:
    if not (examples.better or examples.worse):
        return f"a share of so few examples moves by about {examples.error:.2g}"
    return f"examples went {examples.better} better to {examples.worse} worse"


def _disagreement(examples: ExampleNoise) -> str:
    return f"but per_example, which must run in the metric's direction, shows no gain: {_tally(examples)}"


def verdict(merge: bool, ending: str, evidence: Evidence, comparison: Comparison) -> Verdict:
    others = (
        [*evidence.earlier, scores(evidence.trunk_won_with)] if evidence.trunk else evidence.earlier
    )
    estimate = gain_interval(evidence.objective, comparison.trunk, comparison.candidate, others)
    return Verdict(merge=merge, reason=comparison.sentence(ending), **vars(estimate))
