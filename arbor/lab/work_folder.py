"""The folder for checkouts and other files that are needed only while Arbor works."""

import errno
import os
import shutil
import tempfile
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from arbor.config import Config
from arbor.lab.untrusted import remove_tree
from arbor.tree import SESSIONS

_FULL_BELOW_BYTES = 1024 * 1024


@dataclass(frozen=True)
class WorkFolder:
    path: Path

    @classmethod
    def of(cls, config: Config, repo: Path, home: Path, study_id: str) -> "WorkFolder":
        """Return the work folder of the study that is kept in `home`."""
        if not config.git.workspace_dir:
            return cls(home / "work")
        parent = repo / Path(config.git.workspace_dir).expanduser()
        return cls((parent / f"{home.name}-{study_id[:8]}").resolve())

    @property
    def stages(self) -> Path:
        """Return the folder for what only this study may know of the user's stages."""
        return self.path / "stages"

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Lend an empty folder."""
        parent = self.path / "scratch"
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def check_disk(self) -> None:
        """Raise `OSError` if the disk is full. A failure on a full disk is nobody's result."""
        if shutil.disk_usage(self.path).free < _FULL_BELOW_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.path))

    def forget_trainings(self, except_of: Container[str]) -> None:
        """Remove the trained files of all nodes but those that can still be measured."""
        for folder in self.path.glob("trained/*"):
            if folder.name not in except_of:
                remove_tree(folder)

    def tidy_up(self) -> None:
        """Remove what a finished study has no more use for."""
        for name in ("nodes", "evals", "trunk", "scratch", "trained", "warm", "inputs"):
            remove_tree(self.path / name)
        remove_tree(self.stages)


def repository_lock(repo: Path, purpose: str) -> FileLock:
    """Return the lock for something that studies of one repository must not do at once."""
    return FileLock(repo / SESSIONS / f".{purpose}.lock")
