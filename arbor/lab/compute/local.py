"""Runs jobs on this machine, as children of a warm process."""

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

# On macOS, system libraries can crash in a process that was forked and not started anew
# (cpython#105912).
START_METHOD = "spawn" if sys.platform == "darwin" else "fork"
_SAME_START_WITHIN = 0.005  # seconds


class LocalCompute:
    """The `Compute` of this machine.

    A handle is a process's id and its start time, since an id alone may be used again.
    """

    def __init__(self, study_id: str) -> None:
        self._study_id = study_id
        self._server = self._start_server()

    def _start_server(self) -> "subprocess.Popen[str]":
        env = dict(os.environ)
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        env["DVC_NO_ANALYTICS"] = "1"
        env["OPENBLAS_NUM_THREADS"] = "1"  # it forks, so it may have no threads
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "arbor.lab.compute.warm", self._study_id, START_METHOD],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=env,
            text=True,
            start_new_session=True,
        )

    def submit(self, job: Job) -> str:
        if self._server.poll() is not None:
            self._server = self._start_server()
        assert self._server.stdin and self._server.stdout
        with suppress(BrokenPipeError):
            print(json.dumps(asdict(job)), file=self._server.stdin, flush=True)
        pid = self._server.stdout.readline().strip()
        if not pid:
            raise LabError(
                "DVC's process could not start. "
                "Check that `dvc version` works in Arbor's environment."
            )
        try:
            return f"{pid}@{_start_time(int(pid))}"
        except psutil.NoSuchProcess:
            return f"{pid}@0"

    def is_active(self, handle: str) -> bool:
        return _running_process(handle) is not None

    def cancel(self, handle: str) -> None:
        worker = _running_process(handle)
        if worker:
            kill_tree(worker.pid)

    def close(self) -> None:
        """End the warm process, which ends whatever the study left running."""
        with suppress(BrokenPipeError):
            self._server.communicate()


def _running_process(handle: str) -> psutil.Process | None:
    pid, _, start_time = handle.partition("@")
    with suppress(psutil.Error, ValueError):
        process = psutil.Process(int(pid))
        is_same = abs(_start_time(process.pid) - float(start_time)) < _SAME_START_WITHIN
        if is_same and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


def _start_time(pid: int) -> float:
    """Return when a process started, in a way that no setting of the clock changes."""
    while True:
        boot_time = psutil.boot_time()
        created = psutil.Process(pid).create_time()
        if psutil.boot_time() == boot_time:  # or the clock was set between the two readings
            return float(created - boot_time if psutil.LINUX else created)
