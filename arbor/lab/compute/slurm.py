"""Runs jobs on a Slurm cluster that shares this machine's files, through submitit."""

import hashlib
import json
import logging
import math
import os
import re
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from arbor.config import Config
from arbor.errors import LabError, UsageError
from arbor.lab.compute import gpus
from arbor.lab.compute.jobs import Job
from arbor.lab.compute.processes import STUDY_MARK

_PROGRAMS = ("sbatch", "squeue", "scancel", "srun")
# A job's variables may hold keys, so they travel in this one and not in submitit's pickle.
_JOB_ENVIRONMENT = "ARBOR_JOB_ENVIRONMENT"
# Variables that start like this describe a machine, so a job takes them from where it runs.
_MACHINE_VARIABLES = ("SLURM", "HOSTNAME", *gpus.VARIABLES)
_SBATCH_VARIABLES = ("SLURM_CONF", "SBATCH_")
_SET_BY_SUBMITIT = ("job_name", "output", "error")
# The variables that aren't named after their option.
_VARIABLE_BY_OPTION = {
    "time": "SBATCH_TIMELIMIT",
    "mem": "SBATCH_MEM_PER_NODE",
    "no_requeue": "SBATCH_REQUEUE",
    "cluster": "SBATCH_CLUSTERS",
}
_BROKEN_STATES = (
    "CANCELLED",
    "FAILED",
    "TIMEOUT",
    "NODE_FAIL",
    "PREEMPTED",
    "OUT_OF_MEMORY",
    "BOOT_FAIL",
    "DEADLINE",
)
_ENDED_STATES = (*_BROKEN_STATES, "COMPLETED")
_ASK_EVERY = 5  # seconds between calls of squeue
_ANSWER_TIMEOUT = 60  # seconds
_FILE_LAG = 90  # seconds; NFS goes on saying for up to 60 that a file is missing
# The job's own time limit keeps partial metrics, so it must come before Slurm's.
_SPARE_MINUTES = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Listing:
    """One answer of squeue."""

    asked_at: float
    states: dict[str, str]  # of each job of the study


class SlurmCompute:
    """The `Compute` of a cluster. Its jobs outlive the process, and a resume finds them."""

    def __init__(self, config: Config, study_id: str) -> None:
        self._config = config
        self._prefix = f"arbor-{study_id[:12]}-"  # of the names of its jobs
        self._cluster_flags = _cluster_flags(config.compute.sbatch)
        self._listing = _Listing(asked_at=-math.inf, states={})
        self._asking: threading.Thread | None = None
        self._asked_at = -math.inf
        self._is_answering = True  # squeue, when it was last asked
        self._last_seen_alive: dict[str, float] = {}
        _check_programs()
        self._submitit = _import_submitit()

    def submit(self, job: Job) -> str:
        name = self._prefix + hashlib.sha256(job.folder.encode()).hexdigest()[:8]
        # A killed process may have submitted it and never journalled that.
        self._call("scancel", "--me", f"--name={name}")
        options = self._sbatch_options(job)
        executor = self._submitit.SlurmExecutor(f"{job.folder}/slurm")
        executor.update_parameters(
            job_name=name,
            use_srun=False,
            stderr_to_stdout=True,
            additional_parameters=options,
        )
        sbatch_variables = _sbatch_variables(options)
        try:
            with self._submitit.helpers.clean_env():  # Arbor itself may run inside a job
                os.environ.update(sbatch_variables)
                os.environ[_JOB_ENVIRONMENT] = json.dumps(self._variables_for(job))
                submitted = executor.submit(_run_on_the_cluster, replace(job, env={}))
                return str(submitted.job_id)
        except self._submitit.core.utils.FailedJobError as error:
            raise LabError(f"Slurm refused the job. Check compute.sbatch. {error}") from None
        finally:
            os.environ.pop(_JOB_ENVIRONMENT, None)

    def _variables_for(self, job: Job) -> dict[str, str]:
        of_this_machine = _starting_with(_MACHINE_VARIABLES, job.env)
        env = {name: value for name, value in job.env.items() if name not in of_this_machine}
        # Under the study's mark, the clean-up after a killed coordinator would end the jobs that
        # share its machine.
        env[STUDY_MARK] = self._prefix
        return env

    def _sbatch_options(self, job: Job) -> dict[str, Any]:
        """Return Arbor's options, overridden by the user's. One that is false is left out."""
        compute = self._config.compute
        minutes = math.ceil(job.timeout / 60) + _SPARE_MINUTES
        options: dict[str, Any] = {"time": minutes, "no_requeue": True, "export": "ALL"}
        if compute.gpus_per_slot:
            options["gpus_per_node"] = compute.gpus_per_slot
        if self._config.task.eval.exclusive:
            options["exclusive"] = True
        for name, value in compute.sbatch.items():
            options[name.replace("-", "_")] = value
        return {name: value for name, value in options.items() if value is not False}

    def is_active(self, handle: str) -> bool:
        """Answer from the latest listing, and never wait for Slurm.

        A job that may have ended well stays active until its outcome can be seen.
        """
        now = time.monotonic()
        self._last_seen_alive.setdefault(handle, now)
        self._ask_if_due(now)
        listing = self._listing
        state = listing.states.get(handle)
        if state and state not in _ENDED_STATES:
            self._last_seen_alive[handle] = max(listing.asked_at, self._last_seen_alive[handle])
        patience = _ASK_EVERY if state in _BROKEN_STATES else _ASK_EVERY + _FILE_LAG
        return listing.asked_at - self._last_seen_alive[handle] < patience

    def _ask_if_due(self, now: float) -> None:
        is_asking = self._asking is not None and self._asking.is_alive()
        if now - self._asked_at > _ASK_EVERY and not is_asking:
            self._asked_at = now
            self._asking = threading.Thread(target=self._update_listing, daemon=True)
            self._asking.start()

    def _update_listing(self) -> None:
        asked_at = time.monotonic()
        states = self._list_jobs("--states=all")
        if states is not None:  # a controller that doesn't answer has lost no job
            self._listing = _Listing(asked_at, states)
        elif self._is_answering:
            log.warning("squeue failed. Arbor keeps asking, and waits for its jobs meanwhile.")
        self._is_answering = states is not None

    def _list_jobs(self, *flags: str) -> dict[str, str] | None:
        """Return the state of each of the study's jobs, hidden partitions included."""
        output = self._call("squeue", "--me", "--all", "--noheader", "--format=%i %T %j", *flags)
        if output is None:
            return None
        return dict(re.findall(rf"(?m)^(\d+) (\S+) {self._prefix}", output))

    def cancel(self, handle: str) -> None:
        self._cancel([handle])

    def cancel_all(self) -> None:
        handles = self._list_jobs()
        if handles is None:
            log.warning("squeue failed. Cancel any jobs named %s* with scancel.", self._prefix)
        elif handles:
            self._cancel(list(handles))

    def _cancel(self, handles: list[str]) -> None:
        """Cancel jobs. A failure is only told, since this is how other errors are cleaned up."""
        if self._call("scancel", *handles) is None:
            log.warning("Jobs may still be running. Run: scancel %s", " ".join(handles))

    def _call(self, program: str, *arguments: str) -> str | None:
        """Return what one of Slurm's programs printed, or None if it failed."""
        command = [program, *self._cluster_flags, *arguments]
        try:
            finished = subprocess.run(
                command, capture_output=True, text=True, check=True, timeout=_ANSWER_TIMEOUT
            )
        except subprocess.SubprocessError:
            return None
        return finished.stdout


def _sbatch_variables(options: Mapping[str, object]) -> dict[str, str]:
    """Return the user's variables for sbatch, less those that would override a job's options.

    Some sites set SBATCH_EXPORT=NONE for everyone, with which a job would get no variables.
    """
    variables = _starting_with(_SBATCH_VARIABLES, os.environ)
    for option in (*options, *_SET_BY_SUBMITIT):
        variables.pop(_VARIABLE_BY_OPTION.get(option, f"SBATCH_{option.upper()}"), None)
    return variables


def _cluster_flags(sbatch: Mapping[str, object]) -> list[str]:
    """Return the flags that point squeue and scancel to the cluster that sbatch submits to."""
    clusters = sbatch.get("clusters") or sbatch.get("cluster") or os.environ.get("SBATCH_CLUSTERS")
    return [f"--clusters={clusters}"] if clusters else []


def _check_programs() -> None:
    for program in _PROGRAMS:
        if not shutil.which(program):
            raise UsageError(
                f"compute=slurm needs {program}, which is not on PATH. "
                "Run Arbor on a login machine."
            )


def _import_submitit() -> Any:
    try:
        import submitit
    except ImportError:
        cure = "In Arbor's checkout: pip install '.[cluster]'"
        raise UsageError(f"compute=slurm needs submitit. {cure}") from None
    return submitit


def _starting_with(prefixes: tuple[str, ...], env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name.startswith(prefixes)}


def _run_on_the_cluster(job: Job) -> None:
    from arbor.lab.compute.worker import work

    # submitit ignores this signal, but a cancelled job must leave no outcome.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    env = json.loads(os.environ[_JOB_ENVIRONMENT]) | _starting_with(_MACHINE_VARIABLES, os.environ)
    work(replace(job, env=env), linger=1)
