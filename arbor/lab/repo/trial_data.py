"""Puts a new benchmark's data in place for a trial, and the earlier data back unless it is kept.

A trial that is killed is settled at once by a process that waits for that. After a crash of the
whole machine, the next command that evaluates anything settles it.
"""

import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from arbor.errors import UsageError
from arbor.lab.repo.git import Git
from arbor.lab.repo.preflight import ignore_contents
from arbor.lab.repo.written import InTheWay, Written, is_same_file
from arbor.lab.untrusted import remove_tree
from arbor.tree.session import BENCH

SPLITS = ("train", "dev", "test", "final")  # each of a benchmark's files starts with one

_GITIGNORE = ".gitignore"
_SECONDS_TO_SETTLE = 5  # how long another process may take over it
_POLL_SECONDS = 0.05
# It gets a line if the trial ends in good order, and otherwise only the end of its input.
_GUARD = 'read -r line || exec "$@"'
_SETTLE = f"import pathlib, sys, {__name__} as trial; trial.settle(pathlib.Path(sys.argv[1]))"

_own_trials: set[Path] = set()  # the projects in which this process holds one


class TrialData:
    """The data folder during a trial. Unless `keep` is called, its earlier contents come back."""

    def __init__(self, project: Path) -> None:
        self._project = project.resolve()
        self.folder = self._project / BENCH / "data"
        self._home = self._project / ".arbor" / "data-trial"
        # What is left to do shows in which of these exist.
        self._earlier = self._home / "earlier"
        self._kept = self._home / "kept"
        self._held = ExitStack()
        self._has_begun = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._has_begun:
            with self._held:
                self._settle()

    @property
    def _written(self) -> Written:
        return Written(Path(Git(self._project)("rev-parse", "--show-toplevel")))

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Lend an empty folder. What the block writes there becomes the trial's data."""
        if not self._has_begun:
            self._begin()
        draft = self._home / "draft"
        remove_tree(draft)
        ignore_contents(draft)
        yield draft
        self._written.replace_folder(self.folder, draft)

    def keep(self) -> list[str]:
        """Leave the new data in place. Return a line for each of the user's files that is moved."""
        if not self._has_begun:
            return []
        self._kept.touch()
        return [f"Your {copy.name} was in the way, and is now {copy}." for copy in self._settle()]

    def settle_if_abandoned(self) -> None:
        """End a trial whose process has gone. Raise `UsageError` if it still runs."""
        if self._earlier.exists() and self._project not in _own_trials:
            with self._locked():
                self._settle()

    def _begin(self) -> None:
        if self.folder.is_symlink() or self.folder.is_file():
            raise InTheWay(f"{self.folder} is no folder of Arbor's. Move it away, and try again.")
        ignore_contents(self._home)
        self._held.enter_context(self._locked())
        self._held.enter_context(_guarded(self._project))
        _own_trials.add(self._project)
        self._held.callback(_own_trials.discard, self._project)
        self._has_begun = True

        self._settle()  # an earlier trial may have been cut short
        self._kept.unlink(missing_ok=True)
        written = self._written
        if self.folder.exists():
            written.move_folder(self.folder, self._earlier)
        else:
            self._earlier.mkdir()
        for name in written.users_files(self._earlier):
            # A file that is named like a split may hold rows that are held out from now on.
            if not name.startswith((*SPLITS, _GITIGNORE)):
                _move(self._earlier / name, self.folder / name)

    def _settle(self) -> list[Path]:
        """Keep the new data or the earlier, and return the user's files that were set aside.

        If it is cut short, the next call goes on.
        """
        remove_tree(self._home / "draft")
        if not self._earlier.exists():
            return []
        written = self._written
        if self._kept.exists():
            if (self.folder.parent / _GITIGNORE).exists():  # git ignores the folder by now
                written.remove_file(self.folder / _GITIGNORE)
            return _discard(written, self._earlier, self.folder)

        for name in written.users_files(self.folder):
            if not os.path.lexists(self._earlier / name):
                _move(self.folder / name, self._earlier / name)
        copies = _discard(written, self.folder, self._earlier)
        if any(self._earlier.iterdir()):
            written.move_folder(self._earlier, self.folder)
        else:
            with suppress(OSError):  # it holds a benchmark
                self.folder.parent.rmdir()
            self._earlier.rmdir()
        return copies

    @contextmanager
    def _locked(self) -> Iterator[None]:
        # A fork shares this kind of lock, and so holds it until the fork too has ended.
        deadline = time.monotonic() + _SECONDS_TO_SETTLE
        with (self._home / "lock").open("w") as file:
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if time.monotonic() > deadline:
                    raise UsageError(
                        f"Another `arbor` command is trying a new benchmark, so {self.folder} "
                        "doesn't hold the committed one's data. Finish that command first."
                    )
                time.sleep(_POLL_SECONDS)
            yield


def settle(project: Path) -> None:
    """Make sure that the project's benchmark has its own data, or this process's trial."""
    TrialData(project).settle_if_abandoned()


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)


def _discard(written: Written, folder: Path, successor: Path) -> list[Path]:
    """Remove a folder, and set aside those of the user's files that its successor lacks."""
    names = written.users_files(folder)
    lost = [name for name in names if not is_same_file(folder / name, successor / name)]
    copies = written.set_aside(folder, lost)
    for name in names:
        (folder / name).unlink()
    written.remove_folder(folder)
    return copies


@contextmanager
def _guarded(project: Path) -> Iterator[None]:
    """Have another process settle the trial if this one dies inside the block."""
    command = ["sh", "-c", _GUARD, "sh", sys.executable, "-P", "-c", _SETTLE, str(project)]
    guard = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        guard.communicate(b"\n")
