"""The only way in which Arbor reads or writes inside a folder that a candidate has touched. No link is followed.

Every process of the candidate has ended by then, so what was checked stays as it is.
"""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath, PurePosixPath

_LARGEST = 64 * 1024 * 1024


def remove_tree(path: Path) -> None:
    """Whatever it is, and also what a command made read-only."""
    if path.is_symlink() or not path.is_dir():
        return path.unlink(missing_ok=True)
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        for _ in walk(path):
            pass
        shutil.rmtree(path)
    return None


def status(root: Path, name: str) -> os.stat_result | None:
    """Of the entry itself. None if it is missing, or lies behind a link."""
    try:
        path, parts = str(root), [part for part in name.split("/") if part not in ("", ".")]
        for part in parts[:-1]:
            if not stat.S_ISDIR(os.lstat(path := f"{path}/{part}").st_mode):
                return None
        return os.lstat("/".join([path, *parts[-1:]]))
    except OSError:
        return None


def is_file(root: Path, name: str) -> bool:
    return bool((found := status(root, name)) and stat.S_ISREG(found.st_mode))


def read(root: Path, name: str) -> bytes | None:
    """None unless it is a readable, regular file of at most 64 MB."""
    is_readable = is_file(root, name) and os.access(root / name, os.R_OK)
    return (
        (root / name).read_bytes()
        if is_readable and (root / name).stat().st_size <= _LARGEST
        else None
    )


def walk(
    root: Path, skip: Callable[[str], bool] = lambda name: False, below: str = ""
) -> Iterator[tuple[str, int]]:
    """Each entry with its type, a folder before what it holds. The caller may remove an entry that it is given."""
    waiting = [below]
    while waiting:
        if not (folder := root / (name := waiting.pop())).is_dir():
            continue
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            folder.chmod(0o700)
        for entry in list(os.scandir(folder)):
            if not skip(path := f"{name}/{entry.name}".lstrip("/")):
                is_plain = entry.is_file(
                    follow_symlinks=False
                )  # which the listing tells, at no cost
                yield (
                    path,
                    (
                        mode := stat.S_IFREG
                        if is_plain
                        else entry.stat(follow_symlinks=False).st_mode
                    ),
                )
                waiting += [path] if stat.S_ISDIR(mode) else []


def make_plain(root: Path) -> None:
    """Leave only folders and files that their owner can read and delete, and links to such files."""
    for name, mode in walk(root):
        path = root / name
        if stat.S_ISLNK(mode):
            real = Path(os.path.realpath(path))
            if not (real.is_relative_to(root) and os.path.isfile(real)):  # noqa: PTH113 - it may not be readable yet
                path.unlink()
        elif stat.S_ISDIR(mode) or stat.S_ISREG(mode):
            needed = stat.S_IRWXU if stat.S_ISDIR(mode) else stat.S_IRUSR
            present = stat.S_IMODE(path.lstat().st_mode)
            if present & needed != needed:
                path.chmod(present | needed)
        else:
            path.unlink()


def make_folder(root: Path, name: str | PurePath) -> Path:
    """A real folder, in place of any link or file on the way."""
    for part in PurePosixPath(name).parts:
        if not os.access(root, os.W_OK | os.X_OK):
            root.chmod(0o700)
        if (root := root / part).is_symlink() or not root.is_dir():
            root.unlink(missing_ok=True)
            root.mkdir()
    return root


def make_way(root: Path, name: str) -> Path:
    """A path at which nothing lies, in a real folder."""
    if not os.access(folder := make_folder(root, PurePosixPath(name).parent), os.W_OK | os.X_OK):
        folder.chmod(0o700)
    remove_tree(root / name)
    return root / name


def write(root: Path, name: str, content: bytes) -> None:
    make_way(root, name).write_bytes(content)


def mark_unread(path: str) -> None:
    """Sets its access time to zero. Only if need be, since that moves its change time."""
    if (found := os.lstat(path)).st_atime_ns:
        os.utime(path, ns=(0, found.st_mtime_ns), follow_symlinks=False)


def files(root: Path, name: str) -> list[str] | None:
    """The regular file, or those of the folder. None if it is missing, or is or holds anything else, such as a link."""
    if not (found := status(root, name)):
        return None
    entries = (
        list(walk(root, below=name)) if stat.S_ISDIR(found.st_mode) else [(name, found.st_mode)]
    )
    plain = [path for path, mode in entries if not stat.S_ISDIR(mode)]
    return (
        plain
        if all(is_file(root, path) and os.access(root / path, os.R_OK) for path in plain)
        else None
    )


def copy(source: Path, target: Path, names: list[str]) -> None:
    """`names` are regular files, as `files` gives them."""
    for name in names:
        shutil.copy(source / name, make_way(target, name))
