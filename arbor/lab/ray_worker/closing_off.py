"""Closes to a worker's commands what only a worker has to fear: its store, and the originals."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from arbor import bundled
from arbor.lab.lab import Lab


def close_store(lab: Lab, store: Path) -> None:
    """Close the store but for the way to the project, as a home folder is closed."""
    homes = lab.seal.boundaries.homes
    if not any(store.is_relative_to(home) for home in homes):
        homes.append(store)


def close_originals(lab: Lab, originals: list[Path], store: Path) -> None:
    """Close the user's own files, which are here if the study runs on this machine or its disk."""
    project = lab.project
    needed = [Path(sys.prefix), Path(sys.base_prefix), bundled.PACKAGE, bundled.EXAMPLES, store]
    libraries = project.python.libraries
    needed += [path.parents[2] for path in libraries if path.name == "site-packages"]
    needed = [path.resolve() for path in needed]
    needed += project.policy.masked_real_paths()  # these are closed split by split
    lab.seal.boundaries.deny(path for top in originals for path in all_but(top, needed))


def all_but(top: Path, needed: list[Path]) -> Iterator[Path]:
    """Yield the paths that cover all of `top`, except what is needed of it."""
    if top in needed or not os.path.exists(top):  # noqa: PTH110 - it may be another user's
        return
    if not any(top in path.parents for path in needed):
        yield top
        return
    with suppress(PermissionError):
        for entry in sorted(top.iterdir()):
            if not entry.is_symlink():
                yield from all_but(entry, needed)
