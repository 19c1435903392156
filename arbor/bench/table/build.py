"""Builds the harness for a table: its splits as files, the scorer, and the task."""

import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from arbor import bundled
from arbor.bench.harness import Harness
from arbor.bench.layout import DATA, FOLDER, access_settings, pattern_for, readme_and_gitignore
from arbor.bench.table.leaks import find_warnings
from arbor.bench.table.reading import find_column, read_table
from arbor.bench.table.splitting import SHARES, assign_splits
from arbor.bench.table.target import Target, read_target
from arbor.errors import UsageError

PREDICTIONS = "arbor-predictions.csv"
_SCORED_SPLITS = ("dev", "test", "final")
_PLACEHOLDERS = {
    "{train}": f"{DATA}/train.csv",
    "{input}": f"{DATA}/{{split}}.csv",
    "{output}": PREDICTIONS,
    "{seed}": "$ARBOR_SEED",
}
_PLACEHOLDER = re.compile("|".join(map(re.escape, _PLACEHOLDERS)))


@dataclass(frozen=True)
class Request:
    """The options of `arbor bench table`."""

    file: Path
    target: str
    run: str
    metric: str | None
    positive: str | None
    group: str | None
    time: str | None
    drop: list[str]

    def command(self, source: str) -> str:
        """Return the command line that makes this request for the table at `source`."""
        options = [
            ("--target", self.target),
            ("--run", self.run),
            ("--metric", self.metric),
            ("--positive", self.positive),
            ("--group", self.group),
            ("--time", self.time),
        ]
        options += [("--drop", name) for name in self.drop]
        arguments = [f"{flag}={value}" for flag, value in options if value]
        return shlex.join(["arbor", "bench", "table", source, *arguments])


def build(project: Path, request: Request) -> Harness:
    """Read and split the table, and return the harness that scores predictions of its target."""
    _check_request(request)
    table = read_table(request.file, request.target, request.drop)
    target_cells = table[find_column(table, request.target)]
    target = read_target(target_cells, request.metric, request.positive)

    labelled = table.loc[target.values.index]
    labelled = labelled.assign(**{target.name: target.values})
    groups = _optional_column(labelled, request.group)
    times = _optional_column(labelled, request.time)
    if len(labelled.columns) < 2:
        raise UsageError(f"The table has no column beside {target.name!r} to predict it from.")

    assignment = assign_splits(target, groups, times)
    labelled = labelled.loc[assignment.index]
    data = _split_files(labelled, target.name, assignment)
    inputs = labelled.drop(columns=target.name)

    source, source_pattern = _locate_table(project, request.file)
    access = access_settings(data)
    access["labels"].append(source_pattern)
    goal = _goal(target)
    return Harness(
        title=f"Add a benchmark for predicting {target.name}",
        task=_task(goal, target, request.run) | access,
        files=_scorer_files(target) | readme_and_gitignore(goal, request.command(source)),
        commands=[request.run],
        data=data,
        remarks=_remarks(request, target, assignment["split"], len(table) - len(labelled)),
        warnings=list(find_warnings(inputs, target, assignment["split"])),
    )


def _check_request(request: Request) -> None:
    for placeholder in ("{input}", "{output}"):
        if placeholder not in request.run:
            example = "--run 'python model.py {train} {input} {output}'"
            raise UsageError(f"--run needs {placeholder}, as in: {example}")
    if request.group and request.time:
        raise UsageError(
            "Give --group if the model must serve new groups, or --time for later rows, "
            "but not both."
        )


def _optional_column(table: pd.DataFrame, name: str | None) -> "pd.Series[str] | None":
    if not name:
        return None
    return table[find_column(table, name)]


def _split_files(table: pd.DataFrame, target_name: str, assignment: pd.DataFrame) -> dict[str, str]:
    """Return the text of each data file. Only train has its labels beside its inputs."""
    inputs = table.drop(columns=target_name)
    labels = pd.DataFrame({"label": table[target_name], "unit": assignment["unit"]})
    files = {"train.csv": _to_csv(table[assignment["split"] == "train"])}
    for split in _SCORED_SPLITS:
        in_split = assignment["split"] == split
        files[f"{split}.csv"] = _to_csv(inputs[in_split])
        files[f"{split}_labels.csv"] = _to_csv(labels[in_split])
    return files


def _to_csv(table: pd.DataFrame) -> str:
    return table.to_csv(index=False, lineterminator="\n")


def _locate_table(project: Path, file: Path) -> tuple[str, str]:
    """Return the table's path as a command line gives it, and the pattern that hides it."""
    file = file.resolve()
    if project in file.parents:
        path = file.relative_to(project).as_posix()
        return path, pattern_for(path)
    if Path.home() in file.parents:
        path = f"~/{file.relative_to(Path.home())}"
        return path, path
    return str(file), str(file)


def _goal(target: Target) -> str:
    return (
        f"Predict {target.name} for rows that the model has never seen, "
        f"with a better {target.metric}. {PREDICTIONS} has a header, "
        f"and then for each row of the input, in its order, {target.prediction}."
    )


def _task(goal: str, target: Target, run: str) -> dict[str, Any]:
    evaluation = {
        "produce": _PLACEHOLDER.sub(lambda match: _PLACEHOLDERS[match[0]], run),
        "outputs": [PREDICTIONS],
    }
    for split in _SCORED_SPLITS:
        evaluation[split] = f"python {FOLDER}/score.py {DATA}/{split}_labels.csv {PREDICTIONS}"
    return {
        "goal": goal,
        "metric": {"name": target.metric, "direction": target.direction},
        "eval": evaluation,
        "protected": [f"{FOLDER}/**"],
    }


def _scorer_files(target: Target) -> dict[str, str]:
    settings = {"metric": target.metric, "target": target.name, "classes": target.classes}
    return {
        f"{FOLDER}/score.py": (bundled.STAGES / "score_table.py").read_text(encoding="utf-8"),
        f"{FOLDER}/score.json": json.dumps(settings, ensure_ascii=False, indent=2) + "\n",
    }


def _remarks(
    request: Request, target: Target, splits: "pd.Series[str]", unlabelled_rows: int
) -> list[str]:
    if request.time:
        method = f"by {request.time}, the latest last"
    elif request.group:
        method = f"by {request.group}"
    else:
        method = f"stratified by {target.name}"
    sizes = ", ".join(f"{split} {(splits == split).sum():,}" for split in SHARES)
    remarks = [f"Rows, {method}: {sizes}.", f"For each, the model writes {target.prediction}."]
    if unlabelled_rows:
        remarks.append(f"Left out for having no {target.name}: {unlabelled_rows:,}.")
    return remarks
