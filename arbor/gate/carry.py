"""Keeping apart from proving: a likely gain is carried on the tip, and trunk takes the pile once that is proven."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

from arbor.config import Config
from arbor.gate.rule import Evidence, Repeat, Sample
from arbor.gate.rules import make_rule
from arbor.gate.rules.comparison import Comparison
from arbor.gate.rules.noise import NoiseRule, verdict
from arbor.gate.statistics import ExampleNoise, gain, scores, standard_error, varies
from arbor.text import number
from arbor.tree import Verdict

# Parts of the false merge rate. The last try at proof gets all that is left.
ALONE, EARLY_TRIES = 0.25, 0.1
SPARE = 0.6  # at so large a part, the rule's allowance for its repeated looks is too slight
TRY_EVERY = 5  # carried changes
# In standard errors.
NEAR_TIE = 0.8  # this far behind on dev, a candidate still reaches the gate
LIKELY = 0.4  # this far ahead, it probably helps
MISMATCH = 2.4  # its held-out gain may fall this far short of its gain on dev
ITS_OWN = 1  # a held-out gain of this size stands whatever dev says
HARM = 2  # a loss of this size is taken for real
MOST_RUNS = 4  # of a candidate: a closer call is carried or dropped, and not fought out


@dataclass(frozen=True)
class OnDev:
    """The tip's runs that no choice has flattered, and the candidate's."""

    tip: Sequence[Sample]
    candidate: Sequence[Sample]


@dataclass(frozen=True)
class Spent:
    """Since trunk last moved, if it has."""

    contests: int
    tries: int
    has_moved: bool


@dataclass(frozen=True)
class Carrying:
    rule: NoiseRule
    has_held_out: bool

    def allowance(self, judged: int) -> float:
        """For a gain that is clear alone. `judged` counts from trunk's last move, which renews the rate."""
        return ALONE * self.rule.allowance(judged)

    def allowance_for_pile(self, pile: Sequence[Verdict], spent: Spent, is_last: bool) -> float:
        judged, tries = spent.contests, spent.tries
        rate = self.rule.false_merge_rate
        if (
            pile[-1].merge and not is_last
        ):  # its last change has been proven, at a price. This guards against the rest
            return rate
        if not is_last:
            return rate * EARLY_TRIES * 0.5 ** (tries + 1)
        used = sum(map(self.allowance, range(judged))) + rate * EARLY_TRIES * (1 - 0.5**tries)
        # As in alpha-investing, a proven gain earns the rate once more: this is then no study of idle changes.
        return min(max(rate - used, rate * EARLY_TRIES) + (rate if spent.has_moved else 0), 0.5)

    def wants_dev(self, evidence: Evidence) -> bool:
        """Whether a new tip is run on dev again, so that its lucky run doesn't become the bar."""
        return self.has_held_out and varies(scores([*evidence.trunk_won_with, *evidence.trunk]))

    def admits(self, evidence: Evidence, dev: OnDev) -> bool:
        """To the gate. `evidence` has no candidate yet, and tells how noisy a run is."""
        return gain(evidence.objective, dev.tip, dev.candidate) > -NEAR_TIE * error_on_dev(
            evidence, dev
        )

    def judge(self, evidence: Evidence, dev: OnDev) -> Verdict | Repeat:
        step = self.rule.judge(
            replace(evidence, risk=evidence.risk or self.allowance(evidence.judged))
        )
        if isinstance(step, Verdict) and step.merge:
            return step
        if not isinstance(step, Verdict):
            if len(evidence.candidate) < MOST_RUNS or not varies(scores(evidence.candidate)):
                return step
            comparison = Comparison.of(evidence, 0)
            step = verdict(
                False,
                f"a gain of {number(comparison.gain)} that is within noise",
                evidence,
                comparison,
            )
        tip = evidence.trunk or evidence.trunk_won_with
        if not (
            error := standard_error(evidence.objective, tip, evidence.candidate, _spreads(evidence))
        ):
            return step
        comparison = Comparison.of(evidence, 0)
        if tip[0].examples or tip[0].size:
            return self._by_dev(evidence, dev, comparison, error, step)
        return self._by_runs(evidence, dev, comparison, error, step)

    def _by_runs(
        self, evidence: Evidence, dev: OnDev, comparison: Comparison, error: float, refusal: Verdict
    ) -> Verdict | Repeat:
        """New seeds will prove the pile, so all runs are free to choose."""
        runs, moved = len(evidence.candidate), comparison.gain
        if self.has_held_out and (dev_error := error_on_dev(evidence, dev)) and moved > 0:
            weight, on_dev = (
                (error / dev_error) ** 2,
                gain(evidence.objective, dev.tip, dev.candidate),
            )
            if on_dev - moved < MISMATCH * math.hypot(
                error, dev_error
            ):  # else dev leaks, and tells nothing
                moved, error = (
                    (moved + weight * on_dev) / (1 + weight),
                    error / math.sqrt(1 + weight),
                )
        lead = moved / error - LIKELY
        is_in_doubt = abs(lead) < 1 or (lead > 0 and runs < 2)
        if is_in_doubt and runs < min(MOST_RUNS, self.rule.max_repeats):
            return "candidate"
        return _carried(refusal, comparison, "probably helps") if lead > 0 else refusal

    def _by_dev(
        self, evidence: Evidence, dev: OnDev, comparison: Comparison, error: float, refusal: Verdict
    ) -> Verdict:
        """No repeat changes the luck of the examples. So dev chooses, and the held-out ones only veto."""
        examples = ExampleNoise.of(
            evidence.objective, comparison.trunk, comparison.candidate, noisy=False
        )
        on_dev, dev_error = (
            gain(evidence.objective, dev.tip, dev.candidate),
            error_on_dev(evidence, dev),
        )
        if not examples or (comparison.gain > 0 and not examples.agrees):
            return refusal
        if not self.has_held_out:
            least = LIKELY * error
        elif on_dev > LIKELY * dev_error:
            least = min(
                max(on_dev - MISMATCH * math.hypot(dev_error, error), -HARM * error),
                ITS_OWN * error,
            )
        else:
            return refusal
        if comparison.gain <= least:
            mismatch = f"a gain of {number(comparison.gain)} that doesn't bear out the {number(on_dev)} on dev"
            return (
                refusal.model_copy(update={"reason": comparison.sentence(mismatch)})
                if self.has_held_out
                else refusal
            )
        # The mean of a normal error, given that it passed the veto.
        flattery = (
            examples.error * NormalDist().pdf(least / error) / NormalDist().cdf(-least / error)
        )
        why = (
            f"with {number(on_dev)} on dev probably helps"
            if self.has_held_out
            else "probably helps"
        )
        return _carried(refusal, comparison, why).model_copy(update={"flattery": flattery})

    def is_due(self, pile: Sequence[Verdict]) -> bool:
        """Whether to try for proof before the study ends."""
        return pile[-1].merge or len(pile) % TRY_EVERY == 0

    def judge_pile(self, evidence: Evidence) -> Verdict | Repeat:
        """The tip against trunk. Where runs vary, `evidence` holds only those taken for this try."""
        fewest = min(2, self.rule.max_repeats)
        if min(len(evidence.candidate), len(evidence.trunk)) < fewest:
            return "trunk" if len(evidence.trunk) < len(evidence.candidate) else "candidate"
        is_noisy = varies(scores(evidence.trunk)) or varies(scores(evidence.candidate))
        examples = ExampleNoise.of(evidence.objective, evidence.trunk, evidence.candidate, is_noisy)
        # Without this correction for continuity, three examples to none would pass, which is a chance of one in eight.
        flattery = evidence.flattery + (examples.step if examples else 0)
        risk = self.rule.risk(evidence) * (SPARE if is_noisy else 1)
        return self.rule.judge(replace(evidence, risk=risk, flattery=flattery))

    def is_bad(self, evidence: Evidence, is_last: bool) -> bool:
        """Whether to shed the pile, given the tip's runs against trunk's."""
        error = standard_error(
            evidence.objective, evidence.trunk, evidence.candidate, evidence.earlier
        )
        return gain(evidence.objective, evidence.trunk, evidence.candidate) <= (
            0 if is_last else -HARM * error
        )


def error_on_dev(evidence: Evidence, dev: OnDev) -> float:
    """Repeats are taken on the gate's split, and dev is taken to be as noisy."""
    return standard_error(
        evidence.objective, dev.tip, dev.candidate, _spreads(evidence, with_trunk=True)
    )


def _spreads(evidence: Evidence, with_trunk: bool = False) -> list[Sequence[float]]:
    own = [*evidence.trunk_won_with, *(evidence.trunk if with_trunk else ())]
    return [*evidence.earlier, scores(own)]


def _carried(refusal: Verdict, comparison: Comparison, why: str) -> Verdict:
    reason = comparison.sentence(
        f"a gain of {number(comparison.gain)} that is not proven, but {why}"
    )
    return refusal.model_copy(update={"carry": True, "reason": reason})


def make_carrying(config: Config) -> Carrying | None:
    rule = make_rule(config)
    return (
        Carrying(rule, bool(config.task.eval.test))
        if config.carries and isinstance(rule, NoiseRule)
        else None
    )
