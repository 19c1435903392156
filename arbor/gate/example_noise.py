"""The luck of the examples: how far a gain would move if the split had been drawn again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from arbor.gate.rule import Sample
from arbor.gate.statistics import INTERVAL_TAIL, ROUNDING, gain, mean, quantile
from arbor.tree import Objective

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = NDArray[Any]

# With fewer changed examples than this, the normal approximation needs a continuity correction.
_MIN_CHANGES_FOR_NORMAL = 30
# A difference below this fraction of the largest one is no change of its own. Where the metric
# is not a mean, a change to one example shifts all the others slightly.
_NEGLIGIBLE_DIFFERENCE = 0.05
# Differences have cancelled out if their sum is below this fraction of their absolute sum.
_CANCELLED = 1e-9
# Neighbouring rows share their luck if their correlation is this many standard errors above zero.
_NEIGHBOURS_Z = 3
# Such rows, if no groups were reported, are cut into this many consecutive blocks.
_BLOCKS = 20


@dataclass(frozen=True)
class ExampleNoise:
    """The sampling error of a gain, from a paired comparison of per-example scores."""

    error: float  # the gain's standard error if nothing had changed, in the metric's units
    margin: float  # half the width of the confidence interval around the gain that was seen
    better: int  # how many examples improved, or how many groups of them
    worse: int
    agrees: bool  # the examples' mean moved the same way as the metric
    step: float = 0  # the continuity correction, in the metric's units
    block_error: float = 0  # `error` over blocks, where neighbours share their luck without groups
    counted: str = "examples"  # what `better` and `worse` count

    @classmethod
    def of(
        cls, objective: Objective, before: Sequence[Sample], after: Sequence[Sample], noisy: bool
    ) -> "ExampleNoise | None":
        """Estimate it. Return None if the runs share too few examples, or none of them changed.

        The error is that of a sign-flip test, which for right-or-wrong scores is McNemar's. With
        `noisy`, the run-to-run part of it is left out, because `RunNoise` counts that.
        """
        runs_before = [sample for sample in before if sample.examples]
        runs_after = [sample for sample in after if sample.examples]
        if not runs_before or not runs_after:
            return cls._of_proportions(before, after)
        ids = _shared_ids([*runs_before, *runs_after])
        if 2 * len(ids) < len(runs_before[0].examples or ()):
            return None

        rows = _Tables(objective, _score_table(runs_before, ids), _score_table(runs_after, ids))
        groups = runs_before[0].groups or runs_after[0].groups
        units = rows
        if groups:
            # An example with no group is one by itself.
            units = rows.summed_by([groups.get(id) or (id,) for id in ids])
        differences = units.differences()
        if not differences.any():
            return None

        metric_gain = gain(objective, before, after)
        scale = _metric_scale(metric_gain, differences, mean(before), rows)
        margin = units.margin(noisy)
        block_error = 0.0
        if not groups and _neighbours_move_together(differences):
            blocks = rows.summed_by([row * _BLOCKS // len(ids) for row in range(len(ids))])
            block_error = blocks.error(noisy)
            margin = max(margin, blocks.margin(noisy))
        return cls(
            error=scale * units.error(noisy),
            margin=scale * margin,
            better=int((differences > 0).sum()),
            worse=int((differences < 0).sum()),
            agrees=metric_gain * float(differences.sum()) > 0,
            step=_continuity_correction(differences, scale),
            block_error=scale * block_error,
            counted="groups of examples" if groups else "examples",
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
        return cls(error, quantile(INTERVAL_TAIL) * error, better=0, worse=0, agrees=True)


@dataclass(frozen=True)
class _Tables:
    """Both sides' scores, with a row for each run and a column for each example or group.

    Its errors are those of the sum over all columns.
    """

    objective: Objective
    before: "Array"
    after: "Array"
    sizes: "Array | None" = None  # how many examples each column sums, if not one

    def summed_by(self, labels: Sequence[object]) -> "_Tables":
        """Return the tables with one column for all the examples that have the same label."""
        import numpy as np

        numbers: dict[object, int] = {}
        columns = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
        before = np.array([np.bincount(columns, weights=run) for run in self.before])
        after = np.array([np.bincount(columns, weights=run) for run in self.after])
        return _Tables(self.objective, before, after, np.bincount(columns))

    def differences(self) -> "Array":
        """Return each column's gain, averaged over the runs. A change by rounding counts as 0."""
        import numpy as np

        means_before = self.before.mean(axis=0)
        means_after = self.after.mean(axis=0)
        is_unchanged = abs(means_after - means_before) <= ROUNDING * abs(means_after)
        return np.where(is_unchanged, 0, self.objective.gain(means_before, means_after))

    def error(self, noisy: bool) -> float:
        """Return the standard error if each difference could as well have had the other sign."""
        differences = self.differences()
        variance = float(differences @ differences)
        if noisy:
            variance = max(0, variance - self._run_variance())
        return math.sqrt(variance)

    def margin(self, noisy: bool) -> float:
        """Return half the width of the confidence interval, from the spread about the mean gain."""
        count = self.before.shape[1]
        if count < 2:
            return math.inf
        centred = _Tables(self.objective, self._centred(self.before), self._centred(self.after))
        variance = centred.error(noisy) ** 2 * count / (count - 1)
        if self._is_right_or_wrong():
            # A few answers that all changed one way show too little spread. So half an example is
            # added in each direction, as in Agresti and Min's interval.
            variance += 1
        return quantile(INTERVAL_TAIL, count - 1) * math.sqrt(variance)

    def _centred(self, table: "Array") -> "Array":
        """Take each run's mean score away from each of its examples."""
        totals = table.sum(axis=1, keepdims=True)
        shares = 1 / table.shape[1] if self.sizes is None else self.sizes / self.sizes.sum()
        centred: Array = table - totals * shares
        return centred

    def _is_right_or_wrong(self) -> bool:
        return all(((table == 0) | (table == 1)).all() for table in (self.before, self.after))

    def _run_variance(self) -> float:
        """Return the part of the differences' variance that run-to-run noise explains."""
        repeated = [table for table in (self.before, self.after) if len(table) > 1]
        if not repeated:
            return 0
        variances = [float(table.var(axis=0, ddof=1).sum()) for table in repeated]
        # A side with one run is taken to be as noisy as the other.
        return variances[0] / len(self.before) + variances[-1] / len(self.after)


def _shared_ids(runs: Sequence[Sample]) -> list[str]:
    """Return the ids that every run has, in the order in which the first one reported them."""
    first, *others = [run.examples or {} for run in runs]
    shared = set(first).intersection(*others)
    return [id for id in first if id in shared]


def _score_table(runs: Sequence[Sample], ids: list[str]) -> "Array":
    import numpy as np

    rows = []
    for run in runs:
        examples = run.examples or {}
        rows.append([examples[id] for id in ids])
    return np.array(rows, dtype=float)


def _neighbours_move_together(differences: "Array") -> bool:
    """Return whether a row's gain predicts the next one's, as among the rows of one document.

    Luck cuts both ways. Where no row gets worse, a run of gains is taken for the order of the rows,
    which may be sorted by difficulty.
    """
    if differences.min() >= 0 or differences.max() <= 0:
        return False
    centred = differences - differences.mean()
    products = centred[:-1] * centred[1:]
    return float(products.sum()) > _NEIGHBOURS_Z * math.sqrt(float(products @ products))


def _metric_scale(
    metric_gain: float, differences: "Array", metric_before: float, rows: _Tables
) -> float:
    """Return what one unit of an example's score is worth in the metric.

    The metric may be the mean, the sum or a percentage of its examples, and doesn't say which.
    """
    total_difference = float(differences.sum())
    if metric_gain and abs(total_difference) > _CANCELLED * float(abs(differences).sum()):
        return abs(metric_gain / total_difference)
    total_before = float(rows.before.mean(axis=0).sum())
    if total_before:
        return abs(metric_before / total_before)
    example_count: int = rows.before.shape[1]
    return 1 / example_count


def _continuity_correction(differences: "Array", scale: float) -> float:
    """Return the size of one example's change, or 0 if the sum of them is close to continuous.

    The sum moves in steps where the changes are few, or all of one size.
    """
    import numpy as np

    sizes = abs(differences)
    sizes = sizes[sizes > _NEGLIGIBLE_DIFFERENCE * sizes.max()]
    if len(sizes) < _MIN_CHANGES_FOR_NORMAL or np.allclose(sizes, sizes[0], atol=0):
        return scale * float(sizes.mean())
    return 0
