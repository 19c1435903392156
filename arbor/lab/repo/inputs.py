"""Decides which of the user's files outside git a command gets."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from posixpath import dirname
from typing import get_args

from arbor.config import Config
from arbor.guesses import file_kinds
from arbor.lab.repo.builds import find_builds
from arbor.lab.repo.git import Git
from arbor.lab.repo.links import links_below
from arbor.lab.repo.paths import (
    Patterns,
    folders_of,
    is_within,
    literal_patterns,
    name_in,
    without_slashes,
)
from arbor.lab.repo.pipeline import Pipeline
from arbor.lab.repo.placement import (
    MAX_MOUNTS,
    Placement,
    is_in_folders,
    place_with_links,
    place_with_mounts,
)
from arbor.lab.repo.policy import ARBOR_FOLDERS, SECRET_INPUTS, TOOL_CACHES, Policy
from arbor.tree import Sharing, Split

_LOGS = Patterns(file_kinds.logs())
_LEFTOVERS = Patterns(file_kinds.results())
# How much is copied for each run while it is not yet known which inputs are written to.
_MAX_COPIED_ENTRIES = 2000
_MAX_COPIED_BYTES = 256_000_000


class Inputs:
    """The user's files outside git that commands get, as `share` last chose them."""

    def __init__(
        self, git: Git, config: Config, policy: Policy, pipeline: Pipeline, mounts: bool
    ) -> None:
        """`mounts` says whether the sandbox can mount."""
        task = config.task
        self.policy = policy
        self._task = task
        self._mounts = mounts
        self._in_dvc = pipeline.data
        self._external = pipeline.external
        self._all_ignored, self._all_untracked = _ignored_and_untracked(git)
        self._all_builds = set(find_builds(policy.repo, self._all_ignored, policy.tracked))
        self._caches = _folders_inside(policy.repo, config.sandbox.writable)
        self._folders_in_git = {f"{folder}/" for folder in folders_of(policy.tracked)}
        self._links: dict[str, dict[str, Path]] = {}  # of each input that has been searched

        self._declared_outputs = [*pipeline.outputs, *task.required_outputs]
        for split in get_args(Split):
            self._declared_outputs += task.outputs(split)
        self._declared_outputs += self._matches(task.eval.keep)
        self.share(Sharing())

    def share(self, sharing: Sharing) -> None:
        """Choose the inputs, from what the baseline's runs have shown so far.

        Until that is settled, they are private copies as far as that is cheap, so that any write
        to them shows.
        """
        self.sharing = sharing
        self.policy.hide(sharing.hidden, sharing.labels)
        self.policy.dev_data = sharing.dev_data
        self.leftovers: list[str] = []  # ignored files that are named like results
        self.builds: list[str] = []  # ignored files that the user's own build has left
        self.untracked: list[str] = []  # files that are neither committed nor ignored
        self.added: list[str] = []  # files that would be inputs, had they been there at the start
        outputs = [*self._declared_outputs, *sharing.written]
        if self._task.data is None:
            outputs += self._matches(self._task.artifacts)
            data = self._guess_data(sharing, outputs)
            if sharing.inputs is not None:
                data = self._as_first_guessed(data, sharing.inputs)
        else:
            data = list(self._matches(self._task.data))

        self.data = data
        inputs = self._all_inputs(data, outputs)
        self.shared = sorted(name for name in inputs if not is_within(dirname(name), inputs))
        # The user's own runs keep changing these, and they are no input, though they may be shared.
        self.logs = {name.rstrip("/") for name in self.leftovers if name in _LOGS}
        if sharing.settled:
            self.copies = list(sharing.copied)
            self._not_copied = self.shared
        else:
            self.copies, self._not_copied = self._choose_copies()
        self.folders = self._expected_folders(outputs, inputs)
        written = file_kinds.written_again(literal_patterns(sharing.written))
        self.by_products = Patterns([*file_kinds.by_products(), *written])
        self._placements: dict[tuple[Split, bool, int], Placement] = {}
        self._follow_links()

    def placement(self, split: Split = "dev", scoring: bool = False) -> Placement:
        """Return how the inputs reach such a command, by default an agent's.

        Masked files may lie inside what is mounted.
        """
        key = (split, scoring, self.policy.revision)
        if key not in self._placements:
            self._placements[key] = self._place(split, scoring)
        return self._placements[key]

    def withheld(self, linked_folders: list[str]) -> list[str]:
        """Return what else lies in those folders, outside git, and is no input."""
        outside_git = [".git", ".arbor", ".dvc", *self._all_ignored, *self._all_untracked]
        in_folders = [name for name in outside_git if is_in_folders(name, linked_folders)]
        others = self.policy.without(in_folders, self.shared)
        return [name.rstrip("/") for name in others if "__pycache__" not in name]

    def _guess_data(self, sharing: Sharing, outputs: list[str]) -> list[str]:
        """Return the data of a task that names none, and note what it may leave out."""
        unwanted = Patterns([*ARBOR_FOLDERS, *TOOL_CACHES, *SECRET_INPUTS, *self._task.artifacts])
        not_data = without_slashes([*outputs, *self.policy.environments])

        def may_be_data(name: str) -> bool:
            if name in unwanted or name in self.policy.loose_notebooks or is_within(name, not_data):
                return False
            return not self.policy.is_masked(name)

        self.untracked = list(filter(may_be_data, self._all_untracked))
        data = []
        for name in filter(may_be_data, self._all_ignored):
            if is_within(name, self._in_dvc):
                is_shared = True
            elif name in self._all_builds and sharing.builds is not None:
                self.builds.append(name)
                is_shared = sharing.builds
            elif name in _LEFTOVERS:
                self.leftovers.append(name)
                is_shared = sharing.leftovers
            else:
                is_shared = True
            if is_shared:
                data.append(name)
        if sharing.untracked:
            data += self.untracked
        return data

    def _as_first_guessed(self, data: list[str], first: list[str]) -> list[str]:
        """Return the data that the study began with, and note what has been `added`."""
        known = without_slashes(first)
        around_known = folders_of(first)
        for name in data:
            is_known = is_within(name, known) or name.rstrip("/") in around_known
            if not is_known and name not in _LEFTOVERS:
                self.added.append(name)
        return [name for name in first if os.path.lexists(self.policy.repo / name)]

    def _all_inputs(self, data: list[str], outputs: list[str]) -> frozenset[str]:
        """Return the data and all else that a checkout lacks. One may lie inside another."""
        policy = self.policy
        names = [*data, *policy.environments, *policy.held_out(), *self._caches]
        names = [name for name in names if not is_within(name, policy.links)]
        names = [name for name in names if name not in policy.loose_notebooks]
        outside_git = self._outside_git(policy.without(names, outputs))
        return without_slashes([*outside_git, *policy.submodules])

    def _expected_folders(self, outputs: list[str], inputs: frozenset[str]) -> list[str]:
        """Return the folders that a script may count on, since they exist for the user."""
        parents = {dirname(name.rstrip("/")) for name in outputs}
        parents.update(map(dirname, [*self.leftovers, *self.builds]))
        existing = [name for name in parents if name and (self.policy.repo / name).is_dir()]
        return sorted(name for name in existing if not is_within(name, inputs))

    def _follow_links(self) -> None:
        """Sort the inputs' links into those that lead back to the code, and those that lead out."""
        repo = self.policy.repo
        shared = frozenset(self.shared)
        self._links_to_code: dict[str, str] = {}
        outward_links = {}  # one for each target
        for name in self.shared:
            if name not in self._links:
                self._links[name] = links_below(repo, name, self.policy.environments)
            for link, target in self._links[name].items():
                if not target.is_relative_to(repo):
                    outward_links[target] = repo / link
                    continue
                target_name = target.relative_to(repo).as_posix()
                if not is_within(target_name, shared):
                    self._links_to_code[link] = target_name
        # The paths through which the inputs reach outside the repository.
        self.outside = [*self._external, *(repo / name for name in self.policy.links)]
        self.outside += [repo / name for name in self.shared if (repo / name).is_symlink()]
        if len(outward_links) <= MAX_MOUNTS:
            self.outside += outward_links.values()

    def _choose_copies(self) -> tuple[list[str], list[str]]:
        """Return the files and empty folders to copy, and the rest. Outer ones come first."""
        entries_left = _MAX_COPIED_ENTRIES
        bytes_left = _MAX_COPIED_BYTES
        copies: list[str] = []
        not_copied = []
        queue = deque(self.shared)
        while queue:
            name = queue.popleft()
            if name in self.policy.loose_notebooks:
                continue
            if not self._may_copy(name):
                not_copied.append(name)
                continue
            path = self.policy.repo / name
            entries = self.policy.entries(f"{name}/")
            if 0 < len(entries) <= entries_left:
                entries_left -= len(entries)
                queue += (entry.rstrip("/") for entry in entries)
            elif path.is_dir() and not entries:
                copies.append(name)
            elif len(copies) < _MAX_COPIED_ENTRIES and _is_readable_file(path, bytes_left):
                bytes_left -= path.stat().st_size
                copies.append(name)
            else:
                not_copied.append(name)
        return copies, not_copied

    def _may_copy(self, name: str) -> bool:
        policy = self.policy
        never_copied = [*policy.environments, *policy.submodules, *self._caches, *self._in_dvc]
        if is_within(name, never_copied) or "node_modules" in name:
            return False
        return not policy.is_masked(name) and not (policy.repo / name).is_symlink()

    def _place(self, split: Split, scoring: bool) -> Placement:
        policy = self.policy
        masked = policy.masked(split, scoring)
        names = [name for name in self._not_copied if not policy.is_masked(name, split, scoring)]
        if self._mounts:
            return place_with_mounts(policy, names, masked, self._caches)
        return place_with_links(policy, names, masked, self._links_to_code)

    def _matches(self, globs: list[str]) -> Iterator[str]:
        repo = self.policy.repo
        for glob in globs:
            relative_glob = glob.removeprefix(f"{repo}/").removesuffix("/**").strip("/")
            for path in repo.glob(relative_glob):
                yield name_in(repo, path)

    def _outside_git(self, paths: Iterable[str]) -> Iterator[str]:
        """Yield the untracked paths. A folder that holds tracked files gives its other entries."""
        stack = list(paths)
        while stack:
            path = stack.pop()
            if path in self._folders_in_git:
                stack += self.policy.entries(path)
            elif path.rstrip("/") not in self.policy.tracked:
                yield path


def _ignored_and_untracked(git: Git) -> tuple[list[str], list[str]]:
    options = ["--porcelain", "--ignored=matching", "--no-renames", "--untracked-files=normal"]
    status = git.paths("status", *options)
    ignored = [line.removeprefix("!! ") for line in status if line.startswith("!! ")]
    untracked = [line.removeprefix("?? ") for line in status if line.startswith("?? ")]
    return ignored, untracked


def _folders_inside(repo: Path, names: list[str]) -> list[str]:
    """Return those of the folders that lie in the repository, by their paths from its top."""
    # Unlike pathlib, os.path leaves the name of an unknown user as it is.
    paths = [(repo / os.path.expanduser(name)).resolve() for name in names]  # noqa: PTH111
    return [f"{path.relative_to(repo)}/" for path in paths if repo in path.parents]


def _is_readable_file(path: Path, max_bytes: int) -> bool:
    return path.is_file() and os.access(path, os.R_OK) and path.stat().st_size <= max_bytes
