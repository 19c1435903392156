"""A real one-machine Slurm, in a network namespace of its own, so that it meets no other."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.projects import wait_until

PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "ip", "nsenter")
needs_slurm = pytest.mark.skipif(
    os.geteuid() != 0 or not all(map(shutil.which, PROGRAMS)),
    reason=f"needs root and {', '.join(PROGRAMS)}",
)


def _settings(folder):
    host = socket.gethostname().partition(".")[0]
    return f"""ClusterName=test
SlurmUser=root
SlurmctldHost={host}(127.0.0.1)
ReturnToService=2
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/machine.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=one NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=one Default=YES State=UP
"""


@contextmanager
def cluster(folder):
    """Run the cluster, and yield the variables with which Slurm's commands reach it."""
    (folder / "slurm.conf").write_text(_settings(folder))
    (folder / "key").write_bytes(os.urandom(256))
    (folder / "key").chmod(0o400)
    programs = folder / "bin"
    programs.mkdir()
    env = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": f"{programs}:{os.environ['PATH']}"}
    with ExitStack() as stack:

        def start(*command):
            log = stack.enter_context((folder / "daemons.log").open("a"))
            process = stack.enter_context(
                subprocess.Popen(command, env=os.environ | env, stdout=log, stderr=log)
            )
            stack.callback(process.terminate)
            return process

        # Slurm's name look-ups want an address besides 127.0.0.1.
        set_up = "ip link set lo up && ip addr add 127.0.0.2/8 dev lo"
        stay = f"touch {folder}/up && exec sleep infinity"
        namespace = start("unshare", "--net", "sh", "-c", f"{set_up} && {stay}")
        inside = ["nsenter", f"--net=/proc/{namespace.pid}/ns/net"]
        wait_until((folder / "up").exists, 10)
        for name in ("sbatch", "squeue", "scancel", "sinfo", "scontrol"):
            wrapper = programs / name
            wrapper.write_text(f'#!/bin/sh\nexec {" ".join(inside)} {shutil.which(name)} "$@"\n')
            wrapper.chmod(0o755)

        files = {"key-file": "key", "socket": "munge", "pid-file": "munge.pid", "seed-file": "seed"}
        flags = [f"--{flag}={folder / name}" for flag, name in files.items()]
        start("munged", "--foreground", "--force", *flags)
        wait_until((folder / "munge").exists, 10)
        start(*inside, "slurmctld", "-D")
        start(*inside, "slurmd", "-D", "-N", "one")
        wait_until(lambda: _is_idle(env), 60)
        yield env


def _is_idle(env):
    command = ["sinfo", "--noheader", "--format=%t"]
    return subprocess.run(command, env=os.environ | env, capture_output=True).stdout == b"idle\n"
