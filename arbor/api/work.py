"""One experiment as a transaction: a worktree comes with the `with` block, and is gated or rolled back after it."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from arbor.agents.roles import Output
from arbor.api.records import OUTCOMES, Result, experiment_of, result_of
from arbor.errors import UsageError
from arbor.study.steps.editing import NodeWorkspace
from arbor.study.study import Study
from arbor.tree import Node

T = TypeVar("T")


class Work:
    """A node while it is being edited. Made by `Study.work`."""

    def __init__(
        self, call: Callable[[Coroutine[Any, Any, Any]], Any], study: Study, node: Node
    ) -> None:
        self._call, self._study, self._node = call, study, node
        self._result: Result | None = None
        self.report = ""  # yours to set; it is kept with the node
        call(self._take_up())

    async def _take_up(self) -> None:
        async with self._study.workspace(self._node, begin=True) as workspace:
            self.experiment = experiment_of(self._study, self._node)
            self.path = workspace.worktree.folder
            self.conflicts = (
                workspace.worktree.conflicts
            )  # files that a merge with trunk left markers in
            self.brief = workspace.brief()  # the rules and the hypothesis, for a model

    def run(
        self, command: str, *, timeout: float | None = None, stdin: str = "", login: bool = False
    ) -> Output:
        """A shell command at the top of the worktree, in the sandbox, where the task's shared inputs are.

        `login` lets `executor.env` and `executor.logins` through, for a coding agent.
        """
        return self._use(
            lambda workspace: workspace.run(command, timeout=timeout, stdin=stdin, login=login)
        )

    def evaluate(self, repeats: int = 1) -> str:
        """Scores the edits so far on dev, and describes the result. `repeats` with other seeds show the noise."""
        return self._use(lambda workspace: workspace.evaluate(repeats))

    @property
    def result(self) -> Result:
        if not self._result:
            raise UsageError(
                f"Node {self._node.id} has no result yet. Read it after the `with` block."
            )
        return self._result

    def _use(self, action: Callable[[NodeWorkspace], Awaitable[T]]) -> T:
        async def step() -> T:
            async with self._study.workspace(self._node) as workspace:
                return await action(workspace)

        answer: T = self._call(step())
        return answer

    def _conclude(self) -> None:
        if self._node.status in OUTCOMES:
            self._result = result_of(self._study, self._node, self.experiment)


async def settle(study: Study, node: Node, report: str) -> None:
    """Takes a node to its end. A block that has been left can't resolve a conflict, so that is one end."""
    if node.phase:
        await study.advance(node, report)
    if node.phase == "resolve":
        async with study.workspace(node) as workspace:
            files = ", ".join(workspace.worktree.conflicts)
        await study.give_up(
            node, f"it conflicts with trunk, in {files}; work on it again to resolve that"
        )
