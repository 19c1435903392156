"""What intake's model can say about an evaluation, so that a gain can be proven."""

import asyncio

import pytest

from arbor.agents.intake.agent import Intake
from arbor.cli.onboarding.contract import Contract
from arbor.config import Invocation
from tests.support.model_server import ModelServer, call, in_turn
from tests.support.projects import Project


def drafted(path, *proposals):
    """Return the task after a model's proposals, and what the last refusal told the model."""
    with ModelServer(in_turn(*(call("propose", **terms) for terms in proposals))) as server:
        Project(path, llm=server.llm())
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
