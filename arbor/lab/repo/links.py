"""Finds the links among the user's inputs, which may lead out of the repository or back to its code."""

import os
from contextlib import suppress
from pathlib import Path

from arbor.lab.repo.paths import is_within
from arbor.lab.repo.policy import Policy

_MOST_LINKS = 2000  # below one input. A data set may be a million of them


def links_below(policy: Policy, name: str) -> dict[str, Path]:
    """Return each link in an input, by its path in the repository, with the real path that it leads to."""
    found: dict[str, Path] = {}
    waiting = [name]
    while waiting and len(found) < _MOST_LINKS:
        folder = waiting.pop()
        if is_within(folder, policy.environments) or _is_installed_package(folder):
            continue
        with suppress(OSError), os.scandir(policy.repo / folder) as entries:
            for entry in entries:
                if entry.is_symlink() and len(found) < _MOST_LINKS:
                    found[f"{folder}/{entry.name}"] = Path(os.path.realpath(entry))
                elif entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{folder}/{entry.name}")
    return found


def _is_installed_package(folder: str) -> bool:
    """A workspace's own packages are linked at the top of node_modules, or of a scope in it."""
    _, separator, inside = folder.rpartition("node_modules/")
    return bool(separator) and not (
        inside == ".bin" or (inside.startswith("@") and "/" not in inside)
    )
