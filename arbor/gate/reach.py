"""The smallest gain that an evaluation could prove, in words, from the baseline's runs."""

import math
from itertools import count

from arbor.config import Config
from arbor.gate.carry import ALONE, SPARE
from arbor.gate.rule import Evidence
from arbor.gate.rules import make_rule
from arbor.gate.rules.noise import WINNER_RUNS
from arbor.gate.statistics import ExampleNoise, Spread, mean, quantile, scores

_BLIND = (
    "No noise can be measured, so any gain merges, as unproven: a lucky seed would look the same. To prove gains, let "
    "the evaluation use $ARBOR_SEED, or print `per_example` scores. If the score is a share of N examples, set "
    "task.eval.examples=N. If it is no sample at all, such as a size or a count, set task.metric.exact=true."
)


def reach(config: Config, evidence: Evidence) -> str:
    gate, runs = config.gate, evidence.trunk
    if config.task.metric.exact:
        return "The score is exact, so any gain that repeats is proven."
    if not (risk := make_rule(config).allowance(0)):
        return f"With gate={gate.kind}, what merges counts as unproven. gate=noise can prove gains."
    risk = gate.false_merge_rate * (1 - ALONE) if gate.carry else risk
    noise, most, bars, note = Spread.of(scores(runs)), gate.max_repeats, [], ""
    if noise.degrees:
        tail = risk * (SPARE if gate.carry else 1) / math.sqrt(max(1, most - WINNER_RUNS + 1))
        bars.append(quantile(tail, max(2, 2 * most - 2)) * noise.deviation * math.sqrt(2 / most))
    if examples := runs[0].examples:
        correction = 1 if gate.carry else 0
        fewest = next(n for n in count(1) if n - correction > quantile(risk) * math.sqrt(n))
        note = f"at least {fewest} of the {len(examples):,} examples must get better, and more if some get worse"
        if set(examples.values()) <= {0, 1} and (right := sum(examples.values())):
            bars.append(abs(fewest * mean(runs) / right))
    elif shares := ExampleNoise.of(evidence.objective, runs, runs, noisy=False):
        bars.append(quantile(risk) * shares.error)
    if not bars:
        return f"For the smallest gain that could be proven, {note}." if note else _BLIND
    together = ", by one change or several together" if gate.carry else ""
    return f"The smallest gain that could be proven is about {math.hypot(*bars):.2g}{together}{note and ': '}{note}."
