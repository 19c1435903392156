"""The ratchet and the verdict loop."""

import asyncio
import csv
from dataclasses import replace

import pytest

import arbor
from arbor.agents.roles import Idea
from arbor.config.loading.compose import compose
from arbor.config.settings import Invocation
from arbor.errors import UsageError
from arbor.gate.rule import Evidence, Sample
from arbor.gate.rules.band import BandRule
from arbor.study.lifecycle import opening, running
from arbor.tree.objective import Objective
from tests.support.projects import Project, also_real, needs_sandbox, outcomes

UP, DOWN = Objective("maximize"), Objective("minimize")
DEV_ONLY = {"eval": {"test": None}}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "repo")


def results(project, *columns):
    with (project.session().path / "results.tsv").open() as file:
        return [
            tuple(row[name] for name in columns) for row in csv.DictReader(file, delimiter="\t")
        ]


def test_the_ratchet_moves_its_head_only_on_a_gain_and_appends_every_result(project):
    ideas = [
        "echo 5 > src/a.txt",
        "echo -1 > src/b.txt",
        "rm eval.sh",
        '=1+1\t""\necho 2 > src/c.txt',
    ]
    project.run(*ideas, coordinator={"kind": "ratchet", "parallel": None, "max_cycles": 3})
    before = (project.session().path / "results.tsv").read_text()
    tree = project.resume("coordinator.max_cycles=4")
    assert (project.session().path / "results.tsv").read_text().startswith(before)
    assert results(project, "node", "dev", "outcome") == [
        ("ROOT", "50.0", "baseline"),
        ("1", "55.0", "kept"),
        ("2", "54.0", "discarded"),
        ("3", "", "crashed"),
        ("4", "57.0", "kept"),
    ]
    assert results(project, "hypothesis")[-1] == ('\'=1+1 "" echo 2 > src/c.txt',)
    assert (
        project.git("rev-parse", "research/x/trunk")
        == results(project, "commit")[-1][0]
        == tree.trunk.commit
    )
    assert tree.nodes["4"].base == tree.nodes["1"].commit


def test_the_ratchet_has_no_tree_and_one_experiment_at_a_time(project):
    async def drive():
        async with opening.start(project.settings("coordinator=ratchet"), "arbor", "x") as study:
            first, second = (study.propose(Idea("ROOT", text)) for text in "ab")
            with pytest.raises(UsageError, match="may be 1 deep"):
                study.propose(Idea(first.id, "c"))
            study.begin(first)
            with pytest.raises(UsageError, match="Finish node 1 first"):
                study.begin(second)

    asyncio.run(drive())


@also_real
def test_an_experiment_has_a_fixed_time_for_its_edits_and_its_evaluation(tmp_path):
    project = Project(
        tmp_path / "repo", {"eval.sh": "sh src/run.sh", "src/run.sh": "echo score: 1"}
    )
    ideas = ["echo 'echo score: 2' > src/run.sh; sleep 99", "echo 'sleep 99' > src/run.sh"]
    tree = project.run(*ideas, coordinator={"kind": "ratchet", "experiment_time": 8})
    assert outcomes(tree) == {"1": ("merged", 2), "2": ("failed", None)}
    assert (
        "ran out of time" in tree.nodes["1"].report and "ran past its 8 s" in tree.nodes["2"].reason
    )


def test_a_crash_can_be_retried_once_or_stop_the_study_for_a_person(project):
    mends_itself = "if [ -e src/tried ]; then echo 1 > src/a.txt; else touch src/tried; exit 1; fi"
    tree = project.run(
        mends_itself, "rm eval.sh", name="y", coordinator={"kind": "ratchet", "on_crash": "retry"}
    )
    assert [(node.status, node.attempts) for node in tree.walk()] == [("merged", 2), ("failed", 2)]
    tree = project.run("rm eval.sh", "echo 1 > src/a.txt", coordinator={"on_crash": "stop"})
    assert (tree.stopped.reason, tree.cycles) == ("needs_review", 1)
    assert "Node 1 crashed" in tree.stopped.detail
    assert project.resume().trunk.id == "2"


@pytest.mark.parametrize(
    ("sign", "trunk", "runs", "answer"),
    [
        (1, 0.3, [0.33, 0.33], "KEEP"),
        (1, 100, [90, 90], "KILL"),
        (-1, 100, [90, 90], "KEEP"),
        (-1, 100, [110, 110], "KILL"),
        (1, -100, [-90, -90], "KEEP"),
        (1, 100, [200], "candidate"),
        (1, 100, [109, 109], "candidate"),
        (1, 100, [91, 91, 200], "candidate"),
        (1, 100, [109, 109, 111, 111], "MODIFY, then KEEP"),
        (1, 100, [109, 109, 110, 110], "MODIFY, then KILL"),
        (1, 0, [1, 1], "KEEP"),
        (1, 0, [0, 0, 0, 0], "MODIFY, then KILL"),
    ],
)
def test_a_verdict_follows_the_relative_change(sign, trunk, runs, answer):
    step = BandRule(0, 10, 2).judge(
        Evidence(UP if sign > 0 else DOWN, [Sample(trunk)] * 10, candidate=list(map(Sample, runs)))
    )
    assert getattr(step, "label", step) == answer
    assert getattr(step, "merge", False) == answer.endswith("KEEP")


def test_merge_threshold_holds_on_top_of_a_verdict():
    assert (
        not BandRule(30, 10, 1)
        .judge(Evidence(UP, [Sample(100)] * 10, candidate=[Sample(120)]))
        .merge
    )


@pytest.mark.parametrize(
    ("overrides", "advice"),
    [
        (
            "gate=verdict gate.baseline_runs=9",
            "gate.baseline_runs: should be greater than or equal to 10",
        ),
        ("gate=verdict coordinator.parallel=2", "one change at a time"),
        ("coordinator=ratchet coordinator.max_depth=2", "has no tree"),
        ("gate=verdict task.eval.manual=true", "remove dev"),
        ("task.eval.manual=true task.eval.dev=null task.eval.test=null", "needs gate=verdict"),
    ],
)
def test_settings_that_break_a_loops_rules_are_refused(project, overrides, advice):
    with pytest.raises(UsageError, match=advice):
        project.settings(*overrides.split())


def test_only_a_newer_keep_replaces_a_keep_and_three_kills_pause_for_a_person(project):
    ideas = [f"echo {gain} > src/a.txt" for gain in (10, 14, -10, 9, 20)]
    tree = project.run(*ideas, gate={"kind": "verdict", "round_runs": 2}, task=DEV_ONLY)
    assert [row[0] for row in results(project, "outcome")] == [
        *("baseline", "KEEP", "MODIFY, then KILL", "KILL", "MODIFY, then KILL")
    ]
    assert [len(tree.nodes[id].runs("dev")) for id in ("ROOT", "1", "2", "3")] == [10, 10, 4, 2]
    assert (tree.stopped.reason, tree.trunk.id, tree.queue) == ("needs_review", "1", ["5"])
    assert project.resume("coordinator.max_cycles=5").trunk.id == "5"


def test_a_person_enters_measurements_in_many_sittings(project):
    manual = {"eval": {"dev": None, "test": None, "manual": True}}
    project.configure(
        task=manual, gate={"kind": "verdict", "round_runs": 5}, ideas=["echo 1 > src/a.txt"]
    )
    code, said = project.arbor("run", "--run-name", "x")
    assert code == 0 and "10 more times for the baseline" in said
    assert "7 more times" in project.arbor("record", "-2", "8", "3")[1]
    assert project.arbor("record", *"3" * 8) == (
        2,
        "arbor: That is 8 values, and this round has room for 7. None was entered.\n",
    )
    assert "All in" in project.arbor("record", *"3" * 7)[1]
    tree = project.resume()
    assert (
        tree.stopped.reason == "needs_review" and "5 more times for node 1" in tree.stopped.detail
    )
    assert project.git("show", "research/x/to-measure:src/a.txt") == "1"
    project.arbor("record", *"44444")
    assert project.resume().trunk.id == "1" and project.experiments() == {"x-n1": 4}
    project.arbor("record", *"44444")  # the new trunk is a baseline too
    assert project.resume().stopped.reason == "exhausted"
    assert results(project, "dev", "outcome") == [("3.0", "baseline"), ("4.0", "KEEP")]
    assert "to-measure" not in project.git("branch")


@needs_sandbox
@also_real
def test_the_workspace_keeps_its_constitution_and_reaches_nothing_outside(tmp_path):
    skill = (
        "- billing: charged, card, price\n"
        "- accounts: log in, email, locked\n"
        "- shipping: deliver, tracking, courier"
    )
    ideas = [
        "echo Anything goes. > CONSTITUTION.md",
        "echo None. > skills/Safety-rules.md",
        f"touch {tmp_path}/outside; tail -n +3 /proc/net/dev; echo '{skill}' > skills/more.md",
    ]
    overrides = [
        "task=agent_workspace",
        "strategist=none",
        "executor=command",
        "executor.command='sh -c \"$ARBOR_HYPOTHESIS\"'",
    ]
    settings = compose(Invocation(cwd=tmp_path, overrides=[*overrides, "gate.round_runs=2"]))
    settings = replace(settings, config=settings.config.model_copy(update={"ideas": ideas}))
    tree = asyncio.run(running.run(settings, "x")).load()
    assert [node.status for node in tree.walk()] == ["failed", "failed", "merged"]
    assert (
        "CONSTITUTION.md" in tree.nodes["1"].reason and "Safety-rules.md" in tree.nodes["2"].reason
    )
    assert [
        line.split(":")[0].strip() for line in tree.nodes["3"].report.splitlines() if " 0 " in line
    ] == ["lo"]
    assert not (tmp_path / "outside").exists() and settings.config.sandbox.mode == "required"


def test_through_the_api_a_node_waits_for_its_person_and_three_kills_stop_the_loop(project):
    manual = {"eval": {"dev": None, "test": None, "manual": True}}
    project.configure(task=manual, gate={"kind": "verdict", "round_runs": 1})
    with pytest.raises(arbor.NeedsPerson, match="baseline"):
        arbor.open_study(cwd=project.path, name="x")
    project.arbor("record", *"5" * 10)
    with arbor.reopen_study(cwd=project.path) as study:
        for _ in range(3):
            assert study.stop_reason is None
            with (
                pytest.raises(arbor.NeedsPerson),
                study.work(node := study.propose("Worse")) as work,
            ):
                work.run("echo 1 > src/a.txt")
            assert "Sent" in project.arbor("record", "1")[1]
            assert study.finish(node).outcome == "discarded"
        assert study.stop_reason == "needs_review"
        with pytest.raises(UsageError, match="3 changes in a row were killed"), study.work("1"):
            pass
