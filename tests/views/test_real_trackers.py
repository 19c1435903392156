"""Studies with the real clients of MLflow and W&B, and a real MLflow server, on loopback only."""

import json
import math
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import httpx
import pytest

from arbor.lab.compute.processes import kill_tree
from arbor.study import tracking
from arbor.tree import events as ev
from arbor.views.outgoing import Outgoing
from arbor.views.report.report import write_report
from arbor.views.trackers.runs import StudyRuns
from tests.support.projects import BIN, Project, outcomes, wait_until

pytestmark = [pytest.mark.heavy, pytest.mark.offline]

SERVER = Path(sys.prefix, "mlflow/bin/mlflow")
PORT = 5000  # of the test's own network
ADDRESS = f"http://127.0.0.1:{PORT}"
WIN = "echo 5 > src/a.txt"
# Dev scores 50 and test 7050, plus the numbers in src.
SCORE = """import glob, sys
from PIL import Image
score = {"dev": 50, "test": 7050}[sys.argv[1]]
score += sum(int(open(name).read()) for name in glob.glob("src/*.txt"))
print("score:", score)
"""
LOGS_TO_MLFLOW = f"""{SCORE}
import mlflow
mlflow.set_tracking_uri("{ADDRESS}")
with mlflow.start_run(experiment_id=77) as run:
    mlflow.log_param("batch", 32)
    for step, loss in enumerate([3, float("nan"), score]):
        mlflow.MlflowClient("{ADDRESS}").log_metric(run.info.run_id, "fit/loss", loss, step=step)
    mlflow.log_image(Image.new("RGB", (4, 4)), "sample.png")
"""
# It logs more than fits in one block of W&B's file.
LOGS_TO_WANDB = f"""{SCORE}
import wandb
wandb.login()
with wandb.init(mode="online", dir=".", config={{"fit": {{"batch": 32}}}}) as run:
    for step in range(400):
        run.log({{"loss": score - step, "fit": {{"rate": 0.5}}, "trainer/global_step": 2 * step}})
    run.log({{"sample": wandb.Image(Image.new("RGB", (4, 4)))}})
    run.summary["best"] = score
"""


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")


def logging_project(path, script, **config):
    commands = {split: f"{BIN}/python eval.py {split}" for split in ("dev", "test")}
    return Project(path, {"eval.py": script}, task={"eval": commands}, **config)


def complaints(project):
    notes = [event.text for event in project.events() if isinstance(event, ev.Noted)]
    return [note for note in notes if "could not be written to" in note]


@contextmanager
def mlflow_server(folder):
    def is_up():
        assert server.poll() is None, "the server has ended"
        try:
            return httpx.get(f"{ADDRESS}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    folder.mkdir()
    env = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    command = [SERVER, "server", "--workers=1", f"--port={PORT}"]
    with subprocess.Popen(command, cwd=folder, env=env) as server:
        try:
            wait_until(is_up, seconds=240)
            yield
        finally:
            kill_tree(server.pid)


@pytest.mark.real
@pytest.mark.timeout(900)
@pytest.mark.skipif(not SERVER.exists(), reason="needs `make mlflow`")
def test_a_study_writes_to_an_mlflow_server_and_a_kill_adds_nothing_twice(tmp_path, monkeypatch):
    from mlflow import MlflowClient

    monkeypatch.setenv("MLFLOW_TRACKING_URI", ADDRESS)
    project = logging_project(tmp_path / "repo", LOGS_TO_MLFLOW, tracker="mlflow")
    with mlflow_server(tmp_path / "server"):
        tree = project.run(WIN)
        assert outcomes(tree) == {"1": ("merged", 55)} and tree.trunk.test == 7055
        assert not complaints(project)
        client = MlflowClient(ADDRESS)
        experiment = client.get_experiment_by_name("repo").experiment_id
        runs = {run.data.tags.get("node"): run for run in client.search_runs([experiment])}
        study, baseline, node = runs[None], runs["ROOT"], runs["1"]
        id = node.info.run_id
        assert node.data.tags["mlflow.parentRunId"] == study.info.run_id
        assert node.data.tags["mlflow.source.git.commit"] == tree.trunk.commit
        assert (node.data.tags["hypothesis"], node.data.tags["verdict"]) == (WIN, "merged")
        assert node.data.metrics == {"dev/score": 55, "dev_gain": 5, "fit/loss": 55}
        assert baseline.data.metrics == {"dev/score": 50, "fit/loss": 50}
        assert node.data.params["batch"] == "32"
        assert [file.path for file in client.list_artifacts(id)] == ["sample.png"]
        assert f"/runs/{id}" in write_report(project.session()).read_text()

        # This is what a kill leaves while the node is being sent.
        client.update_run(id, status="RUNNING")
        (project.session().path / "tracker.json").unlink()
        project.resume()
        everywhere = [found.experiment_id for found in client.search_experiments()]
        assert [run.info.status for run in client.search_runs(everywhere)] == ["FINISHED"] * 3
        first, second, third = client.get_metric_history(id, "fit/loss")
        assert (first.value, math.isnan(second.value), third.value) == (3, True, 55)


def test_a_tracker_that_hangs_stops_nothing_and_a_resume_catches_up(tmp_path, monkeypatch):
    from mlflow import MlflowClient

    from arbor.views.trackers.to_mlflow import Mlflow

    project = Project(tmp_path, tracker="mlflow")
    with socket.create_server(("127.0.0.1", PORT)), monkeypatch.context() as hanging:
        hanging.setenv("MLFLOW_TRACKING_URI", ADDRESS)
        hanging.setattr(tracking, "PATIENCE", 5)
        assert outcomes(project.run(WIN)) == {"1": ("merged", 55)}
    assert ["it took no run" in note for note in complaints(project)] == [True]

    project.resume()  # with no address, the runs stay in Arbor's folder
    assert len(complaints(project)) == 1 and not project.git("status", "--porcelain")
    assert "sqlite:///.arbor/trackers/mlflow.db" in write_report(project.session()).read_text()

    runs = StudyRuns(Outgoing.of(project.session()))
    sent = runs.run(runs.tree.trunk)
    tracker = Mlflow(runs.group())
    tracker.send(replace(sent, name="later", labels=sent.labels | {"verdict": "not merged"}))
    odd_names = {"../a": 1, "a@5": 2, "a%5": 3, "/": math.inf}
    tracker.send(replace(sent, key="odd", name="odd", metrics=odd_names))
    client = MlflowClient(f"sqlite:///{tmp_path}/.arbor/trackers/mlflow.db")
    stored = {run.info.run_name: run.data for run in client.search_runs(["1"])}
    assert stored.keys() == {"Study x", "baseline", "later", "odd"}
    assert stored["later"].tags["verdict"] == "not merged"
    assert len(stored["odd"].metrics) == len(odd_names)


def wandb_records(folder):
    """Return a run's records by their type, as W&B's own program reads them."""
    command = [BIN / "wandb", "leet", "inspect", "--json", folder]
    lines = subprocess.run(command, check=True, capture_output=True, cwd=folder).stdout
    records = {}
    for record in map(json.loads, lines.splitlines()):
        records.setdefault(record["type"], []).append(record[record["type"]])
    return records


def updates(records):
    return {name: value for record in records for name, value in record.get("update", {}).items()}


@pytest.mark.real
@pytest.mark.timeout(900)
def test_a_study_writes_to_wandb_offline_and_a_resume_adds_nothing_twice(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    project = logging_project(tmp_path, LOGS_TO_WANDB, tracker="wandb")
    tree = project.run(WIN)
    assert outcomes(tree) == {"1": ("merged", 55)} and tree.trunk.test == 7055
    (project.session().path / "tracker.json").unlink()
    project.resume()
    assert not complaints(project) and not project.git("status", "--porcelain")
    assert "wandb sync .arbor/trackers/wandb/" in write_report(project.session()).read_text()

    runs = [wandb_records(folder) for folder in tmp_path.glob(".arbor/trackers/wandb/offline-*")]
    assert [run["run"][0]["run_group"] for run in runs] == ["x", "x"]
    (node,) = [run for run in runs if updates(run["config"])["node"] == "1"]
    config = updates(node["config"])
    assert (config["hypothesis"], config["verdict"]) == (WIN, "merged")
    assert (config["commit"], config["fit.batch"]) == (tree.trunk.commit, "32")
    summary = updates(node["summary"])
    assert (summary["dev/score"], summary["best"], summary["fit.rate"]) == (55, 55, 0.5)
    *rows, pictures = [record["item"] for record in node["history"]]
    assert [(row["step"], row["loss"]) for row in rows] == [(2 * n, 55 - n) for n in range(400)]
    assert any(name.startswith("pictures/sample") for name in pictures)


@pytest.mark.real
@pytest.mark.parametrize("sandbox", [{"backend": "landlock"}, "off"], ids=["landlock", "off"])
def test_a_project_that_logs_by_itself_runs_without_a_tracker(tmp_path, sandbox):
    script = LOGS_TO_MLFLOW + LOGS_TO_WANDB.removeprefix(SCORE)
    project = logging_project(tmp_path, script, sandbox=sandbox)
    tree = project.run(f"{WIN}; {BIN}/python eval.py dev", task={"eval": {"test": None}})
    assert outcomes(tree) == {"1": ("merged", 55)}
    changed = project.git("diff", "--name-only", "HEAD", tree.trunk.code.commit)
    assert "mlruns" not in changed and "wandb" not in changed
    run = StudyRuns(Outgoing.of(project.session())).run(tree.trunk)
    assert {curve.name for curve in run.curves} == {"fit/loss", "loss", "fit.rate"}
