"""Studies on a real, one-machine Slurm."""

import subprocess
import threading
import time

import pytest

from arbor.errors import UsageError
from arbor.tree import events as ev
from tests.support.model_server import ModelServer, call, in_turn
from tests.support.projects import EVAL, Project, needs_sandbox, outcomes, wait_until
from tests.support.slurm import cluster, needs_slurm

pytestmark = [needs_slurm, needs_sandbox, pytest.mark.heavy]

# A node with src/wait runs until the test lets it go.
WAITING = """while [ -e src/wait ] && [ ! -e signals/go ]; do echo waiting; sleep 0.2; done
echo job $SLURM_JOB_ID
"""


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    with cluster(tmp_path_factory.mktemp("slurm")) as env:
        yield env


@pytest.fixture
def project(tmp_path, variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    # The signals' folder is writable, so that a signal is no new input.
    settings = {"task": {"eval": {"test": None}}, "sandbox": {"writable": ["signals"]}}
    files = {"eval.sh": WAITING + EVAL}
    yield Project(
        tmp_path / "repo", files, {"signals/none": ""}, compute={"kind": "slurm"}, **settings
    )
    slurm("scancel", "--me")


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()


def submitted(project):
    events = project.events()
    return [event for event in events if isinstance(event, ev.Submitted) and event.node == "1"]


def waiting_job(project, nth):
    wait_until(lambda: len(submitted(project)) == nth)
    job = submitted(project)[-1]
    log = project.session().run_files.folder(job.key) / "eval.log"
    wait_until(lambda: log.exists() and "waiting" in log.read_text())
    return job.handle, log


def test_a_study_survives_a_cancelled_job_and_a_killed_coordinator(project, monkeypatch):
    monkeypatch.setenv("DATA_TOKEN", "tok-0123456789")
    # As a site may set them for everyone. sbatch prefers them to the lines of a job's script.
    monkeypatch.setenv("SBATCH_EXPORT", "NONE")
    monkeypatch.setenv("SBATCH_JOB_NAME", "other")
    project.configure(ideas=["echo 5 > src/a.txt; touch src/wait"], task={"env": ["DATA_TOKEN"]})
    with project.start("run", "--run-name", "x") as process:
        slurm("scancel", waiting_job(project, 1)[0])
        handle, log = waiting_job(project, 2)
        process.kill()
    time.sleep(1)
    assert slurm("squeue", "--noheader", "--format=%i") == [handle]
    project.write({"signals/go": ""})
    assert outcomes(project.resume()) == {"1": ("merged", 55)}
    assert len(submitted(project)) == 2 and f"job {handle}" in log.read_text()
    stored = [path for path in project.session().path.rglob("*") if path.is_file()]
    assert not [path for path in stored if b"tok-0123456789" in path.read_bytes()]


def test_a_cancelled_job_goes_on_from_its_checkpoints(project):
    count = 'echo start >> "$ARBOR_CHECKPOINTS/starts"; wc -l < "$ARBOR_CHECKPOINTS/starts"'
    project.write({"eval.sh": f"({count}) > src/starts.dev\n{WAITING}{EVAL}"})
    project.git("commit", "-qam", "Count the starts")
    project.configure(ideas=["touch src/wait"])
    with project.start("run", "--run-name", "x") as process:
        slurm("scancel", waiting_job(project, 1)[0])
        waiting_job(project, 2)
        project.write({"signals/go": ""})
        process.communicate()
    tree = project.session().load()
    assert (tree.root.dev, tree.nodes["1"].dev) == (51, 52)


def test_abort_cancels_the_jobs(project):
    project.configure(ideas=["touch src/wait"])
    with project.start("run", "--run-name", "x") as process:
        waiting_job(project, 1)
        project.arbor("send", "/abort")
        process.communicate()
    assert project.session().load().stopped.reason == "aborted"
    wait_until(lambda: not slurm("squeue", "--noheader"), 20)


def close_the_queue_for_a_while(tree, event):
    if isinstance(event, ev.Began):
        slurm("scontrol", "update", "PartitionName=all", "State=DOWN")
    if isinstance(event, ev.Acted) and "bash" in event.text:
        threading.Timer(12, slurm, ["scontrol", "update", "PartitionName=all", "State=UP"]).start()


def test_a_long_command_is_a_sandboxed_job_and_its_wait_in_the_queue_is_free(project):
    long = 'echo 5 > src/a.txt; echo "job $SLURM_JOB_ID"; cat arbor.yaml; touch /etc/outside'
    script = in_turn(call("bash", command=long, timeout=601), call("finish", report="Done."))
    with ModelServer(script) as server:
        executor = {"kind": "llm", "command": None, "timeout": 12}
        tree = project.run(
            "Add five", executor=executor, llm=server.llm(), listener=close_the_queue_for_a_while
        )
    assert outcomes(tree) == {"1": ("merged", 55)} and tree.nodes["1"].report == "Done."
    first, *rest = server.requests[-1].last.splitlines()
    assert first.removeprefix("job ").isdigit()
    assert "No such file" in rest[0]
    assert "Read-only" in rest[1]


def test_a_long_command_masks_the_files_of_the_machine_that_runs_it(project, tmp_path, home):
    only_here = home / "docker.sock"
    only_here.touch()
    only_there = home / "token"

    def move_while_it_is_queued(tree, event):
        close_the_queue_for_a_while(tree, event)
        if isinstance(event, ev.Acted) and "bash" in event.text:
            threading.Timer(
                5, lambda: (only_here.unlink(), only_there.write_text("SECRET"))
            ).start()

    script = in_turn(
        call("bash", command=f"cat {only_there}; ls {home}", timeout=601),
        call("finish", report="Done."),
    )
    sandbox = {"deny": [str(only_here), str(only_there)], "readable": [str(home)]}
    with ModelServer(script) as server:
        executor = {"kind": "llm", "command": None}
        project.run(
            "Look",
            executor=executor,
            llm=server.llm(),
            sandbox=sandbox,
            listener=move_while_it_is_queued,
        )
    assert server.requests[-1].last == "token\n[exit code 0]"


def test_an_option_that_slurm_refuses_is_named_before_anything_is_spent(project):
    with pytest.raises(UsageError, match=r"(?s)Check compute.sbatch.*partition"):
        project.run("true", compute={"sbatch": {"partition": "nowhere"}})


def test_a_resumed_executor_finds_its_long_job_again(project):
    long = (
        "echo started >> src/log; until [ -e signals/go ]; do sleep 0.2; done; "
        "echo 5 > src/a.txt; echo trained"
    )

    def script(request):
        if request.results and "trained" in request.results[-1]:
            return call("finish", report="Done.")
        return call("bash", command=long, timeout=601)

    def let_it_end(tree, event):
        if isinstance(event, ev.Acted):
            project.write({"signals/go": ""})

    with ModelServer(script) as server:
        project.configure(
            ideas=["Train"], executor={"kind": "llm", "command": None}, llm=server.llm()
        )
        with project.start("run", "--run-name", "x") as process:
            wait_until(lambda: list(project.session().path.glob("work/nodes/1/*/src/log")))
            process.kill()
        assert outcomes(project.resume(listener=let_it_end)) == {"1": ("merged", 55)}
    assert project.on_trunk("src/log") == "started"
