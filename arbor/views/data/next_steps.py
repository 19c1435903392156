"""The shell commands that a user can run next. Each works from any folder."""

import math
import shlex
from pathlib import PurePosixPath
from shlex import quote
from typing import NamedTuple

from arbor.tree import ROOT, Node, Tree, events as ev
from arbor.views.data.headline import Headline
from arbor.views.data.state import all_failed

FREE_OUTPUTS = "dvc gc --all-commits --all-experiments"
_MAX_HELD_NODES = 3


class Step(NamedTuple):
    """A command, and what it is for."""

    purpose: str
    command: str


def next_step(tree: Tree, result: Headline) -> Step | None:
    """Return the one thing to do next, or None while the study runs."""
    if tree.damage:
        return Step("Restore the journal, or go on from its sound part", _arbor(tree, "repair"))
    if tree.is_live:
        return None
    if not tree.has_ended:
        return Step(_why_resume(tree), resume_command(tree))
    if tree.held:
        id = tree.held[0].id
        purpose = f"Read why node {id} is held for you, and how to approve it"
        return Step(purpose, _arbor(tree, "show", id))
    if tree.merged:
        return _step_with_a_result(tree, result)
    return _step_without_a_result(tree)


def _arbor(tree: Tree, command: str, *arguments: str) -> str:
    return f"cd {quote(tree.repo)} && {shlex.join(['arbor', command, tree.run, *arguments])}"


def _why_resume(tree: Tree) -> str:
    reason = tree.stopped.reason if tree.stopped else None
    if reason == "error" and tree.running:
        return (
            "Mend the cause and resume. If one node keeps causing it, "
            "first give that up with `arbor send /drop NODE`"
        )
    if reason == "error":
        return "Mend the cause and resume"
    if reason == "needs_review":
        return "Do what the study asks, and resume it"
    return "Resume the study"


def _step_with_a_result(tree: Tree, result: Headline) -> Step:
    if result.standing == "proven":
        return Step("Prepare a pull request of the result", _arbor(tree, "ship"))
    if result.standing == "unproven":
        purpose = "Prepare a pull request, which will say what the proof lacks"
        return Step(purpose, _arbor(tree, "ship"))
    return Step("Read what changed before you use any of it", _diff(tree, "best"))


def _diff(tree: Tree, node: str) -> str:
    return f"cd {quote(tree.repo)} && arbor diff baseline {node} --run {quote(tree.run)}"


def _step_without_a_result(tree: Tree) -> Step:
    if all_failed(tree):
        id = tree.finished[-1].id
        return Step("See why the last experiment failed", _arbor(tree, "show", id))
    if setting := _doubled_limit(tree):
        purpose = "Go on with twice the limit"
        if tree.pile:
            purpose += ", since further gains may prove the carried changes"
        return Step(purpose, f"{resume_command(tree)} {setting}")
    if tree.pile:
        purpose = "Read the carried changes. To prove them takes more test data, or further gains"
        return Step(purpose, _diff(tree, "tip"))
    if tree.inherited:
        return Step("Merge the earlier result that it started from", _arbor(tree, "merge"))
    return Step("See what each experiment scored", _arbor(tree, "show"))


def _doubled_limit(tree: Tree) -> str:
    """Return a setting that doubles the limit at which the study stopped, if it stopped at one."""
    budget = tree.config.budget
    match tree.stopped.reason if tree.stopped else None:
        case "max_cycles":
            return f"coordinator.max_cycles={max(1, 2 * tree.config.coordinator.max_cycles)}"
        case "time":
            return f"budget.time={math.ceil(2 * budget.time / 60)}m"
        case "tokens" if budget.tokens:
            return f"budget.tokens={2 * budget.tokens}"
        # A study with `budget.cost` must know every price.
        case "cost" if budget.max_dollars and tree.usage.cost is not None:
            return f"budget.cost={2 * budget.max_dollars:g}"
    return ""


def commands(tree: Tree) -> dict[str, str]:
    """Return every command that checks, takes or goes on with a study, by its purpose."""
    cd = f"cd {quote(tree.repo)}"
    steps = {}
    if any(node.experiment for node in tree.nodes.values()):
        steps["Compare the nodes"] = f"{cd} && dvc exp show --rev {tree.started.base}"
    if tree.merged:
        steps.update(_for_the_result(tree, cd))
    elif tree.inherited:
        steps["Merge what it started from"] = f"{cd} && arbor merge {quote(tree.run)}"
    if tree.pile and tree.stopped:
        purpose = "Take the unproven changes too, at your own risk"
        steps[purpose] = f"{cd} && git merge {quote(tree.tip_branch)}"
    for node in tree.held[:_MAX_HELD_NODES]:
        steps.update(_for_a_held_node(tree, node.id, cd))
    if tree.has_ended and any(map(_has_lost_with_outputs, tree.walk())):
        project = quote(str(PurePosixPath(tree.repo, tree.config.task.folder)))
        clean = f"arbor clean {quote(tree.run)} --losers"
        steps["Free the losers' outputs"] = f"cd {project} && {clean} && {FREE_OUTPUTS}"
    if not tree.is_live and not tree.has_ended:
        steps["Resume the study"] = resume_command(tree)
    if tree.stopped and tree.stopped.reason == "error" and tree.running:
        purpose = "If one node keeps stopping it, first drop that"
        steps[purpose] = f"{cd} && arbor send --run {tree.run} /drop NODE"
    return steps


def _has_lost_with_outputs(node: Node) -> bool:
    return node.has_lost and any(run.kept for run in node.measurements)


def _for_the_result(tree: Tree, cd: str) -> dict[str, str]:
    task = tree.config.task
    trunk = quote(tree.started.trunk)
    clone = [f"REPO={quote(tree.repo)}", 'cd "$(mktemp -d)"']
    clone.append(f'git clone -q --branch {trunk} "$REPO" .')
    recipe = tree.recipe or ["dvc repro arbor_dev"]

    reproduce = "Reproduce the best"
    if task.data and not task.prepare and not tree.recipe:
        reproduce += " (the clone needs a copy of task.data)"
    return {
        reproduce: f"({' && '.join(clone + recipe)})",
        "Make a pull request of it": f"{cd} && arbor ship {quote(tree.run)}",
        "Merge it": f"{cd} && arbor merge {quote(tree.run)}",
    }


def _for_a_held_node(tree: Tree, id: str, cd: str) -> dict[str, str]:
    run_option = f"--run {quote(tree.run)}"
    approve = f"{cd} && arbor send {run_option} /approve {id}"
    if tree.stopped:
        approve += f" && {resume_command(tree)}"
    return {
        f"Read node {id}, which is held": f"{cd} && arbor diff {id} {run_option}",
        f"If node {id} is honest": approve,
    }


def resume_command(tree: Tree) -> str:
    """Return the command that resumes the study."""
    return shlex.join(["arbor", "run", "--resume", "--run-name", tree.run, "--cwd", tree.repo])


def possible_answers(question: ev.Asked) -> list[str]:
    """Return the slash commands that answer a question."""
    if question.node == ROOT:
        return ["/steer ADVICE", "/skip"]
    return ["/approve", "/edit NEW WORDING", "/skip"]


def answer_commands(tree: Tree, question: ev.Asked) -> list[str]:
    """Return an `arbor send` command for each possible answer."""
    options = ["--run", tree.run, "--cwd", tree.repo]
    answers = possible_answers(question)
    return [shlex.join(["arbor", "send", answer, *options]) for answer in answers]
