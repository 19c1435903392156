"""DVC projects of each usual shape."""

import json
import os
import subprocess

import pytest
import yaml

from arbor.views.data.next_steps import commands
from tests.support.projects import BIN, Project, outcomes

SCORE = 'echo "{\\"score\\": $(cat model.txt)}"'
TRAIN = {"cmd": "sh train.sh", "deps": ["train.sh"], "outs": ["model.txt"]}
WIN = "echo 'echo 2 > model.txt' > train.sh"
MERGED = {"1": ("merged", 2)}

# Each stage starts DVC anew. `make test` runs one such project, in test_files_and_git.py.
pytestmark = pytest.mark.heavy


def dvc(folder, *args):
    done = subprocess.run([BIN / "dvc", *args], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def pipeline(path, evaluate, files=(), stage="evaluate", folder="", **top_level):
    """The model is a number, and so is its score."""
    stages = {"train": TRAIN, "evaluate": evaluate}
    usual = {
        "dvc.yaml": yaml.safe_dump({"stages": stages, **top_level}),
        "train.sh": "echo 1 > model.txt\n",
        ".dvc/config": "",
        ".dvc/.gitignore": "/cache\n/tmp\n",
        ".gitignore": "arbor.yaml\n/model.txt\n",
    }
    files = {folder + name: text for name, text in (usual | dict(files)).items()}
    return Project(path, files, task={"eval": {"dev": {"stage": stage}, "test": None}})


def scoring(file, **more):
    return {
        "cmd": f"{SCORE} > {file}",
        "deps": ["model.txt"],
        "metrics": [{file: {"cache": False}}],
    } | more


def test_with_metrics_in_a_cached_folder_a_node_has_its_own_model_and_plots(tmp_path):
    script = f"mkdir eval; {SCORE} > eval/metrics.json; (echo loss; cat model.txt) > eval/curve.csv"
    evaluate = {"cmd": "sh score.sh", "deps": ["model.txt"], "outs": ["eval"]}
    listed = {"metrics": ["eval/metrics.json"], "plots": ["eval/curve.csv"]}
    repo = tmp_path / "repo"
    project = pipeline(repo, evaluate, {"score.sh": script}, **listed)
    assert [node.dev for node in project.run(WIN, WIN.replace("2", "0")).walk()] == [2, 0]

    plots = json.loads(dvc(repo, "plots", "diff", "x-n1", "x-n2", "--json", "--split"))
    points = plots["data"]["eval/curve.csv"][0]["anchor_definitions"]["<DVC_METRIC_DATA>"]
    assert {point["rev"]: point["loss"] for point in points} == {"x-n1": "2", "x-n2": "0"}

    project.git("init", "-q", "--bare", str(tmp_path / "hub"))
    project.git("remote", "add", "origin", str(tmp_path / "hub"))
    dvc(repo, "remote", "add", "--local", "--default", "store", str(tmp_path / "store"))
    dvc(repo, "exp", "push", "origin", "x-n1")
    assert "2\n" in [path.read_text() for path in (tmp_path / "store").rglob("*") if path.is_file()]
    dvc(repo, "exp", "apply", "x-n2")
    assert (repo / "model.txt").read_text() == "0\n"


@pytest.mark.parametrize(
    ("stages", "name"),
    [
        ({"foreach": ["dev", "other"], "do": scoring("${item}.json")}, "evaluate@dev"),
        (scoring("${item.split}.json", matrix={"split": ["dev", "other"]}), "evaluate@dev"),
    ],
    ids=["foreach", "matrix"],
)
def test_a_stage_may_be_one_of_a_group(tmp_path, stages, name):
    assert outcomes(pipeline(tmp_path, stages, stage=name).run(WIN)) == MERGED


def test_the_metrics_file_may_be_the_only_one_in_its_folder(tmp_path):
    project = pipeline(
        tmp_path, scoring("reports/scores.json"), {"reports/scores.json": '{"score": 99}'}
    )
    assert outcomes(project.run(WIN)) == MERGED
    assert json.loads(project.on_trunk("reports/scores.json")) == {"score": 2}


def test_a_project_may_be_a_subfolder(tmp_path):
    project = pipeline(tmp_path, scoring("scores.yaml"), folder="ml/")
    project.configure(ideas=[WIN])
    (tmp_path / "arbor.yaml").rename(tmp_path / "ml/arbor.yaml")
    assert Project.at(tmp_path / "ml").arbor("run", "--run-name", "x")[0] == 0
    assert outcomes(project.session().load()) == MERGED


def test_params_are_composed_again_when_a_node_edits_hydras_folder(tmp_path):
    files = {
        ".dvc/config": "[hydra]\nenabled = True\n",
        "conf/config.yaml": "size: 1\n",
        "params.yaml": "size: 1\n",
    }
    files["train.sh"] = "sed -n 's/^size: //p' params.yaml > model.txt"
    project = pipeline(tmp_path, scoring("scores.yaml"), files)
    assert outcomes(project.run("echo size: 2 > conf/config.yaml")) == MERGED
    assert project.on_trunk("params.yaml") == "size: 2"


def test_dvclive_works_with_its_defaults(tmp_path):
    script = """import dvclive
with dvclive.Live() as live: live.log_metric('score', int(open('model.txt').read()))"""
    evaluate = {"cmd": f"{BIN}/python score.py", "deps": ["model.txt"]}
    project = pipeline(tmp_path, evaluate, {"score.py": script}, metrics=["dvclive/metrics.json"])
    assert outcomes(project.run(f"{WIN}; sh train.sh; {BIN}/python score.py")) == MERGED
    assert json.loads(project.on_trunk("dvclive/metrics.json")) == {"score": 2}


def test_a_command_can_run_dvc_over_tracked_data_which_it_cannot_write(tmp_path, home):
    project = pipeline(tmp_path, scoring("scores.yaml", deps=["model.txt", "rows.csv"]))
    project.write({"rows.csv": "1\n"})
    dvc(tmp_path, "add", "rows.csv")
    project.git("add", "-A")
    project.git("commit", "-qm", "Track the data")
    repro = f"{BIN}/dvc repro -q evaluate"
    project.configure(task={"eval": {"dev": f"{repro} && cat scores.yaml"}})
    assert outcomes(project.run(f"git diff --quiet && {WIN} && {repro}")) == MERGED
    line = commands(project.session().load())["Reproduce the best"].removesuffix(")")
    env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "TMPDIR": str(home)}
    check = f"{line} && cat scores.yaml)"
    assert b'"score": 2' in subprocess.run(check, shell=True, env=env, capture_output=True).stdout
    assert ".dvcignore" not in project.git("diff", "--name-only", "main", "research/x/trunk")


def test_an_executor_can_run_the_stages_and_declare_a_dependency_but_not_change_a_command(tmp_path):
    project = pipeline(tmp_path, scoring("scores.yaml"))
    declare = (
        "echo 2 > size; echo 'cat size > model.txt' > train.sh; "
        "sed -i 's/- train.sh/&\\n    - size/' dvc.yaml"
    )
    tree = project.run(
        f"{declare}; {BIN}/dvc repro evaluate && grep 2 scores.yaml",
        "sed -i 's/cat m/echo 9 #/' dvc.yaml",
    )
    assert [(node.status, node.dev) for node in tree.walk()] == [("merged", 2), ("failed", None)]
    assert tree.nodes["2"].reason == "void: dvc.yaml is protected"
    code, output = project.arbor("merge")
    assert code == 0 and "dvc repro" in output
    stages = yaml.safe_load((tmp_path / "dvc.yaml").read_text())["stages"]
    assert (list(stages), stages["train"]["deps"]) == (["evaluate", "train"], ["train.sh", "size"])
