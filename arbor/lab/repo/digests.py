"""Digests the content of a study's data, so that another machine can tell that it has the same."""

import hashlib
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from arbor.lab.repo.inputs import Inputs
from arbor.lab.repo.paths import is_within
from arbor.lab.repo.policy import NEVER_DATA

_CHUNK_BYTES = 1 << 20
_MAX_CHUNKS_PER_FILE = 256
_MAX_FILES_READ = 2000
_DIGEST_LENGTH = 32


def data_names(inputs: Inputs, writable: list[Path]) -> list[str]:
    """Return the files and folders outside git that evaluations are given."""
    policy = inputs.policy
    not_data = [*policy.environments, *policy.submodules, *inputs.logs]
    names = []
    for name in inputs.shared:
        if not is_within(name, not_data) and Path(name).name not in NEVER_DATA:
            names.append(name)
    names += map(str, policy.elsewhere)
    return [name for name in names if (policy.repo / name).resolve() not in writable]


def digests(repo: Path, names: Iterable[str]) -> dict[str, str]:
    """Return the digest of each file or folder that exists.

    Of a file over 256 MB, and of a folder of over 2,000 files, an evenly spread sample is read.
    """
    return {name: _digest(repo / name) for name in names if (repo / name).exists()}


def _digest(top: Path) -> str:
    files = sorted(_files(top))
    stride = math.ceil(len(files) / _MAX_FILES_READ)
    digest = hashlib.sha256()
    for index, path in enumerate(files):
        size = path.stat().st_size
        digest.update(os.fsencode(f"{path.relative_to(top)}\0{size}\0"))
        if index % stride == 0 and os.access(path, os.R_OK):
            for chunk in _sampled_chunks(path, size):
                digest.update(chunk)
    return digest.hexdigest()[:_DIGEST_LENGTH]


def _sampled_chunks(path: Path, size: int) -> Iterator[bytes]:
    stride = max(_CHUNK_BYTES, size // _MAX_CHUNKS_PER_FILE)
    with path.open("rb") as file:
        for offset in range(0, size, stride):
            file.seek(offset)
            yield file.read(_CHUNK_BYTES)


def _files(top: Path) -> Iterator[Path]:
    if top.is_file():
        yield top
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = set(subfolders) - NEVER_DATA
        for name in set(names) - NEVER_DATA:
            path = Path(folder, name)
            if path.is_file():
                yield path
