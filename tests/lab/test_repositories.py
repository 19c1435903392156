"""Look-alikes of people's repositories: what works in their checkout works in a study."""

import os
import re
import subprocess
import sys

import pytest

from arbor.errors import UsageError
from arbor.lab.sandbox.landlock import Landlock
from arbor.views.data.next_steps import commands
from tests.support.labs import DEV_ONLY, baseline_score
from tests.support.projects import BIN, EVAL, Project, needs_sandbox, outcomes

WIN = "echo 1 > src/a.txt"
MERGED = {"1": ("merged", 51)}
needs_landlock = pytest.mark.skipif(bool(Landlock.probe()), reason="needs Landlock")


def evaluating(first):
    return {"eval.sh": f"set -e\n{first}\n{EVAL}"}


def changed_by_trunk(project):
    names = project.git("diff", "--name-only", "main", "research/x/trunk").split()
    return [
        name for name in names if not re.match(r"\.arbor-eval/|\.dvc|dvc\.(yaml|lock)|\.git", name)
    ]


def notes(project):
    return "\n".join(event.text for event in project.events() if event.type == "noted")


def test_an_old_result_cannot_pass_for_a_fresh_one(tmp_path):
    script = f"[ -e outputs/score ] || ({EVAL.strip()}) > outputs/score; cat outputs/score"
    project = Project(
        tmp_path,
        {"eval.sh": script},
        {"outputs/score": "score: 99\n", "best.ckpt": ""},
        task=DEV_ONLY,
    )
    assert outcomes(project.run(WIN)) == MERGED
    assert "look like results of your own runs: best.ckpt" in notes(project)


def test_an_input_that_is_named_like_a_result_is_shared_once_the_baseline_needs_it(tmp_path):
    project = Project(
        tmp_path,
        evaluating("cat models/pretrained.pt"),
        {"models/pretrained.pt": "weights\n"},
        task=DEV_ONLY,
    )
    assert outcomes(project.run(WIN)) == MERGED
    assert "these are inputs" in notes(project)


def test_a_trackers_files_are_written_afresh_and_the_users_stay(tmp_path):
    old = {"mlflow.db": "old\n", "runs/1/events": "old\n", "history.csv": "old\n"}
    project = Project(
        tmp_path,
        evaluating("mkdir -p runs/2; echo new | tee -a mlflow.db history.csv runs/2/events"),
        old,
        task=DEV_ONLY,
    )
    assert outcomes(project.run(WIN)) == MERGED
    assert {name: (tmp_path / name).read_text() for name in old} == old


def test_an_input_that_is_read_and_written_is_copied_for_each_run(tmp_path):
    project = Project(
        tmp_path,
        evaluating('[ "$(cat shop.db)" = rows ]; echo more >> shop.db'),
        {"shop.db": "rows\n"},
        task=DEV_ONLY,
    )
    assert outcomes(project.run(WIN)) == MERGED
    assert (tmp_path / "shop.db").read_text() == "rows\n"


def test_a_file_that_was_never_committed_is_shared_and_named(tmp_path):
    project = Project(tmp_path, evaluating(". ./settings.sh"), task=DEV_ONLY)
    project.write({"settings.sh": "true\n"})
    assert outcomes(project.run(WIN)) == MERGED
    assert "no node can change them: settings.sh" in notes(project)


def test_thousands_of_loose_inputs_are_all_there(tmp_path):
    project = Project(
        tmp_path, evaluating("[ $(cat images/*.png | wc -l) = 3500 ]") | {"images/README": ""}
    )
    project.write(
        {".git/info/exclude": "*.png\n"} | {f"images/{number}.png": "x\n" for number in range(3500)}
    )
    assert outcomes(project.run(WIN, task=DEV_ONLY)) == MERGED


def test_what_an_executors_trial_run_writes_is_not_committed_and_voids_nothing(tmp_path):
    run = (
        "d=results/$(date +%N); mkdir -p $d/.hydra; touch $d/.hydra/config.yaml $d/curve.csv; "
        "date +%N > plot.svg"
    )
    files = evaluating(f"{run}; rm -f report.html") | {"plot.svg": "", "report.html": ""}
    project = Project(tmp_path, files, task=DEV_ONLY | {"editable": ["src/"]})
    assert (
        outcomes(project.run(f"{WIN}; sh eval.sh dev; mkdir wandb; touch wandb/run train.log"))
        == MERGED
    )
    assert changed_by_trunk(project) == ["src/a.txt"]


def test_an_ignore_file_that_matches_dvcs_own_files_is_no_obstacle(tmp_path):
    project = Project(
        tmp_path, {".gitignore": "/arbor.yaml\n*.lock\n*.yaml\n*.json\n.*\n!.gitignore\n"}
    )
    assert outcomes(project.run(WIN, task=DEV_ONLY)) == MERGED
    assert project.experiments()["x-n1"] == 51


def test_what_is_kept_stays_with_the_node_and_dvc_brings_it_back(tmp_path):
    write = "mkdir -p runs; cat src/*.txt > runs/curve.csv; echo $1 > model.pt"
    project = Project(tmp_path, evaluating(write), task={"eval": {"keep": ["runs/", "*.pt"]}})
    project.run("echo -3 > src/a.txt", WIN)
    assert re.search("Kept.*model.pt.*runs/curve.csv", project.arbor("show", "1")[1])
    subprocess.run(
        [BIN / "dvc", "exp", "apply", "x-n1"], cwd=tmp_path, check=True, capture_output=True
    )
    assert [(tmp_path / name).read_text() for name in ("runs/curve.csv", "model.pt")] == [
        "-3\n0\n",
        "dev\n",
    ]


def test_a_study_starts_in_a_subfolder(tmp_path):
    files = {
        "app/eval.sh": "cat ../shared.txt\n" + EVAL,
        "app/src/test.test": "7\n",
        "shared.txt": "hello\n",
    }
    files["app/src/base.txt"] = "0\n"
    project = Project(
        tmp_path, files, task={"hidden": ["src/test.test"]}, ideas=[f"! cat src/test.test && {WIN}"]
    )
    (tmp_path / "arbor.yaml").rename(tmp_path / "app/arbor.yaml")
    inside = Project.at(tmp_path / "app")
    assert inside.arbor("run", "--run-name", "x")[0] == 0
    assert changed_by_trunk(project) == ["app/src/a.txt"]
    assert project.session().load().trunk.test == 58 and inside.arbor("show")[0] == 0
    assert inside.arbor("merge")[0] == 0 and (tmp_path / "app/src/a.txt").exists()


def test_a_lone_script_is_refused_with_a_cure_that_works(tmp_path, on_twins):
    project = Project(tmp_path, {"train.py": "print('score: 1')\n"})
    project.git("rm", "-rq", "src", "eval.sh")
    project.git("commit", "-qm", "One script")
    project.configure(task={"eval": {"dev": f"{BIN}/python train.py", "test": None}})
    with pytest.raises(UsageError, match=r"set task.editable=\[train.py\]"):
        project.run("sed -i s/1/2/ train.py")
    assert (
        project.run("sed -i s/1/2/ train.py", name="y", task={"editable": ["train.py"]}).trunk.dev
        == 2
    )


def test_a_script_that_also_trains_is_pointed_out_and_can_be_opened_alone(tmp_path, on_twins):
    project = Project(
        tmp_path, {"train.sh": EVAL}, task={"eval": {"dev": "sh train.sh dev", "test": None}}
    )
    edit = "sed -i s/50/51/ train.sh"
    assert project.run(edit).nodes["1"].reason == "void: train.sh is protected"
    assert "add '!train.sh' to task.protected" in notes(project)
    assert outcomes(project.run(edit, name="y", task={"protected": ["!train.sh"]})) == MERGED


@pytest.mark.rehearsed
def test_what_would_stop_every_winner_is_met_in_the_rehearsal(tmp_path, on_twins):
    project = Project(tmp_path, evaluating('[ "$ARBOR_NODE" = ROOT ]'))
    with pytest.raises(UsageError, match="A rehearsal with a trivial change failed"):
        project.run(WIN)
    assert not [event for event in project.events() if event.type == "began"]


@pytest.mark.rehearsed
def test_a_rehearsal_leaves_nothing_behind(tmp_path):
    project = Project(tmp_path, task=DEV_ONLY)
    assert outcomes(project.run(WIN)) == MERGED
    assert "rehearsal" not in project.git("for-each-ref")
    assert changed_by_trunk(project) == ["src/a.txt"]


@needs_sandbox
def test_reproducing_the_best_runs_trunks_code_under_an_editable_install(tmp_path, monkeypatch):
    repo, venv = tmp_path / "repo", tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "project.pth").write_text(f"{repo}/src\n")
    monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}")
    files = {
        "src/model.py": "X = 1\n",
        "run.py": "import model; print('score:', model.X + int(open('n.csv').read()))",
    }
    project = Project(
        repo,
        files,
        {"n.csv": "10"},
        task={"eval": {"dev": f"{venv}/bin/python run.py", "test": None}},
    )
    lines = commands(project.run("echo X = 2 > src/model.py"))
    check = f"{lines['Reproduce the best'].removesuffix(')')} && cat .arbor-eval/metrics.json)"
    env = os.environ | {"PATH": f"{os.environ['PATH']}:{BIN}", "TMPDIR": str(tmp_path)}
    assert (
        '"score": 12'
        in subprocess.run(check, shell=True, env=env, capture_output=True, text=True).stdout
    )


def test_a_plain_merge_keeps_arbors_files_off_the_first_parent_line(tmp_path, on_twins):
    project = Project(tmp_path)
    project.run(WIN)
    assert project.arbor("merge")[0] == 0
    touched = project.git("log", "--first-parent", "--name-only", "--format=", "main~1..main")
    assert touched.split() == ["src/a.txt"]


def test_nothing_of_one_run_is_left_for_the_next_in_a_checkout_that_is_used_again(tmp_path):
    spoil = """[ ! -e left ]; touch left
[ $(cat table) = 1 ]; touch -r table old; echo 2 > table; touch -r old table"""
    project = Project(tmp_path, evaluating(spoil) | {"table": "1\n"})
    tree = project.run("echo -1 > src/b.txt", WIN, "rm src/a.txt")
    assert [node.dev for node in tree.walk()] == [49, 51, 50]


@pytest.mark.parametrize(("reads", "is_refused"), [("true", True), ("cat conf/*", False)])
def test_beside_a_lone_training_script_only_files_that_it_names_count_as_editable(
    tmp_path, reads, is_refused, on_twins
):
    files = {
        "train.sh": f"{reads}; echo score: 1",
        "conda.yaml": "name: x",
        "MLproject": "name: x",
        "conf/a.yaml": "{}",
    }
    project = Project(tmp_path, files, task={"eval": {"dev": "sh train.sh", "test": None}})
    project.git("rm", "-rq", "src", "eval.sh")
    project.git("commit", "-qm", "Keep one script")
    if is_refused:
        with pytest.raises(UsageError, match=r"task.editable=\[train.sh]"):
            project.run("true")
    else:
        assert project.run("true").cycles == 1


def test_a_pickle_in_a_data_folder_is_an_input_even_if_the_script_can_do_without(tmp_path):
    files = {
        "eval.sh": "echo score: $(cat data/chars/meta.pkl data/model.pkl | wc -l)",
        "data/chars/prepare.py": "",
    }
    project = Project(
        tmp_path, files, {"data/chars/meta.pkl": "vocabulary\n", "data/model.pkl": "stale\n"}
    )
    assert baseline_score(project) == 1


@pytest.mark.rehearsed
@pytest.mark.parametrize(
    "backend",
    [
        pytest.param("bubblewrap", marks=needs_sandbox),
        pytest.param("landlock", marks=needs_landlock),
    ],
)
def test_a_repository_in_the_home_folder_runs_and_keeps_its_caches_warm(home, backend):
    (home / ".cache").mkdir()
    project = Project(
        home / "code/repo",
        evaluating("touch ~/.cache/weights"),
        sandbox={"backend": backend},
        task=DEV_ONLY,
    )
    tree = project.run(f"ls ~/.cache; cat {project.path}/arbor.yaml 2> /dev/null; {WIN}")
    assert outcomes(tree) == MERGED and not (home / ".cache/weights").exists()
    assert tree.nodes["1"].report == ("weights" if backend == "bubblewrap" else "")


def test_a_study_runs_whatever_kind_of_repository_git_makes_by_default(tmp_path, monkeypatch):
    project = Project(tmp_path)
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable")
    assert outcomes(project.run(WIN, task=DEV_ONLY)) == MERGED
