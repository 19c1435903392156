"""Runs a search for a node, within its budget, and writes the values that won into its files."""

import asyncio
import posixpath
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from arbor.agents.tuning.ranges import parse_ranges
from arbor.agents.tuning.space import Space
from arbor.config import Config
from arbor.errors import UsageError
from arbor.lab import Worktree, in_thread
from arbor.lab.checkouts.worktree import Worktrees
from arbor.lab.compute.slots import Slots
from arbor.measure.measurer import Measurer, seed_from
from arbor.study.limits import Budget
from arbor.study.steps.evidence import GateRuns
from arbor.study.steps.scoring import Scoring
from arbor.study.tuning.free_slots import FreeSlots
from arbor.study.tuning.playoff import USUAL_RUNS, Playoff
from arbor.study.tuning.reply import Reply
from arbor.study.tuning.search import Search
from arbor.study.tuning.trials import Drafts, Limits, Outcome, Trials
from arbor.text import did_you_mean, duration
from arbor.tree import Code, Ledger, Node, Objective, Tuning, events as ev

MOST_TRIES = 200

_LEAST_RUNS = USUAL_RUNS + 3  # that the budget must have room for
_SHARE_OF_THE_STUDY = 1 / 2  # of its time and money that are left, which one search may take
_SHARE_OF_THE_NODE = 3 / 4  # of its time that is left. The executor has yet to finish
_SHARE_FOR_TRIES = 2 / 3  # of a search's time, at most


@dataclass(frozen=True)
class _Allowance:
    """What one search may take."""

    tries_end: float  # on the event loop's clock
    end: float
    dollars: float


@dataclass(frozen=True)
class Tuner:
    config: Config
    ledger: Ledger
    worktrees: Worktrees
    measurer: Measurer
    scoring: Scoring
    gate_runs: GateRuns
    budget: Budget
    slots: Slots

    async def tune(
        self, node: Node, worktree: Worktree, code: Code, params: list[str], tries: int, metric: str
    ) -> str:
        """Search from `code`, which is what the worktree holds, and describe the result.

        The worktree changes only at the very end, and only if other values have won.
        """
        if not 1 <= tries <= MOST_TRIES:
            raise UsageError(f"tries is between 1 and {MOST_TRIES}.")
        trials = self._trials(node, self._objective(metric))
        space = Space(parse_ranges(params), worktree)
        allowance = self._allowance(node)
        seed = seed_from(self.config.seed, "tuning", node.id, space.ranges, space.present, metric)

        async with self._drafts(node, code, space) as drafts:
            search = await self._begin(node, space, drafts, trials, seed, allowance)
            why_cut = await self._try_values(search, trials, tries, allowance)
        playoff = Playoff(search, trials)
        self.ledger.add(ev.Acted(node=node.id, text="tuning: checking the best on new seeds"))
        with suppress(TimeoutError):
            async with asyncio.timeout_at(allowance.end):
                await playoff.play(self._free_slots, lambda: trials.dollars < allowance.dollars)

        if playoff.winner:
            space.write(playoff.winner.trial.values, worktree)
        self.ledger.add(
            ev.Tuned(node=node.id, tuning=_record(params, space, trials, search, playoff))
        )
        task = self.config.task
        return str(Reply(task, self.measurer.runs, space, trials, search, playoff, why_cut))

    def _objective(self, metric: str) -> Objective:
        main = self.ledger.tree.objective
        others = self.config.task.objectives
        if metric in ("", main.metric):
            return main
        if metric not in others:
            suggestion = did_you_mean(metric, [main.metric, *others])
            raise UsageError(f"{metric} is not one of the task's objectives. {suggestion}")
        return Objective(others[metric], metric)

    def _trials(self, node: Node, objective: Objective) -> Trials:
        limits = Limits(self.config, self.ledger.tree, objective, self.gate_runs.tradeoffs("dev"))
        return Trials(self.config, node, objective, self.measurer, self.scoring, limits)

    def _allowance(self, node: Node) -> _Allowance:
        """Raise `UsageError` if the budget has no room for a search."""
        budget = self.budget
        nodes_seconds = budget.seconds_to_implement - budget.seconds_worked(node)
        seconds = min(
            _SHARE_OF_THE_STUDY * budget.seconds_for_work, _SHARE_OF_THE_NODE * nodes_seconds
        )
        one_run = self.ledger.tree.started_from(node).runs("dev")[0].seconds
        if seconds < _LEAST_RUNS * one_run:
            raise UsageError(
                f"A search needs time for {_LEAST_RUNS} evaluations of {one_run:.1f} s, "
                f"and could have {duration(max(0, seconds))}. Use `evaluate`."
            )

        _, studys_dollars = budget.meter("executor").room()
        _, nodes_dollars = budget.meter("executor", node.id).room()
        if self.config.budget.node.cost:
            nodes_dollars -= sum(tuning.cost for tuning in node.tunings)
        dollars = _SHARE_OF_THE_STUDY * min(studys_dollars, nodes_dollars)
        one_runs_cost = budget.evaluations.expected("dev")
        if dollars <= 0 or dollars < _LEAST_RUNS * one_runs_cost:
            raise UsageError(
                f"A search needs money for {_LEAST_RUNS} evaluations of ${one_runs_cost:.2f}, "
                f"and could have ${max(0, dollars):.2f}. Use `evaluate`."
            )

        now = asyncio.get_running_loop().time()
        for_tries = min(_SHARE_FOR_TRIES * seconds, seconds - USUAL_RUNS * one_run)
        return _Allowance(now + for_tries, now + seconds, dollars)

    @property
    def _free_slots(self) -> FreeSlots:
        tree = self.ledger.tree

        def can_a_node_begin() -> bool:
            return bool(tree.queue) and not tree.paused and not self.budget.reached()

        most = 0 if self.config.task.eval.exclusive else self.config.coordinator.parallel - 1
        return FreeSlots(self.slots, most, can_a_node_begin)

    @asynccontextmanager
    async def _drafts(self, node: Node, code: Code, space: Space) -> AsyncIterator[Drafts]:
        worktree = self.worktrees.get(f"{node.id}-tuning")
        pipeline = self.worktrees.project.pipeline
        composed = posixpath.join(pipeline.project, "params.yaml") if pipeline.hydra else None
        try:
            await worktree.open("tuning", code.commit, str(node.base))
            yield Drafts(space, worktree, composed)
        finally:
            await in_thread(worktree.remove)

    async def _begin(
        self,
        node: Node,
        space: Space,
        drafts: Drafts,
        trials: Trials,
        seed: int,
        allowance: _Allowance,
    ) -> Search:
        """Check that the values may change, and run the code as it is."""
        code = await drafts.commit(space.present)
        await drafts.check_each_can_change(code)
        with suppress(TimeoutError):
            async with asyncio.timeout_at(allowance.tries_end):
                present = await trials.run(space.present, code, seed, is_present=True)
                return Search(self.ledger, node, space, drafts, trials, present)
        raise UsageError("One run of your code took all the time that a search could have.")

    async def _try_values(
        self, search: Search, trials: Trials, tries: int, allowance: _Allowance
    ) -> str:
        """Run the tries. If there were fewer than were asked for, return why."""

        def can_pay() -> bool:
            one_try = trials.dollars / (1 + len(search.tried))
            to_come = USUAL_RUNS + self.config.coordinator.parallel
            return trials.dollars + to_come * one_try <= allowance.dollars

        try:
            async with asyncio.timeout_at(allowance.tries_end):
                await self._free_slots.run(search.jobs(tries, can_pay))
        except TimeoutError:
            return "There was no time for more."
        if search.is_exhausted:
            return "No other values are left."
        return "There was no money for more." if len(search.tried) < tries else ""


def _record(
    params: list[str], space: Space, trials: Trials, search: Search, playoff: Playoff
) -> Tuning:
    chosen = {}
    if playoff.winner:
        chosen = dict(zip(space.labels, playoff.winner.trial.values, strict=True))
    outcomes = [trial.outcome for trial in search.tried]
    return Tuning(
        metric=trials.objective.metric,
        ranges=params,
        before=dict(zip(space.labels, space.present, strict=True)),
        chosen=chosen,
        tries=len(outcomes),
        ended_early=outcomes.count(Outcome.ENDED_EARLY),
        failed=outcomes.count(Outcome.FAILED) + outcomes.count(Outcome.BEYOND_A_LIMIT),
        cost=trials.dollars,
    )
