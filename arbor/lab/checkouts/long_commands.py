"""Runs an executor's long command on a cluster, where a resumed study finds it again."""

import asyncio
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path

from arbor.lab.compute import jobs
from arbor.lab.compute.logs import tail
from arbor.lab.sandbox.command import SealedCommand
from arbor.secrets import Secrets

_RECORD = "job.json"
_SPARE_SECONDS = 60  # so that the command's own time limit comes before the job's


class LongCommands:
    """The cluster jobs of one worktree, which has one at a time."""

    def __init__(self, cluster: jobs.Compute, folder: Path) -> None:
        self._cluster = cluster
        self._folder = folder
        self._record = folder / _RECORD

    async def run(
        self,
        command: SealedCommand,
        env: dict[str, str],
        log: Path,
        stdin: str,
        timeout: float,
        on_queued: Callable[[float], None],
    ) -> tuple[int | None, Path]:
        """Return the exit code and the log, which is an earlier one if the job was found again."""
        job = jobs.Job(
            function=f"{__name__}:run_on_the_cluster",
            arguments={"command": command, "log": str(log), "stdin": stdin, "timeout": timeout},
            cwd=str(self._folder.parent),
            folder=str(self._folder),
            env=env,
            timeout=timeout + _SPARE_SECONDS,
        )
        digest = hashlib.sha256(repr((command.argv, stdin)).encode()).hexdigest()
        record = self._read_record()
        if record.get("command") != digest:
            job.reset()
            log.parent.mkdir(parents=True, exist_ok=True)
            log.touch()
            record = {"command": digest, "handle": self._cluster.submit(job), "log": str(log)}
            self._record.write_text(json.dumps(record))
        try:
            outcome = await jobs.wait(self._cluster, record["handle"], job, on_queued)
        finally:
            self._record.unlink()

        jobs.raise_if_broken(outcome)
        log = Path(record["log"])
        if outcome.ending == "ok":
            return outcome.value, log
        with log.open("a", encoding="utf-8") as file:
            file.write(
                f"\nThe cluster job was cancelled or lost: {outcome.error}. {tail(job.log)}\n"
            )
        return 1, log

    def cancel(self) -> None:
        if record := self._read_record():
            self._cluster.cancel(record["handle"])

    def _read_record(self) -> dict[str, str]:
        if not self._record.exists():
            return {}
        return dict(json.loads(self._record.read_bytes()))


def run_on_the_cluster(command: SealedCommand, log: str, stdin: str, timeout: float) -> int | None:
    running = command.run(dict(os.environ), Path(log), Secrets.inherited(), stdin, timeout)
    return asyncio.run(running)
