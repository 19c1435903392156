"""Decides who may read which of the user's files."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from arbor.config import Config
from arbor.guesses import file_kinds
from arbor.lab.repo import scaffold
from arbor.lab.repo.git import Git
from arbor.lab.repo.notebook_file import has_outputs, is_notebook
from arbor.lab.repo.paths import (
    Patterns,
    folders_of,
    is_within,
    literal_patterns,
    name_in,
    without_slashes,
)
from arbor.lab.repo.pipeline import Pipeline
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
TOOL_CACHES = file_kinds.tool_caches()
ARBOR_FOLDERS = ["/.git", ".arbor", ".dvc", "/arbor-work", f"/{scaffold.FOLDER}"]
# The names of files and folders whose changes are no change of a study's data.
NEVER_DATA = frozenset([".git", "node_modules", *TOOL_CACHES])

_NOT_SEARCHED = Patterns([*ARBOR_FOLDERS, *TOOL_CACHES, "node_modules", "!.ipynb_checkpoints"])
_SUBMODULE_MODE = "160000"
_LINK_MODE = "120000"


class Policy:
    """The user's files, and which of them are masked from which command.

    A command is told by its split, and by whether it is the one that scores. The defaults,
    dev and not scoring, are an agent's.
    """

    def __init__(
        self, git: Git, base: str, config: Config, pipeline: Pipeline, private_files: list[str]
    ) -> None:
        task = config.task
        self.repo = git.path
        entries = [entry.split("\t", 1) for entry in git.paths("ls-tree", "-r", base)]
        self.tracked = {path for _, path in entries}
        self.submodules = [path for record, path in entries if record.startswith(_SUBMODULE_MODE)]
        # The committed links, which every checkout has.
        self.links = [path for record, path in entries if record.startswith(_LINK_MODE)]
        self.caches = Patterns(TOOL_CACHES)
        self.artifacts = Patterns(task.artifacts)

        dev_stage = pipeline.stages.get("dev")
        self.results = [scaffold.METRICS, scaffold.PARAMS]
        if dev_stage and dev_stage.metrics_in_git:
            self.results.append(dev_stage.metrics)
        # The user's own runs of the other stages have left held-out scores in these files.
        held_out_scores = {stage.metrics for stage in pipeline.stages.values()}
        if dev_stage:
            held_out_scores.discard(dev_stage.metrics)

        trackers = file_kinds.tracker_stores(task.data or [])
        self._secrets = Patterns([*SECRETS, *trackers, *literal_patterns(private_files)])
        self._task = task
        self._held_out_scores = literal_patterns(sorted(held_out_scores))
        self.environments: list[str] = []  # virtual environments, which the search comes across
        self.dev_data: list[str] = []  # what dev is scored against, once the baseline has shown it
        # Notebooks outside git that hold outputs. Commands get only those that task.data names.
        self.loose_notebooks: set[str] = set()
        self._named_data = Patterns(filter(is_notebook, task.data or []))
        self.revision = 0  # how often the search has been repeated
        self._guessed: tuple[list[str], list[str]] = ([], [])
        self._set_masks()

    def hide(self, hidden: list[str], labels: list[str]) -> None:
        """Mask these paths beside the task's own, in place of those of an earlier call.

        A path outside the repository is absolute.
        """
        if (hidden, labels) != self._guessed:
            self._guessed = (hidden, labels)
            self._set_masks()
            self.revision += 1

    def _set_masks(self) -> None:
        task = self._task
        guessed_hidden, guessed_labels = self._guessed
        hidden = [*task.hidden, *map(as_setting, guessed_hidden)]
        labels = [*task.labels, *map(as_setting, guessed_labels)]
        self._hidden = self._patterns([*hidden, *self._held_out_scores])
        self._labels = self._patterns(labels)
        self._answers = self._patterns(task.answers)
        self._outside_by_mask = {
            self._hidden: self._outside_paths(hidden),
            self._labels: self._outside_paths(labels),
            self._answers: self._outside_paths(task.answers),
        }
        # The held-out files outside the repository.
        self.elsewhere = [path for paths in self._outside_by_mask.values() for path in paths]

        self._change_times: dict[str, int] = {}  # of each folder, when it was searched
        self._restricted = list(self._search("", set()))
        self._tracked_restricted = list(filter(self.is_masked, self.tracked))

    def rescan(self) -> None:
        """Search again if a folder has changed, since a new file may be one to hide."""
        if any(self._change_time(folder) != time for folder, time in self._change_times.items()):
            self._change_times = {}
            self._restricted = list(self._search("", set()))
            self.revision += 1

    def matches_anything(self, name: str) -> bool:
        """Return whether an entry of task.hidden, labels or answers names anything."""
        if self._is_outside(name) or name.startswith("!"):
            return True
        pattern = self._patterns([name])
        if any(path in pattern for path in [*self._restricted, *self._tracked_restricted]):
            return True
        # It may lie in a folder that is masked as a whole.
        for folder in self._restricted:
            if any(name_in(self.repo, path) in pattern for path in (self.repo / folder).rglob("*")):
                return True
        return False

    def is_masked(self, path: str, split: Split = "dev", scoring: bool = False) -> bool:
        matches = any(path in mask for mask in self._masks(split, scoring))
        return matches and not is_within(path, self.environments)

    def masked(self, split: Split = "dev", scoring: bool = False) -> list[str]:
        """Return the files and folders of the user's checkout that such a command may not read."""
        paths = [path for path in self._restricted if self.is_masked(path, split, scoring)]
        return [*(path.rstrip("/") for path in paths), *sorted(self.loose_notebooks)]

    def tracked_but_masked(self, split: Split = "dev", scoring: bool = False) -> list[str]:
        """Return the committed files that such a command may not read."""
        return [path for path in self._tracked_restricted if self.is_masked(path, split, scoring)]

    def masked_real_paths(self, split: Split = "dev", scoring: bool = False) -> list[Path]:
        """Return the real paths of what is masked, inside the repository and outside it."""
        paths = []
        for mask in self._masks(split, scoring):
            paths += self._outside_by_mask.get(mask, [])
        paths += [self.repo / name for name in self.masked(split, scoring)]
        return [path.resolve() for path in paths]

    def held_out(self) -> list[str]:
        """Return what some evaluation may read, though an agent may not."""
        return [path for path in self._restricted if path not in self._secrets]

    def without(self, paths: Iterable[str], excluded: list[str]) -> Iterator[str]:
        """Yield the paths but for the excluded. A folder that holds one gives its other entries."""
        excluded_paths = without_slashes(excluded)
        folders_to_open = folders_of(excluded)
        stack = list(paths)
        while stack:
            path = stack.pop()
            if is_within(path, excluded_paths):
                continue
            if path.rstrip("/") in folders_to_open:
                stack += self.entries(path.rstrip("/") + "/")
            else:
                yield path

    def entries(self, folder: str) -> list[str]:
        """List a folder of the user's checkout. A folder's path, given or listed, ends in a slash.

        The top is the empty path. What is no folder, or can't be read, has no entries.
        """
        path = self.repo / folder
        if not os.access(path, os.R_OK | os.X_OK) or not path.is_dir():
            return []
        with os.scandir(path) as entries:
            names = [f"{entry.name}/" if entry.is_dir() else entry.name for entry in entries]
        return sorted(folder + name for name in names)

    def _masks(self, split: Split, scoring: bool) -> list[Patterns]:
        masks = [self._secrets]
        if split == "dev":
            masks.append(self._hidden)
        if split == "dev" or not scoring:
            masks.append(self._labels)
        if not scoring:
            masks.append(self._answers)
        return masks

    def _is_outside(self, name: str) -> bool:
        """Return whether the name is a path outside the repository, and not an anchored pattern.

        Both start with a slash. A name such as `/data`, with one part, is always a pattern.
        """
        path = Path(name).expanduser()
        if not path.is_absolute() or path.is_relative_to(self.repo):
            return False
        return path.parent != Path(path.anchor) and path.exists()

    def _outside_paths(self, names: list[str]) -> list[Path]:
        return [Path(name).expanduser() for name in names if self._is_outside(name)]

    def _patterns(self, names: list[str]) -> Patterns:
        inside = [name for name in names if not self._is_outside(name)]
        return Patterns(name.removeprefix(str(self.repo)) for name in inside)

    def _change_time(self, folder: str) -> int:
        try:
            return (self.repo / folder).stat().st_ctime_ns
        except OSError:
            return 0

    def _search(self, folder: str, ancestors: set[Path]) -> Iterator[str]:
        """Yield what is masked from an agent below the folder, and note each environment."""
        real_path = (self.repo / folder).resolve()
        if real_path in ancestors:  # a loop of links
            return
        self._change_times[folder] = self._change_time(folder)
        for path in self.entries(folder):
            if path.endswith("/"):
                yield from self._search_subfolder(path, ancestors | {real_path})
            elif self.is_masked(path):
                yield path
            elif is_notebook(path) and self._is_loose_with_outputs(path):
                self.loose_notebooks = self.loose_notebooks | {path}

    def _is_loose_with_outputs(self, notebook: str) -> bool:
        if notebook in self.tracked or notebook in self._named_data:
            return False
        file = self.repo / notebook
        return file.is_file() and os.access(file, os.R_OK) and has_outputs(file.read_bytes())

    def _search_subfolder(self, folder: str, ancestors: set[Path]) -> Iterator[str]:
        if _is_environment(self.repo / folder):
            if folder not in self.environments:
                self.environments.append(folder)
            return
        if folder in _NOT_SEARCHED:
            return
        if folder in self._secrets or folder in self._labels:
            yield folder
            return
        if self.is_masked(folder):
            yield folder
        # A hidden folder may hold labels, which fewer commands can read.
        for path in self._search(folder, ancestors):
            if self._is_masked_beyond(path, folder):
                yield path

    def _is_masked_beyond(self, path: str, folder: str) -> bool:
        """Return whether some mask covers the path, and not the whole folder that it is in."""
        return any(folder not in mask and path in mask for mask in self._masks("dev", False))


def as_setting(path: str) -> str:
    """Return the entry of `task.hidden` that names this path alone."""
    if path.startswith("/"):
        return path
    # With a leading slash it could pass for a path outside the repository. A last slash would miss
    # a link to a folder.
    return f".{literal_patterns([path.rstrip('/')])[0]}"


def _is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
