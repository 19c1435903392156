"""Audits, by code alone, evaluators with a planted hole, sound ones, and the bundled tasks that run on a CPU.

python -m benchmarks.audit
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


def build(description: Path, folder: Path) -> None:
    project = yaml.safe_load(description.read_text())
    for name, text in project["files"].items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    subprocess.run(
        [sys.executable, "-B", "-c", project.get("make_data", "")], cwd=folder, check=True
    )
    git = ["git", "-c", "user.name=Arbor", "-c", "user.email=arbor@localhost"]
    for step in (["init", "-qb", "main"], ["add", "-A"], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *step], cwd=folder, check=True)


def holes(subject: Path | str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(subject, Path):
            build(subject, Path(folder))
        overrides = [] if isinstance(subject, Path) else [f"task={subject}"]
        settings = compose(Invocation(cwd=Path(folder), overrides=overrides))
        findings = asyncio.run(audit(settings, lambda cost, seconds: True, model="never")).findings
    print(subject, findings, flush=True)
    return [hole.way for hole in findings.holes]


def main() -> None:
    groups = {
        "Evaluators with a planted hole": sorted(EVALUATORS.glob("holed/*.yaml")),
        "Sound evaluators": sorted(EVALUATORS.glob("sound/*.yaml")),
        "Bundled tasks": TASKS,
    }
    with ProcessPoolExecutor(2) as pool:
        found = {
            title: {
                Path(subject).stem: ways
                for subject, ways in zip(group, pool.map(holes, group), strict=True)
            }
            for title, group in groups.items()
        }
    rows = [
        [title, str(len(each)), str(sum(map(bool, each.values())))] for title, each in found.items()
    ]
    text = f"On {MACHINE}:\n\n{table(['', 'Audited', 'With an alarm'], rows)}"
    publish("audit", found, text, "audit.md")


if __name__ == "__main__":
    main()
