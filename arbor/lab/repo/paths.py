"""Matches a repository's paths, as text from its top. A folder's path may end in a slash."""

from collections.abc import Iterable
from pathlib import Path
from posixpath import dirname

from pathspec import GitIgnoreSpec
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from arbor.guesses import file_kinds

_UNLIKELY_FILE_NAME = "\x01"  # matched only by a pattern that takes a whole folder


class Patterns:
    """Patterns as in `.gitignore`."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = [_anchored(pattern) for pattern in patterns]
        self._spec = GitIgnoreSpec.from_lines(self.patterns, backend="simple")

    def __contains__(self, path: str) -> bool:
        """Match a path. That of a folder ends in a slash, and matches if all in it would."""
        if path.endswith("/"):
            path += _UNLIKELY_FILE_NAME
        return self._spec.match_file(path)


def _anchored(pattern: str) -> str:
    """Turn `./name`, which git would never match, into `/name`."""
    return pattern.removeprefix(".") if pattern.startswith("./") else pattern


CODE = Patterns(file_kinds.code())
PROSE = Patterns(file_kinds.prose())
SAVED_MODELS = Patterns(file_kinds.saved_models())


def literal_patterns(paths: Iterable[str]) -> list[str]:
    """Return patterns that match these paths and no others."""
    return ["/" + GitIgnoreSpecPattern.escape(path) for path in paths]


def name_in(repo: Path, path: Path) -> str:
    """Return the path from the repository's top, with a last slash if it is a folder."""
    name = path.relative_to(repo).as_posix()
    return f"{name}/" if path.is_dir() else name


def without_slashes(paths: Iterable[str]) -> frozenset[str]:
    """Return the paths without their last slashes, in the form that `is_within` is quick with."""
    return frozenset(path.rstrip("/") for path in paths)


def is_within(path: str, places: Iterable[str]) -> bool:
    """Return whether the path is one of the places, or lies in one.

    A frozenset must hold paths without a last slash, and is quick to search at any size.
    """
    if not isinstance(places, frozenset):
        return any(f"{path}/".startswith(place.rstrip("/") + "/") for place in places)
    path = path.rstrip("/")
    while path and path not in places:
        path = path.rpartition("/")[0]
    return bool(path)


def folders_of(paths: Iterable[str]) -> set[str]:
    """Return every folder above any of the paths, but for the top."""
    folders: set[str] = set()
    for folder in {dirname(path.rstrip("/")) for path in paths}:
        while folder.strip("/") and folder not in folders:
            folders.add(folder)
            folder = dirname(folder)
    return folders
