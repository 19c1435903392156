"""From a table to splits and scores, without a study."""

import io
import json
import random
import runpy
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from arbor.bench.table.build import Request, build
from arbor.errors import UsageError
from arbor.gate.example_noise import ExampleNoise
from arbor.gate.rule import Sample
from arbor.tree import Objective


def frame(count=300, seed=0):
    rng = random.Random(seed)
    x = [round(rng.gauss(0, 1), 4) for _ in range(count)]
    return pd.DataFrame(
        {
            "x": x,
            "zip": [f"{rng.randrange(999):05}" for _ in x],
            "note": [rng.choice(['say "hi", then', "Zürich", "two\nlines"]) for _ in x],
            "shop": [f"s{rng.randrange(40)}" for _ in x],
            "day": [f"2024-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}" for _ in x],
            "y": ["yes" if value + rng.gauss(0, 1) > 0.5 else "no" for value in x],
        }
    )


def harness(tmp_path, content, target="y", drop=(), **options):
    content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
    file = tmp_path / "table"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    named = dict.fromkeys(["metric", "positive", "group", "time"]) | options
    return build(
        tmp_path, Request(file, target, "m {train} {input} {output}", drop=list(drop), **named)
    )


def rows(made, name):
    return pd.read_csv(io.StringIO(made.data[f"{name}.csv"]), dtype=str, keep_default_na=False)


SAVED = {
    "bom and crlf": lambda table: table.to_csv(index=False, lineterminator="\r\n").encode(
        "utf-8-sig"
    ),
    "semicolons": lambda table: "sep=;\n" + table.to_csv(index=False, sep=";", decimal=","),
    "tabs": lambda table: table.to_csv(index=False, sep="\t"),
    "row numbers": lambda table: table.to_csv(),
    "title and empty rows": lambda table: (
        "Sales, 2024\n\n" + table.to_csv(index=False) + ",,,,,\n\n"
    ),
    "padded header": lambda table: table.rename(columns=lambda name: f" {name} ").to_csv(
        index=False
    ),
    "parquet": lambda table: table.to_parquet(),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_table_gives_the_same_splits_however_it_was_saved(tmp_path, how):
    assert harness(tmp_path, SAVED[how](frame())).data == harness(tmp_path, frame()).data


def test_the_splits_are_stratified_keep_each_cell_and_hold_no_answers(tmp_path):
    made, table = harness(tmp_path, frame()), frame().astype(str)
    whole = [rows(made, "train")]
    for split in ("dev", "test", "final"):
        assert "y" not in rows(made, split)
        whole.append(rows(made, split).assign(y=rows(made, f"{split}_labels")["label"]))
    assert [len(part) for part in whole] == pytest.approx([150, 45, 60, 45], abs=1)
    assert [(part.y == "yes").mean() for part in whole] == pytest.approx(
        [(table.y == "yes").mean()] * 4, abs=0.02
    )
    assert sorted(map(tuple, pd.concat(whole).values)) == sorted(map(tuple, table.values))
    assert not made.warnings
    assert "/table" in made.task["labels"]


def test_groups_stay_together_and_later_rows_are_held_out(tmp_path):
    splits = ("train", "dev", "test", "final")
    shops = [set(rows(harness(tmp_path, frame(), group="shop"), split).shop) for split in splits]
    assert sum(map(len, shops)) == len(set.union(*shops)) == 40
    days = [rows(harness(tmp_path, frame(), time="day"), split).day for split in splits]
    assert all(days[place].max() < days[place + 1].min() for place in range(3))


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (
            lambda table: table.assign(refund=np.where(table.y == "yes", table.x.abs(), np.nan)),
            "--drop refund",
        ),
        (lambda table: table.assign(code=table.y.str.upper()), "'code' gives y away"),
        (lambda table: table.sort_values("y").assign(id=range(len(table))), "'id' gives y away"),
        (
            lambda table: pd.concat([table, table]).assign(id=range(2 * len(table))),
            "duplicates of rows in train",
        ),
    ],
)
def test_what_would_pay_without_learning_gets_a_warning(tmp_path, change, warning):
    assert warning in " ".join(harness(tmp_path, change(frame())).warnings)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (frame().to_csv(index=False).encode("cp1252"), {}, "not UTF-8"),
        (frame(), {"target": "shops"}, "Did you mean shop?"),
        (frame().to_csv(index=False) + "1,2\n", {}, "2 values where the header has 6"),
        (frame(20), {}, "at least 40"),
        (frame().replace({"y": {"no": "Yes"}}), {}, "Spell each class one way"),
        (frame(), {"target": "shop", "metric": "auc"}, "auc is for two classes"),
        (frame(), {"metric": "rmse"}, "is no plain number"),
        (
            frame().assign(day=["01/02/2024", "02/01/2024", "03/01/2024"] * 100),
            {"time": "day"},
            "day or with the month",
        ),
        (frame(), {"group": "note"}, "too few different values"),
        (frame().assign(y=["yes"] * 3 + ["no"] * 297), {}, "too few rows whose y is yes"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_a_table_that_cant_serve_is_refused_with_the_cause(tmp_path, content, options, message):
    with pytest.raises(UsageError, match=message):
        harness(tmp_path, content, **options)


def test_na_is_a_class_among_words_and_a_gap_among_numbers(tmp_path):
    made = harness(tmp_path, frame().replace({"y": {"yes": "NA", "no": "EU"}}))
    assert "EU, NA" in made.task["goal"]
    made = harness(tmp_path, frame().assign(y=["NA", "", *range(298)]))
    assert made.task["metric"] == {"name": "rmse", "direction": "minimize"}
    assert "Left out for having no y: 2." in made.remarks


@pytest.fixture
def scorer(tmp_path, capsys, monkeypatch):
    def install(made):
        for name, text in made.files.items():
            (tmp_path / name.partition("/")[2]).write_text(text)
        (tmp_path / "labels.csv").write_text(made.data["test_labels.csv"])
        main = runpy.run_path(str(tmp_path / "score.py"))["main"]
        monkeypatch.setattr(sys.modules["warnings"], "simplefilter", lambda *_: None)

        def score(predictions, header="prediction\n"):
            (tmp_path / "out.csv").write_text(header + "".join(f"{it}\n" for it in predictions))
            main(tmp_path / "labels.csv", tmp_path / "out.csv")
            return json.loads(capsys.readouterr().out)

        return (
            score,
            (rows(made, "test_labels")["label"] == "yes").to_numpy(),
            rows(made, "test").x.astype(float),
        )

    return install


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


def test_three_rows_that_move_a_metric_count_as_three_though_every_block_stirs():
    before = {str(block): 0.5 for block in range(100)}
    after = {block: 1.5 if int(block) < 3 else 0.501 for block in before}
    noise = ExampleNoise.of(
        Objective(), [Sample(0.5, before)], [Sample(0.53097, after)], noisy=False
    )
    assert noise.step == pytest.approx(0.01)
