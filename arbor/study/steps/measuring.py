"""The one way to measure: every score of a study comes from `Measurer.measure`."""

import asyncio
import hashlib
from collections import defaultdict
from functools import partial

from arbor.errors import LabError, NoScore
from arbor.lab import Lab, in_thread, jobs
from arbor.lab.evaluation.evaluation import Evaluation
from arbor.study.limits import Budget
from arbor.study.steps import manual
from arbor.tree import Code, Ledger, Measurement, Node, Purpose, Split, events as ev

_TRIES_WHEN_LOST = 3
_TRIES_WHEN_INPUTS_CHANGE = 3


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


class Measurer:
    def __init__(self, lab: Lab, ledger: Ledger, budget: Budget) -> None:
        self._lab, self._ledger, self._tree, self._config, self._budget = (
            lab,
            ledger,
            ledger.tree,
            lab.config,
            budget,
        )
        self._in_flight: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._marks: dict[str, object] = {}
        self._changed: list[str] = []
        self._surveying = asyncio.Lock()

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
            if key not in self._tree.measurements or self._tree.is_stale(
                self._tree.measurements[key]
            ):
                is_manual = self._config.task.eval.manual
                entered = (
                    manual.next_value(self._lab, self._ledger, node, code)
                    if is_manual and node
                    else None
                )
                what = {
                    "tree": code.tree,
                    "split": split,
                    "seed": seed,
                    "stage": stage,
                    "purpose": purpose,
                }
                run = await self._take(
                    Measurement(key=key, node=node and node.id, **what), code, entered
                )
                self._ledger.add(ev.Measured(measurement=run))
        return self._tree.measurements[key]

    async def repeat(
        self, node: Node, split: Split, purpose: Purpose, fixed_seed: bool = False
    ) -> Measurement:
        """One more run of a node's code, with a seed of its own."""
        assert node.code
        take = sum((run.split, run.tree) == (split, node.code.tree) for run in node.measurements)
        seed = self._config.seed
        if not fixed_seed and (trained := self._trained_seeds(node, split, purpose)):
            seed = trained[-1]
        elif not fixed_seed:
            seed = int(_digest(seed, node.code.tree, split, take), 16) % 2**31
        return await self.measure(node.code, split, seed, node=node, purpose=purpose, take=take)

    def _trained_seeds(self, node: Node, split: Split, purpose: Purpose) -> list[int]:
        """Those with which it has been trained for another split. One that helped it win would flatter it later."""
        if not self._config.task.eval.train or purpose == "proof":
            return []
        used, gated = (
            {run.seed for run in node.runs(split)},
            node.runs(self._config.task.gate_split),
        )
        others = [run for run in [*node.runs("dev"), *node.runs("test")] if run.seed not in used]
        takes_any = (
            purpose == "contest"
            or node is self._tree.root
            or len({run.score for run in gated}) == 1
        )
        return [run.seed for run in others if takes_any or run.purpose not in ("screen", "contest")]

    async def retake(self, run: Measurement, code: Code) -> None:
        """The same code and seed again, in place of a run whose files are lost or whose inputs have changed."""
        blank = run.model_copy(update={"score": None})
        if (
            again := await self._take(
                blank, code, run.score if self._config.task.eval.manual else None
            )
        ).score is None:
            raise no_score(again)
        self._ledger.add(ev.Measured(measurement=again))

    async def refresh(self, split: Split, *nodes: Node) -> None:
        """Takes again those of their runs that had other inputs. Scores are compared only right after this."""
        changes = 0
        while stale := [
            (run, node) for node in nodes for run in node.runs(split) if self._tree.is_stale(run)
        ]:
            (run, node), surveys = stale[0], len(self._tree.inputs)
            async with self._in_flight[run.key]:
                if node.code and self._tree.is_stale(self._tree.measurements[run.key]):
                    await self.retake(run, node.code)
            if (changes := changes + len(self._tree.inputs) - surveys) >= _TRIES_WHEN_INPUTS_CHANGE:
                raise self._keep_changing()

    async def _survey(self) -> str | None:
        """The digest of the inputs as they are now. The journal hears of each change."""
        if self._config.task.eval.manual:
            return None
        async with self._surveying:
            before, now = self._marks, await in_thread(self._lab.fingerprint)
            self._marks, inputs = now, _digest(sorted(now.items()))[:32]
            if [inputs] != self._tree.inputs[-1:]:
                self._changed = sorted(
                    name for name in {*before, *now} if before and before.get(name) != now.get(name)
                )
                self._ledger.add(ev.Surveyed(inputs=inputs, changed=self._changed[:5]))
        return inputs

    def _keep_changing(self) -> LabError:
        problem = "The evaluation's data keeps being changed, so no scores can be compared"
        cure = "If it is no input, name the real ones in task.data, or list its folder in sandbox.writable."
        return LabError(f"{problem}: {', '.join(self._changed[:3])}. {cure}", public=f"{problem}.")

    async def _take(self, blank: Measurement, code: Code, entered: float | None) -> Measurement:
        """A run during which the inputs changed belongs to neither state of them."""
        unit = next(
            (run.unit for run in self._tree.root.measurements if run.unit is not None), None
        )
        params: dict[str, object] = {
            name: it for name, it in {"entered": entered, "unit": unit}.items() if it is not None
        }
        source = next((run.source for run in self._tree.root.runs("dev")), None)
        for _ in range(_TRIES_WHEN_INPUTS_CHANGE):
            blank = blank.model_copy(update={"inputs": await self._survey(), "source": source})
            run = await self._try(Evaluation(self._lab, blank, code.commit, params), blank)
            if await self._survey() == run.inputs:
                return run
        raise self._keep_changing()

    async def _try(self, evaluation: Evaluation, blank: Measurement) -> Measurement:
        """Past dev, one failure gives up nothing. The seed stays, or crashing on bad seeds would raise the mean."""
        for _ in range(
            1 + max(self._config.task.eval.retries, blank.purpose not in ("screen", "probe"))
        ):
            self._budget.admit(blank.split)
            self._budget.charge(run := await evaluation.read(await self._run(evaluation, blank)))
            if run.score is not None:
                break
        await in_thread(evaluation.discard)
        return run

    async def _run(self, evaluation: Evaluation, run: Measurement) -> jobs.Outcome:
        lab, queued = (
            self._lab,
            partial(self._budget.forgive, self._tree.nodes[run.node]) if run.node else None,
        )
        alone = (
            self._config.task.eval.exclusive and not lab.cluster
        )  # there, a job gets a machine to itself
        async with lab.slots.hold(), lab.slots.command(alone):
            job = evaluation.job
            if (
                earlier := self._tree.jobs.get(run.key)
            ) and evaluation.is_prepared:  # submitted by an earlier process
                outcome = await jobs.wait(lab.compute, earlier.handle, job, queued)
                if outcome.ending == "ok":
                    return outcome
            for _ in range(_TRIES_WHEN_LOST):
                await evaluation.prepare(run.inputs)
                handle = lab.compute.submit(job)
                self._ledger.add(ev.Submitted(key=run.key, node=run.node, handle=handle))
                if (outcome := await jobs.wait(lab.compute, handle, job, queued)).ending != "lost":
                    return outcome
                lab.check_disk()
        raise LabError(f"the evaluation was lost {_TRIES_WHEN_LOST} times: {outcome.error}")


def no_score(run: Measurement) -> NoScore:
    told = f"on {run.split}, the evaluation failed. Its output is held out: ask the user to run `arbor check`."
    return NoScore(f"on {run.split}, {run.error}", public=None if run.split == "dev" else told)
