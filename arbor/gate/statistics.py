"""Standard errors and confidence intervals for the gain of one commit over another.

A score moves by chance for two reasons. `RunNoise` is the variation from run to run, which
repeats reduce. `ExampleNoise` is the sampling error of the split's examples, which they don't.
The two are independent, so they add in quadrature.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from arbor.gate.rule import Sample
from arbor.tree import Objective

if TYPE_CHECKING:
    from numpy.typing import NDArray

CONFIDENCE = 0.95
INTERVAL_TAIL = (1 - CONFIDENCE) / 2  # the probability on each side of a confidence interval

# Scores within this relative distance differ only by rounding.
_ROUNDING = 1e-12
# A commit this many times noisier than the two being compared says nothing about them.
_MAX_NOISE_RATIO = 3
# With fewer changed examples than this, the normal approximation needs a continuity correction.
_MIN_CHANGES_FOR_NORMAL = 30
# A difference below this fraction of the largest one is no change of its own. Where the metric
# is not a mean, a change to one example shifts all the others slightly.
_NEGLIGIBLE_DIFFERENCE = 0.05
# Differences have cancelled out if their sum is below this fraction of their absolute sum.
_CANCELLED = 1e-9


def is_close(a: float, b: float) -> bool:
    """Return whether two scores are equal but for rounding, as when a sum is reordered."""
    return math.isclose(a, b, rel_tol=_ROUNDING)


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


@dataclass(frozen=True)
class ExampleNoise:
    """The sampling error of a gain, from a paired comparison of per-example scores."""

    error: float  # the standard error of the gain, in the metric's units
    better: int  # how many examples improved
    worse: int
    agrees: bool  # the examples' mean moved the same way as the metric
    step: float = 0  # the continuity correction, in the metric's units

    @classmethod
    def of(
        cls, objective: Objective, before: Sequence[Sample], after: Sequence[Sample], noisy: bool
    ) -> "ExampleNoise | None":
        """Estimate it. Return None if the runs share too few examples, or none of them changed.

        The error is that of a sign-flip test, which for right-or-wrong scores is McNemar's. With
        `noisy`, the run-to-run part of it is left out, because `RunNoise` counts that.
        """
        examples_before = [sample.examples for sample in before if sample.examples]
        examples_after = [sample.examples for sample in after if sample.examples]
        if not examples_before or not examples_after:
            return cls._of_proportions(before, after)
        ids = _shared_ids(examples_before + examples_after)
        if 2 * len(ids) < len(examples_before[0]):
            return None

        table_before = _score_table(examples_before, ids)
        table_after = _score_table(examples_after, ids)
        differences = _paired_differences(objective, table_before, table_after)
        if not differences.any():
            return None
        variance = float(differences @ differences)
        if noisy:
            variance = _without_run_variance(variance, table_before, table_after)

        metric_gain = gain(objective, before, after)
        scale = _metric_scale(metric_gain, differences, mean(before), table_before)
        return cls(
            error=scale * math.sqrt(variance),
            better=int((differences > 0).sum()),
            worse=int((differences < 0).sum()),
            agrees=metric_gain * float(differences.sum()) > 0,
            step=_continuity_correction(differences, scale),
        )

    @classmethod
    def _of_proportions(
        cls, before: Sequence[Sample], after: Sequence[Sample]
    ) -> "ExampleNoise | None":
        """Estimate it from the number of examples alone, or return None if that is unknown.

        Nothing pairs the examples, so the two scores count as independent binomial proportions.
        That overstates the error, which is the safe side.
        """
        size = before[0].size
        if not size:
            return None
        is_percentage = max(mean(before), mean(after)) > 1
        full_score = 100 if is_percentage else 1
        proportion = (mean(before) + mean(after)) / 2 / full_score
        # At exactly 0 or 1 the error would vanish, so stay half an example away from both.
        proportion = min(max(proportion, 0.5 / size), 1 - 0.5 / size)
        error = full_score * math.sqrt(2 * proportion * (1 - proportion) / size)
        return cls(error, better=0, worse=0, agrees=True)


def _shared_ids(runs: Sequence[Mapping[str, float]]) -> list[str]:
    return sorted(set(runs[0]).intersection(*runs[1:]))


def _score_table(runs: Sequence[Mapping[str, float]], ids: list[str]) -> "NDArray[Any]":
    """Return the per-example scores, with a row for each run and a column for each example."""
    import numpy as np

    rows = []
    for run in runs:
        rows.append([run[example_id] for example_id in ids])
    return np.array(rows, dtype=float)


def _paired_differences(
    objective: Objective, table_before: "NDArray[Any]", table_after: "NDArray[Any]"
) -> "NDArray[Any]":
    """Return each example's gain, averaged over the runs. A change by rounding counts as 0."""
    import numpy as np

    means_before = table_before.mean(axis=0)
    means_after = table_after.mean(axis=0)
    is_unchanged = np.isclose(means_before, means_after, rtol=_ROUNDING, atol=0)
    return np.where(is_unchanged, 0, objective.gain(means_before, means_after))


def _without_run_variance(
    variance: float, table_before: "NDArray[Any]", table_after: "NDArray[Any]"
) -> float:
    """Subtract the part of the differences' variance that run-to-run noise explains."""
    repeated = [table for table in (table_before, table_after) if len(table) > 1]
    if not repeated:
        return variance
    run_variances = [float(table.var(axis=0, ddof=1).sum()) for table in repeated]
    # A side with one run is taken to be as noisy as the other.
    from_before = run_variances[0] / len(table_before)
    from_after = run_variances[-1] / len(table_after)
    return max(0, variance - from_before - from_after)


def _metric_scale(
    metric_gain: float,
    differences: "NDArray[Any]",
    metric_before: float,
    table_before: "NDArray[Any]",
) -> float:
    """Return what one unit of an example's score is worth in the metric.

    The metric may be the mean, the sum or a percentage of its examples, and doesn't say which.
    """
    total_difference = float(differences.sum())
    if metric_gain and abs(total_difference) > _CANCELLED * float(abs(differences).sum()):
        return abs(metric_gain / total_difference)
    total_before = float(table_before.mean(axis=0).sum())
    if total_before:
        return abs(metric_before / total_before)
    return 1 / len(differences)


def _continuity_correction(differences: "NDArray[Any]", scale: float) -> float:
    """Return the size of one example's change, or 0 if the sum of them is close to continuous.

    The sum moves in steps where the changes are few, or all of one size.
    """
    import numpy as np

    sizes = abs(differences)
    sizes = sizes[sizes > _NEGLIGIBLE_DIFFERENCE * sizes.max()]
    if len(sizes) < _MIN_CHANGES_FOR_NORMAL or np.allclose(sizes, sizes[0], atol=0):
        return scale * float(sizes.mean())
    return 0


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
) -> Estimate:
    """Estimate the gain between two commits, with a two-sided confidence interval.

    Each commit has at least one run. `earlier` holds other commits' scores on the same split.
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
    sampling_margin = quantile(INTERVAL_TAIL) * example_noise.error if example_noise else 0
    margin = math.hypot(run_margin, sampling_margin)
    if not math.isfinite(abs(mean_gain) + margin):  # a diverged score can overflow
        return Estimate(mean_gain)
    return Estimate(mean_gain, (mean_gain - margin, mean_gain + margin), CONFIDENCE)
