"""Measures the baseline and trunk once more as a study ends, on data that chose nothing."""

import asyncio
from dataclasses import dataclass
from typing import get_args

from arbor.config import Config
from arbor.errors import NoScore
from arbor.gate.rule import Rule
from arbor.measure.measurer import Measurer, no_score
from arbor.tree import Ledger, Node, Split

_REPEATS = 3  # of each side, if runs vary


@dataclass(frozen=True)
class Confirmation:
    config: Config
    ledger: Ledger
    measurer: Measurer
    rule: Rule

    async def run(self, seconds: float) -> None:
        """Take the runs that fit in so many seconds. A failure is noted, and stops nothing."""
        tree = self.ledger.tree
        try:
            async with asyncio.timeout(seconds):
                await self._measure_in_turns(tree.root, tree.trunk)
                for split in get_args(Split):  # the result compares these two on each
                    await self.measurer.refresh(split, tree.root, tree.trunk)
        except TimeoutError:
            self.ledger.note(
                "No time was left to score the final split. Resume with a larger budget.time."
            )
        except NoScore as error:
            self.ledger.note(f"The final split has no score: {error}")

    async def _measure_in_turns(self, baseline: Node, trunk: Node) -> None:
        task = self.config.task
        has_moved = trunk is not baseline
        split: Split
        if task.eval.final:
            split = "final"
        elif self._may_drift and has_moved:  # the baseline's runs are old by now
            split = task.gate_split
        else:
            return

        while len(trunk.confirming_runs(split)) < self._runs_wanted(baseline, trunk):
            is_behind = len(baseline.confirming_runs(split)) <= len(trunk.confirming_runs(split))
            if has_moved and (self._may_drift or is_behind):
                await self._run(baseline, split)
            await self._run(trunk, split)

    def _runs_wanted(self, baseline: Node, trunk: Node) -> int:
        """Return how often each side must run. The last run may be the first that differs."""
        if trunk is not baseline and (self._varies(baseline) or self._varies(trunk)):
            return min(_REPEATS, self.config.gate.max_repeats)
        return 1

    @property
    def _may_drift(self) -> bool:
        """Whether the score is a time, may come from a service, or has been seen to move."""
        tree = self.ledger.tree
        is_unsteady = tree.root.measurements[-1].timing or self.config.task.may_call_a_service
        return self.rule.in_turns or (self.rule.rechecks and is_unsteady) or tree.drifts > 0

    def _varies(self, node: Node) -> bool:
        return len({run.score for run in node.runs(self.config.task.gate_split)}) > 1

    async def _run(self, node: Node, split: Split) -> None:
        run = await self.measurer.repeat(node, split, "final", self.rule.fixed_seed)
        if run.score is None:
            raise no_score(run)
