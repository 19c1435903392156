"""Compute on this machine: jobs are children of a warm process."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import asdict

import psutil

from arbor.errors import LabError
from arbor.lab.compute.jobs import Job
from arbor.lab.compute.processes import kill_tree

# On macOS, system libraries can crash in a process that was forked and not started anew (cpython#105912).
START_METHOD = "spawn" if sys.platform == "darwin" else "fork"


def _started(process: psutil.Process) -> float:
    """In seconds since the boot, which no setting of the clock changes."""
    while True:
        boot, created = psutil.boot_time(), psutil.Process(process.pid).create_time()
        if psutil.boot_time() == boot:
            return float(created - boot if psutil.LINUX else created)


class LocalCompute:
    def __init__(self, study_id: str) -> None:
        self._study_id = study_id
        self._server = self._start()

    def _start(self) -> "subprocess.Popen[str]":
        env = {
            name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"
        }
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "arbor.lab.compute.warm", self._study_id, START_METHOD],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=env
            | {
                "DVC_NO_ANALYTICS": "1",
                "OPENBLAS_NUM_THREADS": "1",
            },  # it forks, so it has no threads
            text=True,
            start_new_session=True,
        )

    def submit(self, job: Job) -> str:
        if self._server.poll() is not None:
            self._server = self._start()
        assert self._server.stdin and self._server.stdout
        with suppress(BrokenPipeError):
            print(json.dumps(asdict(job)), file=self._server.stdin, flush=True)
        if not (pid := self._server.stdout.readline().strip()):
            raise LabError(
                "DVC's process could not start. Check that `dvc version` works in Arbor's environment."
            )
        try:
            return f"{pid}@{_started(psutil.Process(int(pid)))}"  # a process id alone may be reused
        except psutil.NoSuchProcess:
            return f"{pid}@0"

    def _process(self, handle: str) -> psutil.Process | None:
        pid, _, created = handle.partition("@")
        with suppress(psutil.Error, ValueError):
            process = psutil.Process(int(pid))
            if (
                abs(_started(process) - float(created)) < 0.005
                and process.status() != psutil.STATUS_ZOMBIE
            ):
                return process
        return None

    def is_active(self, handle: str) -> bool:
        return self._process(handle) is not None

    def cancel(self, handle: str) -> None:
        if worker := self._process(handle):
            kill_tree(worker.pid)

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._server.communicate()
