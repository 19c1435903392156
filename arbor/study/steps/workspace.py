"""A node's worktree as an executor may use it, or someone who edits through the API or MCP."""

from functools import partial
from pathlib import Path
from typing import Any

from arbor.agents.executors.model import brief_with_rules
from arbor.agents.roles import Assignment, Output
from arbor.config import Config
from arbor.curves import Plots
from arbor.errors import UsageError
from arbor.gate.rule import violations
from arbor.lab import Snapshot, Worktree
from arbor.lab.compute.slots import Slots
from arbor.lab.dvc.commits import Commits
from arbor.study.access import AgentAccess
from arbor.study.limits import Budget
from arbor.study.steps.dev_comparison import DevComparison
from arbor.study.steps.scoring import Scoring
from arbor.study.tuning.tuner import Tuner
from arbor.tree import Measurement, Node, Tree

MOST_REPEATS = 10
_MOST_LISTED = 10  # objections, or files left out


class NodeWorkspace:
    def __init__(
        self,
        config: Config,
        tree: Tree,
        node: Node,
        worktree: Worktree,
        access: AgentAccess,
        scoring: Scoring,
        commits: Commits,
        budget: Budget,
        slots: Slots,
        comparison: DevComparison,
        tuner: Tuner,
    ) -> None:
        self._config = config
        self._tree = tree
        self._node = node
        self._scoring = scoring
        self._commits = commits
        self._budget = budget
        self._slots = slots
        self._comparison = comparison
        self._tuner = tuner
        self._archive = access.archive()
        self._last_run: Measurement | None = None  # of `evaluate`
        self.worktree = worktree
        self.context = access.context("executor", node.id)
        tools, notes = access.toolbox()
        is_resolving = node.phase == "resolve"
        self.assignment = Assignment(
            node.id,
            node.attempts,
            worktree.conflicts,
            is_resolving,
            tools,
            notes,
            budget.in_words(),
        )

    def paths(self) -> list[str]:
        return self.worktree.paths()

    def resolve(self, path: str) -> Path:
        return self.worktree.resolve(path)

    def resolve_for_writing(self, path: str) -> Path:
        return self.worktree.resolve_for_writing(path)

    def diff_of(self, node: str, most: int | None = 60_000) -> str:
        return self._archive.diff(node, most)

    def brief(self) -> str:
        """Return all that an executor is told."""
        return brief_with_rules(self._config, self.context, self, self.assignment)

    async def run(self, command: str, *, timeout: float | None = None, **options: Any) -> Output:
        """Run a command in the sandbox. A long one goes to the cluster, if there is one."""
        if timeout is not None and not timeout > 0:
            raise UsageError("A timeout is a number of seconds above 0.")
        on_queued = None
        if timeout is not None and timeout > self._config.compute.long_job_seconds:
            on_queued = partial(self._budget.exclude_queue_time, self._node)
        async with self._slots.hold():
            exit_code, text = await self.worktree.run(
                command, timeout=timeout, on_queued=on_queued, **options
            )
        return Output(exit_code, text)

    async def snapshot(self) -> Snapshot:
        node = self._node
        return await self.worktree.snapshot(f"Node {node.id}: {node.title}\n\n{node.hypothesis}\n")

    async def diff(self) -> str:
        snapshot = await self.snapshot()
        return self._commits.diff(str(self._node.base), snapshot.code.commit)

    async def problems(self) -> list[str]:
        """Return what would void the node, if it were handed in now."""
        snapshot = await self.snapshot()
        return snapshot.objections

    async def evaluate(self, repeats: int = 1) -> str:
        """Score the edits so far on dev, and describe the result.

        From 2 on, `repeats` adds so many runs with other seeds. Fewer could show no noise.
        """
        if not 0 <= repeats <= MOST_REPEATS:
            raise UsageError(f"repeats is between 0 and {MOST_REPEATS}.")
        task = self._config.task
        snapshot = await self.snapshot()
        if snapshot.objections:
            return f"Not scored, because {_would_void(snapshot)}."
        if task.eval.manual:
            return "A person measures this task once you finish, so there is no score now."

        run, problem = await self._scoring.screen(self._node, snapshot.code)
        self._last_run = run
        lines = [f"Left out of the commit: {note}." for note in snapshot.left_out[:_MOST_LISTED]]
        if problem:
            return "\n".join([f"No score: {problem}", *lines])
        base = self._tree.started_from(self._node)
        lines += self._comparison.of_run(self._node, run)
        if repeats > 1:
            assert base.code
            lines.append(await self._comparison.with_other_seeds(snapshot.code, base.code, repeats))
        if feedback := self._archive.feedback.of_run(run, base, most=5):
            lines.append(feedback)
        lines += [f"Guard broken: {broken}." for broken in violations(task.guards, run.metrics)]
        lines.append(f"It took {run.seconds:.1f} s. Last lines:\n{self._archive.log(run)[-3000:]}")
        return "\n".join(lines)

    def evaluated_plots(self) -> tuple[Plots, Plots]:
        """Return the plots of the last `evaluate`, and those of the code before the edits."""
        if not self._last_run:
            raise UsageError("Call `evaluate` first. Unchanged code isn't rerun.")
        base = self._tree.started_from(self._node)
        return self._archive.plots_of(self._last_run), self._archive.plots(base.id)

    async def tune(self, params: list[str], tries: int, metric: str = "") -> str:
        """Search for better values on dev, write them in if there are any, and describe that."""
        if self._config.task.eval.manual:
            raise UsageError("A person measures this task, so values can't be searched.")
        if self.assignment.resolving:
            raise UsageError("Only the conflicts are left to resolve, so there is no search now.")
        snapshot = await self.snapshot()
        if snapshot.objections:
            return f"Nothing was tried, because {_would_void(snapshot)}."
        return await self._tuner.tune(
            self._node, self.worktree, snapshot.code, params, tries, metric
        )


def _would_void(snapshot: Snapshot) -> str:
    objections = "; ".join(snapshot.objections[:_MOST_LISTED])
    return f"these edits would void the experiment: {objections}"
