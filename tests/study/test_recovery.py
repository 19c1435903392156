"""A study loses nothing, leaves nothing running, and stops for a stated reason."""

import json
import shutil
import signal
import subprocess

import pytest

from arbor.errors import UsageError
from arbor.tree.events import FORMAT
from tests.support.processes import sleepers, unique_seconds
from tests.support.projects import (
    BIN,
    EVAL,
    Project,
    also_real,
    needs_sandbox,
    outcomes,
    wait_until,
)

MODES = [pytest.param("required", marks=needs_sandbox), "off"]


@pytest.fixture
def tag():
    return unique_seconds()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.real
def test_no_process_outlives_its_command_and_partial_metrics_are_never_gated(tmp_path, tag, mode):
    detach = f"setsid sh -c 'trap \"\" TERM; sleep {tag}' >/dev/null 2>&1 &"
    script = f"{detach}\n{EVAL}[ ! -e src/slow ] || sleep {tag}"
    project = Project(
        tmp_path, {"eval.sh": script}, sandbox={"mode": mode}, task={"eval": {"timeout": 5}}
    )
    left = []
    tree = project.run(
        f"{detach} echo 9 > src/a.txt; touch src/slow",
        listener=lambda tree, event: (
            event.type in ("measured", "implemented") and left.extend(sleepers(tag))
        ),
    )
    [run] = tree.nodes["1"].measurements
    assert (outcomes(tree), run.metrics, left) == ({"1": ("failed", None)}, {"score": 59}, [])
    assert "timed out" in tree.nodes["1"].reason
    assert "Partial metrics" in tree.nodes["1"].reason


@pytest.mark.real
def test_a_silent_evaluation_is_stopped_and_a_flaky_one_is_tried_again(tmp_path, tag):
    flag = tmp_path / "shared/failed-once"
    script = f"[ -e src/hang ] && sleep {tag}\n[ -e src/flaky ] && mkdir {flag} && exit 1\n{EVAL}"
    project = Project(
        tmp_path / "repo", {"eval.sh": script}, sandbox={"writable": [str(flag.parent)]}
    )
    tree = project.run(
        "touch src/hang", "touch src/flaky", task={"eval": {"stall_timeout": 3, "retries": 1}}
    )
    assert outcomes(tree) == {"1": ("failed", None), "2": ("done", 50)}
    assert "printed nothing for 3 s" in tree.nodes["1"].reason


class Crash(BaseException):
    pass


@also_real
def test_a_crash_after_any_event_with_a_torn_line_resumes_to_the_same_trunk(tmp_path):
    """Each process dies just after the first event that it adds, so every phase is resumed from."""
    project = Project(tmp_path)
    crashed_at = set()

    def crash(tree, event):
        moment = (
            event.type,
            getattr(event, "node", None)
            or getattr(getattr(event, "measurement", None), "split", 0),
        )
        if (
            event.type not in ("resumed", "noted", "stopped", "acted", "reflected")
            and moment not in crashed_at
        ):
            crashed_at.add(moment)
            raise Crash

    with pytest.raises(Crash):
        project.run("echo 5 > src/a.txt", listener=crash)
    tree, clock = None, 0
    while not tree:
        before, clock = clock, project.session().load().clock
        assert clock >= before
        with project.session().journal.open("a") as journal:
            journal.write('{"type": "mer')
        try:
            tree = project.resume(listener=crash)
        except Crash:
            continue
    assert {"started", "began", "implemented", "submitted", "recorded", "judged", "merged"} <= {
        kind for kind, _ in crashed_at
    }
    assert (outcomes(tree), tree.cycles, len(tree.merged), len(tree.measurements)) == (
        {"1": ("merged", 55)},
        1,
        1,
        4,
    )
    assert project.git("rev-parse", "research/x/trunk") == tree.trunk.commit


@pytest.mark.parametrize(
    ("how", "mode"),
    [
        # Without a sandbox, it is the real evaluator's helper that ends what a dead study left.
        pytest.param(signal.SIGKILL, "off", marks=pytest.mark.real),
        pytest.param(signal.SIGTERM, "required", marks=needs_sandbox),
        (signal.SIGTERM, "off"),
    ],
)
def test_a_killed_study_leaves_no_process_and_goes_on_from_its_edits(tmp_path, tag, how, mode):
    waits = (
        f"if [ -e src/b.txt ]; then echo 3 > src/c.txt; else echo 2 > src/b.txt; sleep {tag}; fi"
    )
    project = Project(tmp_path, ideas=["echo 1 > src/a.txt", waits], sandbox={"mode": mode})
    with project.fork("run", "--run-name", "x") as command:
        wait_until(lambda: sleepers(tag))
        with pytest.raises(UsageError, match="running in another process"):
            project.resume()
        assert project.run("echo 7 > src/a.txt", name="beside").trunk.dev == 57
        assert sleepers(tag)
        command.send_signal(how)
        code, _ = command.wait()
    assert code == (130 if how == signal.SIGTERM else -how)
    wait_until(lambda: not sleepers(tag))

    project.configure(ideas=["echo 1 > src/a.txt", waits])
    assert outcomes(project.resume()) == {"1": ("merged", 51), "2": ("merged", 56)}


def test_a_larger_budget_extends_a_finished_study_and_a_changed_evaluator_is_refused(tmp_path):
    project = Project(tmp_path)
    tree = project.run("echo 1 > src/a.txt", "echo 2 > src/b.txt", coordinator={"max_cycles": 1})
    assert (tree.stopped.reason, tree.queue) == ("max_cycles", ["2"])
    for change in (
        "task.metric.direction=minimize",
        "task.eval.test=true",
        "coordinator.merge_threshold=1",
    ):
        with pytest.raises(UsageError, match="has changed"):
            project.resume(change)
    project.write({"eval.sh": "echo score: 1"})
    with pytest.raises(UsageError, match=r"eval\.sh\) has changed"):
        project.resume()
    project.git("checkout", "eval.sh")
    subprocess.run(
        [BIN / "dvc", "exp", "remove", "x-n1"], cwd=tmp_path, check=True, capture_output=True
    )
    assert project.resume("coordinator.max_cycles=2").trunk.dev == 53
    assert project.experiments() == {"x-n1": 51, "x-n2": 53}

    journal = project.session().journal
    journal.write_text(journal.read_text().replace(f'"format":{FORMAT}', f'"format":{FORMAT + 1}'))
    code, output = project.arbor("run", "--resume")
    assert (code, "newer Arbor" in output) == (2, True)


def test_eight_wins_and_a_miss_are_not_convergence_and_the_target_ends_a_study(tmp_path):
    wins = [f"echo {n} > src/base.txt" for n in range(1, 9)]
    ideas = [*wins, "true", "echo 20 > src/base.txt", "true"]
    tree = Project(tmp_path).run(*ideas, convergence={"stop_after": 2}, budget={"target": 70})
    assert (tree.stopped.reason, len(tree.merged), tree.queue) == ("target", 9, ["11"])


def test_when_time_runs_out_the_edits_so_far_are_measured(tmp_path, tag):
    project = Project(tmp_path)
    project.run(f"echo 5 > src/a.txt; sleep {tag}", "true", coordinator={"max_cycles": 0})
    reserve = 1000 - project.session().load().clock - 4
    tree = project.resume(
        "coordinator.max_cycles=5", "budget.time=1000", f"budget.reserve={reserve}"
    )
    assert (tree.stopped.reason, outcomes(tree)) == (
        "time",
        {"1": ("merged", 55), "2": ("pending", None)},
    )


def test_an_executors_own_time_limit_keeps_its_edits(tmp_path, tag):
    tree = Project(tmp_path).run(f"echo 5 > src/a.txt; sleep {tag}", executor={"timeout": 3})
    assert (outcomes(tree), sleepers(tag)) == ({"1": ("merged", 55)}, [])


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", tmp_path]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs root, to mount a small disk")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.real
@pytest.mark.heavy
def test_a_disk_that_others_fill_stops_the_study_with_a_message_and_it_resumes(
    small_disk, tmp_path_factory
):
    signals = tmp_path_factory.mktemp("signals")
    waits = f"touch {signals}/waiting; until [ -e {signals}/full ]; do sleep 0.1; done"
    project = Project(small_disk / "repo", sandbox={"writable": [str(signals)]})
    project.configure(ideas=["echo 1 > src/a.txt", f"{waits}; echo 2 > src/b.txt"])
    ballast = small_disk / "ballast"
    with project.fork("run", "--run-name", "x") as command:
        wait_until((signals / "waiting").exists)
        with pytest.raises(OSError, match="No space"):
            ballast.write_bytes(bytes(9_000_000))
        (signals / "full").touch()
        code, output = command.wait()
    assert (code, "disk is full" in output, "Traceback" in output) == (1, True, False), output
    ballast.unlink()
    assert outcomes(project.resume()) == {"1": ("merged", 51), "2": ("merged", 53)}


@also_real
def test_clean_removes_only_what_is_asked_for(tmp_path):
    project = Project(tmp_path)
    excludes = (tmp_path / ".git/info/exclude").read_bytes()
    project.run("echo 1 > src/a.txt", name="kept")
    project.run("echo 1 > src/a.txt")
    assert project.arbor("clean", "x")[0] == 0
    assert set(project.experiments()) == {"x-n1", "kept-n1"}
    assert project.arbor("clean", "x", "--branches", "--experiments", "--stub", "--yes")[0] == 0
    refs = project.git("for-each-ref", "--format=%(refname:short)").splitlines()
    assert [ref for ref in refs if "kept" not in ref] == ["main"]
    assert len([ref for ref in refs if not ref.startswith("arbor/")]) == 4
    assert not (tmp_path / ".dvc").exists()
    assert (tmp_path / ".git/info/exclude").read_bytes() == excludes
    assert json.loads(project.arbor("show", "x", "--json")[1])["best"]["dev"] == 51


@pytest.mark.parametrize("flag", ["--scaffold", "--no-scaffold"])
def test_merge_brings_trunk_into_a_branch_that_has_moved(tmp_path, flag):
    pipeline = "# mine\nstages:\n  other:\n    cmd: 'true'  # as it was\n"
    project = Project(tmp_path, {"dvc.yaml": pipeline})
    project.run("echo 1 > src/a.txt")
    project.write({"later.md": "Later work"})
    project.git("add", "later.md")
    assert project.arbor("merge", flag)[0] == 2
    project.git("commit", "-qm", "Later work")
    assert project.arbor("merge", flag)[0] == 0
    assert (tmp_path / "src/a.txt").read_text() == "1\n"
    assert (tmp_path / "later.md").exists()
    assert project.git("status", "--porcelain") == ""
    has_scaffold = [
        (tmp_path / ".arbor-eval").exists(),
        (tmp_path / "dvc.yaml").read_text() != pipeline,
    ]
    assert has_scaffold == [flag == "--scaffold"] * 2
    head = project.git("rev-parse", "HEAD")
    assert (
        "already in this branch" in project.arbor("merge", flag)[1]
        and project.git("rev-parse", "HEAD") == head
    )
    if flag == "--no-scaffold":
        assert project.arbor("merge", "--scaffold")[0] == 0
        assert (tmp_path / ".arbor-eval/stage.py").exists()
    assert project.run("echo 2 > src/a.txt", name="next").trunk.dev == 52


def test_a_resume_adds_the_ideas_that_are_new(tmp_path):
    project = Project(tmp_path)
    project.run("true", "true")
    assert [node.hypothesis for node in project.resume("ideas=[echo,'true']").walk()] == [
        "true",
        "true",
        "echo",
    ]
