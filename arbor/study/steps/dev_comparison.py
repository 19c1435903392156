"""Tells an executor how its code compares with other code on dev, and how noisy that is."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean, stdev

from arbor.config import Config
from arbor.digits import rough, rough_gain
from arbor.gate.example_noise import ExampleNoise
from arbor.gate.intervals import standard_error
from arbor.gate.rule import Sample
from arbor.gate.statistics import is_close, varies
from arbor.measure.measurer import Measurer
from arbor.text import number
from arbor.tree import Code, Measurement, MissingEvidence, Node, Tree


@dataclass(frozen=True)
class DevComparison:
    """It reads only runs on dev, so not even the noise of a held-out split reaches an agent."""

    config: Config
    tree: Tree
    measurer: Measurer

    def of_run(self, node: Node, run: Measurement) -> list[str]:
        """Compare a run with the code that the node started from, and with its best other edits."""
        base = self.tree.started_from(node)
        whose = "Trunk, when it was measured"
        if node.start_from:
            whose = "The code that you started from"
        lines = [f"{self.tree.metric} on dev: {number(run.score)}. {whose}: {number(base.dev)}."]
        if screens := [other for other in base.runs("dev") if other.purpose == "screen"]:
            lines.append(self._difference(screens[-1], run))
        if other := self._best_other_variant(node, run):
            difference = self._difference(other, run)
            lines.append(f"Your best other variant had {number(other.score)}. {difference}")
        return lines

    async def with_other_seeds(self, code: Code, base: Code, repeats: int) -> str:
        mine = await self._runs_with_other_seeds(code, repeats)
        theirs = await self._runs_with_other_seeds(base, repeats)
        my_scores = [run.score for run in mine if run.score is not None]
        their_scores = [run.score for run in theirs if run.score is not None]
        if len(my_scores) < repeats or len(their_scores) < repeats:
            return "With other seeds, a run gave no score."
        if not varies(my_scores) and not varies(their_scores):
            return (
                f"With {repeats} other seeds, neither score varies: "
                "there is no noise from run to run."
            )
        gain = self.tree.objective.gain(fmean(their_scores), fmean(my_scores))
        return (
            f"With {repeats} other seeds: {_describe(my_scores)}, "
            f"against {_describe(their_scores)}. {self._gain_with_noise(gain, theirs, mine)}"
        )

    async def _runs_with_other_seeds(self, code: Code, repeats: int) -> list[Measurement]:
        """Return runs that are no node's, so that the gate ignores them."""
        seeds = range(self.config.seed + 1, self.config.seed + 1 + repeats)
        return [await self.measurer.measure(code, "dev", seed, purpose="probe") for seed in seeds]

    def _is_comparable(self, run: Measurement) -> bool:
        is_full_on_dev = run.split == "dev" and run.stage == "full" and run.score is not None
        return is_full_on_dev and not self.measurer.runs.is_stale(run)

    def _best_other_variant(self, node: Node, run: Measurement) -> Measurement | None:
        base = self.tree.started_from(node).code
        assert base
        others = [
            other
            for other in node.measurements
            if other.purpose == "screen"
            and other.tree not in (run.tree, base.tree)
            and self._is_comparable(other)
        ]
        oriented = self.tree.objective.oriented
        return max(others, key=lambda other: oriented(other.score or 0), default=None)

    def _difference(self, before: Measurement, after: Measurement) -> str:
        assert before.score is not None and after.score is not None
        if is_close(before.score, after.score):
            return "That is a tie."
        gain = self.tree.objective.gain(before.score, after.score)
        return self._gain_with_noise(gain, [before], [after])

    def _gain_with_noise(
        self, gain: float, before: list[Measurement], after: list[Measurement]
    ) -> str:
        error = self._error(before, after)
        if not error:
            return f"The gain is {rough_gain(gain)}."
        text = f"The gain is {rough_gain(gain)}, with a standard error of {rough(error)}"
        return f"{text}: luck could explain it." if abs(gain) < 2 * error else f"{text}."

    def _error(self, before: list[Measurement], after: list[Measurement]) -> float:
        """Return a gain's standard error from the examples and from repeats, or 0 if unknown."""
        try:
            old = self.measurer.runs.samples(before)
            new = self.measurer.runs.samples(after)
        except MissingEvidence:
            return 0
        objective = self.tree.objective
        if len(after) > 1:
            return standard_error(objective, old, new)
        # Between two single runs, each example's difference holds the noise of the runs too.
        examples = ExampleNoise.of(objective, old, new, noisy=False)
        without_examples = [Sample(old[0].score)], [Sample(new[0].score)]
        from_runs = standard_error(objective, *without_examples, self._repeats(before[0], after[0]))
        return max(from_runs, examples.error if examples else 0)

    def _repeats(self, *compared: Measurement) -> list[list[float]]:
        """Return the dev scores of these runs' code, and of the tip's, with a list for each."""
        trees = {run.tree for run in compared}
        trees.update(run.tree for run in self.tree.tip.runs("dev"))
        scores = defaultdict(list)
        for run in self.tree.measurements.values():
            if run.tree in trees and run.purpose != "same_seed" and self._is_comparable(run):
                scores[run.tree].append(run.score or 0)
        return list(scores.values())


def _describe(scores: list[float]) -> str:
    return f"{number(fmean(scores))} (standard deviation {rough(stdev(scores))})"
