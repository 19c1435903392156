"""The shell commands that a user can run next. Each works from any folder."""

import shlex
from pathlib import PurePosixPath
from shlex import quote

from arbor.tree import ROOT, Node, Tree, events as ev

FREE_OUTPUTS = "dvc gc --all-commits --all-experiments"
_MAX_HELD_NODES = 3


def commands(tree: Tree) -> dict[str, str]:
    """Return the commands that check, take or go on with a study, by their purpose."""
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
