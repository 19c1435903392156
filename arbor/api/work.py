"""One experiment as a transaction.

A worktree comes with the `with` block, and is gated or rolled back after it.
"""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from arbor.agents.executors.tune_tool import DEFAULT_TRIES
from arbor.agents.roles import Output
from arbor.api.records import OUTCOMES, Result, describe_experiment, describe_result
from arbor.errors import UsageError
from arbor.study.steps.workspace import NodeWorkspace
from arbor.study.study import Study
from arbor.tree import Node

T = TypeVar("T")
RunStep = Callable[[Coroutine[Any, Any, Any]], Any]  # runs a coroutine in the study's thread


class Work:
    """A node while it is being edited. `Study.work` makes it."""

    def __init__(self, run_step: RunStep, study: Study, node: Node) -> None:
        self._run_step = run_step
        self._study = study
        self._node = node
        self._result: Result | None = None
        self.report = ""  # yours to set; it is kept with the node
        run_step(self._begin())

    async def _begin(self) -> None:
        study = self._study
        async with study.workspace(self._node, begin=True) as workspace:
            self.experiment = describe_experiment(
                self._node, study.tree, study.config, study.session.repo
            )
            self.path = workspace.worktree.folder
            # The files that a merge with trunk left markers in.
            self.conflicts = workspace.worktree.conflicts
            self.brief = workspace.brief()  # the rules and the hypothesis, for a model

    def run(
        self, command: str, *, timeout: float | None = None, stdin: str = "", login: bool = False
    ) -> Output:
        """Run a shell command in the sandbox, at the top of the worktree.

        The task's shared inputs are there. `login` lets `executor.env` and `executor.logins`
        through, for a coding agent.
        """
        return self._in_workspace(
            lambda workspace: workspace.run(command, timeout=timeout, stdin=stdin, login=login)
        )

    def evaluate(self, repeats: int = 1) -> str:
        """Score the edits so far on dev, and describe the result.

        `repeats` with other seeds show the noise.
        """
        return self._in_workspace(lambda workspace: workspace.evaluate(repeats))

    def tune(self, *params: str, tries: int = DEFAULT_TRIES, metric: str = "") -> str:
        """Search for better values on dev, write them in if there are any, and describe that.

        Each param is FILE:NAME=RANGE, as in `train.py:rate=log(1e-4,1)`.
        """
        return self._in_workspace(lambda workspace: workspace.tune(list(params), tries, metric))

    @property
    def result(self) -> Result:
        """Return how the experiment ended. That is known only after the `with` block."""
        if not self._result:
            raise UsageError(
                f"Node {self._node.id} has no result yet. Read it after the `with` block."
            )
        return self._result

    def _in_workspace(self, action: Callable[[NodeWorkspace], Awaitable[T]]) -> T:
        async def step() -> T:
            async with self._study.workspace(self._node) as workspace:
                return await action(workspace)

        answer: T = self._run_step(step())
        return answer

    def _keep_result(self) -> None:
        """Record the result, if the node has ended. `Study.work` calls this after the block."""
        if self._node.status in OUTCOMES:
            self._result = describe_result(self._node, self.experiment, self._study.session)


async def finish_node(study: Study, node: Node, report: str) -> None:
    """Score and gate a running node.

    A conflict with trunk ends it too, since a block that has been left can't resolve one.
    """
    if node.phase:
        await study.advance(node, report)
    if node.phase == "resolve":
        async with study.workspace(node) as workspace:
            files = ", ".join(workspace.worktree.conflicts)
        reason = f"it conflicts with trunk, in {files}; work on it again to resolve that"
        await study.give_up(node, reason)
