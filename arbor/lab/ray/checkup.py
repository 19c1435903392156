"""Checks each machine of a Ray cluster as a study would, for `arbor doctor`."""

import asyncio
import uuid

from arbor.config import Config
from arbor.errors import ArborError, UsageError
from arbor.lab.compute import ray
from arbor.lab.compute.ray import Machine, RayCluster, SeatRequest, WorkerLost
from arbor.lab.compute.ray_seat import code_digest
from arbor.lab.ray.messages import Fitness, Terms
from arbor.lab.ray.placing import in_words, why_other_code, why_other_packages
from arbor.lab.ray.project_copy import terms_for

_ANSWER_TIMEOUT = 120  # seconds


def check_cluster(config: Config) -> tuple[str, list[str]]:
    """Return what the cluster offers, and a sentence for each machine that would get no job.

    Raise `UsageError` if none would get any.
    """
    cluster = RayCluster(config, uuid.uuid4().hex)
    cluster.connect()
    resources = cluster.job_resources()
    machines = [machine for machine in cluster.machines().values() if machine.can_hold(resources)]
    if not machines:
        raise UsageError(
            f"No machine has what a job asks for: {in_words(resources)}. Add one, or lower "
            "compute.resources or compute.gpus_per_slot."
        )
    machines.sort(key=lambda machine: machine.name)
    try:
        answers = asyncio.run(_ask_all(cluster, machines, terms_for(config)))
    finally:
        cluster.stop_workers()

    packages = next((fitness.packages for fitness in answers if not fitness.problem), None)
    fit = []
    problems = []
    jobs = 0
    for machine, fitness in zip(machines, answers, strict=True):
        if problem := fitness.problem or why_other_packages(fitness.packages, packages):
            problems.append(f"{machine.name} gets no jobs: {problem}.")
        else:
            fit.append(f"{machine.name} with {fitness.sandbox}")
            jobs += int(min(machine.resources[name] / resources[name] for name in resources))
    if not fit:
        raise UsageError(" ".join(problems))
    return f"room for {jobs} jobs of {in_words(resources)}, on {', '.join(fit)}", problems


async def _ask_all(cluster: RayCluster, machines: list[Machine], terms: Terms) -> list[Fitness]:
    return await asyncio.gather(*(_ask(cluster, machine, terms) for machine in machines))


async def _ask(cluster: RayCluster, machine: Machine, terms: Terms) -> Fitness:
    seat = cluster.request_seat(SeatRequest({}, only_on=machine.id))  # it waits for no job
    try:
        async with asyncio.timeout(_ANSWER_TIMEOUT):
            _, code, _ = await ray.answer(seat.describe.remote())
            if problem := why_other_code(code, code_digest()):
                return Fitness(problem)
            worker = cluster.worker(machine.id, "checkup")
            fitness: Fitness = await ray.answer(worker.admit.remote(terms))
            return fitness
    except TimeoutError:
        return Fitness(f"it gave no answer in {_ANSWER_TIMEOUT} s")
    except (WorkerLost, ArborError) as error:
        return Fitness(str(error).rstrip("."))
