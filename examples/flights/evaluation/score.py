"""Scores submission.csv against one split's labels. It runs none of the model's code."""

import csv
import json
import math
import sys
from bisect import bisect_left, bisect_right
from collections import defaultdict
from pathlib import Path
from statistics import fmean


def read(path: str) -> list[dict[str, str]]:
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_submission(ids: set[str]) -> dict[str, float]:
    try:
        rows = read("submission.csv")
        chances = {row["id"]: float(row["late"]) for row in rows}
    except (OSError, csv.Error, KeyError, TypeError, ValueError):
        sys.exit(
            "submission.csv is missing or unreadable. Write it like data/sample_submission.csv."
        )
    are_finite = all(map(math.isfinite, chances.values()))
    if len(rows) != len(ids) or chances.keys() != ids or not are_finite:
        sys.exit("submission.csv needs exactly one finite number for each id of the split.")
    return chances


def share_below(value: float, ordered: list[float]) -> float:
    return (bisect_left(ordered, value) + bisect_right(ordered, value)) / (2 * len(ordered))


def auc_by_day(late: list[tuple[str, float]], on_time: list[tuple[str, float]]) -> dict[str, float]:
    """Return one value a day, from (date, prediction) pairs: the AUC plus that day's pull on it.

    Their mean is the AUC. Flights of one day are late together, so the day is the unit on which two
    models can be compared. These are DeLong's components, summed by cluster (Obuchowski 1997).
    """
    late_values = sorted(value for _, value in late)
    on_time_values = sorted(value for _, value in on_time)
    late_wins = [(date, share_below(value, on_time_values)) for date, value in late]
    on_time_wins = [(date, 1 - share_below(value, late_values)) for date, value in on_time]
    auc = fmean(share for _, share in late_wins)
    pulls: dict[str, float] = defaultdict(float)
    for wins in (late_wins, on_time_wins):
        for date, share in wins:
            pulls[date] += (share - auc) / len(wins)
    return {date: auc + len(pulls) * pull for date, pull in pulls.items()}


def main(split: str) -> None:
    labels = read("data/dev_labels.csv" if split == "dev" else f"private/{split}_labels.csv")
    chances = read_submission({row["id"] for row in labels})
    late = [(row["date"], chances[row["id"]]) for row in labels if row["late"] == "1"]
    on_time = [(row["date"], chances[row["id"]]) for row in labels if row["late"] == "0"]
    days = auc_by_day(late, on_time)
    per_example = {date: round(value, 6) for date, value in days.items()}
    print(json.dumps({"score": round(fmean(days.values()), 6), "per_example": per_example}))


if __name__ == "__main__":
    main(sys.argv[1])
