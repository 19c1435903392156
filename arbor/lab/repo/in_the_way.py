"""Finds work of the user's that a change of their checkout would destroy."""

import os
from pathlib import Path

from arbor.errors import UsageError
from arbor.lab.repo.git import Git
from arbor.lab.repo.paths import folders_of
from arbor.lab.repo.written import InTheWay, files_in
from arbor.text import one_line

_MAX_NAMES_CHARS = 300
_SUBMODULE_MODE = "160000"
# What git keeps in its folder while a command waits for the user.
_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
}


def check_git_is_idle(git: Git) -> None:
    """Refuse a checkout in which a merge, a rebase or the like is under way."""
    git_dir = Path(git("rev-parse", "--absolute-git-dir"))
    for name, command in _UNFINISHED.items():
        if (git_dir / name).exists():
            raise UsageError(
                f"A `git {command}` is under way here. Finish it first, or `git {command} --abort`."
            )


def check_checkout(git: Git, head: str, commit: str, allowed: frozenset[str] = frozenset()) -> None:
    """Raise `InTheWay` if files outside git lie where `commit` has new ones, but for `allowed`.

    Git itself writes over ignored files without a word.
    """
    changes = git.changes(head, commit)
    removed = {path for path, record in changes.items() if record.endswith("D")}
    obstacles = set()
    for path, record in changes.items():
        _old_mode, mode, _old_blob, _blob, letter = record.split()
        if letter == "A" and mode != _SUBMODULE_MODE:
            obstacles.update(_obstacles(git.path, path))
    names = ", ".join(sorted(obstacles - removed - allowed))
    if names:
        raise InTheWay(
            f"These files of yours are not committed, and would be overwritten: "
            f"{one_line(names, _MAX_NAMES_CHARS)}. Move them away, and try again."
        )


def _obstacles(repo: Path, path: str) -> list[str]:
    """Return the files that must go before a file can be written at the path."""
    for name in sorted([*folders_of([path]), path], key=len):
        is_folder = (repo / name).is_dir() and not (repo / name).is_symlink()
        if os.path.lexists(repo / name) and not is_folder:
            return [name]
    return [f"{path}/{name}" for name in files_in(repo / path)]
