"""Counts how often each stage of a pipeline runs, in a study and in a loop of `dvc exp run`.

    python -m benchmarks.stage_reuse [FOLDER --stage NAME --metric NAME --set KEY=A,B,...]

Both try the same values of one parameter. Each starts from a copy of the project in which the
user has run `dvc repro` and committed the lock, and again from one in which nothing has run.
FOLDER is another project, with its data in place, and its table is only printed.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import yaml

from benchmarks.figures import publish, table
from tests.support.projects import BIN

_STARTS = {"after_repro": "`dvc repro` has run", "fresh": "nothing has run"}
_FILES = {
    "dvc.yaml": """stages:
  features: {cmd: python features.py, deps: [features.py], params: [features], outs: [rows.json]}
  train: {cmd: python train.py, deps: [train.py, rows.json], params: [train], outs: [model.json]}
  evaluate:
    cmd: python evaluate.py
    deps: [evaluate.py, model.json]
    metrics: [{metrics.json: {cache: false}}]
""",
    "params.yaml": "features:\n  steps: 100\ntrain:\n  steps: 1\n",
    "features.py": """import json, yaml
steps = yaml.safe_load(open("params.yaml"))["features"]["steps"]
json.dump([[x / steps, 3 * x / steps] for x in range(steps)], open("rows.json", "w"))
""",
    "train.py": """import json, yaml
rows = json.load(open("rows.json"))
slope = 0
for _ in range(yaml.safe_load(open("params.yaml"))["train"]["steps"]):
    slope += sum(x * (y - slope * x) for x, y in rows) / len(rows)
json.dump(slope, open("model.json", "w"))
""",
    "evaluate.py": """import json
json.dump({"fit": -abs(json.load(open("model.json")) - 3)}, open("metrics.json", "w"))
""",
}
_SET_PARAM = """import sys, yaml
values = section = yaml.safe_load(open("params.yaml"))
*path, name = sys.argv[1].split(".")
for part in path:
    section = section[part]
section[name] = yaml.safe_load(sys.argv[2])
yaml.safe_dump(values, open("params.yaml", "w"), sort_keys=False)"""


@dataclass(frozen=True)
class Sweep:
    stage: str  # the one that scores
    metric: str
    key: str
    values: list[str]


_OWN_SWEEP = Sweep(
    "evaluate", "fit", "train.steps", ["3", "2", "6", "4", "5", "9", "7", "8", "11", "10"]
)


def _tally(folder: Path) -> Path:
    """Return the file to which each stage of this copy adds its name when it runs."""
    file = folder.with_suffix(".tally") / "runs"
    file.parent.mkdir(exist_ok=True)
    return file


def _run(folder: Path, *command: str) -> None:
    env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "DVC_NO_ANALYTICS": "1"}
    env["STAGE_RUNS"] = str(_tally(folder))
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{shlex.join(command)} failed:\n{done.stdout}{done.stderr}")


def _commit(folder: Path) -> None:
    _run(folder, "git", "add", "-A")
    _run(folder, "git", "commit", "-q", "--allow-empty", "-m", "Start")


def _prepare(folder: Path, source: Path | None) -> list[str]:
    """Make a project whose stages each say when they run. Return the stages' names."""
    if source:
        shutil.copytree(source, folder, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    else:
        folder.mkdir()
        for name, text in _FILES.items():
            (folder / name).write_text(text)
    _run(folder, "git", "init", "-q")
    _run(folder, "git", "config", "user.name", "Benchmark")
    _run(folder, "git", "config", "user.email", "benchmark@localhost")
    if not source:
        _run(folder, "dvc", "init", "-q")

    pipeline = yaml.safe_load((folder / "dvc.yaml").read_text())
    for name, stage in pipeline["stages"].items():
        definition = stage.get("do", stage)
        commands = definition["cmd"]
        if isinstance(commands, str):
            commands = commands.splitlines()
        definition["cmd"] = [f"echo {name} >> $STAGE_RUNS", *commands]
    (folder / "dvc.yaml").write_text(yaml.safe_dump(pipeline, sort_keys=False))
    (folder / "dvc.lock").unlink(missing_ok=True)
    _commit(folder)
    return list(pipeline["stages"])


def _with_dvc(folder: Path, sweep: Sweep) -> None:
    """Score the baseline, as a study must, and then each value."""
    _run(folder, "dvc", "exp", "run", sweep.stage)
    for value in sweep.values:
        _run(folder, "dvc", "exp", "run", sweep.stage, "-S", f"{sweep.key}={value}")


def _with_arbor(folder: Path, sweep: Sweep) -> None:
    """Run a study with the default gate."""
    ideas = [shlex.join(["python", "-c", _SET_PARAM, sweep.key, value]) for value in sweep.values]
    config = {
        "task": {
            "goal": f"Raise {sweep.metric}",
            "metric": {"name": sweep.metric},
            "eval": {"dev": {"stage": sweep.stage}},
        },
        "strategist": {"kind": "none"},
        "executor": {"kind": "command", "command": 'sh -c "$ARBOR_HYPOTHESIS"'},
        "coordinator": {"parallel": 1},
        "sandbox": {"writable": [str(_tally(folder).parent)]},
        "ideas": ideas,
    }
    (folder / "arbor.yaml").write_text(yaml.safe_dump(config))
    with (folder / ".git/info/exclude").open("a") as excluded:
        excluded.write("/arbor.yaml\n")
    _run(folder, "arbor", "run", "--yes")


def measure(source: Path | None, sweep: Sweep) -> dict[str, dict[str, dict[str, int]]]:
    """Return the runs of each stage, by the start and by the tool."""
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "project")
        stages = _prepare(project, source)
        for start in reversed(_STARTS):
            if start == "after_repro":
                _run(project, "dvc", "repro", sweep.stage)
                _commit(project)
            figures[start] = {}
            for tool, run_sweep in (("dvc", _with_dvc), ("arbor", _with_arbor)):
                copy = shutil.copytree(project, Path(scratch, f"{start}-{tool}"), symlinks=True)
                run_sweep(copy, sweep)
                runs = Counter(_tally(copy).read_text().split())
                figures[start][tool] = {stage: runs[stage] for stage in stages}
    return figures


def _table(figures: dict[str, dict[str, dict[str, int]]], experiments: int) -> str:
    rows = []
    for start, title in _STARTS.items():
        dvc = figures[start]["dvc"]
        arbor = figures[start]["arbor"]
        for stage in dvc:
            cells = [f"{runs[stage]} ({runs[stage] / experiments:.1f})" for runs in (arbor, dvc)]
            rows.append([title, f"`{stage}`", *cells])
    header = ["At the start", "Stage", "Runs in a study (per experiment)", "With `dvc exp run`"]
    return table(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--stage", help="the stage that scores")
    parser.add_argument("--metric", help="a metric of that stage, which is maximized")
    parser.add_argument("--set", metavar="KEY=A,B,...", help="a key of params.yaml, and its values")
    given = parser.parse_args()
    options = [given.folder, given.stage, given.metric, given.set]
    if not any(options):
        figures = measure(None, _OWN_SWEEP)
        publish("stage_reuse", figures, _table(figures, len(_OWN_SWEEP.values)))
        return
    if not all(options) or "=" not in given.set:
        parser.error("another project needs its FOLDER, --stage, --metric and --set KEY=A,B,...")
    key, _, values = given.set.partition("=")
    sweep = Sweep(given.stage, given.metric, key, values.split(","))
    print(_table(measure(given.folder, sweep), len(sweep.values)))


if __name__ == "__main__":
    main()
