"""Adds and removes the empty `.dvc` folder that `dvc exp show` needs in the user's checkout."""

import shutil
from contextlib import suppress
from pathlib import Path

from arbor.lab.repo import atomic
from arbor.lab.repo.git import Git

STUB_EXCLUDES = ["/.dvc/tmp/", "/.dvc/cache/", "/.dvc/.gitignore"]
_MADE_BY_DVC = ("tmp", "cache", ".gitignore")
_NOTE = "# Arbor: lets `dvc exp show` run here. Undo with `arbor clean --stub`."
_EXCLUDE_BLOCK = "\n".join(["", _NOTE, *STUB_EXCLUDES, ""]).encode()


def add_stub(git: Git) -> bool:
    """Add a `.dvc` folder that git doesn't see, and return whether one was needed."""
    stub = git.path / ".dvc"
    exclude_file = _exclude_file(git)
    is_excluded = exclude_file.exists() and _NOTE.encode() in exclude_file.read_bytes()
    if (stub / "config").exists() or (is_excluded and stub.exists()):
        return False
    if not is_excluded:
        exclude_file.parent.mkdir(exist_ok=True)
        with exclude_file.open("ab") as file:
            file.write(_EXCLUDE_BLOCK)
    stub.mkdir(exist_ok=True)
    return True


def remove_stub(git: Git) -> bool:
    """Undo `add_stub`, and return whether it was undone.

    A folder that has become a real DVC project, or holds artifacts or other files, is left alone.
    """
    stub = git.path / ".dvc"
    exclude_file = _exclude_file(git)
    if not exclude_file.exists() or _EXCLUDE_BLOCK not in exclude_file.read_bytes():
        return False
    has_other_files = any(path.name not in _MADE_BY_DVC for path in stub.glob("*"))
    if has_other_files or any(stub.glob("cache/*")):
        return False
    with suppress(FileNotFoundError):
        shutil.rmtree(stub)
    atomic.write(exclude_file, exclude_file.read_bytes().replace(_EXCLUDE_BLOCK, b""))
    return True


def _exclude_file(git: Git) -> Path:
    return git.path / git("rev-parse", "--git-path", "info/exclude")
