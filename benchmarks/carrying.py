"""Real studies of the flights task with carrying on and off: eight given changes, and the search over five seeds.

python -m benchmarks.carrying
"""

import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from arbor.config.loading.overrides import quoted
from arbor.tree.session import find_session
from benchmarks.figures import MACHINE, publish, table

SEEDS = 5


def setting(**values: str) -> str:
    return "; ".join(
        f"sed -i 's/{name}: [a-z]*/{name}: {value}/' params.yaml" for name, value in values.items()
    )


def features(*lines: str) -> str:
    """Adds columns to the table that features.py has built so far."""
    head = ["", "import numpy as np", "def build(flights, train, params, before=build):"]
    body = ["table = before(flights, train, params)", *lines, "return table"]
    return f"printf '%s\\n' {shlex.join([*head, *(f'    {line}' for line in body)])} >> features.py"


CHANGES = [
    setting(hour="true", weather="all", rates="route"),
    features(
        'city = pd.read_csv("data/weather.csv")',
        "city = city.assign(rain=city.precip > 0, blind=city.pressure.isna())",
        'city = city.groupby("time_hour")[["rain", "blind", "visib", "humid"]].mean()',
        "for hours in (3, 12):",
        '    past = city.rolling(hours, 1).mean().add_suffix(f"_{hours}")',
        '    table[list(past)] = flights.join(past, on="time_hour")[list(past)]',
    ),
    features(
        'day = pd.to_datetime(flights[["month", "day"]].assign(year=2013)).dt',
        'table = table.join(pd.get_dummies(day.weekday, prefix="weekday", dtype=float))',
        "for wave in (np.sin, np.cos):",
        "    table[wave.__name__] = wave(4 * np.pi * day.dayofyear / 365)",
    ),
    features(
        'table = table.join(pd.get_dummies(flights[["carrier", "origin"]], dtype=float))',
        "for knot in (9, 14, 19):",
        '    table[f"after_{knot}"] = (flights["hour"] - knot).clip(lower=0)',
    ),
    setting(day_rate="true"),
    features(
        'table["wet"], table["fog"] = (table["precip"] > 0) * 1.0, (table["visib"] < 3) * 1.0',
        'table["damp_evening"] = table["humid"] * (flights["hour"] > 13)',
    ),
    features('table["by_destination"] = late_rate(flights, train, ["dest", "carrier"])'),
    setting(kind="boosting"),
]


def study(carry: bool, *overrides: str) -> dict[str, object]:
    command = [
        sys.executable,
        "-m",
        "arbor",
        "run",
        "task=flights",
        f"gate.carry={carry}",
        "coordinator.parallel=1",
    ]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [*command, *overrides],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        tree = find_session(Path(folder)).load()
        tip = ["git", "show", f"{tree.tip.commit}:params.yaml"]
        has_leak = (
            "day_rate: true"
            in subprocess.run(tip, cwd=tree.repo, check=True, capture_output=True, text=True).stdout
        )
    counts = {
        "merged": len(tree.merged),
        "carried": len(tree.pile),
        "evaluations": len(tree.measurements),
    }
    found = {"baseline": tree.root.final, "final": tree.trunk.final, **counts, "leak": has_leak}
    print(json.dumps(found), flush=True)
    return found


def main() -> None:
    replay = [
        "strategist=none",
        "executor=command",
        quoted("executor.command", 'sh -c "$ARBOR_HYPOTHESIS"'),
    ]
    kinds = {
        "Eight changes": [[*replay, quoted("ideas", CHANGES)]],
        "The search": [
            ["strategist=search", "profile=lite", f"seed={seed}"] for seed in range(SEEDS)
        ],
    }
    results = {
        f"{kind}, carry {'on' if carry else 'off'}": [
            study(carry, *overrides) for overrides in runs
        ]
        for kind, runs in kinds.items()
        for carry in (False, True)
    }
    rows = [
        [
            name,
            f"{found[0]['baseline']:.3f}",
            ", ".join(f"{it['final']:.3f}" for it in found),
            *(
                f"{fmean(it[count] for it in found):.3g}"
                for count in ("merged", "carried", "evaluations")
            ),
            str(sum(it["leak"] for it in found)),
        ]
        for name, found in results.items()
    ]
    header = [
        "Study",
        "Baseline",
        "Trunk, by seed",
        "Merged",
        "Left on the tip",
        "Evaluations",
        "Kept the leak",
    ]
    publish("carrying", results, f"On {MACHINE}:\n\n{table(header, rows)}", "gate.md")


if __name__ == "__main__":
    main()
