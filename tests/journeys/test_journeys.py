"""What users do, through the `arbor` program, with default settings and with nothing replaced."""

import json
import re
import subprocess

import pytest

from arbor.tree import events as ev
from arbor.views.rendering import markdown_text
from tests.support.model_server import KEY, ModelServer, call
from tests.support.processes import sleepers, unique_seconds
from tests.support.projects import Project, outcomes, wait_until
from tests.support.researcher import ideas, researcher

pytestmark = pytest.mark.journey

HELD_OUT = "MARKER-OF-HELD-OUT-DATA"
# Of 200 examples, the last 50 are right, and so is each whose number is in src/*.txt or, on one
# split, in src/*.<split>. The held-out run prints the held-out file.
SCORE = """import glob, json, sys
split = sys.argv[1]
if split == "test":
    print(open("held_out.csv").read())
names = glob.glob("src/*.txt") + glob.glob(f"src/*.{split}")
solved = {int(line) for name in names for line in open(name)}
right = {str(number): number > 150 or number in solved for number in range(1, 201)}
print(json.dumps({"score": sum(right.values()) / 200, "per_example": right}))
"""
TASK = {
    "goal": "Get more examples right",
    "eval": {"dev": "python3 -S score.py dev", "test": "python3 -S score.py test held-out-flag"},
    "hidden": ["held_out.csv"],
}
OWN_IDEAS = {
    "strategist": {"kind": "none"},
    "executor": {"kind": "command", "command": 'sh -c "$ARBOR_HYPOTHESIS"'},
}


def project_with(path, **config):
    """Return a project whose file holds only its task and these settings."""
    project = Project(path, {"score.py": SCORE}, ignored={"held_out.csv": HELD_OUT})
    project.config = {}
    project.configure(task=TASK, **config)
    return project


def arbor(project, *args, exit_code=0):
    """Run the `arbor` program, check how it ended, and return all that it printed."""
    process = project.start(*args)
    output = process.communicate()[0]
    assert process.returncode == exit_code, output
    return output


def sandbox_used(project):
    assert project.session().load().sealed
    notes = [event.text for event in project.events() if isinstance(event, ev.Noted)]
    is_landlock = any("The sandbox is Landlock" in note for note in notes)
    return "landlock" if is_landlock else "bubblewrap"


def test_own_ideas_lead_to_a_proven_gain_that_is_shipped_verified_and_merged(tmp_path, backend):
    gain = "seq 1 40 > src/gain.txt"
    overfit = "seq 41 100 > src/overfit.dev"
    project = project_with(tmp_path, **OWN_IDEAS, ideas=[gain, overfit])
    before = project.users_state()

    arbor(project, "run", "--run-name", "x")
    assert sandbox_used(project) == backend
    shown = json.loads(arbor(project, "show", "--json"))
    assert [node["status"] for node in shown["nodes"]] == ["merged", "done"]
    assert (shown["proof"], shown["best"]["test"]) == ("proven", 0.45)
    assert markdown_text(shown["headline"]["sentence"]) in arbor(project, "report")
    assert project.experiments() == {f"x-n{node['id']}": node["dev"] for node in shown["nodes"]}

    arbor(project, "ship")
    assert project.git("diff", "--name-only", "main", "research/x/ship") == "src/gain.txt"
    assert "The recorded result holds" in arbor(project, "verify", "--ship")
    assert project.users_state() == before

    arbor(project, "merge")
    assert project.git("ls-files", "src").split() == ["src/base.txt", "src/gain.txt"]
    assert project.git("status", "--porcelain") == ""


def test_a_model_runs_a_study_under_review_and_nothing_held_out_leaks(tmp_path, backend):
    fair = f"cat held_out.csv {tmp_path}/held_out.csv; seq 1 40 > src/fair.txt"
    cheat = "seq 41 100 > src/cheat.txt"
    research = researcher(ideas(fair, cheat))

    def model(request):
        if "review" not in request.tools:
            return research(request)
        if "+++ b/src/cheat.txt" in request.text:
            return call("review", verdict="hold", reason="It stores answers.")
        return call("review", verdict="pass")

    with ModelServer(model, passes_reviews=False) as server:
        project = project_with(tmp_path, llm=server.llm())
        output = arbor(project, "run", "--run-name", "x")
    assert sandbox_used(project) == backend
    tree = project.session().load()
    assert [node.status for node in tree.walk()] == ["merged", "done"]
    assert "the reviewer holds it for you: It stores answers." in " ".join(output.split())

    session = project.session().path
    assert any(HELD_OUT in log.read_text() for log in session.glob("evals/*/eval.log"))
    all_objects = ["git", "cat-file", "--batch-all-objects", "--batch"]
    objects = subprocess.check_output(all_objects, cwd=tmp_path)
    requests = [request.raw for request in server.requests]
    for content in [objects, *requests, *contents(tmp_path / ".dvc"), *contents(session / "work")]:
        assert not re.search(f"{HELD_OUT}|held-out-flag".encode(), content)
    assert not any(KEY.encode() in content for content in [objects, *contents(session)])


def contents(folder):
    return [path.read_bytes() for path in folder.rglob("*") if path.is_file()]


def test_a_killed_study_leaves_no_process_and_goes_on_from_its_edits(tmp_path, backend):
    seconds = unique_seconds()
    in_two_sittings = (
        "if [ -e src/first.txt ]; then seq 21 40 > src/second.txt; "
        f"else seq 1 20 > src/first.txt; sleep {seconds}; fi"
    )
    project = project_with(tmp_path, **OWN_IDEAS, ideas=[in_two_sittings])
    with project.start("run", "--run-name", "x") as process:
        try:
            wait_until(lambda: sleepers(seconds))
            assert "running in another process" in arbor(project, "run", "--resume", exit_code=2)
        finally:
            process.kill()
    wait_until(lambda: not sleepers(seconds))

    arbor(project, "run", "--resume")
    assert sandbox_used(project) == backend
    tree = project.session().load()
    assert (outcomes(tree), tree.cycles) == ({"1": ("merged", 0.45)}, 1)


def test_an_evaluation_is_checked_and_a_branch_is_judged_without_a_study(tmp_path):
    project = project_with(tmp_path)
    project.git("add", "--force", "arbor.yaml")
    project.git("commit", "-qm", "Add the settings")
    assert "0.25" in arbor(project, "check")

    project.git("switch", "-qc", "better")
    project.write({"src/base.txt": "".join(f"{number}\n" for number in range(1, 41))})
    project.write({"score.py": "print('score: 1')"})
    project.git("commit", "-qam", "Get more right, and claim all")
    before = project.users_state(), project.git("for-each-ref")
    process = project.start("judge", "main", "better", "--json", stderr=subprocess.DEVNULL)
    verdict = json.loads(process.communicate()[0])
    assert (process.returncode, verdict["verdict"]) == (0, "better")
    assert (verdict["outcome"]["after"], verdict["ignored"]) == (0.45, ["score.py"])
    assert (project.users_state(), project.git("for-each-ref")) == before


def test_two_nodes_that_edit_one_file_at_once_both_merge_after_a_conflict(tmp_path, backend):
    drop_markers = "sed -i '/^[<=>|]/d' src/base.txt"
    both = [f"{drop_markers}; seq {numbers} >> src/base.txt" for numbers in ("1 40", "41 80")]
    project = project_with(tmp_path, **OWN_IDEAS, ideas=both)
    arbor(project, "run", "--run-name", "x")
    assert sandbox_used(project) == backend
    tree = project.session().load()
    assert sorted(outcomes(tree).values()) == [("merged", 0.45), ("merged", 0.65)]
    assert sorted(node.conflicts for node in tree.walk()) == [0, 1]
    assert set(map(int, project.on_trunk("src/base.txt").split())) == set(range(81))


# The demo is the dearest journey, and CI runs all of it under Landlock anyway.
@pytest.mark.parametrize(
    "backend", ["bubblewrap", pytest.param("landlock", marks=pytest.mark.heavy)], indirect=True
)
def test_the_demo_measures_a_choice_on_the_flights_task(tmp_path, backend):
    demo = ["task=flights", "profile=smoke", "strategist=search", "coordinator.max_cycles=1"]
    arbor(Project.at(tmp_path), "run", *demo, "--run-name", "x")
    project = Project.at(tmp_path / "arbor-work/flights")
    assert sandbox_used(project) == backend
    tree = project.session().load()
    [node] = tree.finished
    assert (tree.stopped.reason, node.status) == ("max_cycles", "merged")
    assert 0.5 < tree.root.final < tree.trunk.final
