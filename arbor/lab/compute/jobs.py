"""A job: one DVC operation, or one long command, in a process of its own, here or on a cluster."""

import asyncio
import errno
import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from arbor.lab.compute.logs import tail

Ending = Literal["ok", "failed", "timeout", "stalled", "lost"]
LOG = "eval.log"
OUTCOME = "outcome.json"
SITE_CACHE = "ARBOR_SITE_CACHE"  # names a folder for DVC's databases that outlasts the job
_RECORD = "job.json"


@dataclass(frozen=True)
class Job:
    operation: str  # "shell", "evaluate", or a function of dvc/operations.py
    arguments: dict[str, Any]
    cwd: str
    folder: str  # gets the log and the outcome
    env: dict[str, str] = field(repr=False)  # may hold keys, so it is never written to disk
    timeout: float  # from when it starts to run
    stall_timeout: float | None = None

    @property
    def log(self) -> Path:
        return Path(self.folder, LOG)

    def outcome(self) -> "Outcome | None":
        path = Path(self.folder, OUTCOME)
        return Outcome(**json.loads(path.read_bytes())) if path.exists() else None

    def reset(self) -> None:
        Path(self.folder).mkdir(parents=True, exist_ok=True)
        Path(self.folder, OUTCOME).unlink(missing_ok=True)
        self.log.unlink(missing_ok=True)


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    value: Any = None
    error: str = ""
    seconds: float = 0


class Compute(Protocol):
    def submit(self, job: Job) -> str:
        """A handle that another process of the same study can still use."""

    def is_active(self, handle: str) -> bool:
        """Whether the job is waiting or running."""

    def cancel(self, handle: str) -> None: ...


async def wait(
    compute: Compute, handle: str, job: Job, queued: Callable[[float], None] | None = None
) -> Outcome:
    """`queued` hears of each pause before the job starts, which is when its log appears."""
    waited = 0.0
    try:
        while not (outcome := job.outcome()):
            if not compute.is_active(handle):
                return job.outcome() or Outcome("lost", error="its process ended without a result")
            pause = min(max(0.02, waited / 20), 1)
            if queued and not job.log.exists():
                queued(pause)
            await asyncio.sleep(pause)
            waited += pause
    except asyncio.CancelledError:
        compute.cancel(handle)
        raise
    if os.strerror(errno.ENOSPC) in outcome.error:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), job.cwd)
    return outcome


async def run_long(
    compute: Compute, job: Job, queued: Callable[[float], None]
) -> tuple[int | None, Path]:
    """An executor's long command, which it finds again after a resume: the exit code, and the log."""
    record, log = Path(job.folder, _RECORD), Path(job.arguments["log"])
    command = hashlib.sha256(
        repr((job.arguments["argv"], job.arguments["stdin"])).encode()
    ).hexdigest()
    if record.exists() and (earlier := json.loads(record.read_bytes()))["command"] == command:
        handle, log = earlier["handle"], Path(earlier["log"])
    else:
        job.reset()
        log.parent.mkdir(parents=True, exist_ok=True)
        log.touch()
        handle = compute.submit(job)
        record.write_text(json.dumps({"command": command, "handle": handle, "log": str(log)}))
    try:
        outcome = await wait(compute, handle, job, queued)
    finally:
        record.unlink()
    if outcome.ending == "ok":
        return outcome.value, log
    with log.open("a", encoding="utf-8") as file:
        file.write(f"\nThe cluster job was cancelled or lost: {outcome.error}. {tail(job.log)}\n")
    return 1, log


def cancel_long(compute: Compute, folder: Path) -> None:
    if (record := folder / _RECORD).exists():
        compute.cancel(json.loads(record.read_bytes())["handle"])
