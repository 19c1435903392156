"""What a score depends on beside its commit: the shared inputs, and the installed Python packages."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from arbor.lab.repo.inputs import Inputs
from arbor.lab.repo.paths import is_within
from arbor.lab.repo.policy import TOOL_CACHES, Policy
from arbor.lab.repo.python import Python

_NEVER_READ = frozenset([".git", "node_modules", *TOOL_CACHES])


def fingerprint(
    inputs: Inputs, python: Python, writable: list[Path], external: list[Path]
) -> dict[str, object]:
    """A mark for each file, which changes when it is written. `external`: dependencies outside the repository."""
    policy, shared = inputs.policy, frozenset(inputs.shared)
    names = [
        name
        for name in inputs.shared
        if not is_within(name, policy.environments) and name not in inputs.logs
    ]
    links = [
        path for name in policy.links if not _is_tracked(policy, shared, path := policy.repo / name)
    ]
    tops = [f"{policy.repo}/{name}" for name in names if name.rpartition("/")[2] not in _NEVER_READ]
    tops += map(str, [*links, *policy.elsewhere, *external])
    skipped = {
        *map(_identity, writable),
        *map(_identity, (1, 2)),
    }  # Arbor's own output may go to an ignored file
    found: dict[str, object] = dict(_marks(tops, skipped))
    return found | {
        package.name: True for folder in python.libraries for package in folder.glob("*.dist-info")
    }


def _is_tracked(policy: Policy, shared: frozenset[str], path: Path) -> bool:
    """Whether a link leads to files of the commit."""
    if not (real := path.resolve()).is_relative_to(policy.repo):
        return policy.repo.is_relative_to(real)
    return not is_within(real.relative_to(policy.repo).as_posix(), shared)


def _identity(file: Path | int) -> tuple[int, int] | None:
    with suppress(OSError):
        return (found := os.stat(file)).st_dev, found.st_ino  # noqa: PTH116 - it may be a descriptor
    return None


def _marks(
    tops: list[str], skipped: set[tuple[int, int] | None]
) -> Iterator[tuple[str, tuple[int, int, int]]]:
    waiting = tops[::-1]
    while waiting:
        with suppress(OSError):  # a dangling link, or a file that has just gone
            found = os.stat(path := waiting.pop())  # noqa: PTH116 - there may be millions
            if (found.st_dev, found.st_ino) in skipped:
                continue
            if stat.S_ISDIR(found.st_mode):
                skipped.add((found.st_dev, found.st_ino))  # links may form a loop
                waiting += [
                    entry.path for entry in os.scandir(path) if entry.name not in _NEVER_READ
                ]
            else:
                yield path, (found.st_size, found.st_mtime_ns, found.st_ctime_ns)
