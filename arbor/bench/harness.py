"""A harness on trial: a commit on no branch, and data outside git. It enters the user's branch only by `adopt`."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from arbor.errors import ArborError, UsageError
from arbor.lab import Git, preflight, remove_tree
from arbor.lab.repo.paths import exactly
from arbor.tree.session import BENCH

FOLDER = BENCH
DATA = f"{FOLDER}/data"


@dataclass(frozen=True)
class Harness:
    """What a builder without a model gives. Paths are from the project's folder."""

    title: str
    task: dict[str, Any]
    files: dict[str, str]
    commands: list[str]  # the user's own, whose scripts may not be committed yet
    data: dict[str, str] = field(default_factory=dict)  # by name, in DATA
    remarks: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def sealing(names: Iterable[str]) -> dict[str, list[str]]:
    """The task's settings for the entries of DATA, whose names tell who may read them."""
    settings: dict[str, list[str]] = {"hidden": [], "labels": [], "answers": []}
    for name in sorted(names):
        if name.startswith(("test", "final")):
            settings["labels" if "_labels" in name else "hidden"].append(
                pattern_for(f"{DATA}/{name}")
            )
        elif name.startswith("dev_labels"):
            settings["answers"].append(pattern_for(f"{DATA}/{name}"))
    return settings


def notes(about: str, command: str) -> dict[str, str]:
    """The files that tell a reader of a clone what the benchmark is. `command` makes its data, if it has any."""
    remake = (
        f"\n`data/` is not in git. This makes it, or new data of the same kind:\n\n    mkdir -p {DATA} && {command}\n"
        if command
        else ""
    )
    return {
        f"{FOLDER}/README.md": f"# The benchmark\n\n{about}\n{remake}",
        f"{FOLDER}/.gitignore": "/data/\n",
    }


def pattern_for(name: str) -> str:
    """One that matches this path of the project alone."""
    return exactly([name])[0].removeprefix("/" if "/" in name else "")


class TrialData:
    """DATA, emptied for a trial. Unless `keep` is called, what was there before comes back."""

    def __init__(self, project: Path) -> None:
        self.folder = project / DATA
        self._is_cleared = self._has_old = self._is_kept = False
        self._aside = project / ".arbor" / "before-bench" / "data"

    def __enter__(self) -> Self:
        return self

    def clear(self) -> None:
        if self.folder.exists() and not self._is_cleared:
            preflight.ignore_contents(self._aside.parent)
            remove_tree(self._aside)
            self.folder.rename(self._aside)
            self._has_old = True
        remove_tree(self.folder)
        preflight.ignore_contents(self.folder)
        self._is_cleared = True

    def keep(self) -> None:
        self._is_kept = True

    def __exit__(self, *_: object) -> None:
        if self._is_cleared and not self._is_kept:
            remove_tree(self.folder)
            if self._has_old:
                self._aside.rename(self.folder)
            elif not any(self.folder.parent.iterdir()):
                self.folder.parent.rmdir()
        elif self._is_cleared:
            if (self.folder.parent / ".gitignore").exists():
                (self.folder / ".gitignore").unlink()
            remove_tree(self._aside)  # it may hold rows that are held out now


def commit_on_trial(
    project: Path, files: Mapping[str, str], untracked: list[str], title: str
) -> str:
    """HEAD with these files. `untracked` are in the checkout already."""
    with tempfile.TemporaryDirectory() as scratch:
        git = Git(project, GIT_INDEX_FILE=f"{scratch}/index")
        git("read-tree", "HEAD")
        git("update-index", "--add", "--", *untracked)
        prefix = git("rev-parse", "--show-prefix")
        blobs = {
            name: git("hash-object", "-w", "--stdin", stdin=text.encode())
            for name, text in files.items()
        }
        git.stage({prefix + name: blob for name, blob in blobs.items()})
        return git.commit_index([git("rev-parse", "HEAD")], title).commit


def adopt(project: Path, commit: str, title: str, config_file: Path | None) -> str:
    """Commits the trial's changes as the user, with the config unless git ignores it. Returns what git said."""
    git = Git(Path(Git(project)("rev-parse", "--show-toplevel")))
    if (
        git("rev-parse", "HEAD") != git("rev-parse", f"{commit}^")
        or git.attempt("diff", "--cached", "--quiet")[0]
    ):
        raise UsageError(
            "Your branch or your staged files changed meanwhile, so nothing was committed. Try again."
        )
    changed = git.changed(f"{commit}^", commit)
    for name in (name for name in changed if (git.path / name).is_file()):
        if git("hash-object", "--", name) not in (
            git.resolve(f"{each}:{name}") for each in ("HEAD", commit)
        ):
            raise UsageError(
                f"Your uncommitted {name} is in the way of the benchmark's own. Move it, and try again."
            )
    paths = os.fsencode("\0".join(f":(literal){name}" for name in changed))
    if changed:
        git(
            "restore",
            "-SW",
            f"--source={commit}",
            "--pathspec-from-file=-",
            "--pathspec-file-nul",
            stdin=paths,
        )
    if (
        config_file
        and git.path in config_file.parents
        and git.attempt("check-ignore", "-q", config_file)[0]
    ):
        git("add", "--", config_file)
    if not git.attempt("diff", "--cached", "--quiet")[0]:
        return "These files are committed already."
    done = subprocess.run(["git", "commit", "-m", title], cwd=git.path, capture_output=True)
    output = (done.stdout + done.stderr).decode(errors="replace").strip()
    if done.returncode:
        raise ArborError(
            f"The files are in place and staged, but git did not commit them:\n{output}"
        )
    return output
