"""The user's checkout stays theirs, and git and DVC alone can check a study."""

import json
import subprocess

import pytest

from arbor.errors import UsageError
from arbor.guesses.commands import scripts
from tests.support.labs import DEV_ONLY
from tests.support.projects import BIN, EVAL, Project, needs_sandbox, outcomes

MODES = [pytest.param("required", marks=needs_sandbox), "off"]


def dvc(folder, *args):
    return subprocess.run(
        [BIN / "dvc", *args], cwd=folder, check=True, capture_output=True, text=True
    ).stdout


@pytest.mark.parametrize("count", [2, pytest.param(8, marks=pytest.mark.heavy)])
def test_nodes_that_run_at_once_lose_no_edit_and_leave_the_checkout_alone(tmp_path, count):
    project = Project(tmp_path / "it's a ${repo}, é")
    project.write({"src/base.txt": "3\n"})
    project.git("stash")
    project.write({"untracked.md": "mine"})
    before = project.users_state()
    numbers = range(1, count + 1)
    best = 50 + sum(numbers)
    ideas = [f"echo {n} > src/{n}.txt" for n in numbers]
    tree = project.run(*ideas, "echo 'exit 1' > eval.sh", coordinator={"parallel": count})

    assert project.users_state() == before
    assert project.git("worktree", "list").count("\n") == 0
    assert [int(project.on_trunk(f"src/{n}.txt")) for n in numbers] == list(numbers)
    assert project.experiments() == {f"x-n{node.id}": node.dev for node in tree.walk()}
    assert (tree.trunk.dev, tree.nodes[str(count + 1)].dev) == (best, None)
    assert project.users_state() == before

    project.git("clone", "-q", "--branch", "research/x/trunk", ".", str(tmp_path / "fresh"))
    (tmp_path / "fresh/.arbor-eval/metrics.json").unlink()
    dvc(tmp_path / "fresh", "repro")
    assert json.loads((tmp_path / "fresh/.arbor-eval/metrics.json").read_text()) == {"score": best}

    project.git("merge", "-q", "research/x/trunk")
    assert project.git("status", "--porcelain") == "?? untracked.md"


def test_edits_are_committed_wherever_they_are_but_large_files_and_caches_are_not(
    tmp_path, on_twins
):
    script = f"[ -e checkpoint.pt ] && echo 'score: 999' && exit\n{EVAL}"
    project = Project(tmp_path, {"models/net.py": "old\n", "eval.sh": script, "gone.md": ""})
    edit = (
        "echo new > models/net.py; echo 5 > 'src/a b.txt'; rm gone.md; "
        "mkdir __pycache__; touch __pycache__/a.pyc"
    )
    tree = project.run(f"{edit}; truncate -s 2G checkpoint.pt")
    assert outcomes(tree) == {"1": ("merged", 55)}
    changed = project.git(
        "diff",
        "--name-only",
        tree.root.commit,
        "research/x/trunk",
        "--",
        ":!.arbor-eval",
        ":!dvc.lock",
    )
    assert changed.splitlines() == ["gone.md", "models/net.py", "src/a b.txt"]
    assert "checkpoint.pt is over 10 MB" in tree.trunk.report


def test_an_artifact_counts_toward_the_score_and_goes_through_dvc(tmp_path):
    script = "echo score: $(cat out/model.pt 2>/dev/null || echo 1)"
    project = Project(tmp_path / "repo", {"eval.sh": script}, ignored={"out/model.pt": "2\n"})
    tree = project.run(
        "echo 7 > out/model.pt",
        "echo $(($(cat out/model.pt) + 1)) > out/model.pt",
        "rm out/model.pt",
        task=DEV_ONLY | {"artifacts": ["out/model.pt"]},
    )
    assert tree.root.dev == 2
    assert outcomes(tree) == {"1": ("merged", 7), "2": ("merged", 8), "3": ("done", 1)}
    assert "model.pt" not in project.git("ls-tree", "-r", "--name-only", "research/x/trunk")
    assert (project.path / "out/model.pt").read_text() == "2\n"
    project.git("merge", "-q", "research/x/trunk")
    dvc(project.path, "checkout", "--force", ".arbor-eval/artifacts.dvc")
    assert (project.path / "out/model.pt").read_text() == "8\n"


@pytest.mark.parametrize("mode", MODES)
def test_ignored_and_dvc_tracked_data_reach_every_worktree_with_no_copy_for_each(tmp_path, mode):
    files = {"eval.sh": f"cat corpus/a tracked.bin || exit\n{EVAL}"}
    project = Project(tmp_path, files, {"corpus/a": "words\n"}, task=DEV_ONLY)
    project.write({"tracked.bin": "bytes\n"})
    dvc(tmp_path, "init", "-q")
    dvc(tmp_path, "add", "-q", "tracked.bin")
    project.git("add", "-A")
    project.git("commit", "-qm", "Track data")
    idea = "stat -L -c %i corpus/a tracked.bin; echo -1 > src/a.txt"
    if mode == "required":
        idea += "; (echo x > corpus/a; echo x > tracked.bin) 2>/dev/null; true"

    tree = project.run(idea, idea, coordinator={"parallel": 2}, sandbox={"mode": mode})

    assert [node.dev for node in tree.walk()] == [49, 49]
    first, second = (node.report.split()[:2] for node in tree.walk())
    data = [tmp_path / "corpus/a", tmp_path / "tracked.bin"]
    users_inodes = [str(path.stat().st_ino) for path in data]
    assert first == second
    # Without a sandbox, the study has one copy, so that no command can change the user's files.
    assert (first == users_inodes) == (mode == "required")
    assert [path.read_text() for path in data] == ["words\n", "bytes\n"]
    assert project.git("status", "--porcelain") == ""


@pytest.mark.rehearsed
def test_a_study_that_can_make_no_worktree_stops_and_names_the_cause(tmp_path, on_twins):
    project = Project(tmp_path, ideas=["true"] * 6)
    (tmp_path / ".git/worktrees").touch()
    code, output = project.arbor("run", "--run-name", "x")
    assert code == 2
    assert "git worktree failed" in output
    assert "A rehearsal" in output
    assert not [event for event in project.events() if event.type == "began"]


PIPELINE = """# my pipeline
stages:
  prepare:
    cmd: echo ran >> {log} && cp raw/numbers prepared.txt  # slow
    deps:
      - raw
    outs:
      - prepared.txt
  train:
    cmd: cat prepared.txt src/*.txt > model.txt
    deps: [prepared.txt, src]
    outs: [model.txt]
  evaluate:
    cmd: sh score.sh model.txt > dev.json
    deps: [model.txt]
    metrics:
      - dev.json:
          cache: false
  held_out:
    cmd: sh score.sh model.txt secret.txt > test.json
    deps: [model.txt, secret.txt]
    metrics: [test.json]
"""


@pytest.mark.parametrize(
    "mode",
    [pytest.param("required", marks=needs_sandbox), pytest.param("off", marks=pytest.mark.heavy)],
)
def test_a_projects_own_stages_evaluate_and_its_preparation_runs_once(tmp_path, mode):
    log = tmp_path / "log/prepare"
    log.parent.mkdir()
    score = """cat "$@" | awk '{sum += $1} END {print "{\\"score\\": " sum "}"}'"""
    project = Project(tmp_path / "repo", {"score.sh": score}, {"secret.txt": "1000.25\n"})
    pipeline = PIPELINE.format(log=log)
    if mode == "required":  # the user has committed a held-out score of their own
        pipeline = pipeline.replace(" [test.json]", "\n      - test.json: {cache: false}")
        project.write({"test.json": '{"score": 1010.25}'})
    project.write(
        {"raw/numbers": "10\n", "dvc.yaml": pipeline, ".gitignore": "/arbor.yaml\n/secret.txt\n"}
    )
    dvc(project.path, "init", "-q")
    dvc(project.path, "add", "-q", "raw")
    project.git("add", "-A")
    project.git("commit", "-qm", "Add a pipeline")

    tree = project.run(
        "cat test.json; echo -3 > src/base.txt",
        "echo 6 > src/base.txt",
        task={
            "eval": {"dev": {"stage": "evaluate"}, "test": {"stage": "held_out"}},
            "hidden": ["secret.txt"],
        },
        sandbox={"mode": mode, "writable": [str(log.parent)]},
    )
    assert [node.dev for node in tree.walk()] == [7, 16]
    assert tree.trunk.test == 1016.25
    assert log.read_text() == "ran\n"
    assert project.on_trunk("dvc.yaml").startswith(pipeline)
    assert "No such file" in tree.nodes["1"].report
    assert json.loads(project.on_trunk("dev.json")) == {"score": 16}
    assert project.experiments() == {f"x-n{node.id}": node.dev for node in tree.walk()}
    places = [project.session().path / "work", project.path / ".dvc/cache"]
    shared = [path.read_bytes() for place in places for path in place.rglob("*") if path.is_file()]
    assert b"10\n6\n" in shared
    assert not any(b"1016.25" in content for content in shared)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        ("rm -rf .git", "git init"),
        ("git update-ref -d HEAD", "no commit"),
        ("echo 1 > src/base.txt", "src/base.txt. Commit or stash"),
        ("git switch -qc feature", "--allow-non-base-branch"),
        ("git update-index --split-index", "split index"),
        ("git branch research", "in the way"),
    ],
)
def test_preflight_names_the_cause_and_the_way_out(tmp_path, spoil, message):
    project = Project(tmp_path)
    subprocess.run(spoil, shell=True, cwd=tmp_path, check=True)
    with pytest.raises(UsageError, match=message):
        project.run("true")


def test_with_nothing_to_propose_a_run_exits_2_and_points_to_setup(tmp_path):
    code, output = Project(tmp_path).arbor("run", "strategist.kind=auto")
    assert (code, "arbor setup" in output) == (2, True)


def test_hooks_and_setup_run_where_they_should(tmp_path):
    hooks = {
        "hooks/setup.sh": 'echo 4 > "$WORKSPACE_DIR/src/made.dev"',
        "hooks/after.sh": 'echo 1 > "$WORKSPACE_DIR/src/hook.txt"',
        "hooks/finish.sh": 'git show "$ARBOR_TRUNK:src/hook.txt" > finished.json',
        ".gitignore": "/arbor.yaml\n*.json\n/src/made.dev\n/src/installed.txt\n",
    }
    names = {
        "on_workspace_setup": "hooks/setup.sh",
        "after_executor": "hooks/after.sh",
        "on_finalize": "hooks/finish.sh",
    }
    project = Project(tmp_path, hooks | {"needs": "0"}, hooks=names)
    tree = project.run("echo 10 > needs", task={"setup": "cp needs src/installed.txt"})
    assert (tree.root.dev, tree.trunk.dev) == (54, 65)
    assert (tmp_path / "finished.json").read_text() == "1\n"


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("bash {cwd}/eval.sh dev --tag {node_id}", ["eval.sh"]),
        ("python -u run.py solution.py --config params.yaml", ["run.py"]),
        ("cd sub && X=1 python run.py | tee log; ../eval.sh", ["sub/run.py", "eval.sh"]),
        ("python -m sub.run", ["sub/run.py"]),
        ("sh -c 'python run.py'", ["run.py"]),
        ("cat params.yaml", []),
    ],
)
def test_the_scripts_of_a_command_are_what_it_runs_and_not_its_arguments(command, found):
    assert (
        list(scripts(command, {"eval.sh", "run.py", "sub/run.py", "solution.py", "params.yaml"}))
        == found
    )
