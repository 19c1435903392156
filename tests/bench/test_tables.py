"""From a table to splits, without a study."""

import random

import numpy as np
import pandas as pd
import pytest

from arbor.errors import UsageError
from tests.support.tables import SPLITS, frame, harness, rows, texts

SAVED = {
    "bom and crlf": lambda table: table.to_csv(index=False, lineterminator="\r\n").encode(
        "utf-8-sig"
    ),
    "semicolons": lambda table: "sep=;\n" + table.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": lambda table: table.to_csv(index=False, decimal=","),
    "tabs": lambda table: table.to_csv(index=False, sep="\t"),
    "row numbers": lambda table: table.to_csv(),
    "R's row numbers": lambda table: table.set_axis(table.index + 1).to_csv(index_label=False),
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
    assert texts(harness(tmp_path, SAVED[how](frame()))) == texts(harness(tmp_path, frame()))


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
            "'day' could be read two ways",
        ),
        (frame(), {"group": "shop", "independent": True}, "Give only one"),
        (frame(), {"group": "y"}, "is the target"),
        (frame(), {"time": "day", "drop": ["day"]}, "can't be dropped"),
        (frame(), {"folds": 1}, "from 2 to 20"),
        (frame(), {"target": "x", "positive": "1"}, "read as a number"),
        (frame().replace({"y": {"yes": "NA", "no": "EU"}}), {}, "a class or a missing label"),
        (frame().assign(y=["Mild", "None", "Severe"] * 100), {}, "a class or a missing label"),
        ("x,y\n", {}, "no rows below"),
        (frame(), {"group": "note"}, "too few different values"),
        (frame().assign(y=["yes"] * 3 + ["no"] * 297), {}, "too few rows whose y is yes"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_a_table_that_cant_serve_is_refused_with_the_cause(tmp_path, content, options, message):
    with pytest.raises(UsageError, match=message):
        harness(tmp_path, content, **options)


@pytest.mark.parametrize("gap", ["NA", "n/a", "None", "#N/A", "?", "unknown"])
def test_a_missing_label_is_no_class(tmp_path, gap):
    table = frame()
    table.loc[:11, "y"] = gap
    made = harness(tmp_path, table)
    assert "one of the classes no, yes," in made.task["goal"]
    assert f"Left out for having no y ({gap}): 12." in made.remarks
    assert sum(len(rows(made, split)) for split in SPLITS) == 288


def test_a_gap_among_numbers_is_left_out_and_a_minus_beside_a_plus_is_a_class(tmp_path):
    made = harness(tmp_path, frame().assign(y=["NA", "", *range(298)]))
    assert made.task["metric"] == {"name": "rmse", "direction": "minimize"}
    assert "Left out for having no y (NA, empty): 2." in made.remarks
    made = harness(tmp_path, frame().replace({"y": {"yes": "+", "no": "-"}}))
    assert sum(len(rows(made, split)) for split in SPLITS) == 300


def reviews(separator, changed_lines):
    lines = [f"y{separator}text", *(f"{row % 2}{separator}review {row}" for row in range(100))]
    for line, text in changed_lines.items():
        lines[line - 1] = f"1{separator}{text}"
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    ("separator", "changed_lines"),
    [
        (",", {31: '"never closed'}),
        (",", {31: '"opens', 32: 'a nail of 5"'}),
        ("\t", {31: '"opens', 70: 'a nail of 5"'}),
    ],
)
def test_quotes_that_would_swallow_rows_are_refused(tmp_path, separator, changed_lines):
    with pytest.raises(UsageError, match=r"line 31: .*quotation mark"):
        harness(tmp_path, reviews(separator, changed_lines))


@pytest.mark.parametrize(
    ("separator", "written", "read"),
    [("\t", '"Hi" he said', '"Hi" he said'), (",", '"Hi\nwell, bye"', "Hi\nwell, bye")],
)
def test_quotes_that_swallow_nothing_keep_their_text(tmp_path, separator, written, read):
    made = harness(tmp_path, reviews(separator, {31: written}))
    cells = [cell for split in SPLITS for cell in rows(made, split).text]
    assert len(cells) == 100 and read in cells


def with_prices(prices, other, separator):
    table = frame(60)[["y"]].assign(price=prices * 30, other=other)
    return table.to_csv(index=False, sep=separator)


@pytest.mark.parametrize(
    ("prices", "other", "separator", "read"),
    [
        (["1.234,5", "7"], "1", ";", {"1234.5", "7"}),
        (["1,234.5", "7"], "1", ",", {"1234.5", "7"}),
        (["1 234,5", "n.a."], "1", ";", {"1234.5", "n.a."}),
        (["1,234", "7"], "0,5", ";", {"1.234", "7"}),
        (["1.234", "7"], "0.5", ";", {"1.234", "7"}),
        (["1.234", "7"], "1", ",", {"1.234", "7"}),
    ],
)
def test_numbers_with_one_reading_reach_the_model_plain(tmp_path, prices, other, separator, read):
    assert (
        set(rows(harness(tmp_path, with_prices(prices, other, separator)), "train").price) == read
    )


@pytest.mark.parametrize(
    ("prices", "other", "separator"),
    [
        (["1.234", "7"], "0,5", ";"),
        (["1.234", "7"], "1", ";"),
        (["1,234", "7"], "0.5", ","),
        (["1,234", "7"], "1", "\t"),
        (["1,5", "2.5"], "1", ";"),
    ],
)
def test_numbers_with_two_readings_are_refused_until_dropped(tmp_path, prices, other, separator):
    content = with_prices(prices, other, separator)
    with pytest.raises(UsageError, match=r"Line 2: .* in 'price' .*--drop price"):
        harness(tmp_path, content)
    assert "price" not in rows(harness(tmp_path, content, drop=["price"]), "train")


def dated(format, start="2019-01-01", step="11D"):
    """Return shuffled rows whose x is their place in time."""
    dates = pd.date_range(start, periods=120, freq=step).strftime(format)
    table = pd.DataFrame({"when": dates, "x": range(120), "y": np.linspace(0, 1, 120)})
    return table.sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    "table",
    [
        dated("%Y-%m-%dT%H:%M:%S+02:00", step="7h"),
        dated("%d.%m.%Y"),
        dated("%m/%d/%Y %I:%M %p", step="7h"),
        dated("%a, %d %b %Y"),
        dated("%d-%b-%y"),
        dated("%B %Y", step="MS"),
        dated("%m.%Y", step="MS"),
        dated("%Y%m%d"),
        dated("%d%m%Y"),
        dated("%G-W%V"),
    ],
    ids=lambda table: table.when.iloc[0],
)
def test_dates_with_one_reading_are_split_in_their_order(tmp_path, table):
    made = harness(tmp_path, table, time="when")
    assert [int(x) for split in SPLITS for x in rows(made, split).x] == list(range(120))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (dated("%b-%y", step="MS"), "could be read two ways"),
        (dated("%y/%m/%d"), "could be read two ways"),
        (dated("%d-%b-%y", start="1967-01-01"), "two centuries"),
        (dated("%d %B", start="2019-01-01", step="3D"), "year"),
        (dated("%Y.%m", step="MS").replace(r"\.0", ".", regex=True), "a year and a month"),
        (dated("%Y-%m-%d").replace("2019-01-12", "soon"), "'soon' .* is no date"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_dates_with_two_readings_or_none_are_refused(tmp_path, table, message):
    with pytest.raises(UsageError, match=message) as refusal:
        harness(tmp_path, table, time="when")
    assert "'when'" in str(refusal.value)


def values_by_split(made, column):
    return [set(rows(made, split)[column]) for split in SPLITS]


def are_apart(sets):
    return sum(map(len, sets)) == len(set.union(*sets))


@pytest.mark.parametrize(
    "options", [{"independent": False}, {"independent": True}, {"group": "id"}], ids=str
)
def test_copies_of_a_row_stay_together_though_each_has_its_own_id(tmp_path, options):
    table = pd.concat([frame()[["x", "zip", "y"]]] * 3).assign(id=range(900))
    made = harness(tmp_path, table, **options)
    assert are_apart(values_by_split(made, "x"))
    assert len(rows(made, "test")) == pytest.approx(180, abs=9)
    assert rows(made, "test_labels").unit.nunique() <= 63


def test_rows_that_are_equal_by_chance_are_spread_and_too_many_copies_are_refused(tmp_path):
    made = harness(tmp_path, frame()[["note", "y"]], independent=False)
    assert [len(notes) for notes in values_by_split(made, "note")] == [3, 3, 3, 3]
    table = frame()[["x", "zip", "y"]]
    table.loc[:100, ["x", "zip"]] = [0, "0"]
    with pytest.raises(UsageError, match=r"copies of others.*--independent"):
        harness(tmp_path, table, independent=False)
    assert all("0" in zips for zips in values_by_split(harness(tmp_path, table), "zip"))


@pytest.mark.parametrize(("column", "flag"), [("shop", "group"), ("day", "time")])
def test_a_repeated_id_or_a_date_needs_a_choice_even_if_it_is_dropped(tmp_path, column, flag):
    table = frame()[["x", column, "y"]]
    for drop in ([], [column]):
        with pytest.raises(UsageError, match=rf"--{flag} {column}\n.*--independent"):
            harness(tmp_path, table, independent=False, drop=drop)
    assert are_apart(values_by_split(harness(tmp_path, table, **{flag: column}), column))


def test_a_group_may_be_dropped_and_a_second_id_gets_a_warning(tmp_path):
    table = frame().assign(user_id=random.Random(0).choices(range(50), k=300))
    made = harness(tmp_path, table, group="shop", drop=["shop"])
    assert "shop" not in rows(made, "train")
    assert rows(made, "test").x.equals(rows(harness(tmp_path, table, group="shop"), "test").x)
    assert "--group user_id" in " ".join(made.warnings)


def test_with_folds_each_row_is_scored_once_and_no_held_out_label_is_learned_from(tmp_path):
    made = harness(tmp_path, frame().assign(id=range(300)), folds=5, group="shop")
    train, dev, test, final = (rows(made, split) for split in SPLITS)
    assert sorted(map(int, [*dev.id, *test.id, *final.id])) == list(range(300))
    assert train.drop(columns="y").equals(dev)
    assert len(test) == pytest.approx(135, abs=15)
    assert are_apart([set(part.shop) for part in (dev, test, final)])
    folds = rows(made, "train_folds").fold
    assert set(folds) == set("12345")
    assert are_apart([set(shops) for _, shops in train.shop.groupby(folds)])


def visits(seed, ids, target):
    """Return four rows for each of 80 subjects, in no order."""
    rng = np.random.default_rng(seed)
    subject = rng.permutation(np.arange(320) % 80)
    luck = rng.normal(size=80)[subject]
    table = pd.DataFrame({"Kunde": ids[subject], "x": rng.normal(size=320)})
    if target == "by traits":
        table["height"] = rng.normal(size=80)[subject]
        table["born"] = rng.integers(1940, 2000, 80)[subject]
    noise = rng.normal(size=320)
    targets = {"constant": luck > 0, "alike": luck + noise / 2}
    return table.assign(y=targets.get(target, noise))


@pytest.mark.parametrize(
    ("ids", "target"),
    [
        (np.arange(80) * 9973 + 100_000, "unrelated"),
        (np.arange(80), "constant"),
        (np.arange(80), "alike"),
        (np.arange(80), "by traits"),
        (np.array([f"Mr {a}{b}" for a in "abcdefgh" for b in "abcdefghij"]), "constant"),
    ],
)
def test_a_repeated_id_is_told_from_its_values_under_any_heading(tmp_path, ids, target):
    table = visits(0, ids, target)
    with pytest.raises(UsageError, match="--group Kunde\nIf each row"):
        harness(tmp_path, table, independent=False)
    assert not harness(tmp_path, table, group="Kunde").warnings


@pytest.mark.parametrize("seed", range(6))
def test_ages_counts_and_categories_are_no_ids_even_where_they_decide_the_target(tmp_path, seed):
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 90, 400)
    count = rng.poisson(30, 400)
    town = rng.integers(0, 26, 400)
    columns = {"age": age, "born": 2020 - age, "decade": age // 10, "count": count}
    columns |= {"town": [f"{chr(65 + it)}ville" for it in town], "region": town % 4}
    columns |= {"price": rng.integers(100, 160, 400) * 1000, "x": rng.normal(size=400)}
    targets = [age > 50, age + count + rng.normal(size=400), town + rng.normal(0, 8, 400)]
    table = pd.DataFrame(columns).assign(y=targets[seed % 3]).sort_values("y")
    assert harness(tmp_path, table, independent=False).data


@pytest.mark.parametrize("last_row", [";Summe;;99,5", "Yhteensä;;;4950,0", "Total;a;1;2"])
def test_a_row_of_totals_is_refused_by_its_word_or_by_its_sum(tmp_path, last_row):
    lines = ["name;shop;x;y", *(f"n{it};a;{it % 7};{it},0" for it in range(100)), last_row]
    with pytest.raises(UsageError, match="line 102: this seems to be a row of totals"):
        harness(tmp_path, "\n".join(lines))


def test_an_outlier_makes_no_column_give_the_target_away(tmp_path):
    table = frame().assign(y=np.random.default_rng(0).normal(size=300))
    table.loc[table["day"].idxmin(), "y"] = 1e6
    assert not harness(tmp_path, table, time="day").warnings
