"""Studies on a real Ray cluster: a head and two workers that share no folder.

The tests share the cluster, and the last ones take machines from it.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from arbor.tree import events as ev
from tests.support import ray
from tests.support.projects import EVAL, Project, outcomes, wait_until

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.timeout(1200),
    pytest.mark.skipif(not ray.IS_POSSIBLE, reason=ray.NEEDS),
]

WORKER = ["--num-cpus=2", "--num-gpus=2"]  # Ray takes the GPUs on trust
MEGABYTES = int(os.environ.get("ARBOR_TEST_RAY_MEGABYTES", "40"))
# A commit with src/wait stays in its dev run on a worker, until the test lets it go on.
WAITING = f"""step=$ARBOR_CHECKPOINTS/step
echo "on $(hostname) from $(cat "$step" 2> /dev/null || echo scratch)"
case $(hostname) in one | two | bare) may_wait=$1 ;; esac
if [ -e src/wait ] && [ "$may_wait" = dev ] && [ ! -e "$step" ]; then
  sleep 1; echo checkpoint > "$step"; sleep "$(cat src/wait)" || true
fi
{EVAL}"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ray.cluster(tmp_path_factory.mktemp("ray"), *WORKER) as running:
        # One worker has moved its store out of its home folder.
        disk = running.workers[1].disk
        (disk / "home/.arbor").mkdir()
        (disk / "home/.arbor/worker").symlink_to(ray.DISK / "large")
        yield running


def on_head(cluster, name, *arguments, **options):
    """Return a project on the head's disk, whose studies use the cluster."""
    return Project(cluster.head.disk / name, *arguments, compute={"kind": "ray"}, **options)


def start(cluster, project, *arguments):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return cluster.head.start("arbor", *arguments, cwd=ray.DISK / project.path.name, **streams)


def finish(process, exit_code=0):
    printed, _ = process.communicate()
    assert process.returncode == exit_code, printed
    return printed


def sleeper(cluster, study, seconds):
    """Wait until an evaluation sleeps for so long. Return its machine and its process."""

    def found():
        assert study.poll() is None, study.communicate()[0]
        workers = [worker for worker in cluster.workers if worker.is_up]
        return [(one, process) for one in workers for process in one.processes("sleep", seconds)]

    wait_until(found, 600)
    [only] = found()
    return only


def log_of(project, run):
    return (project.session().run_files.folder(run.key) / "eval.log").read_text()


def run_on_head(cluster, address, *arguments):
    variables = [f"ARBOR_TEST_RAY_ADDRESS={address}"]
    variables.append(f"RAY_AUTH_TOKEN_PATH={ray.DISK}/home/.ray/auth_token")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    cluster.head.run("env", *variables, *command, *arguments, cwd=Path(__file__).parents[2])


def test_the_cluster_passes_the_evaluators_conformance_suite(cluster):
    run_on_head(cluster, ray.ADDRESS, "tests/conformance/test_seams.py", "-k", "on_ray")


def test_a_lab_on_the_cluster_seals_places_and_sends_as_it_should(cluster):
    run_on_head(cluster, ray.ADDRESS, "tests/lab/on_ray.py")


def test_a_machine_outside_the_cluster_can_use_it_and_its_own_files_stay_closed(cluster):
    laptop = cluster.add_machine("laptop")
    compute = {"kind": "ray", "address": ray.CLIENT_ADDRESS}
    files = {"eval.sh": f"{WAITING}cat {ray.DISK}/project/held.txt || true"}
    project = Project(laptop.disk / "project", files, compute=compute)
    for worker in cluster.workers:  # as if they had mounted the laptop's disk
        (worker.disk / "project").mkdir()
        (worker.disk / "project/held.txt").write_text("the original answers")
    project.configure(ideas=["echo 1 > src/a.txt"])
    laptop.run("arbor", "run", "--run-name", "x", cwd=ray.DISK / "project")
    [node] = project.session().load().merged
    log = log_of(project, node.runs("dev")[0])
    assert log.split()[1] in ("one", "two") and "the original answers" not in log
    laptop.kill()


def test_a_study_lives_through_a_killed_coordinator_and_a_killed_worker(cluster, tmp_path):
    ideas = [
        "echo 1 > src/a.txt; mkdir -p model; echo weights > model/w",
        "echo -4 > src/b.txt; echo 601 > src/wait",
        "echo 3 > src/c.txt; echo 9 > src/c.dev; echo 602 > src/wait",
    ]
    files = {"eval.sh": f"wc -c < data.bin\n{WAITING}"}
    settings = {"task": {"artifacts": ["model"]}, "ignored": {"data.bin": ""}}
    local = Project(tmp_path, files, **settings)
    expected = local.run(*ideas)

    project = on_head(cluster, "study", files, **settings)
    project.configure(ideas=ideas)
    with (project.path / "data.bin").open("wb") as data:
        data.writelines(os.urandom(1_000_000) for _ in range(MEGABYTES))
    received = [worker.bytes_received() for worker in cluster.workers]

    study = start(cluster, project, "run", "--run-name", "x")
    _, sleep = sleeper(cluster, study, "601")
    psutil.Process(study.pid).children()[0].kill()
    study.communicate()
    sleep.kill()  # so the job ends while nobody waits for it

    study = start(cluster, project, "run", "--run-name", "x", "--resume")
    lost, _ = sleeper(cluster, study, "602")
    wait_until(lambda: list(project.session().path.glob("work/evals/3-*.saved/saved.json")))
    [other] = [worker for worker in cluster.workers if worker is not lost]
    received_by_lost = lost.bytes_received()
    lost.kill()
    printed = finish(study)

    tree = project.session().load()
    assert outcomes(tree) == outcomes(expected), printed
    assert [node.id for node in tree.merged] == ["1", "3"]
    trunk = ("rev-parse", "research/x/trunk^{tree}")
    assert project.git(*trunk) == local.git(*trunk)

    # Node 2's job was taken up. Started again, it would have slept or found its checkpoint.
    [taken_up] = tree.nodes["2"].runs("dev")
    assert "from scratch" in log_of(project, taken_up)
    retried = tree.nodes["3"].runs("dev")[0]
    assert f"{MEGABYTES}000000\non {other.name} from checkpoint" in log_of(project, retried)

    after = [received_by_lost if one is lost else other.bytes_received() for one in cluster.workers]
    for bytes_before, bytes_after in zip(received, after, strict=True):
        assert 1 <= (bytes_after - bytes_before) / (MEGABYTES * 1_000_000) < 1.5
    print("Bytes received:", [new - old for old, new in zip(received, after, strict=True)])


def test_a_worker_that_cannot_seal_gets_nothing_and_timings_stay_on_one_machine(cluster):
    [first] = [worker for worker in cluster.workers if worker.is_up]
    bare = cluster.add_machine("bare")
    (bare.disk / "bin").mkdir()
    (bare.disk / "bin/bwrap").write_text("#!/bin/sh\necho not allowed >&2\nexit 1\n")
    (bare.disk / "bin/bwrap").chmod(0o755)
    bare.variables["PATH"] = f"{ray.DISK}/bin:{ray.BIN}:{os.environ['PATH']}"
    cluster.join([bare], *WORKER)

    project = on_head(cluster, "timed", {"eval.sh": WAITING}, {"held.txt": "answers"})
    project.configure(task={"hidden": ["held.txt"], "metric": {"timing": True}})
    only_bubblewrap = "sandbox.backend=bubblewrap"
    report = finish(start(cluster, project, "doctor", only_bubblewrap))
    assert f"room for 2 jobs of 1 CPU, 1 GPU, on {first.name} " in report
    assert f"bare ({bare.address}) gets no jobs: it has no sandbox" in report
    only_bare = "+compute.resources.bare=1"
    refusal = finish(start(cluster, project, "run", only_bubblewrap, only_bare), exit_code=2)
    assert "No worker of the Ray cluster can take a job" in refusal
    assert not (bare.disk / "home/.arbor").exists()

    # With Landlock it can. When the machine of the timings goes, all are taken again on the other.
    project.configure(ideas=["echo 1 > src/a.txt; echo 603 > src/wait"])
    study = start(cluster, project, "run", "--run-name", "x")
    lost, _ = sleeper(cluster, study, "603")
    lost.kill()
    [other] = [worker for worker in cluster.workers if worker.is_up]
    while study.poll() is None:
        for sleep in other.processes("sleep", "603"):
            sleep.kill()
        time.sleep(0.5)
    finish(study)

    tree = project.session().load()
    assert [node.id for node in tree.merged] == ["1"]
    compared = [*tree.root.runs("test"), *tree.nodes["1"].runs("test")]
    assert {log_of(project, run).split()[1] for run in compared} == {other.name}
    changes = [event.changed for event in project.events() if isinstance(event, ev.Surveyed)]
    assert ["the machine that takes the timings"] in changes
