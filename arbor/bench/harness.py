"""Keeps a new harness on trial, as a commit on no branch and data outside git.

Only `adopt` puts it on the user's branch.
"""

import os
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from arbor.bench.layout import DATA
from arbor.errors import ArborError, UsageError
from arbor.lab import Git, preflight, remove_tree


@dataclass(frozen=True)
class Harness:
    """A benchmark that was built without a model. Paths are relative to the project's folder."""

    title: str
    task: dict[str, Any]
    files: dict[str, str]
    commands: list[str]  # the user's own, whose scripts may not be committed yet
    data: dict[str, str] = field(default_factory=dict)  # the text of each file in DATA, by name
    remarks: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class TrialData:
    """The DATA folder during a trial. Unless `keep` is called, its earlier contents come back."""

    def __init__(self, project: Path) -> None:
        self.folder = project / DATA
        self._backup = project / ".arbor" / "before-bench" / "data"
        self._is_cleared = False
        self._has_backup = False
        self._is_kept = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._is_cleared:
            return
        if self._is_kept:
            self._make_permanent()
        else:
            self._restore()

    def clear(self) -> None:
        """Empty the folder. The first call backs up what was there."""
        if self.folder.exists() and not self._is_cleared:
            preflight.ignore_contents(self._backup.parent)
            remove_tree(self._backup)
            self.folder.rename(self._backup)
            self._has_backup = True
        remove_tree(self.folder)
        preflight.ignore_contents(self.folder)
        self._is_cleared = True

    def keep(self) -> None:
        """Leave the new data in place when the trial ends."""
        self._is_kept = True

    def _make_permanent(self) -> None:
        if (self.folder.parent / ".gitignore").exists():
            (self.folder / ".gitignore").unlink()
        # The backup may hold rows that are held out now.
        remove_tree(self._backup)

    def _restore(self) -> None:
        remove_tree(self.folder)
        if self._has_backup:
            self._backup.rename(self.folder)
        elif not any(self.folder.parent.iterdir()):
            self.folder.parent.rmdir()


def commit_on_trial(
    project: Path, files: Mapping[str, str], untracked: list[str], title: str
) -> str:
    """Return a commit, on no branch, that adds `files` and `untracked` to HEAD.

    `files` gives each path's text. The `untracked` paths are read from the checkout.
    """
    with tempfile.TemporaryDirectory() as scratch:
        git = Git(project, GIT_INDEX_FILE=f"{scratch}/index")
        git("read-tree", "HEAD")
        git("update-index", "--add", "--", *untracked)
        prefix = git("rev-parse", "--show-prefix")
        blobs = {}
        for name, text in files.items():
            blobs[prefix + name] = git("hash-object", "-w", "--stdin", stdin=text.encode())
        git.stage(blobs)
        head = git("rev-parse", "HEAD")
        return git.commit_index([head], title).commit


def adopt(project: Path, commit: str, title: str, config_file: Path | None) -> str:
    """Commit the trial's changes as the user, and return git's output.

    The config file is committed with them, unless git ignores it.
    """
    top_level = Git(project)("rev-parse", "--show-toplevel")
    git = Git(Path(top_level))
    has_head_moved = git("rev-parse", "HEAD") != git("rev-parse", f"{commit}^")
    if has_head_moved or _has_staged_changes(git):
        raise UsageError(
            "Your branch or your staged files changed meanwhile, so nothing was committed. "
            "Try again."
        )

    changed = git.changed(f"{commit}^", commit)
    for name in changed:
        _check_no_work_is_lost(git, commit, name)
    if changed:
        pathspecs = "\0".join(f":(literal){name}" for name in changed)
        from_stdin = ["--pathspec-from-file=-", "--pathspec-file-nul"]
        git("restore", "-SW", f"--source={commit}", *from_stdin, stdin=os.fsencode(pathspecs))
    if config_file and git.path in config_file.parents and not _is_ignored(git, config_file):
        git("add", "--", config_file)

    if not _has_staged_changes(git):
        return "These files are committed already."
    return _commit_as_user(git.path, title)


def _has_staged_changes(git: Git) -> bool:
    exit_code = git.attempt("diff", "--cached", "--quiet")[0]
    return exit_code != 0


def _is_ignored(git: Git, path: Path) -> bool:
    exit_code = git.attempt("check-ignore", "-q", path)[0]
    return exit_code == 0


def _check_no_work_is_lost(git: Git, commit: str, name: str) -> None:
    """Refuse to replace a file whose content is neither in HEAD nor in the commit."""
    if not (git.path / name).is_file():
        return
    blob = git("hash-object", "--", name)
    if blob not in (git.resolve(f"HEAD:{name}"), git.resolve(f"{commit}:{name}")):
        raise UsageError(
            f"Your uncommitted {name} is in the way of the benchmark's own. Move it, and try again."
        )


def _commit_as_user(repo: Path, title: str) -> str:
    """Commit what is staged, with the user's identity and hooks, and return git's output."""
    result = subprocess.run(["git", "commit", "-m", title], cwd=repo, capture_output=True)
    output = (result.stdout + result.stderr).decode(errors="replace").strip()
    if result.returncode:
        raise ArborError(
            f"The files are in place and staged, but git did not commit them:\n{output}"
        )
    return output
