"""A study that goes on from an earlier one has its code, and hands over the work of both."""

import asyncio
import json
import re

import pytest

import arbor
from arbor.config import Invocation
from arbor.errors import UsageError
from arbor.handover.next_study import go_on_from
from arbor.study.lifecycle import running
from arbor.study.lifecycle.succession import next_settings
from arbor.tree import events as ev, find_session
from arbor.views.data.headline import headline
from arbor.views.data.memory import describe_origin
from tests.study.test_carrying import SEEDS, statuses, study, turns
from tests.support.projects import Project, needs_sandbox

heavy = pytest.mark.heavy


def adds(name, value):
    return f"echo {value} > src/{name}.txt"


def go_on(project, earlier, name, *ideas, overrides=(), listener=None):
    project.configure(ideas=list(ideas))
    typed = Invocation(cwd=project.path, overrides=list(overrides))
    settings, origin = go_on_from(find_session(project.path, earlier), typed)
    return asyncio.run(running.run(settings, name, listener=listener, origin=origin)).load()


def subjects(project, branch="HEAD"):
    return project.git("log", "--reverse", "--no-merges", "--format=%s", branch).split("\n")[1:]


def allowances(project, name):
    verdicts = [it for it in project.events(name) if isinstance(it, ev.Judged | ev.Tried)]
    return [event.contest.allowance for event in verdicts]


def test_a_chain_of_three_builds_on_each_trunk_and_merges_each_change_once(tmp_path):
    project = Project(tmp_path)
    project.run(adds("a", 1), name="one")
    project.write({"notes.md": "mine\n"})
    project.git("add", "notes.md")
    project.git("commit", "-qm", "Mine")
    # The file still lists the first idea, which has been tried.
    second = go_on(project, "one", "two", adds("a", 1), adds("b", 2))
    third = go_on(project, "two", "three", adds("c", 4))

    assert (second.root.dev, second.trunk.dev, second.cycles) == (51, 53, 1)
    assert (third.root.dev, third.trunk.dev, list(third.inherited)) == (53, 57, ["one:1", "two:1"])
    assert third.started.base == project.git("rev-parse", "HEAD")
    result = headline(third, project.session("three"))
    assert (result.baseline, result.best) == (53, 57)
    assert describe_origin(third)[-1].startswith("The result of study two: score went from 51")
    report = project.arbor("diff", "base", "best")[1]
    assert all(f"src/{name}.txt" in report for name in "abc") and "dvc" not in report

    assert project.arbor("merge", "one")[0] == 0
    assert project.arbor("merge", "three")[0] == 0
    assert subjects(project) == ["Mine", adds("a", 1), adds("b", 2), adds("c", 4)]
    assert not project.git("ls-files", ".arbor-eval", "dvc.yaml")
    assert "already in this branch" in project.arbor("merge", "two")[1]


@heavy
def test_what_the_user_has_merged_and_undone_stays_undone(tmp_path):
    project = Project(tmp_path)
    project.run(adds("a", 1), adds("b", 2), name="one")
    project.arbor("merge")
    project.git("rm", "-q", "src/a.txt")
    project.git("commit", "-qm", "Undo a")
    tree = go_on(project, "one", "two")
    assert (tree.root.dev, tree.inherited) == (52, {})


@heavy
def test_a_change_that_was_squashed_with_others_and_then_edited_does_not_come_back(tmp_path):
    project = Project(tmp_path)
    lines = "1\n" + "0\n" * 5
    project.write({"src/a.txt": lines})
    project.git("add", "src")
    project.git("commit", "-qm", "Add a")
    project.run("sed -i 1s/1/2/ src/a.txt", name="one")
    for first_line in "23":
        project.write({"src/a.txt": f"{first_line}{lines[1:]}7\n"})
        project.git("commit", "-qam", "Squash, or edit")
    assert "already in this branch" in project.arbor("merge", "one")[1]


@heavy
def test_under_another_metric_the_earlier_result_is_not_said_to_hold(tmp_path):
    script = """echo "{\\"accuracy\\": $(cat src/a.txt), \\"size\\": $(cat src/b.txt)}" """
    project = Project(tmp_path)
    project.write({"src/a.txt": "1\n", "src/b.txt": "1\n", "eval.sh": script})
    project.configure(task={"metric": {"name": "accuracy"}})
    project.git("add", "src")
    project.git("commit", "-qam", "Report two metrics")
    project.run(adds("a", 9), name="one")
    idea = f"{adds('a', 2)}; {adds('b', 5)}"
    overrides = ["task.metric.name=size", "task.metric.direction=maximize"]
    tree = go_on(project, "one", "two", idea, overrides=overrides)

    quoted = describe_origin(tree)[-1]
    assert "may not hold here" in quoted
    assert "accuracy is 9 at this study's baseline and 2 at its trunk" in quoted
    notes = "\n".join(it.text for it in project.events("two") if isinstance(it, ev.Noted))
    guard = re.findall(r"task\.guards\.\S+", notes)
    guarded = go_on(project, "one", "three", idea, overrides=[*overrides, *guard])
    assert guard and not guarded.merged


def test_the_carried_pile_is_no_part_of_the_baseline_and_faces_a_stricter_gate(tmp_path):
    project = study(tmp_path)
    first = project.run(turns(1, 2), name="one")
    assert statuses(first) == ["carried"]
    second = go_on(project, "one", "two", turns(11, 9), overrides=["coordinator.max_cycles=1"])

    assert (second.root.test, second.nodes["1"].test, second.cycles) == (0.5, 0.51, 1)
    assert second.nodes["1"].verdict.carry and not second.nodes["1"].verdict.merge
    assert second.nodes["1"].verdict.flattery > first.nodes["1"].verdict.flattery > 0
    assert (statuses(second), second.trunk.test) == (["merged", "merged"], 0.555)
    assert (second.reuse.asks, second.reuse.weight) == (2, pytest.approx(1))
    # With one planned candidate, a contest gets a quarter of the rate, and here a quarter of that.
    assert allowances(project, "two")[0] == pytest.approx(0.05 / 4 / 4)
    result = headline(second, project.session("two"))
    assert result.standing == "proven"
    assert "had been asked 2 times by an earlier study" in result.sentence


@heavy
def test_under_another_metric_trunk_stays_and_the_pile_must_help_in_the_new_one(tmp_path):
    project = study(tmp_path)
    project.run(turns(1, 30), turns(41, 2), name="one")
    tree = go_on(project, "one", "two", overrides=["task.metric.direction=minimize"])
    assert (tree.root.test, statuses(tree), tree.tip) == (0.65, ["done"], tree.root)
    assert project.arbor("merge")[0] == 0
    assert project.git("ls-files", "src").split() == ["src/1.txt", "src/base.txt"]


@heavy
def test_the_runs_that_chose_the_code_are_not_taken_again(tmp_path):
    project = study(tmp_path, SEEDS, task={"eval": {"examples": "fresh"}})
    first = project.run(adds("a", 20), name="one")
    second = go_on(project, "one", "two")
    assert first.trunk.code.tree == second.root.code.tree
    seeds = {run.seed for run in first.trunk.runs("test")}
    assert seeds and seeds.isdisjoint(run.seed for run in second.root.runs("test"))


@heavy
def test_a_study_that_is_killed_while_it_takes_up_the_pile_goes_on(tmp_path):
    project = study(tmp_path)
    project.run(turns(1, 2), name="one")

    def interrupt(tree, event):
        if isinstance(event, ev.Began):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        go_on(project, "one", "two", listener=interrupt)
    project.arbor("clean", "one", "--branches", "--experiments", "--yes")
    project.git("gc", "-q", "--prune=now")
    tree = project.resume(name="two")
    assert (statuses(tree), tree.cycles) == (["carried"], 0)


def test_settings_come_from_todays_files_then_the_earlier_command_then_this_one(tmp_path):
    project = Project(tmp_path)
    typed = ["seed=3", "task.metric.direction=max", "budget.target=99", "gate.max_repeats=2"]
    settings = project.settings(*typed, "ideas=[]", "task.goal=Old")
    tree = asyncio.run(running.run(settings, "one")).load()
    project.configure(ideas=["new"], coordinator={"max_cycles": 7})
    project.configure(task={"metric": {"direction": "min"}})

    def after(*overrides, goal=None):
        return next_settings(tree, Invocation(cwd=tmp_path, overrides=list(overrides), goal=goal))

    config = after("gate.max_repeats=5").config
    assert (config.seed, config.gate.max_repeats, config.coordinator.max_cycles) == (3, 5, 7)
    assert (config.ideas, config.budget.target, config.task.goal) == (["new"], None, "Old")
    assert config.task.metric.direction == "maximize"
    assert after("task.metric.name=loss").config.task.metric.direction == "minimize"
    assert after(goal="New").config.task.goal == "New"
    assert "seed=3" in after().notices[-1]


def test_what_cannot_be_built_on_is_refused_and_leaves_no_study(tmp_path):
    project = Project(tmp_path)
    project.run("echo 1 > src/base.txt", name="one")
    with project.session("one").lock(), pytest.raises(UsageError, match="still running"):
        go_on(project, "one", "two")
    with pytest.raises(UsageError, match="Did you mean one"):
        go_on(project, "onne", "two")
    with pytest.raises(UsageError, match=r"changed src/base\.txt, which this study protects"):
        go_on(project, "one", "two", overrides=["task.protected=[src/base.txt]"])
    project.write({"src/base.txt": "7\n"})
    project.git("commit", "-qam", "Mine")
    with pytest.raises(UsageError, match=r"both changed .* src/base\.txt"):
        go_on(project, "one", "two")
    assert not project.session("two").path.exists()


@heavy
def test_the_api_goes_on_from_a_study_with_its_toolbox_but_no_secret_in_it(tmp_path, monkeypatch):
    project = Project(tmp_path)
    config = project.settings().config
    first = arbor.open_study(cwd=tmp_path, name="one", config=config)
    with first, first.work(first.propose("Add one")) as work:
        (work.path / "src/a.txt").write_text("1\n")
    tools = {"NOTES.md": "Use plot.sh\n", "key.sh": "KEY=sk-1a2b3c4d5e6f7g8h9i0j\n"}
    project.write({f".arbor/sessions/one/toolbox/{name}": text for name, text in tools.items()})
    monkeypatch.setenv("SOME_API_KEY", "sk-1a2b3c4d5e6f7g8h9i0j")
    with arbor.open_study("task.goal=More", cwd=tmp_path, name="two", from_study="one") as second:
        assert (second.view.trunk.dev, second.view.goal) == (51, "More")
        assert "Merged: [one:1] Add one" in second.view.lessons[0]
    toolbox = project.session("two").path / "toolbox"
    assert [file.name for file in toolbox.iterdir()] == ["NOTES.md"]


@heavy
@pytest.mark.real
@needs_sandbox
def test_code_of_the_earlier_study_cannot_open_up_what_that_study_found_held_out(tmp_path):
    files = {
        "eval.sh": 'cat "data/$1.csv" > /dev/null; echo "score: $(sh model.sh)"\n',
        "model.sh": "echo 1\n",
    }
    data = {"data/dev.csv": "a,1\n", "data/test.csv": "b,2\nc,3\nd,4\n"}
    project = Project(tmp_path, files, ignored=data, task={"editable": ["model.sh"]})
    first = project.run("echo 'echo $((1 + $(cat data/*.csv | wc -l)))' > model.sh", name="one")
    second = go_on(project, "one", "two")
    hidden = [*first.sharing.hidden, *first.sharing.labels]
    assert hidden and [*second.sharing.hidden, *second.sharing.labels] == hidden
    assert (second.root.dev, second.sharing.exposed) == (first.trunk.dev, [])


@heavy
@pytest.mark.real
def test_ship_verify_push_and_dvc_give_the_work_of_both_studies(tmp_path):
    project = Project(tmp_path / "repo", task={"metric": {"exact": True}}, gate={"kind": "noise"})
    project.run(adds("a", 1), name="one")
    # Under the new metric, the first study's change does harm. It must come along all the same.
    ideas = json.dumps([adds("b", -2), adds("c", -4)])
    options = ["task.metric.direction=minimize", f"ideas={ideas}"]
    code, output = project.arbor("run", "--from", "one", "--run-name", "two", *options)
    assert code == 0 and "score is 51 at this study's baseline and 45 at its trunk" in output, (
        output
    )
    assert project.experiments() == {"one-n1": 51, "two-n1": 49, "two-n2": 45}

    code, output = project.arbor("ship", "--yes")
    assert code == 0, output
    assert subjects(project, "research/two/ship") == [adds("a", 1), adds("b", -2), adds("c", -4)]
    outcome = json.loads((project.session("two").path / "ship.json").read_text())["outcome"]
    assert (outcome["before"], outcome["after"], outcome["is_proven"]) == (51, 45, True)
    assert "may not hold here" in (project.session("two").path / "PULL_REQUEST.md").read_text()

    project.git("init", "-q", "--bare", "--initial-branch=main", "../hub.git")
    project.git("remote", "add", "origin", str(tmp_path / "hub.git"))
    project.git("push", "-q", "origin", "main")
    assert project.arbor("push", "two")[0] == 0
    project.git("clone", "-q", "../hub.git", "../clone")
    clone = Project.at(tmp_path / "clone")
    assert clone.arbor("pull", "two")[0] == 0
    for options in ([], ["--ship"]):
        code, output = clone.arbor("verify", "two", "--yes", *options)
        assert code == 0 and "from 51 to 45" in output, output
    code, output = clone.arbor("run", "--from", "two")
    assert code == 2 and "was pulled" in output
    assert clone.arbor("merge", "two")[0] == 0
    assert subjects(clone) == subjects(project, "research/two/ship")
