"""`arbor merge`: merges trunk into the user's own branch, with one commit for each change."""

import os

from arbor.errors import ArborError, UsageError
from arbor.handover.changes import (
    REPORTS_MESSAGE,
    as_the_user,
    commit_series,
    merged_changes,
    with_reports,
)
from arbor.handover.users_git import run_as_user
from arbor.lab import Git, preflight, scaffold
from arbor.lab.repo.replay import replay
from arbor.tree import Session, Tree


def check_has_a_result(tree: Tree) -> None:
    """Refuse a study whose journal is damaged, or that merged nothing."""
    if tree.damage:
        raise ArborError(tree.damage)
    if tree.merged:
        return
    message = f"Study {tree.run} merged nothing, so its trunk has no gain."
    if tree.pile:
        message += f" To take what it carried, which is unproven: git merge {tree.tip_branch}"
    raise UsageError(message)


def merge_trunk(session: Session, with_scaffold: bool) -> str:
    """Merge with the user's name, hooks and config, and return what to tell them."""
    tree = session.load()
    check_has_a_result(tree)
    git = Git(session.repo)
    preflight.check_committed(git)

    nothing_to_do = f"The trunk of {tree.run} is already in this branch."
    if _is_in_head(git, str(tree.trunk.commit)):
        return nothing_to_do
    commit = _commit_changes(git, tree, with_scaffold)
    if _is_in_head(git, commit) or not _would_change_head(git, tree.started.base, commit):
        return nothing_to_do

    output = _merge(git, commit, f"Merge Arbor study {tree.run}")
    changed = git.changed("HEAD^", "HEAD")
    if any(path.endswith((scaffold.ARTIFACTS, scaffold.LOCK)) for path in changed):
        output += "\nTo put DVC's outputs in place: dvc checkout"
    return output


def _is_in_head(git: Git, commit: str) -> bool:
    exit_code, _, _ = git.attempt("merge-base", "--is-ancestor", commit, "HEAD")
    return exit_code == 0


def _would_change_head(git: Git, base: str, commit: str) -> bool:
    return bool(git.changed("HEAD", replay(git, base, commit, "HEAD").tree))


def _commit_changes(git: Git, tree: Tree, with_scaffold: bool) -> str:
    """Commit trunk's changes on the study's base, in the user's name. Return the last commit."""
    base = tree.started.base
    trunk = tree.trunk
    assert trunk.code and trunk.commit
    changes = merged_changes(git, tree)
    steps = []
    for change in changes:
        message = change.message(f"Node {change.node.id} of Arbor study {tree.run}.")
        steps.append((change.after, message))
    reported = with_reports(git, base, trunk.code.commit, trunk.commit, changes[-1].after)
    steps.append((reported, REPORTS_MESSAGE))
    if with_scaffold:
        steps.append((trunk.commit, "Add Arbor's evaluation stage"))

    merged_at = tree.started.at + (trunk.ended or 0)
    return commit_series(as_the_user(git, merged_at), base, steps)


def _merge(git: Git, commit: str, message: str) -> str:
    merge = run_as_user(git.path, "merge", "--no-ff", "--no-edit", "-m", message, commit)
    printable = os.fsencode(merge.output).decode(errors="replace")
    output = (printable + merge.errors).strip()
    if merge.exit_code:
        raise ArborError(
            f"git could not finish the merge:\n{output}\n"
            "Settle it with git, or `git merge --abort`."
        )
    return output
