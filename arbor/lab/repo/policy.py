"""Which of the user's files are shared, and who may read which."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import get_args

from pathspec import GitIgnoreSpec
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from arbor.config import Config
from arbor.lab.dvc import scaffold
from arbor.lab.dvc.pipeline import Pipeline
from arbor.lab.repo.git import Git
from arbor.tree import Split

SECRETS = [".env", ".env.*", "!.env.example", "!.env.sample", "*.pem", "id_rsa*", "id_ed25519*", ".netrc", ".envrc"]
SECRET_INPUTS = ["*.key", "*secret*", "*credential*", "*.token", "kaggle.json", ".pypirc", ".npmrc"]
TOOL_CACHES = [
    *("__pycache__", "*.pyc", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".ipynb_checkpoints", ".hypothesis"),
    *(".tox", ".nox", ".coverage", ".DS_Store", ".idea", ".vscode", ".claude", "/nohup.out", "/.arbor-deps"),
]
ARBORS_OWN = ["/.git", "/.arbor", "/.dvc", "/arbor-work", f"/{scaffold.FOLDER}"]


class Patterns:
    """Patterns as in `.gitignore`."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = [pattern.removeprefix(".") if pattern.startswith("./") else pattern for pattern in patterns]
        self._spec = GitIgnoreSpec.from_lines(self.patterns, backend="simple")

    def __contains__(self, path: str) -> bool:
        """A folder's path ends in a slash. It matches if everything in it would."""
        return self._spec.match_file(path + "\x01" if path.endswith("/") else path)


_NOT_SEARCHED = Patterns([*ARBORS_OWN, *TOOL_CACHES, "node_modules"])


def exactly(paths: Iterable[str]) -> list[str]:
    return ["/" + GitIgnoreSpecPattern.escape(path) for path in paths]


def is_within(path: str, folders: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(folder.rstrip("/") + "/") for folder in folders)


class Policy:
    def __init__(self, git: Git, base: str, config: Config, pipeline: Pipeline, private_files: list[str]) -> None:
        task, self.repo = config.task, git.path
        entries = [entry.split("\t", 1) for entry in git.paths("ls-tree", "-r", base)]
        self.tracked = {path for _, path in entries}
        self.submodules = [path for kind, path in entries if kind.startswith("160000")]

        self.links = [path for kind, path in entries if kind.startswith("120000")]  # every checkout has these
        self.caches = Patterns(TOOL_CACHES)
        self.artifacts = Patterns(task.artifacts)
        own = pipeline.stages.get("dev")
        self.results = [scaffold.METRICS, scaffold.PARAMS, *([own.metrics] if own and own.metrics_in_git else [])]

        self._always = Patterns([*SECRETS, *exactly(private_files)])
        scores = {stage.metrics for stage in pipeline.stages.values()} - {own and own.metrics}  # of the user's own runs
        hidden = [*task.hidden, *exactly(sorted(scores))]
        self._hidden, self._labels, self._answers = map(self._in_repo, (hidden, task.labels, task.answers))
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
        self._listed: dict[str, int] = {}  # each folder that was searched, and when it had last changed
        self._restricted = list(self._find_restricted("", set()))
        self._tracked_restricted = list(filter(self.is_masked, self.tracked))
        outputs = [name for split in get_args(Split) for name in task.outputs(split)]
        writable = [(self.repo / Path(name).expanduser()).resolve() for name in config.sandbox.writable]
        caches = [f"{path.relative_to(self.repo)}/" for path in writable if self.repo in path.parents]
        self._inputs = self._find_inputs(git, task.data, caches, [*pipeline.outputs, *task.required_outputs, *outputs])

    def look_again(self) -> None:
        """A file that has appeared since may be one to hide."""
        if any(self._changed_at(folder) != then for folder, then in self._listed.items()):
            self._listed = {}
            self._restricted = list(self._find_restricted("", set()))

    def _changed_at(self, folder: str) -> int:
        try:
            return (self.repo / folder).stat().st_ctime_ns
        except OSError:
            return 0

    def finds(self, name: str) -> bool:
        """Whether an entry of task.hidden, labels or answers names anything."""
        pattern = self._in_repo([name])
        if self._elsewhere(name) or name.startswith("!") or any(path in pattern for path in self._restricted):
            return True
        inside = (path for folder in self._restricted for path in (self.repo / folder).rglob("*"))  # hidden twice over
        return any(path.relative_to(self.repo).as_posix() + "/" * path.is_dir() in pattern for path in inside)

    def _elsewhere(self, name: str) -> Path | None:
        """A leading slash anchors a pattern, unless the path exists outside the repository."""
        path = Path(name).expanduser()
        outside = path.is_absolute() and not path.is_relative_to(self.repo) and len(path.parts) > 2
        return path if outside and path.exists() else None

    def _in_repo(self, names: list[str]) -> Patterns:
        return Patterns(name.removeprefix(f"{self.repo}") for name in names if not self._elsewhere(name))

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
        return any(path in mask for mask in self._masks(split, scoring)) and not is_within(path, self.environments)

    def masked(self, split: Split = "dev", scoring: bool = False) -> list[str]:
        """The files and folders of the user's checkout that such a command may not read."""
        return [path.rstrip("/") for path in self._restricted if self.is_masked(path, split, scoring)]

    def tracked_but_masked(self, split: Split = "dev", scoring: bool = False) -> list[str]:
        return [path for path in self._tracked_restricted if self.is_masked(path, split, scoring)]

    def masked_for_real(self, split: Split = "dev", scoring: bool = False) -> list[Path]:
        """What is masked, with links followed, also outside the repository."""
        outside = [path for mask in self._masks(split, scoring) for path in self._outside.get(mask, [])]
        return [path.resolve() for path in [*outside, *(self.repo / name for name in self.masked(split, scoring))]]

    def inputs(self, split: Split = "dev", scoring: bool = False) -> list[str]:
        """What is shared, read-only, from the user's checkout. Masked files may lie inside."""
        return [path.rstrip("/") for path in self._inputs if not self.is_masked(path, split, scoring)]

    def carve(self, paths: Iterable[str], holes: list[str]) -> Iterator[str]:
        """The paths without the holes: a folder with one inside is replaced by its other entries."""
        for path in paths:
            if is_within(path, holes):
                continue
            if any(is_within(hole, [path]) for hole in holes):
                yield from self.carve(self._entries(path.rstrip("/") + "/"), holes)
            else:
                yield path

    def _entries(self, folder: str) -> list[str]:
        if not os.access(self.repo / folder, os.R_OK | os.X_OK) or not (self.repo / folder).is_dir():
            return []
        with os.scandir(self.repo / folder) as entries:
            return sorted(folder + entry.name + "/" * entry.is_dir() for entry in entries)

    def _find_restricted(self, folder: str, above: set[Path]) -> Iterator[str]:
        if (real := (self.repo / folder).resolve()) in above:  # a loop of links
            return
        self._listed[folder] = self._changed_at(folder)
        for path in self._entries(folder):
            is_folder = path.endswith("/")
            if is_folder and any((self.repo / path / mark).exists() for mark in ("pyvenv.cfg", "conda-meta")):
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

    def _find_inputs(self, git: Git, data: list[str] | None, caches: list[str], outputs: list[str]) -> list[str]:
        status = git.paths("status", "--porcelain", "--ignored=matching", "--no-renames", "--untracked-files=normal")
        ignored = [entry[3:] for entry in status if entry.startswith("!!")]
        if data is None:
            unwanted = Patterns([*ARBORS_OWN, *TOOL_CACHES, *SECRET_INPUTS, *self.artifacts.patterns])
            chosen = [path for path in ignored if path not in unwanted]
            outputs = [*outputs, *self._matches(self.artifacts.patterns)]
        else:
            chosen = list(self._matches(data))
        needed = [path for path in self._restricted if path not in self._always]
        found = [path for path in [*chosen, *self.environments, *needed, *caches] if not is_within(path, self.links)]
        shared = sorted({*self._untracked(self.carve(found, outputs)), *(path + "/" for path in self.submodules)})
        folders = [path for path in shared if path.endswith("/")]
        return [path for path in shared if not is_within(str(PurePosixPath(path).parent), folders)]

    def _matches(self, globs: list[str]) -> Iterator[str]:
        for glob in globs:
            for path in self.repo.glob(glob.removeprefix(f"{self.repo}/").removesuffix("/**").strip("/")):
                yield path.relative_to(self.repo).as_posix() + "/" * path.is_dir()

    def _untracked(self, paths: Iterable[str]) -> Iterator[str]:
        """A folder that holds tracked files is replaced by its other entries."""
        mixed = {f"{parent}/" for path in self.tracked for parent in PurePosixPath(path).parents}
        waiting = list(paths)
        while waiting:
            if (path := waiting.pop()) in mixed:
                waiting += self._entries(path)
            elif path.rstrip("/") not in self.tracked:
                yield path
