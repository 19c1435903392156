"""The `implement` and `resolve` phases: a node is edited in a worktree, and then committed."""

from contextlib import suppress
from dataclasses import dataclass

from arbor.agents.roles import CutShort, Executor, ExecutorFailed
from arbor.config import Config
from arbor.lab import Worktree, hooks, in_thread
from arbor.lab.checkouts.worktree import Worktrees
from arbor.lab.compute.slots import Slots
from arbor.lab.dvc.commits import Commits
from arbor.lab.repo.seeds import ONLY_A_SEED
from arbor.study.access import AgentAccess
from arbor.study.limits import Budget
from arbor.study.plans import LONGEST_TEXT
from arbor.study.steps.dev_comparison import DevComparison
from arbor.study.steps.scoring import Scoring
from arbor.study.steps.workspace import NodeWorkspace
from arbor.study.tuning.tuner import Tuner
from arbor.study.waiting import time_limit
from arbor.text import clip, one_line
from arbor.tree import Ledger, Node, events as ev

_OUT_OF_TIME = "The executor ran out of time. Its edits were scored as they stood."


def purpose_of(node: Node, trunk: str, merging: bool) -> str:
    """Return what a worktree is opened for. One that is open for the same keeps its edits."""
    return f"attempt {node.attempts}, {'merging' if merging else 'on'} {trunk}"


@dataclass(frozen=True)
class Editing:
    config: Config
    ledger: Ledger
    worktrees: Worktrees
    commits: Commits
    access: AgentAccess
    scoring: Scoring
    budget: Budget
    slots: Slots
    comparison: DevComparison
    tuner: Tuner

    async def workspace(self, node: Node) -> NodeWorkspace:
        """Return the node's workspace, with the edits so far and `task.setup` run.

        A failure of the setup is left for the executor to mend. The evaluation runs it too.
        """
        workspace = await self._open(node)
        worktree = workspace.worktree
        task = self.config.task
        if task.setup and not node.choices and not worktree.setup_mark.exists():
            await worktree.run(task.setup, timeout=task.eval.timeout)
            worktree.setup_mark.touch()
        return workspace

    async def _open(self, node: Node) -> NodeWorkspace:
        assert node.base
        worktree = self.worktrees.get(node.id, has_toolbox=True)
        purpose = purpose_of(node, node.base, merging=node.phase == "resolve")
        if not worktree.is_open_for(purpose):
            await worktree.open(purpose, self._starting_commit(node, node.base), node.base)
        return NodeWorkspace(
            self.config,
            self.ledger.tree,
            node,
            worktree,
            self.access,
            self.scoring,
            self.commits,
            self.budget,
            self.slots,
            self.comparison,
            self.tuner,
        )

    def _starting_commit(self, node: Node, base: str) -> str:
        """Return the node's last attempt, or else what it builds on and combines."""
        nodes = self.ledger.tree.nodes
        sources = [node, nodes[node.build_on]] if node.build_on else [node]
        usable = [source.commit for source in sources if source.commit and not source.void]
        start = usable[0] if usable else base
        if node.commit:
            return start
        codes = [nodes[id].code for id in node.combine]
        return self.commits.combined(start, [code.commit for code in codes if code])

    async def hand_in(self, node: Node, edits: Executor | str) -> None:
        """Let an executor edit, or take the report of edits made outside, and commit the result.

        Nothing in a report is a score.
        """
        report = edits if isinstance(edits, str) else await self._implement(node, edits)
        workspace = await self._open(node)
        await self._run_hook(node, workspace.worktree)
        snapshot = await workspace.snapshot()

        if node.phase == "resolve":
            report = f"{node.report}\n\nOn merging trunk: {report}"
        lines = [clip(report, LONGEST_TEXT)]
        lines += [f"Left out: {note}." for note in snapshot.left_out[:9]]
        objections = snapshot.objections
        if workspace.worktree.why_stopped:
            objections = [workspace.worktree.why_stopped, *objections]
        void = f"void: {'; '.join(objections[:5])}" if objections else ""
        self.ledger.add(
            ev.Implemented(
                node=node.id,
                code=snapshot.code,
                report="\n".join(lines),
                void=void,
                is_only_a_seed=objections == [ONLY_A_SEED],
            )
        )
        await self.remove(node)

    async def _implement(self, node: Node, executor: Executor) -> str:
        """Return the executor's report. One that is cut short before any edit has failed."""
        try:
            return await self._implement_in_time(node, executor)
        except CutShort as stop:
            if await self._has_edits(node):
                return stop.report
            raise ExecutorFailed(f"the executor made no edit: {stop}") from None

    async def _has_edits(self, node: Node) -> bool:
        """Return whether the files differ from those that this attempt began with."""
        assert node.base
        workspace = await self._open(node)
        snapshot = await workspace.snapshot()
        start = self.commits.combined(self._starting_commit(node, node.base), [node.base])
        return bool(snapshot.objections) or self.commits.differ(start, snapshot.code.commit)

    async def _implement_in_time(self, node: Node, executor: Executor) -> str:
        budget = self.budget
        await self._open(node)  # before the time limit, since Arbor's own work is never cut short
        seconds = budget.seconds_to_implement
        if node.phase == "resolve":  # a conflict comes later, and gets the whole time anew
            seconds += budget.seconds_worked(node)

        def seconds_left() -> float:
            return min(budget.seconds_for_work, seconds - budget.seconds_worked(node))

        with suppress(TimeoutError):
            async with time_limit(seconds_left):
                workspace = await self.workspace(node)
                return await executor.implement(workspace.context, workspace, workspace.assignment)
        if budget.seconds_for_work <= 0 or self.config.executor.kind == "command":
            return _OUT_OF_TIME  # the study's time is up, or no model is known to be at work
        is_own_limit = budget.seconds_to_implement == self.config.executor.timeout
        key = "executor.timeout" if is_own_limit else "coordinator.experiment_time"
        raise CutShort(f"it ran out of time ({key})", _OUT_OF_TIME)

    async def _run_hook(self, node: Node, worktree: Worktree) -> None:
        hook = self.config.hooks.after_executor
        if not hook:
            return
        task = self.config.task
        command = hooks.command_for(hook, self.ledger.session.repo / task.folder)
        env = {"WORKSPACE_DIR": str(worktree.seen_at / task.folder)}
        exit_code, output = await worktree.run(command, env=env, timeout=task.eval.timeout)
        if exit_code != 0:
            last_words = one_line(output[-300:], 300)
            self.ledger.note(f"[{node.id}] the after_executor hook failed: {last_words}")

    async def remove(self, node: Node) -> None:
        await in_thread(self.worktrees.get(node.id).remove)
