"""Standard errors and confidence intervals for the gain of one commit over another.

A score moves by chance for two reasons. `RunNoise` is the variation from run to run, which
repeats reduce. `ExampleNoise` is the sampling error of the split's examples, which they don't.
The two are independent, so they add in quadrature.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from arbor.gate.example_noise import ExampleNoise
from arbor.gate.rule import Sample
from arbor.gate.statistics import (
    CONFIDENCE,
    INTERVAL_TAIL,
    RunNoise,
    gain,
    quantile,
    scores,
    varies,
)
from arbor.tree import Objective


def standard_error(
    objective: Objective,
    before: Sequence[Sample],
    after: Sequence[Sample],
    earlier: Sequence[Sequence[float]] = (),
) -> float:
    """Return a gain's standard error from both sources of noise, or 0 if neither was measured."""
    run_noise = RunNoise.of(scores(before), scores(after), earlier)
    example_noise = ExampleNoise.of(objective, before, after, noisy=run_noise.degrees > 0)
    run_error = run_noise.error(len(before), len(after))
    sampling_error = example_noise.error if example_noise else 0
    return math.hypot(run_error, sampling_error)


@dataclass(frozen=True)
class Estimate:
    """A gain, and its confidence interval."""

    gain: float  # positive is better in either direction
    interval: tuple[float, float] | None = None  # None where noise could not be measured
    confidence: float | None = None


def gain_interval(
    objective: Objective,
    before: Sequence[Sample],
    after: Sequence[Sample],
    earlier: Sequence[Sequence[float]] = (),
    selection_bias: float = 0,
) -> Estimate:
    """Estimate the gain between two commits, with a two-sided confidence interval.

    Each commit has at least one run. `earlier` holds other commits' scores on the same split.
    `selection_bias` is what choosing on these examples has added, and lowers the lower end.
    """
    scores_before = scores(before)
    scores_after = scores(after)
    both_repeated = len(before) > 1 and len(after) > 1
    if both_repeated and not varies(scores_before) and not varies(scores_after):
        # Both commits are deterministic, so the noise of others says nothing about them.
        earlier = ()
    run_noise = RunNoise.of(scores_before, scores_after, earlier)
    example_noise = ExampleNoise.of(objective, before, after, noisy=run_noise.degrees > 0)
    mean_gain = gain(objective, before, after)
    if not run_noise.degrees and not example_noise:
        return Estimate(mean_gain)

    run_margin = 0.0
    if run_noise.degrees:
        run_error = run_noise.error(len(before), len(after))
        run_margin = quantile(INTERVAL_TAIL, run_noise.degrees) * run_error
    sampling_margin = example_noise.margin if example_noise else 0
    margin = math.hypot(run_margin, sampling_margin)
    if not math.isfinite(abs(mean_gain) + margin):  # a diverged score can overflow
        return Estimate(mean_gain)
    lowest = mean_gain - margin - selection_bias
    return Estimate(mean_gain, (lowest, mean_gain + margin), CONFIDENCE)
