import csv

import pytest

from arbor.errors import UsageError
from tests.support.projects import EVAL, Project


def test_each_slot_gets_its_own_share_of_the_exported_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,4,6,7")
    project = Project(tmp_path, {"eval.sh": f"echo on $CUDA_VISIBLE_DEVICES\n{EVAL}"}, coordinator={"parallel": 2})
    tree = project.run(*["echo $CUDA_VISIBLE_DEVICES; echo -1 > src/a.txt"] * 2)
    assert {node.report for node in tree.walk()} == {"3,4", "6,7"}
    for node in tree.walk():
        assert f"on {node.report}" in (project.session().eval_dir(node.measurements[0].key) / "eval.log").read_text()
    with pytest.raises(UsageError, match="need 6, and 4 are visible"):
        project.run(name="y", compute={"gpus_per_slot": 3})


def test_a_timing_is_measured_while_no_other_command_runs(tmp_path):
    (shared := tmp_path / "shared").mkdir()
    project = Project(
        tmp_path / "repo",
        {"eval.sh": f"ls {shared} | grep . && exit 1\n{EVAL}"},
        task={"eval": {"exclusive": True}},
        sandbox={"writable": [str(shared)]},
        coordinator={"parallel": 2},
    )
    quick = f"until [ -e {shared}/busy ]; do sleep 0.1; done; echo -1 > src/a.txt"
    tree = project.run(quick, f"touch {shared}/busy; sleep 3; rm {shared}/busy")
    assert tree.nodes["1"].dev == 49


@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local"])
def test_a_sweep_runs_independent_studies_and_compares_them_over_seeds(tmp_path, launcher):
    project = Project(tmp_path, ideas=["echo $((ARBOR_SEED + 1)) > src/a.txt"], task={"eval": {"test": None}})
    axes = ["seed=0,2", *["coordinator.merge_threshold=0,50"] * (launcher == "basic")]
    code, output = project.arbor("run", "-m", "--run-name", "s", *axes, f"hydra/launcher={launcher}")
    assert code == 0, output
    folder = tmp_path / ".arbor/sweeps/s"
    with (folder / "comparison.csv").open() as file:
        gains = [float(row["gain"]) for row in csv.DictReader(file)]
    assert gains == [2, 0][: len(axes)] and (folder / "comparison.svg").exists()
    trees = [project.session(path.parent.name).load() for path in tmp_path.glob(".arbor/sessions/*/events.jsonl")]
    assert len(trees) == 2 * len(axes) and not any(tree.config["coordinator"]["lessons"] for tree in trees)
    assert project.git("status", "--porcelain") == ""
