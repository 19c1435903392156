"""A study's merged nodes as plain changes to the user's files, and as commits under the user's name."""

import os
import re
import subprocess
import textwrap
from dataclasses import dataclass

from arbor.errors import UsageError
from arbor.lab import Git, scaffold
from arbor.text import clip, plain
from arbor.tree import Node, Tree

REPORTS_MESSAGE = "Update the metrics and DVC's lock file"


@dataclass(frozen=True)
class Change:
    node: Node
    before: str  # commits without Arbor's files
    after: str

    def message(self, *more: str) -> str:
        paragraphs = [it for it in (described(self.node), *more) if it]
        wrapped = (
            "\n".join(textwrap.fill(line, 72, break_long_words=False) for line in it.split("\n"))
            for it in paragraphs
        )
        return "\n\n".join([self.node.title, *wrapped])


def described(node: Node) -> str:
    """What was done, where its executor said so. A hypothesis only predicts."""
    return plain(clip(node.report or node.detail, 1500)).strip()


def merged_changes(git: Git, tree: Tree) -> list[Change]:
    """In order. Each starts where the last one ended. A rival line brings its own steps, in place of trunk's."""
    steps = (
        tree.steps_to(tree.trunk) if any(node.start_from for node in tree.merged) else tree.merged
    )
    commits = [tree.started.base, *(plain_code(git, tree, node) for node in steps)]
    return [Change(node, *pair) for node, *pair in zip(steps, commits, commits[1:], strict=False)]


def plain_code(git: Git, tree: Tree, node: Node) -> str:
    """Its commit, with Arbor's own files and its runs' reports as they were before the study.

    Artifacts are the node's work, so their pointer stays, and DVC's settings with it.
    """
    base, commit = tree.started.base, str(node.commit)
    assert node.code
    if not git.existing([commit]):
        raise UsageError(
            f"git has lost the commit of node {node.id}. Its diff.patch is in the study's folder."
        )
    own = {
        *git.changed(base, str(tree.root.commit)),
        *git.changed(node.code.commit, commit),
        scaffold.LOCK,
    }
    own -= {scaffold.ARTIFACTS}
    if git.resolve(f"{commit}:{scaffold.ARTIFACTS}"):
        own = {path for path in own if not path.startswith(".dvc/")}
    blobs = {path: git.resolve(f"{base}:{path}") for path in own}
    for path in (
        own & {"dvc.yaml", ".gitignore"} & set(git.changed(tree.started.code.commit, commit))
    ):
        text = git.read(commit, path)  # the node's own edits stay
        blobs[path] = text and _store(git, scaffold.removed_from(path, text))
    return git.commit_on(commit, blobs, f"Node {node.id}, without Arbor's files").commit


def with_reports(git: Git, base: str, code: str, result: str, onto: str) -> str:
    """The tree of `onto` with the metrics, plots and lock files that a dev run wrote, if the user commits such files.

    `result` is `code` with that run's files.
    """
    written = [path for path in git.changed(code, result) if not path.startswith(scaffold.FOLDER)]
    blobs = {
        path: git.resolve(f"{result}:{path}") for path in written if git.resolve(f"{base}:{path}")
    }
    if scaffold.LOCK in blobs:
        lock = scaffold.removed_from("dvc.yaml", git.read(result, scaffold.LOCK) or "")
        is_same = scaffold.stages_in(lock) == scaffold.stages_in(
            git.read(base, scaffold.LOCK) or ""
        )
        blobs[scaffold.LOCK] = (
            git.resolve(f"{base}:{scaffold.LOCK}") if is_same else _store(git, lock)
        )
    return git.commit_on(onto, blobs, "").tree


def _store(git: Git, text: str) -> str:
    return git("hash-object", "-w", "--stdin", stdin=os.fsencode(text))


def as_the_user(git: Git, moment: float) -> Git:
    """With a fixed date, the same changes make the same commits each time."""
    said = subprocess.run(["git", "var", "GIT_AUTHOR_IDENT"], cwd=git.path, capture_output=True)
    if not (found := re.match(r"(.+) <(.*)> \d", os.fsdecode(said.stdout))):
        raise UsageError(
            "The commits are to be yours, and git doesn't know you. Set user.name and user.email."
        )
    facts = {"NAME": found[1], "EMAIL": found[2], "DATE": f"@{int(moment)} +0000"}
    return git.using(
        **{
            f"GIT_{role}_{name}": it
            for role in ("AUTHOR", "COMMITTER")
            for name, it in facts.items()
        }
    )


def commit_series(git: Git, base: str, steps: list[tuple[str, str]]) -> str:
    """Each step is a tree and a message. One that changes nothing makes no commit."""
    head = base
    for tree, message in steps:
        if git.changed(head, tree):
            head = git(
                "commit-tree",
                "--no-gpg-sign",
                "-p",
                head,
                f"{tree}^{{tree}}",
                stdin=message.encode() + b"\n",
            )
    return head
