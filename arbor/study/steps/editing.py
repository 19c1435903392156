"""The `implement` and `resolve` phases: a node's worktree, what may be done in it, and the commit that ends them."""

import asyncio
import stat
from contextlib import suppress
from functools import partial
from itertools import islice
from math import hypot
from statistics import fmean, stdev
from typing import Any

from arbor.agents.executors.model import whole_brief
from arbor.agents.roles import Assignment, Executor, Output
from arbor.errors import UsageError
from arbor.gate.rule import violations
from arbor.gate.statistics import same
from arbor.lab import Lab, Snapshot, Worktree, in_thread
from arbor.lab.checkouts import untrusted
from arbor.study.access import StudyArchive, agent_context
from arbor.study.lifecycle import hooks
from arbor.study.limits import Budget
from arbor.study.plans import LONGEST_TEXT
from arbor.study.steps.scoring import Scoring
from arbor.text import clip, number, one_line
from arbor.tree import Code, Ledger, Node, events as ev

MOST_REPEATS = 10


def purpose(node: Node, trunk: str, merging: bool) -> str:
    """What a worktree was opened for. One that was opened for the same is taken up with its edits."""
    return f"attempt {node.attempts}, {'merging' if merging else 'on'} {trunk}"


def _toolbox(lab: Lab) -> tuple[list[str], str]:
    entries = islice(untrusted.walk(lab.toolbox, lab.policy.caches.__contains__), 500)
    notes = (untrusted.read(lab.toolbox, "NOTES.md") or b"")[-1500:].decode(errors="replace")
    return sorted(name for name, mode in entries if stat.S_ISREG(mode)), lab.redact(notes)


class NodeWorkspace:
    """A node's worktree as an executor, or a door, may use it."""

    def __init__(
        self,
        lab: Lab,
        ledger: Ledger,
        scoring: Scoring,
        budget: Budget,
        node: Node,
        worktree: Worktree,
    ):
        self._lab, self._tree, self._scoring, self._budget, self._node = (
            lab,
            ledger.tree,
            scoring,
            budget,
            node,
        )
        self.worktree, self._archive = worktree, StudyArchive(lab, ledger.tree)
        self.paths, self.resolve, self.diff_of = (
            worktree.paths,
            worktree.resolve,
            self._archive.diff,
        )
        self.resolve_for_writing = worktree.resolve_for_writing
        self.context = agent_context(lab, ledger, budget, "executor", node.id)
        self.assignment = Assignment(
            node.id,
            node.attempts,
            worktree.conflicts,
            node.phase == "resolve",
            *_toolbox(lab),
            budget.in_words(),
        )

    def brief(self) -> str:
        return whole_brief(self._lab.config, self.context, self, self.assignment)

    async def run(self, command: str, *, timeout: float | None = None, **options: Any) -> Output:
        if timeout is not None and not timeout > 0:
            raise UsageError("A timeout is a number of seconds above 0.")
        is_long = timeout is not None and timeout > self._lab.config.compute.long_job_seconds
        queued = partial(self._budget.forgive, self._node) if is_long else None
        async with self._lab.slots.hold():
            return Output(
                *await self.worktree.run(command, timeout=timeout, queued=queued, **options)
            )

    async def snapshot(self) -> Snapshot:
        node = self._node
        return await self.worktree.snapshot(f"Node {node.id}: {node.title}\n\n{node.hypothesis}\n")

    async def diff(self) -> str:
        return self._lab.experiments.diff(str(self._node.base), (await self.snapshot()).code.commit)

    async def problems(self) -> list[str]:
        return (await self.snapshot()).objections

    async def evaluate(self, repeats: int = 1) -> str:
        if not 1 <= repeats <= MOST_REPEATS:
            raise UsageError(f"repeats is between 1 and {MOST_REPEATS}.")
        task, snapshot = self._lab.config.task, await self.snapshot()
        if snapshot.objections:
            return f"Not scored, because these edits would void the experiment: {'; '.join(snapshot.objections[:10])}."
        if task.eval.manual:
            return "A person measures this task once you finish, so there is no score now."
        run, problem = await self._scoring.screen(self._node, snapshot.code)
        lines = [f"Left out of the commit: {note}." for note in snapshot.left_out[:10]]
        if problem:
            return "\n".join([f"No score: {problem}", *lines])
        base = self._tree.started_from(self._node)
        whose = (
            "The code that you started from"
            if self._node.start_from
            else "Trunk, when it was measured"
        )
        lines.append(
            f"{task.metric.name} on dev: {number(run.score)}. {whose}: {number(base.dev)}."
        )
        if run.score is not None and base.dev is not None and number(run.score) == number(base.dev):
            gain = self._tree.objective.gain(base.dev, run.score)
            lines.append(
                "That is a tie." if same(base.dev, run.score) else f"The gain is {gain:+.2g}."
            )
        lines += [await self._with_other_seeds(snapshot.code, base, repeats)] if repeats > 1 else []
        lines += filter(None, [self._archive.feedback.of_run(run, base, most=5)])
        lines += [f"Guard broken: {broken}." for broken in violations(task.guards, run.metrics)]
        return "\n".join(
            [*lines, f"It took {run.seconds:.1f} s. Last lines:\n{self._archive.log(run)[-3000:]}"]
        )

    async def _with_other_seeds(self, code: Code, base: Node, repeats: int) -> str:
        assert base.code
        mine, theirs = [
            [await self._scoring.reseeded(it, take) for take in range(repeats)]
            for it in (code, base.code)
        ]
        if None in mine + theirs:
            return "With other seeds, a run gave no score."
        sides = [[score or 0 for score in side] for side in (mine, theirs)]
        if not any(map(stdev, sides)):
            return f"With {repeats} other seeds, neither score varies: there is no noise from run to run."
        spreads = [
            f"{number(fmean(side))} (standard deviation {stdev(side):.2g})" for side in sides
        ]
        gain, error = (
            self._tree.objective.gain(fmean(sides[1]), fmean(sides[0])),
            hypot(*map(stdev, sides)) / repeats**0.5,
        )
        measured = f"With {repeats} other seeds: {spreads[0]}, against {spreads[1]}."
        return f"{measured} The gain is {gain:+.3g}, with a standard error of {error:.2g}."


class Editing:
    def __init__(self, lab: Lab, ledger: Ledger, scoring: Scoring, budget: Budget) -> None:
        self._lab, self._ledger, self._scoring, self._budget = lab, ledger, scoring, budget

    async def _open(self, node: Node) -> NodeWorkspace:
        assert node.base
        worktree, wanted = (
            Worktree(self._lab, node.id, has_toolbox=True),
            purpose(node, node.base, node.phase == "resolve"),
        )
        if not worktree.is_open_for(wanted):
            sources = [node, self._ledger.tree.nodes[node.build_on or node.id]]
            start = next(
                (source.commit for source in sources if source.commit and not source.void),
                node.base,
            )
            if node.combine and not node.commit:
                others = [
                    code.commit for id in node.combine if (code := self._ledger.tree.nodes[id].code)
                ]
                start = self._lab.experiments.combined(start, others)
            await worktree.open(wanted, start, node.base)
        return NodeWorkspace(self._lab, self._ledger, self._scoring, self._budget, node, worktree)

    async def workspace(self, node: Node) -> NodeWorkspace:
        """With the edits so far. A failure of task.setup is left to be met and mended: the evaluation runs it too."""
        workspace, task = await self._open(node), self._lab.config.task
        if task.setup and not node.choices and not workspace.worktree.setup_mark.exists():
            await workspace.worktree.run(task.setup, timeout=task.eval.timeout)
            workspace.worktree.setup_mark.touch()
        return workspace

    async def _implement(self, node: Node, executor: Executor) -> str:
        budget = self._budget
        await self._open(node)  # Arbor's own work is never cut short
        allowed = budget.seconds_to_implement - (
            0 if node.phase == "resolve" else budget.worked(node)
        )
        with suppress(TimeoutError):
            async with asyncio.timeout(budget.seconds_for_work), budget.time_limit(node, allowed):
                workspace = await self.workspace(node)
                return await executor.implement(workspace.context, workspace, workspace.assignment)
        return "The executor ran out of time. Its edits were scored as they stood."

    async def hand_in(self, node: Node, edits: Executor | str) -> None:
        """Commits the executor's edits, or those that the report tells of. Nothing in a report is a score."""
        report = edits if isinstance(edits, str) else await self._implement(node, edits)
        lab, workspace = self._lab, await self._open(node)
        if hook := lab.config.hooks.after_executor:
            folder = lab.config.task.folder
            command, env = (
                hooks.command_for(hook, lab.repo / folder),
                {"WORKSPACE_DIR": str(workspace.worktree.seen_at / folder)},
            )
            exit_code, output = await workspace.worktree.run(
                command, env=env, timeout=lab.config.task.eval.timeout
            )
            if exit_code != 0:
                self._ledger.note(
                    f"[{node.id}] the after_executor hook failed: {one_line(output[-300:], 300)}"
                )
        snapshot = await workspace.snapshot()
        if node.phase == "resolve":
            report = f"{node.report}\n\nOn merging trunk: {report}"
        report = "\n".join(
            [clip(report, LONGEST_TEXT), *(f"Left out: {note}." for note in snapshot.left_out[:9])]
        )
        objections = [*filter(None, [workspace.worktree.why_stopped]), *snapshot.objections]
        void = f"void: {'; '.join(objections[:5])}" if objections else ""
        self._ledger.add(ev.Implemented(node=node.id, code=snapshot.code, report=report, void=void))
        await self.remove(node)

    async def remove(self, node: Node) -> None:
        await in_thread(Worktree(self._lab, node.id).remove)
