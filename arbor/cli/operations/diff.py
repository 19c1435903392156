"""`arbor diff`: prints two nodes' scores, and how their code differs."""

from dataclasses import replace
from pathlib import Path

from arbor.cli.finding import find_study
from arbor.lab import Git
from arbor.tree import ROOT, Node, Tree
from arbor.views.data import changes, find_node, load_now
from arbor.views.terminal import rich_text

_BASE = "base"


def compare_nodes(cwd: Path, run: str | None, first: str, second: str | None) -> None:
    """Compare the two nodes, or else the first with the node that it started from."""
    tree = load_now(find_study(cwd, run))
    if second:
        new = _find_code(tree, second)
        old = _find_code(tree, first)
        if _BASE in (old.id, new.id):
            old = _without_arbors_files(tree, old)
            new = _without_arbors_files(tree, new)
    else:
        new = find_node(tree, first)
        old = tree.started_from(new)

    patch = changes.between(tree, old, new) or "Their code is the same."
    scores = rich_text.side_by_side(tree, old, new)
    rich_text.console().print(scores, "", rich_text.patch(patch), sep="\n", soft_wrap=True)


def _without_arbors_files(tree: Tree, node: Node) -> Node:
    from arbor.handover.changes import plain_code

    if node.id == _BASE or not node.commit:
        return node
    return replace(node, commit=plain_code(Git(Path(tree.repo)), tree, node))


def _find_code(tree: Tree, name: str) -> Node:
    """Return a node, or for "base" the user's commit, which lacks what the study inherited."""
    if name.lower() != _BASE:
        return find_node(tree, name)
    if not tree.inherited:
        return tree.root
    return Node(_BASE, ROOT, "Your own commit", status="done", commit=tree.started.base)
