"""Reads many of git's objects through one `git cat-file`, in place of a process for each."""

import os
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from arbor.lab.repo.git_process import gitpython, start_git

if TYPE_CHECKING:
    from git.cmd import Git as GitPython

# A name that starts from a full hash always means the same object, while a ref may move.
# Its path is printable ASCII, since a request is one line of text.
_IMMUTABLE_NAME = re.compile(r"[0-9a-f]{40}(\^\{(commit|tree)\}|:[ -~]+)?")
_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"  # every repository has it
# Reads come in bursts. The process ends by itself after this long, so nobody has to close it.
_LIFETIME_SECONDS = 2.0


class ReaderUnavailable(Exception):
    """The shared process has no answer that can be trusted, so git must be asked afresh."""


@dataclass(frozen=True)
class GitObject:
    """A blob, a tree, a commit or a tag."""

    hash: str
    kind: str
    content: bytes


class ObjectReader:
    """GitPython's persistent `git cat-file --batch`, for any number of threads."""

    def __init__(self, folder: Path, env: Mapping[str, str]) -> None:
        self._folder = folder
        self._env = env
        self._lock = threading.Lock()
        self._runner: GitPython | None = None

    def read(self, name: str) -> GitObject | None:
        """Return the object, or None if there is none. Raise `ReaderUnavailable` if in doubt."""
        if not _IMMUTABLE_NAME.fullmatch(name):
            raise ReaderUnavailable
        with self._lock:
            runner = self._runner or self._start()
            try:
                return _request(runner, name)
            except BaseException:
                self._stop()  # half an answer may be left in the pipe
                raise

    def _start(self) -> "GitPython":
        runner = gitpython(self._folder)
        # GitPython would start it without Arbor's settings, and within reach of Ctrl-C.
        runner.cat_file_all = start_git(self._folder, ["cat-file", "--batch"], self._env)
        os.set_blocking(runner.cat_file_all.stderr.fileno(), False)
        timer = threading.Timer(_LIFETIME_SECONDS, self._expire)
        timer.daemon = True  # if Arbor ends first, git sees the end of its input and exits
        timer.start()
        self._runner = runner
        return runner

    def _expire(self) -> None:
        with self._lock:
            self._stop()

    def _stop(self) -> None:
        if self._runner:
            self._runner.clear_cache()
        self._runner = None


def _request(runner: "GitPython", name: str) -> GitObject | None:
    git_object = _try_request(runner, name)
    # GitPython raises the same error for a missing object as for a process that has died.
    if git_object is None and _try_request(runner, _EMPTY_TREE) is None:
        raise ReaderUnavailable
    # GitPython never reads git's warnings, and a full pipe would block git for ever.
    assert runner.cat_file_all
    runner.cat_file_all.stderr.read()
    return git_object


def _try_request(runner: "GitPython", name: str) -> GitObject | None:
    try:
        object_hash, kind, size, content = runner.get_object_data(name)
    except (ValueError, BrokenPipeError):
        return None
    if len(content) != size:
        raise ReaderUnavailable
    return GitObject(os.fsdecode(object_hash), os.fsdecode(kind), content)
