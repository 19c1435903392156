"""Makes commits in the user's name, which are signed if the user's own commits are."""

import os

from arbor.errors import ArborError, UsageError
from arbor.handover.users_git import run_as_user
from arbor.lab import Git

Step = tuple[str, str]  # a commit or a tree, and the message for its files


def check_identity(git: Git) -> None:
    """Refuse a user whom git doesn't know."""
    for role in ("AUTHOR", "COMMITTER"):
        if run_as_user(git.path, "var", f"GIT_{role}_IDENT").exit_code:
            raise UsageError(
                "The commits are to be yours, and git doesn't know you. "
                "Set user.name and user.email."
            )


def signs_commits(git: Git) -> bool:
    """Return whether the user has git sign every commit."""
    return git("config", "--type=bool", "--default=false", "commit.gpgSign") == "true"


def commit_as_user(
    git: Git, files: str, parent: str, message: str, *, sign: bool = False, date: int | None = None
) -> str:
    """Commit the files of a commit or a tree, and return the new commit. No ref moves."""
    env = {}
    if date is not None:
        env = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"@{date} +0000")
    options = ["--gpg-sign" if sign else "--no-gpg-sign", "-p", parent, f"{files}^{{tree}}"]
    text = f"{message}\n".replace("\0", "").encode(errors="replace")
    finished = run_as_user(git.path, "commit-tree", *options, stdin=text, env=env)
    if finished.exit_code:
        what = "sign a commit, as commit.gpgSign asks" if sign else "commit"
        raise ArborError(
            f"git could not {what}, so no branch was changed:\n{finished.errors.strip()}"
        )
    return finished.output.strip()


def commit_series(git: Git, base: str, steps: list[Step], *, sign: bool, date: int | None) -> str:
    """Commit each step, unless it changes nothing. Return the last commit."""
    head = base
    for files, message in steps:
        if git.changed(head, files):
            head = commit_as_user(git, files, head, message, sign=sign, date=date)
    return head


def repeatable_series(
    git: Git, base: str, steps: list[Step], at: float, earlier: str | None
) -> str:
    """Commit the steps so that the same ones give the same commit each time.

    No two signatures are alike, so `earlier` is used again if it has these steps, signed.
    """
    date = max(int(at), int(git("log", "-1", "--no-show-signature", "--format=%ct", base)))
    unsigned = commit_series(git, base, steps, sign=False, date=date)
    if not signs_commits(git):
        return unsigned
    if earlier and _is_signed_copy(git, base, earlier, unsigned):
        return earlier
    return commit_series(git, base, steps, sign=True, date=date)


def _is_signed_copy(git: Git, base: str, commit: str, original: str) -> bool:
    header, _, _ = os.fsdecode(git.blob(commit)).partition("\n\n")
    return "\ngpgsig" in header and _outline(git, base, commit) == _outline(git, base, original)


def _outline(git: Git, base: str, commit: str) -> list[str]:
    """Return what the commits on `base` hold and say, without their hashes."""
    if git("rev-list", "-1", base, f"^{commit}"):
        return []  # it was made on another base
    listing = git("rev-list", "--format=%T %an %ae %cn %ce%n%B%x00", commit, f"^{base}")
    return [entry.lstrip("\n").partition("\n")[2] for entry in listing.split("\0")]
