"""The one way to measure: every score comes from `Measurer.measure`."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from arbor.config import Config, Scalar
from arbor.errors import LabError, NoScore
from arbor.gate.statistics import is_jitter
from arbor.lab.evaluation.evaluator import Evaluator, Request
from arbor.measure.accounts import EvaluationCosts
from arbor.measure.runs import RunStore
from arbor.tree import Code, Measurement, Node, Purpose, Split, StageName

_TRIES_WHEN_INPUTS_CHANGE = 3


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def seed_from(*parts: object) -> int:
    """Return a seed that these parts always give, and that others hardly ever do."""
    return int(_digest(*parts), 16) % 2**31


def no_score(run: Measurement) -> NoScore:
    """Return the error for a run that had to score. Agents aren't told a held-out one's log."""
    message = f"on {run.split}, {run.error}"
    if run.split == "dev":
        return NoScore(message)
    cure = "Its output is held out: ask the user to run `arbor check`."
    return NoScore(message, public=f"on {run.split}, the evaluation failed. {cure}")


def runs_with_code(split: Split, *nodes: Node) -> list[tuple[Measurement, Code]]:
    return [(run, node.code) for node in nodes if node.code for run in node.runs(split)]


class Measurer:
    """Chooses seeds, asks the evaluator, and keeps scores comparable when the inputs change."""

    def __init__(
        self,
        config: Config,
        evaluator: Evaluator,
        runs: RunStore,
        costs: EvaluationCosts,
        ask_person: Callable[[Node, Code], float] | None = None,
        earlier_studies: int = 0,
    ) -> None:
        """`ask_person` gives the next value of a task that a person measures.

        `earlier_studies` counts those that this one goes on from. Their runs chose its code, so its
        repeats get other seeds.
        """
        self._seed = seed_from(config.seed, earlier_studies) if earlier_studies else config.seed
        self.runs = runs
        self._config = config
        self._task = config.task
        self._evaluator = evaluator
        self._costs = costs
        self._ask_person = ask_person
        self._in_flight: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._surveying = asyncio.Lock()
        self._marks: Mapping[str, object] = {}  # of the inputs, at the last survey
        self._changed_inputs: list[str] = []
        # Two commits may be compared on a split that the baseline has not run on. Then the first
        # run settles where the score is, for its split, its stage and its inputs.
        self._first_shapes: dict[tuple[Split, StageName, str | None], str] = {}

    async def measure(
        self,
        code: Code,
        split: Split,
        seed: int,
        *,
        node: Node | None = None,
        stage: StageName = "full",
        purpose: Purpose = "screen",
        take: int = 0,
    ) -> Measurement:
        """Return a run of any code, a node's or not.

        The same arguments are never paid for twice. To repeat a run, ask for another `take`.
        """
        name = node.id if node else "code"
        key = f"{name}-{split}-{stage}-{_digest(code.tree, seed, purpose, take)[:10]}"
        async with self._in_flight[key]:
            known = self.runs.get(key)
            if known and not self.runs.is_stale(known):
                self._note_shape(known)
                return known
            entered = None
            if self._task.eval.manual and self._ask_person and node:
                entered = self._ask_person(node, code)
            planned = Measurement(
                key=key,
                node=node.id if node else None,
                tree=code.tree,
                split=split,
                seed=seed,
                stage=stage,
                purpose=purpose,
            )
            self.runs.add(await self._take(planned, code, entered))
        stored = self.runs.get(key)
        assert stored
        return stored

    async def repeat(
        self, node: Node, split: Split, purpose: Purpose, fixed_seed: bool = False
    ) -> Measurement:
        """Return one more run of a node's code, with a seed of its own unless `fixed_seed`."""
        assert node.code
        take = sum(run.split == split and run.tree == node.code.tree for run in node.measurements)
        if fixed_seed:
            seed = self._config.seed
        elif trained := self._trained_seeds(node, split, purpose):
            seed = trained[-1]
        else:
            seed = seed_from(self._seed, node.code.tree, split, take)
        return await self.measure(node.code, split, seed, node=node, purpose=purpose, take=take)

    async def measure_jitter(self, runs: Sequence[Measurement], code: Code) -> None:
        """Take one of a commit's runs again with its seed, to tell jitter from the seed's noise.

        That is done once, for the first commit whose runs vary by enough to leave it in doubt.
        """
        scores = [run.score or 0 for run in runs]
        circumstances = self.runs.circumstances
        if not runs or is_jitter(scores) or circumstances.jitter is not None:
            return
        task = self._task
        is_timed = task.eval.exclusive and circumstances.is_timing(self.runs.samples(runs))
        # These are no sample, so nothing that is claimed of them depends on the seed.
        if task.metric.exact or task.eval.manual or is_timed:
            return
        await self.measure(code, runs[-1].split, runs[-1].seed, purpose="same_seed")

    def _trained_seeds(self, node: Node, split: Split, purpose: Purpose) -> list[int]:
        """Return the seeds whose training, done for another split, can serve this one too."""
        if not self._task.eval.train or purpose == "proof":
            return []
        used = {run.seed for run in node.runs(split)}
        unused = [run for run in [*node.runs("dev"), *node.runs("test")] if run.seed not in used]
        gate_scores = {run.score for run in node.runs(self._task.gate_split)}
        if purpose == "contest" or node is self.runs.baseline or len(gate_scores) == 1:
            return [run.seed for run in unused]
        # A seed that helped the node to win would bias its later runs.
        return [run.seed for run in unused if run.purpose not in ("screen", "contest")]

    async def retake(self, run: Measurement, code: Code) -> None:
        """Replace a run whose files are lost, or whose inputs have changed. Raise `NoScore`."""
        entered = run.score if self._task.eval.manual else None
        again = await self._take(run, code, entered)
        if again.score is None:
            raise no_score(again)
        self.runs.add(again)

    async def refresh(self, split: Split, *nodes: Node) -> None:
        """Retake the nodes' runs that had other inputs. Compare scores only right after this."""
        await self.refresh_runs(lambda: runs_with_code(split, *nodes))

    async def refresh_runs(self, list_runs: Callable[[], list[tuple[Measurement, Code]]]) -> None:
        """Retake the listed runs until all of them have had the present inputs."""
        changes = 0
        while stale := [(run, code) for run, code in list_runs() if self.runs.is_stale(run)]:
            run, code = stale[0]
            surveys_before = len(self.runs.surveys)
            async with self._in_flight[run.key]:
                if self.runs.get(run.key) is run:  # or another task has retaken it meanwhile
                    await self.retake(run, code)
            changes += len(self.runs.surveys) - surveys_before
            if changes >= _TRIES_WHEN_INPUTS_CHANGE:
                raise self._inputs_keep_changing()

    def _inputs_keep_changing(self) -> LabError:
        problem = "The evaluation's data keeps being changed, so no scores can be compared"
        names = ", ".join(self._changed_inputs[:3])
        cure = (
            "If it is no input, name the real ones in task.data, "
            "or list its folder in sandbox.writable."
        )
        return LabError(f"{problem}: {names}. {cure}", public=f"{problem}.")

    async def _survey(self) -> str | None:
        """Return the digest of the inputs as they are now, and record it if it is new."""
        if self._task.eval.manual:
            return None
        async with self._surveying:
            before = self._marks
            now = self._marks = await self._evaluator.survey(self.runs.sharing)
            inputs = _digest(sorted(now.items()))[:32]
            if self.runs.surveys[-1:] != [inputs]:
                names = {*before, *now} if before else set()
                self._changed_inputs = sorted(
                    name for name in names if before.get(name) != now.get(name)
                )
                self.runs.add_survey(inputs, self._changed_inputs[:5])
        return inputs

    async def _take(self, planned: Measurement, code: Code, entered: float | None) -> Measurement:
        """Take a run again if the inputs change meanwhile, since it belongs to neither state."""
        for _ in range(_TRIES_WHEN_INPUTS_CHANGE):
            request = self._request(planned, code, entered, inputs=await self._survey())
            run = await self._evaluate(request, planned)
            if await self._survey() == run.inputs:
                self._note_shape(run)
                return run
        raise self._inputs_keep_changing()

    def _request(
        self, planned: Measurement, code: Code, entered: float | None, inputs: str | None
    ) -> Request:
        """Return the request for a run, which is held to how the baseline reported."""
        baseline = self.runs.baseline
        params: dict[str, Scalar] = {}
        if entered is not None:
            params["entered"] = entered
        units = [run.unit for run in baseline.measurements if run.unit is not None]
        if units:
            params["unit"] = units[0]
        shape = self._baseline_shape(planned)
        if not shape and planned.node is None:
            shape = self._first_shapes.get((planned.split, planned.stage, inputs))
        if shape:
            params["shape"] = shape
        is_screen = planned.purpose == "screen" and planned.stage == "full"
        return Request(
            key=planned.key,
            code=code,
            split=planned.split,
            seed=planned.seed,
            stage=planned.stage,
            node=planned.node,
            params=params,
            source=next((run.source for run in baseline.runs("dev")), None),
            sharing=self.runs.sharing,
            inputs=inputs,
            keeps_outputs=is_screen and planned.split == "dev",
            is_throwaway=planned.purpose == "tuning",
            is_timed=any(run.timing for run in baseline.measurements),
        )

    def _note_shape(self, run: Measurement) -> None:
        if run.shape and run.node is None:
            self._first_shapes.setdefault((run.split, run.stage, run.inputs), run.shape)

    def _baseline_shape(self, planned: Measurement) -> str | None:
        """Return where the baseline reported its score, on the same split and stage."""
        baseline = self.runs.baseline
        runs = [
            run
            for run in baseline.measurements
            if run.shape and run.split == planned.split and run.stage == planned.stage
        ]
        current = [run for run in runs if not self.runs.is_stale(run)]
        # Once the inputs have changed, the baseline settles it anew.
        if not current and planned.node != baseline.id:
            current = runs
        return current[0].shape if current else None

    async def _evaluate(self, request: Request, planned: Measurement) -> Measurement:
        """Retry a failed run as `task.eval.retries` says, and one at the gate at least once.

        The seed stays the same, or crashing on bad seeds would raise the mean.
        """
        retries = self._task.eval.retries
        if planned.purpose not in ("screen", "probe", "tuning"):
            retries = max(retries, 1)
        for number in range(1 + retries):
            # Unless the user asks for retries, code can't crash on purpose to go on later.
            is_retried = number < self._task.eval.retries
            request = request.model_copy(update={"is_retried_if_failed": is_retried})
            self._costs.admit(request.split)
            tracker = self.runs.tracker(request.key, request.node)
            result = await self._evaluator.run(request, tracker)
            run = planned.model_copy(update={**dict(result), "inputs": request.inputs})
            self._costs.charge(run)
            if run.score is not None:
                break
        return run
