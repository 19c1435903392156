"""Checkouts are used again, so that one costs what changed and not the size of the repository.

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

from arbor.lab import untrusted
from arbor.lab.repo.git import Git
from arbor.lab.repo.paths import folders_of

_SUBMODULE = "160000"


@dataclass
class _Spare:
    kind: str
    home: Path  # holds its index, and its files while it is idle
    files: dict[str, tuple[str, int, int]] = field(
        default_factory=dict
    )  # git's entry, the inode, the change time


class CheckoutPool:
    def __init__(self, git: Git, folder: Path, reuse: bool) -> None:
        self._git, self._folder, self._reuse = git, folder, reuse
        self._idle: dict[str, list[_Spare]] = defaultdict(list)
        self._lent: dict[Path, _Spare] = {}
        self._lock = threading.Lock()

    def check_out(
        self, kind: str, commit: str, root: Path, leave_out: Container[str], unread: bool
    ) -> Path:
        """Makes `root` hold the commit's files and no others, and returns git's index of them.

        Commands of one `kind` may know the same things, so what one leaves unseen, such as access times, tells nothing.
        `unread` readies the files for a stage whose reads are watched.
        """
        with self._lock:
            spare = (
                self._idle[kind].pop()
                if self._idle[kind]
                else _Spare(kind, self._folder / uuid.uuid4().hex)
            )
        (spare.home / "files").mkdir(parents=True, exist_ok=True)
        root.parent.mkdir(parents=True, exist_ok=True)
        (spare.home / "files").rename(root)
        git = self._git.using(GIT_INDEX_FILE=str(index := spare.home / "index"))
        git(f"--work-tree={root}", "read-tree", "--reset", "-i", commit)
        entries = (line.partition("\t") for line in git.paths("ls-files", "--stage"))
        wanted = {name: entry for entry, _, name in entries if name not in leave_out}
        for name in [
            name for name, (entry, _, _) in spare.files.items() if wanted.get(name) != entry
        ]:
            del spare.files[name]
            (root / name).unlink()
            _remove_empty_folders(root, name)
        missing = [name for name in wanted if name not in spare.files]
        git(
            f"--work-tree={root}",
            "checkout-index",
            "-fuz",
            "--stdin",
            stdin=os.fsencode("\0".join(missing)),
        )
        for name in (name for name in missing if not wanted[name].startswith(_SUBMODULE)):
            if unread:
                untrusted.mark_unread(f"{root}/{name}")
            found = os.lstat(f"{root}/{name}")
            spare.files[name] = (wanted[name], found.st_ino, found.st_ctime_ns)
        self._lent[root] = spare
        return index

    def give_back(self, root: Path) -> None:
        """Afterwards nothing is at `root`. One that an earlier process took is only removed."""
        if (spare := self._lent.pop(root, None)) and self._reuse and root.is_dir():
            spare.files = _clean(root, spare.files)
            root.rename(spare.home / "files")
            with self._lock:
                self._idle[spare.kind].append(spare)
        else:
            for folder in (root, spare.home if spare else root):
                untrusted.remove_tree(folder)

    def close(self) -> None:
        untrusted.remove_tree(self._folder)


def _clean(root: Path, files: dict[str, tuple[str, int, int]]) -> dict[str, tuple[str, int, int]]:
    """Removes whatever a command added or touched, and returns the files that are left."""
    intact, folders, waiting = {}, [], [""]
    while waiting:
        (root / (folder := waiting.pop())).chmod(0o755)
        for entry in list(os.scandir(root / folder)):
            found, mark = entry.stat(follow_symlinks=False), files.get(name := folder + entry.name)
            if mark and mark[1:] == (found.st_ino, found.st_ctime_ns):
                intact[name] = mark
            elif stat.S_ISDIR(found.st_mode):
                folders.append(name)
                waiting.append(f"{name}/")
            else:
                os.unlink(entry.path)  # noqa: PTH108 - there may be many thousands
    needed = folders_of(intact)
    for folder in reversed([folder for folder in folders if folder not in needed]):
        (root / folder).rmdir()
    return intact


def _remove_empty_folders(root: Path, name: str) -> None:
    for folder in (root / parent for parent in Path(name).parents[:-1]):
        with os.scandir(folder) as entries:
            if next(entries, None):
                return
        folder.rmdir()
