"""What happens when things go wrong.

An error is never a verdict, evidence can't go missing unnoticed, and a damaged study harms only
itself.
"""

import asyncio
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import arbor
from arbor.cli import main
from arbor.study.lifecycle import opening
from arbor.tree import events as ev
from arbor.tree.ledger import Ledger
from arbor.tree.records import Usage
from tests.support.projects import BIN, EVAL, Project, also_real, outcomes

EXAMPLES = """import json, sys
right = int(open(f"src/{sys.argv[1]}").read())
examples = {str(n): int(n < right) for n in range(300)}
print(json.dumps({"score": right / 300, "per_example": examples}))
"""


@pytest.fixture
def examples(tmp_path):
    files = {
        "eval.sh": "python -S eval.py $1",
        "eval.py": EXAMPLES,
        "src/dev": "150",
        "src/test": "150",
    }
    return Project(
        tmp_path, files, task={"editable": ["src/dev", "src/test"]}, gate={"kind": "noise"}
    )


class Crash(BaseException):
    pass


def at(kind, act):
    return lambda tree, event: event.type == kind and act()


def crash():
    raise Crash


@pytest.mark.parametrize(
    "harm", [Path.unlink, lambda path: path.write_text("{}")], ids=["deleted", "changed"]
)
def test_lost_per_example_scores_stop_the_study_and_a_resume_takes_the_runs_again(examples, harm):
    def spoil():
        for path in examples.session().path.glob("evals/ROOT-test-*/examples.json"):
            harm(path)

    tree = examples.run("echo 151 | tee src/dev > src/test", listener=at("began", spoil))
    assert (tree.stopped.reason, tree.contests) == ("error", 0)
    assert "examples.json is missing" in tree.stopped.detail
    after = examples.resume()
    assert "not proven" in after.nodes["1"].reason and len(after.root.runs("test")) == 3


@also_real
def test_a_study_goes_on_after_all_its_runs_files_are_deleted(examples):
    with pytest.raises(Crash):
        examples.run(
            "echo 190 | tee src/dev > src/test",
            listener=lambda tree, e: tree.cycles and at("measured", crash)(tree, e),
        )
    shutil.rmtree(examples.session().path / "evals")
    assert examples.resume().trunk.id == "1"
    shutil.rmtree(examples.session().path / "evals")
    assert "files of its runs are missing" in examples.arbor("report")[1]


def test_each_try_of_a_node_is_a_contest_that_spends_allowance(examples):
    with arbor.open_study("gate.carry=false", cwd=examples.path, name="x") as study:
        node = study.propose("Tune")
        # At the first try, 157 would merge.
        for turn, right in enumerate([149, 148, 147, 146, 157]):
            with study.work(node) as work:
                work.run(f"echo {160 + turn} > src/dev; echo {right} > src/test")
    contests = [event.contest for event in examples.events() if event.type == "judged"]
    assert work.result.outcome == "discarded" and len(contests) == 5
    assert contests[0].allowance > contests[1].allowance > contests[4].allowance
    runs = examples.session().load().measurements
    assert contests[4].runs and contests[4].runs == {
        key: runs[key].files["examples.json"] for key in contests[4].runs
    }


def test_the_api_says_kept_only_when_trunk_has_moved(examples):
    with arbor.open_study(cwd=examples.path, name="x") as study:
        with study.work(study.propose("Tune")) as work:
            work.run("echo 164 > src/dev; echo 155 > src/test")
        assert (work.result.outcome, work.result.carried) == ("carried", True)
        assert list(study.nodes().loc["1", ["outcome", "carried"]]) == ["carried", True]
        assert examples.session().load().trunk.id != "1"


@pytest.mark.parametrize(("failures", "status"), [(1, "merged"), (2, "done")])
@also_real
def test_a_held_out_run_that_fails_is_tried_again_with_the_same_seed(tmp_path, failures, status):
    log = tmp_path / "seeds"
    fail = f"[ $1 = test -a -e src/a.txt ] && echo $ARBOR_SEED >> {log} "
    fail += f"&& [ $(wc -l < {log}) -le {failures} ] && exit 1"
    project = Project(
        tmp_path / "repo",
        {"eval.sh": f"{fail}\n{EVAL}"},
        sandbox={"mode": "off"},
        gate={"kind": "noise"},
    )
    assert outcomes(project.run("echo 5 > src/a.txt")) == {"1": (status, 55)}
    assert len(set(log.read_text().split()[:2])) == 1


@pytest.mark.parametrize("moment", ["started", "implemented", "recorded", "judged"])
@also_real
def test_git_gc_loses_no_commit_that_the_journal_names(tmp_path, moment):
    project = Project(tmp_path)
    with pytest.raises(Crash):
        project.run("echo 5 > src/a.txt", listener=at(moment, crash))
    for ref in project.git(
        "for-each-ref", "--format=%(refname)", "refs/exps", "refs/heads/research"
    ).split():
        project.git("update-ref", "-d", ref)
    project.git("gc", "-q", "--prune=now")
    assert outcomes(project.resume()) == {"1": ("merged", 55)}


@pytest.mark.real
def test_a_deleted_artifact_stops_the_study_until_it_is_back_or_the_node_is_dropped(tmp_path):
    project = Project(
        tmp_path / "repo", ignored={"src/model.txt": "2\n"}, task={"artifacts": ["src/model.txt"]}
    )
    project.run(
        "echo 7 > src/model.txt",
        "echo 1 > src/a.txt",
        "echo 2 > src/a.txt",
        coordinator={"max_cycles": 1},
    )
    shutil.copytree(project.path / ".dvc/cache", tmp_path / "backup")
    subprocess.run(
        [BIN / "dvc", "gc", "-w", "-f"], cwd=project.path, check=True, capture_output=True
    )
    code, output = project.arbor("run", "--resume", "coordinator.max_cycles=3")
    assert code == 1 and "task.artifacts" in output and "/drop NODE" in output
    assert project.arbor("send", "/drop", "2")[0] == 0
    shutil.copytree(tmp_path / "backup", project.path / ".dvc/cache", dirs_exist_ok=True)
    assert list(outcomes(project.resume()).values()) == [
        ("merged", 57),
        ("failed", None),
        ("merged", 59),
    ]


@also_real
def test_a_winner_whose_promotion_failed_is_merged_before_the_next_is_judged(tmp_path):
    project = Project(tmp_path / "repo")
    with arbor.open_study(cwd=project.path, name="x") as study:
        project.git("worktree", "add", "-q", str(tmp_path / "look"), study.trunk)
        with (
            pytest.raises(arbor.ArborError, match="checked out"),
            study.work(study.propose("One")) as work,
        ):
            work.run("echo 1 > src/a.txt")
        project.git("-C", str(tmp_path / "look"), "switch", "-q", "--detach")
        with study.work(study.propose("Two")) as work:
            work.run("echo 2 > src/b.txt")
    assert outcomes(project.session().load()) == {"1": ("merged", 51), "2": ("merged", 53)}


def test_a_score_that_has_diverged_fails_its_node_and_nothing_else(tmp_path):
    project = Project(
        tmp_path,
        {"eval.sh": f". src/model.sh\n{EVAL}".replace(". src", ". ./src"), "src/model.sh": ":"},
    )
    tree = project.run(
        "echo 'echo score: 1.7976931348623157e308; exit' > src/model.sh", "echo 1 > src/a.txt"
    )
    assert (
        outcomes(tree) == {"1": ("failed", None), "2": ("merged", 51)}
        and "diverged" in tree.nodes["1"].reason
    )


def test_a_command_that_cannot_be_read_is_skipped_and_named(tmp_path):
    project = Project(tmp_path)
    project.run()
    project.session().inbox.mkdir()
    (project.session().inbox / "1.json").touch()
    assert project.resume("ideas=['echo 1 > src/a.txt']").trunk.id == "1"
    assert any("1.unreadable" in getattr(event, "text", "") for event in project.events())


def test_a_limit_in_dollars_holds_after_a_call_with_no_price(tmp_path):
    project = Project(tmp_path)
    project.run()

    async def spend():
        async with opening.reopen(
            project.session(), project.settings("budget.cost=1"), "arbor"
        ) as study:
            for cost in (None, 0.6, 0.6):
                assert not study.limit()
                study.budget.meter("coordinator").charge("m", Usage(cost=cost))
            return study.limit()

    assert asyncio.run(spend()) == ("cost", "") and project.session().load().usage.cost is None


@pytest.mark.parametrize("harm", ["garbled", "repeated"])
@also_real
def test_a_damaged_study_is_shown_as_far_as_it_replays_and_goes_on_after_a_repair(tmp_path, harm):
    project = Project(tmp_path)
    before = project.run(*(f"echo {n} > src/{n}.txt" for n in (1, 2, 3)))
    journal = project.session().journal
    lines = journal.read_text().splitlines(keepends=True)
    place = next(n for n, line in enumerate(lines) if '"type":"began","node":"2"' in line) + 1
    lines.insert(place, lines[place - 1] if harm == "repeated" else "\0\0\0\n")
    journal.write_text("".join(lines))

    shown = json.loads(project.arbor("show", "--json")[1])
    assert [node["status"] for node in shown["nodes"]] == ["merged", "unfinished", "pending"]
    assert f"line {place + 1}" in shown["damage"] and "damaged" in project.arbor("runs")[1]
    commands = [["report"], ["merge"], ["run", "--resume"]]
    assert [project.arbor(*command)[0] for command in commands] == [0, 1, 1]
    assert journal.read_text() == "".join(lines)
    assert project.run("echo 1 > src/a.txt", name="other").trunk.dev == 51

    assert project.arbor("repair", "x")[0] == 0
    assert next(project.session().path.glob("damaged-*/events.jsonl")).read_text() == "".join(lines)
    after = project.resume("ideas=[]")
    assert outcomes(after) == outcomes(before)
    assert after.contests >= 5  # the lost contests still count
    assert project.git("rev-parse", "research/x/trunk") == after.trunk.commit
    assert project.git("for-each-ref", "--points-at", before.trunk.commit, "refs/arbor")


def test_a_study_whose_first_line_is_damaged_hides_no_other(tmp_path):
    project = Project(tmp_path)
    project.run(name="bad")
    project.session("bad").journal.write_text("[]\n")
    project.run("echo 1 > src/a.txt")
    code, output = project.arbor("runs")
    assert code == 0 and "Line 1" in output and "1 of 1" in output


def test_nothing_is_written_after_a_study_has_stopped_or_closed(tmp_path):
    project = Project(tmp_path)
    project.run()
    length = len(project.events())
    ledger = Ledger(project.session())
    with pytest.raises(arbor.UsageError, match="has ended"):
        ledger.add(ev.Paused(paused=True))
    ledger.close()
    with pytest.raises(arbor.UsageError, match="is closed"):
        ledger.add(ev.Resumed(config=ledger.tree.stored_config, sealed=True))
    assert len(project.events()) == length


def test_an_unexpected_exception_gives_one_line_and_the_path_of_a_log(
    tmp_path, monkeypatch, capsys
):
    project = Project(tmp_path, ideas=["echo 1 > src/a.txt"])
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as exit:
        patch.setattr("arbor.study.steps.scoring.Scoring.close_unless_ahead", lambda *_: 1 / 0)
        patch.setattr("tempfile.tempdir", str(tmp_path / ".git"))
        patch.setattr("sys.argv", ["arbor", "run", "--run-name", "x", "--cwd", str(tmp_path)])
        main()
    [line] = [
        line for line in "".join(capsys.readouterr()).splitlines() if "ZeroDivisionError" in line
    ]
    assert (
        exit.value.code == 1 and "Traceback" in Path(re.search(r"/\S+\.log", line)[0]).read_text()
    )
    assert outcomes(project.resume()) == {"1": ("merged", 51)}


def test_an_agent_may_raise_a_budget_and_nothing_else_even_through_the_files(tmp_path):
    project = Project(tmp_path, task={"eval": {"timeout": 99}})
    assert project.arbor("step", "start", "--run-name", "x")[0] == 0
    for setting in (
        "sandbox=off",
        "gate.max_repeats=1",
        "coordinator.max_cycles=1",
        "profile=full",
    ):
        code, output = project.arbor("step", "open", setting)
        assert code == 2 and "may only raise a budget" in output
    project.configure(task={"eval": {"timeout": 5}}, budget={"time": 10**6})
    reply = json.loads(project.arbor("step", "open", "coordinator.max_cycles=30", "--json")[1])
    assert (
        reply["experiments_left"] == 30 and "task.eval.timeout has changed" in reply["notices"][0]
    )
    config = project.session().load().config
    assert (config.task.eval.timeout, config.budget.time) == (99, 10**6)
    assert project.resume().config.task.eval.timeout == 5


def test_code_can_be_measured_without_a_node(tmp_path):
    project = Project(tmp_path)
    tree = project.run("echo 5 > src/a.txt")

    async def measure():
        async with opening.reopen(project.session(), project.settings(), "program") as study:
            return await study.measurer.measure(tree.trunk.code, "test", 7)

    run = asyncio.run(measure())
    after = project.session().load()
    assert (run.score, run.node, after.measurements[run.key]) == (55, None, run)
    assert after.trunk.measurements == tree.trunk.measurements and project.arbor("export")[0] == 0
