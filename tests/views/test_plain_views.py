"""What a newcomer reads in the terminal and the report: states, gains, trades and the next step."""

import json
import shlex
from typing import get_args

import pytest

from arbor.cli.operations.runs import list_studies
from arbor.cli.operations.show import show_study
from arbor.tree import StopReason, events as ev
from arbor.views.data import Follower, closing, details, load_now
from arbor.views.data.caveats import NOT_SEALED
from arbor.views.data.glossary import NODE_KINDS
from arbor.views.data.headline import headline
from arbor.views.data.next_steps import next_step
from arbor.views.data.state import ending, study_state
from arbor.views.report.report import write_report
from arbor.views.terminal import panels, rich_text, slash
from arbor.views.terminal.dashboard import Dashboard
from arbor.views.terminal.tree_table import MARKS
from arbor.views.web.export import nodes_csv
from tests.support import journals
from tests.support.journals import Driver, Journal

EXACT = {"metric": {"exact": True}}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def printed(capsys, monkeypatch):
    """Return a function that runs a command in a terminal of some width, and returns its output."""

    def run(command, *arguments, width=200):
        monkeypatch.setattr(rich_text, "_PIPE_WIDTH", width)
        command(*arguments)
        return capsys.readouterr().out

    return run


def carried(repo):
    journal = Journal(repo).baseline(0.7, [0.69, 0.7, 0.71])
    journal.run(journal.propose("Use features.hour=true"), 0.74, [0.72, 0.73], carry=True)
    journal.run(journal.propose("Use features.rain=true"), 0.75, [0.73, 0.74], carry=True)
    return journal


def trade(repo):
    """Return a study that gave 1% of its score for 40% of its latency."""
    task = {"objectives": {"latency": "minimize"}, "metric": {"exact": True, "tolerance": "2%"}}
    journal = Journal(repo, task=task)
    journal.metrics_of = lambda score: {"latency": 100 if score == 0.8 else 60}
    journal.baseline(0.8, [0.8])
    journal.run(journal.propose("Prune the model"), 0.792, [0.792], merge=True, won_in="latency")
    return journal.stop()


def step_of(journal):
    tree = load_now(journal.session)
    words = shlex.split(next_step(tree, headline(tree, journal.session)).command)
    return words[words.index("arbor") + 1 :]


def test_no_state_is_named_by_its_code(tmp_path):
    tree = journals.small(tmp_path).tree
    said = {}
    for reason in get_args(StopReason):
        tree.stopped = ev.Stopped(reason=reason)
        said[reason] = str(study_state(tree))
        assert f"({reason})" not in ending(tree)
        assert "_" not in said[reason] + ending(tree)
    assert len(set(said.values())) == len(said)


def test_after_a_kill_no_view_lists_anything_as_running(tmp_path, printed):
    journal = journals.small(tmp_path)
    session = journal.session
    journal.begin("1.3")
    journal.add(ev.Acted(node="1.3", text="edit model.py"))

    def all_views():
        tree = load_now(session)
        views = [printed(show_study, tmp_path, None, node, False) for node in (None, "1.3")]
        views.append(printed(list_studies, tmp_path, False))
        views.append(printed(rich_text.console().print, slash.look(session, tree, "tree", "", 99)))
        views.append(panels.executors(tree, 0, 80).plain)
        return views

    def states_in_json():
        study = json.loads(printed(show_study, tmp_path, None, None, True))
        node = study["nodes"][3]
        assert node["status"] == node["state"] and study["counts"][node["state"]] == 1
        return study["state"], node["state"]

    with session.lock():
        assert all("running" in view or "edit model.py" in view for view in all_views())
        assert states_in_json() == ("running", "running")
    for view in all_views():
        for denial in ("not running", "is running it", "No process is running"):
            view = view.replace(denial, "")
        assert "running" not in view
        assert "edit model.py" not in view
    assert states_in_json() == ("not running", "unfinished")
    assert "1.3,1,unfinished,unfinished," in nodes_csv(load_now(session))


def test_a_gain_names_what_the_node_was_compared_with(tmp_path):
    journal = carried(tmp_path)
    journal.run(journal.propose("Boosted trees", start_from="1"), 0.72)
    tree = journal.tree
    expected = {
        "1": "gain +0.04 over trunk's 0.7",
        "2": "gain +0.01 over carried node 1's 0.74",
        "3": "gain -0.02 over node 1's 0.74",
    }
    log = "\n".join(Follower(journal.session).lines())
    for id, words in expected.items():
        assert words in dict(details(tree, tree.nodes[id]))["Dev"]
        assert words in log
    assert "| +0.01 over carried node 1 |" in write_report(journal.session).read_text()


def test_show_explains_each_mark_that_it_uses_and_what_is_carried(tmp_path, printed):
    assert MARKS.keys() == NODE_KINDS.keys()
    carried(tmp_path).stop()
    text = " ".join(printed(show_study, tmp_path, None, None, False).split())
    assert f"↑ carried {NODE_KINDS['carried'].meaning}" in text
    assert "2 carried changes (1, 2). A carried change probably helps" in text
    assert "✔" not in text


def test_a_trade_is_shown_as_a_trade(tmp_path, printed):
    journal = trade(tmp_path)
    result = headline(journal.tree, journal.session)
    assert (result.standing, result.first.metric) == ("proven", "latency")
    assert "In exchange, score went from 0.8 to 0.792" in closing(journal.session, journal.tree)
    top_line = panels.headline(journal.tree, result, 80).plain
    assert "latency on test 100 → 60 40.0% lower, proven, giving up score -1.0%" in top_line
    listed = " ".join(printed(list_studies, tmp_path, False).split())
    assert "latency on test 100 60 $0.02 proven, giving up score -1.0%" in listed
    shown = " ".join(printed(show_study, tmp_path, None, None, False).split())
    assert "test latency hypothesis ✔ 1 merged 0.792 -0.008 0.792 60 Prune" in shown
    assert "latency 100 -> 60" in "\n".join(Follower(journal.session).lines())


def test_a_narrow_terminal_keeps_what_tells_nodes_and_studies_apart(tmp_path, printed):
    carried(tmp_path).stop()
    shown = printed(show_study, tmp_path, None, None, False, width=40)
    assert max(map(len, shown.splitlines())) <= 40
    assert "Use features.hour=true" in shown
    assert "Use features.rain=true" in shown
    listed = printed(list_studies, tmp_path, False, width=50)
    assert max(map(len, listed.splitlines())) <= 50
    assert "finished" in listed


@pytest.mark.anyio
async def test_a_narrow_dashboard_keeps_the_verdict_the_nodes_and_their_legend(tmp_path):
    task = {"metric": {"name": "a_very_long_name_of_a_metric"}}
    session = journals.small(tmp_path, task=task).stop().session
    async with Dashboard(session).run_test(size=(44, 30)) as pilot:
        await Driver(pilot).sees("unproven", "Add the hour of day", "✔ merged", "✂ pruned")


def test_a_study_ends_with_its_result_and_one_step(tmp_path):
    journal = Journal(tmp_path, task=EXACT).baseline(1, [1])
    journal.run(journal.propose("An idea"), 2, [2], merge=True)
    text = closing(journal.session, journal.stop().tree)
    assert "went from 1 to 2" in text
    assert "Proven." in text
    assert [line for line in text.splitlines() if "&&" in line] == [text.splitlines()[-1]]
    assert text.endswith("arbor ship demo")


def test_a_warning_from_the_start_is_not_repeated_at_the_end(tmp_path):
    journal = Journal(tmp_path, sealed=False).baseline(1, [1]).stop()
    lines = [*Follower(journal.session).lines(), closing(journal.session, journal.tree)]
    assert "\n".join(lines).count(NOT_SEALED) == 1
    assert "1 warning" in lines[-1]


@pytest.mark.parametrize(
    ("reason", "last_word"),
    [
        ("max_cycles", "coordinator.max_cycles=40"),
        ("time", "budget.time=5760m"),
        ("cost", "budget.cost=100"),
        ("exhausted", "demo"),
    ],
)
def test_without_a_merge_the_next_step_raises_the_limit_if_there_was_one(
    tmp_path, reason, last_word
):
    step = step_of(carried(tmp_path).stop(reason))
    assert (step[0], step[-1]) == ("diff" if reason == "exhausted" else "run", last_word)


def test_the_next_step_follows_the_studys_state(tmp_path):
    assert step_of(journals.worse_in_the_end(tmp_path / "worse"))[0] == "diff"
    assert step_of(journals.small(tmp_path / "unproven").stop())[0] == "ship"
    assert step_of(journals.small(tmp_path / "stopped").stop("interrupted"))[1] == "--resume"
    assert step_of(journals.small(tmp_path / "killed"))[1] == "--resume"

    failed = Journal(tmp_path / "failed").baseline(1, [1])
    failed.run(failed.propose("An idea"), None)
    assert step_of(failed.stop()) == ["show", "demo", "1"]

    running = journals.small(tmp_path / "running")
    assert next_step(running.tree, headline(running.tree, running.session)) is None


def test_the_log_gives_the_dev_baseline_first_and_the_cause_of_a_failure(tmp_path):
    journal = Journal(tmp_path)
    journal.measure("ROOT", "test", [0.4], "trunk")
    journal.baseline(0.5)
    journal.run(journal.propose("An idea"), None, said="a frame\n" * 99 + "KeyError: 'day'")
    _, dev, *_, failure = Follower(journal.session).lines()
    assert dev.splitlines() == [
        "Baseline: score 0.5 on dev (higher is better).",
        "Baseline test 0.4",
    ]
    assert failure.startswith("[1] failed: The evaluation crashed")
    assert failure.endswith("KeyError: 'day'")


def test_the_strategist_is_not_shown_at_work_once_it_has_reflected(tmp_path):
    journal = Journal(tmp_path).baseline(0.5, [0.5])
    journal.add(ev.Acted(node="ROOT", text="reflect"))
    with journal.session.lock():
        assert "strategist" in panels.executors(load_now(journal.session), 0, 80).plain
        journal.add(ev.Reflected(node="ROOT", insights={}))
        assert "strategist" not in panels.executors(load_now(journal.session), 0, 80).plain
