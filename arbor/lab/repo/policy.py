"""Who may read which of the user's files."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from arbor.config import Config
from arbor.lab.dvc import scaffold
from arbor.lab.dvc.pipeline import Pipeline
from arbor.lab.repo.git import Git
from arbor.lab.repo.paths import Patterns, exactly, folders_of, is_within
from arbor.tree import Split

SECRETS = [
    ".env",
    ".env.*",
    "!.env.example",
    "!.env.sample",
    "*.pem",
    "id_rsa*",
    "id_ed25519*",
    ".netrc",
    ".envrc",
]
SECRET_INPUTS = ["*.key", "*secret*", "*credential*", "*.token", "kaggle.json", ".pypirc", ".npmrc"]
TOOL_CACHES = [
    *(
        "__pycache__",
        "*.pyc",
        ".pytest_cache",
        ".mypy_cache",
        ".ruff_cache",
        ".ipynb_checkpoints",
        ".hypothesis",
    ),
    *(
        ".tox",
        ".nox",
        ".coverage",
        ".DS_Store",
        ".idea",
        ".vscode",
        ".claude",
        "/nohup.out",
        "/.arbor-deps",
    ),
]
ARBORS_OWN = ["/.git", ".arbor", ".dvc", "/arbor-work", f"/{scaffold.FOLDER}"]


_NOT_SEARCHED = Patterns([*ARBORS_OWN, *TOOL_CACHES, "node_modules"])


class Policy:
    def __init__(
        self, git: Git, base: str, config: Config, pipeline: Pipeline, private_files: list[str]
    ) -> None:
        task, self.repo = config.task, git.path
        entries = [entry.split("\t", 1) for entry in git.paths("ls-tree", "-r", base)]
        self.tracked = {path for _, path in entries}
        self.submodules = [path for kind, path in entries if kind.startswith("160000")]

        self.links = [
            path for kind, path in entries if kind.startswith("120000")
        ]  # every checkout has these
        self.caches = Patterns(TOOL_CACHES)
        self.artifacts = Patterns(task.artifacts)
        own = pipeline.stages.get("dev")
        self.results = [
            scaffold.METRICS,
            scaffold.PARAMS,
            *([own.metrics] if own and own.metrics_in_git else []),
        ]

        self._always = Patterns([*SECRETS, *exactly(private_files)])
        scores = {stage.metrics for stage in pipeline.stages.values()} - {
            own and own.metrics
        }  # of the user's own runs
        hidden = [*task.hidden, *exactly(sorted(scores))]
        self._hidden, self._labels, self._answers = map(
            self._in_repo, (hidden, task.labels, task.answers)
        )
        self._outside = {
            patterns: [path for name in names if (path := self._elsewhere(name))]
            for patterns, names in [
                (self._hidden, task.hidden),
                (self._labels, task.labels),
                (self._answers, task.answers),
            ]
        }
        self.elsewhere = [path for paths in self._outside.values() for path in paths]
        self.environments: list[str] = []
        self._listed: dict[
            str, int
        ] = {}  # each folder that was searched, and when it had last changed
        self._restricted = list(self._find_restricted("", set()))
        self._tracked_restricted = list(filter(self.is_masked, self.tracked))
        self.looks = 0  # how often it has changed

    def look_again(self) -> None:
        """A file that has appeared since may be one to hide."""
        if any(self._changed_at(folder) != then for folder, then in self._listed.items()):
            self._listed = {}
            self._restricted = list(self._find_restricted("", set()))
            self.looks += 1

    def _changed_at(self, folder: str) -> int:
        try:
            return (self.repo / folder).stat().st_ctime_ns
        except OSError:
            return 0

    def finds(self, name: str) -> bool:
        """Whether an entry of task.hidden, labels or answers names anything."""
        pattern, known = self._in_repo([name]), [*self._restricted, *self._tracked_restricted]
        if self._elsewhere(name) or name.startswith("!") or any(path in pattern for path in known):
            return True
        inside = (
            path for folder in self._restricted for path in (self.repo / folder).rglob("*")
        )  # hidden twice over
        return any(
            path.relative_to(self.repo).as_posix() + "/" * path.is_dir() in pattern
            for path in inside
        )

    def _elsewhere(self, name: str) -> Path | None:
        """A leading slash anchors a pattern, unless the path exists outside the repository."""
        path = Path(name).expanduser()
        outside = path.is_absolute() and not path.is_relative_to(self.repo) and len(path.parts) > 2
        return path if outside and path.exists() else None

    def _in_repo(self, names: list[str]) -> Patterns:
        return Patterns(
            name.removeprefix(f"{self.repo}") for name in names if not self._elsewhere(name)
        )

    def _masks(self, split: Split, scoring: bool) -> list[Patterns]:
        masks = [self._always]
        if split == "dev":
            masks.append(self._hidden)
        if split == "dev" or not scoring:
            masks.append(self._labels)
        if not scoring:
            masks.append(self._answers)
        return masks

    def is_masked(self, path: str, split: Split = "dev", scoring: bool = False) -> bool:
        """By default, for an agent."""
        return any(path in mask for mask in self._masks(split, scoring)) and not is_within(
            path, self.environments
        )

    def masked(self, split: Split = "dev", scoring: bool = False) -> list[str]:
        """The files and folders of the user's checkout that such a command may not read."""
        return [
            path.rstrip("/") for path in self._restricted if self.is_masked(path, split, scoring)
        ]

    def tracked_but_masked(self, split: Split = "dev", scoring: bool = False) -> list[str]:
        return [path for path in self._tracked_restricted if self.is_masked(path, split, scoring)]

    def masked_for_real(self, split: Split = "dev", scoring: bool = False) -> list[Path]:
        """What is masked, with links followed, also outside the repository."""
        outside = [
            path for mask in self._masks(split, scoring) for path in self._outside.get(mask, [])
        ]
        return [
            path.resolve()
            for path in [*outside, *(self.repo / name for name in self.masked(split, scoring))]
        ]

    def held_out(self) -> list[str]:
        """What some evaluation may read, though an agent may not."""
        return [path for path in self._restricted if path not in self._always]

    def carve(self, paths: Iterable[str], holes: list[str]) -> Iterator[str]:
        """The paths without the holes: a folder with one inside is replaced by its other entries."""
        gone, broken, waiting = (
            frozenset(hole.rstrip("/") for hole in holes),
            folders_of(holes),
            list(paths),
        )
        while waiting:
            if is_within(path := waiting.pop(), gone):
                continue
            if path.rstrip("/") in broken:
                waiting += self.entries(path.rstrip("/") + "/")
            else:
                yield path

    def entries(self, folder: str) -> list[str]:
        if (
            not os.access(self.repo / folder, os.R_OK | os.X_OK)
            or not (self.repo / folder).is_dir()
        ):
            return []
        with os.scandir(self.repo / folder) as entries:
            return sorted(folder + entry.name + "/" * entry.is_dir() for entry in entries)

    def _find_restricted(self, folder: str, above: set[Path]) -> Iterator[str]:
        if (real := (self.repo / folder).resolve()) in above:  # a loop of links
            return
        self._listed[folder] = self._changed_at(folder)
        for path in self.entries(folder):
            is_folder = path.endswith("/")
            if is_folder and any(
                (self.repo / path / mark).exists() for mark in ("pyvenv.cfg", "conda-meta")
            ):
                self.environments += [] if path in self.environments else [path]
            elif is_folder and path in _NOT_SEARCHED:
                continue
            elif is_folder and any(path in mask for mask in (self._always, self._labels)):
                yield path
            else:
                if self.is_masked(path):
                    yield path
                if is_folder:  # a hidden folder may hold labels, which fewer commands can read
                    inside = self._find_restricted(path, above | {real})
                    yield from (below for below in inside if not self._adds_nothing(below, path))

    def _adds_nothing(self, path: str, folder: str) -> bool:
        return all(folder in mask or path not in mask for mask in self._masks("dev", False))
