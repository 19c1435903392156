"""The one way to measure: every score of a study comes from `Measurer.measure`."""

import asyncio
import hashlib
from collections import defaultdict
from functools import partial

from arbor.errors import LabError, NoScore
from arbor.lab import Lab, in_thread, jobs
from arbor.lab.evaluation import Evaluation
from arbor.study.limits import Budget
from arbor.study.steps import manual
from arbor.tree import Code, Ledger, Measurement, Node, Purpose, Split, events as ev

_TRIES_WHEN_LOST = 3


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


class Measurer:
    def __init__(self, lab: Lab, ledger: Ledger, budget: Budget) -> None:
        self._lab, self._ledger, self._tree, self._config, self._budget = lab, ledger, ledger.tree, lab.config, budget
        self._in_flight: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def measure(
        self,
        code: Code,
        split: Split,
        seed: int,
        *,
        node: Node | None = None,
        stage: str = "full",
        purpose: Purpose = "screen",
        take: int = 0,
    ) -> Measurement:
        """Any code, a node's or not. The same arguments are never paid for twice: a repeat is another `take`."""
        key = f"{node.id if node else 'code'}-{split}-{stage}-{_digest(code.tree, seed, purpose, take)[:10]}"
        async with self._in_flight[key]:
            if key not in self._tree.measurements:
                is_manual = self._config.task.eval.manual
                entered = manual.next_value(self._lab, self._ledger, node, code) if is_manual and node else None
                what = {"tree": code.tree, "split": split, "seed": seed, "stage": stage, "purpose": purpose}
                run = await self._take(Measurement(key=key, node=node and node.id, **what), code, entered)
                self._ledger.add(ev.Measured(measurement=run))
        return self._tree.measurements[key]

    async def repeat(self, node: Node, split: Split, purpose: Purpose, fixed_seed: bool = False) -> Measurement:
        """One more run of a node's code, with a seed of its own."""
        assert node.code
        take = sum((run.split, run.tree) == (split, node.code.tree) for run in node.measurements)
        seed = self._config.seed
        if not fixed_seed:
            seed = int(_digest(seed, node.code.tree, split, take), 16) % 2**31
        return await self.measure(node.code, split, seed, node=node, purpose=purpose, take=take)

    async def retake(self, run: Measurement, code: Code) -> None:
        """The same code and seed again, in place of a run whose files are lost."""
        blank = run.model_copy(update={"score": None})
        if (again := await self._take(blank, code, run.score if self._config.task.eval.manual else None)).score is None:
            raise no_score(again)
        self._ledger.add(ev.Measured(measurement=again))

    async def _take(self, blank: Measurement, code: Code, entered: float | None) -> Measurement:
        """Past dev, one failure gives up nothing. The seed stays, or crashing on bad seeds would raise the mean."""
        evaluation = Evaluation(self._lab, blank, code.commit, entered)
        for _ in range(1 + max(self._config.task.eval.retries, blank.purpose != "screen")):
            if (run := evaluation.read(await self._run(evaluation, blank))).score is not None:
                break
        await in_thread(evaluation.discard)
        return run

    async def _run(self, evaluation: Evaluation, run: Measurement) -> jobs.Outcome:
        lab, queued = self._lab, partial(self._budget.forgive, self._tree.nodes[run.node]) if run.node else None
        alone = self._config.task.eval.exclusive and not lab.cluster  # there, a job gets a machine to itself
        async with lab.slots.hold(), lab.slots.command(alone):
            job = evaluation.job
            if (earlier := self._tree.jobs.get(run.key)) and evaluation.is_prepared:  # submitted by an earlier process
                outcome = await jobs.wait(lab.compute, earlier.handle, job, queued)
                if outcome.ending == "ok":
                    return outcome
            for _ in range(_TRIES_WHEN_LOST):
                await evaluation.prepare()
                handle = lab.compute.submit(job)
                self._ledger.add(ev.Submitted(key=run.key, node=run.node, handle=handle))
                if (outcome := await jobs.wait(lab.compute, handle, job, queued)).ending != "lost":
                    return outcome
                lab.check_disk()
        raise LabError(f"the evaluation was lost {_TRIES_WHEN_LOST} times: {outcome.error}")


def no_score(run: Measurement) -> NoScore:
    told = f"on {run.split}, the evaluation failed. Its output is held out: ask the user to run `arbor check`."
    return NoScore(f"on {run.split}, {run.error}", public=None if run.split == "dev" else told)
