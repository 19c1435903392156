"""The forms in which a score is printed, and those that are refused."""

import json

import pytest
from hypothesis import given, settings, strategies as st

from stages.arbor_stage.failure import Failure
from tests.support.readings import advice_in, reading_of

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def read(*arguments, **options):
    return reading_of(*arguments, **options).metrics


def advised_regex(refusal):
    (settings,) = advice_in(refusal.value).values()
    return settings["regex"]


@pytest.mark.parametrize("piece", [1, 1 << 20])
@pytest.mark.parametrize(
    "output",
    [
        '{"score": 0.001}',
        '{"score": "0.001"}',
        'score: 0.001\n{"note": "merge this"}\n',
        "score: 1e-3",
        "  score   :\t .001  \n",
        "\ufeffscore: 0.001\r\n",
        "\x1b[1;32mscore\x1b[0m: \x1b[1m0.001\x1b[m\n",
        "score: 9\rscore: 5\rscore: 0.001\ndone\n",
        'score: nan\n{\r\n  "score": 0.001,\r\n  "by_class": {\r\n    "score": 9\r\n  }\r\n}\r\n',
        'score: 9\nINFO result {"score": 0.001}\n',
        'score: 0.001\n[\n{"score": 9},\n{"score": 8}]\n',
        'score: 0.001\nbest score: 9\n{"train": {"score": 9}}\n',
        'cut off {"abc\nscore: 0.001\nsaid "done"\n',
        'score: 0.001\n{\n  "a": nan,\n  "b": 1\n}\n',
        "score = 0.001",
        "score: 9\nscore=0.001",
        "SCORE: 0.001",
        '{"Score": 0.001}',
        "score: 0.001, loss: 3",
        "score: np.float64(0.001)",
        "score: tensor(0.0010, device='cuda:0')",
        "score: 9\nINFO:root:score: 0.001",
        "score: 9\n2026-01-02 10:11:12,345 - pkg.eval - INFO - score: 0.001",
        "score: 9\n[2026-01-02 10:11:12,345][__main__][INFO] - score = 0.001",
        "score: 9\n2026-01-02 10:11:12.345 | INFO     | __main__:main:12 - score: 0.001",
        "score: 9\n[10:11:12] score: 0.001",
        "score: 9\n 67%|█▋ | 2/3 [00:00<00:00,  4.99it/s]score: 0.001\n"
        "100%|███| 3/3 [00:00<00:00, 5it/s, score=7]",
        "score: 9\nRun [=====>  ] 70%score: 0.001",
        "score: 9\n....score: 0.001",
        "epoch 1 loss=2 score=9\nepoch 2 loss=1 score=0.001 top5_score=5",
        "score: 0.001\nepoch 3, score: 9\n[train] score: 8\nf1_score: 7",
        "score: 0.001\nby_class:\n  score: 9",
        "Results:\n  score: 0.001",
        "step 0: train score 4.4, score 9.5\nstep 60: train score 3.3, score 0.001",
        "| End of training | score  0.001 | ppl 8.00",
        "┃ Test metric ┃ DataLoader 0 ┃\n│    score    │    0.001     │\n"
        "│    loss     │    2.2       │",
        "| score | 9 |\n| score | 0.001 |\n| score | 7 | 8 |",
        '{"split": "val", "score": 0.001}\n{"split": "train", "score": 9}',
        "score: 0.001\nfolds:\n- score: 8\n- score: 9",
        "score: 0.001\ntop-5 score: 9",
        "score: 9\n{'loss': nan, 'score': np.float64(0.001), 'ok': True, 'n': 3}",
        "{'by_class': {'score': 9},\n 'score': 0.001}\n",
        b"\xff\xfe caf\xe9\nscore: 0.001\n",
    ],
)
def test_the_last_report_is_read_however_it_is_printed(output, piece):
    assert next(iter(read(output, piece=piece).items())) == ("score", 0.001)


@pytest.mark.parametrize(
    "last",
    [
        f"score: {value}"
        for value in (
            "nan",
            "-inf",
            "1e999",
            "true",
            "",
            "0,83",
            "nan%",
            "83% of 12",
            "1_000",
            "3/4",
            "0.8 ± 0.1",
        )
    ]
    + [
        f'{{"score": {value}}}'
        for value in ("NaN", "Infinity", "null", "true", "[1]", "0,83", "nan", "9" * 5000)
    ]
    + [
        "{'score': nan}",
        "{'score': f(x)}",
        '{"score": 0.8, "more": {"score": 1}',
        '{"score": 1, "a": ' + "[" * 200_000,
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_last_report_fails_and_does_not_fall_back(last):
    with pytest.raises(Failure, match=r'the last (report of )?"score"'):
        read(f"score: 0.5\n{last}\n")


@pytest.mark.parametrize("piece", [1, 1 << 20])
def test_no_part_of_broken_json_passes_for_a_report(piece):
    with pytest.raises(Failure, match="not valid JSON"):
        read('score: 1\n{\n  "a": nan,\n  "train": {"score": 9},\n  "score": 2\n}\n', piece=piece)


def test_a_missing_score_lists_what_was_reported():
    with pytest.raises(Failure, match=r'no "score". It has "val.acc".*task.metric.name'):
        read('{"val": {"acc": 0.9}}')


@pytest.mark.parametrize(
    "output",
    ["val:\n  acc: 0.4\ntrain:\n  acc: 0.99\n", "[val]\nacc = 0.4\n\n[train]\nacc = 0.99\n"],
    ids=["yaml", "toml"],
)
def test_a_nested_key_is_read_by_its_dotted_name_and_is_ambiguous_without_it(output):
    metrics = read(output, "val.acc")
    assert (metrics["val.acc"], metrics["train.acc"]) == (0.4, 0.99)
    with pytest.raises(Failure) as refusal:
        read(output, "acc")
    assert advice_in(refusal.value) == {0.4: {"name": "val.acc"}, 0.99: {"name": "train.acc"}}


@pytest.mark.parametrize(
    ("output", "name"),
    [
        ('{"results": [{"mean": 9}, {"mean": 0.3, "times": [1, 2]}]}', "results.1.mean"),
        ('{"benchmarks": [{"stats": {"min": 0.3}}]}', "benchmarks[0].stats.min"),
        ('[{"mean": 0.3}]', "0.mean"),
        ('{"losses": [2, 0.3]}', "losses.1"),
        ("Test accuracy: 0.3", "test accuracy"),
    ],
)
def test_a_name_reaches_into_lists_and_may_have_spaces(output, name):
    assert next(iter(read(output, name).items())) == (name, 0.3)


@pytest.mark.parametrize(
    "line",
    ["The final score is 0.83 on 300 rows", "score: 83% ok", "score -> 0.83", "A score of 83%."],
)
def test_a_refusal_shows_the_line_and_a_regex_that_reads_it(line):
    with pytest.raises(Failure) as refusal:
        read(f"loading\n{line}\ndone\n")
    assert repr(line) in str(refusal.value)
    assert read(line, regex=advised_regex(refusal))["score"] in (0.83, 83)


def test_an_advised_regex_does_not_skip_a_last_report_that_is_no_number():
    with pytest.raises(Failure) as refusal:
        read("the score is 0.83")
    with pytest.raises(Failure, match="N/A"):
        read("the score is 0.83\nthe score is N/A", regex=advised_regex(refusal))


def test_a_section_about_training_does_not_pass_for_the_result():
    output = "***** eval metrics *****\n  score = 0.5\n***** train metrics *****\n  score = 0.9"
    assert read(output)["score"] == 0.5


def test_a_name_is_not_found_inside_a_longer_one():
    with pytest.raises(Failure) as refusal:
        read("val_accuracy: 0.9", "accuracy")
    assert advice_in(refusal.value) == {0.9: {"name": "val_accuracy"}}


def test_a_count_before_its_name_is_advised_and_the_duration_after_it_is_not():
    with pytest.raises(Failure) as refusal:
        read("1 failed, 7 passed in 13.79s", "passed")
    assert advice_in(refusal.value) == {7: {"regex": r"(\S+) passed"}}


def test_advice_that_does_not_work_is_not_offered():
    with pytest.raises(Failure, match="0,83") as refusal:
        read("score: 0,83")
    assert not advice_in(refusal.value)


@pytest.mark.parametrize(
    ("line", "regex"),
    [
        ("t 0.83", r".*(\d+)"),
        ("t -0.5", r"(\d\.\d)"),
        ("t 1,234.5", r"([\d.]+)$"),
        ("t 1e-3", r"(\d+)$"),
        ("t 1 234.5", r"t (\S+)"),
        ("t 0:01:02", r"t (\d+)"),
        ("t \u22120.5", r"(\d\.\d)"),
        ("t 0.83 s", r"t (\d).*"),
    ],
)
def test_a_regex_that_takes_the_head_or_the_tail_of_a_number_fails(line, regex):
    with pytest.raises(Failure, match="only a part"):
        read(line, regex=regex)


@pytest.mark.parametrize(
    ("text", "unit", "score"),
    [
        ("1.2 ± 0.1 s", "ms", 1200),
        ("2 (s)", "ms", 2000),
        ("1.5 days", "hours", 36),
        ("1.2 s ± 1", "ms", 1200),
        ("300ms", "s", 0.3),
        ("8.2 ms 8.3 ms]", "us", 8200),
        ("999 us 1.01 ms]", "ms", 0.999),
        ("2 ops/ms", "ops/s", 2000),
        ("2 GB/s", "MB/s", 2000),
        ("1.5K", "", 1500),
        ("7 on dev", "", 7),
    ],
)
def test_a_score_is_given_in_the_baselines_unit(text, unit, score):
    assert read(f"took {text}", regex=r"took ([\d.]+)", unit=unit)["score"] == score


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("2 s/it", "it/s"),
        ("1m30s", "s"),
        ("1 min 50 s", "min"),
        ("2 GFLOPS", "MFLOPS"),
        ("5", "ms"),
    ],
)
def test_a_unit_that_cannot_be_converted_is_refused(text, unit):
    with pytest.raises(Failure, match="in the unit"):
        read(f"took {text}", regex=r"took ([\d.]+)", unit=unit)


def test_a_dotted_name_reaches_into_nesting_and_other_numbers_come_along():
    metrics = read(
        '{"ok": true, "name": "x", "bad": NaN, "val": {"acc": 0.9}, "per_example": {"a": 1}}',
        "val.acc",
    )
    assert list(metrics.items()) == [("val.acc", 0.9), ("ok", True)]


def test_named_lines_keep_the_latest_value_of_each_name():
    assert read("ms: 1\nmb: 2\nsome log\nscore: 3\nms: 4\nmb: nan\n", piece=1) == {
        "score": 3,
        "ms": 4,
    }


def test_at_most_fifty_metrics_are_kept_with_the_score_among_them():
    metrics = read("score: 1\n" + "".join(f"size {n}: {n}\n" for n in range(500)))
    assert (len(metrics), metrics["score"]) == (50, 1)


def test_an_oversized_report_is_refused():
    with pytest.raises(Failure, match="longer than 16 MB"):
        read('score: 1\n{"text": "' + "x" * (18 << 20) + '", "score": 2}\n', piece=6 << 20)


def test_a_regex_takes_the_last_of_its_progress_and_other_numbers_come_along():
    output = "step 1 loss=3\nstep 2 loss=1.5\r\nms: 4\nscore: 9\n"
    metrics = read(output, regex=r"loss=(\S+)$")
    assert (metrics["score"], metrics["loss"], metrics["ms"]) == (1.5, 1.5, 4)


@pytest.mark.parametrize("line", ["loss=0,83", "loss=1e-3", "other"])
def test_a_regex_that_cuts_a_number_or_never_matches_fails(line):
    with pytest.raises(Failure, match=r"task\.metric\.regex"):
        read(line, regex=r"loss=([\d.]+)")


@pytest.mark.parametrize("examples", ["[1, 0]", '{"a": null}', '{"a": NaN}'])
def test_unusable_per_example_scores_are_refused(examples):
    with pytest.raises(Failure, match="per_example"):
        read(f'{{"score": 1, "per_example": {examples}}}')


@pytest.mark.parametrize("groups", ["[1]", '{"b": 1}', '{"a": 1.5}', '{"a": true}', '{"a": null}'])
def test_unusable_groups_are_refused(groups):
    with pytest.raises(Failure, match="groups"):
        read(f'{{"score": 1, "per_example": {{"a": 1}}, "groups": {groups}}}')


FORMS = [
    "score: {!r}".format,
    "\x1b[32mscore:   {!r}\x1b[0m".format,
    lambda score: json.dumps({"score": score}),
    lambda score: json.dumps({"inner": {"score": 1}, "score": score}, indent=2),
]


@seeded
@given(
    st.sampled_from(FORMS),
    st.lists(
        st.tuples(
            st.floats(allow_nan=False, allow_infinity=False),
            st.text("ab é}]:,%0\t"),
            st.sampled_from(["\n", "\r\n", "\r"]),
        ),
        min_size=1,
        max_size=5,
    ),
    st.integers(1, 60),
)
def test_the_last_of_a_progress_wins_wherever_the_stream_is_cut(form, reports, piece):
    output = ""
    for step, (score, chatter, end) in enumerate(reports):
        output += f"step {step}{end}{form(score)}{end}{chatter}{end}"
    assert read(output, piece=piece)["score"] == reports[-1][0]


@seeded
@given(
    st.lists(st.sampled_from([*"{}[]\":,'\n\r 1.e-\x1b", "score", '"score"', "score: ", "NaN"])),
    st.integers(1, 9),
)
def test_any_output_gives_a_finite_score_or_a_message(tokens, piece):
    try:
        metrics = read("".join(tokens), piece=piece)
    except Failure as failure:
        assert "score" in str(failure) and "\x1b" not in str(failure)
    else:
        assert type(metrics["score"]) is float and json.dumps(metrics, allow_nan=False)


def test_each_number_of_a_sentence_is_offered_and_the_count_may_change():
    line = "Validation finished, avg loss over 200 batches is 0.4312"
    with pytest.raises(Failure) as refusal:
        reading_of(line, "loss")
    advice = advice_in(refusal.value)
    assert list(advice) == [200, 0.4312]
    assert 'has no "loss"' not in str(refusal.value)
    assert reading_of(line.replace("200", "50"), "loss", **advice[0.4312]).score == 0.4312


def test_a_unit_after_a_named_value_is_read_and_later_runs_are_held_to_having_one():
    baseline = reading_of("elapsed: 55.2 seconds", "elapsed")
    assert (baseline.score, baseline.unit) == (55.2, "seconds")
    assert reading_of("elapsed: 1.5 min", "elapsed", baseline=baseline).score == 90
    for line in ("elapsed: 1.5", "elapsed: 1 min 24 s"):
        with pytest.raises(Failure):
            reading_of(line, "elapsed", baseline=baseline)
    with pytest.raises(Failure):
        reading_of("elapsed: 2 min", "elapsed", baseline=reading_of("elapsed: 55", "elapsed"))


@pytest.mark.parametrize("line", ["Precision: 96.0000%", "epoch 3 Precision=96 %, loss=0.2"])
def test_a_percentage_is_read_as_it_is_printed(line):
    baseline = reading_of(line, "Precision")
    assert (baseline.score, baseline.unit, baseline.is_timing) == (96, "%", False)
    assert reading_of(line.replace("96", "97"), "Precision", baseline=baseline).score == 97


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("score: 96%", "score: 0.97"),
        ("score: 96%", "score: 97 ms"),
        ("score: 96%", "score: 99%\nscore: nan%"),
        ("score: 0.96", "score: 50%"),
        ("score: 0.96", "score: 0.99\nscore: 50%"),
        ("score: 5 s", "score: 1 s\nscore: nan s"),
    ],
)
def test_a_later_run_ends_on_the_baselines_unit_or_has_no_score(first, later):
    baseline = reading_of(first)
    with pytest.raises(Failure, match="the baseline"):
        reading_of(later, baseline=baseline)


def test_a_share_beside_a_percentage_is_ambiguous():
    with pytest.raises(Failure, match="several reports"):
        read("score: 0.5\nscore: 83%\n")


def test_further_metrics_have_no_counters_fragments_or_settings_of_a_heading():
    output = """Elastic net (alpha=0.5, l1_ratio=0.5):
  MAE: 0.6
fitted (depth=3, leaves=8)
step 300 train loss: 2.5 test loss: 2.6
step 400 train loss: 2.3 test loss: 2.4
"""
    assert read(output, "test loss") == {
        "test loss": 2.4,
        "train loss": 2.3,
        "depth": 3,
        "MAE": 0.6,
    }
