"""Turns a study's merged nodes into plain changes, and those into commits in the user's name."""

import os
import re
import textwrap
from dataclasses import dataclass

from arbor.errors import UsageError
from arbor.handover.description import described, titled
from arbor.lab import Git, scaffold
from arbor.tree import Node, Tree

REPORTS_MESSAGE = "Update the metrics and DVC's lock file"
_MESSAGE_WIDTH = 72
_SHARED_FILES = ("dvc.yaml", ".gitignore")  # both Arbor and a node may write to these
_TRAILER = "Arbor-Node"
_STUDY_ID_CHARS = 12


@dataclass(frozen=True)
class Change:
    """What one node did to the user's files."""

    node: Node
    # Commits or trees, without Arbor's files.
    before: str
    after: str

    def message(self, tree: Tree, last_paragraph: str) -> str:
        """Return its commit message."""
        paragraphs = [_wrap(text) for text in (described(self.node), last_paragraph) if text]
        return "\n\n".join([titled(self.node), *paragraphs, trailer(tree, self.node)])


def trailer(tree: Tree, node: Node) -> str:
    """Return the line of a commit's message by which a later merge knows that it has this node."""
    return f"{_TRAILER}: {_trailer_value(tree, node.id)}"


def _trailer_value(tree: Tree, id: str) -> str:
    """Return a node's name. An inherited change keeps its own, so that both studies know it."""
    if change := tree.inherited.get(id):
        return f"{change.study_id[:_STUDY_ID_CHARS]}/{change.node}"
    return f"{tree.started.id[:_STUDY_ID_CHARS]}/{id}"


def named_in_trailers(tree: Tree, message: str) -> list[str]:
    """Return the ids of the study's nodes that a commit's message names, inherited or not."""
    ids = {_trailer_value(tree, id): id for id in [*tree.inherited, *tree.nodes]}
    values = re.findall(rf"{_TRAILER}: (\w+/\d+(?:\.\d+)*)", message)
    return [ids[value] for value in values if value in ids]


def node_of(tree: Tree, id: str) -> Node:
    """Return one of the study's nodes, or a change that it inherited."""
    return tree.inherited[id].as_node() if id in tree.inherited else tree.nodes[id]


def full_name(tree: Tree, node: Node) -> str:
    """Return the words that name a node and its study in a commit's message."""
    if change := tree.inherited.get(node.id):
        return f"Node {change.node} of Arbor study {change.study}."
    return f"Node {node.id} of Arbor study {tree.run}."


def _wrap(text: str) -> str:
    lines = text.split("\n")
    wrapper = textwrap.TextWrapper(_MESSAGE_WIDTH, break_long_words=False, break_on_hyphens=False)
    return "\n".join(wrapper.fill(line) for line in lines)


def merged_changes(git: Git, tree: Tree) -> list[Change]:
    """Return the changes that lead from the base to trunk. Each starts where the last one ended."""
    nodes = tree.merged
    if any(node.start_from for node in nodes):
        # A rival line brings its own steps, in place of trunk's.
        nodes = tree.steps_to(tree.trunk)
    changes = []
    before = tree.started.base
    inherited = [change.as_node() for change in tree.inherited.values()]
    for node in [*inherited, *nodes]:
        after = plain_code(git, tree, node)
        changes.append(Change(node, before, after))
        before = after
    return changes


def plain_code(git: Git, tree: Tree, node: Node) -> str:
    """Return a node's commit, with Arbor's files and its runs' reports as they were at the base."""
    commit = str(node.commit)
    if not git.existing([commit]):
        raise UsageError(
            f"git has lost the commit of node {node.id}. Its diff.patch is in the study's folder."
        )
    if node.id in tree.inherited:
        return commit
    arbors_paths = _written_by_arbor(git, tree, node)
    blobs = {path: git.resolve(f"{tree.start_commit}:{path}") for path in arbors_paths}

    # In a file that both have changed, the node's own edits stay.
    edited = git.changed(tree.started.code.commit, commit)
    for path in _SHARED_FILES:
        if path in arbors_paths and path in edited:
            text = git.read(commit, path)
            blobs[path] = _store(git, scaffold.without_additions(path, text)) if text else None
    return git.commit_on(commit, blobs, f"Node {node.id}, without Arbor's files").commit


def _written_by_arbor(git: Git, tree: Tree, node: Node) -> set[str]:
    assert node.code and node.commit
    paths = {scaffold.LOCK}
    paths.update(git.changed(tree.start_commit, str(tree.root.commit)))
    paths.update(git.changed(node.code.commit, node.commit))
    # Artifacts are the node's work, so their pointer stays, and DVC's settings with it.
    paths.discard(scaffold.ARTIFACTS)
    if git.resolve(f"{node.commit}:{scaffold.ARTIFACTS}"):
        return {path for path in paths if not path.startswith(".dvc/")}
    return paths


def with_reports(git: Git, base: str, code: str, result: str, onto: str) -> str:
    """Return the tree of `onto` with the metrics, plots and lock files that a dev run wrote.

    `result` is `code` with that run's files. Only files that the user commits are taken.
    """
    blobs = {}
    for path in git.changed(code, result):
        if not path.startswith(scaffold.FOLDER) and git.resolve(f"{base}:{path}"):
            blobs[path] = git.resolve(f"{result}:{path}")
    if scaffold.LOCK in blobs:
        blobs[scaffold.LOCK] = _lock_without_arbors_stage(git, base, result)
    return git.commit_on(onto, blobs, "").tree


def _lock_without_arbors_stage(git: Git, base: str, result: str) -> str | None:
    """Return the blob of the result's lock file, or the base's if the user's stages are alike."""
    lock = scaffold.without_additions("dvc.yaml", git.read(result, scaffold.LOCK) or "")
    base_lock = git.read(base, scaffold.LOCK) or ""
    if scaffold.stages_in(lock) == scaffold.stages_in(base_lock):
        return git.resolve(f"{base}:{scaffold.LOCK}")
    return _store(git, lock)


def _store(git: Git, text: str) -> str:
    return git("hash-object", "-w", "--stdin", stdin=os.fsencode(text))
