"""The luck of the examples: how far a gain would move if the split had been drawn again."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from arbor.gate.rule import Sample
from arbor.gate.statistics import ROUNDING, gain, mean
from arbor.tree import Objective

if TYPE_CHECKING:
    from numpy.typing import NDArray

# With fewer changed examples than this, the normal approximation needs a continuity correction.
_MIN_CHANGES_FOR_NORMAL = 30
# A difference below this fraction of the largest one is no change of its own. Where the metric
# is not a mean, a change to one example shifts all the others slightly.
_NEGLIGIBLE_DIFFERENCE = 0.05
# Differences have cancelled out if their sum is below this fraction of their absolute sum.
_CANCELLED = 1e-9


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
    is_unchanged = np.isclose(means_before, means_after, rtol=ROUNDING, atol=0)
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
