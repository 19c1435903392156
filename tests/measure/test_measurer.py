"""The measurer and `compare`, on an evaluator that is only a function."""

import asyncio

import pytest

from arbor.config import Config
from arbor.errors import LabError, NoScore
from arbor.lab.evaluation.evaluator import Result
from arbor.measure.accounts import Account, EvaluationCosts
from arbor.measure.commit_sides import CommitSide, NoiseTest
from arbor.measure.compare import CandidateFailed, compare
from arbor.measure.measurer import Measurer
from arbor.measure.runs import MemoryRuns
from arbor.tree import Code, RunFiles, Sharing, Usage

CONFIG = Config.model_validate({"task": {"metric": {"exact": True}}})
BASE = Code(commit="base", tree="base")
HEAD = Code(commit="head", tree="head")


class World:
    """An `Evaluator` whose score is its data, plus one for head."""

    def __init__(self, tmp_path):
        self.data = 10
        self.after_each_run = lambda request: None
        self.broken = set()
        self.runs = MemoryRuns(CONFIG, RunFiles(tmp_path), BASE, Sharing(), is_sealed=True)
        account = Account("study", CONFIG.budget, Usage)
        costs = EvaluationCosts(CONFIG.task, self.runs.baseline, account, print)
        self.measurer = Measurer(CONFIG, self, self.runs, costs)
        asyncio.run(self.measurer.measure(BASE, "dev", 0, node=self.runs.baseline))

    async def survey(self, sharing):
        return {"data": self.data}

    async def run(self, request, tracker):
        score = self.data + (request.code == HEAD)
        self.after_each_run(request)
        if request.code.tree in self.broken:
            return Result(failure="failed", error="it broke")
        shape = request.params.get("shape", f"as {request.code.tree} on {request.split}")
        return Result(score=score, shape=shape)

    def compare(self, salt="first"):
        base = CommitSide(self.measurer, BASE, "dev", salt, "the base", print)
        head = CommitSide(self.measurer, HEAD, "dev", salt, "head", print)
        test = NoiseTest(CONFIG, self.runs, 0.05, base.name)
        return asyncio.run(compare(self.measurer, base, head, test))


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


def test_a_run_during_which_the_data_changed_is_taken_again(world):
    world.after_each_run = lambda request: setattr(world, "data", 20)
    assert asyncio.run(world.measurer.measure(HEAD, "dev", 0)).score == 21


def test_data_that_changes_during_every_run_is_an_error(world):
    world.after_each_run = lambda request: setattr(world, "data", world.data + 1)
    with pytest.raises(LabError, match="keeps being changed"):
        asyncio.run(world.measurer.measure(HEAD, "dev", 0))


def test_both_sides_are_compared_on_the_same_data(world):
    def change_data_under_head(request):
        if request.code == HEAD:
            world.data = 20

    world.after_each_run = change_data_under_head
    claim = world.compare()
    assert (claim.before, claim.after, claim.standing) == (20, 21, "proven")


def test_a_failure_is_the_candidates_only_while_the_other_side_still_scores(world):
    world.broken = {"head"}
    with pytest.raises(CandidateFailed):
        world.compare()

    def break_all_under_head(request):
        if request.code == HEAD:
            world.broken = {"head", "base"}

    world.after_each_run = break_all_under_head
    with pytest.raises(NoScore, match="the base has no score") as error:
        world.compare("second")
    assert not isinstance(error.value, CandidateFailed)


def test_a_run_is_held_to_the_baselines_shape_or_else_to_that_of_the_splits_first_run(world):
    def shape_of(code, split):
        return asyncio.run(world.measurer.measure(code, split, 0)).shape

    assert shape_of(HEAD, "dev") == "as base on dev"
    assert shape_of(BASE, "test") == shape_of(HEAD, "test") == "as base on test"
