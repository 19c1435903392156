"""How much a score moves by chance: from run to run, and with the examples that a split happens to hold."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from arbor.gate.rule import Sample
from arbor.tree import Objective

CONFIDENCE = 0.95
_FEW = 30
_SLIGHT = 0.05  # of the largest move. Where the metric is no mean, a change to one example stirs all the others
UNLIKE = 3  # a commit this many times noisier than the two being compared says nothing about them


def same(a: float, b: float) -> bool:
    """Equal but for rounding, as when a sum is taken in another order."""
    return math.isclose(a, b, rel_tol=1e-12)


def scores(samples: Sequence[Sample]) -> list[float]:
    return [sample.score for sample in samples]


def mean(samples: Sequence[Sample]) -> float:
    return sum(sample.score / len(samples) for sample in samples)


def gain(objective: Objective, before: Sequence[Sample], after: Sequence[Sample]) -> float:
    old, new = mean(before), mean(after)
    return 0.0 if same(old, new) else objective.gain(old, new)


def varies(runs: Sequence[float]) -> bool:
    return len(runs) > 1 and not same(min(runs), max(runs))


@lru_cache(maxsize=4096)
def quantile(tail: float, degrees: float = math.inf) -> float:
    """The value that Student's t passes with probability `tail`."""
    from scipy.special import ndtri, stdtrit

    return -float(ndtri(tail) if degrees == math.inf else stdtrit(degrees, tail))


@dataclass(frozen=True)
class Spread:
    """A standard deviation, and the degrees of freedom behind it."""

    deviation: float = 0
    degrees: int = 0

    @classmethod
    def of(cls, runs: Sequence[float]) -> "Spread":
        """Runs that tie give no estimate: on a coarse grid, they would hide the noise."""
        if not varies(runs):
            return cls()
        count = len(runs)
        return cls(math.dist(runs, [sum(runs) / count] * count) / math.sqrt(count - 1), count - 1)

    @classmethod
    def pooled(cls, spreads: Sequence["Spread"]) -> "Spread":
        degrees = sum(spread.degrees for spread in spreads)
        if not degrees:
            return cls()
        return cls(
            math.hypot(*(s.deviation * math.sqrt(s.degrees / degrees) for s in spreads)), degrees
        )


@dataclass(frozen=True)
class RunNoise:
    """The deviation of one run on each side: the study's, or that side's own where it is larger."""

    before: float
    after: float
    degrees: int  # 0 where no repeats have differed

    @classmethod
    def of(
        cls, before: Sequence[float], after: Sequence[float], earlier: Iterable[Sequence[float]]
    ) -> "RunNoise":
        own = [Spread.of(before), Spread.of(after)]
        local = Spread.pooled(own)
        ceiling = UNLIKE * local.deviation if local.degrees > 1 else math.inf
        others = [
            spread
            for spread in map(Spread.of, filter(varies, earlier))
            if spread.deviation <= ceiling
        ]
        study = Spread.pooled(own + others)
        return cls(
            max(study.deviation, own[0].deviation),
            max(study.deviation, own[1].deviation),
            study.degrees,
        )

    def error(self, runs_before: int, runs_after: int) -> float:
        """The standard error of a gain."""
        return math.hypot(self.before / math.sqrt(runs_before), self.after / math.sqrt(runs_after))


@dataclass(frozen=True)
class ExampleNoise:
    """What a paired comparison of per-example scores shows."""

    error: float  # the standard error of the gain, in the metric's units
    better: int
    worse: int
    agrees: bool  # the examples' mean moved the same way as the metric
    step: float = 0  # the size of one move, where they are too few or too alike to be taken for a smooth curve

    @classmethod
    def of(
        cls, objective: Objective, before: Sequence[Sample], after: Sequence[Sample], noisy: bool
    ) -> "ExampleNoise | None":
        """None where the runs share too few examples, or none of them moved.

        The error is that of a sign-flip test, which for right-or-wrong scores is McNemar's. With `noisy`, the
        part of it that comes from run to run is left out, because RunNoise counts it.
        """
        old, new = (
            [sample.examples for sample in side if sample.examples] for side in (before, after)
        )
        if not old or not new:
            return cls._of_shares(before, after)
        ids = _shared_ids(old + new)
        if 2 * len(ids) < len(old[0]):
            return None
        import numpy as np

        sides = [
            np.array([[run[name] for name in ids] for run in side], dtype=float)
            for side in (old, new)
        ]
        old_means, new_means = (side.mean(axis=0) for side in sides)
        moves = np.where(
            np.isclose(old_means, new_means, rtol=1e-12, atol=0),
            0,
            objective.gain(old_means, new_means),
        )
        if not moves.any():
            return None
        squares = float(moves @ moves)
        repeated = [float(side.var(axis=0, ddof=1).sum()) for side in sides if len(side) > 1]
        if noisy and repeated:  # a side with one run is taken to be as noisy as the other
            squares = max(0, squares - repeated[0] / len(old) - repeated[-1] / len(new))

        # The metric may be a sum or a percentage of its examples, so find what one unit of theirs is worth.
        total, moved = float(moves.sum()), gain(objective, before, after)
        if moved and abs(total) > 1e-9 * float(abs(moves).sum()):
            unit = moved / total
        else:
            unit = mean(before) / float(old_means.sum()) if old_means.sum() else 1 / len(ids)
        better, worse = int((moves > 0).sum()), int((moves < 0).sum())
        sizes = abs(moves[abs(moves) > _SLIGHT * abs(moves).max()])
        step = (
            abs(unit) * float(sizes.mean())
            if len(sizes) < _FEW or np.allclose(sizes, sizes[0], atol=0)
            else 0
        )
        return cls(
            abs(unit) * math.sqrt(squares), better, worse, agrees=moved * total > 0, step=step
        )

    @classmethod
    def _of_shares(cls, before: Sequence[Sample], after: Sequence[Sample]) -> "ExampleNoise | None":
        """Nothing pairs the examples, so the two scores count as independent shares, which errs on the safe side."""
        if not (size := before[0].size):
            return None
        whole = 100 if max(mean(before), mean(after)) > 1 else 1
        share = min(max((mean(before) + mean(after)) / 2 / whole, 0.5 / size), 1 - 0.5 / size)
        return cls(whole * math.sqrt(2 * share * (1 - share) / size), 0, 0, agrees=True)


def standard_error(
    objective: Objective,
    before: Sequence[Sample],
    after: Sequence[Sample],
    earlier: Sequence[Sequence[float]] = (),
) -> float:
    """Of a gain, from both sources of noise. It is 0 where neither could be measured."""
    runs = RunNoise.of(scores(before), scores(after), earlier)
    examples = ExampleNoise.of(objective, before, after, noisy=runs.degrees > 0)
    return math.hypot(runs.error(len(before), len(after)), examples.error if examples else 0)


def _shared_ids(runs: Sequence[Mapping[str, float]]) -> list[str]:
    return sorted(set(runs[0]).intersection(*runs[1:]))


@dataclass(frozen=True)
class Estimate:
    gain: float  # positive is better in either direction
    interval: tuple[float, float] | None = None  # None where noise could not be measured
    confidence: float | None = None


def gain_interval(
    objective: Objective,
    before: Sequence[Sample],
    after: Sequence[Sample],
    earlier: Sequence[Sequence[float]] = (),
) -> Estimate:
    """Compare two commits, each with at least one run. `earlier` holds other commits' scores on the same split."""
    old, new = scores(before), scores(after)
    steady = min(len(old), len(new)) > 1 and not varies(old) and not varies(new)
    runs = RunNoise.of(old, new, () if steady else earlier)
    examples = ExampleNoise.of(objective, before, after, noisy=runs.degrees > 0)
    moved, tail = gain(objective, before, after), (1 - CONFIDENCE) / 2
    if not runs.degrees and not examples:
        return Estimate(moved)
    width = math.hypot(
        quantile(tail, runs.degrees) * runs.error(len(old), len(new)) if runs.degrees else 0,
        quantile(tail) * examples.error if examples else 0,
    )
    if not math.isfinite(abs(moved) + width):  # a diverged score can overflow
        return Estimate(moved)
    return Estimate(moved, (moved - width, moved + width), CONFIDENCE)
