"""The studies of a sweep side by side, grouped over seeds."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from arbor.digits import ScoreFormat, rough
from arbor.text import duration, one_line
from arbor.tree import UNFINISHED, Session, Split, Tree
from arbor.views.data import score, wording
from arbor.views.rendering import render
from arbor.views.report.chart import Axis
from arbor.views.terminal.rich_text import table
from arbor.views.web.export import csv_text

Row = dict[str, Any]

_MOST_INDEPENDENT_FIRST: list[Split] = ["final", "test", "dev"]
_AVERAGED = ["baseline", "best", "gain", "merged", "experiments", "seconds", "tokens", "cost"]
_FIGURES = ["split", *_AVERAGED]
_CHART_LEFT = 24  # in pixels
_CHART_RIGHT = 856
_LEGEND = (
    "Each figure is the mean over seeds; ± is their standard deviation. "
    "A positive gain is an improvement."
)


@dataclass
class _Job:
    """One study of a sweep."""

    settings: dict[str, str]
    tree: Tree | None  # None if it failed to start
    figures: Row = field(default_factory=dict)  # empty unless it finished

    @property
    def ending(self) -> str:
        if not self.tree:
            return "failed to start"
        return self.tree.stopped.reason if self.tree.stopped else "unfinished"

    @property
    def has_finished(self) -> bool:
        """A study that was cut short would drag its group down, so it is not averaged."""
        if not self.tree or not self.tree.stopped or self.tree.root.dev is None:
            return False
        return self.tree.stopped.reason not in (*UNFINISHED, "aborted")


def compare(jobs: list[tuple[list[str], Session | None]], folder: Path) -> str:
    """Return a sweep's table, and save it in `folder` with a chart and as CSV.

    Each job is a study's overrides and its session, or None if it has none.
    """
    loaded = [_load_job(overrides, session) for overrides, session in jobs]
    varying_keys = _varying_keys(loaded)
    group_keys = [key for key in varying_keys if key != "seed"]
    groups: dict[str, list[_Job]] = defaultdict(list)
    for job in loaded:
        groups[_label(job.settings, group_keys)].append(job)

    group_rows = []
    study_rows = []
    for label, members in groups.items():
        _fill_in_figures(members)
        group_rows.append(_group_row(label, members))
        study_rows += [_study_row(job) for job in members]

    lines = [_table(group_keys, group_rows), "", _LEGEND]
    for job in loaded:
        if not job.has_finished:
            label = one_line(_label(job.settings, varying_keys), 200)
            lines.append(f"Left out: {label} ({job.ending})")
    text = "\n".join(lines) + "\n"

    group_columns = [*group_keys, "jobs", "finished", *_FIGURES, "gain_sd"]
    study_columns = [*varying_keys, "run", "stop_reason", *_FIGURES]
    files = {
        "comparison.txt": text,
        "comparison.csv": csv_text(group_columns, group_rows),
        "studies.csv": csv_text(study_columns, study_rows),
        "comparison.svg": _chart(group_rows),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(content, encoding="utf-8", newline="")
    return f"{text}The table, its chart and CSV files are in {folder}"


def _load_job(overrides: list[str], session: Session | None) -> _Job:
    settings = {}
    for override in overrides:
        key, _, value = override.partition("=")
        settings[key.lstrip("+")] = value
    tree = session.load() if session and session.has_started else None
    return _Job(settings, tree)


def _varying_keys(jobs: list[_Job]) -> list[str]:
    keys = dict.fromkeys(key for job in jobs for key in job.settings)
    return [key for key in keys if len({job.settings.get(key) for job in jobs}) > 1]


def _label(settings: dict[str, str], keys: list[str]) -> str:
    return " ".join(f"{key}={settings[key]}" for key in keys if key in settings) or "all"


def _fill_in_figures(group: list[_Job]) -> None:
    """Give each finished study its figures, on the most independent split that all of them have."""
    finished = [job for job in group if job.has_finished]
    for split in _MOST_INDEPENDENT_FIRST:
        for job in finished:
            job.figures = _figures(job.tree, split) if job.tree else {}
        if all(job.figures for job in finished):
            return


def _figures(tree: Tree, split: Split) -> Row:
    """Return a study's figures on a split, or none if it wasn't scored there."""
    baseline = score(tree, tree.root, split)
    best = score(tree, tree.trunk, split)
    if baseline is None or best is None:
        return {}
    return {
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


def _study_row(job: _Job) -> Row:
    run = job.tree.run if job.tree else None
    return {**job.settings, "run": run, "stop_reason": job.ending, **job.figures}


def _group_row(label: str, group: list[_Job]) -> Row:
    studies = [job.figures for job in group if job.figures]
    gains = [study["gain"] for study in studies]
    row: Row = dict(group[0].settings)
    row.update(label=label, jobs=len(group), finished=len(studies), gains=gains)
    if not studies:
        return row

    row["split"] = studies[0]["split"]
    for name in _AVERAGED:
        values = [study[name] for study in studies]
        row[name] = None if None in values else fmean(values)
    row["gain_sd"] = stdev(gains) if len(gains) > 1 else None
    return row


def _table(keys: list[str], groups: list[Row]) -> str:
    figure_titles = [name.replace("seconds", "time") for name in _AVERAGED]
    text_titles = [*keys, "studies", "split"]
    titles = text_titles + figure_titles
    digits = ScoreFormat.of(group.get(side) for group in groups for side in ("baseline", "best"))
    rows = []
    for group in groups:
        settings = [group.get(key, "") for key in keys]
        studies = f"{group['finished']} of {group['jobs']}"
        rows.append([*settings, studies, *_figure_cells(group, digits)])
    return table(titles, rows, right=range(len(text_titles), len(titles))).plain


def _figure_cells(group: Row, digits: ScoreFormat) -> list[str]:
    if not group["finished"]:
        return ["-"] * len(_FIGURES)
    gain = digits.gain(group["gain"])
    if group["gain_sd"] is not None:
        gain += f" ± {rough(group['gain_sd'])}"
    return [
        group["split"],
        digits.score(group["baseline"]),
        digits.score(group["best"]),
        gain,
        f"{group['merged']:.3g}",
        f"{group['experiments']:.3g}",
        duration(group["seconds"]),
        wording.rounded(round(group["tokens"])),
        wording.dollars(group["cost"]),
    ]


def _chart(groups: list[Row]) -> str:
    gains = [gain for group in groups for gain in group["gains"]]
    axis = Axis.around([0, *gains], _CHART_LEFT, _CHART_RIGHT)
    return render("comparison.svg", groups=groups, x=axis)
