"""Tells what a build tool has made from the user's data, so that each commit gets its own build."""

import os
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from itertools import islice
from pathlib import Path
from posixpath import splitext

from arbor.guesses import file_kinds
from arbor.lab.repo.paths import CODE, Patterns

COMPILED = Patterns(file_kinds.compiled_code())
_BUILDS = Patterns(file_kinds.builds())
_PROGRAM_STARTS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")  # Linux's and a Mac's
_SAMPLED_ENTRIES = 20
_MOST_SEARCHED = 200_000  # files of the shared folders


def find_builds(repo: Path, names: Iterable[str], tracked: Set[str]) -> list[str]:
    """Return those of the files and folders that a build seems to have left."""
    source_stems = {splitext(name)[0] for name in tracked if name in COMPILED}
    builds = []
    for name in names:
        stem, suffix = splitext(name)
        is_translation = stem in source_stems and (not suffix or name in CODE)
        if name in _BUILDS or is_translation or _holds_a_build(repo / name):
            builds.append(name)
    return builds


def _holds_a_build(path: Path) -> bool:
    """Return whether it is a program, a build tool's own folder, or a folder of programs."""
    if not os.access(path, os.R_OK | os.X_OK):
        return False
    if not path.is_dir():
        return _is_program(path)
    if any((path / mark).exists() for mark in file_kinds.build_folder_marks()):
        return True
    with os.scandir(path) as entries:
        sample = [Path(entry) for entry in islice(entries, _SAMPLED_ENTRIES)]
    return bool(sample) and all(map(_is_built, sample))


def _is_built(path: Path) -> bool:
    return path.name in _BUILDS or _is_program(path)


def _is_program(path: Path) -> bool:
    with suppress(OSError):
        if os.access(path, os.X_OK) and path.is_file():
            with path.open("rb") as file:
                return file.read(4) in _PROGRAM_STARTS
    return False


def built_files_in(folders: list[Path]) -> dict[Path, object]:
    """Return each built file in folders that commands share, with what changes when it is written.

    Commands write there, so no link is followed.
    """
    marks: dict[Path, object] = {}
    for path in islice(_files_in(folders), _MOST_SEARCHED):
        with suppress(OSError):
            if not path.is_symlink() and (path.suffix == ".pyc" or _is_built(path)):
                status = path.lstat()
                marks[path] = (status.st_size, status.st_mtime_ns)
    return marks


def _files_in(folders: list[Path]) -> Iterator[Path]:
    for folder in folders:
        for parent, _, names in os.walk(folder):
            yield from (Path(parent, name) for name in names)
