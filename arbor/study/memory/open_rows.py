"""Finds held-out rows that an earlier study's agents could read, in whichever file they were."""

import heapq
import math
import os
from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from arbor.lab import Git
from arbor.lab.repo.held_out import rows_of
from arbor.lab.repo.paths import CODE
from arbor.lab.repo.policy import NEVER_DATA
from arbor.tree.memory import short_hash

_MOST_FILES = 2000  # of those outside git, and of those that are held out
_MOST_BYTES = 32_000_000  # of such files together, and of each committed file
_LARGEST_BLOB = 200_000_000
_MOST_SKETCHED = 4000  # rows of all inputs together
_DIGESTED_BYTES = 16_000  # which every file's share of `_MOST_BYTES` covers
_SMALLEST_TELLING_FILE = 256  # bytes. A larger file has no copy by chance
_STRAY_ROWS = 2  # that may agree although nothing else shows that rows repeat


class OpenRows:
    """Compares a new study's held-out rows with those that were open to agents, then and now.

    Rows are known by their hashes. A file's digest counts as one more row, for files with none.
    """

    def __init__(
        self, repo: Path, base: str, held_out: list[str], inputs: list[str], masks: Container[str]
    ) -> None:
        self._repo = repo
        self._base = base
        self._held_out = held_out[:_MOST_FILES]
        self._inputs = inputs
        self._masks = masks
        self._sharing_blobs: dict[str, set[str]] = {}

    def sketches(self) -> list[list[str]]:
        """Return the digest and a sample of the rows of each input that agents can read."""
        size = _MOST_SKETCHED // max(1, len(self._input_files))
        return [[digest, *heapq.nsmallest(size, rows)] for digest, rows in self._read_inputs()]

    def open_before(
        self, repo: Path, base: str, masks: Container[str], sketches: list[list[str]]
    ) -> list[str]:
        """Return the held-out files with rows that were open in a study, and no longer are."""
        if not self._held_out:
            return []
        git = Git(repo)
        gone = _open_blobs(git, base, masks) - self._blobs
        before = self._sharing_rows(chain(self._read_blobs(git, gone), map(set, sketches)))
        if not before:
            return []
        withdrawn = before - self._open_now
        is_beyond_chance = self._is_beyond_chance(withdrawn)
        names = []
        for name, rows in self._rows_by_file.items():
            if rows & withdrawn and (is_beyond_chance or self._is_telling(name, withdrawn)):
                names.append(name)
        return names

    def _is_beyond_chance(self, withdrawn: set[str]) -> bool:
        """Return whether these rows are held out more often than those that are still open."""
        # A visible sample of the held-out file must not make every agreement look like chance.
        rate = len(self._open_now & self._rows) / max(len(self._open_now), len(self._rows))
        expected = rate * len(withdrawn)
        most_by_chance = expected + 3 * math.sqrt(expected) + _STRAY_ROWS
        return len(withdrawn & self._rows) > min(most_by_chance, len(self._rows) / 2)

    def _is_telling(self, name: str, withdrawn: set[str]) -> bool:
        file = self._repo / name
        is_large = file.stat().st_size >= _SMALLEST_TELLING_FILE
        return is_large and _file_digest(file) in withdrawn

    @cached_property
    def _rows_by_file(self) -> dict[str, set[str]]:
        rows_by_file = {}
        for name in self._held_out:
            file = self._repo / name
            rows: set[str] = set()
            if name not in CODE:  # any two programs have lines in common
                rows.update(map(short_hash, rows_of(file, _MOST_BYTES // len(self._held_out))))
            if file.stat().st_size:
                rows_by_file[name] = rows or {_file_digest(file)}
        return rows_by_file

    @cached_property
    def _rows(self) -> set[str]:
        return set(chain.from_iterable(self._rows_by_file.values()))

    @cached_property
    def _blobs(self) -> set[str]:
        return _open_blobs(Git(self._repo), self._base, self._masks)

    @cached_property
    def _open_now(self) -> set[str]:
        inputs = ({digest, *rows} for digest, rows in self._read_inputs())
        return self._sharing_rows(chain(self._read_blobs(Git(self._repo), self._blobs), inputs))

    def _sharing_rows(self, files: Iterable[set[str]]) -> set[str]:
        """Return all rows of those files that have a held-out one."""
        return set(chain.from_iterable(rows for rows in files if not rows.isdisjoint(self._rows)))

    def _read_blobs(self, git: Git, blobs: set[str]) -> Iterator[set[str]]:
        for blob in blobs:
            if blob not in self._sharing_blobs:
                content = git.blob(blob)
                rows = {_digest(content, len(content)), *_lines(content[:_MOST_BYTES])}
                self._sharing_blobs[blob] = self._sharing_rows([rows])
            yield self._sharing_blobs[blob]

    @cached_property
    def _input_files(self) -> list[Path]:
        names = (name for top in self._inputs for name in _files_in(self._repo, top))
        open_names = (name for name in names if name not in self._masks and name not in CODE)
        return list(dict.fromkeys(self._repo / name for name in islice(open_names, _MOST_FILES)))

    def _read_inputs(self) -> Iterator[tuple[str, set[str]]]:
        """Yield each file's digest and rows. What small files leave unread goes to large ones."""
        files = sorted(self._input_files, key=lambda file: file.stat().st_size)
        bytes_left = _MOST_BYTES
        for done, file in enumerate(files):
            with file.open("rb") as stream:
                content = stream.read(bytes_left // (len(files) - done))
            bytes_left -= len(content)
            yield _digest(content, file.stat().st_size), _lines(content)


def _open_blobs(git: Git, commit: str, masks: Container[str]) -> set[str]:
    """Return the blobs of a commit that no mask hides. A commit that git has lost has none."""
    _, listing, _ = git.attempt("ls-tree", "-rlz", "--end-of-options", commit)
    blobs = set()
    for entry in listing.split("\0")[:-1]:
        record, name = entry.split("\t", 1)
        _mode, kind, blob, size = record.split()
        if kind == "blob" and int(size) <= _LARGEST_BLOB and name not in masks:
            blobs.add(blob)
    return blobs


def _files_in(repo: Path, top: str) -> Iterator[str]:
    def walk() -> Iterator[Path]:
        yield repo / top
        for folder, subfolders, names in os.walk(repo / top):
            subfolders[:] = sorted(set(subfolders) - NEVER_DATA)
            yield from (Path(folder, name) for name in sorted(names))

    for path in walk():
        if os.access(path, os.R_OK) and path.is_file():
            yield str(path.relative_to(repo) if path.is_relative_to(repo) else path)


def _lines(content: bytes) -> set[str]:
    if b"\0" in content:
        return set()
    lines = content.decode("utf-8-sig", errors="replace").splitlines()
    return {short_hash(line.strip()) for line in lines}


def _file_digest(file: Path) -> str:
    with file.open("rb") as stream:
        return _digest(stream.read(_DIGESTED_BYTES), file.stat().st_size)


def _digest(start: bytes, size: int) -> str:
    return short_hash(f"{size} {start[:_DIGESTED_BYTES].hex()}")
