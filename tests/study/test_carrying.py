"""Likely gains are carried on the tip, and trunk takes them once they are proven together."""

import json
import signal

import pytest

from arbor.tree import AgentView, events as ev
from tests.support.projects import Project, also_real, outcomes, summary, wait_until

# Of 200 examples, 100 to 199 are right. Each number in src/*.txt or src/*.<split> turns that
# example round.
EXAMPLES = """import glob, json, sys
names = glob.glob("src/*.txt") + glob.glob(f"src/*.{sys.argv[1]}")
turned = {int(n) for name in names for n in open(name) if int(n)}
right = {str(n): (n >= 100) != (n in turned) for n in range(200)}
print(json.dumps({"score": sum(right.values()) / 200, "per_example": right}))
"""
# The numbers in src/*.txt, and noise of deviation 1 that the seed and the files' contents fix.
SEEDS = """import glob, os, random, sys
gain = sum(float(open(name).read()) for name in glob.glob("src/*.txt"))
chance = random.Random(f"{os.environ['ARBOR_SEED']} {gain} {sys.argv[1]}")
print("score:", 50 + gain + chance.gauss(0, 1))
"""


def study(path, script=EXAMPLES, **config):
    commands = {split: f"python3 -S score.py {split}" for split in ("dev", "test")}
    project = Project(path, {"score.py": script}, task={"eval": commands}, gate={"kind": "noise"})
    project.configure(**config)
    return project


def turns(first, count=3, split="txt"):
    return f"seq {first} {first + count - 1} > src/{first}.{split}"


def statuses(tree):
    return ["carried" if node.carried else node.status for node in tree.walk()]


def test_small_gains_that_each_fail_alone_merge_together_and_a_leak_stays_out(tmp_path):
    ideas = [turns(1), turns(11), turns(50, 30, "dev"), turns(21), turns(100)]
    project = study(tmp_path)
    tree = project.run(*ideas)
    assert statuses(tree) == ["merged", "merged", "done", "merged", "done"]
    assert (tree.trunk.test, summary(tree)["proof"], summary(tree)["tip"]) == (
        0.545,
        "proven",
        None,
    )
    assert project.git("rev-parse", "research/x/trunk") == tree.nodes["4"].commit
    assert not project.git("branch", "--list", "*/tip")
    assert statuses(project.run(*ideas, name="off", gate={"carry": False})) == ["done"] * 5


def test_what_stays_unproven_is_offered_with_its_estimate_and_agents_learn_only_that_it_is_carried(
    tmp_path,
):
    project = study(tmp_path, ideas=[turns(1, 2) + "; echo 7 > src/more.test"])
    code, output = project.arbor("run", "--run-name", "x")
    shown, tree = json.loads(project.arbor("show", "--json")[1]), project.session().load()
    assert (code, shown["proof"], shown["tip"]) == (0, "none", "research/x/tip")
    assert (shown["nodes"][0]["status"], shown["nodes"][0]["carried"]) == ("done", True)
    assert project.git("show", "research/x/tip:src/1.txt") == "1\n2"
    for view in (
        output,
        project.arbor("show")[1],
        (project.session().path / "REPORT.md").read_text(),
    ):
        assert (
            "Unproven, on the branch research/x/tip" in view and "gain +0.015 (95% interval" in view
        )
    assert "git merge research/x/tip" in project.arbor("merge")[1]
    seen = AgentView(tree)["1"]
    assert (seen.reason, seen.carried, seen.gate_runs) == ("carried", True, [])


def test_a_gain_that_is_clear_alone_merges_at_once_and_takes_the_pile_along(tmp_path):
    project = study(tmp_path)
    project.run(turns(1, 20), turns(31), turns(41, 20), turns(100))
    moves = [
        (event.type, event.node)
        for event in project.events()
        if isinstance(event, ev.Merged | ev.PileMerged | ev.Began)
    ]
    assert moves == [
        ("began", "1"),
        ("merged", "1"),
        ("began", "2"),
        ("began", "3"),
        ("pilemerged", "3"),
        ("began", "4"),
    ]


def test_a_bad_pile_is_shed_and_a_node_that_was_built_on_it_merges_without_it(tmp_path):
    signals = tmp_path / "signals"
    signals.mkdir()
    project = study(
        tmp_path / "repo", coordinator={"parallel": 2}, sandbox={"writable": [str(signals)]}
    )
    bad = [f"{turns(n, 1, 'dev')}; {turns(100 + n, 1, 'test')}" for n in range(1, 6)]
    wait = f"until [ -e {signals}/{{}} ]; do sleep 0.1; done".format

    def tell_executors(tree, event):
        if isinstance(event, ev.Carried | ev.Tried):
            (signals / event.type).touch()

    ideas = [
        bad[0],
        f"{wait('carried')}; {bad[1]}",
        f"{wait('tried')}; ls src; {turns(41, 20)}",
        *bad[2:],
    ]
    tree = project.run(*ideas, listener=tell_executors)
    assert statuses(tree) == ["done", "done", "merged", "done", "done", "done"]
    assert "dropped" in tree.nodes["1"].reason and "1.dev" in tree.nodes["3"].report
    assert project.git("ls-tree", "--name-only", "research/x/trunk:src").split() == [
        "41.txt",
        "base.txt",
    ]


@also_real
def test_a_study_that_is_killed_with_a_pile_resumes_with_it(tmp_path):
    signals = tmp_path / "signals"
    signals.mkdir()
    waits = f"touch {signals}/waiting; until [ -e {signals}/go ]; do sleep 0.1; done"
    last = f"{waits}; {turns(21)}"
    project = study(
        tmp_path / "repo", ideas=[turns(1), turns(11), last], sandbox={"writable": [str(signals)]}
    )
    with project.fork("run", "--run-name", "x") as command:
        wait_until((signals / "waiting").exists)
        command.send_signal(signal.SIGKILL)
    assert statuses(project.session().load()) == ["carried", "carried", "running"]
    project.git("branch", "-D", "research/x/tip")
    tree = project.resume(listener=lambda *_: (signals / "go").touch())
    assert outcomes(tree) == {
        "1": ("merged", 0.515),
        "2": ("merged", 0.53),
        "3": ("merged", 0.545),
    }


def test_where_runs_vary_a_pile_is_proven_on_seeds_that_chose_nothing(tmp_path):
    project = study(tmp_path, SEEDS, task={"eval": {"examples": "fresh"}})
    tree = project.run(*(f"echo 1.5 > src/{n}.txt" for n in range(4)))
    tried = [event for event in project.events() if isinstance(event, ev.Tried)][-1]
    assert tried.verdict.merge and summary(tree)["proof"] == "proven" and len(tree.merged) > 1
    assert {tree.measurements[key].purpose for key in tried.contest.runs} == {"proof"}
    assert [run.purpose for run in tree.trunk.runs("dev")] == ["screen", "trunk"]


def test_with_nothing_held_out_agents_see_the_gates_runs(tmp_path):
    tree = study(tmp_path, SEEDS, task={"eval": {"test": None}}).run("echo 20 > src/a.txt")
    assert (
        AgentView(tree)["1"].gate_runs
        == [run.score for run in tree.nodes["1"].runs("dev")[1:]]
        != []
    )


@pytest.mark.parametrize(
    ("task", "words", "status", "proof"),
    [
        ({}, "gains will merge as unproven", "merged", "unproven"),
        ({"metric": {"exact": True}}, "The score is exact", "merged", "proven"),
        (
            {"eval": {"examples": 360}},
            "smallest gain that could be proven is about 6.6",
            "carried",
            "none",
        ),
    ],
)
def test_one_printed_score_is_proven_only_as_far_as_the_user_says_what_it_is(
    tmp_path, task, words, status, proof
):
    project = Project(tmp_path, gate={"kind": "noise"}, task=task)
    assert words in " ".join(project.arbor("check")[1].split())
    tree = project.run("echo 2 > src/a.txt")
    assert (statuses(tree), summary(tree)["proof"]) == ([status], proof)
    assert any(words in event.text for event in project.events() if isinstance(event, ev.Noted))
