"""Finds the links among the user's inputs, which may leave the repository or lead to its code."""

import os
from contextlib import suppress
from pathlib import Path

from arbor.lab.repo.paths import is_within

_MAX_LINKS = 2000  # below one input. A data set may be a million of them


def links_below(repo: Path, name: str, environments: list[str]) -> dict[str, Path]:
    """Return the real path behind each link in an input, by the link's path in the repository.

    Python's environments and Node's installed packages are not searched.
    """
    links: dict[str, Path] = {}
    folders = [name]
    while folders and len(links) < _MAX_LINKS:
        folder = folders.pop()
        if is_within(folder, environments) or _is_installed_package(folder):
            continue
        with suppress(OSError), os.scandir(repo / folder) as entries:
            for entry in entries:
                if entry.is_symlink() and len(links) < _MAX_LINKS:
                    links[f"{folder}/{entry.name}"] = Path(os.path.realpath(entry))
                elif entry.is_dir(follow_symlinks=False):
                    folders.append(f"{folder}/{entry.name}")
    return links


def _is_installed_package(folder: str) -> bool:
    if "node_modules/" not in folder:
        return False
    # A workspace's own packages are linked at the top of node_modules, or of a scope in it.
    inside = folder.rpartition("node_modules/")[2]
    is_scope = inside.startswith("@") and "/" not in inside
    return inside != ".bin" and not is_scope
