"""Which runs may go on from which checkpoints."""

import os
import time

import pytest

from arbor.config import Config, Task
from arbor.lab.evaluation.checkpoints import Checkpoints, may_resume
from arbor.lab.evaluation.evaluator import Request, Result
from arbor.tree import Code, Sharing

REQUEST = Request(key="run", code=Code(commit="c", tree="t"), split="dev", seed=1, stage="pilot")


def checkpoints_of(folder, epochs=1, **changes):
    config = Config.model_validate(
        {"budget": {"stages": {"pilot": {"timeout": 5, "params": {"epochs": epochs}}}}}
    )
    return Checkpoints.of(config, REQUEST.model_copy(update=changes), folder)


def save(checkpoints):
    checkpoints.ready_for_next_try()
    folder = checkpoints.start_step("train")
    time.sleep(0.02)  # a file system's clock ticks in milliseconds
    (folder / "model").touch()
    return folder / "model"


def found_by(checkpoints, step="train"):
    checkpoints.ready_for_next_try()
    return os.listdir(checkpoints.start_step(step))  # noqa: PTH208


@pytest.mark.parametrize(
    "other",
    [
        {"code": Code(commit="d", tree="u")},
        {"split": "test"},
        {"seed": 2},
        {"stage": "full"},
        {"epochs": 2},
        {"params": {"rate": 0.1}},
        {"inputs": "new data"},
        {"sharing": Sharing(hidden=["test.csv"])},
    ],
    ids=lambda other: next(iter(other)),
)
def test_a_run_that_differs_in_anything_starts_empty(tmp_path, other):
    save(checkpoints_of(tmp_path))
    assert found_by(checkpoints_of(tmp_path)) == ["model"]
    assert found_by(checkpoints_of(tmp_path, **other)) == []
    assert not list(tmp_path.rglob("model"))


def test_each_step_has_its_own(tmp_path):
    save(checkpoints_of(tmp_path))
    assert found_by(checkpoints_of(tmp_path), "score") == []


def test_a_run_whose_baseline_reported_a_time_starts_empty(tmp_path):
    save(checkpoints_of(tmp_path, is_timed=True))
    assert found_by(checkpoints_of(tmp_path, is_timed=True)) == []


def test_only_work_that_was_saved_counts_and_it_counts_once(tmp_path):
    checkpoints = checkpoints_of(tmp_path)
    os.utime(save(checkpoints), (0, 0))
    kept = checkpoints.ready_for_next_try()
    assert kept > 0
    checkpoints.start_step("train")
    assert not checkpoints.has_advanced(time_limit=0)
    assert checkpoints.ready_for_next_try() == kept


def test_a_repeat_of_a_finished_run_starts_empty(tmp_path):
    checkpoints = checkpoints_of(tmp_path)
    save(checkpoints)
    checkpoints.finish(REQUEST, Result(score=1))
    assert found_by(checkpoints) == []


@pytest.mark.parametrize(
    ("task", "resumes"),
    [
        ({"metric": {"name": "val_loss"}, "guards": {"size": {"max": 1}}}, True),
        ({"metric": {"name": "sentiment_f1"}}, True),
        ({"metric": {"name": "arrival_time_error", "timing": False}}, True),
        ({"metric": {"timing": True}}, False),
        ({"metric": {"name": "trainSeconds"}}, False),
        ({"eval": {"exclusive": True}}, False),
        ({"objectives": {"tokens/s": "maximize"}}, False),
        ({"guards": {"wall_time": {"max": 600}}}, False),
    ],
)
def test_a_run_that_is_judged_by_a_clock_never_goes_on(task, resumes):
    assert may_resume(Task.model_validate(task)) is resumes
