"""Each node and each study of a sweep gets its share of the machine."""

import csv
import os
import time
from functools import partial
from unittest.mock import Mock

import psutil
import pytest

from arbor.cli import launch
from arbor.errors import UsageError
from arbor.lab.compute import gpus
from arbor.lab.compute.jobs import Job
from tests.support.labs import DEV_ONLY
from tests.support.projects import EVAL, Project, outcomes, wait_until


def test_each_slot_gets_its_own_share_of_the_exported_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,4,6,7")
    project = Project(
        tmp_path,
        {"eval.sh": f"echo on $CUDA_VISIBLE_DEVICES\n{EVAL}"},
        coordinator={"parallel": 2},
        task=DEV_ONLY,
    )
    tree = project.run(*["echo $CUDA_VISIBLE_DEVICES; echo -1 > src/a.txt"] * 2)
    assert {node.report for node in tree.walk()} == {"3,4", "6,7"}
    for node in tree.walk():
        folder = project.session().run_files.folder(node.measurements[0].key)
        assert f"on {node.report}" in (folder / "eval.log").read_text()
    with pytest.raises(UsageError, match="need 6, and 4 are visible"):
        project.run(name="y", compute={"gpus_per_slot": 3})


def test_a_timing_is_measured_while_no_other_command_runs(tmp_path):
    shared = tmp_path / "shared"
    shared.mkdir()
    project = Project(
        tmp_path / "repo",
        {"eval.sh": f"ls {shared} | grep . && exit 1\n{EVAL}"},
        task={"eval": {"exclusive": True, "test": None}},
        sandbox={"writable": [str(shared)]},
        coordinator={"parallel": 2},
    )
    quick = f"until [ -e {shared}/busy ]; do sleep 0.1; done; echo -1 > src/a.txt"
    tree = project.run(quick, f"touch {shared}/busy; sleep 3; rm {shared}/busy")
    assert tree.nodes["1"].dev == 49


@pytest.mark.parametrize(
    "launcher",
    [
        "basic",
        *(pytest.param(name, marks=pytest.mark.heavy) for name in ("joblib", "submitit_local")),
    ],
)
def test_a_sweep_runs_independent_studies_and_compares_them_over_seeds(
    tmp_path, launcher, on_twins
):
    project = Project(
        tmp_path, ideas=["echo $((ARBOR_SEED + 1)) > src/a.txt"], task={"eval": {"test": None}}
    )
    axes = ["seed=0,2"]
    if launcher == "basic":
        axes.append("coordinator.merge_threshold=0,50")
    code, output = project.arbor(
        "run", "-m", "--run-name", "s", *axes, f"hydra/launcher={launcher}"
    )
    assert code == 0, output
    folder = tmp_path / ".arbor/sweeps/s"
    with (folder / "comparison.csv").open() as file:
        gains = [float(row["gain"]) for row in csv.DictReader(file)]
    assert gains == [2, 0][: len(axes)] and (folder / "comparison.svg").exists()
    trees = [
        project.session(path.parent.name).load()
        for path in tmp_path.glob(".arbor/sessions/*/events.jsonl")
    ]
    assert len(trees) == 2 * len(axes)
    assert not any(tree.config.coordinator.lessons for tree in trees)
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("program", "listing", "shown"),
    [
        ("nvidia-smi", "0\n1", {"CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}),
        (
            "amd-smi",
            '[{"gpu": 0, "bdf": "0000:05:00.0"}, {"gpu": 1}]',
            {"HIP_VISIBLE_DEVICES": "1"},
        ),
        (
            "rocm-smi",
            '{"card1": {"Device ID": "0x74a1"}, "card2": {}}',
            {"HIP_VISIBLE_DEVICES": "1"},
        ),
    ],
)
def test_gpus_are_found_and_named_by_number(tmp_path, monkeypatch, program, listing, shown):
    (tmp_path / program).write_text(f"#!/bin/sh\necho '{listing}'\n")
    (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in gpus.VARIABLES:
        monkeypatch.delenv(name, raising=False)
    found = gpus.visible_gpus()
    assert shown.items() <= found.showing(found.names[1:]).items()


@pytest.mark.heavy  # joblib starts Arbor anew for each study
def test_studies_of_a_sweep_that_run_side_by_side_get_gpus_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,4,6,7")
    met = tmp_path / "met"
    met.mkdir()
    meet = (
        f"touch {met}/$CUDA_VISIBLE_DEVICES; until [ $(ls {met} | wc -l) = 2 ]; do sleep 0.1; done"
    )
    project = Project(
        tmp_path / "repo", ideas=[meet], sandbox={"writable": [str(met)]}, executor={"timeout": 60}
    )
    # Not in a fork, which would inherit joblib's pool from an earlier test, and wait for ever.
    sweep = project.start(
        "run", "-m", "seed=0,1", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    )
    output, _ = sweep.communicate()
    assert sweep.returncode == 0, output
    assert sorted(path.name for path in met.iterdir()) == ["3,4", "6,7"]


def test_a_sweeps_job_that_is_queued_again_resumes_its_study_and_a_later_sweep_does_not(
    tmp_path, monkeypatch, on_twins
):
    project = Project(tmp_path, ideas=["echo 5 > src/a.txt"])
    job = partial(launch._sweep_job, "s", time.time(), project.settings(), ["seed=0"])
    with monkeypatch.context() as preempted:
        preempted.setattr(
            "arbor.study.study.Study.try_to_begin", Mock(side_effect=OSError("preempted"))
        )
        assert job()[1].load().stopped.reason == "error"
    assert outcomes(job()[1].load()) == outcomes(job()[1].load()) == {"1": ("merged", 55)}
    assert launch._sweep_job("s", time.time(), project.settings(), ["seed=0"])[1] is None


def test_a_job_stays_alive_when_the_clock_is_set(tmp_path, monkeypatch, warm_process):
    folder = str(tmp_path)
    job = Job("subprocess:run", {"args": ["sleep", "60"]}, folder, folder, {"PATH": os.defpath}, 60)
    handle = warm_process.submit(job)
    wait_until(job.log.exists)
    boot_time = psutil.boot_time()
    monkeypatch.setattr("psutil._pslinux.boot_time", lambda: boot_time + 1)
    assert warm_process.is_active(handle)
    warm_process.cancel(handle)
    wait_until(lambda: not warm_process.is_active(handle), 20)


def test_dvcs_databases_are_kept_off_the_repositorys_disk(tmp_path):
    found = []
    project = Project(tmp_path, task=DEV_ONLY)
    project.run("echo 5 > src/a.txt", listener=lambda *_: found.extend(os.walk(tmp_path)))
    assert not [name for _, _, names in found for name in names if name.endswith(".db")]
