"""The scripts of a table's benchmark, which run the model and score its predictions."""

import json
import os
import runpy
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from arbor.gate.example_noise import ExampleNoise
from arbor.gate.rule import Sample
from arbor.tree import Objective
from benchmarks.table_proofs import measure_noise
from tests.support.projects import needs_sandbox
from tests.support.tables import frame, harness, install, rows


@pytest.fixture
def scorer(tmp_path, capsys, monkeypatch):
    folder = tmp_path / "arbor-bench"
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(sys.modules["warnings"], "simplefilter", lambda *_: None)

    def load(made):
        install(made, tmp_path)
        sys.path_importer_cache.pop(str(folder), None)
        main = runpy.run_path(str(folder / "score.py"))["main"]
        del sys.modules["table_files"]  # it holds this benchmark's settings

        def score(predictions, header="prediction\n"):
            if isinstance(predictions, pd.DataFrame):
                text = predictions.to_csv(index=False)
            else:
                text = header + "".join(f"{it}\n" for it in predictions)
            (tmp_path / "out.csv").write_text(text)
            main(str(folder / "data/test_labels.csv"), tmp_path / "out.csv")
            return json.loads(capsys.readouterr().out)

        truth = (rows(made, "test_labels")["label"] == "yes").to_numpy()
        return score, truth, rows(made, "test").x.astype(float)

    return load


@pytest.mark.parametrize(
    ("metric", "reference"),
    [
        ("roc_auc", metrics.roc_auc_score),
        ("log_loss", metrics.log_loss),
        ("f1", lambda truth, chances: metrics.f1_score(truth, chances >= 0.5)),
        ("accuracy", lambda truth, chances: metrics.accuracy_score(truth, chances >= 0.5)),
    ],
)
def test_the_score_is_scikit_learns_and_the_mean_of_its_examples(
    tmp_path, scorer, metric, reference
):
    made = harness(tmp_path, frame(), metric=metric)
    score, truth, x = scorer(made)
    chances = 1 / (1 + np.exp(-x))
    report = score(chances)
    assert report[made.task["metric"]["name"]] == pytest.approx(reference(truth, chances))
    assert np.mean(list(report["per_example"].values())) == pytest.approx(reference(truth, chances))


def test_predictions_that_are_missing_or_no_class_fail(tmp_path, scorer):
    score, truth, _ = scorer(harness(tmp_path, frame()))
    numbered = [f"{row},{'YES' if is_yes else 'no'}" for row, is_yes in enumerate(truth)]
    assert score(numbered, header=",y\n")["accuracy"] == 1
    for predictions, message in [
        (["no"] * 10, "has 10 rows"),
        (["maybe"] * len(truth), "not one of no, yes"),
    ]:
        with pytest.raises(SystemExit, match=message):
            score(predictions)
    with pytest.raises(SystemExit, match="Is the header missing"):
        score(["no"] * len(truth), header="")


@pytest.mark.heavy
@pytest.mark.parametrize("metric", ["auc", "f1"])
def test_the_paired_error_of_a_metric_that_is_no_mean_is_its_real_spread(tmp_path, scorer, metric):
    """Two equally good models, on fresh tables. Their differences are all chance."""
    gains, errors = [], []
    for seed in range(25):
        score, truth, x = scorer(harness(tmp_path, frame(150, seed), metric=metric))
        noise = np.random.RandomState(seed).randn(2, len(truth))
        one, other = (score(1 / (1 + np.exp(-x - each))) for each in noise)
        samples = [[Sample(it[metric], it["per_example"])] for it in (one, other)]
        gains.append(other[metric] - one[metric])
        errors.append(ExampleNoise.of(Objective(), *samples, noisy=False).error)
    assert 0.7 < np.sqrt(np.mean(np.square(errors)) / np.mean(np.square(gains))) < 1.5


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("rmse", {"group": "subject"}),
        ("mae", {"time": "row"}),
        ("auc", {"group": "subject", "folds": 5}),
    ],
)
def test_the_interval_holds_though_related_rows_share_their_luck(tmp_path, metric, options):
    gains = measure_noise(tmp_path, metric, options, tables=25)
    assert 0.35 < np.sqrt(np.mean(np.square(gains))) < 0.7  # a margin is about two errors


def test_three_rows_that_move_a_metric_count_as_three_though_every_block_stirs():
    before = {str(block): 0.5 for block in range(100)}
    after = {block: 1.5 if int(block) < 3 else 0.501 for block in before}
    noise = ExampleNoise.of(
        Objective(), [Sample(0.5, before)], [Sample(0.53097, after)], noisy=False
    )
    assert noise.step == pytest.approx(0.01)


@pytest.mark.parametrize(("rare", "common"), [("fraud", "legit"), ("0", "1"), ("no", "yes")])
def test_the_rarer_class_is_the_positive_one(tmp_path, scorer, rare, common):
    table = frame().assign(y=([rare] + [common] * 9) * 30)
    score, truth, _ = scorer(harness(tmp_path, table, metric="f1"))
    assert score([common] * len(truth))["f1"] == 0
    score, _, _ = scorer(harness(tmp_path, table, metric="f1", positive=common))
    assert score([common] * len(truth))["f1"] > 0.9


@pytest.mark.parametrize(
    ("rare", "common", "meant"), [("fraud", "legit", "fraud"), ("0", "1", "1")]
)
def test_a_chance_is_the_rarer_words_but_never_that_of_0(tmp_path, scorer, rare, common, meant):
    table = frame().assign(y=([rare] + [common] * 9) * 30)
    made = harness(tmp_path, table, metric="average_precision")
    assert f"the chance that y is {meant} ({rare} is the positive class)" in made.task["goal"]
    score, truth, _ = scorer(made)
    chances = np.where(rows(made, "test_labels").label == meant, 0.9, 0.1)
    assert score(chances)["average_precision"] == 1
    assert score([0.5] * len(truth))["average_precision"] == pytest.approx(0.1, abs=0.02)


def test_predictions_are_matched_by_their_ids_or_refused(tmp_path, scorer):
    made = harness(tmp_path, frame().assign(id=[f"{10**18 + row:020}" for row in range(300)]))
    score, _, x = scorer(made)
    right = rows(made, "test").assign(y=rows(made, "test_labels").label)
    by_id = right.assign(id=right.id.map(int), x=x * 2).sort_values("id")
    assert score(by_id[["id", "y"]])["accuracy"] == 1
    assert score(by_id)["accuracy"] == 1
    assert score(by_id[["id", "y"]].rename(columns={"id": "customer"}))["accuracy"] == 1
    assert score(by_id[["y"]].reset_index(names=""))["accuracy"] == 1
    assert score(right[["note", "y"]])["accuracy"] == 1
    with pytest.raises(SystemExit, match="no column tells them apart"):
        score(by_id[["note", "y"]])
    with pytest.raises(SystemExit, match="don't line up"):
        score(by_id[["id", "y"]].assign(id=by_id.id.iloc[0]))


def test_the_rows_of_a_group_are_reported_as_one(tmp_path, scorer):
    made = harness(tmp_path, frame(), group="shop")
    score, truth, _ = scorer(made)
    report = score(["yes"] * len(truth))
    assert list(report["per_example"].values()) == truth.tolist()
    groups = [report["groups"][name] for name in report["per_example"]]
    assert (pd.factorize(np.array(groups))[0] == pd.factorize(rows(made, "test").shop)[0]).all()
    score, truth, _ = scorer(harness(tmp_path, frame()))
    assert "groups" not in score(["yes"] * len(truth))


MODEL = """import csv, os, random, sys
train, rows = (list(csv.DictReader(open(name))) for name in sys.argv[1:3])
assert "sales" not in rows[0]
before = [float(row["yesterday"]) for row in rows]
print("sales", *(%s), sep="\\n", file=open(sys.argv[3], "w"))
"""


def produce(tmp_path, expression, split="test", **options):
    """Run the benchmark's first step on daily sales, whose next row holds each row's answer."""
    sales = np.random.RandomState(0).randint(50, 150, 101)
    table = pd.DataFrame({"day": range(100), "yesterday": sales[:-1], "sales": sales[1:]})
    run = f"{sys.executable} -S model.py {{train}} {{input}} {{output}}"
    made = harness(tmp_path, table, "sales", run, **options)
    install(made, tmp_path)
    (tmp_path / "model.py").write_text(MODEL % expression)
    command = made.task["eval"]["produce"].replace("{split}", split)
    env = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}  # noqa: PTH120
    result = subprocess.run(command, shell=True, cwd=tmp_path, env=env, capture_output=True)
    if result.returncode:
        return made, result.stderr.decode()
    return made, pd.read_csv(tmp_path / "arbor-predictions.csv").prediction.tolist()


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("before[1:] + [100]", "later day were left out"),
        ("[1 + it / 1e9 for it in before[1:]] + [1]", "later day were left out"),
        ("[sum(before) / len(before)] * len(rows)", "later day were left out"),
        ("[random.random() for _ in rows]", "differ from run to run"),
    ],
)
def test_a_prediction_that_may_depend_on_a_later_row_fails(tmp_path, expression, message):
    assert message in produce(tmp_path, expression, time="day")[1]


def test_a_prediction_may_use_earlier_rows(tmp_path):
    made, predictions = produce(tmp_path, "[0] + before[:-1]", time="day")
    assert predictions == [0, *map(float, rows(made, "test").yesterday[:-1])]


@needs_sandbox
def test_a_model_cant_read_the_file_that_holds_the_later_rows(tmp_path):
    expression = "[len(open('arbor-bench/data/test.csv').read())] * len(rows)"
    assert set(produce(tmp_path, expression, time="day")[1]) == {0}


def test_each_fold_is_predicted_from_the_other_folds(tmp_path):
    expression = (
        "[int(row['day']) + sum(it['day'] == row['day'] for it in train) / 2 for row in rows]"
    )
    made, predictions = produce(tmp_path, expression, "dev", folds=3)
    assert predictions == [int(day) for day in rows(made, "dev").day]
    assert set(produce(tmp_path, "[len(train)] * len(rows)", "dev", folds=4)[1]) == {30}
    assert set(produce(tmp_path, "[len(train)] * len(rows)", "test", folds=4)[1]) == {40}


def test_each_fold_of_a_time_series_is_predicted_from_the_earlier_ones(tmp_path):
    expression = "[train[-1]['day']] * len(rows)"
    made, predictions = produce(tmp_path, expression, "dev", folds=3, time="day")
    assert rows(made, "dev").day.tolist() == [str(day) for day in range(10, 40)]
    assert predictions == [9] * 10 + [19] * 10 + [29] * 10
