"""Decides which of the user's files the intake agent may read.

Nobody has said yet what is held out, so it reads only code and docs. Of a data table, it gets the
header and the number of rows.
"""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

from arbor.agents.intake.tables import SUFFIXES, describe_table
from arbor.config import Settings
from arbor.errors import UsageError
from arbor.guesses import held_out
from arbor.lab import Git
from arbor.lab.repo.paths import CODE, Patterns, literal_patterns
from arbor.lab.repo.policy import ARBOR_FOLDERS, SECRET_INPUTS, SECRETS, TOOL_CACHES

_DOCS_AND_SETTINGS = Patterns(held_out.readable_documents())
_POSSIBLY_HELD_OUT = Patterns(held_out.possibly_held_out())
_POSSIBLY_TEST_CASES = Patterns(held_out.possibly_test_cases())
_SECRET_FILES = Patterns([*SECRETS, *SECRET_INPUTS])
_TOOL_FILES = Patterns([*ARBOR_FOLDERS, *TOOL_CACHES, "node_modules", ".venv", "venv"])
_MAX_ENTRIES_PER_FOLDER = 50
_MAX_SEARCHED_FOLDERS = 20  # for tables, in one ignored folder
_MAX_TABLES = 20


class IntakeFiles:
    """The user's checkout as the intake agent sees it. More is listed than may be read."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings  # replaced as the contract changes
        git = Git(settings.repo)
        self._tracked = set(git.paths("ls-files"))
        paths = self._tracked | _ignored_paths(git, settings.repo)
        self._paths = sorted(path for path in paths if path.lower() not in _SECRET_FILES)
        self._folders = {"."}
        for path in self._paths:
            self._folders.update(str(parent) for parent in PurePosixPath(path).parents)

    def paths(self) -> list[str]:
        return self._paths

    def resolve(self, path: str) -> Path:
        """Return the real file or folder. Raises `UsageError` if it may not be read."""
        repo = self.settings.repo.resolve()
        name = os.path.normpath(path)
        if name in self._folders:
            return repo / name
        if name in self._paths and self._is_table(name):
            raise UsageError(
                f"{path} is data, so its rows stay closed: {describe_table(repo / name)}."
            )
        real = Path(os.path.realpath(repo / name))
        if name not in self._tracked or not real.is_relative_to(repo) or real.is_dir():
            raise UsageError(f"{path} is not a committed file of the repository.")
        real_name = real.relative_to(repo).as_posix()  # differs if the path is a link
        if not self._is_readable(name) or not self._is_readable(real_name):
            raise UsageError(
                f"{path} may be data or a secret, so it stays closed. "
                "Judge by its name and the code."
            )
        return real

    def tables(self) -> dict[str, str]:
        """Describe some data tables, by path. Those that the settings hold out come first."""
        held_out = self._declared_private()
        names = sorted(self._table_names(), key=lambda name: name not in held_out)
        tables = islice(filter(self._is_table, names), _MAX_TABLES)
        return {name: describe_table(self.settings.repo / name) for name in tables}

    def _table_names(self) -> Iterator[str]:
        for path in self._paths:
            names = _files_below(self.settings.repo, path) if path.endswith("/") else [path]
            yield from (name for name in names if name.lower().endswith(SUFFIXES))

    def _is_table(self, path: str) -> bool:
        """Return whether it is a table inside the repository, and no secret or link to one."""
        repo = self.settings.repo.resolve()
        real = Path(os.path.realpath(repo / path))
        if not real.is_relative_to(repo) or not os.path.isfile(real):  # noqa: PTH113 - never raises
            return False
        private_files = Patterns(literal_patterns(self.settings.private_files))
        for name in (path, real.relative_to(repo).as_posix()):
            if name.lower() in _SECRET_FILES or name in private_files:
                return False
        return path.lower().endswith(SUFFIXES)

    def _is_readable(self, path: str) -> bool:
        if path not in self._tracked or path in self._declared_private():
            return False
        lower = path.lower()
        if lower in _SECRET_FILES or lower in _POSSIBLY_HELD_OUT:
            return False
        if lower in CODE:  # of a notebook, the tools give only the cells' text
            return True
        return lower in _DOCS_AND_SETTINGS and lower not in _POSSIBLY_TEST_CASES

    def _declared_private(self) -> Patterns:
        task = self.settings.config.task
        private_files = literal_patterns(self.settings.private_files)
        return Patterns([*task.hidden, *task.labels, *task.answers, *private_files])


def _ignored_paths(git: Git, repo: Path) -> set[str]:
    """Return what git ignores, with the first entries of each folder.

    Their names tell which data is held out.
    """
    paths: set[str] = set()
    for path in git.paths("ls-files", "--others", "--ignored", "--exclude-standard", "--directory"):
        if path not in _TOOL_FILES:
            paths.update(_first_entries(repo, path) or [path])
    return paths


def _files_below(repo: Path, folder: str) -> Iterator[str]:
    """Yield the first files of an ignored folder, and of those inside it."""
    for parent, _, names in islice(os.walk(repo / folder), _MAX_SEARCHED_FOLDERS):
        for name in sorted(names)[:_MAX_ENTRIES_PER_FOLDER]:
            yield Path(parent, name).relative_to(repo).as_posix()


def _first_entries(repo: Path, path: str) -> list[str]:
    """List the start of a folder. A file, or a folder that can't be read, has no entries."""
    folder = repo / path
    if not path.endswith("/") or not os.access(folder, os.R_OK | os.X_OK):
        return []
    entries = []
    for entry in sorted(folder.iterdir())[:_MAX_ENTRIES_PER_FOLDER]:
        suffix = "/" if entry.is_dir() else ""
        entries.append(f"{path}{entry.name}{suffix}")
    return entries
