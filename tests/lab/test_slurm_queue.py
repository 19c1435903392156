"""How Arbor reads Slurm's queue, with a stand-in for `squeue`."""

import threading
from types import SimpleNamespace

import pytest

from arbor.config import Config
from arbor.lab.compute import slurm


@pytest.mark.parametrize(("state", "seconds"), [("COMPLETED", 95), (None, 95), ("NODE_FAIL", 5)])
def test_a_job_that_may_have_ended_well_is_waited_for_longer_than_nfs_hides_a_file(
    monkeypatch, state, seconds
):
    commands = []
    clock = SimpleNamespace(now=0.0)
    may_answer = threading.Event()

    def squeue(command, **options):
        commands.append(command)
        may_answer.wait()
        jobs = f"7 {state} arbor-x-1\n" if state else ""
        return SimpleNamespace(stdout=f"CLUSTER: far\n{jobs}")

    monkeypatch.setattr(slurm, "_check_programs", lambda: None)
    monkeypatch.setattr(slurm, "subprocess", SimpleNamespace(run=squeue))
    monkeypatch.setattr(slurm, "time", SimpleNamespace(monotonic=lambda: clock.now))
    config = Config(compute={"kind": "slurm", "sbatch": {"clusters": "far"}})
    cluster = slurm.SlurmCompute(config, "x")
    assert cluster.is_active("7")  # although Slurm has not answered
    may_answer.set()
    while cluster.is_active("7"):
        cluster._asking.join()
        clock.now += 1
    assert seconds <= clock.now <= seconds + 8
    assert {"--all", "--clusters=far"} <= set(commands[0])


def test_an_outage_of_squeue_is_told_once_and_loses_no_job(monkeypatch, caplog):
    monkeypatch.setattr(slurm, "_check_programs", lambda: None)
    cluster = slurm.SlurmCompute(Config(compute={"kind": "slurm"}), "x")
    monkeypatch.setattr(cluster, "_call", lambda *command: None)
    cluster._update_listing()
    cluster._update_listing()
    assert caplog.text.count("squeue failed") == 1
    assert cluster.is_active("7")
