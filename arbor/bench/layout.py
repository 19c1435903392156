"""Says where a benchmark's files go in a project, and which of them agents may not read."""

from collections.abc import Iterable

from arbor.guesses.held_out import access_setting
from arbor.lab.repo.paths import literal_patterns
from arbor.tree.session import BENCH

FOLDER = BENCH
DATA = f"{FOLDER}/data"


def access_settings(data_names: Iterable[str]) -> dict[str, list[str]]:
    """Return the task's settings for the entries of DATA, whose names tell who may read them."""
    settings: dict[str, list[str]] = {"hidden": [], "labels": [], "answers": []}
    for name in sorted(data_names):
        setting = access_setting(name)
        if setting:
            settings[setting].append(pattern_for(f"{DATA}/{name}"))
    return settings


def outside_data(patterns: Iterable[str]) -> list[str]:
    """Return the patterns that name the user's own files, and not a benchmark's data."""
    return [pattern for pattern in patterns if DATA not in pattern]


def readme_and_gitignore(description: str, data_command: str) -> dict[str, str]:
    """Return the files that tell a reader of a clone what the benchmark is.

    `data_command` makes the benchmark's data, and is empty if it has none.
    """
    readme = f"# The benchmark\n\n{description}\n"
    if data_command:
        readme += (
            "\n`data/` is not in git. This makes it, or new data of the same kind:\n\n"
            f"    mkdir -p {DATA} && {data_command}\n"
        )
    return {f"{FOLDER}/README.md": readme, f"{FOLDER}/.gitignore": "/data/\n"}


def pattern_for(path: str) -> str:
    """Return a gitignore pattern that matches only this path of the project."""
    pattern = literal_patterns([path])[0]
    if "/" in path:
        # A slash in the middle anchors the pattern already.
        return pattern.removeprefix("/")
    return pattern
