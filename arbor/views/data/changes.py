"""How the code of two nodes differs, without the files that Arbor generates or hides."""

from pathlib import Path

from arbor.errors import UsageError
from arbor.lab import Git, code_diff
from arbor.lab.repo.paths import Patterns
from arbor.tree import Node, Tree


def _commit(git: Git, node: Node) -> str:
    if not (commit := node.commit or (node.code and node.code.commit)):
        raise UsageError(
            f"Node {node.id} has no code: it has not run. `arbor show` lists the nodes that have."
        )
    if not git.existing([commit]):
        raise UsageError(
            f"git has lost the commit of node {node.id}. Each node's diff.patch is in the study's folder."
        )
    return commit


def between(tree: Tree, old: Node, new: Node) -> str:
    task, git = tree.config.task, Git(Path(tree.repo))
    hidden = Patterns([*task.hidden, *task.labels, *tree.started.private_files])
    before, after = _commit(git, old), _commit(git, new)
    return code_diff(
        git, before, after, [path for path in git.changed(before, after) if path in hidden]
    )
