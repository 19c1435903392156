"""Runs one job to its end in this process, which it takes over, and writes the outcome."""

import asyncio
import json
import logging
import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn

from arbor.lab.compute.jobs import OUTCOME, SITE_CACHE, Job, Outcome
from arbor.lab.compute.processes import kill_descendants, kill_marked, run_logged
from arbor.lab.dvc import operations
from arbor.lab.evaluation.runner import evaluate
from arbor.secrets import Secrets

_MARK = "ARBOR_JOB"
_ending = threading.Lock()


def work(job: Job, linger: float = 0) -> NoReturn:
    """`linger`: seconds before the outcome is written, in which a signal that ended the command can end this too."""
    started = time.monotonic()
    os.environ.clear()
    os.environ.update(job.env, **{_MARK: job.folder})
    # On this machine's own disk: SQLite can't be trusted on a shared one.
    scratch = tempfile.mkdtemp(prefix="arbor-dvc-")
    os.environ["DVC_SITE_CACHE_DIR"] = job.env.get(SITE_CACHE, scratch)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    log = os.open(job.log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o644)
    os.dup2(log, 1)
    os.dup2(log, 2)
    logging.disable(logging.WARNING)  # the log is the evaluator's
    threading.Thread(target=_watch, args=(job, started, scratch), daemon=True).start()
    try:
        os.chdir(job.cwd)
        own: dict[str, Callable[..., object]] = {"shell": shell, "evaluate": evaluate}
        operation = own.get(job.operation) or getattr(operations, job.operation)
        outcome = Outcome("ok", operation(**job.arguments), seconds=time.monotonic() - started)
    except Exception as error:  # noqa: BLE001 - whatever DVC raises is this job's outcome
        cause = error.__cause__ or error
        outcome = Outcome(
            "failed", error=str(cause) or repr(cause), seconds=time.monotonic() - started
        )
    time.sleep(linger)
    _end(job, outcome, scratch)


def shell(
    argv: list[str], log: str, stdin: str, timeout: float, wrap: Callable[[], str] | None = None
) -> int | None:
    if wrap:
        Path(argv[1]).write_text(wrap(), encoding="utf-8")
    env, redact = dict(os.environ), Secrets.inherited()
    run = run_logged(
        argv, cwd=Path.cwd(), env=env, log=Path(log), redact=redact, stdin=stdin, timeout=timeout
    )
    return asyncio.run(run)


def _watch(job: Job, started: float, scratch: str) -> None:
    """DVC has no timeouts. The time of day plays no part, since a clock may be set."""
    printed, printed_at = 0, started
    while True:
        time.sleep(0.2)
        now = time.monotonic()
        if (size := os.fstat(1).st_size) != printed:
            printed, printed_at = size, now
        if now - started > job.timeout:
            _end(
                job,
                Outcome(
                    "timeout", error=f"timed out after {job.timeout:g} s", seconds=now - started
                ),
                scratch,
            )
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
