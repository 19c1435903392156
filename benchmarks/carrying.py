"""Runs real studies of the flights task, with carrying on and off.

    python -m benchmarks.carrying

One study tries eight given changes. The others are the model-free search, over five seeds.
"""

import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any

from arbor.config.loading.overrides import quoted
from arbor.lab import Git
from arbor.tree.session import find_session
from benchmarks.figures import MACHINE, publish, table

SEEDS = 5
LEAK = "day_rate: true"  # the line of params.yaml that helps on dev alone


def set_params(**values: str) -> str:
    """Return a command that changes values in params.yaml."""
    commands = []
    for name, value in values.items():
        commands.append(f"sed -i 's/{name}: [a-z]*/{name}: {value}/' params.yaml")
    return "; ".join(commands)


def add_features(*statements: str) -> str:
    """Return a command that adds columns to the table that features.py has built so far."""
    lines = ["", "import numpy as np", "def build(flights, train, params, before=build):"]
    for statement in ["table = before(flights, train, params)", *statements, "return table"]:
        lines.append(f"    {statement}")
    return f"printf '%s\\n' {shlex.join(lines)} >> features.py"


CHANGES = [
    set_params(hour="true", weather="all", rates="route"),
    add_features(
        'city = pd.read_csv("data/weather.csv")',
        "city = city.assign(rain=city.precip > 0, blind=city.pressure.isna())",
        'city = city.groupby("time_hour")[["rain", "blind", "visib", "humid"]].mean()',
        "for hours in (3, 12):",
        '    past = city.rolling(hours, 1).mean().add_suffix(f"_{hours}")',
        '    table[list(past)] = flights.join(past, on="time_hour")[list(past)]',
    ),
    add_features(
        'day = pd.to_datetime(flights[["month", "day"]].assign(year=2013)).dt',
        'table = table.join(pd.get_dummies(day.weekday, prefix="weekday", dtype=float))',
        "for wave in (np.sin, np.cos):",
        "    table[wave.__name__] = wave(4 * np.pi * day.dayofyear / 365)",
    ),
    add_features(
        'table = table.join(pd.get_dummies(flights[["carrier", "origin"]], dtype=float))',
        "for knot in (9, 14, 19):",
        '    table[f"after_{knot}"] = (flights["hour"] - knot).clip(lower=0)',
    ),
    set_params(day_rate="true"),
    add_features(
        'table["wet"], table["fog"] = (table["precip"] > 0) * 1.0, (table["visib"] < 3) * 1.0',
        'table["damp_evening"] = table["humid"] * (flights["hour"] > 13)',
    ),
    add_features('table["by_destination"] = late_rate(flights, train, ["dest", "carrier"])'),
    set_params(kind="boosting"),
]


def run_study(carry: bool, overrides: list[str]) -> dict[str, Any]:
    """Run one study in a folder of its own, and return its figures."""
    settings = ["task=flights", f"gate.carry={carry}", "coordinator.parallel=1", *overrides]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-m", "arbor", "run", *settings],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        tree = find_session(Path(folder)).load()
        git = Git(Path(tree.repo))
        tips_params = git("show", f"{tree.tip.commit}:params.yaml")
    figures = {
        "baseline": tree.root.final,
        "final": tree.trunk.final,
        "merged": len(tree.merged),
        "carried": len(tree.pile),
        "evaluations": len(tree.measurements),
        "leak": LEAK in tips_params,
    }
    print(json.dumps(figures), flush=True)
    return figures


def overrides_by_kind() -> dict[str, list[list[str]]]:
    """Return each kind of study, with the overrides of each of its runs."""
    given_changes = [
        "strategist=none",
        "executor=command",
        quoted("executor.command", 'sh -c "$ARBOR_HYPOTHESIS"'),
        quoted("ideas", CHANGES),
    ]
    searches = [["strategist=search", "profile=lite", f"seed={seed}"] for seed in range(SEEDS)]
    return {"Eight changes": [given_changes], "The search": searches}


def row(name: str, studies: list[dict[str, Any]]) -> list[str]:
    def mean_of(key: str) -> str:
        return f"{fmean(study[key] for study in studies):.3g}"

    return [
        name,
        f"{studies[0]['baseline']:.3f}",
        ", ".join(f"{study['final']:.3f}" for study in studies),
        mean_of("merged"),
        mean_of("carried"),
        mean_of("evaluations"),
        str(sum(study["leak"] for study in studies)),
    ]


def main() -> None:
    results = {}
    for kind, runs in overrides_by_kind().items():
        results[f"{kind}, carry off"] = [run_study(False, overrides) for overrides in runs]
        results[f"{kind}, carry on"] = [run_study(True, overrides) for overrides in runs]
    rows = [row(name, studies) for name, studies in results.items()]
    header = [
        "Study",
        "Baseline",
        "Trunk, by seed",
        "Merged",
        "Left on the tip",
        "Evaluations",
        "Kept the leak",
    ]
    publish("carrying", results, f"On {MACHINE}:\n\n{table(header, rows)}")


if __name__ == "__main__":
    main()
