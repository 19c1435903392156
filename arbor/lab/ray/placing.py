"""Asks Ray for seats, and turns down those on machines whose scores couldn't be trusted.

Scores are compared only if they come from the same Python packages, and timings only if they come
from the same machine. The first worker sets that `Standard`. It is part of the survey of the
inputs, so when its last machine has gone and another sets it anew, earlier runs are taken again.
"""

import asyncio
import json
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from arbor.errors import UsageError
from arbor.lab.compute import ray
from arbor.lab.compute.ray import Actor, Machine, RayCluster, SeatRequest, WorkerLost
from arbor.lab.compute.ray_seat import code_digest
from arbor.lab.ray.messages import Fitness, Terms
from arbor.text import one_line
from arbor.tree import digest

_SECONDS_BETWEEN_LOOKS = 2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Standard:
    """What a worker must be like for its scores to be compared with the study's."""

    packages: list[str] | None = None
    is_timed: bool = False
    timed_on: str | None = None  # a machine's id


@dataclass(frozen=True)
class Place:
    """A seat, and the worker of its machine."""

    seat: Actor
    machine: Machine
    worker: Actor
    variables: dict[str, str]


def why_other_code(theirs: str | None, ours: str | None) -> str:
    """Return why a machine's Arbor doesn't serve, or an empty text."""
    if theirs == ours:
        return ""
    problem = "has other code of Arbor than this machine" if theirs else "has no Arbor"
    return f"it {problem}. Install the same one in the Python that runs Ray there"


def why_other_packages(theirs: list[str], wanted: list[str] | None) -> str:
    """Return how a machine's packages differ from the standard's, or an empty text."""
    if wanted is None or theirs == wanted:
        return ""
    names = one_line(", ".join(sorted(set(theirs) ^ set(wanted))), 200)
    return f"its Python packages differ from the first worker's ({names}). Make them the same"


class Placer:
    def __init__(self, cluster: RayCluster, terms: Terms, record: Path) -> None:
        """`record` keeps the standard, for a resume."""
        self._cluster = cluster
        self._terms = terms
        self._record = record
        self._code = code_digest()
        described = (self._code, terms.config.model_dump_json(), sorted(terms.variables.items()))
        self.version = digest(ascii(described).encode())[:8]  # of what a worker is started with
        self._fitness: dict[str, Fitness] = {}  # by machine
        self._asking: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._told: set[str] = set()

        self.standard = Standard()
        if record.exists():
            self.standard = Standard(**json.loads(record.read_bytes()))
        task = terms.config.task
        self._is_exclusive = task.eval.exclusive
        if task.eval.exclusive or task.metric.timing:
            self._set_standard(is_timed=True)

    def _set_standard(self, **changes: object) -> None:
        standard = replace(self.standard, **changes)  # type: ignore[arg-type]
        if standard != self.standard:
            self.standard = standard
            self._record.parent.mkdir(parents=True, exist_ok=True)
            draft = self._record.with_suffix(".draft")
            draft.write_text(json.dumps(asdict(standard)))
            draft.rename(self._record)

    def keep_to(self, machine: str) -> None:
        """Take all further evaluations on one machine, since the score has proved to be a time."""
        if not self.standard.is_timed:
            self._set_standard(is_timed=True, timed_on=machine)

    async def settle_standard(self) -> Standard:
        """Return the standard, and have a worker set it if none has."""
        standard = self.standard
        if standard.packages is None or (standard.is_timed and not standard.timed_on):
            place = await self.place(is_evaluation=True, on_queued=lambda seconds: None)
            ray.end(place.seat)
        return self.standard

    def refuse(self, machine: Machine, problem: str) -> None:
        """Give a machine no more jobs."""
        self._fitness[machine.id] = Fitness(problem)
        self._tell(f"The Ray worker {machine.name} gets no jobs: {problem}.")

    def forget(self, machine: str) -> None:
        """Have a machine's worker admitted anew, since it may have been lost."""
        if not self._problem_of(machine):
            self._fitness.pop(machine, None)

    async def place(self, is_evaluation: bool, on_queued: Callable[[float], None]) -> Place:
        """Wait for a seat on a fit machine. The caller must end it."""
        while True:
            request = self._request(is_evaluation)
            seat = self._cluster.request_seat(request)
            place = None
            try:
                place = await self._take(seat, request, is_evaluation, on_queued)
            except WorkerLost:
                # A seat on a machine that has gone is refused, which is no further loss.
                self._cluster.forget_listing()
                if self._request(is_evaluation) == request:
                    raise
            finally:
                if not place:
                    ray.end(seat)
            if place:
                return place

    async def _take(
        self,
        seat: Actor,
        request: SeatRequest,
        is_evaluation: bool,
        on_queued: Callable[[float], None],
    ) -> Place | None:
        """Return the seat's place, or None if another seat must be asked for."""
        placed = asyncio.ensure_future(ray.answer(seat.describe.remote()))
        try:
            while not placed.done():
                since = time.monotonic()
                await asyncio.wait([placed], timeout=_SECONDS_BETWEEN_LOOKS)
                on_queued(time.monotonic() - since)
                if self._request(is_evaluation) != request:
                    return None
        finally:
            if not placed.cancel():
                placed.exception()  # or asyncio would log that nobody took it
        machine_id, code, variables = placed.result()
        machine = self._cluster.machine(machine_id)
        with ray.renewing(seat):
            worker = await self._admit(machine, code)
        if not worker or self._request(is_evaluation).only_on != request.only_on:
            return None
        return Place(seat, machine, worker, variables)

    async def _admit(self, machine: Machine, code: str | None) -> Actor | None:
        """Return the machine's worker, or None if the machine is unfit."""
        if problem := why_other_code(code, self._code):
            self.refuse(machine, problem)
            return None
        worker = self._cluster.worker(machine.id, self.version)
        async with self._asking[machine.id]:
            if machine.id not in self._fitness:
                self._fitness[machine.id] = await ray.answer(worker.admit.remote(self._terms))
        if problem := self._problem_of(machine.id):
            self._tell(f"The Ray worker {machine.name} gets no jobs: {problem}.")
            return None
        self._set_standard(packages=self._fitness[machine.id].packages)
        if self.standard.is_timed and not self.standard.timed_on:
            self._set_standard(timed_on=machine.id)
        return worker

    def _problem_of(self, machine: str) -> str:
        fitness = self._fitness.get(machine)
        if fitness is None:
            return ""
        return fitness.problem or why_other_packages(fitness.packages, self.standard.packages)

    def _request(self, is_evaluation: bool) -> SeatRequest:
        """Return what to ask for now. Raise `UsageError` if every machine is unfit."""
        resources = self._cluster.job_resources()
        machines = self._cluster.machines()
        large_enough = {
            id: machine for id, machine in machines.items() if machine.can_hold(resources)
        }
        if not large_enough:
            self._tell(
                f"No machine of the Ray cluster has what a job asks for: {in_words(resources)}. "
                "Arbor waits for one to join."
            )
        elif all(map(self._problem_of, large_enough)):
            self._lower_standard(list(large_enough.values()))

        timed_on = self.standard.timed_on
        if timed_on and (timed_on not in large_enough or self._problem_of(timed_on)):
            self._set_standard(timed_on=None)
        elif timed_on and is_evaluation:
            if self._is_exclusive:
                resources["CPU"] = machines[timed_on].resources["CPU"]
            return SeatRequest(resources, only_on=timed_on)
        return SeatRequest(resources, not_on=frozenset(filter(self._problem_of, machines)))

    def _lower_standard(self, machines: list[Machine]) -> None:
        """Let the next worker set the packages anew. Raise `UsageError` if that helps none."""
        if not all(self._fitness[machine.id].problem for machine in machines):
            self._set_standard(packages=None)
            return
        problem = "No worker of the Ray cluster can take a job"
        reasons = [f"{machine.name}: {self._problem_of(machine.id)}." for machine in machines]
        raise UsageError(
            "\n".join([f"{problem}.", *reasons]), public=f"{problem}. `arbor doctor` says why."
        )

    def _tell(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            log.warning("%s", message)


def in_words(resources: dict[str, float]) -> str:
    return ", ".join(f"{amount:g} {name}" for name, amount in resources.items())
