"""Which files are taken for held out, given what the baseline's runs named and opened."""

import os
import subprocess

import pytest

from arbor.lab.evaluation.open_watcher import OpenWatcher
from arbor.lab.repo.dev_data import find_dev_data
from arbor.lab.repo.held_out_files import HeldOutGuess
from arbor.lab.repo.project import Project as Repository
from arbor.lab.repo.reads import Reads, places_in
from arbor.measure import preparation
from tests.support.projects import Project

SPLITS = ["data/dev.txt", "data/test.txt"]
ROWS = "the held-out rows\n"


def repository(tmp_path, files, ignored=None, **task):
    project = Project(tmp_path / "repo", files, ignored, task=task)
    settings, base = preparation.locate(project.settings())
    return Repository(settings.config, settings.repo, base, [], dict(os.environ), True)


def guess(tmp_path, names, reads, written=(), **task):
    project = repository(tmp_path, dict.fromkeys(names, "1\n"), **task)
    return HeldOutGuess(project, reads, list(written), [])


def reading(on_dev, by_scorer, by_solution=()):
    return Reads(set(on_dev), set(by_solution), set(by_scorer))


def test_what_only_the_held_out_run_opens_is_hidden_and_so_is_finals_counterpart(tmp_path):
    names = [*SPLITS, "data/final.txt", "data/train.txt", "pyproject.toml", "out.txt"]
    reads = reading(["eval.sh", SPLITS[0]], ["eval.sh", SPLITS[1], "pyproject.toml", "out.txt"])
    found = guess(tmp_path, names, reads, ["out.txt"], eval={"final": "sh eval.sh final"})
    assert found.hidden == ["data/final.txt", "data/test.txt"]
    assert (found.labels, found.exposed) == ([], [])


def test_without_reads_the_commands_decide_and_a_splits_name_is_no_folder(tmp_path):
    outside = tmp_path / "elsewhere.csv"
    outside.write_text("1\n")
    test = f"sh eval.sh test --data=data/test.txt {outside} > /dev/null"
    found = guess(tmp_path, [*SPLITS, "test/unit.py"], None, eval={"test": test})
    assert found.hidden == [str(outside), "data/test.txt"]


@pytest.mark.parametrize(
    ("task", "hidden"),
    [
        ({"editable": ["test.guess"]}, ["data/test.txt"]),
        ({"editable": ["*.guess"]}, ["data/test.txt"]),
        ({"editable": ["data/"]}, ["data/test.txt", "test.guess"]),
        ({"editable": ["*"]}, ["data/test.txt", "test.guess"]),
        ({"hidden": ["!test.guess"]}, ["data/test.txt"]),
    ],
)
def test_the_user_opens_a_file_by_its_name_and_not_by_its_folder(tmp_path, task, hidden):
    reads = reading([SPLITS[0]], [SPLITS[1], "test.guess"])
    assert guess(tmp_path, [*SPLITS, "test.guess"], reads, **task).hidden == hidden


def test_what_only_the_scorer_opens_is_kept_from_the_solution_too(tmp_path):
    reads = reading([SPLITS[0]], ["data/test.txt", "data/gold.txt"], by_solution=["data/test.txt"])
    found = guess(tmp_path, [*SPLITS, "data/gold.txt"], reads, eval={"produce": "true"})
    assert (found.hidden, found.labels) == (["data/test.txt"], ["data/gold.txt"])


def test_a_folder_is_hidden_whole_if_it_is_all_read_or_a_sample_of_a_test_folder_is(tmp_path):
    cases = [f"cases/{number}.txt" for number in range(9)]
    names = [*cases, "images/test/a.png", "images/test/b.png", "images/dev/a.png"]
    reads = reading(["images/dev/a.png"], [*cases, "images/test/a.png"])
    assert guess(tmp_path, names, reads).hidden == ["cases/", "images/test/"]


def test_held_out_files_that_cant_be_hidden_count_as_readable(tmp_path, monkeypatch):
    monkeypatch.setattr("arbor.lab.repo.held_out_files._MOST_HIDDEN", 2)
    images = [f"images/{number}.png" for number in range(5)]
    reads = reading([*SPLITS, images[0]], [*SPLITS, *images[1:], "gold.txt"])
    found = guess(tmp_path, [*SPLITS, *images, "gold.txt"], reads)
    assert (found.hidden, found.exposed) == (["gold.txt"], ["data/test.txt", "images/"])


def test_one_table_that_both_splits_are_cut_from_counts_as_readable(tmp_path):
    names = ["table.csv", "model.py", "weights.txt", "ids.txt"]
    both = ["eval.sh", "table.csv", "model.py", "weights.txt"]
    assert guess(tmp_path / "a", names, reading(both, both)).exposed == ["table.csv"]
    unread = guess(tmp_path / "b", names, reading(both, both), hidden=["ids.txt"])
    assert unread.exposed == ["table.csv"]
    has_own = guess(tmp_path / "c", names, reading(both, [*both, "ids.txt"]), hidden=["ids.txt"])
    assert has_own.exposed == []
    no_secret = guess(tmp_path / "d", names, reading(both, both), hidden=["!table.csv"])
    assert no_secret.exposed == ["table.csv"]


@pytest.mark.parametrize(
    ("task", "hidden", "labels"),
    [
        ({}, ["data/test.txt", "old.bak", "raw/export"], []),
        ({"hidden": ["data/test.txt"]}, ["old.bak", "raw/export"], []),
        ({"hidden": ["data/test.txt", "!old.bak"]}, ["raw/export"], []),
        ({"labels": ["data/test.txt"], "eval": {"produce": "true"}}, [], ["old.bak", "raw/export"]),
    ],
)
def test_a_copy_of_a_held_out_file_is_hidden_like_it(tmp_path, task, hidden, labels):
    files = {SPLITS[0]: "dev\n", SPLITS[1]: ROWS, "old.bak": ROWS, "alike": ROWS.upper()}
    project = repository(tmp_path, files, {"raw/export": ROWS}, **task)
    found = HeldOutGuess(project, reading(SPLITS[:1], SPLITS[1:]), [], [])
    assert (found.hidden, found.labels) == (hidden, labels)


@pytest.mark.parametrize("reads", [reading(SPLITS[:1], SPLITS[1:]), None])
def test_devs_own_file_stays_though_it_equals_a_held_out_one(tmp_path, reads):
    project = repository(tmp_path, dict.fromkeys(SPLITS, ROWS), hidden=SPLITS[1:])
    found = HeldOutGuess(project, reads, [], [])
    assert found.hidden == []


@pytest.mark.parametrize("task", [{}, {"hidden": SPLITS[1:]}])
def test_test_data_is_exposed_if_dev_opens_a_copy_of_it(tmp_path, task):
    project = repository(tmp_path, dict.fromkeys(SPLITS, ROWS), **task)
    found = HeldOutGuess(project, reading(SPLITS[:1], SPLITS[1:]), [], [])
    assert found.exposed == ["data/dev.txt"]


def test_one_equal_file_beside_the_test_splits_own_data_exposes_nothing(tmp_path):
    files = {"dev/rows.txt": "dev\n", "test/rows.txt": ROWS}
    files |= dict.fromkeys(["dev/classes.txt", "test/classes.txt"], "cat\ndog\nhorse\n")
    on_dev = ["dev/rows.txt", "dev/classes.txt"]
    on_test = ["test/rows.txt", "test/classes.txt"]
    found = HeldOutGuess(repository(tmp_path, files), reading(on_dev, on_test), [], [])
    assert found.exposed == []


@pytest.mark.parametrize(
    ("opened", "task", "protected"),
    [
        (["model.py", "data/spring.jsonl", "shots.jsonl", "own.csv"], {}, ["data/spring.jsonl"]),
        (["answers.txt", "guesses.csv", "value.txt"], {}, ["answers.txt"]),
        (["data/spring.jsonl"], {}, []),
        (["model.py", "data/spring.jsonl"], {"editable": ["data/"]}, []),
        (["model.py", "data/spring.jsonl"], {"protected": ["!spring.jsonl"]}, []),
    ],
)
def test_the_scorers_data_is_protected_and_the_solutions_is_not(tmp_path, opened, task, protected):
    scorer = "cat data/$1.jsonl answers.txt guesses.csv value.txt shots.jsonl own.csv"
    files = dict.fromkeys(opened, "open('own.csv')") | {"eval.sh": scorer}
    project = repository(tmp_path, files, **task)
    assert find_dev_data(project, reading(["eval.sh", *opened], []), [], []) == protected


def test_devs_counterpart_of_a_held_out_file_is_protected_by_its_name_or_its_place(tmp_path):
    names = ["a/val.yaml", "a/test.yaml", "spring.txt", "autumn.txt", "value.txt"]
    project = repository(tmp_path, dict.fromkeys(names, "1\n"), hidden=["a/test.yaml"])
    reads = reading(["spring.txt", "value.txt"], ["autumn.txt", "value.txt"])
    assert find_dev_data(project, reads, ["autumn.txt"], []) == ["a/val.yaml", "spring.txt"]


def test_the_watcher_sees_each_open_after_the_start_even_through_links(tmp_path):
    data = tmp_path / "data"
    (data / "deep").mkdir(parents=True)
    for name in ("data/early", "data/unread", "data/deep/read", "target"):
        (tmp_path / name).write_text("1")
    (data / "link").symlink_to(tmp_path / "target")
    (data / "loop").symlink_to(data)
    script = "cat data/early; echo >> started; ls data; cat data/deep/read data/link"
    watcher = OpenWatcher()
    with watcher.watching(places_in("data", data, frozenset()), tmp_path / "started"):
        subprocess.run(["sh", "-c", script], cwd=tmp_path, check=True, capture_output=True)
    assert watcher.is_complete
    assert watcher.opened == {"data/deep/read", "data/link"}
