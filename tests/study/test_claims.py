"""Whole studies in which luck, a changing machine or a rare failure could pass for a gain."""

import pytest

from arbor.tree import AgentView, events as ev
from arbor.views.data.caveats import warnings
from arbor.views.data.headline import headline
from arbor.views.web.replay import STUDY, Replay
from tests.support.projects import Project, summary

# The runs are counted in the home folder, as only the twins allow. Their noise alternates, so that
# no outcome depends on the seeds that a tree's hash happens to give.
SCRIPT = """import os
gain = float(open("src/base.txt").read())
with open(os.path.expanduser("~/runs"), "a") as runs:
    count = runs.tell()
    runs.write(".")
score = 50 + gain + 0.1 * (-1) ** count
{twist}
print("score:", score)
"""


def study(path, twist, **config):
    commands = {split: f"python3 -S score.py {split}" for split in ("dev", "test")}
    files = {"score.py": SCRIPT.format(twist=twist)}
    project = Project(path, files, task={"eval": commands, "metric": {"exact": True}})
    project.configure(gate={"kind": "noise"})
    project.configure(**config)
    return project


def test_a_machine_that_got_faster_is_no_gain_and_trunks_old_runs_are_set_aside(tmp_path):
    project = study(tmp_path, "score += 10 * (count > 4)")
    tree = project.run("echo '# nothing' > src/note", "echo 5 > src/base.txt")
    assert "the two ran in turns" in tree.nodes["1"].verdict.reason
    assert tree.merged[-1].id == "2" and not tree.nodes["1"].verdict.merge
    assert summary(tree)["headline"]["gain"] == pytest.approx(5, abs=0.3)


# A judge that repeats its marks for 200 answers, and passes more of them from some run on.
JUDGE = """import json, os
with open(os.path.expanduser("~/runs"), "a") as runs:
    is_updated = runs.tell() >= {runs_before}
    runs.write(".")
passed = 100 + float(open("src/base.txt").read()) + {leniency} * is_updated
marks = {{n: n < passed for n in range(200)}}
print(json.dumps({{"score": sum(marks.values()) / 200, "per_example": marks}}))
"""


def judged(path, monkeypatch, leniency, runs_before):
    monkeypatch.setenv("JUDGE_API_KEY", "a key of the judge's")
    commands = {split: f"python3 -S score.py {split}" for split in ("dev", "test")}
    task = {"eval": commands, "env": ["JUDGE_API_KEY"]}
    files = {"score.py": JUDGE.format(leniency=leniency, runs_before=runs_before)}
    return Project(path, files, task=task, gate={"kind": "noise"})


@pytest.mark.parametrize("leniency", [4, 30], ids=["enough to carry", "enough to merge"])
def test_an_update_of_a_hosted_judge_is_no_gain(tmp_path, monkeypatch, leniency):
    project = judged(tmp_path, monkeypatch, leniency, runs_before=4)
    tree = project.run("echo '# nothing' > src/note", "echo 40 > src/base.txt")
    assert "the two ran in turns" in tree.nodes["1"].verdict.reason
    assert [node.id for node in tree.merged] == ["2"]
    assert summary(tree)["headline"]["gain"] == pytest.approx(40 / 200)
    assert tree.root.test == pytest.approx((100 + leniency) / 200)
    assert "a service may have changed" in " ".join(warnings(tree))


@pytest.mark.parametrize(
    ("runs_before", "after_the_last_merge"),
    [(4, ("proven", 60)), (8, ("unproven", 80))],
    ids=["before any merge", "between two merges"],
)
def test_a_gain_that_spans_a_drift_is_unproven_until_both_sides_have_run_again(
    tmp_path, monkeypatch, runs_before, after_the_last_merge
):
    project = judged(tmp_path, monkeypatch, leniency=20, runs_before=runs_before)
    shown = []

    def watch(tree, event):
        if event.type in ("merged", "stopped"):
            result = headline(tree, project.session())
            shown.append((result.standing, round(200 * result.gain)))

    project.run("echo 30 > src/base.txt", "echo 60 > src/base.txt", listener=watch)
    assert shown == [("proven", 30), after_the_last_merge, ("proven", 60)]


# The change gains 5, and from its seventh run on, every other run diverges.
DIVERGES = """if gain == 5:
    with open(os.path.expanduser("~/own"), "a") as own:
        score -= 40 * (own.tell() > 6 and own.tell() % 2)
        own.write(".")
"""


def test_a_merge_that_later_runs_contradict_is_taken_back(tmp_path):
    project = study(tmp_path, DIVERGES)
    tree = project.run("echo 5 > src/base.txt")
    kinds = [type(event) for event in project.events()]
    assert kinds.index(ev.Merged) < kinds.index(ev.TakenBack)
    assert (tree.trunk, tree.merged, summary(tree)["proof"]) == (tree.root, [], "none")
    assert project.git("rev-parse", "research/x/trunk") == tree.root.commit
    assert AgentView(tree)["1"].reason == "merged for a while, and then taken back"
    frames = Replay(project.session()).since(0)["frames"]
    (frame,) = [frame for frame in frames if "TAKEN BACK" in frame["line"]]
    assert frame["changes"]["1"]["kind"] == "done"

    resumed = project.resume("coordinator.max_cycles=30", "ideas=['echo 3 > src/base.txt']")
    assert [node.id for node in resumed.merged] == ["2"] and resumed.trunk.dev > 52


def test_in_the_verdict_loop_a_keep_stands(tmp_path):
    project = study(tmp_path, DIVERGES.replace("5", "9"), gate={"kind": "verdict"})
    tree = project.run("echo 9 > src/base.txt")
    assert [node.id for node in tree.merged] == ["1"] and summary(tree)["proof"] == "unproven"


def test_a_change_of_nothing_but_a_seed_is_void(tmp_path):
    project = Project(tmp_path, {"src/model.py": "SEED = 1\n"})
    new_seed = "echo SEED = 2 > src/model.py"
    project.configure(ideas=[new_seed])
    code, output = project.arbor("run", "--run-name", "x")
    assert code == 0 and "void: it changes nothing but a seed" in output
    assert not project.session().load().nodes["1"].measurements
    assert project.run(f"{new_seed}; echo 1 > src/base.txt", name="y").merged


FALLS_ON_FINAL = """import json, random, sys
luck = random.Random(sys.argv[1] + open("src/base.txt").read())
gain = float(open("src/base.txt").read()) * (0.01 if sys.argv[1] == "final" else 1)
scores = [gain + luck.gauss(0, 1) for _ in range(40)]
scores = [score - sum(scores) / 40 + gain for score in scores]
print(json.dumps({"score": sum(scores) / 40, "per_example": dict(enumerate(scores))}))
"""


def test_the_replay_ends_on_the_same_claim_as_every_other_view(tmp_path):
    commands = {split: f"python3 -S score.py {split}" for split in ("dev", "test", "final")}
    project = Project(
        tmp_path, {"score.py": FALLS_ON_FINAL}, task={"eval": commands}, gate={"kind": "noise"}
    )
    headline = summary(project.run("echo 5 > src/base.txt"))["headline"]
    assert headline["standing"] == "unconfirmed"
    assert headline["missing"][0]["condition"] == "uncontradicted"
    shown = {}
    for frame in Replay(project.session()).since(0)["frames"]:
        shown |= frame["changes"][STUDY]
    assert (shown["standing"], shown["sentence"]) == ("unconfirmed", headline["sentence"])
