"""The Ray actor that keeps one study's project on one machine, and runs its jobs there."""

import asyncio
import os
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import ray
from ray._private.authentication.authentication_utils import is_token_auth_enabled

from arbor.errors import ArborError, UsageError, explained
from arbor.lab.checkouts.selftest import check_seal
from arbor.lab.compute.machines import Machines
from arbor.lab.compute.processes import in_thread
from arbor.lab.compute.ray import (
    Actor,
    WorkerLost,
    addresses_of,
    end,
    private_paths_of_this_machine,
    renewing,
    worker_folder,
)
from arbor.lab.lab import Lab
from arbor.lab.ray import dvc_cache
from arbor.lab.ray.files import Piece, Store
from arbor.lab.ray.messages import (
    Base,
    Commanded,
    Data,
    Evaluated,
    Fitness,
    Grant,
    Job,
    Saved,
    Terms,
)
from arbor.lab.ray_worker import closing_off, fitness
from arbor.lab.ray_worker.jobs import CommandJob, EvaluationJob, work_for
from arbor.lab.ray_worker.mirror import Mirror
from arbor.lab.repo.digests import digests
from arbor.tree import ROOT, SESSIONS, RunFiles

_LONGEST_POLL = 2  # seconds
_MOST_PRINTED = 1_000_000  # bytes of a log in one answer
_JOBS_REMEMBERED = 32
_IDLE_LIFE = 48 * 3600  # seconds for which results wait for a study that was killed


class _WorkersLab(Lab):
    """A lab whose commands all run here."""

    def _make_machines(self, study_id: str) -> Machines:
        return Machines(self.config, study_id, is_worker=True)


@dataclass(frozen=True)
class _Running:
    work: EvaluationJob | CommandJob
    task: asyncio.Task[Evaluated | Commanded | ArborError]


class Worker:
    """Ray calls its methods on one event loop, several at a time."""

    def __init__(self, name: str) -> None:
        """`name` is that of its folder, and marks its processes."""
        self._name = name
        self._context = ray.get_runtime_context()
        self._head_addresses = addresses_of(self._context.gcs_address)
        self._terms: Terms | None = None
        self._copy: Mirror | None = None
        self._lab: Lab | None = None
        self._version_of_data: str | None = None
        self._jobs: dict[str, _Running] = {}
        self._recent_nodes: deque[str] = deque(maxlen=_JOBS_REMEMBERED)
        self._used_at = time.monotonic()
        self._expiry: asyncio.Task[None] | None = None

    async def admit(self, terms: Terms) -> Fitness:
        """Take the study's settings, and say whether this machine can keep to them."""
        os.environ.update(terms.variables)
        self._expiry = self._expiry or asyncio.create_task(self._expire())
        report = await in_thread(
            fitness.examine, terms.config, worker_folder(), is_token_auth_enabled()
        )
        self._terms = None if report.problem else terms
        return report

    @property
    def _mirror(self) -> Mirror:
        if not self._terms:  # it has taken the place of one that was lost
            raise WorkerLost("its worker has been started anew")
        self._copy = self._copy or Mirror(worker_folder(), self._name)
        return self._copy

    def _store(self, is_data: bool) -> Store:
        return self._mirror.data if is_data else self._mirror.files

    async def version_of_data(self) -> str | None:
        return self._version_of_data

    async def missing_objects(self, objects: list[str]) -> list[str]:
        return await in_thread(self._mirror.missing_objects, objects)

    async def add_pack(self, digest: str) -> None:
        await in_thread(self._mirror.add_pack, digest)

    async def missing_files(self, digests: list[str], is_data: bool) -> list[str]:
        return await in_thread(self._store(is_data).missing, digests)

    async def write(self, pieces: list[Piece], contents: list[bytes], is_data: bool) -> None:
        await in_thread(self._store(is_data).write, pieces, contents)

    async def furnish(self, base: Base, data: Data, outside: dict[str, str], version: str) -> str:
        """Make the copy of the project from what was sent. Return why it can't serve, if so."""
        try:
            await in_thread(self._furnish, base, data, outside)
        except UsageError as error:
            return str(error).rstrip(".")
        self._version_of_data = version
        return ""

    def _furnish(self, base: Base, data: Data, outside: dict[str, str]) -> None:
        repo = self._lab.project.repo if self._lab else self._mirror.check_out(base)
        self._mirror.lay_out(repo, data.listing)
        here = digests(repo, outside)
        for name, digest in outside.items():
            if here.get(name) != digest:
                raise UsageError(
                    f"{name} is missing there, or differs. Arbor doesn't send what lies outside "
                    "the repository, so copy it to the same path"
                )
        lab = self._lab = self._lab or self._open_lab(repo, base)
        lab.project.policy.rescan()
        lab.project.inputs.share(data.sharing)
        lab.project.inputs.folders = data.folders
        closing_off.close_originals(lab, data.originals, worker_folder())
        check_seal(lab.project, lab.seal, lab.worktrees.home, lab.work.path)

    def _open_lab(self, repo: Path, base: Base) -> Lab:
        assert self._terms
        home = repo / SESSIONS / "worker"
        home.mkdir(exist_ok=True)
        lab = _WorkersLab(
            self._terms.config,
            repo,
            base.commit,
            base.private_files,
            home,
            self._name,
            RunFiles(home / "evals"),
            base.protected,
        )
        session_folder = Path(self._context.get_temp_dir(), self._context.get_session_name())
        lab.seal.boundaries.deny([session_folder, *private_paths_of_this_machine()])
        closing_off.close_store(lab, worker_folder())
        return lab

    async def start(self, job: Job, seat: Actor, grant: Grant) -> None:
        """Start a job, which ends its seat when it is done."""
        lab = self._lab
        if not lab:
            raise WorkerLost("its worker has been started anew")
        work = work_for(job, lab, self._mirror.files)
        for name, running in list(self._jobs.items()):
            if running.work.place == work.place:  # a killed study has left it, and moved on
                await self.forget(name)
        lab.seal.boundaries.closed_hosts = [*grant.closed_hosts, *self._head_addresses]
        task = asyncio.create_task(self._run(lab, job, work, seat, grant))
        task.add_done_callback(lambda _: self._release(seat))
        self._jobs[job.name] = _Running(work, task)
        self._recent_nodes.append(work.node)

    async def _run(
        self, lab: Lab, job: Job, work: EvaluationJob | CommandJob, seat: Actor, grant: Grant
    ) -> Evaluated | Commanded | ArborError:
        try:
            with renewing(seat), lab.machines.slots.granted(grant.variables):
                await in_thread(work.clear)
                await in_thread(lab.work.forget_trainings, self._nodes_in_use())
                cache = lab.project.pipeline.cache
                await in_thread(dvc_cache.add, cache, job.artifacts, self._mirror.files)
                return await work.run()
        except Exception as error:  # noqa: BLE001 - the study hears of it at its next poll
            return explained(error)

    def _nodes_in_use(self) -> set[str]:
        """Return the nodes whose trainings are kept. Any other's would be done again."""
        at_work = [running.work.node for running in self._jobs.values()]
        return {ROOT, *at_work, *self._recent_nodes}

    def _release(self, seat: Actor) -> None:
        self._used_at = time.monotonic()
        end(seat)

    async def job_names(self) -> list[str]:
        return list(self._jobs)

    async def poll(self, name: str, offset: int) -> tuple[bytes, Evaluated | Commanded | None]:
        """Wait a moment for a job's end. Return its log from `offset`, and its report if any."""
        running = self._job(name)
        await asyncio.wait([running.task], timeout=_LONGEST_POLL)
        if running.task.cancelled():
            raise WorkerLost("it was cancelled")
        if running.task.done():
            outcome = running.task.result()
            if isinstance(outcome, ArborError):
                raise outcome
            return b"", outcome
        with suppress(FileNotFoundError), running.work.log.open("rb") as log:
            log.seek(offset)
            return log.read(_MOST_PRINTED), None
        return b"", None

    async def saved(self, name: str) -> Saved | None:
        work = self._job(name).work
        assert isinstance(work, EvaluationJob)
        return await in_thread(work.saved)

    async def read(self, name: str, pieces: list[Piece]) -> list[bytes]:
        return await in_thread(self._job(name).work.outbox.read, pieces)

    def _job(self, name: str) -> _Running:
        if name not in self._jobs:
            raise WorkerLost("it was cancelled")
        return self._jobs[name]

    async def forget(self, name: str) -> None:
        """End a job if it still runs, and remove its files."""
        running = self._jobs.get(name)
        if not running:
            return
        running.task.cancel()
        await asyncio.wait([running.task])
        await in_thread(running.work.clear)
        if self._jobs.get(name) is running:
            del self._jobs[name]

    async def stop(self) -> None:
        """End every job and process. The actor is to be ended next."""
        for name in list(self._jobs):
            await self.forget(name)
        if self._lab:
            await in_thread(self._lab.close)

    async def _expire(self) -> None:
        """End this actor once no study has had a use for it for long."""
        while True:
            await asyncio.sleep(_IDLE_LIFE / 10)
            is_busy = any(not running.task.done() for running in self._jobs.values())
            if not is_busy and time.monotonic() - self._used_at > _IDLE_LIFE:
                await self.stop()
                end(self._context.current_actor)
