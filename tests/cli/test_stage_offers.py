"""`arbor init` offers the stages and metrics of a DVC pipeline."""

import io

import pytest

from arbor.cli.onboarding import questions
from arbor.cli.onboarding.contract import Contract
from arbor.cli.onboarding.stage_offers import find_offers
from arbor.config import DvcStage, Invocation
from arbor.errors import UsageError
from arbor.guesses import stages
from tests.support.projects import Project

PIPELINE = """stages:
  train: {cmd: sh train.sh, outs: [model.txt]}
  evaluate:
    foreach: [val, test]
    do: {cmd: sh score.sh, deps: [model.txt], metrics: ["${item}.yaml"]}
"""


def contract_for(folder, *overrides, metrics="rmse: 2.5\nmodel: forest\n", subfolder=""):
    files = {"dvc.yaml": PIPELINE, "val.yaml": metrics, ".dvc/config": ""}
    project = Project(folder, {subfolder + name: text for name, text in files.items()})
    project.git("rm", "-q", "eval.sh")
    (folder / "arbor.yaml").unlink()
    return Contract(Invocation(cwd=folder / subfolder, overrides=list(overrides)))


@pytest.mark.parametrize("subfolder", ["", "ml/"])
def test_with_yes_the_stages_and_their_only_metric_are_taken(tmp_path, subfolder):
    contract = contract_for(tmp_path, subfolder=subfolder)
    questions.guess(contract)
    task = contract.settings.config.task
    assert task.eval.dev == DvcStage(stage="evaluate@val")
    assert task.eval.test == DvcStage(stage="evaluate@test")
    assert (task.metric.name, task.metric.direction) == ("rmse", "minimize")


def test_with_yes_one_of_several_metrics_must_be_named(tmp_path):
    metrics = "auc: {val: 0.5}\nloss: 1\n"
    with pytest.raises(UsageError, match=r"reports auc\.val, loss"):
        questions.guess(contract_for(tmp_path / "a", metrics=metrics))
    contract = contract_for(tmp_path / "b", "task.metric.name=loss", metrics=metrics)
    questions.guess(contract)
    assert contract.settings.config.task.metric.direction == "minimize"


def test_the_interview_lists_them_and_enter_takes_the_guesses(tmp_path, monkeypatch, capsys):
    contract = contract_for(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO("Lower it" + "\n" * 7))
    questions.interview(contract)
    assert "dvc:evaluate@val reports rmse\n" in capsys.readouterr().out
    task = contract.settings.config.task
    assert (task.eval.dev.stage, task.eval.test.stage) == ("evaluate@val", "evaluate@test")
    assert (task.metric.name, task.metric.direction) == ("rmse", "minimize")


def test_a_top_level_metrics_file_is_offered_with_the_last_stage(tmp_path):
    pipeline = """stages:
  prepare: {cmd: a, outs: [rows]}
  train: {cmd: b, deps: [rows]}
metrics: [dvclive/metrics.json, other.json]
"""
    Project(tmp_path, {"dvc.yaml": pipeline})
    answers = [offer.answer for offer in find_offers(tmp_path)]
    assert answers == ["dvc:train dvclive/metrics.json", "dvc:train other.json"]


@pytest.mark.parametrize(
    ("names", "dev", "test"),
    [
        ("test", "test", None),
        ("train evaluate", "evaluate", None),
        ("train test", "train", "test"),
        ("eval_dev eval_ood held_out final_test", "eval_dev", "held_out"),
        ("eval_small eval_large", None, None),
    ],
)
def test_stages_are_guessed_only_where_their_names_decide(names, dev, test):
    assert stages.dev_stage(names.split()) == dev
    assert stages.test_stage(names.split(), dev) == test
