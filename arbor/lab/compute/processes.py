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
_COMMAND_MARK = "ARBOR_COMMAND"
_SECONDS_BETWEEN_CHECKS = 0.1
_SECONDS_TO_DIE = 0.05
_SECONDS_TO_DRAIN = 5  # for the output that is still on its way when a command has ended
_PAUSE_PER_KILL = 0.001  # seconds
_LONGEST_PAUSE = 0.01
_INIT_PID = 1


def kill_marked(name: str, value: str) -> None:
    """End every process with this variable, which even one that has detached still carries."""
    while True:
        marked = [process for process in psutil.process_iter() if _carries(process, name, value)]
        if not marked:
            return
        for process in marked:
            kill_tree(process.pid)
        dying = [process for process in marked if _carries(process, name, value)]
        psutil.wait_procs(dying, timeout=_SECONDS_TO_DIE)


def _carries(process: psutil.Process, name: str, value: str) -> bool:
    try:
        return process.pid != os.getpid() and process.environ().get(name) == value
    except (psutil.Error, OSError):
        return False


def kill_descendants(pid: int | None = None) -> None:
    """End all below a process, or below this one. They may be forking, so repeat until none is."""
    with suppress(psutil.Error):
        while True:
            descendants = psutil.Process(pid).children(recursive=True)
            were_running = sum(_kill(process) for process in descendants)
            if not were_running:
                return
            time.sleep(min(were_running * _PAUSE_PER_KILL, _LONGEST_PAUSE))


def _kill(process: psutil.Process) -> bool:
    """Kill a process, and return whether it was still running.

    One that waits in the kernel doesn't count: it runs nothing more, and may wait for long.
    """
    with suppress(psutil.Error):
        status = process.status()
        process.kill()
        return status not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DISK_SLEEP)
    return False


def kill_tree(pid: int) -> None:
    """End a process and all below it.

    The top is stopped first and ended last. It may be what keeps its orphans in sight, or would
    report their end.
    """
    with suppress(psutil.Error):
        top = psutil.Process(pid)
        top.suspend()
        kill_descendants(pid)
        top.kill()


def _kill_orphans_in(folder: Path, since: float) -> None:
    """End the processes that detached from a command, and work in its folder.

    macOS hides the variables of its own programs, so a shell is known only by where it works.
    """
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if not _is_new_orphan(process, since):
                continue
            if Path(process.cwd()).is_relative_to(folder) and not process.environ():
                kill_tree(process.pid)


def _is_new_orphan(process: psutil.Process, since: float) -> bool:
    if process.ppid() != _INIT_PID:
        return False
    return process.create_time() >= since - 1 and not process.terminal()


class _Logger(asyncio.SubprocessProtocol):
    """Writes a process's output to its log, and says when the process and the output end."""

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
    """Run a command, and return its exit code, or None at the time limit.

    Raise `Exhausted` if the watchdog stops it. `contained` says that the sandbox already ends
    whatever the command starts.
    """
    mark = os.urandom(8).hex()
    started = time.time()
    log.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile() as source:
        source.write(stdin.encode(errors="replace"))
        source.seek(0)
        transport, logger = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Logger(log, redact),
            *argv,
            cwd=cwd,
            env=env | {_COMMAND_MARK: mark},
            stdin=source,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    pid = transport.get_pid()
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await _wait_for_exit(pid, logger.exited, watchdog)
        exit_code = transport.get_returncode()
    finally:
        if not logger.exited.is_set():
            kill_tree(pid)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
        if not contained:
            kill_marked(_COMMAND_MARK, mark)
            if watchdog:
                _kill_orphans_in(watchdog.scratch, started)
        if watchdog and isinstance(sys.exception(), Exhausted):
            watchdog.free_the_disk()
        with suppress(TimeoutError):
            await asyncio.wait_for(logger.drained.wait(), _SECONDS_TO_DRAIN)
        transport.close()
    if logger.error:
        raise logger.error
    return exit_code


async def _wait_for_exit(pid: int, exited: asyncio.Event, watchdog: Watchdog | None) -> None:
    """Wait for the command's end. The last check comes after it, since a small disk fills fast."""
    if not watchdog:
        await exited.wait()
        return
    prefer_for_oom_kill(pid)
    while not exited.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_BETWEEN_CHECKS):
                await exited.wait()
        watchdog.check(pid)


async def in_thread(work: Callable[..., T], *args: object) -> T:
    """Run slow file work off the event loop.

    A cancellation waits for the work, so that a clean-up never races it.
    """
    task = asyncio.ensure_future(asyncio.to_thread(work, *args))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        task.exception()  # or asyncio would log that nobody took it
        raise
