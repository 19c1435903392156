"""Whether a change earns its place: the code with it, against the same code without it."""

from collections.abc import Sequence
from typing import Literal

from arbor.gate.rule import Sample
from arbor.gate.statistics import RunNoise, gain, scores, varies
from arbor.tree import Objective

# In standard errors from run to run. Dropping a gain costs more than keeping a change that does nothing.
CLEAR = 3  # ends the repeats early, either way
KEEP = 0.75  # once the repeats are used up
FEWEST = 3


def weigh(
    objective: Objective,
    without: Sequence[Sample],
    with_it: Sequence[Sample],
    most: int,
    is_noisy: bool,
) -> Literal["keep", "drop", "repeat"]:
    """`is_noisy`: the study has seen this score vary. No repeat changes the luck of the examples, so it is left out."""
    sides, runs = [scores(without), scores(with_it)], min(len(without), len(with_it))
    earned = gain(objective, without, with_it)
    if (is_noisy or any(map(varies, sides))) and runs < min(FEWEST, most):
        return "repeat"
    if not (error := RunNoise.of(sides[0], sides[1], ()).error(len(without), len(with_it))):
        return "keep" if earned > 0 else "drop"
    if runs < most and abs(earned) < CLEAR * error:
        return "repeat"
    return "keep" if earned > KEEP * error else "drop"
