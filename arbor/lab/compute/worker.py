"""Runs one job to its end in this process, which it takes over, and writes the outcome."""

import json
import logging
import os
import pkgutil
import shutil
import sys
import tempfile
import threading
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import NoReturn

from arbor.errors import LabError
from arbor.lab.compute.jobs import OUTCOME, SITE_CACHE, Job, Outcome
from arbor.lab.compute.processes import kill_descendants, kill_marked

_MARK = "ARBOR_JOB"
_SECONDS_BETWEEN_CHECKS = 0.2
_ending = threading.Lock()


def work(job: Job, linger: float = 0) -> NoReturn:
    """Run the job, and exit.

    The outcome is written only after `linger` seconds, in which a signal that ended the command
    can end this process too.
    """
    function = pkgutil.resolve_name(job.function)
    started = time.monotonic() - job.seconds_used
    # On this machine's own disk, since SQLite can't be trusted on a shared one.
    scratch = _take_over_process(job)
    threading.Thread(target=_watch, args=(job, started, scratch), daemon=True).start()
    try:
        os.chdir(job.cwd)
        outcome = Outcome("ok", function(**job.arguments))
    except LabError as error:
        outcome = Outcome("broken", error=str(error), public_error=error.public)
    except Exception as error:  # noqa: BLE001 - whatever DVC raises is this job's outcome
        cause = error.__cause__ or error
        outcome = Outcome("failed", error=str(cause) or repr(cause))
    outcome = replace(outcome, seconds=time.monotonic() - started)
    time.sleep(linger)
    _end(job, outcome, scratch)


def _take_over_process(job: Job) -> str:
    """Give this process the job's variables and log. Return a new folder for DVC's databases."""
    os.environ.clear()
    os.environ.update(job.env, **{_MARK: job.folder})
    scratch = tempfile.mkdtemp(prefix="arbor-dvc-")
    os.environ["DVC_SITE_CACHE_DIR"] = job.env.get(SITE_CACHE, scratch)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    log = os.open(job.log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o644)
    os.dup2(log, 1)
    os.dup2(log, 2)
    logging.disable(logging.WARNING)  # the log is the evaluation's
    return scratch


def _watch(job: Job, started: float, scratch: str) -> None:
    """End the job when it runs or stays silent for too long, since DVC has no time limits."""
    log_size = 0
    printed_at = time.monotonic()
    while True:
        time.sleep(_SECONDS_BETWEEN_CHECKS)
        now = time.monotonic()  # the time of day may be set at any moment
        if os.fstat(1).st_size != log_size:
            log_size = os.fstat(1).st_size
            printed_at = now
        if now - started > job.timeout:
            error = f"timed out after {job.timeout:g} s"
            _end(job, Outcome("timeout", error=error, seconds=now - started), scratch)
        if job.stall_timeout and now - printed_at > job.stall_timeout:
            error = f"printed nothing for {job.stall_timeout:g} s"
            _end(job, Outcome("stalled", error=error, seconds=now - started), scratch)


def _end(job: Job, outcome: Outcome, scratch: str) -> NoReturn:
    try:
        with _ending:
            if outcome.ending in ("timeout", "stalled"):
                kill_descendants()
                kill_marked(_MARK, job.folder)
            shutil.rmtree(scratch, ignore_errors=True)
            draft = Path(job.folder, "outcome.draft")
            draft.write_text(json.dumps(asdict(outcome)))
            draft.rename(draft.with_name(OUTCOME))
            os._exit(0)
    finally:
        os._exit(1)


if __name__ == "__main__":
    work(Job(**json.load(sys.stdin)))
