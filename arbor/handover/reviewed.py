"""Says how to put what people have pushed to a request's branch on top of a new shipment."""

import shlex

from arbor.lab import Git
from arbor.lab.repo.renames import replay_with_renames

_SHORT = 12  # characters of a hash


def contains(git: Git, commit: str, ancestor: str) -> bool:
    """Return whether a commit is the other, or follows from it."""
    status, _, _ = git.attempt("merge-base", "--is-ancestor", ancestor, commit)
    return status == 0


def how_to_keep(git: Git, remote: str, ref: str, found: str, new: str, earlier: list[str]) -> str:
    """Return the way from the remote's commit `found` to the shipment `new`, with people's work.

    `earlier` are Arbor's shipments to that branch. A merge of the two would bring back what people
    have removed, since the new commits make every change again.
    """
    switch = f"git switch --detach {new[:_SHORT]}"
    push = shlex.join(["git", "push", f"--force-with-lease={ref}:{found}", remote, f"HEAD:{ref}"])
    theirs = _added_commits(git, found, new, earlier)
    if theirs is None:
        return (
            f"Arbor can't tell its own work in {found[:_SHORT]} from other people's. "
            f"Run `{switch}`, and make again what is to stay of theirs. Then replace the branch "
            f"as follows, and ship again from your own.\n{push}"
        )
    commands = [switch, push, "git checkout -"]
    if theirs:
        names = " ".join(commit[:_SHORT] for commit in theirs)
        commands.insert(1, f"git cherry-pick --keep-redundant-commits {names}")
    return (
        "Put the commits that people have added on top of the new ones as follows, and ship again. "
        "If git stops at a conflict, settle it, run `git cherry-pick --continue`, and then the "
        f"last two commands.\n{' && '.join(commands)}"
    )


def _added_commits(git: Git, found: str, new: str, earlier: list[str]) -> list[str] | None:
    """Return the commits that hold all of people's work, the oldest first, or None if none do."""
    shipments = [commit for commit in git.existing(earlier) if contains(git, found, commit)]
    if not shipments:
        return None
    span = [found, "--not", new, *shipments]
    # A merge is left out, such as that of GitHub's "Update branch", unless it has edits of its own.
    if any(_has_own_edits(git, merge) for merge in git("rev-list", "--merges", *span).split()):
        return None
    commits = git("rev-list", "--reverse", "--topo-order", "--no-merges", *span).split()
    for commit in commits:
        # Any other came with a merge, perhaps of a branch that has been rewritten since.
        if not any(contains(git, commit, shipment) for shipment in shipments):
            return None
    return commits


def _has_own_edits(git: Git, merge: str) -> bool:
    first, second, *others = git("rev-parse", f"{merge}^@").split()
    _, ancestor, _ = git.attempt("merge-base", first, second)
    if others or not ancestor:
        return True
    plain = replay_with_renames(git, ancestor, second, first)
    return bool(plain.clashes or git.changed(plain.tree, merge))
