"""A claim is unproven until each of its conditions is shown to hold."""

import random
from types import SimpleNamespace

import pytest

from arbor.config import Config
from arbor.gate.claim import make_claim
from arbor.gate.conditions import Circumstances
from arbor.gate.intervals import gain_interval
from arbor.gate.reach import reach
from arbor.gate.rule import Evidence, Sample
from arbor.gate.rules import make_rule
from arbor.gate.samples import as_samples
from arbor.tree import Measurement, Objective, Verdict
from benchmarks import claim_worlds, claims
from tests.support.projects import merged

UP = Objective()
CLEAR = Verdict(merge=True, reason="", example_test="passed")
FRESH = {"task": {"eval": {"examples": "fresh"}}}
EXACT = {"task": {"metric": {"exact": True}}}
ALONE = {"task": {"eval": {"exclusive": True}}}
NO_TIME = {"task": {"metric": {"timing": False}}}
DEV_ONLY = {"task": {"eval": {"test": None}}}


def rows(score, **fields):
    return [Sample(score, {str(n): score + n % 3 - 1 for n in range(30)}, **fields)] * 2


def number(score, noise=0, **fields):
    return [Sample(score + step * noise, **fields) for step in (-1, 0, 1)]


def circumstances(settings=None, **facts):
    config = Config.model_validate(merged({"task": {"eval": {"test": "t"}}}, settings or {}))
    return Circumstances(config, rule=config.gate.kind, **{"is_sealed": True} | facts)


def claim(before, after, settings=None, verdict=CLEAR, **facts):
    return make_claim(circumstances(settings, **facts), UP, "test", before, after, [verdict])


def but(**changes):
    return CLEAR.model_copy(update=changes)


@pytest.mark.parametrize(
    ("found", "missing"),
    [
        (claim(rows(1), rows(2)), []),
        (claim(number(1, size=500), number(2, size=500)), []),
        (claim(number(1), number(2), EXACT), []),
        (claim(number(1), number(2), merged(EXACT, DEV_ONLY), is_sealed=False), []),
        (claim(number(1, 0.1), number(2, 0.1), FRESH, jitter=0), []),
        (claim(number(1, 0.1, is_time=True), number(2, 0.1, is_time=True), DEV_ONLY), []),
        (claim(number(1), number(2)), ["examples"]),
        (claim(number(1, 0.1), number(2, 0.1), jitter=0), ["examples"]),
        (claim(number(1, 1e-7), number(2, 1e-7), FRESH, jitter=0), ["examples"]),
        (claim(number(1, 0.1), number(2, 0.1), FRESH, jitter=0.05), ["examples"]),
        (claim(number(1, 0.1, is_time=True), number(2, 0.1), jitter=0), ["examples"]),
        (claim(rows(1), rows(2), verdict=but(example_test="none")), ["examples"]),
        (claim(rows(1), rows(2), verdict=but(example_test="needs_groups")), ["examples"]),
        (claim(rows(1), rows(2), {"gate": {"kind": "margin"}}), ["runs"]),
        (claim(rows(1), rows(2), {"gate": {"max_repeats": 1}}), ["runs"]),
        (claim(number(1, 0.1), number(2), EXACT | {"gate": {"kind": "verdict"}}), ["runs"]),
        (claim(number(1), number(2), ALONE), ["runs"]),
        (claim(number(1, 1e-7), number(2, 1e-7), ALONE), ["runs"]),
        (claim(number(1, 0.1), number(2, 0.1), ALONE), []),
        (claim(number(1, 0.1), number(2, 0.1), merged(ALONE, NO_TIME)), ["examples"]),
        (claim(rows(1), rows(2), DEV_ONLY), ["held_out"]),
        (claim(rows(1), rows(2), is_sealed=False), ["held_out"]),
        (claim(rows(1), rows(2), exposed=["all.csv"]), ["held_out"]),
        (claim(rows(1), rows(2), verdict=but(is_against_old_runs=True)), ["same_conditions"]),
        (claim(rows(1), rows(2), unread=["3"]), ["review"]),
        (claim(rows(1), rows(2), {"task": {"eval": {"outputs": ["p"]}}}, unread=["3"]), []),
        (claim(number(1), number(2), DEV_ONLY, unread=["3"]), ["examples", "held_out", "review"]),
    ],
)
def test_a_gain_is_proven_only_if_no_condition_is_missing(found, missing):
    assert [gap.condition for gap in found.missing] == missing
    assert found.standing == ("unproven" if missing else "proven")
    if missing:
        assert found.missing[0].cure in found.conclusion


def test_nothing_is_proven_without_a_verdict_to_merge():
    assert claim(rows(1), rows(2), verdict=but(merge=False)).standing == "unproven"
    assert make_claim(circumstances(), UP, "test", rows(1), rows(2)).standing == "unproven"


def test_an_interval_from_the_runs_alone_is_not_passed_off_as_the_gains():
    assert claim(number(1, 0.1), number(2, 0.1), jitter=0).interval is None
    assert claim(number(1, 0.1), number(2, 0.1), FRESH, jitter=0).interval


def test_a_proof_is_about_one_trained_model_unless_the_seed_moves_the_score():
    seeded = [rows(2)[0], rows(2.2)[0]]
    assert "this trained model" in claim(rows(1), rows(2)).conclusion
    assert claim(rows(1), seeded, jitter=0.1).is_about_one_training
    assert claim(rows(1), seeded, jitter=0, has_unseeded_stages=True).is_about_one_training
    assert claim(rows(1), seeded, jitter=0).conclusion == "Proven."
    assert claim(number(1), number(2), EXACT).conclusion == "Proven."


def on_final(settings, before, after, verdicts):
    at_the_gate = (before, before)
    found = circumstances(merged(EXACT, settings))
    return make_claim(found, UP, "final", before, after, verdicts, at_the_gate=at_the_gate)


@pytest.mark.parametrize(
    ("score", "latency", "standing"),
    [
        (0.8, 60, "proven"),
        (0.796, 60, "proven"),
        (0.79, 60, "worse"),
        (0.68, 290, "worse"),
        (0.796, 100, "worse"),
        (0.8, 120, "unconfirmed"),
    ],
)
def test_a_win_in_an_objective_excuses_only_a_tolerated_loss(score, latency, standing):
    task = {"metric": {"tolerance": 0.005}, "objectives": {"ms": "minimize"}}
    before = number(0.8, metrics={"ms": 100})
    after = number(score, metrics={"ms": latency})
    assert on_final({"task": task}, before, after, [but(objective="ms")]).standing == standing


def test_the_final_split_can_contradict_a_gain_or_a_guard():
    guard = {"task": {"guards": {"ms": {"max": 110}}}}
    before = number(1, 0.1, metrics={"ms": 100})

    def standing(score, latency):
        return on_final(
            guard, before, number(score, 0.1, metrics={"ms": latency}), [CLEAR]
        ).standing

    assert [standing(2, 100), standing(1.1, 100), standing(2, 120), standing(0.9, 100)] == [
        "proven",
        "unconfirmed",
        "unconfirmed",
        "worse",
    ]


def test_an_objective_that_may_be_a_sample_must_be_declared_to_be_none():
    def words(**task):
        settings = {"task": {"objectives": {"mb": "minimize"}, **task}}
        before = rows(1, metrics={"mb": 9})
        found = claim(before, rows(1, metrics={"mb": 3}), settings, but(objective="mb"))
        return found.conclusion, reach(circumstances(settings), Evidence(UP, before))

    assert all("task.exact_objectives" in text for text in words())
    assert words(exact_objectives=["mb"])[0] == "Proven for mb."


def test_new_runs_of_a_result_cannot_mend_what_its_study_lacks():
    study = claim(rows(1), rows(2), is_sealed=False)
    assert claim(rows(1), rows(2)).with_gaps_of(study).conclusion == study.conclusion
    study = on_final({}, number(1, 0.1), number(1.1, 0.1), [CLEAR])
    assert study.standing == "unconfirmed"
    assert claim(rows(1), rows(2)).with_gaps_of(study).conclusion == study.conclusion


def test_what_will_be_missing_is_said_from_the_baselines_runs():
    words = reach(circumstances(DEV_ONLY), Evidence(UP, number(1, 0.1)))
    assert "per_example" in words and "task.eval.test" in words
    assert "must get better" in reach(circumstances(), Evidence(UP, rows(1)))
    # These scores have a standard error of 0.149, and the test needs 1.78 of their difference's.
    assert "a gain of up to about 0.38." in reach(circumstances(), Evidence(UP, rows(1)))
    in_threes = rows(1, groups={str(n): str(n % 3) for n in range(30)})
    assert "only 3 groups" in reach(circumstances(), Evidence(UP, in_threes))


@pytest.mark.parametrize(
    ("setting", "has_unit", "keeps_examples"),
    [(None, False, True), (None, True, False), (True, False, False), (False, True, True)],
)
def test_the_setting_outranks_the_unit_on_whether_a_score_is_a_time(
    setting, has_unit, keeps_examples
):
    task = circumstances({"task": {"metric": {"timing": setting}}}).config.task
    files = SimpleNamespace(examples=lambda run: {"a": 1}, groups=lambda run: {})
    run = Measurement(key="k", node=None, tree="t", split="test", seed=0, timing=has_unit)
    (sample,) = as_samples(task, files, [run])
    assert sample.has_sampling_error == keeps_examples


def test_the_interval_of_a_large_even_gain_is_narrow():
    luck = random.Random(0)

    def run(level):
        scores = {str(n): luck.gauss(level, 0.002) for n in range(12)}
        return [Sample(sum(scores.values()) / 12, scores)]

    low, high = gain_interval(UP, run(0.5), run(0.86)).interval
    assert 0.357 < low < 0.36 < high < 0.363


def test_rows_of_one_group_count_as_one():
    def verdict(groups):
        before = Sample(0.1, {str(n): float(n >= 360) for n in range(400)}, groups=groups)
        after = Sample(0.25, {str(n): float(n < 100) for n in range(400)}, groups=groups)
        return make_rule(Config()).judge(Evidence(UP, [before] * 2, candidate=[after] * 2))

    assert not verdict({str(n): str(n // 20) for n in range(400)}).merge
    assert verdict({str(n): str(n % 397) for n in range(400)}).example_test == "passed"
    assert verdict(None).example_test == "needs_groups"


@pytest.mark.parametrize(
    "world", [claim_worlds.MachineSpeedsUp, claim_worlds.Diverging, claim_worlds.NoisyGuard]
)
def test_simulated_studies_seldom_prove_nothing_and_often_prove_real_gains(world):
    figures = claims.simulate(world, 40)
    assert figures["no_op_studies_proven"] <= 0.125 and figures["studies_with_gains_proven"] >= 0.7
