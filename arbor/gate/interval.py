"""A gain, with the interval that chance leaves around it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from arbor.gate.rule import Sample
from arbor.gate.statistics import ExampleNoise, RunNoise, gain, quantile, scores, varies

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    gain: float  # positive is better in either direction
    interval: tuple[float, float] | None = None  # None where noise could not be measured
    confidence: float | None = None


def gain_interval(
    sign: int, before: Sequence[Sample], after: Sequence[Sample], earlier: Sequence[Sequence[float]] = ()
) -> Estimate:
    """Compare two commits, each with at least one run. `earlier` holds other commits' scores on the same split."""
    old, new = scores(before), scores(after)
    steady = min(len(old), len(new)) > 1 and not varies(old) and not varies(new)
    runs = RunNoise.of(old, new, () if steady else earlier)
    examples = ExampleNoise.of(sign, before, after, noisy=runs.degrees > 0)
    moved, tail = gain(sign, before, after), (1 - CONFIDENCE) / 2
    if not runs.degrees and not examples:
        return Estimate(moved)
    width = math.hypot(
        quantile(tail, runs.degrees) * runs.error(len(old), len(new)) if runs.degrees else 0,
        quantile(tail) * examples.error if examples else 0,
    )
    if not math.isfinite(abs(moved) + width):  # a diverged score can overflow
        return Estimate(moved)
    return Estimate(moved, (moved - width, moved + width), CONFIDENCE)
