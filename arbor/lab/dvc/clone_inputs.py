"""Decides which inputs a clone gets as copies, through which nothing of the user's can change."""

import os
from collections.abc import Iterator
from pathlib import Path

_MAX_BYTES = 500_000_000  # of all copies together
_MAX_FILES = 20_000
_BLOCK_BYTES = _MAX_BYTES // _MAX_FILES  # so that one limit serves for both


def inputs_to_copy(repo: Path, names: list[str], installs: bool) -> set[str]:
    """Return the inputs that are cheap to copy, the smallest first.

    `installs` says that the task has a set-up step, which may empty `node_modules`.
    """
    copied = {name for name in names if installs and Path(name).name == "node_modules"}
    costs = {name: _cost(repo / name) for name in names if name not in copied}
    total = 0
    for name in sorted(costs, key=costs.__getitem__):
        total += costs[name]
        if total > _MAX_BYTES:
            break
        copied.add(name)
    return copied


def _cost(top: Path) -> int:
    """Return the bytes to copy, or more than the limit where a copy would not work."""
    top = top.resolve()
    total = 0
    for path in _entries(top):
        if path.is_symlink():
            # Only a relative link within the copy still leads to the same content.
            if path.readlink().is_absolute() or not path.resolve().is_relative_to(top):
                return _MAX_BYTES + 1
        elif not os.access(path, os.R_OK):
            return _MAX_BYTES + 1
        total += max(path.lstat().st_size, _BLOCK_BYTES)
        if total > _MAX_BYTES:
            break
    return total


def _entries(top: Path) -> Iterator[Path]:
    yield top
    for folder, subfolders, files in os.walk(top):
        for name in [*subfolders, *files]:
            yield Path(folder, name)
