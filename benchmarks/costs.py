"""The measurements that the overhead benchmark is made of. Linux only."""

import bisect
import ctypes
import json
import os
import random
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from arbor.tree import events as ev
from benchmarks.workload import BY_MODEL, MERGE_EVERY, Researcher, value_of
from tests.support.model_server import ModelServer, Request
from tests.support.projects import BIN, Project

KILOBYTE = 10**3
MEGABYTE = 10**6

_PR_SET_CHILD_SUBREAPER = 36
_BLOCK_BYTES = 512  # the unit in which the kernel counts what is written
_ASSET_MEGABYTES = 10  # of each large file
_FILES_PER_FOLDER = 100


class Usage(NamedTuple):
    """What processes have used."""

    cpu_seconds: float
    written_mb: float


def prepare_process() -> None:
    """Let commands run as they do for a user, and count all that they use."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["DVC_NO_ANALYTICS"] = "1"
    # Adopt orphans, so that a process whose parent has gone is counted too.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)


def _wait_for_descendants() -> Usage:
    """Wait until every descendant has ended. Return what all of them have used so far."""
    with suppress(ChildProcessError):
        while True:
            os.wait()
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Usage(used.ru_utime + used.ru_stime, used.ru_oublock * _BLOCK_BYTES / MEGABYTE)


@contextmanager
def _scratch_project(**config: object) -> Iterator[Project]:
    with tempfile.TemporaryDirectory() as folder:
        yield Project(Path(folder, "repo"), **config)


def _run_arbor(project: Project, *args: str) -> None:
    """Run a command in a new process. `Project.arbor` forks this one, which hides the start-up."""
    process = project.start(*args)
    output, _ = process.communicate()
    assert process.returncode == 0, output


def _run_dvc(folder: Path, *args: str) -> None:
    subprocess.run([BIN / "dvc", *args], cwd=folder, check=True, capture_output=True)


def _resident_bytes() -> int:
    """Return the memory of all descendants. Pages that they share are counted for each."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def _fresh_bytes(requests: list[Request]) -> int:
    """Count the bytes of the requests that no earlier one began with."""
    earlier: list[bytes] = []  # sorted, so that a neighbour has the longest common prefix
    total = 0
    for request in requests:
        # Tools come before messages, as in a provider's cache.
        parts = [request.body["tools"], request.body["messages"]]
        text = json.dumps(parts, separators=(",", ":")).encode()
        position = bisect.bisect(earlier, text)
        reused = 0
        for neighbour in earlier[max(0, position - 1) : position + 1]:
            prefix = os.path.commonprefix([text, neighbour])  # noqa: RUF071 - not paths
            reused = max(reused, len(prefix))
        total += len(text) - reused
        earlier.insert(position, text)
    return total


def study(experiments: int) -> dict[str, float]:
    """Run a study with one slot. Return its costs; bytes and CPU are for one experiment."""
    with _scratch_project(**BY_MODEL) as project, ModelServer(Researcher()) as server:
        project.configure(llm=server.llm(), coordinator={"max_cycles": experiments})
        before = _wait_for_descendants()
        peak_bytes = 0
        process = project.start("run", "--run-name", "x", stdout=subprocess.DEVNULL)
        while process.poll() is None:
            peak_bytes = max(peak_bytes, _resident_bytes())
            time.sleep(0.1)
        after = _wait_for_descendants()

        tree = project.session().load()
        assert tree.cycles == experiments, tree.stopped
        assert len(tree.merged) == experiments // MERGE_EVERY, tree.stopped
        started = time.monotonic()
        _run_arbor(project, "show")
        show_seconds = time.monotonic() - started

    requests = [*server.requests, *server.reviews]
    return {
        "show_seconds": show_seconds,
        "nodes": len(tree.nodes) - 1,
        "prompt_kb": sum(len(request.raw) for request in requests) / experiments / KILOBYTE,
        "fresh_kb": _fresh_bytes(requests) / experiments / KILOBYTE,
        "cpu_seconds": (after.cpu_seconds - before.cpu_seconds) / experiments,
        "memory_mb": peak_bytes / MEGABYTE,
    }


def plain_dvc_loop(experiments: int) -> float:
    """Return the CPU seconds to add a worktree, edit, and run `dvc exp run` and `dvc exp show`."""
    stage = {
        "cmd": "sh eval.sh dev > metrics.yaml",
        "deps": ["src"],
        "metrics": [{"metrics.yaml": {"cache": False}}],
    }
    with _scratch_project() as project:
        project.write({"dvc.yaml": json.dumps({"stages": {"dev": stage}})})
        _run_dvc(project.path, "init")
        project.git("add", "-A")
        project.git("commit", "-qm", "Add DVC")

        before = _wait_for_descendants()
        for number in range(1, experiments + 1):
            worktree = project.path.with_name(str(number))
            project.git("worktree", "add", "--detach", str(worktree))
            (worktree / "src/base.txt").write_text(f"{value_of(number)}\n")
            _run_dvc(worktree, "exp", "run")
            _run_dvc(worktree, "exp", "show", "--json")
        after = _wait_for_descendants()
    return (after.cpu_seconds - before.cpu_seconds) / experiments


def cpu_in_turns(commands: dict[str, list[str]], rounds: int) -> dict[str, float]:
    """Return each command's median CPU seconds. They take turns, so all meet the same load."""
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(1 + rounds):
            for name, command in commands.items():
                before = _wait_for_descendants()
                subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
                after = _wait_for_descendants()
                seconds[name].append(after.cpu_seconds - before.cpu_seconds)
    # The first round only fills the bytecode and file caches.
    return {name: median(times[1:]) for name, times in seconds.items()}


def busy_share_of_slots(slots: int, experiments: int) -> float:
    """Return the share of their time that slots are busy, until the last node is dispatched.

    A slot is busy from a node's dispatch to its dev score. Time at the gate counts as idle.
    """
    sleeps = [round(random.Random(number).uniform(2, 20), 1) for number in range(experiments)]
    with _scratch_project(**BY_MODEL) as project, ModelServer(Researcher(sleeps)) as server:
        coordinator = {"max_cycles": experiments, "parallel": slots}
        project.configure(llm=server.llm(), coordinator=coordinator, convergence={"enabled": False})
        _run_arbor(project, "run", "--run-name", "x")
        events = project.events()

    dispatched_at = {}
    scored_at = {}
    for event in events:
        if isinstance(event, ev.Began):
            dispatched_at[event.node] = event.clock
        elif isinstance(event, ev.Recorded):
            scored_at.setdefault(event.node, event.clock)
    start = min(dispatched_at.values())
    end = max(dispatched_at.values())
    busy_seconds = sum(min(scored_at[node], end) - dispatched_at[node] for node in dispatched_at)
    return busy_seconds / (slots * (end - start))


def _size_in_megabytes(folder: Path) -> float:
    # `du` fails if a file goes while it counts, but still prints the sum.
    printed = subprocess.run(["du", "-sb", folder], capture_output=True, check=False).stdout
    return int(printed.split()[0]) / MEGABYTE


def disk_beside_data(megabytes: int, tracked_by_dvc: bool) -> float:
    """Return the most megabytes that four worktrees take, beside so much data that each reads."""
    worktrees = 4
    with _scratch_project(ignored={"data/big": ""}) as project:
        with (project.path / "data/big").open("wb") as file:
            file.writelines(os.urandom(MEGABYTE) for _ in range(megabytes))
        if tracked_by_dvc:
            _run_dvc(project.path, "init")
            _run_dvc(project.path, "add", "data/big")
            project.git("add", "-A")
            project.git("commit", "-qm", "Track the data")
        idea = "wc -c < data/big; sleep 5; echo 1 > src/$ARBOR_NODE.txt"
        project.configure(ideas=[idea] * worktrees, coordinator={"parallel": worktrees})

        before = _size_in_megabytes(project.path)
        peak = before
        process = project.start("run", "--run-name", "x", stdout=subprocess.DEVNULL)
        while process.poll() is None:
            peak = max(peak, _size_in_megabytes(project.path))
            time.sleep(0.2)
        bytes_read = [node.report for node in project.session().load().merged]
        assert bytes_read == [str(megabytes * MEGABYTE)] * worktrees
    return peak - before


def losing_experiment(
    experiments: int, files: int = 0, megabytes: int = 0, lfs: bool = False
) -> dict[str, float]:
    """Return what one more losing experiment costs, in a repository that tracks so much besides.

    A short study is subtracted from one with `experiments` more, which leaves the start-up out.
    """
    short_length = 2
    with _scratch_project(convergence={"enabled": False}) as project:
        _commit_assets(project, files, megabytes, lfs)
        short = _losing_study(project, short_length)
        long = _losing_study(project, short_length + experiments)
    return {
        "cpu_seconds": (long.cpu_seconds - short.cpu_seconds) / experiments,
        "written_mb": (long.written_mb - short.written_mb) / experiments,
    }


def _commit_assets(project: Project, files: int, megabytes: int, lfs: bool) -> None:
    """Commit so many small files, and so many megabytes in large ones."""
    if lfs:
        project.git("lfs", "install", "--local")
        project.git("lfs", "track", "*.bin")
    for number in range(files):
        project.write({f"assets/{number // _FILES_PER_FOLDER}/{number}.txt": f"{number}\n" * 50})
    for number in range(megabytes // _ASSET_MEGABYTES):
        (project.path / f"{number}.bin").write_bytes(os.urandom(_ASSET_MEGABYTES * MEGABYTE))
    project.git("add", "-A")
    project.git("-c", "gc.autoDetach=false", "commit", "--allow-empty", "-qm", "Add the assets")


def _losing_study(project: Project, experiments: int) -> Usage:
    ideas = [f"echo -{number + 1} > src/a.txt" for number in range(experiments)]
    project.configure(ideas=ideas, coordinator={"max_cycles": experiments})
    before = _wait_for_descendants()
    _run_arbor(project, "run", "--run-name", f"of-{experiments}")
    after = _wait_for_descendants()
    return Usage(after.cpu_seconds - before.cpu_seconds, after.written_mb - before.written_mb)
