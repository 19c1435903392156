"""What an experiment tracker is given. Nothing held out has a field here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from arbor.config import Scalar
from arbor.curves import Curve


@dataclass(frozen=True)
class Group:
    """A study."""

    id: str
    name: str
    project: str  # the repository's name
    description: str  # in Markdown
    began: float  # Unix time
    latest: float  # that of its latest event
    folder: Path  # for a tracker that keeps its runs on this machine
    shown_folder: str  # the same, from the repository's top


@dataclass(frozen=True)
class Run:
    """One attempt at a node, once it has ended."""

    key: str  # the same whenever this run is sent
    began: float
    ended: float
    has_failed: bool
    commit: str | None
    settings: dict[str, Scalar]
    metrics: dict[str, float]
    curves: list[Curve]
    pictures: dict[str, bytes]  # by a file name
    # Only these may change later, as when a carried node is merged.
    name: str
    description: str  # in Markdown
    labels: dict[str, str]  # the node, its hypothesis, its verdict and the like


class Tracker(Protocol):
    """It is made from a `Group`, and is set up by its client's own variables."""

    title: str
    destination: str  # differs between two places that don't share their runs
    command: str  # that the user runs to see the runs, if they stay on this machine
    group_url: str  # known once a run has been sent, if there is one

    def send(self, run: Run) -> str:
        """Add the run, or bring what is there of it up to date. Return its URL, if it has one."""
