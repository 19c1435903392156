"""Builds the harness for a table: its splits as files, the scorer, and the task."""

import json
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from arbor import bundled
from arbor.bench.harness import Harness
from arbor.bench.layout import DATA, FOLDER, access_settings, pattern_for, readme_and_gitignore
from arbor.bench.table.cells import Table
from arbor.bench.table.data_files import SCORED_SPLITS, data_files
from arbor.bench.table.leaks import find_warnings
from arbor.bench.table.reading import read_table
from arbor.bench.table.relations import Relations, by_copies, by_group, by_time
from arbor.bench.table.splitting import Splits, assign_splits, check_row_count
from arbor.bench.table.target import Target, read_target, remove_unlabelled_rows
from arbor.errors import UsageError

PREDICTIONS = "arbor-predictions.csv"
MAX_FOLDS = 20
_PLACEHOLDERS = {
    "{train}": f"{DATA}/train.csv",
    "{input}": f"{DATA}/{{split}}.csv",
    "{output}": PREDICTIONS,
}
_PLACEHOLDER = re.compile("|".join(map(re.escape, _PLACEHOLDERS)))


@dataclass(frozen=True)
class Request:
    """The options of `arbor bench table`."""

    file: Path
    target: str
    run: str
    metric: str | None = None
    positive: str | None = None
    group: str | None = None
    time: str | None = None
    drop: list[str] = field(default_factory=list)
    independent: bool = False
    folds: int | None = None

    def command(self, source: str) -> str:
        """Return the command line that makes this request for the table at `source`."""
        options = [
            ("--target", self.target),
            ("--run", self.run),
            ("--metric", self.metric),
            ("--positive", self.positive),
            ("--group", self.group),
            ("--time", self.time),
            ("--folds", self.folds),
        ]
        options += [("--drop", name) for name in self.drop]
        arguments = [f"{flag}={value}" for flag, value in options if value]
        if self.independent:
            arguments.append("--independent")
        return shlex.join(["arbor", "bench", "table", source, *arguments])


def build(project: Path, request: Request) -> Harness:
    """Read and split the table, and return the harness that scores predictions of its target."""
    _check_request(request)
    table = read_table(request.file, request.target, request.drop)
    target_name = table.find(request.target)
    inputs = _input_columns(table, target_name, request)
    remove_unlabelled_rows(table, target_name)
    check_row_count(len(table), target_name)
    target = read_target(table, target_name, request.metric, request.positive)
    relations = _find_relations(table, inputs, target, request)
    splits = assign_splits(target, relations, request.folds)
    data = data_files(table, inputs, target_name, splits)

    source, source_pattern = _locate_table(project, request.file)
    access = access_settings(data)
    access["labels"].append(source_pattern)
    goal = _goal(target, relations, request)
    scripts = _scripts(target, relations, request)
    return Harness(
        title=f"Add a benchmark for predicting {target.name}",
        task=_task(goal, target, request) | access,
        files=scripts | readme_and_gitignore(goal, request.command(source)),
        commands=[request.run],
        data=data,
        remarks=[*table.remarks, *relations.remarks, *_remarks(request, target, relations, splits)],
        warnings=[*relations.warnings, *find_warnings(table, inputs, target, splits)],
    )


def _check_request(request: Request) -> None:
    needed = ["{input}", "{output}"]
    if request.folds:
        needed.append("{train}")
    for placeholder in needed:
        if placeholder not in request.run:
            example = "--run 'python model.py {train} {input} {output}'"
            raise UsageError(f"--run needs {placeholder}, as in: {example}")
    if sum(map(bool, (request.group, request.time, request.independent))) > 1:
        raise UsageError(
            "Give only one: --group if the model must serve new groups, --time for later rows, "
            "or --independent if the rows are unrelated."
        )
    if request.folds is not None and not 2 <= request.folds <= MAX_FOLDS:
        raise UsageError(f"--folds takes a number from 2 to {MAX_FOLDS}, such as 5.")


def _input_columns(table: Table, target_name: str, request: Request) -> list[str]:
    dropped = {table.find(name) for name in request.drop}
    for name in (*request.drop, request.group, request.time):
        if name and table.find(name) == target_name:
            raise UsageError(f"{target_name!r} is the target. It can't be dropped, or split by.")
    if request.time and table.find(request.time) in dropped:
        raise UsageError("The column of --time can't be dropped: it tells which rows are later.")
    inputs = [name for name in table.columns if name != target_name and name not in dropped]
    if not inputs:
        raise UsageError(f"The table has no column beside {target_name!r} to predict it from.")
    return inputs


def _find_relations(table: Table, inputs: list[str], target: Target, request: Request) -> Relations:
    if request.time:
        return by_time(table, table.find(request.time))
    if request.group:
        return by_group(table, table.find(request.group), inputs, target)
    return by_copies(table, inputs, target, request.independent)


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


def _goal(target: Target, relations: Relations, request: Request) -> str:
    goal = (
        f"Predict {target.name} for rows that the model has never seen, "
        f"with a better {target.metric}. {PREDICTIONS} has a header, "
        f"and then for each row of the input, in its order or beside its id, {target.prediction}. "
        "Every random choice follows $ARBOR_SEED."
    )
    if relations.are_times:
        goal += f" A prediction may use no row of the input with a later {relations.column}."
    if request.folds:
        goal += (
            f" Dev is scored in {request.folds} folds of the training rows, so the model learns "
            "only from the file that it is given, and keeps nothing between runs."
        )
    return goal


def _task(goal: str, target: Target, request: Request) -> dict[str, Any]:
    run = request.run.replace("{seed}", "$ARBOR_SEED")
    if request.time or request.folds:
        produce = f"python -BE {FOLDER}/predict.py {{split}} {PREDICTIONS} {shlex.quote(run)}"
    else:
        produce = _PLACEHOLDER.sub(lambda match: _PLACEHOLDERS[match[0]], run)
    evaluation = {"produce": produce, "outputs": [PREDICTIONS]}
    for split in SCORED_SPLITS:
        evaluation[split] = f"python {FOLDER}/score.py {DATA}/{split}_labels.csv {PREDICTIONS}"
    return {
        "goal": goal,
        "metric": {"name": target.metric, "direction": target.direction},
        "eval": evaluation,
        "protected": [f"{FOLDER}/**"],
    }


def _scripts(target: Target, relations: Relations, request: Request) -> dict[str, str]:
    """Return the files that run and score the model."""
    sources = {"score.py": "score_table.py", "table_files.py": "table_files.py"}
    if request.time or request.folds:
        sources["predict.py"] = "predict_table.py"
    files = {}
    for name, source in sources.items():
        files[f"{FOLDER}/{name}"] = (bundled.STAGES / source).read_text(encoding="utf-8")
    settings = {
        "metric": target.metric,
        "target": target.name,
        "classes": target.classes,
        "positive": target.positive,
        "time": relations.column if relations.are_times else None,
        "folds": request.folds,
    }
    files[f"{FOLDER}/score.json"] = json.dumps(settings, ensure_ascii=False, indent=2) + "\n"
    return files


def _remarks(request: Request, target: Target, relations: Relations, splits: Splits) -> list[str]:
    if relations.are_times:
        method = f"by {relations.column}, the latest last"
    elif relations.column:
        method = f"by {relations.column}"
    else:
        method = f"stratified by {target.name}"
    sizes = {split: len(rows) for split, rows in splits.rows.items()}
    if request.folds:
        del sizes["dev"]
        sizes = {"train and dev": sizes.pop("train")} | sizes
    remarks = [
        f"Rows, {method}: {', '.join(f'{split} {size:,}' for split, size in sizes.items())}.",
        f"For each, the model writes {target.prediction}.",
    ]
    if request.folds:
        remarks.append(
            f"Dev is scored in {request.folds} folds. Its rows, which agents can read, also train "
            "the model that test and final score. No model learns from those two."
        )
    if "{seed}" not in request.run and "ARBOR_SEED" not in request.run:
        remarks.append(
            "If the model makes random choices, seed it from $ARBOR_SEED, or from {seed} in --run. "
            "With a fixed seed, a gain is proven only for that one trained model."
        )
    return remarks
