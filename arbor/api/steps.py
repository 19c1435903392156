"""A study's steps for a driver that brings its own edits: the Python API, or a coding agent."""

from collections.abc import Awaitable

from arbor.agents.executors.model import whole_brief
from arbor.agents.roles import Assignment, Output
from arbor.config.schema.config import Config
from arbor.errors import LabError, UsageError
from arbor.lab.repo.worktree import Worktree
from arbor.study import convergence
from arbor.study.access import NodeWorkspace, context
from arbor.study.steering import Steering
from arbor.study.study import Study
from arbor.tree.node import Node
from arbor.tree.records import Measurement, StopReason


def limit(study: Study) -> StopReason | None:
    """Why no new experiment may start."""
    has_converged = convergence.has_converged(study.tree, study.config.convergence)
    return study.budget.reached() or ("needs_review" if study.needs_review else "converged" if has_converged else None)


def unkept(config: Config) -> list[str]:
    """Notices of the settings that only Arbor's own loop can honour."""
    budget = config.budget
    settings = {
        "budget.cost": budget.cost,
        "budget.tokens": budget.tokens,
        "budget.node": budget.node.cost or budget.node.tokens,
        "executor.timeout": config.executor.timeout,
        "coordinator.on_crash=retry": config.coordinator.on_crash == "retry",
        "scout.enabled": config.scout.enabled,
        "ui.mode's question before new ideas": config.ui.mode in ("direction", "collaborative"),
    }
    why = "has no effect here, since the ideas and edits are made outside Arbor."
    return [f"{name} {why}" for name, is_set in settings.items() if is_set]


async def take_up(study: Study, node: Node) -> Worktree:
    """Begins a pending node, retries one that ended without a merge, or goes on with one that is being edited."""
    is_new = node.status != "running"
    if is_new:
        _begin(study, node)
    worktree = await study.worktree(node)
    if is_new and (setup := study.config.task.setup):
        # A failure is left to be met and mended: the evaluation runs the same command.
        await worktree.run(setup, timeout=study.config.task.eval.timeout)
    return worktree


def _begin(study: Study, node: Node) -> None:
    study.check_may_begin()
    if reason := limit(study):
        raise UsageError(f"The study has reached its limit ({reason}). End it, or reopen it with a larger budget.")
    if study.tree.paused:
        raise UsageError("The user has paused the study. They let it go on with: arbor send /resume")
    if node.status in ("failed", "done"):
        study.retry(node)
    if node.id in study.tree.queue and not Steering(study).may_begin(node):
        raise UsageError(f"Node {node.id} waits for the user's review. They answer with: arbor send /approve")
    study.begin(node)


def brief(study: Study, node: Node, worktree: Worktree) -> str:
    assignment = Assignment(node.id, node.attempts, worktree.conflicts, resolving=node.phase == "resolve")
    workspace = NodeWorkspace(study, node, worktree)
    return whole_brief(study.config, context(study, "executor", node.id), workspace, assignment)


async def run(
    study: Study, node: Node, command: str, timeout: float | None, stdin: str = "", login: bool = False
) -> Output:
    if timeout is not None and not timeout > 0:
        raise UsageError("A timeout is a number of seconds above 0.")
    workspace = NodeWorkspace(study, node, await study.worktree(node))
    async with study.lab.slots.hold():
        return await workspace.run(command, timeout=timeout, stdin=stdin, login=login)


async def evaluate(study: Study, node: Node) -> str:
    return await NodeWorkspace(study, node, await study.worktree(node)).evaluate()


async def score(study: Study, node: Node, report: str) -> None:
    """Commits the edits and measures them on dev. After an interruption, it does what is left of that."""
    if node.phase != "measure":
        await _or_abandon(study, node, study.finish(node, report))
    if node.phase == "measure":
        await _or_abandon(study, node, study.measure(node))


async def gate(study: Study, node: Node) -> None:
    await _or_abandon(study, node, study.decide(node))


async def settle(study: Study, node: Node, report: str) -> None:
    """Takes a running node to its end, from whichever phase it is in."""
    if node.phase not in ("decide", "promote"):
        await score(study, node, report)
    if node.status == "running":
        await gate(study, node)
    if node.phase == "resolve":
        files = ", ".join((await study.worktree(node)).conflicts)
        await study.abandon(node, f"it conflicts with trunk, in {files}; work on it again to resolve that")


async def _or_abandon(study: Study, node: Node, step: Awaitable[None]) -> None:
    """The gate's errors may quote held-out logs, so they go in the node's private reason and are never raised."""
    try:
        await step
    except LabError as error:
        await study.abandon(node, str(error), infrastructure=True)


def last_dev_run(node: Node) -> Measurement | None:
    """The last run of the node's present code that an agent may see."""
    tree = node.code and node.code.tree
    return next((run for run in reversed(node.measurements) if (run.purpose, run.tree) == ("screen", tree)), None)
