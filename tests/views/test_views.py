"""The report, the progress lines, the exports and the comparison, on synthetic journals."""

import csv
import json
import shlex
from html import unescape
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings, strategies as st
from markdown_it import MarkdownIt

from arbor.text import one_line, plain
from arbor.tree import digest, events as ev
from arbor.tree.records import ROOT
from arbor.views.data import files
from arbor.views.data.closing_text import closing
from arbor.views.data.follow import Follower
from arbor.views.data.next_steps import commands
from arbor.views.data.progress import describe
from arbor.views.data.result import result
from arbor.views.rendering import markdown_text
from arbor.views.report.chart import chart, points
from arbor.views.report.comparison import compare
from arbor.views.report.report import write_report
from arbor.views.web.export import nodes_csv
from arbor.views.web.replay import Replay
from tests.support import journals
from tests.support.journals import HOSTILE, Journal
from tests.support.projects import summary

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
SVG = "{http://www.w3.org/2000/svg}"
WITH_FINAL = {"eval": {"dev": "d", "test": "t", "final": "f"}, "metric": {"exact": True}}


def report(journal):
    return write_report(journal.session).read_text(encoding="utf-8")


def one_merge(repo, before, after, **settings):
    journal = Journal(repo, **settings).baseline(before[0], before)
    journal.run(journal.propose("An idea"), after[0], after, merge=True)
    return journal


def test_summary_keeps_the_public_contract(tmp_path):
    found = summary(journals.small(tmp_path).stop().tree)
    expected = {
        "run": "demo",
        "stop_reason": "max_cycles",
        "repo": str(tmp_path),
        "trunk": "research/demo/trunk",
    }
    assert expected.items() <= found.items()
    assert found["baseline"] == {"dev": 0.5, "test": 0.5}
    assert found["best"] == {"dev": 0.6, "test": pytest.approx(0.6)}
    nodes = found["nodes"]
    assert [(node["id"], node["parent"], node["status"], node["dev"]) for node in nodes] == [
        ("1", ROOT, "pending", None),
        ("1.1", "1", "merged", 0.6),
        ("1.2", "1", "done", 0.7),
        ("1.3", "1", "pending", None),
        ("2", ROOT, "pruned", None),
        ("2.1", "2", "failed", None),
    ]
    fields = {"hypothesis", "test", "branch", "commit", "experiment", "insight", "reason"}
    assert fields <= nodes[1].keys()


def test_report_tells_the_whole_story_and_its_stats_agree(tmp_path):
    journal = journals.small(tmp_path).stop()
    text = report(journal)
    stats = json.loads((journal.session.path / "run_stats.json").read_text())
    assert markdown_text(stats["headline"]) in text
    # 0.59 is the mean of the fresh runs.
    assert stats["headline"].startswith("score went from 0.5 to 0.59 on the held-out test split")
    assert (stats["experiments"], stats["usage"]["cost"]) == (3, pytest.approx(0.06))
    for part in [
        "3 experiments ran, and 1 merged",
        "$0.06",
        "Add the hour of day",
        "within the noise",
        "Too slow",
    ]:
        assert part in text
    stored = json.loads((journal.session.path / "tree.json").read_text())
    assert stored["headline"]["sentence"] == stats["headline"]
    assert stored == json.loads(json.dumps(summary(journal.tree)))
    picture = ElementTree.parse(journal.session.path / "scores.svg")
    assert picture.findall(f".//{SVG}g[@data-node='1.1']")


def test_runs_that_chose_a_winner_are_told_apart_from_those_that_confirm(tmp_path):
    journal = journals.small(tmp_path, task=WITH_FINAL)
    journal.measure(ROOT, "final", [0.5, 0.51], "final")
    journal.measure("1.1", "final", [0.56, 0.57], "final")
    found = result(journal.session, journal.tree)
    assert [(gain.split, gain.role, round(gain.gain, 3)) for gain in found.gains] == [
        ("dev", "guided the search", 0.1),
        ("test", "chose the winners", 0.1),
        ("test, fresh runs", "measured after it won", 0.09),
        ("final", "chose nothing", 0.06),
    ]
    assert "0.505 to 0.565 on the held-out final split" in found.headline
    assert found.gains[-1].interval[0] < 0.06 < found.gains[-1].interval[1]
    assert not found.caveats


def test_a_gain_that_the_final_split_does_not_confirm_is_called_out(tmp_path):
    journal = journals.small(tmp_path, task=WITH_FINAL)
    journal.measure(ROOT, "final", [0.5, 0.52], "final")
    journal.measure("1.1", "final", [0.49, 0.51], "final")
    text = report(journal)
    assert "a loss of 0.01" in text
    assert "Worse. It passed the gate, but is behind the baseline in the final split" in text


def test_without_noise_there_is_no_interval_until_examples_give_one(tmp_path):
    journal = one_merge(tmp_path, [0.5, 0.5], [0.75, 0.75])
    assert "The sampling error is unknown" in report(journal)
    assert "% interval +" not in result(journal.session, journal.tree).headline
    for run in journal.tree.measurements.values():
        journal.session.run_files.folder(run.key).mkdir(parents=True)
        examples = {str(index): float(index * 37 % 200 < 200 * run.score) for index in range(200)}
        (journal.session.run_files.folder(run.key) / "examples.json").write_text(
            json.dumps(examples)
        )
        run.files["examples.json"] = digest(json.dumps(examples).encode())
    assert "95% confidence interval +0.1" in result(journal.session, journal.tree).headline


def test_a_lower_loss_is_a_positive_gain(tmp_path):
    journal = one_merge(
        tmp_path, [2.0], [1.5], task={"metric": {"name": "val_loss", "direction": "minimize"}}
    )
    assert (
        "val_loss went from 2 to 1.5 on the held-out test split: a gain of +0.5 (25.0% lower)"
        in report(journal)
    )


def test_weak_evidence_is_labelled_in_every_account(tmp_path):
    journal = Journal(tmp_path, sealed=False, task={"eval": {"dev": "d"}}).baseline(1)
    journal.run(journal.propose("An idea"), 2, merge=True, cost=None)
    journal.stop()
    progress = "\n".join(Follower(journal.session).lines())
    for text in (report(journal), progress):
        for part in ("was not sealed", "bubblewrap", "arbor doctor", "Set task.eval.test"):
            assert part in text.replace("`", "")
    assert "Mind the 2 warnings" in closing(journal.session, journal.tree)
    assert "MERGED, resting on dev" in progress
    assert "| unknown |" in report(journal)
    assert "$0" not in report(journal)


def test_a_study_with_no_baseline_still_gets_a_report(tmp_path):
    text = report(Journal(tmp_path).stop("error", "eval.sh printed no score."))
    assert "No result" in text
    assert "eval.sh printed no score." in text
    assert "arbor merge" not in text


def test_an_interrupted_study_lists_what_was_open_and_how_to_resume(tmp_path):
    journal = Journal(tmp_path).baseline(1, [1])
    journal.begin(journal.propose("An idea"))
    text = report(journal.stop("interrupted"))
    for part in (
        "Nothing was merged",
        "Node 1 (begun): An idea",
        "arbor run --resume --run-name demo",
    ):
        assert part in text


def test_commands_survive_a_path_with_spaces_and_quotes(tmp_path):
    repo = tmp_path / "it's my $(repo)"
    lines = commands(journals.small(repo).tree)
    assert len(lines) == 4
    assert all({str(repo), f"(REPO={repo}"} & set(shlex.split(line)) for line in lines.values())


@pytest.mark.parametrize(
    ("node", "unanswered", "answer", "outcome"),
    [
        ("1.3", "stop", "/approve", "in 1m 30s, the study stops"),
        ("1.3", "approve", "'/edit", "the idea runs"),
        ("1.3", "skip", "/skip", "the idea is skipped"),
        (ROOT, "skip", "'/steer", "the strategist chooses"),
        (ROOT, "wait", "/skip", "waits until someone answers"),
    ],
)
def test_a_question_says_how_to_answer_and_what_silence_does(
    tmp_path, node, unanswered, answer, outcome
):
    journal = journals.small(tmp_path, ui={"unanswered": unanswered, "answer_timeout": 90})
    line = describe(journal.tree, journal.add(ev.Asked(node=node, text="Well?")))
    assert f"arbor send {answer}" in line
    assert outcome in line


def test_hostile_text_stays_text_in_the_report_its_chart_and_the_lines(tmp_path):
    journal = journals.hostile(tmp_path)
    html = MARKDOWN.render(report(journal))
    assert unescape(html).count(one_line(HOSTILE, 500)) >= 8
    assert (html.count("<script"), html.count("<img"), html.count("\x1b")) == (0, 1, 0)
    assert not ElementTree.parse(journal.session.path / "scores.svg").findall(f".//{SVG}script")
    lines = "\n".join([*Follower(journal.session).lines(), closing(journal.session, journal.tree)])
    assert "[bold]loud" in lines
    assert lines == plain(lines)


def test_hostile_text_is_no_formula_in_csv_and_numbers_stay_numbers(tmp_path):
    rows = list(csv.DictReader(nodes_csv(journals.hostile(tmp_path).tree).splitlines()))
    assert rows[2]["hypothesis"] == rows[2]["lesson"] == f"'{plain(HOSTILE)}"
    assert float(rows[2]["dev_gain"]) == pytest.approx(-0.2)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("a1 _*`[]()<>|&#-+.!~\\=;", min_size=1, max_size=12).filter(str.strip))
def test_markdown_shows_any_text_as_it_is(text):
    _, inline, _ = MARKDOWN.parse(markdown_text(text))
    assert [(token.type, token.content) for token in inline.children] == [("text", one_line(text))]


def test_one_diverged_run_does_not_flatten_the_chart(tmp_path):
    journal = journals.small(tmp_path)
    journal.run("1.3", -1e30)
    labels = [
        label.text for label in ElementTree.fromstring(chart(journal.tree)).iter(f"{SVG}text")
    ]
    assert {"0.5", "0.6", "0.7"} <= set(labels)


def test_the_chart_shows_noise_as_the_gates_interval_or_the_range_of_repeats(tmp_path):
    bars = {
        point.node.id: (point.low, point.high)
        for point in points(journals.small(tmp_path).tree)
        if point.split == "test"
    }
    assert bars["1.1"] == pytest.approx((0.59, 0.61))  # its runs span 0.58 to 0.62
    assert bars[ROOT] == (0.49, 0.51)


def test_frames_add_up_to_each_past_state(tmp_path):
    journal = journals.small(tmp_path)
    replay = Replay(journal.session)
    state = {}
    kinds = []
    frames = replay.since(0)["frames"]
    for frame in frames:
        for id, fields in frame["changes"].items():
            state.setdefault(id, {}).update(fields)
        kinds.append(state.get("1.1", {}).get("kind"))
    assert list(dict.fromkeys(kinds)) == [None, "pending", "running", "merged"]
    assert state["2"]["kind"] == "pruned"
    assert state["1.1"]["cells"][-1].text == "0.6"
    assert state["study"]["trunk"] == "1.1"
    journal.begin("1.3")
    journal.add(ev.Acted(node="1.3", text="ls"))
    with journal.session.lock():
        news = replay.since(len(frames))
    assert [frame["line"] for frame in news["frames"]] == ["[1.3] experiment 4 of 20 started"]
    assert news["now"]["1.3"]["Now"] == "ls"


def test_a_long_or_torn_transcript_shows_its_latest_whole_messages(tmp_path):
    session = journals.small(tmp_path).session
    lines = [json.dumps({"role": "tool", "content": f"{index:0100}"}) for index in range(50)]
    (session.node_dir("1.1") / "transcript.jsonl").write_text("\n".join([*lines, '{"role": "assi']))
    note, *messages = files.transcript(session, "1.1", limit=1000)
    assert note[1].startswith("40 earlier messages")
    assert [int(text) for _, text in messages] == list(range(40, 50))


def test_the_root_shows_the_strategists_episodes(tmp_path):
    session = journals.small(tmp_path).session
    folder = session.node_dir(ROOT) / "episodes"
    folder.mkdir(parents=True)
    for name in ("0002-reflect", "0001-ideate"):
        (folder / f"{name}.jsonl").write_text(json.dumps({"role": "user", "content": name}) + "\n")
    assert files.transcript(session, ROOT) == [("user", "0001-ideate"), ("user", "0002-reflect")]


def test_a_sweep_is_grouped_over_seeds_and_unfinished_jobs_are_named(tmp_path):
    def job(depth, seed, best, reason="max_cycles"):
        journal = one_merge(tmp_path, [1], [best], run=f"d{len(depth)}s{seed}").stop(reason)
        return ["task=toy", f"depth={depth}", f"seed={seed}"], journal.session

    jobs = [job("1", 0, 2), job("1", 1, 4), job("=1+<b>", 0, 6), job("=1+<b>", 1, 9, "error")]
    text = compare([*jobs, (["task=toy", "depth=3", "seed=0"], None)], tmp_path / "sweep")
    heading, first, second, third = text.splitlines()[:4]
    assert heading.split()[:2] == ["depth", "studies"]
    assert " ".join(first.split()).startswith("1 2 of 2 test 1 3 +2 ± 1.4 ")
    assert " ".join(second.split()).startswith("=1+<b> 1 of 2 test 1 6 +5 ")
    assert "0 of 1" in third
    assert "Left out: depth=3 seed=0 (failed to start)" in text
    rows = list(csv.DictReader((tmp_path / "sweep/comparison.csv").read_text().splitlines()))
    assert [(row["depth"], row["gain"]) for row in rows] == [
        ("1", "2.0"),
        ("'=1+<b>", "5.0"),
        ("3", ""),
    ]
    assert len(ElementTree.parse(tmp_path / "sweep/comparison.svg").findall(f".//{SVG}circle")) == 3
