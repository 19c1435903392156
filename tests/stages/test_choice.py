"""Which of several candidates is the score, and how later runs are held to the baseline's."""

import json
import random

import pytest

from stages.arbor_stage.failure import Failure
from tests.support.readings import advice_in, reading_of

KERAS = """\
Epoch 1/2
422/422 - 3s - 7ms/step - accuracy: 0.81 - loss: 0.2100
Epoch 2/2
422/422 - 2s - 5ms/step - accuracy: 0.86 - loss: 0.1100
Test loss: 0.4100
Test accuracy: 0.88
"""
GO = "".join(
    f"pkg: app/{package}\nBenchmarkParse-2   \t   12345\t {time} ns/op\nPASS\n"
    for package, time in [("cache", 900), ("csrf", 99)]
)
GO_REGEX = r"BenchmarkParse\S*\s+\d+\s+(\S+) ns/op"


@pytest.mark.parametrize(
    ("output", "settings", "scores"),
    [
        (KERAS, {"name": "accuracy"}, {0.86, 0.88}),
        (KERAS, {"regex": r"accuracy: (\S+)"}, {0.86, 0.88}),
        (GO, {"regex": GO_REGEX}, {900, 99}),
        ("10/10 - 1s - loss: 0.3 - score: 0.1 - val_score: 0.5", {}, {0.1, 0.5}),
        ("epoch 1 score=0.1\nThe score on the test set is 50.5%.", {}, {0.1, 50.5}),
        ('{"epoch": 1, "score": 0.1, "val_score": 0.5}', {}, {0.1, 0.5}),
        ('{"score": 0.1}\n{"test_score": 0.5}', {}, {0.1, 0.5}),
        ('{"score": 9}\nscore: 1', {}, {9, 1}),
        ("score: 1\nScore: 9", {}, {1, 9}),
        ("[train] score: 1\n[val] score: 2", {}, {1, 2}),
        ("score: 1\nFinal results:\n  score: 2", {}, {1, 2}),
        ("score: 1\nscore: 3\nMean score: 2", {}, {3, 2}),
        ("step 0: score 9.5\nstep 60: score 8.5\nbest score 7.5", {}, {8.5, 7.5}),
        ("fold 1 score: 0.8\nfold 2 score: 0.7", {}, {0.8, 0.7}),
        ("Fold 1\nepoch 9 score=0.8\nFold 2\nepoch 12 score=0.7", {}, {0.8, 0.7}),
        ("Dataset: wine\nscore: 0.8\nDataset: iris\nscore: 0.7", {}, {0.8, 0.7}),
        ("epoch 1 score=0.8 model=small\nepoch 2 score=0.7 model=large", {}, {0.8, 0.7}),
        ('{"task": "sums", "score": 1}\n{"task": "sorts", "score": 0.5}', {}, {1, 0.5}),
        ('val: {"score": 1}\ntest: {"score": 0.5}', {}, {1, 0.5}),
        ("train_acc=0.9 val_acc=0.5", {"regex": r"acc=(\S+)"}, {0.9, 0.5}),
    ],
)
def test_rivals_are_refused_and_each_comes_with_a_setting_that_picks_it(output, settings, scores):
    with pytest.raises(Failure, match="several") as refusal:
        reading_of(output, **settings)
    advice = advice_in(refusal.value)
    assert advice.keys() == scores
    for score, changes in advice.items():
        assert reading_of(output, **settings | changes).score == score


def test_the_advice_for_a_benchmark_in_two_packages_names_them_even_if_they_tie():
    with pytest.raises(Failure, match=r"(?s)go test.*'pkg: app/cache'.*'pkg: app/csrf'"):
        reading_of(GO.replace("900", "99"), regex=GO_REGEX)


def test_a_training_accuracy_is_refused_even_if_it_equals_the_tests():
    with pytest.raises(Failure, match="Test accuracy"):
        reading_of(KERAS.replace("0.88", "0.86"), "accuracy")


def test_a_result_on_standard_error_is_a_rival_of_progress_on_standard_output():
    with pytest.raises(Failure, match="several"):
        reading_of("epoch 1 score=0.9", errors="INFO:root:Test score: 0.5")


@pytest.mark.parametrize(
    "output",
    [
        "epoch 1 score=0.1\nSaved a checkpoint\nepoch 2 score=0.5 lr=0.01",
        "epoch 1 [100/600] score=0.1\nepoch 1 [200/600] score=0.5",
        "Epoch 1\nscore: 0.1\nlowering the rate\nEpoch 2\nscore: 0.5",
        "[0]\tscore:0.1\n[10]\tscore:0.5",
        '{"step": 1, "score": 0.1}\n{"step": 2, "score": 0.5}',
        'epoch 1 val_score=0.1\nepoch 2 val_score=0.2\nTest score: 0.50\n{"score": 0.5}',
        'Task sums\nscore: 1\nTask sorts\nscore: 0\n{"score": 0.5}',
        '{"id": 1, "score": 1}\n{"id": 2, "score": 0}\n{"score": 0.5, "n": 2}',
        "fold 1 score=0.4\nfold 2 score=0.6\nscore: 0.5",
        "score: 0.5\nWrote the results\nscore: 0.5",
        "score: 0.5\nf1_score: 0.7\ntrain_score: 0.9",
        "Computing the score on 300 test rows\nseed=1 score=0.5",
    ],
)
def test_progress_and_a_final_report_are_read_without_a_question(output):
    assert reading_of(output).score == 0.5


def test_the_reading_names_its_very_line():
    assert reading_of(KERAS, "Test accuracy").line == "Test accuracy: 0.88"


@pytest.mark.parametrize(
    ("baseline", "later"),
    [
        ("score: 1", 'score: 2\n{"score": 9}\nTest score: 9\n[val] score: 9'),
        ('{"score": 1}', '{"score": 2, "model": "new"}\nscore: 9'),
        ("epoch 1 score=1", "epoch 1 lr=0.1 score=9\nepoch 2 lr=0.2 score=2 val_score=9"),
        ("score: 0\nscore: 1", "score: 9\nA warning\nscore: 2"),
        ("FAIL: score=1", "PASS: score=2"),
    ],
)
def test_a_later_run_is_read_where_the_baseline_reported(baseline, later):
    assert reading_of(later, baseline=reading_of(baseline)).score == 2


@pytest.mark.parametrize(
    ("baseline", "later"),
    [
        ({"text": "epoch 1 score=0\nscore: 1"}, {"text": "epoch 1 score=9"}),
        ({"text": '{"score": 1}'}, {"text": "score: 9"}),
        ({"text": '{"score": 1}'}, {"text": '{"step": 3, "score": 9}'}),
        ({"text": "score=1 split=val"}, {"text": "score=9 split=train"}),
        ({"text": "score: 1"}, {"text": "", "errors": "score: 9"}),
        ({"text": "", "file": "score: 1"}, {"text": "score: 9"}),
    ],
)
def test_a_later_run_that_reports_elsewhere_has_no_score_and_gets_no_settings(baseline, later):
    with pytest.raises(Failure, match="the baseline") as refusal:
        reading_of(**later, baseline=reading_of(**baseline))
    assert "task.metric" not in str(refusal.value)


def test_a_later_run_may_not_report_several_quantities_in_the_baselines_place():
    with pytest.raises(Failure, match="several"):
        reading_of("On wine\nscore: 1\nOn iris\nscore: 9", baseline=reading_of("score: 1"))


def test_a_unit_in_a_heading_may_not_change():
    table = "case   latency ({})\n-----\nparse  {}\n".format
    regex = r"parse +(\S+)"
    baseline = reading_of(table("us", 450.0), regex=regex)
    assert reading_of(table("us", 300.0), regex=regex, baseline=baseline).score == 300
    with pytest.raises(Failure, match=r"'ms'.*'us'"):
        reading_of(table("ms", 1.8), regex=regex, baseline=baseline)


@pytest.mark.parametrize("nothing", ["0", "0.000", "-1"])
@pytest.mark.parametrize(
    ("line", "settings"),
    [
        ("took {} ms", {"regex": r"took (\S+)"}),
        ('{{"score": {}, "unit": "s"}}', {}),
        ("latency_ms: {}", {"name": "latency_ms"}),
    ],
)
def test_a_time_that_falls_to_nothing_is_a_failure(line, settings, nothing):
    baseline = reading_of(line.format(3), **settings)
    with pytest.raises(Failure, match="is a time of"):
        reading_of(line.format(nothing), **settings, baseline=baseline)


def test_another_cost_may_fall_to_nothing():
    assert reading_of("errors: 0", "errors", baseline=reading_of("errors: 3", "errors")).score == 0


@pytest.mark.parametrize(("unit", "is_timing"), [("ms", True), ("MB/s", True), ("MB", False)])
def test_a_score_with_a_unit_of_time_is_a_timing(unit, is_timing):
    assert reading_of(f"got 3 {unit}", regex=r"got (\S+)").is_timing is is_timing


def test_examples_are_converted_with_their_score():
    report = json.dumps({"score": 2, "unit": "s", "per_example": {"a": 1, "b": 3}})
    assert reading_of(report, unit="ms").examples == {"a": 1000, "b": 3000}


def test_a_thousand_items_are_refused_in_a_short_message():
    output = "".join(f"task {number} score=0.{number}\n" for number in range(1000))
    with pytest.raises(Failure, match="earlier ones") as refusal:
        reading_of(output[:6000].rpartition("\n")[0])
    assert len(str(refusal.value).splitlines()) < 20


# In these, @ is a fresh random number, and N counts up.
RESULTS = [
    "accuracy: {}",
    '{{"accuracy": {}, "n": 300}}',
    "{{'accuracy': np.float64({}), 'loss': @}}",
    "2026-01-02 10:11:12,345 - eval - INFO - accuracy = {}",
    "Test accuracy: {}",
    "test_accuracy={}",
    '{{"test_accuracy": {}}}',
    "Final results:\n  accuracy: {}",
    "[test] loss: @, accuracy: {}",
    "Accuracy on the test set: {}",
    "The accuracy on held-out data is {}",
    "Mean accuracy: {}",
    "┃ Test metric ┃ DataLoader 0 ┃\n│ test/accuracy │ {} │",
]
LOGS = [
    "Epoch N/9\n422/422 - 3s - 7ms/step - accuracy: @ - loss: @",
    "Epoch N/9\n422/422 ━━━━━━━━━━ 3s 7ms/step - accuracy: @ - val_accuracy: @",
    "Epoch N\naccuracy: @",
    "epoch N | loss=@ | accuracy=@",
    "epoch N train accuracy: @",
    "[train] step N, accuracy: @",
    "fold N: accuracy=@",
    "class N accuracy: @",
    '{"step": N, "accuracy": @, "lr": 1e-3}',
    '{"split": "train", "accuracy": @}',
    "{'loss': @, 'epoch': N.0}",
    " 67%|██▋ | N/9 [00:01<00:00,  4.99it/s, accuracy=@]",
    "New best accuracy @, saving to runs/N.pt",
]
CHATTER = [
    "UserWarning: accuracy may be ill-defined for 3 classes",
    "2026-01-02 10:11:12 INFO Loaded 60000 rows in @ s",
    "config:\n  metric: accuracy\n  dropout: @",
    "Namespace(lr=@, target_accuracy=@, seed=3)",
    '{"config": {"accuracy": @}}',
    "top-5 accuracy: @",
    "balanced_accuracy: @",
    "train_accuracy: @",
    "\x1b[32mDone\x1b[0m in @ s",
    "peak_memory_mb: @",
    "",
]


def noisy_output(chance, score):
    """Return training logs and then the result, with chatter anywhere."""
    lines = []
    logs = chance.sample(LOGS, chance.randint(0, 2))
    for number in range(1, chance.randint(2, 5)):
        lines += [log.replace("N/", f"{number}/").replace(" N", f" {number}") for log in logs]
    lines.append(chance.choice(RESULTS).format(score))
    for line in chance.sample(CHATTER, chance.randint(0, 4)):
        lines.insert(chance.randint(0, len(lines)), line)
    first, *rest = chance.choice(["\n", "\r\n"]).join(lines).split("@")
    return first + "".join(f"{chance.uniform(0.1, 0.6):.4f}{text}" for text in rest)


def test_a_score_in_log_noise_is_read_or_refused_and_never_mistaken():
    chance = random.Random(0)
    read = 0
    for _ in range(300):
        score = round(chance.uniform(0.7, 0.99), 4)
        output = noisy_output(chance, score)
        try:
            reading = reading_of(output, "accuracy", piece=chance.choice([7, 1 << 20]))
        except Failure as refusal:
            assert score in advice_in(refusal), f"{output}\n\n{refusal}"
        else:
            assert reading.score == score, output
            read += 1
    assert read > 75  # so that refusing everything doesn't pass
