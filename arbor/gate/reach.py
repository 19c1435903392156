"""Says before a study what its evaluation could prove: the minimum detectable gain, if any."""

import math
from collections import defaultdict
from collections.abc import Sequence

from arbor.config import Config
from arbor.digits import rough
from arbor.gate.carry import NOISY_PILE_DISCOUNT, SINGLE_CHANGE_FRACTION
from arbor.gate.conditions import Circumstances, gaps, is_about_one_training, objectives_gap
from arbor.gate.example_noise import ExampleNoise
from arbor.gate.reuse import risk_share
from arbor.gate.rule import Evidence, Sample
from arbor.gate.rules import make_rule
from arbor.gate.rules.noise import alpha_per_look
from arbor.gate.statistics import Spread, mean, quantile, scores, varies

_ONE_TRAINING = (
    "The baseline scores the same with any $ARBOR_SEED. If its training has a fixed seed, a proof "
    "will be about one trained model. To prove a method, take the seed from that variable."
)


def reach(circumstances: Circumstances, evidence: Evidence) -> str:
    """Say what could be proven, judging by the baseline's runs, or what stands in the way."""
    config = circumstances.config
    runs = evidence.trunk
    missing = gaps(circumstances, runs, runs)
    if missing:
        return "\n".join(["As it is set up, gains will merge as unproven.", *map(str, missing)])
    if config.task.metric.exact and not varies(scores(runs)):
        return "The score is exact, so any gain that repeats is proven."
    sentences = [_smallest_gain(config, evidence, risk_share(circumstances.reuse))]
    if is_about_one_training(circumstances, runs):
        sentences.append(_ONE_TRAINING)
    if gap := objectives_gap(config.task, config.task.objectives, runs):
        sentences.append(str(gap))
    return " ".join(sentences)


def _smallest_gain(config: Config, evidence: Evidence, share: float) -> str:
    gate = config.gate
    alpha = make_rule(config).alpha_for_contest(0) or gate.false_merge_rate
    if gate.carry:
        alpha = gate.false_merge_rate * (1 - SINGLE_CHANGE_FRACTION)
    alpha *= share

    runs = evidence.trunk
    margins = []  # one for each source of noise that could be measured
    spread = Spread.of(scores(runs))
    if spread.degrees:
        run_alpha = alpha * NOISY_PILE_DISCOUNT if gate.carry else alpha
        margins.append(_run_margin(spread.deviation, run_alpha, gate.max_repeats))

    note = ""
    most = 0.0
    examples = runs[0].examples
    if examples:
        needed = _fewest_improved_examples(alpha, corrects_for_continuity=gate.carry)
        count = _independent_examples(runs[0])
        total = f"{count:,} groups of examples" if runs[0].groups else f"{count:,} examples"
        if count < needed:
            return (
                f"No gain can merge: that takes at least {needed} that get better, and there are "
                f"only {total}. Score more, or set task.metric.exact=true if they are no sample."
            )
        most = math.hypot(*margins, quantile(alpha) * _error_of_unrelated_results(runs[0]))
        right_answers = sum(examples.values())
        is_right_or_wrong = set(examples.values()) <= {0, 1}
        if is_right_or_wrong and right_answers and not runs[0].groups:
            margins.append(abs(needed * mean(runs) / right_answers))
        elif not runs[0].groups:
            total = f"{count:,} scored parts of the split (examples, or blocks of them)"
        note = f"at least {needed} of the {total} must get better, and more if some get worse"
    else:
        binomial_noise = ExampleNoise.of(evidence.objective, runs, runs, noisy=False)
        if binomial_noise:
            margins.append(quantile(alpha) * binomial_noise.error)
    sentence = _describe(margins, note, gate.carry)
    if most > math.hypot(*margins):
        sentence += (
            f" A change that alters most results may need a gain of up to about {rough(most)}."
        )
    return sentence


def _error_of_unrelated_results(run: Sample) -> float:
    """Return a gain's standard error if the two sides did well on unrelated examples.

    The baseline alone can't show how alike the two will be, and this is about the worst case.
    """
    examples = run.examples or {}
    total = sum(examples.values())
    if not total:
        return 0
    groups = run.groups or {}
    deviations: dict[object, float] = defaultdict(float)
    for id, value in examples.items():
        deviations[groups.get(id) or (id,)] += value - total / len(examples)
    return math.sqrt(2) * math.hypot(*deviations.values()) * abs(run.score / total)


def _independent_examples(run: Sample) -> int:
    """Return how many examples a run has, with each group counted as one."""
    groups = run.groups or {}
    ungrouped = len(run.examples or {}) - len(groups)
    return len(set(groups.values())) + ungrouped


def _run_margin(deviation: float, alpha: float, max_repeats: int) -> float:
    """Return the gain that a two-sample t-test needs, once both sides have had all their runs."""
    degrees = max(2, 2 * max_repeats - 2)
    critical_value = quantile(alpha_per_look(alpha, max_repeats), degrees)
    return critical_value * deviation * math.sqrt(2 / max_repeats)


def _fewest_improved_examples(alpha: float, corrects_for_continuity: bool) -> int:
    """Return how many examples must improve, with none getting worse, to pass the paired test."""
    correction = 1 if corrects_for_continuity else 0
    count = 1
    while count - correction <= quantile(alpha) * math.sqrt(count):
        count += 1
    return count


def _describe(margins: Sequence[float], note: str, carries: bool) -> str:
    if not margins:
        return f"For a gain to be proven, {note}."
    sentence = f"The smallest gain that could be proven is about {rough(math.hypot(*margins))}"
    if carries:
        sentence += ", by one change or several together"
    if note:
        sentence += f": {note}"
    return f"{sentence}."
