"""The reports of benchmark tools. Those in reports/ are the real tools' own."""

import json
from statistics import geometric_mean

import pytest

from stages.arbor_stage.failure import Failure
from tests.support.readings import advice_in, reading_of, report_of


def timing(text, name="time", **options):
    return reading_of(text, name, **{"direction": "minimize"} | options)


def jmh(*entries):
    """Return a report in the layout of JMH's JSONResultFormat."""
    report = []
    for method, mode, score, unit in entries:
        metric = {"score": score, "scoreError": "NaN", "scoreUnit": unit, "rawData": [[score]]}
        entry = {"benchmark": f"toy.Sums.{method}", "mode": mode, "params": {"size": "10"}}
        report.append(entry | {"primaryMetric": metric, "secondaryMetrics": {}})
    return json.dumps(report, indent=4, separators=(",", " : "))


def cargo_criterion(name, nanoseconds):
    """Return a message in the layout of cargo-criterion's BenchmarkComplete."""
    estimates = {}
    for statistic, factor in [("typical", 1), ("mean", 2), ("median", 3)]:
        estimates[statistic] = {"estimate": nanoseconds * factor, "unit": "ns"}
    message = {"reason": "benchmark-complete", "id": name, "unit": "ns", **estimates}
    return json.dumps(message) + '\n{"reason": "group-complete", "benchmarks": ["a"]}\n'


@pytest.mark.parametrize("piece", [50, 1 << 20])
@pytest.mark.parametrize(
    ("file", "unit", "examples"),
    [
        ("hyperfine.json", "s", {"command 1": 0.0130802, "command 2": 0.0410377}),
        (
            "pytest-benchmark.json",
            "s",
            {"test_toy.py::test_sort": 80.3377e-6, "test_toy.py::test_sum": 782.3203e-6},
        ),
        ("google.json", "ns", {"BM_sum/100": 575.799, "BM_sum/1000": 5815.38, "BM_check": 34878.1}),
        ("criterion.txt", "ns", {"sum 100": 1187, "a_group_with_a_long_name/sum 10000": 96280}),
        ("go.txt", "ns/op", {"app/cache.BenchmarkParse": 226.2, "app/csrf.BenchmarkParse": 4448}),
        ("go.jsonl", "ns/op", {"app/cache.BenchmarkParse": 351.2, "app/csrf.BenchmarkParse": 4831}),
    ],
)
def test_benchmarks_give_their_geometric_mean_and_each_is_an_example(file, unit, examples, piece):
    reading = timing(report_of(file), piece=piece)
    assert reading.score == pytest.approx(geometric_mean(examples.values()), rel=1e-5)
    assert reading.examples == pytest.approx(examples, rel=1e-5)
    assert (reading.unit, reading.is_timing) == (unit, True)
    assert examples.keys() <= reading.metrics.keys()


@pytest.mark.parametrize(
    ("file", "settings", "score"),
    [
        ("google-repeated.json", {}, 37.7166),
        ("google-aggregates.json", {}, 37.0866),
        ("google.json", {"name": "BM_check"}, 34.8781),
        ("google.json", {"name": "cpu_time", "where": "sum"}, (543.638 * 5305.59) ** 0.5),
        ("google.json", {"name": "benchmarks.1.real_time"}, 5815.38),
        ("hyperfine.json", {"name": "median", "where": "0.04"}, 0.041052),
        ("hyperfine.json", {"name": "results[0].mean"}, 0.0130802),
        ("pytest-benchmark.json", {"name": "test_sum"}, 782.3203e-6),
        ("go.txt", {"where": "csrf"}, 4448),
        ("go.txt", {"name": "BenchmarkParse"}, (226.2 * 4448) ** 0.5),
        ("go.txt", {"name": "B/op"}, (177 * 3457) ** 0.5 - 1),
    ],
)
def test_the_settings_pick_a_quantity_or_benchmarks(file, settings, score):
    assert timing("", file=report_of(file), **settings).score == pytest.approx(score, rel=1e-5)


@pytest.mark.parametrize(
    ("file", "name", "cause"),
    [
        ("hyperfine-failed.json", "time", "exited with code 1"),
        ("hyperfine-failed.json", "results.0.mean", "exited with code 1"),
        ("google-failed.json", "time", "wrong answer"),
        ("google-failed.json", "benchmarks.0.real_time", "wrong answer"),
        ("go-failed.txt", "time", "FAIL: BenchmarkParse"),
    ],
)
def test_a_report_with_an_error_has_no_score(file, name, cause):
    with pytest.raises(Failure, match=cause):
        timing(report_of(file), name)


@pytest.mark.parametrize(
    ("file", "flag"),
    [
        ("hyperfine-table.txt", "--export-json"),
        ("pytest-benchmark-table.txt", "--benchmark-json"),
        ("google-table.txt", "--benchmark_out"),
        ("criterion-table.txt", "--output-format bencher"),
        ("lm-eval-table.txt", "--output_path"),
    ],
)
def test_the_refusal_of_a_table_names_the_flag_that_writes_a_report(file, flag):
    with pytest.raises(Failure, match=flag):
        timing(report_of(file))


def test_a_regex_may_not_read_a_table_that_picks_its_own_unit():
    with pytest.raises(Failure, match=r"unit.*--benchmark-json"):
        timing(report_of("pytest-benchmark-table.txt"), regex=r"test_sum\s+(\S+)")


def test_a_regex_reads_the_middle_of_criterions_interval_with_its_unit():
    regex = r"sum 100 +time:\s+\[\S+ \S+ (\S+)"
    reading = timing(report_of("criterion-table.txt"), regex=regex, unit="us")
    assert reading.score == 0.69291


def test_maximizing_a_time_is_refused_with_the_direction_that_works():
    with pytest.raises(Failure, match="lower") as refusal:
        reading_of(report_of("hyperfine.json"), direction="maximize")
    (settings,) = advice_in(refusal.value).values()
    assert settings["direction"] == "minimize"


def test_a_run_that_drops_or_renames_a_benchmark_has_no_score():
    report = report_of("criterion.txt")
    baseline = timing(report)
    for later in (report.partition("test a_group")[0], report.replace("10000", "10")):
        with pytest.raises(Failure, match="as the baseline does"):
            timing(later, baseline=baseline)


def test_another_number_of_processors_or_another_seed_in_a_command_is_the_same_shape():
    for file, old, new in [("go.txt", "Parse-2", "Parse-64"), ("hyperfine.json", "sleep", "nap")]:
        baseline = timing(report_of(file))
        later = timing(report_of(file).replace(old, new), baseline=baseline)
        assert later.examples == baseline.examples


def test_repetitions_that_tie_each_count():
    assert timing("BenchmarkSum 9 100 ns/op\n" * 2 + "BenchmarkSum 9 400 ns/op\n").score == 200


def test_a_later_report_in_another_unit_is_converted():
    report = report_of("google-repeated.json")
    later = timing(report.replace('"us"', '"ms"'), baseline=timing(report))
    assert later.score == pytest.approx(37716.6, rel=1e-5)


def test_a_time_of_nothing_or_a_broken_line_in_one_benchmark_fails_them_all():
    with pytest.raises(Failure, match="time of 0"):
        timing(report_of("criterion.txt").replace("1187", "0"))
    with pytest.raises(Failure, match="mixed with other output"):
        timing(report_of("go.txt").replace("    2664", "parsed a row\n 2664"))


def test_the_evaluations_own_score_counts_and_a_report_cannot_take_its_place():
    baseline = timing(report_of("go.txt") + "time: 3")
    assert baseline.score == 3
    with pytest.raises(Failure, match="as the baseline does"):
        timing(report_of("go.txt"), baseline=baseline)
    assert timing(report_of("go.txt") + "time: 3", baseline=timing(report_of("go.txt"))).score > 3


def test_json_that_only_resembles_a_report_is_read_as_any_other():
    assert reading_of('{"score": 1, "results": [3], "benchmarks": 2}').score == 1


def test_lm_eval_needs_the_metrics_name_and_its_tasks_are_examples():
    reading = reading_of(report_of("lm-eval.json"), "acc", direction="maximize")
    assert reading.examples == {"sums": 0.25, "products": 0.6}
    assert (reading.score, reading.is_timing) == (pytest.approx(0.15**0.5), False)
    with pytest.raises(Failure, match="several metrics") as refusal:
        reading_of(report_of("lm-eval.json"))
    names = [settings["name"] for settings in advice_in(refusal.value).values()]
    assert names == ["acc,none", "acc_norm,none"]


def test_a_group_of_lm_eval_stands_for_its_tasks_and_a_zero_among_tasks_is_refused():
    assert reading_of(report_of("lm-eval-group.json"), "acc").score == 15 / 32
    with pytest.raises(Failure, match="would hide the others"):
        reading_of(report_of("lm-eval-group.json"), "acc_norm")


def test_a_count_may_reach_zero_and_the_other_benchmarks_still_count():
    report = "BenchmarkA-2 100 5 ns/op {} allocs/op\nBenchmarkB-2 100 9 ns/op {} allocs/op\n"
    counts = [(3, 8), (0, 8), (0, 24), (0, 0)]
    assert [timing(report.format(*pair), "allocs/op").score for pair in counts] == [5, 2, 4, 0]
    with pytest.raises(Failure, match="a time of 0"):
        timing(report.format(1, 1).replace("5 ns", "0 ns"))


def test_jmh_is_read_in_one_unit():
    reading = timing(jmh(("small", "avgt", 200.0, "ns/op"), ("large", "avgt", 0.8, "us/op")))
    assert reading.examples == {"toy.Sums.small[size=10]": 200, "toy.Sums.large[size=10]": 800}
    assert (reading.score, reading.unit) == (400, "ns/op")


def test_jmh_in_two_modes_is_refused_with_a_name_and_a_direction_for_each():
    with pytest.raises(Failure) as refusal:
        timing(jmh(("small", "avgt", 0.2, "s/op"), ("small", "thrpt", 5.0, "ops/s")))
    expected = {0.2: {"name": "avgt"}, 5: {"name": "thrpt", "direction": "maximize"}}
    assert advice_in(refusal.value) == expected


def test_a_score_of_nan_in_jmh_is_a_failure():
    with pytest.raises(Failure, match="not a finite number"):
        timing(jmh(("small", "avgt", "NaN", "ns/op")))


def test_cargo_criterions_messages_are_read():
    messages = cargo_criterion("small", 200.0) + cargo_criterion("large", 800.0)
    assert (timing(messages).score, timing(messages, "median").score) == (400, 1200)
