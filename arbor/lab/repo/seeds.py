"""Tells a commit that only draws another seed, whose gain could only be luck."""

import os
from collections.abc import Iterable

from arbor.guesses.seeds import changes_only_seeds
from arbor.lab.repo.git import Git
from arbor.lab.repo.notebook_file import code_in

ONLY_A_SEED = "it changes nothing but a seed, so any gain would be luck"


def only_changes_seeds(git: Git, before: str, after: str, paths: Iterable[str]) -> bool:
    """Return whether these paths, which are all that differ, differ only in their seeds."""

    def code(commit: str, path: str) -> str:
        return os.fsdecode(code_in(path, git.content(commit, path) or b""))

    def versions(path: str) -> tuple[str, str, str]:
        return path, code(before, path), code(after, path)

    return changes_only_seeds(map(versions, paths))
