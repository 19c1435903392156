"""A job is one call of a function, in a process of its own, on this machine or on a cluster."""

import asyncio
import errno
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from arbor.errors import LabError

# "broken": Arbor's own machinery failed. "lost": the process ended without an outcome.
Ending = Literal["ok", "failed", "timeout", "stalled", "broken", "lost"]
LOG = "eval.log"
OUTCOME = "outcome.json"
SITE_CACHE = "ARBOR_SITE_CACHE"  # names a folder for DVC's databases that outlasts the job
_SHORTEST_PAUSE = 0.02  # seconds between two looks at a job
_LONGEST_PAUSE = 1


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    value: Any = None  # what the function returned
    error: str = ""
    seconds: float = 0
    public_error: str = ""  # of a broken job: what agents may be told


@dataclass(frozen=True)
class Job:
    function: str  # as in "package.module:name"
    arguments: dict[str, Any]
    cwd: str
    folder: str  # gets the log and the outcome
    env: dict[str, str] = field(repr=False)  # may hold keys, so it is never written to disk
    timeout: float  # from when it starts to run
    stall_timeout: float | None = None
    seconds_used: float = 0  # of `timeout`, by the earlier tries that it goes on from

    @property
    def log(self) -> Path:
        return Path(self.folder, LOG)

    def outcome(self) -> Outcome | None:
        """Return how the job ended, or None while it hasn't."""
        path = Path(self.folder, OUTCOME)
        if not path.exists():
            return None
        return Outcome(**json.loads(path.read_bytes()))

    def reset(self) -> None:
        """Remove what an earlier try left."""
        Path(self.folder).mkdir(parents=True, exist_ok=True)
        Path(self.folder, OUTCOME).unlink(missing_ok=True)
        self.log.unlink(missing_ok=True)


class Compute(Protocol):
    """A place that runs jobs, and shares this machine's files."""

    def submit(self, job: Job) -> str:
        """Start the job. Return a handle that another process of the same study can still use."""

    def is_active(self, handle: str) -> bool:
        """Return whether the job is waiting or running."""

    def cancel(self, handle: str) -> None: ...


class Cluster(Protocol):
    """Other machines, whose jobs outlive this process."""

    def cancel_all(self) -> None:
        """End each of the study's jobs, whichever process submitted it."""


async def wait(
    compute: Compute, handle: str, job: Job, on_queued: Callable[[float], None] | None = None
) -> Outcome:
    """Wait for the job's end. `on_queued` hears of the seconds that pass before it starts."""
    waited = 0.0
    try:
        while (outcome := job.outcome()) is None:
            if not compute.is_active(handle):
                return job.outcome() or Outcome("lost", error="its process ended without a result")
            pause = min(max(_SHORTEST_PAUSE, waited / 20), _LONGEST_PAUSE)
            if on_queued and not job.log.exists():  # a job opens its log as it starts
                on_queued(pause)
            await asyncio.sleep(pause)
            waited += pause
    except asyncio.CancelledError:
        compute.cancel(handle)
        raise
    if os.strerror(errno.ENOSPC) in outcome.error:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), job.cwd)
    return outcome


def raise_if_broken(outcome: Outcome) -> None:
    if outcome.ending == "broken":
        raise LabError(outcome.error, public=outcome.public_error)
