"""Studies of a real pipeline, which count how often each stage runs."""

import os
import re
import subprocess
from collections import Counter

import pytest

from arbor.lab.dvc.objects import Objects, md5
from arbor.lab.repo.project import STAGE_RESULTS
from arbor.views.data.next_steps import commands
from tests.support.projects import BIN, Project, outcomes

pytestmark = pytest.mark.heavy  # each stage starts DVC anew

PIPELINE = """stages:
  detect: {cmd: "sh detect.sh ${detect.threshold}", deps: [detect.sh], outs: [boxes]}
  track:
    cmd: sh track.sh ${track.threshold}
    deps: [track.sh, boxes]
    outs: [model.txt]
  dev: {cmd: sh score.sh dev model.txt, deps: [model.txt], metrics: [{dev.yaml: {cache: false}}]}
  prepare: {cmd: sh prepare.sh, deps: [prepare.sh], outs: [prepared.txt]}
  test:
    cmd: sh score.sh test prepared.txt
    deps: [model.txt, prepared.txt]
    metrics: [{test.yaml: {cache: false}}]
"""
FILES = {
    "dvc.yaml": PIPELINE,
    ".dvc/config": "",
    ".dvc/.gitignore": "/cache\n/tmp\n",
    ".gitignore": "/arbor.yaml\n/boxes\n/model.txt\n/prepared.txt\n",
    "params.yaml": "detect:\n  threshold: 1\ntrack:\n  threshold: 1\n",
    "detect.sh": "echo RAN detect; . ./offset.sh; mkdir boxes; echo $(($1 + OFFSET)) > boxes/a",
    "offset.sh": "OFFSET=10",  # no stage declares it
    "track.sh": "echo RAN track; echo $(($(cat boxes/a) + $1)) > model.txt",
    "prepare.sh": "echo RAN prepare; rev secret.csv > prepared.txt",
    "secret.csv": "001\n",  # nor this
    "score.sh": "echo score: $(($(cat model.txt) + $(cat $2))) > $1.yaml",
}
STAGES = {"dev": {"stage": "dev"}, "test": {"stage": "test"}}


def shell(project, command, typing=""):
    env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    done = subprocess.run(
        command, shell=True, cwd=project.path, env=env, input=typing, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def reproduced(folder):
    """Return a project whose user has run the dev stages, and committed the lock."""
    project = Project(folder, FILES, task={"eval": STAGES})
    shell(project, "dvc repro -q dev && git add -A && git commit -qm Reproduce")
    return project


def threshold(value):
    return f"sed -i '4s/: .*/: {value}/' params.yaml"


def counted_study(project, *ideas, name="x", **config):
    """Return a study's tree, and how often each stage ran in it."""
    runs = Counter()

    def count(tree, event):  # at once, since a run that is taken again gets a new log
        if event.type == "measured":
            log = project.session(name).run_files.folder(event.measurement.key) / "eval.log"
            runs.update(re.findall(r"^RAN (\w+)$", log.read_text(), re.MULTILINE))

    return project.run(*ideas, name=name, listener=count, **config), runs


def test_no_stage_runs_twice_on_the_same_files_in_a_study_or_in_the_next(tmp_path):
    project = reproduced(tmp_path)
    looks_around = "test ! -e prepared.txt && ! cat secret.csv && dvc status -q track"
    tree, runs = counted_study(project, f"{looks_around} && {threshold(5)}", threshold(3))
    assert outcomes(tree) == {"1": ("merged", 32), "2": ("done", 28)}
    assert (tree.root.test, tree.trunk.test) == (112, 116)
    assert runs == {"track": 2, "prepare": 1}
    cache = Objects(tmp_path / ".dvc/cache")
    assert "100\n" not in [path.read_text() for path in cache.cache.glob("files/md5/*/*")]

    later, runs = counted_study(project, f"! cat secret.csv && {threshold(5)}", name="y")
    assert outcomes(later) == {"1": ("merged", 32)}
    assert runs == {}
    assert later.nodes["1"].runs("dev")[0].spared["track"] > 0

    def has_model(text):
        (tmp_path / ".git/model").write_text(text)
        return cache.path(md5(tmp_path / ".git/model")).exists()

    assert has_model("14\n")
    shell(project, commands(tree)["Free the losers' outputs"], typing="y\n")
    assert [has_model(text) for text in ("12\n", "16\n", "14\n")] == [True, True, False]
    assert project.arbor("clean", "x", "--stages")[0] == 0
    assert not (tmp_path / ".git" / STAGE_RESULTS).exists()


def test_a_lock_from_before_an_undeclared_change_is_not_used(tmp_path):
    project = reproduced(tmp_path)
    shell(project, "echo OFFSET=20 > offset.sh && git commit -qam Shift && dvc status -q dev")
    tree, runs = counted_study(project, task={"eval": {"test": None}})
    assert tree.root.dev == 44
    assert runs == {"detect": 1, "track": 1}


def test_trunk_is_measured_afresh_once_a_held_out_stage_turns_out_to_vary(tmp_path):
    noise = "$(od -An -N3 -tu4 /dev/urandom)"
    noisy = f"echo $(($(cat model.txt) * 1000000000 + {noise})) > prepared.txt"
    project = Project(tmp_path, FILES | {"prepare.sh": noisy}, task={"eval": STAGES})
    tree = project.run(threshold(2), gate={"kind": "noise", "max_repeats": 3})
    scores = [run.score for run in tree.root.runs("test")]
    assert len(set(scores)) == len(scores) > 1
