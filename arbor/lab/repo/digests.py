"""Digests of the content of a study's data, by which another machine can tell that it has the same."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from arbor.lab.repo.inputs import Inputs
from arbor.lab.repo.paths import is_within
from arbor.lab.repo.policy import TOOL_CACHES

_SKIPPED = frozenset([".git", "node_modules", *TOOL_CACHES])
_PIECE, _MOST_PIECES, _MOST_READ = 1 << 20, 256, 2000


def data_names(inputs: Inputs, writable: list[Path]) -> list[str]:
    """The files and folders outside git that evaluations are given."""
    policy = inputs.policy
    others = [*policy.environments, *policy.submodules, *inputs.logs]
    names = [
        name
        for name in inputs.shared
        if not is_within(name, others) and Path(name).name not in _SKIPPED
    ]
    return [
        name
        for name in [*names, *map(str, policy.elsewhere)]
        if (policy.repo / name).resolve() not in writable
    ]


def digests(repo: Path, names: Iterable[str]) -> dict[str, str]:
    """Of those that exist. Of a file over 256 MB, and of a folder of over 2,000 files, a spread sample is read."""
    return {name: _digest(repo / name) for name in names if (repo / name).exists()}


def _digest(top: Path) -> str:
    files, whole = sorted(_files(top)), hashlib.sha256()
    for place, path in enumerate(files):
        whole.update(os.fsencode(f"{path.relative_to(top)}\0{(size := path.stat().st_size)}\0"))
        if place % -(-len(files) // _MOST_READ) == 0 and os.access(path, os.R_OK):
            with path.open("rb") as file:
                for start in range(0, size, max(_PIECE, size // _MOST_PIECES)):
                    file.seek(start)
                    whole.update(file.read(_PIECE))
    return whole.hexdigest()[:32]


def _files(top: Path) -> Iterator[Path]:
    if top.is_file():
        yield top
    for folder, folders, names in os.walk(top):
        folders[:] = set(folders) - _SKIPPED
        yield from (
            path for name in set(names) - _SKIPPED if (path := Path(folder, name)).is_file()
        )
