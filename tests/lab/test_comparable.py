"""A score is its commit's own, and is compared only with one of the same inputs and unit."""

import pytest

from arbor.views.report.report import write_report
from tests.support.projects import BIN, Project, outcomes

PIPELINE = f"""stages:
  prepare: {{cmd: sh prepare.sh, deps: [prepare.sh], params: [rows], outs: [rows.txt]}}
  train:
    cmd: {BIN}/python train.py > model.txt
    deps: [train.py, rows.txt]
    params: [depth]
    outs: [model.txt]
  dev: {{cmd: sh score.sh, deps: [model.txt], metrics: [{{dev.json: {{cache: false}}}}]}}
"""
TRAIN = """from bonus import BONUS
print(int(open("rows.txt").read()) - int(open("params.yaml").read().split()[-1]) + BONUS)
"""


@pytest.mark.heavy  # each stage starts DVC anew
def test_a_stage_is_reused_only_for_commits_that_cannot_differ_for_it(tmp_path):
    files = {
        "dvc.yaml": PIPELINE,
        ".dvc/config": "",
        "params.yaml": "rows: 50\ndepth: 1\n",
        "prepare.sh": "echo preparing; sed -n 's/^rows: //p' params.yaml > rows.txt",
        "train.py": TRAIN,
        "bonus.py": "BONUS = 0\n",  # train imports it, and doesn't say so
        "score.sh": 'echo "{\\"score\\": $(cat model.txt)}" > dev.json',
    }
    project = Project(tmp_path, files, task={"eval": {"dev": {"stage": "dev"}, "test": None}})
    deeper = "sed -i 's/depth: 1/depth: 5/' params.yaml"
    ideas = [
        "echo BONUS = -30 > bonus.py",
        f"{deeper}; echo BONUS = 2 > bonus.py",
        deeper,
        "sed -i s/50/60/ params.yaml",
    ]
    tree = project.run(*ideas)
    assert [node.dev for node in tree.walk()] == [19, 47, 45, 59]
    logs = [log.read_text() for log in project.session().path.glob("evals/*/eval.log")]
    assert sum("preparing" in log for log in logs) == 2


@pytest.mark.heavy  # each stage starts DVC anew
def test_a_stage_that_only_looks_at_a_files_size_is_run_again(tmp_path):
    stages = """stages:
  train: {cmd: sh train.sh, deps: [train.sh], outs: [model.txt]}
  dev:
    cmd: 'echo score: $(cat model.txt) > dev.yaml'
    deps: [model.txt]
    metrics: [{dev.yaml: {cache: false}}]
"""
    files = {"dvc.yaml": stages, ".dvc/config": "", "train.sh": "stat -c %s src/* > model.txt"}
    project = Project(tmp_path, files, task={"eval": {"dev": {"stage": "dev"}, "test": None}})
    assert outcomes(project.run("echo 1234 > src/base.txt")) == {"1": ("merged", 5)}


def changing(project, files):
    """Return a listener that writes the files once the first node has begun."""

    def listener(tree, event):
        if event.type == "began" and event.node == "1":
            project.write(files)

    return listener


def test_when_ignored_data_changes_trunk_is_measured_afresh(tmp_path, on_twins):
    project = Project(tmp_path, ignored={"src/data.txt": "0\n"})
    lift = changing(project, {"src/data.txt": "10\n"})
    tree = project.run("echo note > NOTES", "echo 1 > src/a.txt", listener=lift)
    assert outcomes(tree) == {"1": ("done", 60), "2": ("merged", 61)}
    assert (tree.root.dev, tree.root.test) == (60, 60)
    assert "changed during the study" in write_report(project.session()).read_text()


def test_when_a_submodule_changes_trunk_is_measured_afresh(tmp_path):
    library = Project(tmp_path / "library", {"value": "1"})
    project = Project(tmp_path / "repo", {"eval.sh": 'echo "score: $(cat library/value)"'})
    project.git(
        "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.path), "library"
    )
    project.git("commit", "-qm", "Add a submodule")
    lift = changing(project, {"library/value": "9"})
    assert outcomes(project.run("echo note > NOTES", listener=lift)) == {"1": ("done", 9)}


def test_data_that_keeps_changing_stops_the_study_and_is_named(tmp_path, on_twins):
    project = Project(tmp_path, ignored={"src/data.txt": "0\n"})

    def touch(tree, event):
        if tree.running and event.type == "submitted":
            (tmp_path / "src/data.txt").touch()

    tree = project.run("echo 1 > src/a.txt", listener=touch)
    assert tree.stopped.reason == "error" and "src/data.txt" in tree.stopped.detail
    assert not tree.merged


def test_a_node_is_held_to_the_line_on_which_the_baseline_reported(tmp_path, on_twins):
    files = {"eval.sh": "cat log", "log": "epoch 1 score=0\nscore: 1\n"}
    tree = Project(tmp_path, files).run(
        "echo epoch 1 score=9 > log", "printf 'score: 2\\nTest score: 9\\n' > log"
    )
    assert outcomes(tree) == {"1": ("failed", None), "2": ("merged", 2)}
    assert tree.root.runs("dev")[0].line == "score: 1"


def test_a_time_in_another_unit_is_converted_to_the_baselines(tmp_path, on_twins):
    files = {"eval.sh": 'echo "Time (mean): $(cat took) +- 3.1 ms"', "took": "300.0 ms"}
    metric = {"name": "time", "direction": "minimize", "regex": r"mean\): (\S+)"}
    tree = Project(tmp_path, files, task={"metric": metric}).run(
        "echo 1.2 s > took", "echo 900 us > took"
    )
    assert outcomes(tree) == {"1": ("done", 1200), "2": ("merged", 0.9)}
