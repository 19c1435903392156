"""Adapts a competition of MLE-bench.

`prepare` cuts dev and test from the public training data, and a split's name grades submission.csv.
Each split's answers are laid out as a prepared competition, so `mlebench grade-sample` scores all
three with the competition's own metric. Only `final` uses the real private answers.
"""

import csv
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from common import DATA, data_folder, need_program, setting, shuffle_key

Row = dict[str, str]
MEDALS = ["gold_medal", "silver_medal", "bronze_medal", "any_medal", "above_median"]


def competition() -> str:
    return setting("MLE_COMPETITION", "a competition's id, such as spaceship-titanic")


def read(path: Path) -> tuple[list[str], list[Row]]:
    if not path.is_file():
        sys.exit(
            f"There is no {path}. "
            "This task takes competitions of train.csv, test.csv and sample_submission.csv."
        )
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file)
        return list(rows.fieldnames or []), list(rows)


def write(path: Path, columns: list[str], rows: Iterable[Row]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


def cut(prepared: Path) -> None:
    public = prepared / "public"
    name = competition()
    columns, rows = read(public / "train.csv")
    inputs = read(public / "test.csv")[0]
    outputs, sample = read(public / "sample_submission.csv")
    private = {path.name: read(path)[0] for path in (prepared / "private").glob("*.csv")}
    unknown = set(inputs).union(outputs, *private.values()) - set(columns)
    if unknown or not private or any(path.is_dir() for path in public.iterdir()):
        sys.exit(
            f"{name} can't be split here: it must be CSV files only, "
            "with its answers in the columns of train.csv "
            f"(which lacks {sorted(unknown)[:5]}). "
            "Write its splits yourself, and use plugin=mle_kaggle."
        )
    if len(rows) < 10 or not sample:
        sys.exit(f"{public} needs ten training rows and a sample submission with a row.")

    order = sorted(range(len(rows)), key=shuffle_key)
    tenth = len(rows) // 10
    write(DATA / "train.csv", columns, (rows[at] for at in sorted(order[2 * tenth :])))
    guess = {column: sample[0][column] for column in outputs if column not in inputs}
    for split, chosen in {"dev": order[:tenth], "test": order[tenth : 2 * tenth]}.items():
        held = [rows[at] for at in chosen]
        write(DATA / split / "test.csv", inputs, held)
        write(DATA / split / "sample_submission.csv", outputs, (row | guess for row in held))
        graded = DATA / "answers" / split / name / "prepared"
        write(graded / "public" / "sample_submission.csv", outputs, (row | guess for row in held))
        for file, names in private.items():
            write(graded / "private" / file, names, held)
    (DATA / "final").mkdir()
    for file in ("test.csv", "sample_submission.csv"):
        shutil.copy(public / file, DATA / "final")
    shutil.copy(public / "description.md", DATA)
    shutil.copytree(prepared, DATA / "answers" / "final" / name / "prepared")


def prepare() -> None:
    data_dir = Path(setting("MLE_DATA_DIR", "mlebench's data folder")).expanduser()
    prepared = data_dir / competition() / "prepared"
    need_program("mlebench", "Install it from a checkout of openai/mle-bench.")
    if not (prepared / "public" / "description.md").is_file():
        sys.exit(
            f"{prepared} is not ready. Run `mlebench prepare -c {competition()}`, "
            "or set task.vars.MLE_DATA_DIR."
        )
    if not Path("solution.py").is_file():
        sys.exit(
            "Commit a solution.py that takes a folder and writes submission.csv. "
            "This one will do:\n"
            "import shutil, sys; "
            'shutil.copy(sys.argv[1] + "/sample_submission.csv", "submission.csv")'
        )
    csv.field_size_limit(2**30)
    recipe = str([(path, path.stat().st_mtime) for path in sorted(prepared.glob("*/*"))])
    with data_folder(recipe) as empty:
        if empty:
            cut(prepared)
    print(
        f"Dev and test are each a tenth of {competition()}'s train.csv. "
        "Its private answers score the final split."
    )


def grade(split: str) -> None:
    answers = str(DATA / "answers" / split)
    command = ["mlebench", "grade-sample", "submission.csv", competition(), "--data-dir", answers]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    # A report is a log line, and then indented JSON.
    reports = re.findall(r"^\[.*\] (\{\n(?:    .*\n)+\})$", done.stderr, re.MULTILINE)
    if done.returncode or not reports:
        sys.exit(f"{done.stderr[-2000:]}\nmlebench exited with {done.returncode} and no report.")
    report = json.loads(reports[-1])
    if report["score"] is None:  # with exit code 0
        log = done.stderr.partition("Competition report:")[0]
        sys.exit(f"{log[-2000:]}\nsubmission.csv is missing or not valid.")
    keys = ["score", "is_lower_better"]
    # The leaderboard's thresholds mean nothing on a split of the training data.
    if split == "final":
        keys += MEDALS
    print(json.dumps({key: report[key] for key in keys}))


if __name__ == "__main__":
    if sys.argv[1] == "prepare":
        prepare()
    else:
        grade(sys.argv[1])
