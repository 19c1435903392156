"""Sees a job through on a Ray cluster: a seat, the journey there, the wait, and the way back."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from arbor.config import Config
from arbor.errors import ArborError, LabError
from arbor.lab.compute import ray
from arbor.lab.compute.processes import in_thread
from arbor.lab.compute.ray import RayCluster, WorkerLost, answer
from arbor.lab.evaluation.evaluator import JobTracker
from arbor.lab.ray import dvc_cache, project_copy
from arbor.lab.ray.delivery import Delivery
from arbor.lab.ray.errand import Errand, Report, Running
from arbor.lab.ray.files import FileChanged, Outbox, Store
from arbor.lab.ray.messages import Evaluation, Grant, Job
from arbor.lab.ray.placing import Place, Placer, Standard
from arbor.lab.repo import scaffold
from arbor.lab.repo.project import Project
from arbor.lab.sandbox.seal import Seal
from arbor.lab.work_folder import WorkFolder
from arbor.tree import digest
from arbor.tree.session import PASSING

T = TypeVar("T")
_TRIES_WHEN_LOST = 3
_LEAST_PROGRESS = 0.01  # of a job's work
_SECONDS_TO_END = 30

log = logging.getLogger(__name__)


async def _despite_losses(
    attempt: Callable[[], Awaitable[T]],
    progress: Callable[[], float] = lambda: 0,
    job: str = "A job",
) -> T:
    """Try again when a worker is lost. A try that has saved some of its work doesn't count."""
    losses = 0
    while True:
        before = progress()
        try:
            return await attempt()
        except (WorkerLost, FileChanged) as error:
            if progress() - before <= _LEAST_PROGRESS:
                losses += 1
            machine = error.machine if isinstance(error, WorkerLost) else ""
            where = f"on the Ray node {machine}" if machine else "on the Ray cluster"
            if losses == _TRIES_WHEN_LOST:
                problem = f"{job} was lost {losses} times"
                cure = "`arbor doctor` checks the cluster. Once it works, resume."
                cause = str(error).rstrip(".")
                raise LabError(
                    f"{problem}, last {where}: {cause}. {cure}",
                    public=f"{problem} on the Ray cluster.",
                ) from None
            log.warning("%s was lost %s, and is started again.", job, where)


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
        with suppress(ConnectionError):  # then they run on, for a resume to take up
            if home.name.startswith(PASSING):
                self._cluster.cancel_all()
            else:
                self._cluster.stop_workers()

    async def settle_standard(self) -> Standard:
        return await _despite_losses(self.placer.settle_standard)

    def new_outbox(self) -> Outbox:
        return Outbox(self._digests)

    async def run(self, errand: Errand[Report]) -> tuple[Report, str]:
        """Run a job, or take up the one of its name that ran on. Return its report and machine."""
        return await _despite_losses(partial(self._try, errand), errand.progress, errand.describe())

    async def _try(self, errand: Errand[Report]) -> tuple[Report, str]:
        running = await self._find(errand.name) or await self._start(errand)
        try:
            errand.tracker.on_submitted(f"{running.machine}/{running.name}")
            report = await _follow(running, errand)
            with self._work.scratch() as scratch:
                await errand.collect(running, report, Store(scratch / "files", scratch / "drafts"))
        except WorkerLost as error:
            error.machine = running.machine_name
            self.placer.forget(running.machine)
            raise
        finally:  # this also ends a job that is cancelled
            with suppress(WorkerLost, ArborError, TimeoutError):
                forgetting = answer(running.worker.forget.remote(running.name))
                await asyncio.wait_for(forgetting, _SECONDS_TO_END)
        return report, running.machine

    async def _find(self, name: str) -> Running | None:
        """Return the job of this name that an earlier process has started, if there is one."""
        for machine, worker in list(self._earlier_workers.items()):
            try:
                names = await answer(worker.job_names.remote())
            except WorkerLost:
                names = []
            if name in names:
                return Running(name, machine, self._cluster.machine(machine).name, worker)
            if not names:
                self._earlier_workers.pop(machine, None)
        return None

    async def _start(self, errand: Errand[Report]) -> Running:
        job = await in_thread(self._job, errand)
        while True:
            place = await self.placer.place(
                isinstance(job.work, Evaluation), errand.tracker.on_queued
            )
            has_started = False
            try:
                with ray.renewing(place.seat):
                    has_started = await self._start_at(place, job, errand.outbox, errand.tracker)
            except WorkerLost as error:
                error.machine = place.machine.name
                self.placer.forget(place.machine.id)
                raise
            finally:
                if not has_started:
                    place.worker.forget.remote(job.name)  # it may have had the call all the same
                    ray.end(place.seat)
            if has_started:
                return Running(job.name, place.machine.id, place.machine.name, place.worker)

    def _job(self, errand: Errand[Report]) -> Job:
        project = self._project
        pointer = project.git.content(errand.commit, scaffold.ARTIFACTS) or b""
        hashes = dvc_cache.hashes_in(pointer)
        artifacts = dvc_cache.offer(project.pipeline.cache, hashes, errand.outbox)
        return Job(errand.name, errand.commit, errand.work(), artifacts)

    async def _start_at(self, place: Place, job: Job, outbox: Outbox, tracker: JobTracker) -> bool:
        """Start the job. Return False if the machine has turned out to be unfit."""
        since = time.monotonic()
        if isinstance(job.work, Evaluation):  # it also tells of a change outside the repository
            self._survey = job.work.request.inputs
        async with self._listing_data:
            data = await in_thread(project_copy.data_of, self._project, self._seal, outbox)
        version = await in_thread(lambda: digest(ascii((data, self._survey)).encode()))
        delivery = Delivery(self._project, self._work, place.worker, place.machine.name, outbox)
        async with self._delivering[place.machine.id]:
            if problem := await delivery.send_project(self._base, data, version):
                self.placer.refuse(place.machine, problem)
                return False
            await delivery.send_job(job)
        tracker.on_queued(time.monotonic() - since)
        grant = Grant(place.variables, list(self._cluster.addresses))
        await answer(place.worker.start.remote(job, place.seat, grant))
        return True


async def _follow(running: Running, errand: Errand[Report]) -> Report:
    """Wait for a job's end, and keep a copy of its log meanwhile."""
    errand.log.parent.mkdir(parents=True, exist_ok=True)
    with errand.log.open("wb", buffering=0) as copy:
        while True:
            polling = answer(running.worker.poll.remote(running.name, copy.tell()))
            news: tuple[bytes, Report | None] = await polling
            printed, report = news
            if report:
                return report
            copy.write(printed)
            await errand.look_in(running)
