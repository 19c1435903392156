"""What Arbor asks of DVC. Each function runs in a process of its own, in its working folder.

`dvc exp run` and `dvc exp save` are never used: concurrent worktrees share their refs, and lose
each other's edits.
"""

from pathlib import Path
from typing import Any

from dvc.repo import Repo
from dvc.repo.experiments.collect import collect_rev
from dvc.utils.serialize import modify_yaml

from arbor.lab.repo.pipeline import lock_of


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
    """Write the lock file of a stage whose commands have run, and the entries of earlier stages."""
    for address, entry in entries.items():
        file, name = lock_of(address)
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        with modify_yaml(file) as lock:
            lock["schema"] = "2.0"
            lock.setdefault("stages", {})[name] = entry
    with _open(".dvc/cache") as repo:
        repo.commit(stage, force=True)


def store(pointers: list[str], cache: str) -> None:
    """Put the files that some `.dvc` files point to into the cache."""
    with _open(cache) as repo:
        for pointer in pointers:
            repo.commit(pointer, force=True, relink=False)


def restore(pointer: str, cache: str) -> None:
    """Take the files that a `.dvc` file points to out of the cache."""
    with _open(cache) as repo:
        repo.checkout([pointer], force=True)


def row(commit: str, metrics_file: str, cache: str) -> Any:
    """Return a commit's metrics as in `dvc exp show`, or the text of why DVC can't read it.

    The whole table would cost more with every node. This reads git's objects, so follows no link.
    """
    with _open(cache, git=True) as repo:
        state = collect_rev(repo, commit)
    if state.error:
        return str(state.error.msg)
    return state.data.metrics.get(metrics_file, {}).get("data")


def apply(ref: str, cache: str) -> None:
    """Run `dvc exp apply`, without the data that the experiment points to."""
    with _open(cache, git=True) as repo:
        repo.experiments.apply(ref, allow_missing=True)
