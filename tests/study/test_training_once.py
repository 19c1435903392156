"""`task.eval.train`, and stages that train upstream."""

import json

import pytest

from tests.support.projects import Project, needs_sandbox, outcomes

TRAIN = """echo TRAINING for $ARBOR_SPLIT. $(cat held_out 2> /dev/null); mkdir -p out
echo $(($(cat src/base.txt) + ARBOR_SEED % NOISE)) > out/model
"""


@needs_sandbox
@pytest.mark.parametrize("noise", [pytest.param(1, marks=pytest.mark.heavy), 3])
@pytest.mark.real
def test_a_commit_is_trained_once_for_a_seed_with_nothing_held_out(tmp_path, noise):
    files = {"train.sh": TRAIN, "eval.sh": "echo score: $(cat out/model)"}
    task = {
        "eval": {"train": "sh train.sh", "final": "sh eval.sh final"},
        "hidden": ["held_out"],
        "vars": {"NOISE": noise},
    }
    project = Project(tmp_path, files, {"held_out": "MARKER"}, task=task, gate={"kind": "noise"})
    tree = project.run("echo 80 > src/base.txt", "echo 40 > src/base.txt")
    assert [status for status, _ in outcomes(tree).values()] == ["merged", "done"]
    runs = list(tree.measurements.values())
    logs = [(project.session().run_files.folder(run.key) / "eval.log").read_text() for run in runs]
    assert (
        sum("TRAINING for .\n" in log for log in logs)
        == len({(run.tree, run.seed) for run in runs})
        <= len(runs) - 4
    )
    assert all(run.score % 40 == run.seed % noise for run in runs) and "MARKER" not in "".join(logs)


@pytest.mark.parametrize(
    ("seed", "is_told"), [("7", True), pytest.param("$ARBOR_SEED", False, marks=pytest.mark.heavy)]
)
@pytest.mark.real
@pytest.mark.heavy  # each stage starts DVC anew
def test_repeats_vary_the_seed_of_an_upstream_training_or_say_that_they_do_not(
    tmp_path, seed, is_told
):
    stages = {
        "train": {"cmd": "sh train.sh", "deps": ["train.sh", "src"], "outs": ["model"]},
        "score": {
            "cmd": "cp model s.yaml",
            "deps": ["model"],
            "metrics": [{"s.yaml": {"cache": False}}],
        },
    }
    files = {
        "dvc.yaml": json.dumps({"stages": stages}),
        ".dvc/config": "",
        "train.sh": f"echo score: {seed} > model",
    }
    task = {"eval": {"dev": {"stage": "score"}, "test": None}}
    project = Project(tmp_path, files, task=task, gate={"kind": "noise"}, ideas=["true"])
    _, output = project.arbor("run", "--run-name", "x")
    assert ("Repeats run only the stage that scores" in output) == is_told, output
    assert (len({run.score for run in project.session().load().root.runs("dev")}) == 1) == is_told
