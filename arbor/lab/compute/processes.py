"""Runs commands so that their output is bounded and no process outlives them."""

import asyncio
import codecs
import os
import signal
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import psutil

from arbor.text import plain

T = TypeVar("T")
STUDY_MARK = "ARBOR_STUDY"
_TAIL_BYTES = 64 * 1024
_LONGEST_SECRET = 500  # a longer one is blanked piece by piece


def kill_marked(name: str, value: str) -> None:
    """Ends every process with this variable, which even one that has detached still carries."""
    while marked := [process for process in psutil.process_iter() if _carries(process, name, value)]:
        for process in marked:
            kill_tree(process.pid)
        psutil.wait_procs([process for process in marked if _carries(process, name, value)], timeout=0.05)


def _carries(process: psutil.Process, name: str, value: str) -> bool:
    try:
        return process.pid != os.getpid() and process.environ().get(name) == value
    except (psutil.Error, OSError):
        return False


def kill_descendants(pid: int | None = None) -> None:
    """Until none is left, since they may be forking."""
    with suppress(psutil.Error):
        while alive := [child for child in psutil.Process(pid).children(recursive=True) if _kill(child)]:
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


def tail(log: Path, lines: int = 20, limit: int = 3000) -> str:
    """The end of a log as a terminal would have left it: of a line redrawn with `\\r`, only the last state."""
    if not log.exists():
        return ""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        text = file.read(_TAIL_BYTES).decode(errors="replace")
    shown = (plain(line.rstrip("\r").rpartition("\r")[2]) for line in text.split("\n"))
    return "\n".join(deque(filter(str.strip, shown), lines))[-limit:]


def excerpt(log: Path, limit: int) -> str:
    """A whole log, or its start and its end."""
    size = log.stat().st_size
    with log.open("rb") as file:
        start = plain(file.read(limit if size <= limit else limit // 3).decode(errors="replace").replace("\r", "\n"))
    if size <= limit:
        return start
    return f"{start}\n[... {size} bytes in all; the middle is left out ...]\n{tail(log, limit, limit * 2 // 3)}"


class _Logger(asyncio.SubprocessProtocol):
    def __init__(self, log: Path, redact: Callable[[str], str]) -> None:
        self.exited, self.drained = asyncio.Event(), asyncio.Event()
        self.error: OSError | None = None
        self._file, self._redact = log.open("ab", buffering=0), redact
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._written = ""  # the end of the log, which may turn out to be the start of a secret

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        before, text = self._written, self._redact(self._written + self._decoder.decode(data))
        self._written = text[-_LONGEST_SECRET:]
        try:
            if not text.startswith(before):
                self._file.truncate(self._file.seek(0, os.SEEK_END) - len(before.encode()))
                before = ""
            self._file.write(text[len(before) :].encode())
        except OSError as error:
            self.error = error

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._file.close()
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
) -> int | None:
    """The exit code, or None at the time limit. `contained`: the sandbox already ends what the command starts."""
    mark = os.urandom(8).hex()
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
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(logger.exited.wait(), timeout)
        exit_code = transport.get_returncode()
    finally:
        if not logger.exited.is_set():
            kill_tree(transport.get_pid())
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(transport.get_pid(), signal.SIGKILL)
        if not contained:
            kill_marked("ARBOR_COMMAND", mark)
        with suppress(TimeoutError):
            await asyncio.wait_for(logger.drained.wait(), 5)
        transport.close()
    if logger.error:
        raise logger.error
    return exit_code


async def in_thread(work: Callable[..., T], *args: object) -> T:
    """Runs slow file work off the event loop. A cancellation waits for it, so that clean-up never races it."""
    task = asyncio.ensure_future(asyncio.to_thread(work, *args))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        task.exception()
        raise
