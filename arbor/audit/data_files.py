"""Lists a project's data files, and pairs each held-out one with its counterpart for dev."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePosixPath

from arbor.audit.prober import is_code
from arbor.guesses.commands import words
from arbor.guesses.held_out import dev_counterparts
from arbor.lab.repo.paths import PROSE, is_within
from arbor.lab.repo.project import Project

_MAX_FILES_OUTSIDE_GIT = 5000
_MAX_FILE_BYTES = 50_000_000


class DataFiles:
    """The files that are neither code nor prose, in git or shared with the evaluation."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._repo = project.policy.repo
        names = {*project.policy.tracked, *islice(self._outside_git(), _MAX_FILES_OUTSIDE_GIT)}
        self.names = sorted(name for name in names if not is_code(name) and name not in PROSE)
        # For each held-out file, the one that dev has in its place.
        pairs = self._pair_by_names() | self._pair_by_commands()
        self.dev_counterparts = {name: pairs[name] for name in pairs if self._is_held_out(name)}

    def _is_held_out(self, name: str) -> bool:
        """Return whether the task or the baseline's runs say so. A name alone says nothing."""
        project = self._project
        return project.policy.is_masked(name) or is_within(name, project.inputs.sharing.exposed)

    def _outside_git(self) -> Iterator[str]:
        for name in self._project.inputs.shared:
            if is_within(name, self._project.policy.environments):
                continue
            if (self._repo / name).is_file():
                yield name
            for folder, _folders, files in os.walk(self._repo / name):
                for file in files:
                    yield os.path.relpath(f"{folder}/{file}", self._repo)

    def _pair_by_names(self) -> dict[str, str]:
        known = set(self.names)
        by_file_name = {PurePosixPath(name).name: name for name in self.names}
        pairs = {}
        for name in self.names:
            dev_paths = dev_counterparts(name)
            candidates = [path for path in dev_paths if path in known]
            for path in dev_paths:  # it may also be in another folder
                file_name = PurePosixPath(path).name
                if file_name in by_file_name and file_name not in name:
                    candidates.append(by_file_name[file_name])
            if candidates:
                pairs[name] = candidates[0]
        return pairs

    def _pair_by_commands(self) -> dict[str, str]:
        """Pair the files that the test command and the dev command name in the same place."""
        task = self._project.task
        known = set(self.names)
        folder = task.folder or "."
        test_words = words(str(task.eval.test))
        dev_words = words(str(task.eval.dev))
        pairs = {}
        for test_word, dev_word in zip(test_words, dev_words, strict=False):
            test_path = os.path.normpath(f"{folder}/{test_word}")
            dev_path = os.path.normpath(f"{folder}/{dev_word}")
            if test_path != dev_path and test_path in known and dev_path in known:
                pairs[test_path] = dev_path
        return pairs

    def content(self, name: str) -> bytes:
        """Return a file's content, which is empty if it is unreadable or too large."""
        path = self._repo / name
        if os.access(path, os.R_OK) and path.is_file() and path.stat().st_size <= _MAX_FILE_BYTES:
            return path.read_bytes()
        return b""

    def text(self, name: str) -> bytes:
        """Return what `content` does, but nothing for a binary file."""
        content = self.content(name)
        return b"" if b"\0" in content else content

    def has_copy_for_dev(self) -> bool:
        """Return whether some held-out file is the same as its counterpart for dev."""
        for name, counterpart in self.dev_counterparts.items():
            content = self.content(name)
            if content and content == self.content(counterpart):
                return True
        return False
