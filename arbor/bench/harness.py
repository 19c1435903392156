"""Keeps a new harness on trial, as a commit on no branch and data outside git.

Only `adoption.adopt` puts it on the user's branch.
"""

import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from arbor.lab import Git


@dataclass(frozen=True)
class Harness:
    """A benchmark that was built without a model. Paths are relative to the project's folder."""

    title: str
    task: dict[str, Any]
    files: dict[str, str]
    commands: list[str]  # the user's own, whose scripts may not be committed yet
    # The text of each file in DATA, by name. It comes in pieces, since it may be large.
    data: dict[str, Iterable[str]] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def commit_on_trial(
    project: Path, files: Mapping[str, str], untracked: list[str], title: str
) -> str:
    """Return a commit, on no branch, that adds `files` and `untracked` to HEAD.

    `files` gives each path's text. The `untracked` paths are read from the checkout.
    """
    with tempfile.TemporaryDirectory() as scratch:
        git = Git(project, GIT_INDEX_FILE=f"{scratch}/index")
        git("read-tree", "HEAD")
        git("update-index", "--add", "--", *untracked)
        prefix = git("rev-parse", "--show-prefix")
        blobs = {}
        for name, text in files.items():
            blobs[prefix + name] = git("hash-object", "-w", "--stdin", stdin=text.encode())
        git.stage(blobs)
        head = git("rev-parse", "HEAD")
        return git.commit_index([head], title).commit
