"""What a score depends on beside its commit: the shared inputs, and the installed Python packages."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from arbor.lab.repo.policy import TOOL_CACHES, Patterns, Policy, is_within
from arbor.lab.repo.python import Python

_NEVER_READ = frozenset([".git", "node_modules", *TOOL_CACHES])
# Unless task.data is set, every ignored file is shared, and the user's own runs keep changing these.
_BY_PRODUCTS = Patterns(
    ["*.log", "*.out", "*.err", "log/", "logs/", "runs/", "wandb/", "mlruns/", "mlflow.db*", "lightning_logs/"]
)


def fingerprint(policy: Policy, python: Python, writable: list[Path], declared: bool) -> dict[str, object]:
    """A mark for each file, which changes when it is written. `declared`: the inputs are those of task.data."""
    inputs = [name for name in policy.inputs("test", scoring=True) if not is_within(name, policy.environments)]
    tops = [policy.repo / name for name in [*inputs, *policy.links] if declared or not _is_by_product(policy, name)]
    tops = [top for top in tops if top.name not in _NEVER_READ and not _is_tracked(policy, top)]
    skipped = {*map(_identity, writable), *map(_identity, (1, 2))}  # Arbor's own output may go to an ignored file
    found: dict[str, object] = dict(mark for top in [*tops, *policy.elsewhere] for mark in _marks(top, skipped))
    return found | {package.name: True for folder in python.libraries for package in folder.glob("*.dist-info")}


def _is_by_product(policy: Policy, name: str) -> bool:
    return name + "/" * (policy.repo / name).is_dir() in _BY_PRODUCTS


def _is_tracked(policy: Policy, path: Path) -> bool:
    """Whether a link leads to files of the commit."""
    if not (real := path.resolve()).is_relative_to(policy.repo):
        return policy.repo.is_relative_to(real)
    return path.is_symlink() and not is_within(real.relative_to(policy.repo).as_posix(), policy.inputs("test", True))


def _identity(file: Path | int) -> tuple[int, int] | None:
    with suppress(OSError):
        return (found := os.stat(file)).st_dev, found.st_ino  # noqa: PTH116 - it may be a descriptor
    return None


def _marks(top: Path, skipped: set[tuple[int, int] | None]) -> Iterator[tuple[str, tuple[int, int, int]]]:
    waiting = [str(top)]
    while waiting:
        with suppress(OSError):  # a dangling link, or a file that has just gone
            found = os.stat(path := waiting.pop())  # noqa: PTH116 - there may be millions
            if (found.st_dev, found.st_ino) in skipped:
                continue
            if os.path.isdir(path):  # noqa: PTH112
                skipped.add((found.st_dev, found.st_ino))  # links may form a loop
                waiting += [entry.path for entry in os.scandir(path) if entry.name not in _NEVER_READ]
            else:
                yield path, (found.st_size, found.st_mtime_ns, found.st_ctime_ns)
