"""The noise rule: a one-sided sequential test, at a part of the study's false merge rate.

A close call is repeated until its gain is significant, or no longer could be.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

from arbor.digits import rough
from arbor.gate.example_noise import ExampleNoise
from arbor.gate.intervals import gain_interval
from arbor.gate.rule import Evidence, Repeat, Rule
from arbor.gate.rules.comparison import Comparison
from arbor.gate.statistics import RunNoise, Spread, quantile, scores, varies
from arbor.text import duration
from arbor.tree import ExampleTest, Verdict

# The fewest runs with which a noisy candidate can merge.
MIN_WINNER_RUNS = 3
# Repeats stop once the gain is this many standard errors short of what could merge.
FUTILITY_Z = 1.5

_BASELINE_RUNS = 3  # on a coarse grid, two runs tie by chance too often
_NEW_TRUNK_RUNS = 2  # of a noisy trunk that has just moved
_TIES = 2  # equal runs that show a commit to be deterministic
_TIES_IN_NOISY_STUDY = 4  # the same, once any commit of the study has varied
_SPENDING_OFFSET = 5  # the larger it is, the more evenly alpha is spent


@lru_cache(maxsize=4096)
def _alpha_fraction(judged: int, planned: int) -> float:
    """Return the fraction of the study's alpha that the next contest spends.

    Early contests get more, because most of the planned nodes never reach the gate.
    """
    contests = max(planned, judged + 1)
    weights = [1 / (position + _SPENDING_OFFSET) for position in range(contests)]
    return weights[judged] / sum(weights)


def alpha_per_look(alpha: float, max_repeats: int) -> float:
    """Correct alpha for testing again after each repeat.

    Each look is another chance of a false merge, but less than a whole one, since looks share
    their runs. So the divisor is the square root of their number.
    """
    looks = max(1, max_repeats - MIN_WINNER_RUNS + 1)
    return alpha / math.sqrt(looks)


@dataclass
class NoiseRule(Rule):
    """A rule that merges a gain only if neither run-to-run noise nor sampling error explains it."""

    rechecks = True

    threshold: float
    false_merge_rate: float
    max_repeats: int
    planned: int  # the most candidates that the study expects
    is_exact: bool = False  # the user says that the score is no sample

    def alpha_for_contest(self, judged: int) -> float:
        return self.false_merge_rate * _alpha_fraction(judged, self.planned)

    def alpha(self, evidence: Evidence) -> float:
        """Return this test's significance level."""
        return evidence.risk or self.alpha_for_contest(evidence.judged)

    def needs_trunk_run(self, evidence: Evidence) -> bool:
        is_baseline = not evidence.trunk_won_with
        if is_baseline:
            return len(evidence.trunk) < min(_BASELINE_RUNS, self.max_repeats)
        trunk_scores = scores(evidence.all_trunk_runs)
        if not varies(trunk_scores) and len(trunk_scores) >= self._ties_needed(evidence):
            return False
        return len(evidence.trunk) < min(_NEW_TRUNK_RUNS, self.max_repeats)

    def judge(self, evidence: Evidence) -> Verdict | Repeat:
        is_noisy = varies(scores(evidence.all_trunk_runs)) or varies(scores(evidence.candidate))
        if not is_noisy:
            return self._judge_deterministic(evidence)
        if not evidence.trunk:
            # The runs that trunk won with have selection bias, so it needs a new one.
            return "trunk"
        return self._judge_noisy(evidence)

    def cost(self, evidence: Evidence, seconds: float) -> str:
        run_time = duration(max(1, seconds))
        if self.max_repeats == 1:
            return (
                f"The gate runs each candidate once (about {run_time}); "
                "with gate.max_repeats=1 it can't see run-to-run noise."
            )
        spread = Spread.of(scores(evidence.trunk))
        if not spread.degrees:
            repeated = "a winner and trunk" if evidence.may_call_a_service else "a winner"
            return (
                "The baseline's runs agree, so the gate runs each candidate once "
                f"(about {run_time}) and {repeated} once more, unless its runs vary."
            )
        worst_time = duration(2 * self.max_repeats * seconds)
        return (
            f"The score varies by about {rough(spread.deviation)} between runs, so the gate runs a "
            f"clear loser once (about {run_time}) and a winner or a close call up to "
            f"{self.max_repeats} times, and trunk as often "
            f"(about {worst_time} at worst; gate.max_repeats sets the cap)."
        )

    def _ties_needed(self, evidence: Evidence) -> int:
        """Return how many equal runs it takes for a commit to count as deterministic."""
        ties = _TIES_IN_NOISY_STUDY if _has_seen_noise(evidence) else _TIES
        return min(ties, self.max_repeats)

    def _judge_deterministic(self, evidence: Evidence) -> Verdict | Repeat:
        """Judge where neither side's score has varied so far. Only sampling error is left."""
        comparison = Comparison.of(evidence, self.threshold)
        shortfall = comparison.shortfall()
        if shortfall:
            return make_verdict(evidence, comparison, shortfall, merge=False)

        change = comparison.change
        examples = ExampleNoise.of(
            evidence.objective, comparison.trunk, comparison.candidate, noisy=False
        )
        if examples:
            if not examples.agrees:
                return make_verdict(evidence, comparison, _disagreement(examples), merge=False)
            critical_gain = (
                quantile(self.alpha(evidence)) * examples.error + evidence.selection_bias
            )
            if comparison.gain <= critical_gain:
                ending = (
                    f"{change} that is within noise: {_describe_examples(examples)}, "
                    f"and a merge needs a gain of about {rough(critical_gain, 3)}"
                )
                return make_verdict(evidence, comparison, ending, merge=False, is_within_noise=True)

        ties_needed = self._ties_needed(evidence)
        if len(evidence.candidate) < ties_needed:
            return "candidate"
        if len(evidence.all_trunk_runs) < ties_needed:
            return "trunk"

        if examples:
            ending = f"{change} that is beyond noise: {_describe_examples(examples)}"
        else:
            cause = "repeats gave the same score" if ties_needed > 1 else "gate.max_repeats is 1"
            claim = "and the metric is exact" if self.is_exact else "so noise could not be measured"
            ending = f"{change}; {cause}, {claim}"
        verdict = make_verdict(evidence, comparison, ending, merge=True)
        return _with_example_test(verdict, evidence, examples, self.alpha(evidence))

    def _judge_noisy(self, evidence: Evidence) -> Verdict | Repeat:
        """Judge by a t-test: stop for significance, stop for futility, or ask for another run."""
        comparison = Comparison.of(evidence, self.threshold)
        trunk_runs = len(evidence.trunk)
        candidate_runs = len(evidence.candidate)
        max_runs = self.max_repeats
        alpha = self.alpha(evidence)

        noise = RunNoise.of(
            scores(evidence.all_trunk_runs), scores(evidence.candidate), evidence.earlier
        )
        examples = ExampleNoise.of(
            evidence.objective, comparison.trunk, comparison.candidate, noisy=True
        )
        sampling_margin = quantile(alpha) * examples.error if examples else 0

        def critical_gain(run_error: float, degrees: int) -> float:
            """Return the gain above which the test is significant."""
            run_margin = quantile(alpha_per_look(alpha, max_runs), degrees) * run_error
            return math.hypot(run_margin, sampling_margin) + evidence.selection_bias

        objection = comparison.shortfall()
        if not objection and examples and not examples.agrees:
            objection = _disagreement(examples)
        change = comparison.change

        error = noise.error(trunk_runs, candidate_runs)
        critical_now = critical_gain(error, noise.degrees)
        if comparison.gain > critical_now and not objection:
            if candidate_runs < max_runs and not _can_stop_early(comparison, alpha):
                return "candidate"
            ending = (
                f"{change} that is beyond noise, which could explain only {rough(critical_now, 3)}"
            )
            verdict = make_verdict(evidence, comparison, ending, merge=True)
            run_margin = quantile(alpha_per_look(alpha, max_runs), noise.degrees) * error
            return _with_example_test(verdict, evidence, examples, alpha, run_margin)

        runs_left = max(0, max_runs - trunk_runs) + max(0, max_runs - candidate_runs)
        critical_at_end = critical_gain(noise.error(max_runs, max_runs), noise.degrees + runs_left)
        optimistic_gain = comparison.gain + FUTILITY_Z * error
        if runs_left and optimistic_gain > max(critical_at_end, comparison.required_gain):
            if trunk_runs < candidate_runs or candidate_runs >= max_runs:
                return "trunk"
            return "candidate"

        if objection:
            return make_verdict(evidence, comparison, objection, merge=False)
        needed = min(critical_now, critical_at_end)
        ending = f"{change} that is within noise: a merge needs a gain of about {rough(needed, 3)}"
        return make_verdict(evidence, comparison, ending, merge=False, is_within_noise=True)


def make_verdict(
    evidence: Evidence,
    comparison: Comparison,
    ending: str,
    *,
    merge: bool,
    is_within_noise: bool = False,
) -> Verdict:
    """Return a verdict with the gain's confidence interval, whose reason closes with `ending`."""
    earlier = list(evidence.earlier)
    if evidence.trunk:
        # The runs that trunk won with are left out of its mean, but still show its noise.
        earlier.append(scores(evidence.trunk_won_with))
    estimate = gain_interval(evidence.objective, comparison.trunk, comparison.candidate, earlier)
    return Verdict(
        merge=merge,
        reason=comparison.sentence(ending),
        gain=estimate.gain,
        interval=estimate.interval,
        confidence=estimate.confidence,
        is_within_noise=is_within_noise,
    )


def _with_example_test(
    verdict: Verdict,
    evidence: Evidence,
    examples: ExampleNoise | None,
    alpha: float,
    run_margin: float = 0,
) -> Verdict:
    """Add to a verdict to merge how far it allows for the luck of the examples."""
    example_test: ExampleTest = "none"
    if examples:
        block_margin = math.hypot(run_margin, quantile(alpha) * examples.block_error)
        holds_in_blocks = (verdict.gain or 0) > block_margin + evidence.selection_bias
        example_test = "passed" if holds_in_blocks else "needs_groups"
    return verdict.model_copy(update={"example_test": example_test})


def _has_seen_noise(evidence: Evidence) -> bool:
    """Return whether either side's per-example scores, or another commit's score, has varied."""
    for runs in (evidence.all_trunk_runs, evidence.candidate):
        if any(run.examples != runs[0].examples for run in runs[1:]):
            return True
    return any(varies(commit_scores) for commit_scores in evidence.earlier)


def _can_stop_early(comparison: Comparison, alpha: float) -> bool:
    """Return whether the gain is also significant by the candidate's own standard deviation.

    A candidate may be noisier than the study so far, which only its own runs can show.
    """
    count = len(comparison.candidate)
    if count < MIN_WINNER_RUNS:
        return False
    deviation = Spread.of(scores(comparison.candidate)).deviation
    return comparison.gain > quantile(alpha, count - 1) * deviation / math.sqrt(count)


def _describe_examples(examples: ExampleNoise) -> str:
    if not examples.better and not examples.worse:
        return f"with this many examples, the standard error is {rough(examples.error)}"
    return f"of the {examples.counted}, {examples.better} got better and {examples.worse} got worse"


def _disagreement(examples: ExampleNoise) -> str:
    return (
        "but per_example, which must run in the metric's direction, shows no gain: "
        f"{_describe_examples(examples)}"
    )
