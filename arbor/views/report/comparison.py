"""The studies of a sweep side by side, grouped over seeds."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from arbor.text import duration, number, one_line
from arbor.tree import UNFINISHED, Session, Split, Tree
from arbor.views.data import score, wording
from arbor.views.rendering import render
from arbor.views.report.chart import Axis
from arbor.views.terminal.rich_text import table
from arbor.views.web.export import csv_text

SPLITS: list[Split] = ["final", "test", "dev"]
FIGURES = [
    "split",
    "baseline",
    "best",
    "gain",
    "merged",
    "experiments",
    "seconds",
    "tokens",
    "cost",
]
Row = dict[str, Any]


@dataclass(frozen=True)
class SweptStudy:
    settings: dict[str, str]
    tree: Tree | None

    @property
    def ending(self) -> str:
        return (
            "failed to start"
            if not self.tree
            else self.tree.stopped.reason
            if self.tree.stopped
            else "unfinished"
        )

    @property
    def finished(self) -> Tree | None:
        """A study that was cut short would drag its group down, so it is listed and not averaged."""
        tree = self.tree
        return (
            tree
            if tree
            and tree.stopped
            and self.ending not in (*UNFINISHED, "aborted")
            and tree.root.dev is not None
            else None
        )


def _job(overrides: list[str], session: Session | None) -> SweptStudy:
    settings = {
        key.lstrip("+"): value
        for key, _, value in (override.partition("=") for override in overrides)
    }
    return SweptStudy(settings, session.load() if session and session.has_started else None)


def _figures(trees: list[Tree]) -> list[Row]:
    """Each study's figures, on the most independent split that all of them have."""
    rows: list[Row] = []
    for split in SPLITS:
        rows = [
            {
                "split": split,
                "baseline": baseline,
                "best": best,
                "gain": tree.objective.gain(baseline, best),
                "merged": len(tree.merged),
                "experiments": tree.cycles,
                "seconds": tree.clock,
                "tokens": tree.usage.tokens,
                "cost": tree.usage.cost,
            }
            for tree in trees
            if (baseline := score(tree, tree.root, split)) is not None
            and (best := score(tree, tree.trunk, split)) is not None
        ]
        if len(rows) == len(trees):
            break
    return rows


def _means(rows: list[Row]) -> Row:
    if not rows:
        return {}
    columns = {name: [row[name] for row in rows] for name in FIGURES[1:]}
    means = {name: None if None in values else fmean(values) for name, values in columns.items()}
    return {
        "split": rows[0]["split"],
        **means,
        "gain_sd": stdev(columns["gain"]) if len(rows) > 1 else None,
    }


def _cells(group: Row) -> list[str]:
    studies = f"{group['finished']} of {group['jobs']}"
    if not group["finished"]:
        return [studies, *["-"] * len(FIGURES)]
    spread = "" if group["gain_sd"] is None else f" ± {group['gain_sd']:.2g}"
    return [
        studies,
        group["split"],
        number(group["baseline"]),
        number(group["best"]),
        wording.signed(group["gain"]) + spread,
        f"{group['merged']:.3g}",
        f"{group['experiments']:.3g}",
        duration(group["seconds"]),
        wording.rounded(round(group["tokens"])),
        wording.dollars(group["cost"]),
    ]


def _label(settings: dict[str, str], keys: list[str]) -> str:
    return " ".join(f"{key}={settings[key]}" for key in keys if key in settings) or "all"


def compare(jobs: list[tuple[list[str], Session | None]], folder: Path) -> str:
    """The table, which is also saved in `folder` with a chart and as CSV. Each job comes with its overrides."""
    loaded = [_job(*job) for job in jobs]
    every_key = dict.fromkeys(key for job in loaded for key in job.settings)
    varying = [key for key in every_key if len({job.settings.get(key) for job in loaded}) > 1]
    keys = [key for key in varying if key != "seed"]
    grouped: dict[str, list[SweptStudy]] = defaultdict(list)
    for job in loaded:
        grouped[_label(job.settings, keys)].append(job)

    groups: list[Row] = []
    studies: list[Row] = []
    for label, members in grouped.items():
        rows = _figures([tree for job in members if (tree := job.finished)])
        facts = {
            "label": label,
            "jobs": len(members),
            "finished": len(rows),
            "gains": [row["gain"] for row in rows],
        }
        groups.append(members[0].settings | facts | _means(rows))
        remaining = iter(rows)
        for job in members:
            facts = {"run": job.tree and job.tree.run, "stop_reason": job.ending}
            studies.append(job.settings | facts | (next(remaining) if job.finished else {}))

    titles = [*keys, "studies", *(name.replace("seconds", "time") for name in FIGURES)]
    cells = [[*(group.get(key, "") for key in keys), *_cells(group)] for group in groups]
    lines = [
        table(titles, cells, right=range(len(keys) + 2, len(titles))).plain,
        "",
        "Each figure is the mean over seeds; ± is their standard deviation. A positive gain is an improvement.",
        *(
            f"Left out: {one_line(_label(job.settings, varying), 200)} ({job.ending})"
            for job in loaded
            if not job.finished
        ),
    ]
    axis = Axis.around([0, *(gain for group in groups for gain in group["gains"])], 24, 856)
    files = {
        "comparison.txt": "\n".join(lines) + "\n",
        "comparison.csv": csv_text([*keys, "jobs", "finished", *FIGURES, "gain_sd"], groups),
        "studies.csv": csv_text([*varying, "run", "stop_reason", *FIGURES], studies),
        "comparison.svg": render("comparison.svg", groups=groups, x=axis),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(content, encoding="utf-8", newline="")
    return "\n".join([*lines, f"The table, its chart and CSV files are in {folder}"])
