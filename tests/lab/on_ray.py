"""Tests that `test_ray.py` runs on the head of its cluster, where a lab can be opened."""

import asyncio
import os
import shlex
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from arbor.curves import stored
from arbor.errors import UsageError
from arbor.lab.evaluation.evaluator import JobTracker, Request
from arbor.tree import Sharing
from tests.conformance.test_seams import commit, evaluate, log_of, open_lab
from tests.support import ray
from tests.support.projects import BIN, Project

ADDRESS = os.environ["ARBOR_TEST_RAY_ADDRESS"]
WHERE = 'echo "on $(hostname) with GPU $CUDA_VISIBLE_DEVICES"\n'

# It tries the doors of the test's own cluster, and prints those that open.
DOORS = f"""import glob, os, socket, sys
def say(*words):
    print("OPEN", *words)
for host, port in [("{ray.HEAD}", 6379), ("::ffff:{ray.HEAD}", 6379), *eval(sys.argv[1])]:
    try:
        socket.create_connection((host, port), 5).close()
        say(host, port)
    except ConnectionRefusedError:
        pass
for name in os.environ:
    if name.startswith("RAY_"):
        say(name)
stored = ["data/*", "git/objects/*/*", "studies/*/*/*/held.txt"]
stored = [store + name for store in ("home/.arbor/worker/", "large/") for name in stored]
for pattern in ["home/.ray/*", "ray/session_2*/*/*", *stored]:
    for path in glob.glob("{ray.DISK}/" + pattern):
        try:
            if open(path, "rb").read(1):  # bubblewrap covers a file with an empty one
                say(path)
        except OSError:
            pass
print("tried all")
"""


@pytest.fixture
def lab_of(tmp_path):
    with ExitStack() as stack:

        def open_on_ray(files=None, ignored=None, on=None, **config):
            compute = {"kind": "ray", "address": ADDRESS, "resources": {on: 1} if on else {}}
            project = Project(tmp_path / "project", files, ignored, compute=compute, **config)
            return stack.enter_context(closing(open_lab(project)))

        yield open_on_ray


async def in_worktree(lab, *commands):
    """Run commands in one worktree: on the cluster, or else here if they start with `here`."""
    worktree = lab.worktrees.get("1", has_toolbox=True)
    await worktree.open("test", lab.project.base, lab.project.base)
    answers = []
    for command in commands:
        on_queued = None if command.startswith("here ") else lambda seconds: None
        text = command.removeprefix("here ")
        answers.append(await worktree.run(text, timeout=200, on_queued=on_queued))
    return worktree, answers


@pytest.mark.parametrize(
    ("backend", "worker"), [("bubblewrap", "one"), ("bubblewrap", "two"), ("landlock", "two")]
)
def test_no_command_reaches_ray_its_token_or_the_store(lab_of, backend, worker, monkeypatch):
    import ray as real_ray

    monkeypatch.setenv("RAY_ADDRESS", ADDRESS)
    lab = lab_of(
        {"doors.py": DOORS},
        {"held.txt": "the held-out answers"},
        on=worker,
        task={"hidden": ["held.txt"]},
        sandbox={"backend": backend},
    )
    raylets = [(node["NodeManagerAddress"], node["NodeManagerPort"]) for node in real_ray.nodes()]
    tries = shlex.join([sys.executable, "-S", "doors.py", repr(raylets)])
    unsealed = subprocess.check_output(tries, shell=True, cwd=lab.project.repo, text=True)
    assert unsealed.count("OPEN 10.77.0.") == 1 + len(raylets)
    assert "auth_token" in unsealed and "/logs/" in unsealed and "RAY_ADDRESS" in unsealed

    run = evaluate(lab, commit(lab, {"eval.sh": f"{tries}; cat held.txt; echo score: 1"}))
    _, answers = asyncio.run(in_worktree(lab, tries, f"here {tries}"))
    for printed in [log_of(lab, run), *(output for _, output in answers)]:
        assert "tried all" in printed
        assert "OPEN" not in printed and "held-out answers" not in printed

    reading = commit(lab, {"eval.sh": "cat held.txt; echo; echo score: 1"})
    assert "the held-out answers" in log_of(lab, evaluate(lab, reading, "test", split="test"))


def test_a_long_command_works_on_a_worker_with_the_edits_so_far_and_its_changes_come_back(lab_of):
    lab = lab_of(
        {"gone.txt": "old\n"},
        {"data.txt": "5\n"},
        on="two",
        task={"setup": "mkdir -p env && touch env/pyvenv.cfg && hostname > env/built-on"},
    )
    edit = 'here echo 7 > src/base.txt; echo 1 > "$TMPDIR/a"; echo 2 > "$ARBOR_TOOLBOX/b"'
    train = f"""cd {lab.project.repo}
        cat src/base.txt data.txt "$TMPDIR/a" "$ARBOR_TOOLBOX/b" env/built-on > made.txt
        chmod +x made.txt; rm gone.txt; ln -s /etc/passwd link; echo 3 > "$TMPDIR/a"
        {WHERE} exit 4"""
    worktree, answers = asyncio.run(in_worktree(lab, edit, train, 'here cat "$TMPDIR/a"'))

    assert answers[1][0] == 4 and answers[1][1].startswith("on two with GPU ")
    assert (worktree.root / "made.txt").read_text().split() == ["7", "5", "1", "2", "two"]
    assert os.access(worktree.root / "made.txt", os.X_OK)
    assert (worktree.root / "link").readlink() == Path("/etc/passwd")
    assert not (worktree.root / "gone.txt").exists() and not (worktree.root / "env").exists()
    assert answers[2] == (0, "3\n")


async def side_by_side(lab, code, count):
    await lab.evaluator.survey(Sharing())
    requests = [Request(key=f"r{seed}", code=code, split="dev", seed=seed) for seed in range(count)]
    await asyncio.gather(*(lab.evaluator.run(request, JobTracker()) for request in requests))
    return [log_of(lab, request).splitlines()[0] for request in requests]


def test_jobs_that_run_at_once_have_gpus_of_their_own(lab_of):
    lab = lab_of(coordinator={"parallel": 4}, task={"eval": {"timeout": 600}})
    code = commit(lab, {"eval.sh": f"{WHERE} sleep 600"})

    async def look_and_cancel():
        running = asyncio.create_task(side_by_side(lab, code, 4))
        logs = [lab.run_files.folder(f"r{seed}") / "eval.log" for seed in range(4)]
        while not running.done() and not all(log.exists() and log.read_text() for log in logs):
            await asyncio.sleep(0.2)
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
        return sorted(log.read_text().strip() for log in logs)

    expected = [f"on {name} with GPU {gpu}" for name in ("one", "two") for gpu in (0, 1)]
    assert asyncio.run(look_and_cancel()) == expected
    # The cancelled jobs have given their GPUs back.
    assert evaluate(lab, commit(lab, {"src/base.txt": "1"})).score == 51


def test_a_score_that_proves_to_be_a_time_is_from_then_on_taken_on_one_machine(lab_of):
    lab = lab_of(
        coordinator={"parallel": 4}, task={"metric": {"name": "time", "direction": "minimize"}}
    )
    code = commit(lab, {"eval.sh": f"{WHERE} echo 'time: 12.5 ms'"})
    before = asyncio.run(lab.evaluator.survey(Sharing()))
    first = evaluate(lab, code)
    assert first.timing
    assert asyncio.run(lab.evaluator.survey(Sharing())) != before
    lines = [log_of(lab, first), *asyncio.run(side_by_side(lab, code, 4))]
    assert len({line.split()[1] for line in lines}) == 1


def test_changed_data_reaches_the_worker_and_so_do_only_the_named_variables(lab_of, monkeypatch):
    monkeypatch.setenv("DATA_TOKEN", "k3y4test9x7q2w8e5r1t")
    monkeypatch.setenv("UNNAMED", "from home")
    lab = lab_of(ignored={"data/a": "1\n", "data/b": "2\n"}, on="one", task={"env": ["DATA_TOKEN"]})
    script = 'echo "[$DATA_TOKEN] [$UNNAMED]"; echo "score: $(cat data/* | tr -d "\\n")"'
    code = commit(lab, {"eval.sh": script})
    first = evaluate(lab, code)
    assert first.score == 12
    token, unnamed = log_of(lab, first).splitlines()[0].split("] [")
    assert len(token) > 1 and "k3y4" not in token and unnamed == "]"

    (lab.project.repo / "data/a").write_text("3\n")
    (lab.project.repo / "data/b").unlink()
    assert evaluate(lab, code, "again").score == 3


def test_a_worker_that_lacks_an_input_outside_the_repository_gets_no_job(lab_of):
    outside = ray.DISK / "outside/test.txt"
    outside.parent.mkdir(exist_ok=True)
    outside.write_text("only the head has this\n")
    lab = lab_of(on="one", task={"hidden": [str(outside)]})
    with pytest.raises(UsageError, match=f"one .*{outside} is missing there"):
        evaluate(lab, commit(lab, {"src/base.txt": "1"}))


def test_a_stage_of_the_users_pipeline_runs_and_its_outputs_come_home(tmp_path):
    stages = """stages:
      train: {cmd: mkdir -p model && cat data.txt src/base.txt > model/w, deps: [data.txt, src],
              outs: [model]}
      score: {cmd: 'echo "{\\"score\\": $(tail -1 model/w)}" > m.json', deps: [model],
              metrics: [{m.json: {cache: false}}]}"""
    project = Project(tmp_path, {"dvc.yaml": stages, ".gitignore": "/arbor.yaml\n/model\n"})
    project.write({"data.txt": "5\n"})
    for arguments in (["init", "-q"], ["add", "-q", "data.txt"]):
        subprocess.run([BIN / "dvc", *arguments], cwd=project.path, check=True)
    project.git("add", "-A")
    project.git("commit", "-qm", "Add DVC")
    project.git("tag", "-am", "A release", "v1")
    project.configure(
        compute={"kind": "ray", "address": ADDRESS},
        task={"eval": {"dev": {"stage": "score"}, "test": None}},
    )
    with closing(open_lab(project)) as lab:
        code = commit(lab, {"src/base.txt": "4\n"})
        run = evaluate(lab, code, keeps_outputs=True)
        assert (run.score, run.kept) == (4, ["model"]), run.error
        project.git("checkout", "-q", lab.commits.with_result(code, run, "Scored"))
    subprocess.run([BIN / "dvc", "checkout", "-q", "train"], cwd=project.path, check=True)
    assert (project.path / "model/w").read_text() == "5\n4\n"


LOGGING = """printf 'step,loss\\n1,0.9\\n2,0.5\\n' > log.csv
run=${MLFLOW_TRACKING_URI#file://}/0/0123456789abcdef0123456789abcdef
mkdir -p $run/metrics && touch $run/meta.yaml
printf '1 0.25 1\\n2 0.75 2\\n' > $run/metrics/recall
echo "score: 1"
"""


def test_kept_files_curves_and_what_a_run_logs_by_itself_come_home(lab_of):
    lab = lab_of({"eval.sh": LOGGING}, on="one", task={"eval": {"keep": ["log.csv"]}})
    run = evaluate(lab, commit(lab, {"src/base.txt": "1"}), keeps_outputs=True)
    assert run.kept == ["log.csv"]
    [cached] = lab.project.pipeline.cache.glob("files/md5/*/*")
    assert cached.read_text().startswith("step,loss")
    drawn = lab.run_files.read(run, stored.FILE)
    assert b"loss" in drawn and b"recall" in drawn


def test_a_training_serves_the_next_split_on_its_worker_unless_the_run_is_throwaway(lab_of):
    training = {"train": "echo training; touch model", "dev": "ls model; echo score: 1"}
    lab = lab_of(on="one", task={"eval": training})
    code = commit(lab, {"src/base.txt": "1"})
    runs = [
        evaluate(lab, code, "throwaway", is_throwaway=True),
        evaluate(lab, code, "dev"),
        evaluate(lab, code, "test", split="test"),
    ]
    assert ["training\n" in log_of(lab, run) for run in runs] == [True, True, False]
