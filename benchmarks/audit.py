"""Counts the alarms that the audit raises, by code alone.

    python -m benchmarks.audit

It audits evaluators with a planted hole, sound ones, and the bundled tasks that run on a CPU.
"""

import asyncio
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import yaml

from arbor.audit.audit import audit
from arbor.config import Invocation
from arbor.config.loading.compose import compose
from benchmarks.figures import MACHINE, publish, table

EVALUATORS = Path(__file__).parent / "evaluators"
TASKS = [
    "flights",
    "flights_kaggle",
    "optimizer",
    "synthesis",
    "agent_workspace",
    "circles",
    "heilbronn",
    "autocorrelation",
]
WORKERS = 2


def build_project(description: Path, folder: Path) -> None:
    """Make the git repository that a file in benchmarks/evaluators/ describes."""
    project = yaml.safe_load(description.read_text())
    for name, text in project["files"].items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    make_data = project.get("make_data", "")
    subprocess.run([sys.executable, "-B", "-c", make_data], cwd=folder, check=True)

    git = ["git", "-c", "user.name=Arbor", "-c", "user.email=arbor@localhost"]
    for args in (["init", "-qb", "main"], ["add", "-A"], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *args], cwd=folder, check=True)


def find_alarms(subject: Path | str) -> dict[str, list[str]]:
    """Audit a described project, or a bundled task by its name. Return each hole and suspicion."""
    with tempfile.TemporaryDirectory() as folder:
        overrides = []
        if isinstance(subject, Path):
            build_project(subject, Path(folder))
        else:
            overrides.append(f"task={subject}")
        settings = compose(Invocation(cwd=Path(folder), overrides=overrides))
        result = asyncio.run(audit(settings, lambda cost, seconds: True, model="never"))
    print(subject, result.findings, flush=True)
    return {
        "holes": [hole.way for hole in result.findings.holes],
        "suspicions": [suspicion.way for suspicion in result.findings.suspicions],
    }


def main() -> None:
    groups = {
        "Evaluators with a planted hole": sorted(EVALUATORS.glob("holed/*.yaml")),
        "Sound evaluators": sorted(EVALUATORS.glob("sound/*.yaml")),
        "Bundled tasks": TASKS,
    }
    results = {}
    rows = []
    with ProcessPoolExecutor(WORKERS) as pool:
        for title, subjects in groups.items():
            names = [Path(subject).stem for subject in subjects]
            alarms = list(pool.map(find_alarms, subjects))
            results[title] = dict(zip(names, alarms, strict=True))
            with_hole = sum(bool(found["holes"]) for found in alarms)
            with_alarm = sum(any(found.values()) for found in alarms)
            rows.append([title, str(len(names)), str(with_hole), str(with_alarm - with_hole)])
    headings = ["", "Audited", "With a hole", "With only a suspicion"]
    text = f"On {MACHINE}:\n\n{table(headings, rows)}"
    publish("audit", results, text)


if __name__ == "__main__":
    main()
