"""What Arbor itself costs an experiment: prompt bytes, CPU, memory and idle slots. Linux only.

python -m benchmarks.overhead
"""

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

import psutil

from arbor.tree import events as ev
from benchmarks.figures import MACHINE, publish, table
from benchmarks.workload import BY_MODEL, researcher, value
from tests.support.model_server import ModelServer, Request
from tests.support.projects import BIN, Project

_ADOPT_ORPHANS = (
    36  # PR_SET_CHILD_SUBREAPER: the CPU of a process whose parent has gone is counted too
)


@contextmanager
def scratch_project(**config: object) -> Iterator[Project]:
    with tempfile.TemporaryDirectory() as folder:
        yield Project(Path(folder, "repo"), **config)


def childrens_cpu() -> float:
    with suppress(ChildProcessError):
        while True:
            os.wait()
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def resident_bytes() -> int:
    """Pages that processes share are counted for each."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def fresh_bytes(requests: list[Request]) -> int:
    """What no earlier request began with. Tools come before messages, as in a provider's cache."""
    seen: list[bytes] = []
    total = 0
    for request in requests:
        text = json.dumps(
            [request.body["tools"], request.body["messages"]], separators=(",", ":")
        ).encode()
        place = bisect.bisect(seen, text)
        nearest = seen[max(0, place - 1) : place + 1]
        shared = [len(os.path.commonprefix([text, other])) for other in nearest]  # noqa: RUF071 - not paths
        total += len(text) - max(shared, default=0)
        seen.insert(place, text)
    return total


def study(experiments: int) -> dict[str, float]:
    with scratch_project(**BY_MODEL) as project, ModelServer(researcher()) as server:
        project.configure(llm=server.llm(), coordinator={"max_cycles": experiments})
        before, memory = childrens_cpu(), 0
        process = project.start("run", "--run-name", "x", stdout=subprocess.DEVNULL)
        while process.poll() is None:
            memory = max(memory, resident_bytes())
            time.sleep(0.1)
        cpu, tree = childrens_cpu() - before, project.session().load()
        assert (tree.cycles, len(tree.merged)) == (experiments, experiments // 3), tree.stopped
        began = time.monotonic()
        assert project.arbor("show")[0] == 0
        return {
            "show_seconds": time.monotonic() - began,
            "nodes": len(tree.nodes) - 1,
            "prompt_kb": sum(len(request.raw) for request in [*server.requests, *server.reviews])
            / experiments
            / 1e3,
            "fresh_kb": fresh_bytes([*server.requests, *server.reviews]) / experiments / 1e3,
            "cpu_seconds": cpu / experiments,
            "memory_mb": memory / 1e6,
        }


def obvious_loop(experiments: int) -> float:
    """CPU seconds an experiment: add a worktree, edit, `dvc exp run`, `dvc exp show --json`."""
    command = "sh eval.sh dev > metrics.yaml"
    stage = {"cmd": command, "deps": ["src"], "metrics": [{"metrics.yaml": {"cache": False}}]}
    with scratch_project() as project:
        project.write({"dvc.yaml": json.dumps({"stages": {"dev": stage}})})

        def dvc(*args: str, cwd: Path) -> None:
            subprocess.run([BIN / "dvc", *args], cwd=cwd, check=True, capture_output=True)

        dvc("init", cwd=project.path)
        project.git("add", "-A")
        project.git("commit", "-qm", "Add DVC")
        before = childrens_cpu()
        for number in range(1, experiments + 1):
            project.git(
                "worktree", "add", "--detach", str(worktree := project.path.with_name(str(number)))
            )
            (worktree / "src/base.txt").write_text(f"{value(number)}\n")
            dvc("exp", "run", cwd=worktree)
            dvc("exp", "show", "--json", cwd=worktree)
        return (childrens_cpu() - before) / experiments


def busy_slots(slots: int = 4, experiments: int = 40) -> dict[str, float]:
    """A slot is busy from a node's dispatch to its dev score. Time at the gate counts as idle."""
    sleep = [round(random.Random(number).uniform(2, 20), 1) for number in range(experiments)]
    with scratch_project(**BY_MODEL) as project, ModelServer(researcher(sleep)) as server:
        coordinator = {"max_cycles": experiments, "parallel": slots}
        project.configure(llm=server.llm(), coordinator=coordinator, convergence={"enabled": False})
        assert project.arbor("run", "--run-name", "x")[0] == 0
        events = project.events()
    began = {event.node: event.clock for event in events if isinstance(event, ev.Began)}
    scored = {
        event.node: event.clock for event in reversed(events) if isinstance(event, ev.Recorded)
    }
    first, last = min(began.values()), max(began.values())
    return {
        "busy": sum(min(scored[node], last) - began[node] for node in began)
        / (slots * (last - first))
    }


def disk_beside_data(tracked_by_dvc: bool) -> float:
    """The most megabytes that a study of four worktrees takes, beside 1,000 MB of data that each reads."""
    with scratch_project(ignored={"data/big": ""}) as project:
        with (project.path / "data/big").open("wb") as file:
            file.writelines(os.urandom(10**6) for _ in range(1000))
        if tracked_by_dvc:
            for command in (["init"], ["add", "data/big"]):
                subprocess.run(
                    [BIN / "dvc", *command], cwd=project.path, check=True, capture_output=True
                )
            project.git("add", "-A")
            project.git("commit", "-qm", "Track the data")

        def megabytes() -> float:
            return (
                int(
                    subprocess.run(["du", "-sb", project.path], capture_output=True).stdout.split()[
                        0
                    ]
                )
                / 1e6
            )

        project.configure(ideas=["wc -c < data/big; sleep 5; echo 1 > src/$ARBOR_NODE.txt"] * 4)
        before = most = megabytes()
        process = project.start(
            "run", "--run-name", "x", "coordinator.parallel=4", stdout=subprocess.DEVNULL
        )
        while process.poll() is None:
            most = max(most, megabytes())
            time.sleep(0.2)
        assert [node.report for node in project.session().load().merged] == ["1000000000"] * 4
        return most - before


def losing_experiment(files: int = 0, megabytes: int = 0, lfs: bool = False) -> dict[str, float]:
    """What one more costs in a repository that tracks so much besides: a study of 22 less one of 2, by 20."""
    with scratch_project(convergence={"enabled": False}) as project:
        if lfs:
            project.git("lfs", "install", "--local")
            project.git("lfs", "track", "*.bin")
        project.write(
            {f"assets/{number // 100}/{number}.txt": f"{number}\n" * 50 for number in range(files)}
        )
        for number in range(megabytes // 10):
            (project.path / f"{number}.bin").write_bytes(os.urandom(10**7))
        project.git("add", "-A")
        project.git("-c", "gc.autoDetach=false", "commit", "--allow-empty", "-qm", "Add the assets")
        totals = []
        for experiments in (0, 2, 22):
            if experiments:
                ideas = [f"echo -{number + 1} > src/a.txt" for number in range(experiments)]
                project.configure(ideas=ideas, coordinator={"max_cycles": experiments})
                assert (
                    project.start(
                        "run", "--run-name", f"of-{experiments}", stdout=subprocess.DEVNULL
                    ).wait()
                    == 0
                )
            totals.append(
                (
                    childrens_cpu(),
                    resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock * 512 / 1e6,
                )
            )
    cpu, written = (
        (last - 2 * middle + first) / 20 for first, middle, last in zip(*totals, strict=True)
    )
    return {"cpu_seconds": cpu, "written_mb": written}


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["DVC_NO_ANALYTICS"] = "1"
    ctypes.CDLL(None).prctl(_ADOPT_ORPHANS, 1)
    study(3)  # fills the bytecode and file caches
    small, obvious, large, slots = study(50), obvious_loop(50), study(500), busy_slots()
    disk = {"ignored": disk_beside_data(False), "dvc": disk_beside_data(True)}
    tiny = losing_experiment()
    sizes = {
        "20,000 tracked files": losing_experiment(files=20_000),
        "300 MB in git": losing_experiment(megabytes=300),
        "300 MB in LFS": losing_experiment(megabytes=300, lfs=True),
    }
    cpu = small["cpu_seconds"]
    rows = [
        ["Prompt bytes an experiment, at 50", f"{small['prompt_kb']:.0f} kB", "45 kB"],
        ["Of those, outside a reusable prefix", f"{small['fresh_kb']:.0f} kB", "25 kB"],
        [
            "Prompt bytes, at 500 against 50",
            f"{large['prompt_kb'] / small['prompt_kb']:.2f} times",
            "1.3",
        ],
        ["CPU, at 500 against 50", f"{large['cpu_seconds'] / cpu:.2f} times", "1.3"],
        [
            "CPU at 50, against the obvious DVC loop",
            f"{cpu / obvious:.2f} times ({cpu:.2f} s, {obvious:.2f} s)",
            "0.17",
        ],
        ["Slots busy", f"{slots['busy']:.0%}", "at least 90%"],
        ["Peak memory of all processes, at 500", f"{large['memory_mb']:.0f} MB", "700 MB"],
        [f"`arbor show` at {large['nodes']} nodes", f"{large['show_seconds']:.2f} s", "1 s"],
        ["Disk for four worktrees beside 1 GB, ignored", f"{disk['ignored']:.1f} MB", "no copy"],
        ["The same, tracked by DVC", f"{disk['dvc']:.1f} MB", "no copy"],
    ]
    for name, cost in sizes.items():
        ratio = cost["cpu_seconds"] / tiny["cpu_seconds"]
        measured = f"{ratio:.1f} times the CPU; {cost['written_mb']:.0f} MB written against {tiny['written_mb']:.0f}"
        rows.append(
            [f"A losing experiment beside {name}, against a tiny repository", measured, "2"]
        )
    figures = {
        "at_50": small,
        "at_500": large,
        "obvious_loop_cpu_seconds": obvious,
        "slots": slots,
        "disk_mb": disk,
    }
    figures["losing_experiment"] = {"tiny": tiny, **sizes}
    publish("overhead", figures, f"On {MACHINE}:\n\n{table(['Figure', 'Measured', 'Aim'], rows)}")


if __name__ == "__main__":
    main()
