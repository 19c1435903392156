"""Runs the model-free search on each CPU task over three seeds, and writes the table in docs/tasks.md.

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

from arbor.tree.session import find_session
from benchmarks.figures import MACHINE, publish, table

DIGITS = {"flights": 3, "flights_kaggle": 3, "optimizer": 0, "synthesis": 3}
OUTCOMES = {
    "merged": "Merged",
    "left_on_the_tip": "Left on the tip",
    "refused": "Refused by the gate",
}


def run_study(task: str, profile: str, seed: int) -> dict[str, Any]:
    overrides = [f"task={task}", f"profile={profile}", f"seed={seed}", "strategist=search"]
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        command = [sys.executable, "-m", "arbor", "run", *overrides]
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        seconds = time.monotonic() - began
        if done.returncode:
            sys.exit(f"`arbor run {' '.join(overrides)}` failed:\n{done.stdout}{done.stderr}")
        tree = find_session(Path(folder)).load()
    ends = {"baseline": tree.root, "best": tree.trunk}
    return {
        "task": task,
        "seed": seed,
        "metric": tree.metric,
        "direction": tree.direction,
        **{
            name: {"dev": node.dev, "test": node.test, "final": node.final}
            for name, node in ends.items()
        },
        "experiments": tree.cycles,
        "merged": [node.choices for node in tree.merged],
        "left_on_the_tip": [node.choices for node in tree.pile],
        "refused": [
            node.choices
            for node in tree.finished
            if node.verdict and not (node.verdict.merge or node.verdict.carry)
        ],
        "stop_reason": tree.stopped and tree.stopped.reason,
        "sealed": tree.sealed,
        "seconds": round(seconds),
    }


def row(task: str, studies: list[dict[str, Any]]) -> list[str]:
    def figure(score: float) -> str:
        return f"{score:.{DIGITS[task]}f}"

    def change(split: str) -> str:
        return " → ".join(
            figure(fmean(study[end][split] for study in studies)) for end in ("baseline", "best")
        )

    finals = ", ".join(figure(study["best"]["final"]) for study in studies)
    counts = (", ".join(str(len(study[outcome])) for study in studies) for outcome in OUTCOMES)
    return [f"`{task}`", change("dev"), change("test"), change("final"), finals, *counts]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--profile", default="smoke")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.seeds < 1:
        parser.error("--seeds must be 1 or more")
    studies = []
    for task in DIGITS:
        for seed in range(arguments.seeds):
            studies.append(run_study(task, arguments.profile, seed))
            print(json.dumps(studies[-1]), flush=True)
    header = ["Task", "Dev", "Test", "Final", "Final, by seed", *OUTCOMES.values()]
    rows = [row(task, [study for study in studies if study["task"] == task]) for task in DIGITS]
    text = f"With `profile={arguments.profile}` and {arguments.seeds} seeds, on {MACHINE}:\n\n{table(header, rows)}"
    publish("tasks", {"profile": arguments.profile, "studies": studies}, text, "tasks.md")


if __name__ == "__main__":
    main()
