"""Measures how busy 16 slots are under Ray, with evaluations that sleep. It needs Linux and root.

The cluster is real: a head and two workers of eight CPUs, each in namespaces of its own.
"""

import random
import re
import sys
import tempfile
from pathlib import Path
from statistics import median

from arbor.tree import events as ev
from benchmarks.figures import MACHINE, publish, table
from tests.support import ray
from tests.support.projects import EVAL, Project

SLOTS = 16
EXPERIMENTS = 36
SHORTEST_SLEEP = 25  # seconds
LONGEST_SLEEP = 55

SLEEPING = f"""started=$(date +%s.%N)
sleep "$(cat src/sleep)"
echo "slept from $started until $(date +%s.%N)"
{EVAL}"""

Span = tuple[float, float]  # a start and an end


def run_study(cluster: ray.Cluster) -> Project:
    """Run a study whose experiments all lose, so that each is one evaluation."""
    chance = random.Random(0)
    ideas = []
    for number in range(1, EXPERIMENTS + 1):
        seconds = chance.uniform(SHORTEST_SLEEP, LONGEST_SLEEP)
        ideas.append(f"echo -{number} > src/a.txt; echo {seconds:.1f} > src/sleep")
    project = Project(
        cluster.head.disk / "project",
        {"eval.sh": SLEEPING, "src/sleep": "0\n"},
        ideas=ideas,
        compute={"kind": "ray"},
        coordinator={"parallel": SLOTS, "max_cycles": EXPERIMENTS},
        convergence={"enabled": False},
    )
    cluster.head.run("arbor", "run", "--run-name", "x", cwd=ray.DISK / "project")
    return project


def held_spans(project: Project) -> list[Span]:
    """Return for each node the time from its dispatch to its dev score."""
    began = {}
    spans = []
    for event in project.events():
        if isinstance(event, ev.Began):
            began[event.node] = event.clock
        elif isinstance(event, ev.Recorded) and event.node in began:
            spans.append((began.pop(event.node), event.clock))
    return spans


def sleeping_spans(project: Project) -> list[Span]:
    """Return for each node when its evaluation slept, by that evaluation's own clock."""
    session = project.session()
    tree = session.load()
    spans = []
    for node in tree.walk():
        if node is not tree.root:
            [run] = node.runs("dev")
            log = (session.run_files.folder(run.key) / "eval.log").read_text()
            [(start, end)] = re.findall(r"slept from (\S+) until (\S+)", log)
            spans.append((float(start), float(end)))
    return spans


def busy_share(spans: list[Span]) -> float:
    """Return the share of the slots' time that the spans fill, from the 16th start to the last."""
    assert len(spans) == EXPERIMENTS
    starts = sorted(start for start, _ in spans)
    first = starts[SLOTS - 1]
    last = starts[-1]
    busy = sum(max(0, min(end, last) - max(start, first)) for start, end in spans)
    return busy / (SLOTS * (last - first))


def main() -> None:
    if not ray.IS_POSSIBLE:
        sys.exit(f"This benchmark {ray.NEEDS}.")
    with (
        tempfile.TemporaryDirectory() as folder,
        ray.cluster(Path(folder), f"--num-cpus={SLOTS // 2}") as cluster,
    ):
        project = run_study(cluster)
        held = held_spans(project)
        sleeping = sleeping_spans(project)

    figures = {
        "held": busy_share(held),
        "evaluating": busy_share(sleeping),
        "median_sleep_seconds": median(end - start for start, end in sleeping),
    }
    rows = [
        ["Slots that have a node at work", f"{figures['held']:.0%}"],
        ["Slots whose evaluation is running", f"{figures['evaluating']:.0%}"],
    ]
    text = f"On {MACHINE}:\n\n{table(['Figure', 'Measured'], rows)}"
    publish("ray_slots", figures, text)


if __name__ == "__main__":
    main()
