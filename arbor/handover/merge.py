"""`arbor merge`: trunk in the user's own branch, as one commit for each change."""

import subprocess

from arbor.errors import ArborError, UsageError
from arbor.handover.changes import (
    REPORTS_MESSAGE,
    as_the_user,
    commit_series,
    merged_changes,
    with_reports,
)
from arbor.lab import Git, preflight, scaffold
from arbor.lab.repo.replay import replay
from arbor.tree import Session, Tree


def check_has_a_result(tree: Tree) -> None:
    if tree.damage:
        raise ArborError(tree.damage)
    if not tree.merged:
        offer = (
            f" To take what it carried, which is unproven: git merge {tree.tip_branch}"
            if tree.pile
            else ""
        )
        raise UsageError(f"Study {tree.run} merged nothing, so its trunk has no gain.{offer}")


def merge_trunk(session: Session, with_scaffold: bool) -> str:
    """It is the user's merge: their name, hooks and config."""
    check_has_a_result(tree := session.load())
    preflight.check_committed(git := Git(session.repo))
    already = f"The trunk of {tree.run} is already in this branch."
    if not git.attempt("merge-base", "--is-ancestor", str(tree.trunk.commit), "HEAD")[0]:
        return already
    commit = _clean_history(git, tree, with_scaffold)
    is_in = not git.attempt("merge-base", "--is-ancestor", commit, "HEAD")[0]
    if is_in or not git.changed("HEAD", replay(git, tree.started.base, commit, "HEAD").tree):
        return already
    message = f"Merge Arbor study {tree.run}"
    done = subprocess.run(
        ["git", "merge", "--no-ff", "--no-edit", "-m", message, commit],
        cwd=git.path,
        capture_output=True,
    )
    output = (done.stdout + done.stderr).decode(errors="replace").strip()
    if done.returncode:
        raise ArborError(
            f"git could not finish the merge:\n{output}\nSettle it with git, or `git merge --abort`."
        )
    has_outputs = any(
        path.endswith((scaffold.ARTIFACTS, scaffold.LOCK)) for path in git.changed("HEAD^", "HEAD")
    )
    return output + ("\nTo put DVC's outputs in place: dvc checkout" if has_outputs else "")


def _clean_history(git: Git, tree: Tree, with_scaffold: bool) -> str:
    base, trunk, changes = tree.started.base, tree.trunk, merged_changes(git, tree)
    assert trunk.code and trunk.commit
    steps = [
        (it.after, it.message(f"Node {it.node.id} of Arbor study {tree.run}.")) for it in changes
    ]
    steps.append(
        (
            with_reports(git, base, trunk.code.commit, trunk.commit, changes[-1].after),
            REPORTS_MESSAGE,
        )
    )
    steps += [(trunk.commit, "Add Arbor's evaluation stage")] if with_scaffold else []
    return commit_series(as_the_user(git, tree.started.at + (trunk.ended or 0)), base, steps)
