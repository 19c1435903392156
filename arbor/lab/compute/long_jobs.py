"""An executor's long command as a cluster job, which a resumed executor finds again."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from arbor.lab.compute import jobs
from arbor.lab.compute.processes import tail

_RECORD = "job.json"


async def run(compute: jobs.Compute, job: jobs.Job, queued: Callable[[float], None]) -> tuple[int | None, Path]:
    """The exit code, and the log, which is an earlier one if the same command was already under way."""
    record, log = Path(job.folder, _RECORD), Path(job.arguments["log"])
    command = hashlib.sha256(repr((job.arguments["argv"], job.arguments["stdin"])).encode()).hexdigest()
    if record.exists() and (earlier := json.loads(record.read_bytes()))["command"] == command:
        handle, log = earlier["handle"], Path(earlier["log"])
    else:
        job.reset()
        log.parent.mkdir(parents=True, exist_ok=True)
        log.touch()
        handle = compute.submit(job)
        record.write_text(json.dumps({"command": command, "handle": handle, "log": str(log)}))
    try:
        outcome = await jobs.wait(compute, handle, job, queued)
    finally:
        record.unlink()
    if outcome.ending == "ok":
        return outcome.value, log
    with log.open("a", encoding="utf-8") as file:
        file.write(f"\nThe cluster job was cancelled or lost: {outcome.error}. {tail(job.log)}\n")
    return 1, log


def cancel(compute: jobs.Compute, folder: Path) -> None:
    if (record := folder / _RECORD).exists():
        compute.cancel(json.loads(record.read_bytes())["handle"])
