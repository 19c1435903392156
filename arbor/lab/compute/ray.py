"""A study's connection to a Ray cluster, and the actors that it has there.

Each job has a `Seat`, which Ray places. Each machine that gets a seat has one worker, which keeps
the project there and runs the jobs. Both are detached, so they outlive the study's process.
"""

import asyncio
import logging
import os
import pkgutil
import socket
import time
import uuid
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tenacity import retry, retry_if_exception_type, stop_after_attempt

from arbor.config import Config
from arbor.errors import ArborError, LabError, UsageError
from arbor.lab.compute import ray_seat
from arbor.lab.untrusted import remove_tree
from arbor.text import one_line

Actor = Any  # Ray's handle of one

_WORKER_CLASS = "arbor.lab.ray_worker.worker:Worker"
_NAMESPACE = "arbor"
_MACHINE_LABEL = "ray.io/node-id"
_LISTING_LASTS = 2  # seconds
_ANSWER_TIMEOUT = 60  # seconds
_CONNECT_TIMEOUT = 10  # seconds
_TRIES_TO_JOIN = 6
_RENEWALS = 10  # of a seat, within its patience
_CURE = "`arbor doctor` checks the cluster, and compute=local does without it."

log = logging.getLogger(__name__)


class WorkerLost(Exception):
    """A machine, or one of the study's actors on it, has gone."""

    machine = ""  # its name, once that is known


@dataclass(frozen=True)
class Machine:
    """One of the cluster's live nodes."""

    id: str
    name: str  # as the user knows it
    address: str
    resources: dict[str, float]
    session_folder: str  # Ray's, with its sockets and logs

    def can_hold(self, resources: dict[str, float]) -> bool:
        return all(self.resources.get(name, 0) >= amount for name, amount in resources.items())


@dataclass(frozen=True)
class SeatRequest:
    """What Ray is asked for."""

    resources: dict[str, float]
    only_on: str | None = None  # a machine's id
    not_on: frozenset[str] = field(default_factory=frozenset)


def worker_folder() -> Path:
    """Return where a worker keeps data and projects. No command can read it."""
    return (Path.home() / ".arbor/worker").resolve()


class RayCluster:
    """The study's actors, whichever of its processes started them."""

    def __init__(self, config: Config, study_id: str) -> None:
        self._settings = config.compute
        self.prefix = f"{study_id[:12]}-"  # of the names of its actors, and of its folders
        self.addresses: list[str] = []  # of every machine that has been seen, kept up to date
        self._machines: dict[str, Machine] = {}
        self._listed_at = -float("inf")

    def connect(self) -> None:
        """Connect this process to the cluster, unless it is."""
        address = self._settings.address or os.environ.get("RAY_ADDRESS") or "auto"
        _connect(address)
        if address != "auto":
            self._note_addresses(addresses_of(address))
        self.machines()

    def machines(self) -> dict[str, Machine]:
        """Return the live machines by their ids."""
        if time.monotonic() - self._listed_at > _LISTING_LASTS:
            nodes = [node for node in _import_ray().nodes() if node["Alive"]]
            self._machines = {node["NodeID"]: _machine(node) for node in nodes}
            self._listed_at = time.monotonic()
            self._note_addresses([machine.address for machine in self._machines.values()])
        return self._machines

    def forget_listing(self) -> None:
        """Have the next call of `machines` ask the cluster."""
        self._listed_at = -float("inf")

    def machine(self, id: str) -> Machine:
        """Return a machine that may have joined a moment ago. Raise `WorkerLost` if it is gone."""
        if id not in self._machines:
            self.forget_listing()
        if id not in self.machines():
            raise WorkerLost("its machine has left the cluster")
        return self._machines[id]

    def _note_addresses(self, addresses: Collection[str]) -> None:
        self.addresses += sorted(set(addresses) - set(self.addresses))

    def private_paths(self) -> list[Path]:
        """Return what no command on this machine may read, beside the usual places of a token."""
        paths = [Path(machine.session_folder) for machine in self.machines().values()]
        return [*paths, *private_paths_of_this_machine()]

    def job_resources(self) -> dict[str, float]:
        """Return what one job asks for."""
        resources = {"CPU": 1.0, **self._settings.resources}
        has_gpus = any(machine.resources.get("GPU") for machine in self.machines().values())
        if self._settings.gpus_per_slot or has_gpus:
            resources["GPU"] = self._settings.gpus_per_slot or 1
        return resources

    def request_seat(self, request: SeatRequest) -> Actor:
        """Return a seat, which answers once Ray has placed it."""
        others = dict(request.resources)
        selector = {}
        if request.only_on:
            selector[_MACHINE_LABEL] = request.only_on
        elif request.not_on:
            selector[_MACHINE_LABEL] = f"!in({','.join(sorted(request.not_on))})"
        return (
            _seat_class()
            .options(
                name=f"{self.prefix}seat-{uuid.uuid4().hex}",
                namespace=_NAMESPACE,
                lifetime="detached",
                num_cpus=others.pop("CPU", 0),
                num_gpus=others.pop("GPU", 0),
                memory=int(others.pop("memory", 0)) or None,
                resources=others,
                label_selector=selector,
            )
            .remote()
        )

    def worker(self, machine: str, version: str) -> Actor:
        """Return a machine's worker for one version of the settings, and start it if need be."""
        return (
            _worker_class()
            .options(
                name=f"{self.prefix}worker-{version}-{machine}",
                namespace=_NAMESPACE,
                lifetime="detached",
                get_if_exists=True,
                num_cpus=0,
                scheduling_strategy=_only_on(machine),
            )
            .remote(f"{self.prefix}worker")
        )

    def take_up_workers(self, version: str) -> dict[str, Actor]:
        """Return an earlier process's workers by their machines. End those of other settings."""
        workers = self._actors("worker-")
        _stop([worker for name, worker in workers.items() if not name.startswith(version)])
        return self._actors(f"worker-{version}-")

    def _actors(self, kind: str) -> dict[str, Actor]:
        ray = _import_ray()
        start = self.prefix + kind
        actors = {}
        for entry in ray.util.list_named_actors(all_namespaces=True):
            if entry["namespace"] == _NAMESPACE and entry["name"].startswith(start):
                with suppress(ValueError):  # it has just ended
                    actor = ray.get_actor(entry["name"], namespace=_NAMESPACE)
                    actors[entry["name"].removeprefix(start)] = actor
        return actors

    def stop_workers(self) -> None:
        """End the study's jobs and actors. What the workers have stored stays."""
        _stop(list(self._actors("worker-").values()))
        for seat in self._actors("seat-").values():
            end(seat)

    def cancel_all(self) -> None:
        """End the study's jobs, and remove its folders. The data stays, for the next study."""
        try:
            self.connect()
        except UsageError as error:
            log.warning("Jobs and folders on the Ray cluster, if any, are left. %s", error)
            return
        self.stop_workers()
        removal = _import_ray().remote(_remove_folders)
        removals = []
        for machine in self.machines().values():
            if machine.resources.get("CPU"):
                options = {"num_cpus": 0, "scheduling_strategy": _only_on(machine.id)}
                removals.append(removal.options(**options).remote(self.prefix))
        _wait_for(removals)


def private_paths_of_this_machine() -> list[Path]:
    names = [os.environ.get(name) for name in ("RAY_AUTH_TOKEN_PATH", "RAY_TLS_SERVER_KEY")]
    return [worker_folder(), *(Path(name) for name in names if name)]


def addresses_of(address: str) -> list[str]:
    """Return the numeric addresses of the host in `HOST:PORT`."""
    host, port = _host_and_port(address)
    with suppress(OSError):
        return [str(found[4][0]) for found in socket.getaddrinfo(host, port)]
    return []


async def answer(call: Any) -> Any:
    """Return what a call of an actor's method gives. Raise `WorkerLost`, or an `ArborError`."""
    errors = _import_ray().exceptions
    try:
        return await call
    except errors.RayTaskError as error:
        if isinstance(error.cause, ArborError | WorkerLost):
            raise error.cause from None
        problem = "A Ray worker failed"
        cause = one_line(repr(error.cause), 500)
        raise LabError(f"{problem}: {cause}. {_CURE}", public=f"{problem}. {_CURE}") from error
    except errors.RayError as error:
        raise WorkerLost(one_line(str(error), 500)) from None


def end(actor: Actor) -> None:
    _import_ray().kill(actor)


@contextmanager
def renewing(seat: Actor) -> Iterator[None]:
    """Keep a seat from giving itself up while the block runs."""

    async def renew() -> None:
        while True:
            seat.renew.remote()
            await asyncio.sleep(ray_seat.PATIENCE / _RENEWALS)

    task = asyncio.create_task(renew())
    try:
        yield
    finally:
        task.cancel()


def _stop(workers: list[Actor]) -> None:
    _wait_for([worker.stop.remote() for worker in workers])
    for worker in workers:
        end(worker)


def _wait_for(calls: list[Any]) -> None:
    """Wait for calls that clear up. One that fails has lost its machine, or found no Arbor."""
    if calls:
        _import_ray().wait(calls, num_returns=len(calls), timeout=_ANSWER_TIMEOUT)


def _remove_folders(prefix: str) -> None:
    for folder in worker_folder().glob(f"studies/{prefix}*"):
        remove_tree(folder)


def _machine(node: dict[str, Any]) -> Machine:
    address = node["NodeManagerAddress"]
    return Machine(
        id=node["NodeID"],
        name=f"{node['NodeManagerHostname']} ({address})",
        address=address,
        resources=node["Resources"],
        session_folder=str(Path(node["RayletSocketName"]).parents[1]),
    )


def _only_on(machine: str) -> Any:
    """Return the strategy with which a call fails if the machine is gone, and doesn't wait."""
    strategies = _import_ray().util.scheduling_strategies
    return strategies.NodeAffinitySchedulingStrategy(machine, soft=False)


@cache
def _seat_class() -> Any:
    ray = _import_ray()
    ray.cloudpickle.register_pickle_by_value(ray_seat)
    return ray.remote(ray_seat.Seat)


@cache
def _worker_class() -> Any:
    return _import_ray().remote(pkgutil.resolve_name(_WORKER_CLASS))


def _host_and_port(address: str) -> tuple[str | None, int | None]:
    parts = urlsplit(f"//{address.removeprefix('ray://')}")
    return parts.hostname, parts.port


def _connect(address: str) -> None:
    ray = _import_ray()
    if ray.is_initialized():
        return
    try:
        if address != "auto":  # Ray would go on trying for many minutes
            socket.create_connection(_host_and_port(address), _CONNECT_TIMEOUT).close()
        _join(address)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        where = "on this machine" if address == "auto" else f"at {address}"
        cause = one_line(str(error), 500).rstrip(".")
        problem = f"No Ray cluster could be joined {where}: {cause}."
        # Ray's own words give the cure. Its client passes them on in errors of other classes.
        if "token" in cause.lower():
            raise UsageError(problem) from None
        if isinstance(error, ConnectionAbortedError):
            raise UsageError(
                f"{problem} Its head answered, but failed to start a session {_TRIES_TO_JOIN} "
                "times. Its logs are in /tmp/ray/session_latest/logs there, unless it was given "
                "another folder. compute=local does without a cluster."
            ) from None
        raise UsageError(
            f"{problem} "
            "Start one, or set compute.address. From a machine that is no part of the cluster, "
            "that is ray://HOST:10001. compute=local does without a cluster."
        ) from None


# A head forks a process for each client of a ray:// address, and some of them die in the
# fork: https://github.com/ray-project/ray/issues/63202
@retry(
    retry=retry_if_exception_type(ConnectionAbortedError),
    stop=stop_after_attempt(_TRIES_TO_JOIN),
    before_sleep=lambda _: log.warning("Ray's head failed to start a session, and is asked again."),
    reraise=True,
)
def _join(address: str) -> None:
    # In the main thread, Ray would take SIGTERM over.
    with ThreadPoolExecutor(1) as thread:
        options = {"log_to_driver": False, "logging_level": logging.ERROR}
        thread.submit(_import_ray().init, address, namespace=_NAMESPACE, **options).result()


@cache
def _import_ray() -> Any:
    os.environ.setdefault("RAY_DISABLE_FAILURE_SIGNAL_HANDLER", "1")  # it takes SIGTERM too
    try:
        import ray
        import ray.util.scheduling_strategies
    except ImportError:
        raise UsageError(
            "compute=ray needs Ray. In Arbor's checkout, run: pip install '.[ray]'"
        ) from None
    return ray
