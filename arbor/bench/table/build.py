"""The harness for a table: its splits as files, the scorer, and the task."""

import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from arbor import bundled
from arbor.bench.harness import DATA, FOLDER, Harness, notes, pattern_for, sealing
from arbor.bench.table import leaks
from arbor.bench.table.reading import column, read_table
from arbor.bench.table.splitting import SHARES, deal
from arbor.bench.table.target import read_target
from arbor.errors import UsageError

PREDICTIONS = "arbor-predictions.csv"
_PLACES = {
    "train": f"{DATA}/train.csv",
    "input": f"{DATA}/{{split}}.csv",
    "output": PREDICTIONS,
    "seed": "$ARBOR_SEED",
}


@dataclass(frozen=True)
class Request:
    file: Path
    target: str
    run: str
    metric: str | None
    positive: str | None
    group: str | None
    time: str | None
    drop: list[str]

    def command(self, source: str) -> str:
        named = [
            (name, getattr(self, name))
            for name in ("target", "run", "metric", "positive", "group", "time")
        ]
        named += [("drop", name) for name in self.drop]
        return shlex.join(
            ["arbor", "bench", "table", source, *(f"--{name}={it}" for name, it in named if it)]
        )


def build(project: Path, request: Request) -> Harness:
    _check(request)
    table = read_table(request.file, request.target, request.drop)
    target = read_target(table[column(table, request.target)], request.metric, request.positive)
    kept = table.loc[target.values.index].assign(**{target.name: target.values})
    groups, times = (
        kept[column(kept, name)] if name else None for name in (request.group, request.time)
    )
    if kept.shape[1] < 2:
        raise UsageError(f"The table has no column beside {target.name!r} to predict it from.")
    rows = deal(target, groups, times)
    kept = kept.loc[rows.index]
    inputs = kept.drop(columns=target.name)

    data = {"train.csv": _csv(kept[rows["split"] == "train"])}
    for split in ("dev", "test", "final"):
        chosen = rows["split"] == split
        data[f"{split}.csv"] = _csv(inputs[chosen])
        data[f"{split}_labels.csv"] = _csv(
            pd.DataFrame({"label": kept[target.name], "unit": rows["unit"]})[chosen]
        )

    goal = (
        f"Predict {target.name} for rows that the model has never seen, with a better {target.metric}. "
        f"{PREDICTIONS} has a header, and then for each row of the input, in its order, {target.prediction}."
    )
    file = request.file.resolve()
    source = file.relative_to(project).as_posix() if project in file.parents else _from_home(file)
    sealed = sealing(data)
    sealed["labels"].append(pattern_for(source) if project in file.parents else source)
    task = {
        "goal": goal,
        "metric": {"name": target.metric, "direction": target.direction},
        "eval": {
            "produce": re.sub(
                rf"\{{({'|'.join(_PLACES)})\}}", lambda name: _PLACES[name[1]], request.run
            ),
            "outputs": [PREDICTIONS],
            **{
                it: f"python {FOLDER}/score.py {DATA}/{it}_labels.csv {PREDICTIONS}"
                for it in ("dev", "test", "final")
            },
        },
        "protected": [f"{FOLDER}/**"],
        **sealed,
    }
    scoring = {"metric": target.metric, "target": target.name, "classes": target.classes}
    files = {
        f"{FOLDER}/score.py": (bundled.STAGES / "score_table.py").read_text(encoding="utf-8"),
        f"{FOLDER}/score.json": json.dumps(scoring, ensure_ascii=False, indent=2) + "\n",
        **notes(goal, request.command(source)),
    }
    how = (
        f"by {request.time}, the latest last"
        if request.time
        else f"by {request.group}"
        if request.group
        else ""
    )
    sizes = ", ".join(f"{split} {(rows['split'] == split).sum():,}" for split in SHARES)
    remarks = [
        f"Rows, {how or f'stratified by {target.name}'}: {sizes}.",
        f"For each, the model writes {target.prediction}.",
    ]
    if without := len(table) - len(kept):
        remarks.append(f"Left out for having no {target.name}: {without:,}.")
    found = list(leaks.warnings(inputs, target, rows["split"]))
    return Harness(
        f"Add a benchmark for predicting {target.name}",
        task,
        files,
        [request.run],
        data,
        remarks,
        found,
    )


def _check(request: Request) -> None:
    if missing := [name for name in ("{input}", "{output}") if name not in request.run]:
        raise UsageError(
            f"--run needs {missing[0]}, as in: --run 'python model.py {{train}} {{input}} {{output}}'"
        )
    if request.group and request.time:
        raise UsageError(
            "Give --group if the model must serve new groups, or --time for later rows, but not both."
        )


def _csv(table: pd.DataFrame) -> str:
    return table.to_csv(index=False, lineterminator="\n")


def _from_home(path: Path) -> str:
    return f"~/{path.relative_to(Path.home())}" if Path.home() in path.parents else str(path)
