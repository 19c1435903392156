"""Sees a job through on a Ray cluster: a seat, the journey there, the wait, and the way back."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from arbor.config import Config
from arbor.errors import ArborError, LabError
from arbor.lab.compute import ray
from arbor.lab.compute.processes import in_thread
from arbor.lab.compute.ray import Actor, RayCluster, WorkerLost, answer
from arbor.lab.evaluation.evaluator import JobTracker, Request
from arbor.lab.ray import dvc_cache, project_copy
from arbor.lab.ray.delivery import Delivery
from arbor.lab.ray.files import FileChanged, Listing, Outbox, Store, batches, sizes_in
from arbor.lab.ray.messages import Command, Commanded, Evaluated, Grant, Job
from arbor.lab.ray.placing import Place, Placer, Standard
from arbor.lab.repo import scaffold
from arbor.lab.repo.project import Project
from arbor.lab.sandbox.seal import Seal
from arbor.lab.work_folder import WorkFolder
from arbor.tree import digest
from arbor.tree.session import PASSING

T = TypeVar("T")
_TRIES_WHEN_LOST = 3
_SECONDS_TO_END = 30

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Returned:
    """A finished job, with the files that were fetched for it."""

    report: Evaluated | Commanded
    store: Store
    machine: str  # its id


async def _despite_losses(attempt: Callable[[], Awaitable[T]]) -> T:
    losses = 0
    while True:
        try:
            return await attempt()
        except (WorkerLost, FileChanged) as error:
            losses += 1
            if losses == _TRIES_WHEN_LOST:
                problem = f"A job on the Ray cluster was lost {losses} times"
                cure = "`arbor doctor` checks the cluster. Once it works, resume."
                cause = str(error).rstrip(".")
                raise LabError(f"{problem}: {cause}. {cure}", public=f"{problem}.") from None
            log.warning("A job on the Ray cluster was lost, and is started again.")


class Dispatcher:
    def __init__(
        self, config: Config, project: Project, seal: Seal, cluster: RayCluster, work: WorkFolder
    ) -> None:
        self._project = project
        self._seal = seal
        self._cluster = cluster
        self._work = work
        self._base = project_copy.base_of(project)
        cluster.connect()
        seal.boundaries.deny(cluster.private_paths())
        seal.boundaries.closed_hosts = cluster.addresses
        terms = project_copy.terms_for(config, seal)
        self.placer = Placer(cluster, terms, work.path / "workers.json")
        self._digests: dict[tuple[int, ...], str] = {}
        self._listing_data = asyncio.Lock()  # so that jobs don't all read the data at once
        self._delivering: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._earlier_workers = cluster.take_up_workers(self.placer.version)
        self._survey: str | None = None  # the latest that a request has named

    def close(self, home: Path) -> None:
        """End the jobs. The workers keep their folders only for a study that can be resumed."""
        if home.name.startswith(PASSING):
            self._cluster.cancel_all()
        else:
            self._cluster.stop_workers()

    async def settle_standard(self) -> Standard:
        return await _despite_losses(self.placer.settle_standard)

    def new_outbox(self) -> Outbox:
        return Outbox(self._digests)

    @asynccontextmanager
    async def run(
        self,
        name: str,
        commit: str,
        work: Request | Command,
        outbox: Outbox,
        log_file: Path,
        tracker: JobTracker,
        wanted: Callable[[Evaluated | Commanded], list[Listing]],
    ) -> AsyncIterator[Returned]:
        """Run a job, or take up the one of this name that ran on. A lost one is run again.

        `outbox` has a command's files. `wanted` picks the files to fetch, which last for the block.
        """
        pointer = self._project.git.content(commit, scaffold.ARTIFACTS) or b""
        cache = self._project.pipeline.cache
        job = Job(name, commit, work, await in_thread(dvc_cache.offer, cache, [pointer], outbox))
        with self._work.scratch() as scratch:
            store = Store(scratch / "files", scratch / "drafts")
            attempt = partial(self._try, job, outbox, log_file, tracker, wanted, store)
            yield await _despite_losses(attempt)

    async def _try(
        self,
        job: Job,
        outbox: Outbox,
        log_file: Path,
        tracker: JobTracker,
        wanted: Callable[[Evaluated | Commanded], list[Listing]],
        store: Store,
    ) -> Returned:
        machine, worker = await self._find(job.name) or await self._start(job, outbox, tracker)
        try:
            tracker.on_submitted(f"{machine}/{job.name}")
            report = await self._follow(worker, job.name, log_file)
            for pieces in batches(sizes_in(*wanted(report))):
                contents = await answer(worker.read.remote(job.name, pieces))
                await in_thread(store.write, pieces, contents)
        except WorkerLost:
            self.placer.forget(machine)
            raise
        finally:
            await self._forget(worker, job.name)
        return Returned(report, store, machine)

    async def _find(self, name: str) -> tuple[str, Actor] | None:
        """Return the machine and the worker that have a job from an earlier process."""
        for machine, worker in list(self._earlier_workers.items()):
            try:
                names = await answer(worker.job_names.remote())
            except WorkerLost:
                names = []
            if name in names:
                return machine, worker
            if not names:
                self._earlier_workers.pop(machine, None)
        return None

    async def _start(self, job: Job, outbox: Outbox, tracker: JobTracker) -> tuple[str, Actor]:
        while True:
            place = await self.placer.place(isinstance(job.work, Request), tracker.on_queued)
            has_started = False
            try:
                with ray.renewing(place.seat):
                    has_started = await self._start_at(place, job, outbox, tracker)
            except WorkerLost:
                self.placer.forget(place.machine.id)
                raise
            finally:
                if not has_started:
                    place.worker.forget.remote(job.name)  # it may have had the call all the same
                    ray.end(place.seat)
            if has_started:
                return place.machine.id, place.worker

    async def _start_at(self, place: Place, job: Job, outbox: Outbox, tracker: JobTracker) -> bool:
        """Start the job. Return False if the machine has turned out to be unfit."""
        clock = asyncio.get_running_loop().time
        since = clock()
        sharing = self._project.inputs.sharing
        if isinstance(job.work, Request):  # it also tells of a change outside the repository
            self._survey = job.work.inputs
        async with self._listing_data:
            data = await in_thread(project_copy.data_of, self._project, self._seal, sharing, outbox)
        version = await in_thread(lambda: digest(ascii((data, self._survey)).encode()))
        delivery = Delivery(self._project, self._work, place.worker, place.machine.name, outbox)
        async with self._delivering[place.machine.id]:
            if problem := await delivery.send_project(self._base, data, version):
                self.placer.refuse(place.machine, problem)
                return False
            await delivery.send_job(job)
        tracker.on_queued(clock() - since)
        grant = Grant(place.variables, list(self._cluster.addresses))
        await answer(place.worker.start.remote(job, place.seat, grant))
        return True

    async def _follow(self, worker: Actor, name: str, log_file: Path) -> Evaluated | Commanded:
        """Wait for a job's end, and keep a copy of its log meanwhile."""
        log_file.parent.mkdir(parents=True, exist_ok=True)
        with log_file.open("wb", buffering=0) as copy:
            while True:
                printed, report = await answer(worker.poll.remote(name, copy.tell()))
                if report:
                    assert isinstance(report, Evaluated | Commanded)
                    return report
                copy.write(printed)

    async def _forget(self, worker: Actor, name: str) -> None:
        """End a job if it still runs, and have its worker drop what it left."""
        with suppress(WorkerLost, ArborError, TimeoutError):
            await asyncio.wait_for(answer(worker.forget.remote(name)), _SECONDS_TO_END)
