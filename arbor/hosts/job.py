"""The study's process on the host. It reads an `Order` from its input, and runs it to a stop."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace

from arbor.config import Settings
from arbor.errors import explained
from arbor.hosts.environment import activate_environment
from arbor.hosts.order import Order
from arbor.hosts.process import Process
from arbor.lab import hooks
from arbor.measure.preparation import prepare_inputs
from arbor.secrets import Secrets
from arbor.study.lifecycle import running
from arbor.study.study import Study
from arbor.tree import SESSIONS, Session

_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000  # as in the `arbor` command


async def _run(order: Order, session: Session, process: Process) -> None:
    task = asyncio.current_task()
    assert task
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)

    async def note_ready(study: Study, work: Awaitable[None]) -> None:
        process.record(is_ready=True, is_set_up=True)
        await work

    settings = await _set_up(order, process)
    resume = session if order.is_resume else None
    await running.run(settings, order.run, resume, watcher=note_ready, origin=order.origin)


async def _set_up(order: Order, process: Process) -> Settings:
    """Do what the user has done by hand in their own checkout. Return the settings to run with."""
    settings = order.settings
    task = settings.config.task
    if problem := activate_environment(settings.repo, task, order.environments):
        settings = replace(settings, notices=[*settings.notices, problem])
    if process.status().is_set_up:
        return settings
    if task.setup:
        print("Building the project's environment with task.setup", flush=True)
        await hooks.run_trusted(
            "task.setup", task.setup, settings.config, settings.repo, process.folder, {}
        )
    if order.is_resume:  # a new study does this itself
        await prepare_inputs(settings, process.folder)
    return settings


def main() -> None:
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    os.set_inheritable(int(sys.argv[1]), False)  # the lock, which must end with this process
    order = Order.from_bytes(sys.stdin.buffer.read())
    os.environ.update(order.variables)
    session = Session(order.settings.repo / SESSIONS / order.run)
    process = Process(session)
    try:
        with suppress(asyncio.CancelledError):
            asyncio.run(_run(order, session, process))
    except Exception as error:  # noqa: BLE001 - home shows it
        failure = explained(error)
        redact = Secrets.of(order.settings.config, session.repo)
        process.record(error=redact(str(failure)), exit_code=failure.exit_code)


if __name__ == "__main__":
    main()
