"""One node's way from dispatch to its end. It starts from whichever phase the journal has."""

import asyncio
from contextlib import suppress

from arbor.agents.executors.params_file import ParamsExecutor
from arbor.agents.roles import Assignment, Executor, ExecutorFailed
from arbor.errors import LabError
from arbor.lab.repo.worktree import Worktree
from arbor.study.access import NodeWorkspace, context
from arbor.study.study import Study
from arbor.tree.node import Node


class Experimenter:
    def __init__(self, study: Study, executor: Executor | None) -> None:
        self._study, self._executor = study, executor
        self._gate = asyncio.Lock()

    async def run(self, node: Node, slot: int) -> None:
        study = self._study
        try:
            with study.lab.slots.use(slot):
                await self._work(node)
            if node.status == "running":
                # The gate stays shut while a conflict is resolved, or trunk could move and strand the node.
                async with self._gate, study.lab.slots.hold():
                    while node.status == "running":
                        await (study.decide(node) if node.phase in ("decide", "promote") else self._work(node))
        except (LabError, ExecutorFailed) as error:
            await study.abandon(node, str(error), infrastructure=True)
        if node.status == "failed" and node.attempts == 1 and study.config.coordinator.on_crash == "retry":
            study.retry(node)

    async def _work(self, node: Node) -> None:
        if node.phase in ("implement", "resolve"):
            await self._study.finish(node, await self._implement(node))
        if node.phase == "measure":
            await self._study.measure(node)

    async def _implement(self, node: Node) -> str:
        study = self._study
        executor = ParamsExecutor(study.config) if node.choices else self._executor
        if not executor:
            raise ExecutorFailed("there is no executor for it. Run `arbor setup`, or use executor=command")
        worktree = await study.worktree(node)
        assignment = Assignment(node.id, node.attempts, worktree.conflicts, resolving=node.phase == "resolve")
        allowed = study.budget.seconds_to_implement - (0 if assignment.resolving else study.stopwatch.worked(node))
        with suppress(TimeoutError):
            async with asyncio.timeout(study.budget.seconds_for_work), study.stopwatch.limit(node, allowed):
                if not node.choices:
                    await self._install(worktree)
                workspace = NodeWorkspace(study, node, worktree)
                return await executor.implement(context(study, "executor", node.id), workspace, assignment)
        return "The executor ran out of time. Its edits were scored as they stood."

    async def _install(self, worktree: Worktree) -> None:
        """A failure is left for the executor to meet and mend: the evaluation runs the same command."""
        if setup := self._study.config.task.setup:
            await worktree.run(setup, timeout=self._study.config.task.eval.timeout)
