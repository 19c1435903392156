"""Paths of a repository as text, from its top. A folder's may end in a slash."""

from collections.abc import Iterable
from posixpath import dirname

from pathspec import GitIgnoreSpec
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern


class Patterns:
    """Patterns as in `.gitignore`."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = [
            pattern.removeprefix(".") if pattern.startswith("./") else pattern
            for pattern in patterns
        ]
        self._spec = GitIgnoreSpec.from_lines(self.patterns, backend="simple")

    def __contains__(self, path: str) -> bool:
        """A folder's path ends in a slash. It matches if everything in it would."""
        return self._spec.match_file(path + "\x01" if path.endswith("/") else path)


CODE_SUFFIXES = [
    "py",
    "ipynb",
    "sh",
    "bash",
    "r",
    "jl",
    "js",
    "mjs",
    "ts",
    "rb",
    "pl",
    "lua",
    "c",
    "cc",
    "cpp",
    "cu",
    "h",
    "hpp",
    "rs",
    "go",
    "java",
]
CODE = Patterns(f"*.{suffix}" for suffix in CODE_SUFFIXES)
PROSE = Patterns(["*.md", "*.rst", "README*", "NOTES*", "CHANGELOG*", "LICEN[SC]E*"])


def exactly(paths: Iterable[str]) -> list[str]:
    return ["/" + GitIgnoreSpecPattern.escape(path) for path in paths]


def is_within(path: str, places: Iterable[str]) -> bool:
    """Whether it is one of them, or lies in one. A frozenset, of paths without a last slash, may be of any size."""
    if not isinstance(places, frozenset):
        return any(f"{path}/".startswith(place.rstrip("/") + "/") for place in places)
    path = path.rstrip("/")
    while path and path not in places:
        path = path.rpartition("/")[0]
    return bool(path)


def folders_of(paths: Iterable[str]) -> set[str]:
    """Every folder above any of them, but for the top."""
    found: set[str] = set()
    for folder in {dirname(path.rstrip("/")) for path in paths}:
        while folder.strip("/") and folder not in found:
            found.add(folder)
            folder = dirname(folder)
    return found
