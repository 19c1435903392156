"""Runs commands so that no process outlives them."""

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import psutil

from arbor.lab.compute.logs import LogWriter
from arbor.lab.compute.watchdog import Exhausted, Watchdog, prefer_for_oom_kill

T = TypeVar("T")
STUDY_MARK = "ARBOR_STUDY"
_SECONDS_BETWEEN_CHECKS = 0.1


def kill_marked(name: str, value: str) -> None:
    """Ends every process with this variable, which even one that has detached still carries."""
    while marked := [
        process for process in psutil.process_iter() if _carries(process, name, value)
    ]:
        for process in marked:
            kill_tree(process.pid)
        psutil.wait_procs(
            [process for process in marked if _carries(process, name, value)], timeout=0.05
        )


def _carries(process: psutil.Process, name: str, value: str) -> bool:
    try:
        return process.pid != os.getpid() and process.environ().get(name) == value
    except (psutil.Error, OSError):
        return False


def kill_descendants(pid: int | None = None) -> None:
    """Until none is left, since they may be forking."""
    with suppress(psutil.Error):
        while alive := [
            child for child in psutil.Process(pid).children(recursive=True) if _kill(child)
        ]:
            time.sleep(0.001 * min(len(alive), 10))


def _kill(process: psutil.Process) -> bool:
    """Whether it was still running. One that waits in the kernel runs nothing more, and may wait for long."""
    with suppress(psutil.Error):
        status = process.status()
        process.kill()
        return status not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DISK_SLEEP)
    return False


def kill_tree(pid: int) -> None:
    """The top is stopped first and ended last: it may be what keeps its orphans in sight, or would report their end."""
    with suppress(psutil.Error):
        (top := psutil.Process(pid)).suspend()
        kill_descendants(pid)
        top.kill()


def _kill_orphans_in(folder: Path, since: float) -> None:
    """macOS hides the variables of its own programs, so a detached shell is known only by where it works."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            is_orphan = (
                process.ppid() == 1
                and process.create_time() >= since - 1
                and not process.terminal()
            )
            if is_orphan and Path(process.cwd()).is_relative_to(folder) and not process.environ():
                kill_tree(process.pid)


class _Logger(asyncio.SubprocessProtocol):
    def __init__(self, log: Path, redact: Callable[[str], str]) -> None:
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()
        self.error: OSError | None = None
        self._writer = LogWriter(log, redact)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        try:
            self._writer.write(data)
        except OSError as error:
            self.error = error

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._writer.close()
        self.drained.set()


async def run_logged(
    argv: list[str],
    *,
    cwd: Path,
    env: dict[str, str],
    log: Path,
    redact: Callable[[str], str],
    stdin: str = "",
    timeout: float | None = None,
    contained: bool = False,
    watchdog: Watchdog | None = None,
) -> int | None:
    """Return the exit code, or None at the time limit. Raise `Exhausted` if the watchdog stops the command.

    `contained` says that the sandbox already ends what the command starts.
    """
    mark, started = os.urandom(8).hex(), time.time()
    log.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile() as source:
        source.write(stdin.encode(errors="replace"))
        source.seek(0)
        transport, logger = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Logger(log, redact),
            *argv,
            cwd=cwd,
            env=env | {"ARBOR_COMMAND": mark},
            stdin=source,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    pid = transport.get_pid()
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await (_watch(pid, logger.exited, watchdog) if watchdog else logger.exited.wait())
        exit_code = transport.get_returncode()
    finally:
        if not logger.exited.is_set():
            kill_tree(pid)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
        if not contained:
            kill_marked("ARBOR_COMMAND", mark)
        if watchdog and not contained:
            _kill_orphans_in(watchdog.scratch, started)
        if watchdog and isinstance(sys.exception(), Exhausted):
            watchdog.free_the_disk()
        with suppress(TimeoutError):
            await asyncio.wait_for(logger.drained.wait(), 5)
        transport.close()
    if logger.error:
        raise logger.error
    return exit_code


async def _watch(pid: int, exited: asyncio.Event, watchdog: Watchdog) -> None:
    """Wait for the command's end. The last check comes after it, since a small disk fills between two."""
    prefer_for_oom_kill(pid)
    while not exited.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_BETWEEN_CHECKS):
                await exited.wait()
        watchdog.check(pid)


async def in_thread(work: Callable[..., T], *args: object) -> T:
    """Runs slow file work off the event loop. A cancellation waits for it, so that clean-up never races it."""
    task = asyncio.ensure_future(asyncio.to_thread(work, *args))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        task.exception()
        raise
