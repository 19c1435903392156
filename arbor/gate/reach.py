"""Describes the minimum detectable gain: the smallest that an evaluation could prove."""

import math
from collections.abc import Sequence

from arbor.config import Config
from arbor.gate.carry import NOISY_PILE_DISCOUNT, SINGLE_CHANGE_FRACTION
from arbor.gate.example_noise import ExampleNoise
from arbor.gate.rule import Evidence
from arbor.gate.rules import make_rule
from arbor.gate.rules.noise import alpha_per_look
from arbor.gate.statistics import Spread, mean, quantile, scores

_NO_NOISE_ADVICE = (
    "No noise can be measured, so any gain merges, as unproven: a lucky seed would look the same. "
    "To prove gains, let the evaluation use $ARBOR_SEED, or print `per_example` scores. "
    "If the score is a share of N examples, set task.eval.examples=N. "
    "If it is no sample at all, such as a size or a count, set task.metric.exact=true."
)


def reach(config: Config, evidence: Evidence) -> str:
    """Describe the smallest gain that could be proven, judging by the baseline's runs."""
    gate = config.gate
    if config.task.metric.exact:
        return "The score is exact, so any gain that repeats is proven."
    alpha = make_rule(config).alpha_for_contest(0)
    if not alpha:
        return f"With gate={gate.kind}, what merges counts as unproven. gate=noise can prove gains."
    if gate.carry:
        alpha = gate.false_merge_rate * (1 - SINGLE_CHANGE_FRACTION)

    runs = evidence.trunk
    margins = []  # one for each source of noise that could be measured
    spread = Spread.of(scores(runs))
    if spread.degrees:
        run_alpha = alpha * NOISY_PILE_DISCOUNT if gate.carry else alpha
        margins.append(_run_margin(spread.deviation, run_alpha, gate.max_repeats))

    note = ""
    examples = runs[0].examples
    if examples:
        needed = _fewest_improved_examples(alpha, corrects_for_continuity=gate.carry)
        note = (
            f"at least {needed} of the {len(examples):,} examples must get better, "
            "and more if some get worse"
        )
        right_answers = sum(examples.values())
        is_right_or_wrong = set(examples.values()) <= {0, 1}
        if is_right_or_wrong and right_answers:
            margins.append(abs(needed * mean(runs) / right_answers))
    else:
        binomial_noise = ExampleNoise.of(evidence.objective, runs, runs, noisy=False)
        if binomial_noise:
            margins.append(quantile(alpha) * binomial_noise.error)
    return _describe(margins, note, gate.carry)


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
        if note:
            return f"For the smallest gain that could be proven, {note}."
        return _NO_NOISE_ADVICE
    sentence = f"The smallest gain that could be proven is about {math.hypot(*margins):.2g}"
    if carries:
        sentence += ", by one change or several together"
    if note:
        sentence += f": {note}"
    return f"{sentence}."
