"""Uses checkouts again, so that one costs what has changed and not the size of the repository.

A file is kept only if its inode and change time, which no command can set, are as git left them.
"""

import os
import stat
import threading
import uuid
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from arbor.lab import untrusted
from arbor.lab.repo.git import Git
from arbor.lab.repo.paths import folders_of

_SUBMODULE_MODE = "160000"


class _File(NamedTuple):
    """A file as git wrote it."""

    entry: str  # its mode and hash in git's index
    inode: int
    change_time: int


@dataclass
class _Checkout:
    kind: str
    home: Path  # holds its index, and its files while it is idle
    files: dict[str, _File] = field(default_factory=dict)


class CheckoutPool:
    def __init__(self, git: Git, folder: Path, reuse: bool) -> None:
        self._git = git
        self._folder = folder
        self._reuse = reuse
        self._idle: dict[str, list[_Checkout]] = defaultdict(list)
        self._lent: dict[Path, _Checkout] = {}
        self._lock = threading.Lock()

    def check_out(
        self, kind: str, commit: str, root: Path, leave_out: Container[str], watch_reads: bool
    ) -> Path:
        """Make `root` hold the commit's files and no others, and return git's index of them.

        A checkout is reused only for the same `kind` of command. Those may know the same things,
        so a trace that one leaves, such as an access time, gives nothing away. `watch_reads`
        readies the files for a stage whose reads are observed.
        """
        checkout = self._take(kind)
        (checkout.home / "files").mkdir(parents=True, exist_ok=True)
        root.parent.mkdir(parents=True, exist_ok=True)
        (checkout.home / "files").rename(root)

        index = checkout.home / "index"
        git = self._git.using(GIT_INDEX_FILE=str(index))
        git(f"--work-tree={root}", "read-tree", "--reset", "-i", commit)
        wanted = {}
        for line in git.paths("ls-files", "--stage"):
            entry, _, name = line.partition("\t")
            if name not in leave_out:
                wanted[name] = entry

        for name, file in list(checkout.files.items()):
            if wanted.get(name) != file.entry:
                del checkout.files[name]
                (root / name).unlink()
                _remove_empty_folders(root, name)
        missing = [name for name in wanted if name not in checkout.files]
        if missing:
            listing = os.fsencode("\0".join(missing))
            git(f"--work-tree={root}", "checkout-index", "-fuz", "--stdin", stdin=listing)
        for name in missing:
            if wanted[name].startswith(_SUBMODULE_MODE):
                continue
            if watch_reads:
                untrusted.mark_unread(f"{root}/{name}")
            status = os.lstat(f"{root}/{name}")
            checkout.files[name] = _File(wanted[name], status.st_ino, status.st_ctime_ns)
        self._lent[root] = checkout
        return index

    def _take(self, kind: str) -> _Checkout:
        with self._lock:
            if self._idle[kind]:
                return self._idle[kind].pop()
        return _Checkout(kind, self._folder / uuid.uuid4().hex)

    def give_back(self, root: Path) -> None:
        """Take a checkout away from `root`. One that an earlier process made is removed."""
        checkout = self._lent.pop(root, None)
        if checkout and self._reuse and root.is_dir():
            checkout.files = _remove_touched_files(root, checkout.files)
            root.rename(checkout.home / "files")
            with self._lock:
                self._idle[checkout.kind].append(checkout)
            return
        untrusted.remove_tree(root)
        if checkout:
            untrusted.remove_tree(checkout.home)

    def close(self) -> None:
        untrusted.remove_tree(self._folder)


def _remove_touched_files(root: Path, files: dict[str, _File]) -> dict[str, _File]:
    """Remove whatever a command added or touched, and return the files that are left."""
    intact = {}
    folders = []
    waiting = [""]
    while waiting:
        folder = waiting.pop()
        (root / folder).chmod(0o755)
        for entry in list(os.scandir(root / folder)):
            name = folder + entry.name
            status = entry.stat(follow_symlinks=False)
            file = files.get(name)
            if file and file.inode == status.st_ino and file.change_time == status.st_ctime_ns:
                intact[name] = file
            elif stat.S_ISDIR(status.st_mode):
                folders.append(name)
                waiting.append(f"{name}/")
            else:
                os.unlink(entry.path)  # noqa: PTH108 - there may be many thousands
    needed = folders_of(intact)
    for folder in reversed(folders):
        if folder not in needed:
            (root / folder).rmdir()
    return intact


def _remove_empty_folders(root: Path, name: str) -> None:
    """Remove the folders above a deleted file, as far up as they are empty."""
    for parent in Path(name).parents[:-1]:
        with os.scandir(root / parent) as entries:
            if next(entries, None):
                return
        (root / parent).rmdir()
