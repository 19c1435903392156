"""Turns values into commits, and runs them on dev. The runs are no node's, so no gate sees them."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from statistics import median

from arbor.agents.tuning.space import Space, Values
from arbor.config import Config
from arbor.errors import UsageError
from arbor.gate.guards import Guards
from arbor.gate.rule import Evidence
from arbor.gate.samples import as_samples
from arbor.gate.tradeoffs import Tradeoffs
from arbor.lab import Worktree, untrusted
from arbor.measure.measurer import Measurer
from arbor.study.steps.scoring import SHORT_STAGES, Scoring
from arbor.tree import Code, Measurement, Node, Objective, Purpose, StageName, Tree

_LEAST_FOR_A_MEDIAN = 3  # earlier scores at a short stage


class Outcome(IntEnum):
    """How far a try got, from the worst to the best."""

    FAILED = 0
    ENDED_EARLY = 1
    BEYOND_A_LIMIT = 2
    SCORED = 3


@dataclass(frozen=True)
class Trial:
    values: Values
    code: Code
    outcome: Outcome
    run: Measurement  # its last
    problem: str = ""


class Drafts:
    """Commits values in a worktree of its own, so that a kill leaves none in the node's."""

    def __init__(self, space: Space, worktree: Worktree, composed: str | None) -> None:
        """`composed` names the params file that Hydra makes from other files, if it does."""
        self._space = space
        self._worktree = worktree
        self._composed: dict[str, bytes] = {}
        if composed and (content := untrusted.read(worktree.root, composed)):
            self._composed[composed] = content
        self._lock = asyncio.Lock()

    async def commit(self, values: Values) -> Code:
        """Return the node's code with these values. Raise `UsageError` if it would be void."""
        async with self._lock:
            # It is composed anew only for some edits, and could keep the last try's values.
            for name, content in self._composed.items():
                untrusted.write(self._worktree.root, name, content)
            self._space.write(values, self._worktree)
            snapshot = await self._worktree.snapshot("Try other values")
        if snapshot.objections:
            objections = "; ".join(snapshot.objections[:5])
            raise UsageError(f"Other values would void the experiment: {objections}.")
        return snapshot.code

    async def check_each_can_change(self, present: Code) -> None:
        for index, wanted in enumerate(self._space.ranges):
            changed = await self.commit(self._space.with_only_one_changed(index))
            if changed.tree == present.tree:
                raise UsageError(f"A change of {wanted.place} doesn't reach the evaluation.")


class Limits:
    """What the task allows of the metrics that are not searched, going by dev's runs alone."""

    def __init__(self, config: Config, tree: Tree, objective: Objective, best: Tradeoffs) -> None:
        self._task = config.task
        self._main = tree.objective
        self._objective = objective
        baseline = as_samples(config.task, None, tree.root.runs("dev"))
        self._tip = as_samples(config.task, None, tree.tip.runs("dev"))
        self._guards = Guards(config.task, baseline)
        self._tradeoffs = replace(best, repeats=baseline)

    def broken_by(self, runs: Sequence[Measurement]) -> str:
        """Return why code with these runs could not win, or an empty text."""
        samples = as_samples(self._task, None, runs)
        if broken := self._guards.broken(samples):
            return broken[0]
        evidence = Evidence(self._main, trunk=self._tip, candidate=samples)
        losses = self._tradeoffs.losses_by_improved_objective(evidence)
        return losses.get(self._objective.metric, "")


class Trials:
    """Runs the tries of one search, and adds up what they cost."""

    def __init__(
        self,
        config: Config,
        node: Node,
        objective: Objective,
        measurer: Measurer,
        scoring: Scoring,
        limits: Limits,
    ) -> None:
        self.objective = objective
        self.limits = limits
        self._config = config
        self._node = node
        self._measurer = measurer
        self._scoring = scoring
        self._short_scores: dict[StageName, list[float]] = defaultdict(list)
        self._costs: dict[str, float] = {}  # by run

    @property
    def dollars(self) -> float:
        return sum(self._costs.values())

    def value(self, run: Measurement) -> float | None:
        """Return what a run scored in the metric that is searched."""
        if self.objective.metric in self._config.task.objectives:
            return run.metrics.get(self.objective.metric)
        return run.score

    def merit(self, run: Measurement) -> float:
        """Return that score so that higher is better, or 0 if there is none."""
        return self.objective.oriented(self.value(run) or 0)

    def rank(self, trial: Trial) -> tuple[Outcome, bool, float]:
        """Return a sort key that is higher for a better try."""
        return trial.outcome, trial.run.stage != SHORT_STAGES[0], self.merit(trial.run)

    async def measure(
        self, code: Code, seed: int, stage: StageName = "full", purpose: Purpose = "tuning"
    ) -> Measurement:
        run = await self._measurer.measure(code, "dev", seed, stage=stage, purpose=purpose)
        self._costs[run.key] = max(0.0, run.metrics.get(self._config.task.eval.cost or "", 0))
        return run

    async def run(self, values: Values, code: Code, seed: int, is_present: bool = False) -> Trial:
        """Run the short stages, and then dev, unless the try fails or is weak before that."""
        # The present code was not picked for its luck, so the stages that it caches may be used.
        purpose: Purpose = "probe" if is_present else "tuning"
        stages = [stage for stage in SHORT_STAGES if stage in self._config.budget.stages]
        for stage in [*stages, "full"]:
            run = await self.measure(code, seed, stage, purpose)
            if not is_present:  # the journal has all that is needed of a try
                untrusted.remove_tree(self._measurer.runs.files.folder(run.key))
            if run.score is None:
                return Trial(values, code, Outcome.FAILED, run, run.error)
            if stage != "full" and await self._is_weak(run):
                return Trial(values, code, Outcome.ENDED_EARLY, run)
        if broken := self.limits.broken_by([run]):
            return Trial(values, code, Outcome.BEYOND_A_LIMIT, run, broken)
        return Trial(values, code, Outcome.SCORED, run)

    async def _is_weak(self, run: Measurement) -> bool:
        """Note a short run. Return whether most tries did better, or a node would stop there."""
        earlier = self._short_scores[run.stage]
        if self.value(run) is not None:
            is_behind = len(earlier) >= _LEAST_FOR_A_MEDIAN and self.merit(run) < median(earlier)
            earlier.append(self.merit(run))
            if is_behind:
                return True
        tolerance = self._config.budget.stages[run.stage].tolerance
        return bool(await self._scoring.why_stopped(self._node, run, tolerance))
