"""Puts a study's changes on the user's branch as it is today.

Only the edits are taken, and never the study's history. That has the commit which the study began
from, and whatever the user has since amended out of it.
"""

import shlex
from dataclasses import dataclass

from arbor.errors import UsageError
from arbor.handover.changes import Change, merged_changes, plain_code, trailer
from arbor.handover.earlier import find_taken, order_of_nodes
from arbor.handover.users_commits import commit_as_user
from arbor.lab import Git
from arbor.lab.repo.renames import overlap_with_renames, replay_with_renames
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


def rebase(session: Session, tree: Tree, rest: bool = False) -> Rebased:
    """Return the changes since the last that HEAD has had. Raise `Clash` if they don't fit.

    What the user may have left out on purpose comes only with `rest`.
    """
    git = Git(session.repo)
    head = git.resolve("HEAD")
    if not head:
        raise UsageError("Your branch has no commit. Switch to the one that is to get the changes.")
    changes = merged_changes(git, tree)
    found = find_taken(session, tree, changes, head)
    taken = found.last
    start = tree.started.base
    if taken:
        start = plain_code(git, tree, taken)
        order = order_of_nodes(tree)
        changes = [change for change in changes if order[change.node.id] > order[taken.id]]

    if found.in_doubt and not rest:
        _check_nothing_was_left_out(git, tree, start, found.in_doubt[-1], head)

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


def _check_nothing_was_left_out(git: Git, tree: Tree, start: str, last: Change, head: str) -> None:
    missing = overlap_with_renames(git, start, last.after, head).missing
    if not missing:
        return
    message = ["-m", f"Leave out a part of study {tree.run}", "-m", trailer(tree, last.node)]
    commit = shlex.join(["git", "commit", "--allow-empty", "--only", *message])
    raise UsageError(
        f"Your branch has had a part of study {tree.run}, but lacks its edits to "
        f"{one_line(', '.join(sorted(missing)), _MAX_NAMES_CHARS)}. They may have been left out "
        "on purpose, so nothing was changed. To take them, add --rest. To leave them out for "
        f"good, and get only later changes:\n{commit}"
    )


def nothing_new(tree: Tree, rebased: Rebased) -> str:
    """Say why there are no changes to bring."""
    text = (
        f"The changes of study {tree.run} are already in this branch. "
        "Whatever you have undone of them stays undone."
    )
    taken = rebased.taken
    if taken and taken not in tree.merged and taken.id not in tree.inherited:
        text += f" It also has node {taken.id}, which is not in the study's trunk."
    return text


def _explain_clashes(git: Git, tree: Tree, start: str, last: Change, clashes: list[str]) -> str:
    """Name the files, and a commit with which the user can settle them by hand."""
    parent = git.commit_tree(f"{start}^{{tree}}", [], "Before the changes")
    message = f"Apply the changes of Arbor study {tree.run}\n\n{trailer(tree, last.node)}"
    whole = commit_as_user(git, last.after, parent, message)
    return (
        "Your branch and the study have both changed the same or neighbouring lines of "
        f"{one_line(', '.join(clashes), _MAX_NAMES_CHARS)}, so nothing was changed. "
        f"To combine them by hand: git cherry-pick {whole[:12]}"
    )
