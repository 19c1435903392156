"""The seam between a study and DVC's experiments."""

from typing import Protocol

from arbor.errors import LabError
from arbor.lab.repo.git import Git

Row = dict[str, float | bool]  # a commit's metrics, by name


class UnreadableCommit(LabError):
    """DVC can't read a commit, as when its `dvc.yaml` is broken."""


class ExperimentStore(Protocol):
    def record(self, name: str, commit: str, branch: str) -> None:
        """Make a commit a named experiment, and point a branch at it."""

    async def read(self, commit: str) -> Row:
        """Return the commit's row in the table of experiments. Raise `UnreadableCommit`."""

    async def promote(self, name: str, commit: str, branch: str, previous: str) -> None:
        """Move a branch from `previous` to an experiment's very commit, or raise and leave it.

        If the branch is there already, nothing happens.
        """


def experiment_ref(base: str, name: str) -> str:
    """Return an experiment's ref. All hang from the user's HEAD, so `dvc exp show` lists them."""
    return f"refs/exps/{base[:2]}/{base[2:]}/{name}"


def keeping_ref(run: str, commit: str = "") -> str:
    """Return the ref that keeps a commit which the journal names from `git gc`."""
    return f"refs/arbor/{run}/{commit}"


def check_can_move(git: Git, branch: str, previous: str) -> None:
    """Raise `LabError` unless the branch is as Arbor left it."""
    if git.resolve(f"refs/heads/{branch}") != previous:
        raise LabError(
            f"{branch} was moved by hand. Put it back: git branch -f {branch} {previous}"
        )
    if place := git.checked_out_at(branch):
        raise LabError(
            f"{branch} is checked out in {place}. Run `git switch --detach` there, and resume."
        )
