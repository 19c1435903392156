"""The study's own copy of the inputs, for machines without a sandbox.

There, nothing could keep a command from writing through a link. So no link in a checkout leads to
the user's files.
"""

import os
import shutil
import stat
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock

from arbor.errors import UsageError
from arbor.lab import untrusted
from arbor.lab.repo.paths import is_within
from arbor.lab.repo.policy import Policy

_SPARE_BYTES = 500_000_000
_WRITE_BITS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


class InputCopies:
    """A folder of read-only copies, to which the checkouts' links lead."""

    def __init__(self, policy: Policy, writable: list[Path], folder: Path) -> None:
        """`writable` are the paths that the user has opened. They are linked, not copied."""
        self._policy = policy
        self._writable = writable
        self.folder = folder
        self._absolute_links = [name for name in policy.links if _leads_to_data(policy.repo, name)]

    def refresh(self, names: Iterable[str]) -> None:
        """Make the copies equal to the user's files, and read-only."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder.with_suffix(".lock")):
            for name in [*names, *self._absolute_links]:
                untrusted.make_folder(self.folder, Path(name).parent)
                self._copy(name, above=frozenset())

    def marks(self, names: Iterable[str]) -> dict[str, object]:
        """Return a mark for each copied file, which changes when it is written.

        That the copies are read-only doesn't hold root back.
        """
        marks: dict[str, object] = {}
        waiting = [*names, *self._absolute_links]
        while waiting:
            name = waiting.pop()
            status = untrusted.status(self.folder, name)
            if status and stat.S_ISDIR(status.st_mode):
                entries = (self.folder / name).iterdir()
                names_inside = [entry.name for entry in entries if entry.name != "__pycache__"]
                waiting += [f"{name}/{inside}" for inside in names_inside]
            elif status:
                marks[name] = (status.st_size, status.st_mtime_ns)
        return marks

    def divert_links(self, checkout: Path) -> None:
        """Point the committed links of a checkout to the copies, for the time of a command."""
        for name in self._absolute_links:
            _repoint(checkout, name, (self._policy.repo / name).readlink(), self.folder / name)

    def restore_links(self, checkout: Path) -> None:
        for name in self._absolute_links:
            _repoint(checkout, name, self.folder / name, (self._policy.repo / name).readlink())

    def _copy(self, name: str, above: frozenset[Path]) -> None:
        source = self._policy.repo / name
        if source.is_symlink() and self._is_part_of_environment(name):
            self._link(name, source.readlink())
        elif source.is_dir():
            self._copy_folder(name, above)
        elif self._writable and source.resolve() in self._writable:
            self._link(name, source)
        elif source.is_file() and os.access(source, os.R_OK):
            self._copy_file(name)

    def _copy_folder(self, name: str, above: frozenset[Path]) -> None:
        real = (self._policy.repo / name).resolve()
        if real in self._writable:
            self._link(name, real)
            return
        if real in above:  # a loop of links
            return
        copy = self.folder / name
        if copy.is_symlink() or not copy.is_dir():
            self._make_way(name).mkdir()
        entries = {entry.rstrip("/") for entry in self._policy.entries(f"{name}/")}
        for extra in {f"{name}/{entry.name}" for entry in copy.iterdir()} - entries:
            self._make_way(extra)
        for entry in entries:
            self._copy(entry, above | {real})
        copy.chmod(0o555)

    def _copy_file(self, name: str) -> None:
        from dvc_objects.fs.system import reflink

        source = self._policy.repo / name
        original = source.stat()
        present = untrusted.status(self.folder, name)
        mode = original.st_mode & ~_WRITE_BITS | stat.S_IRUSR
        wanted = (mode, original.st_size, original.st_mtime_ns)
        if present and (present.st_mode, present.st_size, present.st_mtime_ns) == wanted:
            return
        copy = self._make_way(name)
        try:
            # On a Mac's disk, this takes no room and no time.
            reflink(os.path.realpath(source), str(copy))
        except OSError:
            self._check_room(name, original.st_size)
            shutil.copyfile(source, copy)
        os.utime(copy, ns=(original.st_atime_ns, original.st_mtime_ns))
        copy.chmod(stat.S_IMODE(mode))

    def _check_room(self, name: str, size: int) -> None:
        if shutil.disk_usage(self.folder).free < size + _SPARE_BYTES:
            problem = (
                "With no sandbox, commands get a copy of your inputs, and the disk has no room for"
            )
            cure = (
                "Move the copy with git.workspace_dir, list only what is needed in task.data, "
                "or name a folder in sandbox.writable to let commands use, and change, "
                "your own files."
            )
            raise UsageError(f"{problem} {name}. {cure}", public=f"{problem} them. {cure}")

    def _link(self, name: str, target: Path) -> None:
        copy = self.folder / name
        if not (copy.is_symlink() and copy.readlink() == target):
            self._make_way(name).symlink_to(target)

    def _make_way(self, name: str) -> Path:
        """Clear a path. Unlike `untrusted.make_way`, leave the folders further up read-only."""
        path = self.folder / name
        path.parent.chmod(0o755)
        untrusted.remove_tree(path)
        return path

    def _is_part_of_environment(self, name: str) -> bool:
        """Return whether a link must stay one, as Python finds its library through a link."""
        folder = name.rpartition("/")[0]
        return is_within(folder, self._policy.environments) or "node_modules" in folder.split("/")


def _leads_to_data(repo: Path, name: str) -> bool:
    """Return whether a committed link would lead to the user's files from any checkout."""
    link = repo / name
    if not (link.is_symlink() and link.exists() and link.readlink().is_absolute()):
        return False
    return not repo.is_relative_to(link.resolve())


def _repoint(checkout: Path, name: str, old: Path, new: Path) -> None:
    status = untrusted.status(checkout, name)
    if status and stat.S_ISLNK(status.st_mode) and (checkout / name).readlink() == old:
        untrusted.make_way(checkout, name).symlink_to(new)
