"""The one way to measure: every score of a study comes from `Measurer.measure`."""

import asyncio
import hashlib
from collections import defaultdict
from functools import partial
from typing import Literal

from arbor.errors import LabError
from arbor.lab.compute import jobs
from arbor.lab.compute.processes import in_thread
from arbor.lab.evaluation import Evaluation, Reading
from arbor.lab.lab import Lab
from arbor.study.steps import manual
from arbor.study.steps.stopwatch import Stopwatch
from arbor.text import number
from arbor.tree import events as ev
from arbor.tree.ledger import Ledger
from arbor.tree.node import Node
from arbor.tree.records import Code, Measurement, Split

Purpose = Literal["screen", "contest", "trunk", "final"]
_TRIES_WHEN_LOST = 3


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


class Measurer:
    def __init__(self, lab: Lab, ledger: Ledger, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch
        self._lab, self._ledger, self._tree, self._config = lab, ledger, ledger.tree, lab.config
        self._in_flight: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def measure(
        self,
        node: Node,
        code: Code,
        split: Split,
        seed: int,
        stage: str = "full",
        purpose: Purpose = "screen",
        take: int = 0,
    ) -> Measurement:
        """The same arguments are never paid for twice: a repeat is another `take`."""
        key = f"{node.id}-{split}-{stage}-{_digest(code.tree, seed, purpose, take)[:10]}"
        async with self._in_flight[key]:
            if key not in self._tree.measurements:
                is_manual = self._config.task.eval.manual
                entered = manual.next_value(self._lab, self._ledger, node, code) if is_manual else None
                evaluation = Evaluation(self._lab, key, node.id, code.commit, split, seed, stage, entered)
                for _ in range(self._config.task.eval.retries + 1):
                    result, seconds = await self._run(evaluation, key, node)
                    if result.score is not None:
                        break
                known = {"key": key, "node": node.id, "tree": code.tree, "split": split, "seed": seed, "stage": stage}
                run = Measurement(**known, **vars(result), seconds=seconds, purpose=purpose)
                self._ledger.add(ev.Measured(measurement=run))
                await in_thread(evaluation.discard)
        return self._tree.measurements[key]

    async def _run(self, evaluation: Evaluation, key: str, node: Node) -> tuple[Reading, float]:
        lab, queued = self._lab, partial(self._stopwatch.forgive, node)
        alone = self._config.task.eval.exclusive and not lab.cluster  # there, a job gets a machine to itself
        async with lab.slots.hold(), lab.slots.command(alone):
            job = evaluation.job
            if key in self._tree.jobs and evaluation.is_prepared:  # submitted by an earlier process
                outcome = await jobs.wait(lab.compute, self._tree.jobs[key].handle, job, queued)
                if outcome.ending == "ok":
                    return evaluation.read(outcome), outcome.seconds
            for _ in range(_TRIES_WHEN_LOST):
                await evaluation.prepare()
                handle = lab.compute.submit(job)
                self._ledger.add(ev.Submitted(key=key, node=node.id, handle=handle))
                if (outcome := await jobs.wait(lab.compute, handle, job, queued)).ending != "lost":
                    return evaluation.read(outcome), outcome.seconds
                lab.check_disk()
        raise LabError(f"the evaluation was lost {_TRIES_WHEN_LOST} times: {outcome.error}")

    async def repeat(self, node: Node, split: Split, purpose: Purpose, fixed_seed: bool = False) -> Measurement:
        """One more run of a node's code, with a seed of its own."""
        assert node.code
        take = sum((run.split, run.tree) == (split, node.code.tree) for run in node.measurements)
        seed = self._config.seed
        if not fixed_seed:
            seed = int(_digest(seed, node.code.tree, split, take), 16) % 2**31
        return await self.measure(node, node.code, split, seed, purpose=purpose, take=take)

    async def on_dev(self, node: Node, code: Code, stage: str = "full") -> Measurement:
        return await self.measure(node, code, "dev", self._config.seed, stage, take=node.attempts)

    async def screen(self, node: Node, code: Code) -> tuple[Measurement, str]:
        """Dev, after the short stages. Returns the last run, and why it gives no score, if it doesn't."""
        for stage in ("smoke", "pilot"):
            if not (limits := self._config.budget.stages.get(stage)):
                continue
            run, trunk = await self.on_dev(node, code, stage), self._tree.trunk
            if run.score is None:
                return run, f"stopped at the {stage} stage: {_failure(run)}"
            assert trunk.code
            bar = (await self.on_dev(trunk, trunk.code, stage)).score
            if bar is not None and self._tree.sign * (bar - run.score) > abs(bar) * limits.tolerance / 100:
                scores = f"{number(run.score)} against trunk's {number(bar)}"
                return run, f"stopped at the {stage} stage: {scores}, more than {limits.tolerance:g}% behind"
        run = await self.on_dev(node, code)
        return run, _failure(run) if run.score is None else ""


def _failure(run: Measurement) -> str:
    so_far = ", ".join(f"{name} {number(value)}" for name, value in list(run.metrics.items())[:10])
    return run.error + (f"\nPartial metrics, never gated: {so_far}" if so_far else "")
