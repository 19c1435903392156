"""Compute on a Slurm cluster that shares this machine's files, through submitit."""

import hashlib
import json
import math
import os
import re
import shutil
import signal
import subprocess
import threading
import time
from dataclasses import replace
from typing import Any

from arbor.config import Config
from arbor.errors import LabError, UsageError
from arbor.lab.compute import gpus
from arbor.lab.compute.jobs import Job
from arbor.lab.compute.processes import STUDY_MARK

_ENVIRONMENT = (
    "ARBOR_JOB_ENVIRONMENT"  # may hold keys, so it stays out of the pickle that submitit writes
)
_THE_MACHINES_OWN = ("SLURM", "HOSTNAME", *gpus.VARIABLES)
_ASK_EVERY = 5  # seconds between calls of squeue
_FILE_LAG = 90  # seconds; NFS goes on saying for up to 60 that a file is missing
_BROKEN = (
    "CANCELLED",
    "FAILED",
    "TIMEOUT",
    "NODE_FAIL",
    "PREEMPTED",
    "OUT_OF_MEMORY",
    "BOOT_FAIL",
    "DEADLINE",
)
_SPARE_MINUTES = (
    5  # so that the job's own time limit, which keeps partial metrics, comes before Slurm's
)


class SlurmCompute:
    """Its jobs outlive the process, and a resume finds them."""

    def __init__(self, config: Config, study_id: str) -> None:
        self._config, self._prefix = config, f"arbor-{study_id[:12]}-"
        self._listing: tuple[float, dict[str, str]] = (
            -math.inf,
            {},
        )  # when it was asked for, and each job's state
        self._asking: threading.Thread | None = None
        sbatch = config.compute.sbatch
        named = sbatch.get("clusters") or sbatch.get("cluster") or os.environ.get("SBATCH_CLUSTERS")
        self._clusters = [f"--clusters={named}"] if named else []
        self._asked_at = -math.inf
        self._last_seen: dict[str, float] = {}
        if missing := next(
            (name for name in ("sbatch", "squeue", "scancel", "srun") if not shutil.which(name)),
            None,
        ):
            raise UsageError(
                f"compute=slurm needs {missing}, which is not on PATH. Run Arbor on a login machine."
            )
        try:
            import submitit
        except ImportError:
            raise UsageError(
                "compute=slurm needs submitit: pip install 'arbor-dvc[cluster]'"
            ) from None
        self._submitit = submitit

    def submit(self, job: Job) -> str:
        name = self._prefix + hashlib.sha256(job.folder.encode()).hexdigest()[:8]
        # A killed process may have submitted it and never journalled that.
        _slurm("scancel", *self._clusters, "--me", f"--name={name}")
        executor = self._submitit.SlurmExecutor(f"{job.folder}/slurm")
        executor.update_parameters(job_name=name, **self._resources(job))
        # Under another mark, or the clean-up after a killed coordinator would end jobs that share its machine.
        env = {
            name: value for name, value in job.env.items() if not name.startswith(_THE_MACHINES_OWN)
        }
        env[STUDY_MARK] = self._prefix
        settings = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(("SLURM_CONF", "SBATCH_"))
        }
        try:
            with self._submitit.helpers.clean_env():  # Arbor itself may run inside a job
                os.environ.update(settings, **{_ENVIRONMENT: json.dumps(env)})
                return str(executor.submit(_run_on_the_cluster, replace(job, env={})).job_id)
        except self._submitit.core.utils.FailedJobError as error:
            raise LabError(f"Slurm refused the job. Check compute.sbatch. {error}") from None
        finally:
            os.environ.pop(_ENVIRONMENT, None)

    def _resources(self, job: Job) -> dict[str, Any]:
        compute = self._config.compute
        own = {"time": math.ceil(job.timeout / 60) + _SPARE_MINUTES, "no_requeue": True}
        own |= {"gpus_per_node": compute.gpus_per_slot} if compute.gpus_per_slot else {}
        own |= {"exclusive": True} if self._config.task.eval.exclusive else {}
        options = own | {name.replace("-", "_"): value for name, value in compute.sbatch.items()}
        chosen = {name: value for name, value in options.items() if value is not False}
        return {"use_srun": False, "stderr_to_stdout": True, "additional_parameters": chosen}

    def is_active(self, handle: str) -> bool:
        """It never waits for Slurm. A job that may have ended well stays active until its outcome can be seen."""
        now = time.monotonic()
        self._last_seen.setdefault(handle, now)
        if now - self._asked_at > _ASK_EVERY and not (self._asking and self._asking.is_alive()):
            self._asked_at, self._asking = now, threading.Thread(target=self._look, daemon=True)
            self._asking.start()
        listed_at, states = self._listing
        if (state := states.get(handle)) and state not in (*_BROKEN, "COMPLETED"):
            self._last_seen[handle] = max(listed_at, self._last_seen[handle])
        return listed_at - self._last_seen[handle] < _ASK_EVERY + (
            0 if state in _BROKEN else _FILE_LAG
        )

    def _look(self) -> None:
        asked_at = time.monotonic()
        if (
            states := self._jobs("--states=all")
        ) is not None:  # a controller that doesn't answer has lost no job
            self._listing = (asked_at, states)

    def _jobs(self, *flags: str) -> dict[str, str] | None:
        """Each one's state, hidden partitions included."""
        listing = _slurm(
            "squeue", *self._clusters, "--me", "--all", "--noheader", "--format=%i %T %j", *flags
        )
        return (
            None
            if listing is None
            else dict(re.findall(rf"(?m)^(\d+) (\S+) {self._prefix}", listing))
        )

    def cancel(self, handle: str) -> None:
        _slurm("scancel", *self._clusters, handle)

    def cancel_all(self) -> None:
        if jobs := self._jobs():
            _slurm("scancel", *self._clusters, *jobs)


def _slurm(*command: str) -> str | None:
    try:
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=60
        ).stdout
    except subprocess.SubprocessError:
        return None


def _run_on_the_cluster(job: Job) -> None:
    from arbor.lab.compute.worker import work

    signal.signal(
        signal.SIGTERM, signal.SIG_DFL
    )  # submitit ignores it, but a cancelled job must leave no outcome
    machines = {
        name: value for name, value in os.environ.items() if name.startswith(_THE_MACHINES_OWN)
    }
    work(replace(job, env=json.loads(os.environ[_ENVIRONMENT]) | machines), linger=1)
