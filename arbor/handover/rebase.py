"""Puts a study's changes on the user's branch as it is today.

Only the edits are taken, and never the study's history. That has the commit which the study began
from, and whatever the user has since amended out of it.
"""

from dataclasses import dataclass

from arbor.errors import UsageError
from arbor.handover.changes import Change, merged_changes, plain_code, trailer
from arbor.handover.earlier import last_taken, order_of_nodes
from arbor.handover.users_commits import commit_as_user
from arbor.lab import Git
from arbor.lab.repo.renames import replay_with_renames
from arbor.text import one_line
from arbor.tree import Node, Session, Tree

_MAX_NAMES_CHARS = 300


class Clash(UsageError):
    """The user and the study have changed the same lines."""


@dataclass(frozen=True)
class Rebased:
    """What a branch lacks of a study."""

    head: str
    changes: list[Change]  # the first starts at `head`
    taken: Node | None  # the latest node that the branch has had


def rebase(session: Session, tree: Tree) -> Rebased:
    """Return the changes since the last that HEAD has had. Raise `Clash` if they don't fit."""
    git = Git(session.repo)
    head = git.resolve("HEAD")
    if not head:
        raise UsageError("Your branch has no commit. Switch to the one that is to get the changes.")
    changes = merged_changes(git, tree)
    taken = last_taken(session, tree, changes, head)
    start = tree.started.base
    if taken:
        start = plain_code(git, tree, taken)
        order = order_of_nodes(tree)
        changes = [change for change in changes if order[change.node.id] > order[taken.id]]

    rebased = []
    before = head
    for change in changes:
        replayed = replay_with_renames(git, start, change.after, head)
        if replayed.clashes and change is changes[-1]:
            raise Clash(_explain_clashes(git, tree, start, change, replayed.clashes))
        # A clash that a later change undoes must not be committed, even for a moment.
        if not replayed.clashes and git.changed(before, replayed.tree):
            rebased.append(Change(change.node, before, replayed.tree))
            before = replayed.tree
    if not git.changed(head, before):
        rebased = []
    return Rebased(head, rebased, taken)


def nothing_new(tree: Tree, rebased: Rebased) -> str:
    """Say why there are no changes to bring."""
    text = (
        f"The changes of study {tree.run} are already in this branch. "
        "Whatever you have undone of them stays undone."
    )
    if rebased.taken and rebased.taken not in tree.merged:
        text += f" It also has node {rebased.taken.id}, which is not in the study's trunk."
    return text


def _explain_clashes(git: Git, tree: Tree, start: str, last: Change, clashes: list[str]) -> str:
    """Name the files, and a commit with which the user can settle them by hand."""
    parent = git.commit_tree(f"{start}^{{tree}}", [], "Before the changes")
    message = f"Apply the changes of Arbor study {tree.run}\n\n{trailer(tree, last.node)}"
    whole = commit_as_user(git, last.after, parent, message)
    return (
        "Your branch and the study have both changed the same lines of "
        f"{one_line(', '.join(clashes), _MAX_NAMES_CHARS)}, so nothing was changed. "
        f"To combine them by hand: git cherry-pick {whole[:12]}"
    )
