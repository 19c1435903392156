"""What Arbor asks of DVC. Each function runs in a process of its own, in the folder that it works on."""

from pathlib import Path
from typing import Any

from dvc.repo import Repo
from dvc.repo.experiments.collect import collect_rev
from dvc.utils.serialize import modify_yaml

from arbor.lab.repo.pipeline import lock_of

# `dvc exp run` and `dvc exp save` are never used: concurrent worktrees share their refs, and lose each other's edits.


def _open(cache: str, *, git: bool = False) -> Any:
    core = {
        "no_scm": not git,
        "analytics": False,
        "check_update": False,
        "autostage": False,
        "interactive": False,
    }
    # A write through a hard or symbolic link would corrupt the cache.
    return Repo(".", config={"core": core, "cache": {"dir": cache, "type": "reflink,copy"}})


def record(stage: str, entries: dict[str, Any]) -> None:
    """Writes the lock file of a stage whose commands have run, with the entries of the stages before it."""
    for (file, name), entry in zip(map(lock_of, entries), entries.values(), strict=True):
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        with modify_yaml(file) as lock:
            lock["schema"] = "2.0"
            lock.setdefault("stages", {})[name] = entry
    with _open(".dvc/cache") as repo:
        repo.commit(stage, force=True)


def store(pointers: list[str], cache: str) -> None:
    with _open(cache) as repo:
        for pointer in pointers:
            repo.commit(pointer, force=True, relink=False)


def restore(pointer: str, cache: str) -> None:
    with _open(cache) as repo:
        repo.checkout([pointer], force=True)


def row(commit: str, metrics_file: str, cache: str) -> Any:
    """A commit's metrics in the table of `dvc exp show`. The whole table would cost more with every node.

    Or the text of why DVC can't read the commit. It reads git's objects, so it follows no link.
    """
    with _open(cache, git=True) as repo:
        state = collect_rev(repo, commit)
    if state.error:
        return str(state.error.msg)
    return state.data.metrics.get(metrics_file, {}).get("data")


def apply(ref: str, cache: str) -> None:
    with _open(cache, git=True) as repo:
        repo.experiments.apply(
            ref, allow_missing=True
        )  # the data that it points to isn't needed here
