"""Runs the model-free search on each CPU task, and writes its table in the docs.

    python -m benchmarks.task_suite [--profile smoke] [--seeds 3]

Each study is a real `arbor run` in a folder of its own. The figures are read from its journal.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import Any

from arbor.tree import Node
from arbor.tree.session import find_session
from benchmarks.figures import MACHINE, publish, table

# Each task, and the decimals with which its scores are shown.
TASKS = {"flights": 3, "flights_kaggle": 3, "optimizer": 0, "synthesis": 3}
SPLITS = ["dev", "test", "final"]
# Each outcome's key in the results, and its column's title.
OUTCOMES = {
    "merged": "Merged",
    "left_on_the_tip": "Left on the tip",
    "refused": "Refused by the gate",
}


def scores_of(node: Node) -> dict[str, float | None]:
    return {"dev": node.dev, "test": node.test, "final": node.final}


def is_refused(node: Node) -> bool:
    """Return whether the node reached the gate, and was neither merged nor carried."""
    verdict = node.verdict
    return verdict is not None and not verdict.merge and not verdict.carry


def run_study(task: str, profile: str, seed: int) -> dict[str, Any]:
    """Run one study, and return its figures."""
    overrides = [f"task={task}", f"profile={profile}", f"seed={seed}", "strategist=search"]
    command = [sys.executable, "-m", "arbor", "run", *overrides]
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        process = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        seconds = time.monotonic() - started
        if process.returncode:
            output = process.stdout + process.stderr
            sys.exit(f"`arbor run {' '.join(overrides)}` failed:\n{output}")
        tree = find_session(Path(folder)).load()
    return {
        "task": task,
        "seed": seed,
        "metric": tree.metric,
        "direction": tree.direction,
        "baseline": scores_of(tree.root),
        "best": scores_of(tree.trunk),
        "experiments": tree.cycles,
        "merged": [node.choices for node in tree.merged],
        "left_on_the_tip": [node.choices for node in tree.pile],
        "refused": [node.choices for node in tree.finished if is_refused(node)],
        "stop_reason": tree.stopped.reason if tree.stopped else None,
        "sealed": tree.sealed,
        "seconds": round(seconds),
    }


def row(task: str, studies: list[dict[str, Any]]) -> list[str]:
    """Return a task's row: the mean change on each split, and then figures for each seed."""
    decimals = TASKS[task]
    cells = [f"`{task}`"]
    for split in SPLITS:
        baseline = fmean(study["baseline"][split] for study in studies)
        best = fmean(study["best"][split] for study in studies)
        cells.append(f"{baseline:.{decimals}f} → {best:.{decimals}f}")
    cells.append(", ".join(f"{study['best']['final']:.{decimals}f}" for study in studies))
    for outcome in OUTCOMES:
        cells.append(", ".join(str(len(study[outcome])) for study in studies))
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--profile", default="smoke")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.seeds < 1:
        parser.error("--seeds must be 1 or more")

    all_studies = []
    rows = []
    for task in TASKS:
        studies = []
        for seed in range(arguments.seeds):
            study = run_study(task, arguments.profile, seed)
            print(json.dumps(study), flush=True)
            studies.append(study)
        all_studies += studies
        rows.append(row(task, studies))

    header = ["Task", "Dev", "Test", "Final", "Final, by seed", *OUTCOMES.values()]
    lead = f"With `profile={arguments.profile}` and {arguments.seeds} seeds, on {MACHINE}:"
    results = {"profile": arguments.profile, "studies": all_studies}
    publish("tasks", results, f"{lead}\n\n{table(header, rows)}")


if __name__ == "__main__":
    main()
