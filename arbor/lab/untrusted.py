"""The only way in which Arbor reads or writes inside a folder that a candidate has touched.

No link is followed. Every process of the candidate has ended by then, so what was checked stays as
it is.
"""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath, PurePosixPath

_LARGEST_READ = 64 * 1024 * 1024  # bytes


def remove_tree(path: Path) -> None:
    """Remove whatever lies at a path, even what a command made read-only."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        for _ in walk(path):  # a walk makes each folder writable
            pass
        shutil.rmtree(path)


def status(root: Path, name: str) -> os.stat_result | None:
    """Return the status of the entry itself, or None if it is missing or lies behind a link."""
    parts = [part for part in name.split("/") if part not in ("", ".")]
    folder = str(root)
    try:
        for part in parts[:-1]:
            folder = f"{folder}/{part}"
            if not stat.S_ISDIR(os.lstat(folder).st_mode):
                return None
        return os.lstat("/".join([folder, *parts[-1:]]))
    except OSError:
        return None


def is_file(root: Path, name: str) -> bool:
    """Return whether the entry is a regular file that lies behind no link."""
    entry = status(root, name)
    return entry is not None and stat.S_ISREG(entry.st_mode)


def _is_readable_file(root: Path, name: str) -> bool:
    return is_file(root, name) and os.access(root / name, os.R_OK)


def read(root: Path, name: str) -> bytes | None:
    """Return the content of a readable, regular file of at most 64 MB, or else None."""
    path = root / name
    if not _is_readable_file(root, name) or path.stat().st_size > _LARGEST_READ:
        return None
    return path.read_bytes()


def walk(
    root: Path, skip: Callable[[str], bool] = lambda name: False, below: str = ""
) -> Iterator[tuple[str, int]]:
    """Yield the name and the type of each entry, a folder before what it holds.

    A locked folder is unlocked. The caller may remove an entry that it is given.
    """
    waiting = [below]
    while waiting:
        folder_name = waiting.pop()
        folder = root / folder_name
        if not folder.is_dir():
            continue
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            folder.chmod(stat.S_IRWXU)
        for entry in list(os.scandir(folder)):
            name = f"{folder_name}/{entry.name}".lstrip("/")
            if skip(name):
                continue
            mode = _type_of(entry)
            yield name, mode
            if stat.S_ISDIR(mode):
                waiting.append(name)


def _type_of(entry: os.DirEntry[str]) -> int:
    if entry.is_file(follow_symlinks=False):  # the listing tells this at no cost
        return stat.S_IFREG
    return entry.stat(follow_symlinks=False).st_mode


def make_plain(root: Path) -> None:
    """Leave only folders and files that their owner can read and delete, and links to the files."""
    for name, mode in walk(root):
        path = root / name
        if stat.S_ISDIR(mode):
            _add_permissions(path, stat.S_IRWXU)
        elif stat.S_ISREG(mode):
            _add_permissions(path, stat.S_IRUSR)
        elif not (stat.S_ISLNK(mode) and _leads_to_file_in(root, path)):
            path.unlink()


def _add_permissions(path: Path, needed: int) -> None:
    present = stat.S_IMODE(path.lstat().st_mode)
    if present & needed != needed:
        path.chmod(present | needed)


def _leads_to_file_in(root: Path, link: Path) -> bool:
    target = Path(os.path.realpath(link))
    # pathlib would raise an error for a file whose folder is still locked.
    return target.is_relative_to(root) and os.path.isfile(target)  # noqa: PTH113


def make_folder(root: Path, name: str | PurePath) -> Path:
    """Make a real folder, in place of any link or file on the way, and return it."""
    folder = root
    for part in PurePosixPath(name).parts:
        _make_writable(folder)
        folder = folder / part
        if folder.is_symlink() or not folder.is_dir():
            folder.unlink(missing_ok=True)
            folder.mkdir()
    return folder


def make_way(root: Path, name: str) -> Path:
    """Clear a path, so that nothing lies there and its folder is a real one, and return it."""
    _make_writable(make_folder(root, PurePosixPath(name).parent))
    remove_tree(root / name)
    return root / name


def _make_writable(folder: Path) -> None:
    if not os.access(folder, os.W_OK | os.X_OK):
        folder.chmod(stat.S_IRWXU)


def write(root: Path, name: str, content: bytes) -> None:
    """Write a new regular file, in place of whatever lies there."""
    make_way(root, name).write_bytes(content)


def mark_unread(path: str) -> None:
    """Set a file's access time to zero, but only if need be, since that moves its change time."""
    entry = os.lstat(path)
    if entry.st_atime_ns:
        os.utime(path, ns=(0, entry.st_mtime_ns), follow_symlinks=False)


def files(root: Path, name: str) -> list[str] | None:
    """Return the name of a regular file, or those of all the files in a folder.

    Return None if it is missing, or if it is or holds anything else, such as a link.
    """
    entry = status(root, name)
    if entry is None:
        return None
    names = [name]
    if stat.S_ISDIR(entry.st_mode):
        names = [path for path, mode in walk(root, below=name) if not stat.S_ISDIR(mode)]
    if all(_is_readable_file(root, path) for path in names):
        return names
    return None


def copy(source: Path, target: Path, names: list[str]) -> None:
    """Copy regular files, as `files` names them, from one folder to another."""
    for name in names:
        shutil.copy(source / name, make_way(target, name))
