"""How the code of two nodes differs."""

from pathlib import Path

from arbor.errors import UsageError
from arbor.lab import Git, code_diff
from arbor.lab.repo.held_out_files import held_out_patterns
from arbor.lab.repo.paths import Patterns
from arbor.tree import Node, Tree


def between(tree: Tree, old: Node, new: Node) -> str:
    """Return the diff from one node to another, without the files that Arbor generates or hides."""
    git = Git(Path(tree.repo))
    before = _commit(git, old)
    after = _commit(git, new)
    held_out = held_out_patterns(tree.config.task, tree.sharing)
    hidden = Patterns([*held_out, *tree.started.private_files])
    hidden_paths = [path for path in git.changed(before, after) if path in hidden]
    return code_diff(git, before, after, hidden_paths)


def _commit(git: Git, node: Node) -> str:
    commit = node.commit
    if not commit and node.code:
        commit = node.code.commit
    if not commit:
        raise UsageError(
            f"Node {node.id} has no code: it has not run. `arbor show` lists the nodes that have."
        )
    if not git.existing([commit]):
        raise UsageError(
            f"git has lost the commit of node {node.id}. "
            "Each node's diff.patch is in the study's folder."
        )
    return commit
