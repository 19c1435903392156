"""Tells a commit that only draws another seed, whose gain could only be luck."""

from collections.abc import Iterable

from arbor.guesses.seeds import changes_only_seeds
from arbor.lab.repo.git import Git

ONLY_A_SEED = "it changes nothing but a seed, so any gain would be luck"


def only_changes_seeds(git: Git, before: str, after: str, paths: Iterable[str]) -> bool:
    """Return whether these paths, which are all that differ, differ only in their seeds."""

    def versions(path: str) -> tuple[str, str, str]:
        return path, git.read(before, path) or "", git.read(after, path) or ""

    return changes_only_seeds(map(versions, paths))
