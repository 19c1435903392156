"""Runs a model on a table's split, fold by fold, and keeps later rows out of its predictions.

Usage: `python predict.py SPLIT OUTPUT COMMAND`. In the command, {train}, {input} and {output}
stand for the files of one run.
"""

from __future__ import annotations

import csv
import ctypes
import math
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import cache, partial
from itertools import groupby
from pathlib import Path

sys.dont_write_bytecode = True  # this folder is protected

from table_files import SETTINGS, normalize, read_columns, read_predictions  # noqa: E402

DATA = Path(__file__).parent / "data"
MAX_CUTS = 6  # runs on the rows up to some time
MAX_OTHER_ROUNDING = 1e-5  # as a share of the predictions' range
# Linux's flags for unshare and mount.
CLONE_NEWNS = 0x20000
CLONE_NEWUSER = 0x10000000
MS_BIND = 0x1000


class Model:
    """The user's command, with the rows that it learns from and those that it must predict."""

    def __init__(self, command: str, train: Path, input_file: Path, scratch: Path) -> None:
        self.command = command
        self.train = train
        self.input_file = input_file
        self.scratch = scratch

    def predict(self, rows: Sequence[int]) -> list[str]:
        """Run the command on these rows of the input, and return their predictions."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            files = {name: Path(folder, f"{name}.csv") for name in ("input", "output")}
            files["train"] = self.train
            copy_rows(self.input_file, files["input"], rows, without=SETTINGS["target"])
            command = re.sub(
                r"\{(train|input|output)\}",
                lambda match: shlex.quote(str(files[match[1]])),
                self.command,
            )
            shell = shutil.which("bash") or "/bin/sh"
            exit_code = subprocess.call([shell, "-c", command], preexec_fn=hiding(self.input_file))
            if exit_code:
                sys.exit(
                    f"The model failed, with exit code {exit_code}. It was given {len(rows)} rows, "
                    "and must work on any part of the input."
                )
            return read_predictions(files["output"], files["input"], len(rows))


def hide(file: Path) -> None:
    """Make the file look empty to this process and its children, by a mount of their own."""
    libc = ctypes.CDLL(None, use_errno=True)
    user, group = os.getuid(), os.getgid()
    if libc.unshare(CLONE_NEWUSER | CLONE_NEWNS):
        raise OSError(ctypes.get_errno(), "no namespace")
    # Root stays unmapped, since it would keep the right to undo the mount.
    if user:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    if libc.mount(os.fsencode(os.devnull), os.fsencode(file.resolve()), None, MS_BIND, None):
        raise OSError(ctypes.get_errno(), "no mount")


@cache
def hiding(file: Path) -> Callable[[], None] | None:
    """Return what hides the file from a command, or None where the system doesn't allow that."""
    try:
        subprocess.call(["true"], preexec_fn=partial(hide, file))
    except subprocess.SubprocessError:
        return None
    return partial(hide, file)


def copy_rows(source: Path, copy: Path, rows: Iterable[int], without: str | None = None) -> None:
    """Copy the header and these rows, which are numbered from 0, less the column `without`."""
    wanted = set(rows)
    with source.open(encoding="utf-8", newline="") as old:
        reader = csv.reader(old)
        header = next(reader)
        places = [place for place, title in enumerate(header) if title != without]
        with copy.open("w", encoding="utf-8", newline="") as new:
            writer = csv.writer(new, lineterminator="\n")
            writer.writerow([header[place] for place in places])
            for number, row in enumerate(reader):
                if number in wanted:
                    writer.writerow([row[place] for place in places])


def predict_in_time(model: Model, rows: list[int]) -> list[str]:
    """Return the predictions for rows in the order of time. Exit if one depends on a later row.

    A run for each time would take too long. So one run on half of the times finds the predictions
    that depend on other rows at all, and some of those are made again with no later row.
    """
    title = SETTINGS["time"].casefold()
    times = read_columns(model.input_file, [title])[title]
    steps = [list(step) for _, step in groupby(rows, key=times.__getitem__)]
    predictions = dict(zip(rows, model.predict(rows)))  # noqa: B905

    # The last time is always left out, and of each two neighbours one is.
    chance = random.Random(os.environ.get("ARBOR_SEED", "0"))
    half = [chance.choice(steps[start : start + 2]) for start in range(0, len(steps) - 2, 2)]
    half_rows = [row for step in half or steps[:1] for row in step]
    changes = changed_predictions(model, half_rows, predictions)

    by_change = sorted(half or steps[:1], key=lambda step: -max(changes.get(it, 0) for it in step))
    suspects = [step for step in by_change if any(row in changes for row in step)]
    # Half of the cuts go where the change was largest, and the rest anywhere.
    largest, others = suspects[: MAX_CUTS // 2], suspects[MAX_CUTS // 2 :]
    for step in largest + chance.sample(others, min(len(others), MAX_CUTS // 2)):
        up_to_step = rows[: rows.index(step[-1]) + 1]
        if changed_predictions(model, up_to_step, predictions):
            sys.exit(explain_change(model, rows, predictions))
    return list(predictions.values())


def changed_predictions(
    model: Model, rows: list[int], predictions: dict[int, str]
) -> dict[int, float]:
    """Predict these rows again, and return how far each prediction moved, if beyond rounding."""
    values = {row: normalize(cell) for row, cell in predictions.items()}
    numbers = [float(value) for value in values.values() if isinstance(value, Decimal)]
    rounding = MAX_OTHER_ROUNDING * (max(numbers, default=0) - min(numbers, default=0))
    changes = {}
    for row, cell in zip(rows, model.predict(rows)):  # noqa: B905
        old, new = values[row], normalize(cell)
        if isinstance(old, str) or isinstance(new, str):
            if old != new:
                changes[row] = 1.0
        elif not math.isclose(old, new, rel_tol=1e-12, abs_tol=rounding):
            changes[row] = abs(float(old - new))
    return changes


def explain_change(model: Model, rows: list[int], predictions: dict[int, str]) -> str:
    if changed_predictions(model, rows, predictions):
        return (
            "The model's predictions differ from run to run, so nothing shows that they use no "
            "later row. Take every random choice from $ARBOR_SEED, or from {seed} in its command."
        )
    return (
        f"A prediction changed when the rows with a later {SETTINGS['time']} were left out. "
        "It may use the training rows, and the input up to its own time. Look for a shift "
        "backwards, a centred window, or a mean or a scaling that is taken over the whole input."
    )


def predict(model: Model, rows: list[int]) -> list[str]:
    return predict_in_time(model, rows) if SETTINGS["time"] else model.predict(rows)


def predict_out_of_fold(command: str, scratch: Path) -> list[str]:
    """Predict each fold of the training rows from the others, or from the earlier ones."""
    folds = [int(cell) for cell in read_columns(DATA / "train_folds.csv", ["fold"])["fold"]]
    predictions: dict[int, str] = {}
    for fold in range(1, max(folds) + 1):
        if SETTINGS["time"]:
            learned = [row for row, other in enumerate(folds) if other < fold]
        else:
            learned = [row for row, other in enumerate(folds) if other != fold]
        train = scratch / "train.csv"
        copy_rows(DATA / "train.csv", train, learned)
        rows = [row for row, other in enumerate(folds) if other == fold]
        model = Model(command, train, DATA / "train.csv", scratch)
        predictions.update(zip(rows, predict(model, rows)))  # noqa: B905
    return [predictions[row] for row in sorted(predictions)]


def predict_split(command: str, split: str, scratch: Path) -> list[str]:
    input_file = DATA / f"{split}.csv"
    with input_file.open(encoding="utf-8", newline="") as file:
        row_count = sum(1 for _ in csv.reader(file)) - 1
    model = Model(command, DATA / "train.csv", input_file, scratch)
    return predict(model, list(range(row_count)))


def main(split: str, output: str, command: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if split == "dev" and SETTINGS["folds"]:
            predictions = predict_out_of_fold(command, Path(scratch))
        else:
            predictions = predict_split(command, split, Path(scratch))
    with Path(output).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerows([cell] for cell in ["prediction", *predictions])


if __name__ == "__main__":
    main(*sys.argv[1:])
