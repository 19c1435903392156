"""The mean, the gain and the run-to-run noise of repeated scores."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from arbor.gate.rule import Sample
from arbor.tree import Objective

CONFIDENCE = 0.95
INTERVAL_TAIL = (1 - CONFIDENCE) / 2  # the probability on each side of a confidence interval

# Scores within this relative distance differ only by rounding.
ROUNDING = 1e-12
# Runs that lie within this relative distance differ by jitter, as from the order of threads.
_JITTER = 1e-4
# A commit this many times noisier than the two being compared says nothing about them.
_MAX_NOISE_RATIO = 3


def is_close(a: float, b: float) -> bool:
    """Return whether two scores are equal but for rounding, as when a sum is reordered."""
    return math.isclose(a, b, rel_tol=ROUNDING)


def scores(samples: Sequence[Sample]) -> list[float]:
    return [sample.score for sample in samples]


def mean(samples: Sequence[Sample]) -> float:
    return sum(sample.score / len(samples) for sample in samples)


def gain(objective: Objective, before: Sequence[Sample], after: Sequence[Sample]) -> float:
    """Return the difference of the mean scores, which is positive where `after` is better."""
    mean_before = mean(before)
    mean_after = mean(after)
    if is_close(mean_before, mean_after):
        return 0.0
    return objective.gain(mean_before, mean_after)


def varies(runs: Sequence[float]) -> bool:
    """Return whether the scores differ by more than rounding."""
    return len(runs) > 1 and not is_close(min(runs), max(runs))


def is_jitter(runs: Sequence[float]) -> bool:
    """Return whether the scores differ too little for a new seed to have done anything."""
    return math.isclose(min(runs), max(runs), rel_tol=_JITTER)


@lru_cache(maxsize=4096)
def quantile(tail: float, degrees: float = math.inf) -> float:
    """Return the critical value that Student's t exceeds with probability `tail`.

    With the default degrees of freedom, it is that of the normal distribution.
    """
    from scipy.special import ndtri, stdtrit

    if degrees == math.inf:
        return -float(ndtri(tail))
    return -float(stdtrit(degrees, tail))


@dataclass(frozen=True)
class Spread:
    """A sample standard deviation, and its degrees of freedom."""

    deviation: float = 0
    degrees: int = 0

    @classmethod
    def of(cls, runs: Sequence[float]) -> "Spread":
        """Estimate it from one commit's scores.

        Runs that tie give no estimate, because on a coarse grid they would hide the noise.
        """
        if not varies(runs):
            return cls()
        count = len(runs)
        average = sum(runs) / count
        root_sum_of_squares = math.dist(runs, [average] * count)
        degrees = count - 1
        return cls(root_sum_of_squares / math.sqrt(degrees), degrees)

    @classmethod
    def pooled(cls, spreads: Sequence["Spread"]) -> "Spread":
        """Pool several estimates, weighting each variance by its degrees of freedom."""
        degrees = sum(spread.degrees for spread in spreads)
        if not degrees:
            return cls()
        weighted = [spread.deviation * math.sqrt(spread.degrees / degrees) for spread in spreads]
        return cls(math.hypot(*weighted), degrees)


@dataclass(frozen=True)
class RunNoise:
    """The standard deviation of one run, on each side of a comparison."""

    before: float
    after: float
    degrees: int  # of freedom; 0 where no repeats have differed

    @classmethod
    def of(
        cls, before: Sequence[float], after: Sequence[float], earlier: Iterable[Sequence[float]]
    ) -> "RunNoise":
        """Give each side the study's pooled deviation, or its own where that is larger."""
        spread_before = Spread.of(before)
        spread_after = Spread.of(after)
        spreads = [spread_before, spread_after]

        both_sides = Spread.pooled(spreads)
        ceiling = _MAX_NOISE_RATIO * both_sides.deviation if both_sides.degrees > 1 else math.inf
        for runs in earlier:
            spread = Spread.of(runs)
            if spread.degrees and spread.deviation <= ceiling:
                spreads.append(spread)

        pooled = Spread.pooled(spreads)
        return cls(
            before=max(pooled.deviation, spread_before.deviation),
            after=max(pooled.deviation, spread_after.deviation),
            degrees=pooled.degrees,
        )

    def error(self, runs_before: int, runs_after: int) -> float:
        """Return the standard error of a gain that was measured with so many runs."""
        return math.hypot(self.before / math.sqrt(runs_before), self.after / math.sqrt(runs_after))
