"""Notes what a score depends on beside its commit: the shared inputs, and Python's packages."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from arbor.lab.repo.inputs import Inputs
from arbor.lab.repo.paths import is_within
from arbor.lab.repo.policy import NEVER_DATA
from arbor.lab.repo.python import Python

_Identity = tuple[int, int]  # a device and an inode
_Stamp = tuple[int, int, int]  # a size, and the times of modification and of change
_STDOUT_AND_STDERR = (1, 2)


def fingerprint(
    inputs: Inputs, python: Python, writable: list[Path], external: list[Path]
) -> dict[str, object]:
    """Return a stamp for each input file, which changes when it is written, and each package.

    `external` are the pipeline's dependencies outside the repository.
    """
    tops = [*_input_paths(inputs), *map(str, external)]
    # Arbor's own output may go to an ignored file.
    skipped = {*map(_identity, writable), *map(_identity, _STDOUT_AND_STDERR)}
    stamps: dict[str, object] = dict(_stamps(tops, skipped))
    for library in python.libraries:
        for package in library.glob("*.dist-info"):
            stamps[package.name] = True
    return stamps


def _input_paths(inputs: Inputs) -> Iterator[str]:
    policy = inputs.policy
    for name in inputs.shared:
        is_data = name not in inputs.logs and name.rpartition("/")[2] not in NEVER_DATA
        if is_data and not is_within(name, policy.environments):
            yield f"{policy.repo}/{name}"
    shared = frozenset(inputs.shared)
    for name in policy.links:
        link = policy.repo / name
        if not _leads_to_committed_files(link, policy.repo, shared):
            yield str(link)
    yield from map(str, policy.elsewhere)


def _leads_to_committed_files(link: Path, repo: Path, shared: frozenset[str]) -> bool:
    target = link.resolve()
    if not target.is_relative_to(repo):
        return repo.is_relative_to(target)
    return not is_within(target.relative_to(repo).as_posix(), shared)


def _identity(file: Path | int) -> _Identity | None:
    try:
        status = os.stat(file)  # noqa: PTH116 - it may be a descriptor
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _stamps(tops: list[str], skipped: set[_Identity | None]) -> Iterator[tuple[str, _Stamp]]:
    stack = tops[::-1]
    while stack:
        path = stack.pop()
        with suppress(OSError):  # a dangling link, or a file that has just gone
            status = os.stat(path)  # noqa: PTH116 - there may be millions
            identity = (status.st_dev, status.st_ino)
            if identity in skipped:
                continue
            if stat.S_ISDIR(status.st_mode):
                skipped.add(identity)  # links may form a loop
                stack += [entry.path for entry in os.scandir(path) if entry.name not in NEVER_DATA]
            else:
                yield path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
