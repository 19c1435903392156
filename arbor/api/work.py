"""One experiment as a transaction: a worktree comes with the `with` block, and is gated or rolled back after it."""

from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar

from arbor.agents.roles import Output
from arbor.api import steps
from arbor.api.records import Result, experiment_of, result_of
from arbor.errors import UsageError
from arbor.lab.repo.worktree import Worktree
from arbor.study.study import Study
from arbor.text import one_line
from arbor.tree.node import Node

T = TypeVar("T")


class Caller(Protocol):
    def __call__(self, step: Callable[..., Coroutine[Any, Any, T]], /, *args: Any) -> T:
        """Runs `step(study, *args)` on the study's event loop."""


class Work:
    """A node while it is being edited. Made by `Study.work`."""

    def __init__(self, call: Caller, study: Study, node: Node, worktree: Worktree) -> None:
        self._call, self._node = call, node
        self._result: Result | None = None
        self.experiment = experiment_of(study, node)
        self.path = worktree.root
        self.conflicts = worktree.conflicts  # files that a merge with trunk left markers in
        self.brief = steps.brief(study, node, worktree)  # the rules and the hypothesis, for a model
        self.report = ""  # yours to set; it is kept with the node

    def run(self, command: str, *, timeout: float | None = None, stdin: str = "", login: bool = False) -> Output:
        """A shell command at the top of the worktree, in the sandbox, where the task's shared inputs are.

        `login` lets `executor.env` and `executor.logins` through, for a coding agent.
        """
        return self._call(steps.run, self._node, command, timeout, stdin, login)

    def evaluate(self) -> str:
        """Scores the edits so far on dev, and describes the result. The same code is scored once."""
        return self._call(steps.evaluate, self._node)

    @property
    def result(self) -> Result:
        if not self._result:
            raise UsageError(f"Node {self._node.id} has no result yet. Read it after the `with` block.")
        return self._result

    async def _commit(self, study: Study) -> None:
        if self._node.status == "running":  # else `Study.finish` has ended it
            await steps.settle(study, self._node, self.report)
        self._result = result_of(study, self._node, self.experiment)

    async def _roll_back(self, study: Study, error: BaseException) -> None:
        node = self._node
        if node.phase == "promote":  # it has won, and trunk may have moved already
            await steps.gate(study, node)
        if node.status == "running":
            await study.abandon(node, f"rolled back after {one_line(repr(error), 500)}")
        self._result = result_of(study, node, self.experiment)


async def open_work(study: Study, call: Caller, id: str) -> Work:
    node = study.node(id)
    return Work(call, study, node, await steps.take_up(study, node))
