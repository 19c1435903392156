"""Adapts Terminal-Bench, through Harbor.

`prepare` splits the tasks, and `dev` or `test` runs the agent on one split.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from common import DATA, count, data_folder, need_program, setting, shuffle_key


def agent() -> str:
    return setting("TB_AGENT", "your agent's module:Class")


def model() -> str:
    name = os.environ.get("TB_MODEL") or os.environ.get("ARBOR_LLM_MODEL")
    return name or setting("TB_MODEL", "a model's name")


def tasks_in(folder: Path) -> list[Path]:
    tasks = [path.parent for path in folder.glob("*/task.toml")]
    return sorted(tasks, key=lambda task: shuffle_key(task.name))


def prepare() -> None:
    if os.environ.get("ARBOR_SANDBOX", "off") != "off":
        sys.exit(
            "This task needs Docker, whose socket is a way out of any sandbox. "
            "Agents could then read and change all that you can, the held-out tasks too. "
            "To allow that, add sandbox=off."
        )
    folder = setting("TB_TASKS", "the folder from `harbor datasets download terminal-bench@2.0`")
    source = Path(folder).expanduser()
    tasks = tasks_in(source)
    dev = count("TB_DEV_SIZE")
    if len(tasks) <= dev:
        sys.exit(
            f"{source} has {len(tasks)} folders with a task.toml. "
            f"It needs more than TB_DEV_SIZE, {dev}."
        )
    module = Path(*agent().partition(":")[0].split("."))
    has_module = Path(f"{module}.py").is_file() or (module / "__init__.py").is_file()
    if ":" not in agent() or not has_module:
        sys.exit(
            f"{agent()} is not in this checkout. "
            "Set task.vars.TB_AGENT to your agent's module:Class."
        )
    need_program("harbor", "Install it: uv tool install harbor")
    need_program("docker", "Harbor runs each task in a container.")
    count("TB_CONCURRENCY")
    with data_folder(f"{source.resolve()} {dev} {[task.name for task in tasks]}") as empty:
        if empty:
            for position, task in enumerate(tasks):
                split = "dev" if position < dev else "test"
                shutil.copytree(task, DATA / split / task.name)
    print(f"{dev} dev and {len(tasks) - dev} held-out tasks, each a whole episode of {model()}.")
    print(
        "Docker needs the sandbox off, "
        "so only their instructions keep executors from the held-out tasks."
    )


def report(result: dict[str, Any], tasks: list[str]) -> dict[str, Any]:
    evals = list(result["stats"]["evals"].values())
    if not result.get("finished_at") or len(evals) != 1 or result["n_total_trials"] != len(tasks):
        sys.exit(f"Harbor's job did not finish one trial for each of the {len(tasks)} tasks.")
    stats = evals[0]
    if not stats["n_trials"]:
        sys.exit(
            f"No trial got as far as a reward: {', '.join(stats['exception_stats'])}. "
            "Is Docker running?"
        )
    # A trial is named after its task's first 32 characters. One with no reward counts as 0, as it
    # does in the mean.
    rewards = {
        trial.rpartition("__")[0]: float(reward)
        for reward, trials in stats["reward_stats"]["reward"].items()
        for trial in trials
    }
    short = {task: task[:32].rstrip("_-") for task in tasks}
    scores = {"score": stats["metrics"][0]["mean"], "errors": stats["n_errors"]}
    if len(set(short.values())) == len(tasks):
        scores["per_example"] = {task: rewards.get(short[task], 0) for task in tasks}
    return scores


def run(split: str) -> None:
    jobs = Path(tempfile.mkdtemp(prefix="harbor-"))
    command = ["harbor", "run", "--path", str(DATA / split), "--agent", agent(), "--model", model()]
    command += ["--n-concurrent", str(count("TB_CONCURRENCY"))]
    command += ["--jobs-dir", str(jobs), "--job-name", split]
    path = str(Path.cwd())
    if os.environ.get("PYTHONPATH"):
        path += os.pathsep + os.environ["PYTHONPATH"]
    try:
        status = subprocess.call(command, stdout=sys.stderr, env=os.environ | {"PYTHONPATH": path})
        result = jobs / split / "result.json"
        if status or not result.is_file():
            sys.exit(f"harbor exited with {status} and no result.")
        tasks = [task.name for task in tasks_in(DATA / split)]
        scores = report(json.loads(result.read_bytes()), tasks)
        print(json.dumps(scores))
    finally:
        # The containers may leave files that belong to root.
        shutil.rmtree(jobs, ignore_errors=True)


if __name__ == "__main__":
    if sys.argv[1] == "prepare":
        prepare()
    else:
        run(sys.argv[1])
