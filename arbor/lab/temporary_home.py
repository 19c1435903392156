"""A folder for Arbor's files while it works on a repository with no study."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from arbor.lab.compute.processes import STUDY_MARK, kill_marked
from arbor.lab.repo.preflight import ignore_contents
from arbor.lab.untrusted import remove_tree
from arbor.lab.work_folder import repository_lock
from arbor.tree.session import PASSING, SESSIONS

_PREFIX = f"{PASSING}trial-"


@contextmanager
def temporary_home(repo: Path) -> Iterator[tuple[Path, str]]:
    """Lend a new folder, and the id with which to mark the processes that work in it."""
    ignore_contents(repo / SESSIONS)
    id = uuid.uuid4().hex[:12]
    home = repo / SESSIONS / f"{_PREFIX}{id}"
    lock = _lock(home)
    with repository_lock(repo, "names"):
        _remove_abandoned(repo)
        home.mkdir()
        lock.acquire()
    try:
        yield home, id
    finally:
        with repository_lock(repo, "names"):
            lock.release()
            remove_tree(home)


def _lock(home: Path) -> FileLock:
    return FileLock(home / "lock", thread_local=False)


def _remove_abandoned(repo: Path) -> None:
    """Remove the folders of processes that were killed, and end what those left running."""
    for home in (repo / SESSIONS).glob(f"{_PREFIX}*"):
        try:
            with _lock(home).acquire(blocking=False):
                kill_marked(STUDY_MARK, home.name.removeprefix(_PREFIX))
        except Timeout:
            continue
        remove_tree(home)
