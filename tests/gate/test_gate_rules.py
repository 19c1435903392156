"""The merge rules, driven as a study drives them."""

import random
from dataclasses import replace
from itertools import cycle

import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats

from arbor.config.schema.config import Config
from arbor.config.schema.task import Guard
from arbor.gate.intervals import gain_interval
from arbor.gate.rule import Evidence, Sample, violations
from arbor.gate.rules import make_rule
from arbor.gate.rules.paired import PairedRule
from arbor.tree.objective import Objective
from arbor.tree.records import Verdict
from benchmarks import gate_simulation, small_gains

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
UP = Objective("maximize")
DOWN = Objective("minimize")
NOISY = [50, 51, 49, 50.5, 49.5]


def rule(threshold=0, max_cycles=20, **gate):
    coordinator = {"merge_threshold": threshold, "max_cycles": max_cycles}
    return make_rule(Config.model_validate({"gate": gate, "coordinator": coordinator}))


def samples(values):
    return [value if isinstance(value, Sample) else Sample(value) for value in values]


def contest(gate, trunk, candidate, sign=1, won_with=(), **known):
    """Return the verdict and its evidence. Each side's runs cycle through its list."""
    runs = {"trunk": cycle(samples(trunk)), "candidate": cycle(samples(candidate))}
    evidence = Evidence(UP if sign > 0 else DOWN, [], samples(won_with), [], **known)
    while gate.needs_trunk_run(evidence):
        evidence.trunk.append(next(runs["trunk"]))
    step = "candidate"
    while isinstance(step, str):
        getattr(evidence, step).append(next(runs[step]))
        assert len(getattr(evidence, step)) < 100
        step = gate.judge(evidence)
    return step, evidence


def answers(right, scale=1):
    return Sample(scale * len(right) / 300, {str(n): float(n in right) for n in range(300)})


def test_a_deterministic_winner_costs_one_confirming_run_and_has_no_interval():
    verdict, evidence = contest(rule(), [50], [50.01])
    assert verdict.merge and verdict.interval is None
    assert "noise could not be measured" in verdict.reason
    assert len(evidence.candidate) == 2
    verdict, evidence = contest(
        rule(), [50.01], [60], won_with=[50.01, 50.01], earlier=[[50] * 3], judged=1
    )
    assert verdict.merge and (len(evidence.trunk), len(evidence.candidate)) == (0, 2)


@pytest.mark.parametrize("kind", ["noise", "margin"])
@pytest.mark.parametrize(
    ("trunk", "candidate", "sign", "threshold", "merge"),
    [
        (50, 50, 1, 0, False),
        (0.3, 0.1 + 0.2, 1, 0, False),
        (0, -1, -1, 5, True),
        (0, -1, 1, 0, False),
        (50, 50.05, 1, 5, False),
        (0.2, 0.21, 1, 5, True),
        (-50, -49, 1, 5, False),
    ],
)
def test_a_winner_is_strictly_better_and_meets_the_threshold(
    kind, trunk, candidate, sign, threshold, merge
):
    verdict, evidence = contest(rule(threshold, kind=kind), [trunk], [candidate], sign)
    assert verdict.merge == merge
    assert merge or len(evidence.candidate) == 1
    assert ("merge_threshold" in verdict.reason) == (bool(threshold) and not merge)


def test_only_a_close_call_gets_many_repeats():
    verdicts = [
        contest(rule(), NOISY, [score + shift for score in NOISY]) for shift in (-3, 1.2, 20)
    ]
    assert [verdict.merge for verdict, _ in verdicts] == [False, False, True]
    loser, close, winner = (len(evidence.candidate) for _, evidence in verdicts)
    assert (loser, winner) == (1, 3) and close > 3


def test_a_lucky_winner_does_not_become_the_bar():
    verdict, _ = contest(
        rule(), NOISY, [score + 4 for score in NOISY], won_with=[54, 55, 56], earlier=[NOISY] * 9
    )
    assert verdict.merge and verdict.gain == pytest.approx(4, abs=0.5)


@pytest.mark.parametrize(("runs", "merge"), [([53, 47, 51], False), ([70, 71, 69], True)])
def test_a_noisy_candidate_is_not_trusted_because_the_baseline_is_deterministic(runs, merge):
    assert contest(rule(), [50], runs)[0].merge == merge


def test_two_equal_runs_prove_nothing_once_another_commit_has_varied():
    assert not contest(rule(), [5], [6, 6, 4, 5], earlier=[[4, 6, 5]])[0].merge
    assert contest(rule(), [5], [6], earlier=[[4, 6, 5]])[0].merge


def test_noise_that_has_since_shrunk_does_not_block_a_gain():
    slow = [[100, 110, 90, 105, 95]]
    trunk = [1, 1.01, 0.99]
    candidate = [0.8, 0.81, 0.79]
    verdict, _ = contest(rule(), trunk, candidate, -1, won_with=[1.01, 1, 0.99], earlier=slow)
    assert verdict.merge


@pytest.mark.parametrize("scale", [1, 100, 300])
@pytest.mark.parametrize(
    ("right", "merge"),
    [(range(153), False), (range(20, 175), False), (range(165), True), (range(10, 185), True)],
)
def test_per_example_scores_tell_progress_from_a_few_more_right_answers(right, merge, scale):
    verdict, evidence = contest(rule(), [answers(range(150), scale)], [answers(right, scale)])
    assert verdict.merge == merge
    # Where some neighbours gain and others lose, the interval allows for luck that they share.
    assert (verdict.interval[0] > 0) == (verdict.example_test == "passed") == (right == range(165))
    assert len(evidence.candidate) == 1 + merge


def test_per_example_scores_that_contradict_the_metric_are_named():
    verdict, _ = contest(rule(), [answers(range(150))], [replace(answers(range(100)), score=0.9)])
    assert not verdict.merge and "per_example" in verdict.reason


def test_examples_that_differ_from_run_to_run_are_left_to_the_repeats():
    trunk = [Sample(score, {str(score): score}) for score in NOISY]
    candidate = [Sample(score + 20, {str(score): score}) for score in NOISY]
    assert contest(rule(), trunk, candidate)[0].merge


def test_the_interval_is_students_for_equally_noisy_runs():
    after = [score + 3 for score in NOISY]
    estimate = gain_interval(UP, samples(NOISY), samples(after))
    expected = stats.ttest_ind(after, NOISY).confidence_interval()
    assert estimate.interval == pytest.approx(tuple(expected))
    assert estimate.confidence == 0.95


def test_the_interval_covers_the_true_gain():
    rng = random.Random(0)
    runs = [samples(rng.gauss(score, 1) for _ in range(3)) for _ in range(500) for score in (10, 8)]
    intervals = [gain_interval(DOWN, *runs[n : n + 2]).interval for n in range(0, 1000, 2)]
    assert 0.93 < sum(low < 2 < high for low, high in intervals) / 500 < 0.99


def test_the_cost_is_stated_from_the_baseline():
    assert "a winner once more" in rule().cost(Evidence(UP, samples([1, 1, 1])), 600)
    noisy_cost = rule().cost(Evidence(UP, samples(NOISY)), 600)
    assert "up to 8 times, and trunk as often (about 2h 40m" in noisy_cost


def test_guards_name_each_broken_or_missing_bound():
    guards = {
        "ms": Guard(max=20),
        "recall": Guard(min=0.5),
        "valid": Guard(min=1),
        "mb": Guard(max=0),
    }
    assert violations(guards, {"ms": 20, "recall": 0.5, "valid": True, "mb": 0}) == []
    phrases = violations(guards, {"ms": 21, "recall": 0.4, "valid": False})
    assert [phrase.split()[0] for phrase in phrases] == list(guards)


score = st.integers(-3, 3).map(float) | st.integers(-(10**6), 10**6).map(lambda n: n / 64)
runs = st.lists(score, min_size=1, max_size=4)
run_with_examples = st.builds(Sample, score, st.dictionaries(st.sampled_from("abc"), score))
side = runs | st.lists(run_with_examples, min_size=1, max_size=3)


@seeded
@given(
    side,
    side,
    st.lists(score, max_size=3),
    st.lists(runs, max_size=2),
    st.integers(1, 8),
    st.integers(0, 600),
)
def test_every_contest_ends_within_the_cap_and_only_a_gain_merges(
    trunk, candidate, won_with, earlier, cap, judged
):
    gate = rule(5, max_repeats=cap)
    verdict, evidence = contest(
        gate, trunk, candidate, won_with=won_with, earlier=earlier, judged=judged
    )
    assert max(len(evidence.trunk), len(evidence.candidate)) <= cap
    assert gate.judge(evidence) == verdict
    assert verdict.interval is None or verdict.interval[0] <= verdict.gain <= verdict.interval[1]
    if verdict.merge:
        bar = [run.score for run in evidence.trunk] or won_with
        assert verdict.gain > 0 and verdict.gain >= 0.0499 * abs(sum(bar) / len(bar))


@seeded
@given(runs, runs, st.sampled_from([-1, -(2.0**-40), 2.0**40]))
def test_direction_and_units_do_not_change_a_verdict(trunk, candidate, unit):
    plain, _ = contest(rule(), trunk, candidate)
    scaled, _ = contest(
        rule(), [s * unit for s in trunk], [s * unit for s in candidate], 1 if unit > 0 else -1
    )
    assert (scaled.merge, scaled.gain) == (plain.merge, plain.gain * abs(unit))


def test_simulated_studies_rarely_merge_a_no_op_and_keep_most_gains():
    result = gate_simulation.simulate(gate_simulation.SCENARIOS["noise gate"], 400)
    assert result["no_op_studies_that_merge"] <= 0.05
    assert result["gains_kept"] >= 0.85 and result["runs_per_candidate"] <= 4


def test_real_gains_still_merge_with_both_kinds_of_noise():
    rng = random.Random(0)
    merges = []
    for score in [0.45, 0.55] * 10:
        run_trunk = gate_simulation.noisy_examples(rng, 0.45, True)
        run_candidate = gate_simulation.noisy_examples(rng, score, False)
        trunk = [run_trunk() for _ in range(8)]
        candidate = [run_candidate() for _ in range(8)]
        verdict, _ = contest(rule(), trunk, candidate)
        merges.append(verdict.merge)
    assert not any(merges[::2]) and sum(merges[1::2]) >= 9


def test_timings_in_turns_see_through_a_machine_whose_speed_doubles_at_random():
    chance = random.Random(0)

    def merges(speed_up, judged):
        runs = {"candidate": [], "trunk": []}
        load = 1
        step = "candidate"
        while not isinstance(step, Verdict):
            if chance.random() < 0.15:
                load = 2 if load == 1 else 1
            seconds = load * chance.lognormvariate(0, 0.05)
            if step == "candidate":
                seconds /= speed_up
            runs[step].append(Sample(seconds))
            step = PairedRule(0, 0.05, 8, 20).judge(Evidence(DOWN, **runs, judged=judged))
        return step.merge

    assert sum(any(merges(1, judged) for judged in range(20)) for _ in range(300)) <= 15
    assert sum(merges(2, 0) for _ in range(200)) >= 170


@pytest.mark.parametrize("world", small_gains.NOISES)
def test_carrying_ends_with_more_of_the_small_gains_and_seldom_moves_trunk_for_nothing(world):
    carry_on = small_gains.simulate(world, {"carry": True}, 20, 60)
    carry_off = small_gains.simulate(world, {"carry": False}, 20, 60)
    assert carry_on["trunk"] > carry_off["trunk"] + 0.1
    assert carry_on["no_op_studies_that_merge"] <= 0.1
    assert carry_on["runs"] <= 3.5
