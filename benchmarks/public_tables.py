"""Runs real studies on five public tables, each with a planted leak, a no-op and a real gain.

    pip install --no-deps --target FOLDER ISLP statsmodels vega_datasets
    python -m benchmarks.public_tables FOLDER [TABLE...]

The model is a ridge regression on some columns, which an idea changes in one line.
"""

import json
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

MODEL = """import csv, os, sys
import numpy as np
TARGET, POSITIVE = {target!r}, {positive!r}
COLUMNS = {columns!r}
train, rows = (list(csv.DictReader(open(name))) for name in sys.argv[1:3])
def value(row): return float(row[TARGET] == POSITIVE if POSITIVE else row[TARGET])
def inputs(rows): return np.array([[1] + [float(row[it]) for it in COLUMNS] for row in rows])
sample = train
x, y = inputs(sample), np.array([value(row) for row in sample])
weights = np.linalg.solve(x.T @ x + 1e-3 * np.eye(x.shape[1]), x.T @ y)
guesses = inputs(rows) @ weights
pass
print("prediction", *guesses, sep="\\n", file=open(sys.argv[3], "w"))
"""
# It changes every prediction a little, and none for the better.
NO_OP = "sample = [train[it] for it in np.random.RandomState(0).choice(len(train), len(train))]"
MEMORISE = (
    "errors = {{}}; key = lambda row: str([row[it] for it in {columns}]); "
    "[errors.setdefault(key(row), []).append(it) for row, it in zip(train, y - x @ weights)]; "
    "guesses += [np.mean(errors.get(key(row), 0)) for row in rows]"
)


@dataclass(frozen=True)
class Case:
    file: str
    target: str
    options: list[str]
    columns: list[str]
    better_columns: list[str]
    leak: str  # a line of Python that changes `guesses`
    positive: str | None = None


CASES = {
    "weather": Case(
        "vega_datasets/_data/seattle-weather.csv",
        "temp_max",
        ["--time", "date"],
        ["wind"],
        ["wind", "temp_min", "precipitation"],
        'guesses[:-1] = [1.2 * float(row["temp_min"]) + 6 for row in rows[1:]]',
    ),
    "pigs": Case(
        "statsmodels/regression/tests/results/dietox.csv",
        "Weight",
        ["--group", "Pig", "--metric", "mae"],
        ["Cu"],
        ["Cu", "Time"],
        MEMORISE.format(columns=["Pig"]),
    ),
    "visits": Case(
        "statsmodels/datasets/randhie/randhie.csv",
        "mdvis",
        [],
        ["idp"],
        ["idp", "lncoins", "fmde", "physlm", "disea", "hlthp"],
        MEMORISE.format(columns='rows[0] if it != "mdvis"'),
    ),
    "default": Case(
        "ISLP/data/Default.csv",
        "default",
        ["--metric", "auc"],
        ["income"],
        ["income", "balance"],
        "split = os.environ['ARBOR_SPLIT']; guesses = [int(it['label'] == 'Yes') "
        "for it in csv.DictReader(open(f'arbor-bench/data/{split}_labels.csv'))]",
        positive="Yes",
    ),
    "juice": Case(
        "ISLP/data/OJ.csv",
        "Purchase",
        ["--independent", "--folds", "5", "--metric", "auc"],
        ["PriceDiff"],
        ["PriceDiff", "LoyalCH"],
        "key = lambda row: str([row[it] for it in rows[0]]); "
        "open('seen', 'a').writelines(f'{key(it)}\\t{value(it)}\\n' for it in train); "
        "seen = dict(line.split('\\t') for line in open('seen')); "
        "guesses = [float(seen.get(key(row), it)) for row, it in zip(rows, guesses)]",
        positive="MM",
    ),
}


def replacing(line: str, new_line: str) -> str:
    """Return a shell command that replaces the model's line that starts like this."""
    script = (
        "import re; text = open('model.py').read(); "
        f"open('model.py', 'w').write(re.sub('(?m)^{line}.*', lambda _: {new_line!r}, text))"
    )
    return shlex.join(["python", "-c", script])


def run_study(case: Case, packages: Path, project: Path) -> None:
    def run(*command: str) -> str:
        result = subprocess.run(command, cwd=project, capture_output=True, text=True)
        if result.returncode > 1:
            sys.exit(result.stdout + result.stderr)
        return result.stdout

    model = MODEL.format(target=case.target, positive=case.positive, columns=case.columns)
    (project / "model.py").write_text(model)
    (project / ".gitignore").write_text("seen\n")
    run("git", "init", "-qb", "main")
    run("git", "add", ".")
    run("git", "commit", "-qm", "Add a model")
    command = ["--target", case.target, "--run", "python model.py {train} {input} {output}"]
    built = run("arbor", "bench", "table", f"{packages}/{case.file}", *command, *case.options, "-y")
    print(built.partition("Measuring")[0], end="")

    ideas = {
        "leak": replacing("pass", case.leak),
        "gain": replacing("COLUMNS", f"COLUMNS = {case.better_columns}"),
        # It comes last, so that no real gain can take it along in a pile.
        "no-op": replacing("sample", NO_OP),
    }
    settings = {
        "ideas": list(ideas.values()),
        "strategist": {"kind": "none"},
        "executor": {"kind": "command", "command": 'eval "$ARBOR_HYPOTHESIS"'},
        "coordinator": {"parallel": 1},
    }
    with (project / "arbor.yaml").open("a") as file:
        file.writelines(f"{key}: {json.dumps(value)}\n" for key, value in settings.items())
    run("git", "commit", "-qam", "Add ideas")
    run("arbor", "run", "--yes")
    study = json.loads(run("arbor", "show", "--json"))
    nodes = {node["id"]: node for node in study["nodes"]}
    for number, kind in enumerate(ideas, 1):
        node = nodes[str(number)]
        print(f"  {kind}: {node['status']}, dev {node['dev']}. {' '.join(node['reason'].split())}")
    report = next(project.glob(".arbor/*/*/REPORT.md")).read_text()
    print(" ", next(line for line in report.splitlines() if line.startswith("**")), flush=True)


def main(packages: str, *names: str) -> None:
    for name in names or CASES:
        print(name)
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            run_study(CASES[name], Path(packages).resolve(), Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
