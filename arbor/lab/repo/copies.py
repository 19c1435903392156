"""Finds the files that have the same bytes as others, and reads as little as it can."""

import hashlib
import os
import stat
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from posixpath import join

from arbor.lab.repo.reads import places_in

_SMALLEST = 12  # bytes. Shorter files are equal by chance
_START_BYTES = 4096

_Group = tuple[list[str], list[str]]  # originals, and other files that may equal them


def files_below(repo: Path, tops: Iterable[str], skipped: frozenset[str]) -> Iterator[str]:
    """Yield each file, and the files in each folder. A top may be absolute. Links are followed."""
    for top in tops:
        for name, path in places_in(top.rstrip("/"), repo / top, skipped):
            if not path.is_dir():
                yield name
                continue
            with suppress(OSError), os.scandir(path) as entries:
                files = [entry.name for entry in entries if entry.is_file(follow_symlinks=False)]
                yield from (join(name, file) for file in files)


def find_copies(repo: Path, originals: Iterable[str], others: Iterable[str]) -> list[_Group]:
    """Return the originals of each content, with those of the other files that have it too."""
    groups = _split(repo, originals, others, _size)
    for mark in (_start, _digest):
        groups = [part for group in groups for part in _split(repo, *group, mark)]
    return groups


def _split(
    repo: Path, originals: Iterable[str], others: Iterable[str], mark: Callable[[Path], Hashable]
) -> list[_Group]:
    """Sort the files by a mark, and keep the groups that have both kinds."""
    groups: defaultdict[Hashable, _Group] = defaultdict(lambda: ([], []))
    for name in originals:
        with suppress(OSError):
            groups[mark(repo / name)][0].append(name)
    groups.pop(None, None)
    if not groups:
        return []
    for name in others:
        with suppress(OSError):
            if group := groups.get(mark(repo / name)):
                group[1].append(name)
    return [group for group in groups.values() if group[1]]


def _size(path: Path) -> int | None:
    status = path.stat()
    is_telling = stat.S_ISREG(status.st_mode) and status.st_size >= _SMALLEST
    return status.st_size if is_telling else None


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.sha256(file.read(_START_BYTES)).digest()


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
