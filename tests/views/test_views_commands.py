"""`arbor show`, `runs`, `diff`, `report`, `export`, `watch` and `send`."""

import json
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from arbor.cli.commands import inspect, watch
from arbor.errors import UsageError
from arbor.text import plain
from arbor.tree import events as ev
from arbor.tree.inbox import Command, drain
from arbor.tree.records import Code
from arbor.views.data.follow import Follower
from tests.support import journals
from tests.support.journals import Journal

OLD_TREE = {
    "version": 3,
    "meta": {"baseline_score": 5, "trunk_score": 3, "metric_direction": "minimize"},
    "nodes": {
        "ROOT": {"id": "ROOT", "hypothesis": "Lower the loss", "children_ids": ["2", "10"]},
        "10": {"id": "10", "hypothesis": "<script>提高", "status": "needs_retry"},
        "2": {
            "id": "2",
            "hypothesis": "Warm up",
            "status": "merged",
            "score": 3,
            "insight": "It steadies training",
        },
    },
}


@pytest.fixture
def arbor(tmp_path):
    app = typer.Typer()
    app.add_typer(inspect.app)
    app.add_typer(watch.app)

    def run(*args):
        done = CliRunner().invoke(
            app, [*map(str, args), "--cwd", str(tmp_path)], catch_exceptions=False
        )
        assert done.exit_code == 0, done.output
        return done.stdout

    return run


def test_show_gives_the_tree_one_node_or_json(tmp_path, arbor):
    journals.small(tmp_path).stop()
    assert "├ ✔ 1.1 merged 0.6 +0.1 0.6 Add the hour of day" in " ".join(arbor("show").split())
    assert "Refused, on held-out test" in arbor("show", "demo", "1.2")
    assert arbor("show", "1.1") == arbor("show", "demo", "best")
    assert json.loads(arbor("show", "--json"))["stop_reason"] == "max_cycles"
    assert json.loads(arbor("show", "2.1", "--json"))["status"] == "failed"
    with pytest.raises(UsageError, match="has no node '7'"):
        arbor("show", "7")


def test_a_study_named_like_a_node_is_still_a_study(tmp_path, arbor):
    journals.small(tmp_path, run="1")
    assert json.loads(arbor("show", "1", "--json"))["run"] == "1"


def test_show_imports_nothing_heavy(tmp_path):
    journals.small(tmp_path)
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "arbor", "show", "--cwd", tmp_path],
        capture_output=True,
        text=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "Add the hour of day" in done.stdout
    assert imported & {"rich", "pandas", "dvc", "scipy.stats", "textual", "litellm", "hydra"} == {
        "rich"
    }


@pytest.mark.parametrize(
    "args",
    [
        ["show"],
        ["show", "1"],
        ["watch"],
        *(["send", name] for name in ("/status", "/tree", "/evidence", "/show 3")),
    ],
)
def test_hostile_text_stays_text_in_the_terminal(tmp_path, arbor, args):
    journals.hostile(tmp_path)
    output = arbor(*args)
    assert "[bold]loud[/bold]" in output
    assert output == plain(output)


def test_runs_lists_each_study_although_one_is_damaged(tmp_path, arbor):
    assert "There is no study" in arbor("runs")
    journals.small(tmp_path, run="first").stop()
    Journal(tmp_path, run="damaged").session.journal.write_text("nonsense\n")
    with Journal(tmp_path, run="second").session.lock():
        lines = {line.split()[0]: line for line in arbor("runs").splitlines()[1:]}
    assert lines.keys() == {"first", "second"}
    assert "finished  ran all its experiments" in lines["first"]
    assert "running" in lines["second"]


def test_diff_shows_the_code_without_generated_or_hidden_files(tmp_path, arbor):
    def git(*args):
        return subprocess.check_output(["git", *args], cwd=tmp_path, text=True).strip()

    git("init", "-q")
    journal = Journal(tmp_path, task={"hidden": ["private/"]}).baseline(1, [1])
    for id in ("1", "2"):
        names = ["model [a].py", "dvc.lock", ".arbor-eval/metrics.json", "private/test.csv"]
        for name in names:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(f"{name} of {id}\n")
        git("add", "--", *names)
        git("commit", "-qm", id)
        code = Code(commit=git("rev-parse", "HEAD"), tree=id)
        journal.begin(journal.propose(f"Idea {id}"))
        journal.add(ev.Implemented(node=id, code=code, report=""))
        journal.add(
            ev.Recorded(
                node=id, code=code, base="b", commit=code.commit, branch=id, experiment=id, dev=2
            )
        )
    output = arbor("diff", "1", "2")
    assert "-model [a].py of 1\n+model [a].py of 2" in output
    assert output.count("diff --git") == 1
    assert "Their code is the same." in arbor("diff", "1", "1")
    with pytest.raises(UsageError, match="has not run"):
        arbor("diff", "1", journal.propose("Not yet"))
    with pytest.raises(UsageError, match="git has lost the commit of node ROOT"):
        arbor("diff", "1")


def test_report_is_written_again_and_a_copy_takes_its_chart(tmp_path, arbor):
    session = journals.small(tmp_path).session
    assert arbor("report", session.path) == (session.path / "REPORT.md").read_text(encoding="utf-8")
    arbor("report", "-o", tmp_path / "for you.md")
    assert "](for%20you-scores.svg)" in (tmp_path / "for you.md").read_text(encoding="utf-8")
    assert (tmp_path / "for you-scores.svg").read_text(encoding="utf-8").startswith("<svg")


def test_a_report_that_someone_has_edited_is_kept_when_it_is_written_again(tmp_path, arbor):
    report = journals.small(tmp_path).session.path / "REPORT.md"
    arbor("report", report.parent)
    arbor("report", report.parent)
    assert not (tmp_path / ".arbor/set-aside").exists()
    report.write_text("My notes")
    arbor("report", report.parent)
    (copy,) = tmp_path.glob(".arbor/set-aside/*/REPORT.md")
    assert copy.read_text() == "My notes" and "## Result" in report.read_text(encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_report_reads_an_arbor_agent_tree_by_name_or_path(tmp_path, arbor, encoding):
    path = tmp_path / ".arbor/sessions/old/.coordinator/idea_tree.json"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(OLD_TREE, ensure_ascii=False), encoding=encoding)
    (path.parents[1] / "events.jsonl").write_text('{"type": "theirs"}\n')
    text = arbor("report", "old")
    assert text == arbor("report", path) == arbor("report", path.parents[1])
    for part in (
        "| dev | 5 | 3 | +2 |",
        "not measured again",
        "It steadies training",
        "| 10 | failed | &lt;script&gt;提高",
    ):
        assert part in text
    assert text.index("| 2 | merged") < text.index("| 10 | failed")


@pytest.mark.parametrize(
    "content", ["", "{", "[]", '{"nodes": {"1": 3}}', pytest.param("[" * 100_000, id="deep")]
)
def test_a_file_that_is_no_tree_is_refused(tmp_path, arbor, content):
    (tmp_path / "tree.json").write_text(content)
    with pytest.raises(UsageError, match=r"idea_tree\.json"):
        arbor("report", "tree.json")


def test_export_writes_the_page_and_the_csv(tmp_path, arbor):
    session = journals.small(tmp_path).session
    arbor("export")
    arbor("export", "-o", tmp_path / "out/nodes.csv")
    assert "Encode each day" in (session.path / "demo.html").read_text(encoding="utf-8")
    assert (session.path / "demo.csv").read_bytes() == (tmp_path / "out/nodes.csv").read_bytes()
    with pytest.raises(UsageError, match=r"\.html file"):
        arbor("export", "-o", "study.pdf")


def test_watch_without_a_terminal_prints_lines_and_ends_with_the_study(tmp_path, arbor):
    journal = journals.small(tmp_path)
    assert "No process is running the study" in arbor("watch")
    with journal.session.lock():
        lines = Follower(journal.session).lines()
        assert next(lines).startswith("Study demo")
        journal.add(ev.Noted(text="Later news"))
        journal.stop()
        assert list(lines)[-1] == "Later news"
    assert "arbor ship demo" in arbor("watch")


def test_send_says_whether_the_command_arrives_or_waits(tmp_path, arbor):
    session = journals.small(tmp_path).session
    assert "waits in its inbox until: arbor run --resume" in arbor(
        "send", "/steer try\tsmall  models"
    )
    with session.lock():
        assert arbor("send", "Retry", "2.1") == "Sent /retry.\n"
    assert list(drain(session)) == [
        Command(verb="steer", text="try\tsmall  models"),
        Command(verb="retry", node="2.1"),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("/paws", "Did you mean /pause"),
        ("prefer small changes", "start with /steer"),
        ("", "Choose from: /status"),
        ("/steer ", "/steer ADVICE"),
        ("/abort 1.2", "takes nothing"),
        ("/retry 9", "no node '9'"),
        ("/approve", "Nothing is under review"),
    ],
)
def test_a_faulty_command_is_explained_and_not_sent(tmp_path, arbor, line, message):
    session = journals.small(tmp_path).session
    with session.lock(), pytest.raises(UsageError, match=message):
        arbor("send", line)
    assert not list(drain(session))
