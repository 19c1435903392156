"""A verdict says in a flag, and not only in words, that luck could explain its gain."""

import json
from types import SimpleNamespace

import pytest

from arbor.config import Config
from arbor.gate.carry import DevRuns, make_carrying
from arbor.gate.rule import Evidence, Sample
from arbor.gate.rules import make_rule
from arbor.tree import journal
from arbor.tree.objective import Objective
from arbor.views.data.gain_text import why_not

TRUNK = [50, 51, 49, 50.5, 49.5]


def evidence(gain, runs):
    """Return so many noisy runs of each side, which are out of step with each other."""
    trunk = [Sample(score) for score in (TRUNK * runs)[:runs]]
    candidate = [Sample(run.score + gain) for run in reversed(trunk)]
    return Evidence(Objective("maximize"), trunk, [], candidate)


@pytest.mark.parametrize("settings", [{}, {"task": {"eval": {"exclusive": True}}}])
@pytest.mark.parametrize(("gain", "expected"), [(-5, False), (0.1, True), (20, False)])
def test_only_a_gain_that_luck_could_explain_is_flagged(settings, gain, expected):
    rule = make_rule(Config.model_validate(settings))
    verdict = rule.judge(evidence(gain, rule.max_repeats))
    assert "is_within_noise" in verdict.model_fields_set
    assert verdict.is_within_noise is expected


@pytest.mark.parametrize(("gain", "is_carried"), [(0.01, False), (1, True)])
def test_a_close_call_is_flagged_unless_it_is_carried(gain, is_carried):
    carrying = make_carrying(Config())
    runs = evidence(gain, carrying.rule.max_repeats)
    verdict = carrying.judge(runs, DevRuns(runs.trunk, runs.candidate))
    assert not verdict.merge
    assert verdict.carry is is_carried
    assert verdict.is_within_noise is not is_carried


@pytest.mark.parametrize(
    ("stored", "is_explained"),
    [
        ({"reason": "Too close.", "is_within_noise": True}, True),
        ({"reason": "It is within noise.", "is_within_noise": False}, False),
        ({"reason": "As an earlier release said, it is within noise."}, True),
        ({"reason": "As an earlier release said, it is too small."}, False),
    ],
)
def test_a_refusal_above_zero_is_explained_by_its_flag(stored, is_explained):
    event = {
        "type": "judged",
        "node": "1",
        "verdict": {"merge": False, "interval": [1, 2], **stored},
    }
    verdict = journal.parse(json.dumps(event).encode()).verdict
    node = SimpleNamespace(verdict=verdict, reason=verdict.reason)
    assert (why_not(node) != verdict.reason) is is_explained


@pytest.mark.parametrize(("threshold", "merges"), [(0, True), (30, True), (50, False)])
def test_a_gain_beyond_noise_must_still_reach_the_merge_threshold(threshold, merges):
    rule = make_rule(Config.model_validate({"coordinator": {"merge_threshold": threshold}}))
    assert rule.judge(evidence(20, rule.max_repeats)).merge is merges
