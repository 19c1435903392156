"""Carries likely gains on the tip, until together they are significant and trunk can take them.

Most real gains are too small to prove one by one. So a change that probably helps is carried, and
the carried changes, which are called the pile, are tested against trunk as one.

The false merge rate is the study's alpha, and it is spent in three parts: on changes that are
significant alone, on interim tests of the pile, and on the pile's final test.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

from arbor.config import Config
from arbor.gate.example_noise import ExampleNoise
from arbor.gate.intervals import standard_error
from arbor.gate.rule import Evidence, Repeat, Sample
from arbor.gate.rules import make_rule
from arbor.gate.rules.comparison import Comparison
from arbor.gate.rules.noise import NoiseRule, make_verdict
from arbor.gate.statistics import gain, scores, varies
from arbor.tree import Verdict

# Alpha spending, in fractions of the false merge rate. The final test gets all that is left.
SINGLE_CHANGE_FRACTION = 0.25
_INTERIM_TESTS_FRACTION = 0.1
_MAX_ALPHA = 0.5
# At an alpha as large as a pile's, the rule corrects too little for its repeated looks.
NOISY_PILE_DISCOUNT = 0.6

# Thresholds, in standard errors of the gain.
_NEAR_TIE_Z = 0.8  # this far behind on dev, a candidate still reaches the gate
_LIKELY_Z = 0.4  # this far ahead, it probably helps
_DOUBT_Z = 1  # this close to `_LIKELY_Z`, it gets another run
_MISMATCH_Z = 2.4  # its held-out gain may fall this far short of its dev gain
_CONVINCING_Z = 1  # a held-out gain of this size stands, however much larger the dev gain is
_HARM_Z = 2  # a loss of this size is taken to be real

_CHANGES_PER_INTERIM_TEST = 5
_MIN_RUNS = 2  # one run shows no run-to-run noise
_MAX_CANDIDATE_RUNS = 4  # a closer call is carried or dropped, and gets no more repeats


@dataclass(frozen=True)
class DevRuns:
    """The dev runs of both sides. The tip's are those without selection bias."""

    tip: Sequence[Sample]
    candidate: Sequence[Sample]


@dataclass(frozen=True)
class Spent:
    """The tests that have spent alpha since trunk last moved, or since the study began."""

    contests: int  # tests of single changes
    tries: int  # interim tests of the pile
    has_moved: bool  # trunk has moved at least once


@dataclass(frozen=True)
class Carrying:
    """The noise rule, with a third outcome between merging and refusing: carrying."""

    rule: NoiseRule
    has_held_out: bool

    def alpha_for_contest(self, judged: int) -> float:
        """Return the alpha for testing a single change.

        `judged` counts the contests since trunk's last move, which renews the false merge rate.
        """
        return SINGLE_CHANGE_FRACTION * self.rule.alpha_for_contest(judged)

    def alpha_for_pile(self, pile: Sequence[Verdict], spent: Spent, is_last: bool) -> float:
        """Return the alpha for testing the pile. `is_last` marks the study's final test."""
        rate = self.rule.false_merge_rate
        interim_budget = rate * _INTERIM_TESTS_FRACTION
        if not is_last:
            if pile[-1].merge:
                # The last change is significant alone, and has spent its alpha on that. This test
                # only guards against the changes below it.
                return rate
            # Each interim test spends half of what is left for them.
            return interim_budget * 0.5 ** (spent.tries + 1)

        spent_on_changes = sum(self.alpha_for_contest(judged) for judged in range(spent.contests))
        spent_on_interim_tests = interim_budget * (1 - 0.5**spent.tries)
        alpha = max(rate - (spent_on_changes + spent_on_interim_tests), interim_budget)
        if spent.has_moved:
            # As in alpha-investing, a proven gain earns the rate once more. The rate bounds
            # studies whose changes all do nothing, and this is no longer one of them.
            alpha += rate
        return min(alpha, _MAX_ALPHA)

    def needs_dev_run(self, evidence: Evidence) -> bool:
        """Return whether to run a new tip on dev again, so that its lucky run is not the bar."""
        return self.has_held_out and varies(scores(evidence.all_trunk_runs))

    def admits(self, evidence: Evidence, dev: DevRuns) -> bool:
        """Return whether a candidate is close enough on dev to reach the gate.

        `evidence` has no candidate yet, and only tells how noisy a run is.
        """
        dev_gain = gain(evidence.objective, dev.tip, dev.candidate)
        return dev_gain > -_NEAR_TIE_Z * _dev_standard_error(evidence, dev)

    def judge(self, evidence: Evidence, dev: DevRuns) -> Verdict | Repeat:
        """Merge a change that is significant alone, and carry one that probably helps."""
        outcome = self._judge_alone(evidence)
        if not isinstance(outcome, Verdict) or outcome.merge:
            return outcome
        refusal = outcome

        tip_runs = evidence.reference_runs
        earlier = [*evidence.earlier, scores(evidence.trunk_won_with)]
        error = standard_error(evidence.objective, tip_runs, evidence.candidate, earlier)
        if not error:
            return refusal
        if tip_runs[0].has_sampling_error:
            return self._carry_by_dev(evidence, dev, error, refusal)
        return self._carry_by_all_runs(evidence, dev, error, refusal)

    def _judge_alone(self, evidence: Evidence) -> Verdict | Repeat:
        """Apply the noise rule, but refuse a noisy close call once it has had its runs."""
        alpha = evidence.risk or self.alpha_for_contest(evidence.judged)
        outcome = self.rule.judge(replace(evidence, risk=alpha))
        if isinstance(outcome, Verdict):
            return outcome
        if len(evidence.candidate) < _MAX_CANDIDATE_RUNS or not varies(scores(evidence.candidate)):
            return outcome
        comparison = Comparison.of(evidence)
        ending = f"{comparison.change} that is within noise"
        return make_verdict(evidence, comparison, ending, merge=False, is_within_noise=True)

    def _carry_by_all_runs(
        self, evidence: Evidence, dev: DevRuns, error: float, refusal: Verdict
    ) -> Verdict | Repeat:
        """Decide on carrying where only runs vary.

        The pile will be tested with new seeds, so choosing on every run so far biases nothing.
        """
        comparison = Comparison.of(evidence)
        z_score = comparison.gain / error
        if self.has_held_out and comparison.gain > 0:
            z_score = _z_score_with_dev(evidence, dev, comparison.gain, error)

        run_count = len(evidence.candidate)
        lead = z_score - _LIKELY_Z
        is_in_doubt = abs(lead) < _DOUBT_Z or (lead > 0 and run_count < _MIN_RUNS)
        if is_in_doubt and run_count < min(_MAX_CANDIDATE_RUNS, self.rule.max_repeats):
            return "candidate"
        if lead > 0:
            return _as_carried(refusal, comparison, "it probably helps")
        return refusal

    def _carry_by_dev(
        self, evidence: Evidence, dev: DevRuns, error: float, refusal: Verdict
    ) -> Verdict:
        """Decide on carrying where the examples are a sample.

        The pile will be tested on these same held-out examples. To keep its selection bias small,
        dev chooses what is carried, and the held-out examples only veto.
        """
        comparison = Comparison.of(evidence)
        examples = ExampleNoise.of(
            evidence.objective, comparison.trunk, comparison.candidate, noisy=False
        )
        if not examples or (comparison.gain > 0 and not examples.agrees):
            return refusal

        if self.has_held_out:
            dev_gain = gain(evidence.objective, dev.tip, dev.candidate)
            dev_error = _dev_standard_error(evidence, dev)
            helps_on_dev = dev_gain > _LIKELY_Z * dev_error
            if not helps_on_dev:
                return refusal
            cutoff = _veto_cutoff(dev_gain, dev_error, error)
            if comparison.gain <= cutoff:
                return _as_vetoed(refusal, comparison)
            why = "it probably helps, since it is ahead on dev"
        else:
            cutoff = _LIKELY_Z * error
            if comparison.gain <= cutoff:
                return refusal
            why = "it probably helps"

        bias = _selection_bias(examples.error, cutoff / error)
        return _as_carried(refusal, comparison, why).model_copy(update={"flattery": bias})

    def is_interim_test_due(self, pile: Sequence[Verdict]) -> bool:
        """Return whether an interim test of the pile is due."""
        return pile[-1].merge or len(pile) % _CHANGES_PER_INTERIM_TEST == 0

    def judge_pile(self, evidence: Evidence) -> Verdict | Repeat:
        """Test the tip against trunk. Where runs vary, `evidence` holds only this test's runs."""
        trunk = evidence.trunk
        tip = evidence.candidate
        if min(len(tip), len(trunk)) < min(_MIN_RUNS, self.rule.max_repeats):
            return "trunk" if len(trunk) < len(tip) else "candidate"

        is_noisy = varies(scores(trunk)) or varies(scores(tip))
        alpha = self.rule.alpha(evidence)
        if is_noisy:
            alpha *= NOISY_PILE_DISCOUNT

        bias = evidence.selection_bias
        examples = ExampleNoise.of(evidence.objective, trunk, tip, is_noisy)
        if examples:
            # Without this continuity correction, three examples to none would pass, which has a
            # chance of one in eight.
            bias += examples.step
        return self.rule.judge(replace(evidence, risk=alpha, selection_bias=bias))

    def should_shed(self, evidence: Evidence, is_last: bool) -> bool:
        """Return whether to shed the pile: it is clearly behind trunk, or not ahead at the end."""
        pile_gain = gain(evidence.objective, evidence.trunk, evidence.candidate)
        if is_last:
            return pile_gain <= 0
        error = standard_error(
            evidence.objective, evidence.trunk, evidence.candidate, evidence.earlier
        )
        return pile_gain <= -_HARM_Z * error


def make_carrying(config: Config) -> Carrying | None:
    """Return the study's way of carrying changes, or None if it carries none."""
    rule = make_rule(config)
    if config.carries and isinstance(rule, NoiseRule):
        return Carrying(rule, has_held_out=bool(config.task.eval.test))
    return None


def _dev_standard_error(evidence: Evidence, dev: DevRuns) -> float:
    """Return the dev gain's standard error.

    Repeats are taken on the gate's split, so dev is assumed to be as noisy as that.
    """
    earlier = [*evidence.earlier, scores(evidence.all_trunk_runs)]
    return standard_error(evidence.objective, dev.tip, dev.candidate, earlier)


def _z_score_with_dev(
    evidence: Evidence, dev: DevRuns, held_out_gain: float, error: float
) -> float:
    """Return the z-score of the inverse-variance weighted mean of the held-out and dev gains.

    A dev gain far above the held-out one means that dev leaks, and then it is left out.
    """
    dev_gain = gain(evidence.objective, dev.tip, dev.candidate)
    dev_error = _dev_standard_error(evidence, dev)
    is_consistent = dev_gain - held_out_gain < _MISMATCH_Z * math.hypot(error, dev_error)
    if not dev_error or not is_consistent:
        return held_out_gain / error
    dev_weight = (error / dev_error) ** 2
    combined_gain = (held_out_gain + dev_weight * dev_gain) / (1 + dev_weight)
    combined_error = error / math.sqrt(1 + dev_weight)
    return combined_gain / combined_error


def _veto_cutoff(dev_gain: float, dev_error: float, held_out_error: float) -> float:
    """Return the held-out gain at or below which a change that helps on dev is vetoed."""
    consistent_with_dev = dev_gain - _MISMATCH_Z * math.hypot(dev_error, held_out_error)
    harmful = -_HARM_Z * held_out_error
    convincing = _CONVINCING_Z * held_out_error
    return min(max(consistent_with_dev, harmful), convincing)


def _selection_bias(sampling_error: float, cutoff_z: float) -> float:
    """Return the mean of a normal error, given that it passed the cutoff (a truncated normal)."""
    normal = NormalDist()
    return sampling_error * normal.pdf(cutoff_z) / normal.cdf(-cutoff_z)


def _as_carried(refusal: Verdict, comparison: Comparison, why: str) -> Verdict:
    ending = f"{comparison.change}. A gain is not proven, but {why}"
    reason = comparison.sentence(ending)
    return refusal.model_copy(update={"carry": True, "reason": reason, "is_within_noise": False})


def _as_vetoed(refusal: Verdict, comparison: Comparison) -> Verdict:
    ending = f"{comparison.change}. So its gain on dev did not hold on held-out data"
    reason = comparison.sentence(ending)
    return refusal.model_copy(update={"reason": reason, "is_within_noise": False})
