"""What the dispatcher needs to know of a job, be it an evaluation or an executor's command."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from arbor.lab.compute.processes import in_thread
from arbor.lab.compute.ray import Actor, answer
from arbor.lab.evaluation.evaluator import JobTracker
from arbor.lab.ray.files import Listing, Outbox, Store, batches, sizes_in
from arbor.lab.ray.messages import Command, Evaluation

Report = TypeVar("Report")


@dataclass(frozen=True)
class Running:
    """A job that a worker has."""

    name: str
    machine: str  # its id
    machine_name: str
    worker: Actor

    async def fetch(self, store: Store, *listings: Listing) -> None:
        """Bring home those of the files that it has offered, and that the store lacks."""
        sizes = sizes_in(*listings)
        for pieces in batches({digest: sizes[digest] for digest in store.missing(sizes)}):
            contents = await answer(self.worker.read.remote(self.name, pieces))
            await in_thread(store.write, pieces, contents)


@dataclass
class Errand(ABC, Generic[Report]):
    name: str  # the same work has the same name, so a resumed study finds it
    commit: str
    outbox: Outbox  # has the files that its work names
    log: Path
    tracker: JobTracker

    @abstractmethod
    def work(self) -> Evaluation | Command:
        """Return what the next try is to do."""

    @abstractmethod
    async def collect(self, running: Running, report: Report, store: Store) -> None:
        """Take what the finished job has left. `store` is for the files on their way."""

    def describe(self) -> str:
        """Return what to call it at the start of a sentence."""
        return "A job"

    async def look_in(self, running: Running) -> None:
        """Do what is due while the job runs. This is called every few seconds."""

    def progress(self) -> float:
        """Return the share of the work that a later try would not have to do again."""
        return 0
