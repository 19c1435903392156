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

        wanted = 1
        if has_moved and (self._varies(baseline) or self._varies(trunk)):
            wanted = min(_REPEATS, self.config.gate.max_repeats)
        while len(trunk.confirming_runs(split)) < wanted:
            is_behind = len(baseline.confirming_runs(split)) <= len(trunk.confirming_runs(split))
            if has_moved and (self._may_drift or is_behind):
                await self._run(baseline, split)
            await self._run(trunk, split)

    @property
    def _may_drift(self) -> bool:
        """Whether the score is a time, or has been seen to move with the machine."""
        tree = self.ledger.tree
        is_time = self.rule.rechecks and tree.root.measurements[-1].timing
        return self.rule.in_turns or is_time or tree.has_drifted

    def _varies(self, node: Node) -> bool:
        return len({run.score for run in node.runs(self.config.task.gate_split)}) > 1

    async def _run(self, node: Node, split: Split) -> None:
        run = await self.measurer.repeat(node, split, "final", self.rule.fixed_seed)
        if run.score is None:
            raise no_score(run)
