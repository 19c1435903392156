"""Decides whether to keep a change, by comparing the code with it and the same code without it."""

from collections.abc import Sequence
from typing import Literal

from arbor.gate.rule import Sample
from arbor.gate.statistics import RunNoise, gain, scores, varies
from arbor.tree import Objective

# A gain or a loss of this many standard errors ends the repeats early.
_CLEAR_Z = 3
# Once the repeats are used up, a gain of this many standard errors keeps the change. It is low
# because dropping a gain costs more than keeping a change that does nothing.
_KEEP_Z = 0.75
_MIN_NOISY_RUNS = 3


def judge_ablation(
    objective: Objective,
    without: Sequence[Sample],
    with_it: Sequence[Sample],
    most: int,
    is_noisy: bool,
) -> Literal["keep", "drop", "repeat"]:
    """Decide to keep the change, to drop it, or to run both sides again, up to `most` times.

    `is_noisy` says that the study has seen this score vary. Only run-to-run noise counts here,
    because no repeat reduces the sampling error of the examples.
    """
    scores_without = scores(without)
    scores_with = scores(with_it)
    run_count = min(len(without), len(with_it))
    mean_gain = gain(objective, without, with_it)

    has_varied = is_noisy or varies(scores_without) or varies(scores_with)
    if has_varied and run_count < min(_MIN_NOISY_RUNS, most):
        return "repeat"

    noise = RunNoise.of(scores_without, scores_with, earlier=())
    error = noise.error(len(without), len(with_it))
    if not error:
        return "keep" if mean_gain > 0 else "drop"
    if run_count < most and abs(mean_gain) < _CLEAR_Z * error:
        return "repeat"
    return "keep" if mean_gain > _KEEP_Z * error else "drop"
