"""What intake's model can say about an evaluation, so that a gain can be proven."""

import asyncio

import pytest

from arbor.agents.intake.agent import Intake
from arbor.cli.onboarding.contract import Contract
from arbor.cli.onboarding.screen import show_contract
from arbor.config import Config, Invocation
from arbor.guesses.goal_limits import limits_in
from tests.support.model_server import ModelServer, call, in_turn
from tests.support.projects import Project


def drafted(path, *proposals, **settings):
    """Return the task after a model's proposals, and what the last refusal told the model."""
    with ModelServer(in_turn(*(call("propose", **terms) for terms in proposals))) as server:
        Project(path, llm=server.llm(), **settings)
        contract = Contract(Invocation(cwd=path))
        intake = Intake(contract.settings, contract.draft, act=print)
        asyncio.run(intake.turn("open", "", contract.settings, typed=[], holes=[]))
    return contract.settings.config.task, server.requests[-1].last


@pytest.mark.parametrize("examples", [500, "fresh"])
def test_intake_can_say_what_the_scores_examples_are(tmp_path, examples):
    task, _ = drafted(tmp_path, {"examples": examples})
    assert task.eval.examples == examples


def test_a_guard_against_the_baseline_must_state_its_direction(tmp_path):
    vague = {"guards": {"iou": {"worse_by": "2%"}}}
    stated = {"guards": {"iou": {"worse_by": "2%", "direction": "maximize"}}, "is_exact": True}
    task, refusal = drafted(tmp_path, vague, stated)
    assert "worse_by needs direction" in refusal
    assert task.guards["iou"].direction == "maximize"
    assert task.metric.exact


def test_a_limit_in_the_goal_is_sent_back_for_a_guard(tmp_path):
    goal = {"goal": "Raise the accuracy, and answer in under a second"}
    task, reminder = drafted(tmp_path, {}, {"guards": {"seconds": {"max": 1}}}, task=goal)
    assert 'The goal says "under a second"' in reminder
    assert task.guards["seconds"].max == 1


def test_a_limit_that_the_model_leaves_unguarded_is_shown_to_the_user(tmp_path, capsys):
    goal = {"goal": "Raise the accuracy with at most 2 GB"}
    task, _ = drafted(tmp_path, {}, {}, task=goal)
    show_contract(Config(task=task), None)
    screen = " ".join(capsys.readouterr().out.split())
    assert 'no measurement holds a winner to "at most 2 GB"' in screen


@pytest.mark.parametrize(
    ("goal", "limits"),
    [
        ("Make the parser faster without changing its output", []),
        ("Get the validation loss below 2.1", []),
        ("Improve recall under noise, within the existing design", []),
        ("Raise F1. A call must take no more than 50ms", ["no more than 50ms"]),
        ("Lower the error while latency stays < 20 ms", ["< 20 ms"]),
        ("Shrink it,\nwith at least 91.5% accuracy", ["at least 91.5%"]),
    ],
)
def test_which_words_of_a_goal_set_a_limit(goal, limits):
    assert limits_in(goal) == limits
