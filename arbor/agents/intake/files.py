"""Decides which of the user's files the intake agent may read.

Nobody has said yet what is held out, so it reads only code and docs.
"""

import os
from pathlib import Path, PurePosixPath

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

    def _is_readable(self, path: str) -> bool:
        if path not in self._tracked or path in self._declared_private():
            return False
        lower = path.lower()
        if lower in _SECRET_FILES or lower in _POSSIBLY_HELD_OUT:
            return False
        if lower in CODE and not lower.endswith(".ipynb"):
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
