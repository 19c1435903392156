"""The user's checkout as intake sees it. Nobody has said yet what is held out, so it reads code and docs only."""

import os
from pathlib import Path, PurePosixPath

from arbor.config import Settings
from arbor.errors import UsageError
from arbor.lab import Git
from arbor.lab.repo.paths import CODE, Patterns, exactly
from arbor.lab.repo.policy import ARBORS_OWN, SECRET_INPUTS, SECRETS, TOOL_CACHES

_PROSE_AND_SETTINGS = ["*.md", "*.rst", "*.toml", "*.yaml", "*.yml", "*.cfg", "*.ini"]
_BY_NAME = [
    "readme",
    "readme.txt",
    "makefile",
    "justfile",
    "dockerfile",
    "requirements*.txt",
    "package.json",
]
_DATA_FOLDERS = "data dataset datasets corpus splits fixtures results outputs logs"
_HELD_OUT_WORDS = "holdout heldout hold?out held?out hidden private label answer gold truth"

_IS_TEXT = Patterns([*_PROSE_AND_SETTINGS, *_BY_NAME, ".gitignore"])
_IS_SECRET = Patterns([*SECRETS, *SECRET_INPUTS])
_MAY_BE_HELD_OUT = Patterns(
    [
        *(f"{name}/" for name in _DATA_FOLDERS.split()),
        *(f"*{word}*" for word in _HELD_OUT_WORDS.split()),
    ]
)
_MAY_BE_CASES = Patterns(["*test*", "*final*", "*result*"])
_IS_NOISE = Patterns([*ARBORS_OWN, *TOOL_CACHES, "node_modules", ".venv", "venv"])
_MOST_IN_A_FOLDER = 50


class IntakeFiles:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        git = Git(settings.repo)
        self._tracked = set(git.paths("ls-files"))
        ignored = git.paths(
            "ls-files", "--others", "--ignored", "--exclude-standard", "--directory"
        )
        names = {
            *self._tracked,
            *(inner for path in ignored if path not in _IS_NOISE for inner in self._opened(path)),
        }
        self._paths = sorted(path for path in names if path.lower() not in _IS_SECRET)
        self._folders = {
            ".",
            *(str(parent) for path in self._paths for parent in PurePosixPath(path).parents),
        }

    def _opened(self, path: str) -> list[str]:
        """An ignored folder's first entries: their names tell which data is held out."""
        folder = self.settings.repo / path
        if not path.endswith("/") or not os.access(folder, os.R_OK | os.X_OK):
            return [path]
        entries = sorted(folder.iterdir())[:_MOST_IN_A_FOLDER]
        return [path + entry.name + "/" * entry.is_dir() for entry in entries] or [path]

    def paths(self) -> list[str]:
        return self._paths

    def resolve(self, path: str) -> Path:
        repo = self.settings.repo.resolve()
        name = os.path.normpath(path)
        if name in self._folders:
            return repo / name
        real = Path(os.path.realpath(repo / name))
        if name not in self._tracked or not real.is_relative_to(repo) or real.is_dir():
            raise UsageError(f"{path} is not a committed file of the repository.")
        if not self._is_readable(name) or not self._is_readable(real.relative_to(repo).as_posix()):
            raise UsageError(
                f"{path} may be data or a secret, so it stays closed. Judge by its name and the code."
            )
        return real

    def _is_readable(self, path: str) -> bool:
        task, lower = self.settings.config.task, path.lower()
        declared = Patterns(
            [*task.hidden, *task.labels, *task.answers, *exactly(self.settings.private_files)]
        )
        if (
            path not in self._tracked
            or path in declared
            or lower in _IS_SECRET
            or lower in _MAY_BE_HELD_OUT
        ):
            return False
        return (lower in CODE and not lower.endswith(".ipynb")) or (
            lower in _IS_TEXT and lower not in _MAY_BE_CASES
        )
