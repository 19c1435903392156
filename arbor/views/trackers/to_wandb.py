"""Weights & Biases, in which a study is a group of runs."""

import re
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

import wandb

from arbor.lab import preflight
from arbor.views.trackers.protocol import Group, Run

_NOT_IN_PROJECTS = re.compile(r"[/\\#?%:]")


class Wandb:
    title = "W&B"

    def __init__(self, group: Group) -> None:
        self._group = group
        preflight.ignore_contents(group.folder)
        settings = wandb.setup().settings
        if settings.mode == "disabled":
            raise ValueError("W&B is disabled here. Unset WANDB_MODE, or run `wandb enabled`")
        self._is_offline = settings.mode in ("offline", "dryrun")
        self._project = settings.project or _NOT_IN_PROJECTS.sub("_", group.project)
        place = "offline" if self._is_offline else settings.base_url
        self.destination = f"{place} {settings.entity or ''}/{self._project}"
        self.group_url = ""
        self.command = ""
        if self._is_offline:
            self.command = f"wandb sync {group.shown_folder}/wandb/offline-run-*"

    def send(self, run: Run) -> str:
        if self._is_offline:  # a run can't be taken up again there, so it is written anew
            for earlier in self._group.folder.glob(f"wandb/offline-run-*-{run.key}"):
                shutil.rmtree(earlier)
        stored = self._open(run)
        try:
            verdict = f"verdict: {run.labels['verdict']}"
            others = [tag for tag in stored.tags or () if not tag.startswith("verdict: ")]
            stored.tags = [*others, verdict]
            stored.notes = run.description
            stored.config.update(run.settings | run.labels, allow_val_change=True)
            with tempfile.TemporaryDirectory() as folder:
                _add_history(stored, run, Path(folder))
            stored.summary.update(run.metrics)
            if self._is_offline:
                return ""
            self.group_url = f"{stored.project_url}/groups/{quote(self._group.name, safe='')}"
            return str(stored.url)
        finally:
            stored.finish(exit_code=int(run.has_failed))

    def _open(self, run: Run) -> Any:
        # What the client would record by itself is about this process, and not about the node.
        settings = wandb.Settings(
            console="off",
            disable_code=True,
            disable_git=True,
            git_commit=run.commit,
            save_code=False,
            silent=True,
            x_disable_meta=True,
            x_disable_stats=True,
            x_save_requirements=False,
        )
        return wandb.init(
            id=run.key,
            name=run.name,
            project=self._project,
            group=self._group.name,
            job_type="node" if "parent" in run.labels else "baseline",
            dir=self._group.folder,
            resume=None if self._is_offline else "allow",
            settings=settings,
        )


def _add_history(stored: Any, run: Run, folder: Path) -> None:
    """Log each curve against its own axis, and then the pictures, but no row a second time."""
    rows: dict[tuple[str, float], dict[str, Any]] = defaultdict(dict)
    for curve in run.curves:
        stored.define_metric(curve.axis, hidden=True)
        name = curve.name.replace("*", "_")  # that would be a pattern
        stored.define_metric(name, step_metric=curve.axis)
        for x, value in curve.points:
            rows[curve.axis, x] |= {name: value, curve.axis: x}
    history = [rows[place] for place in sorted(rows)]

    pictures = {}
    for name, content in run.pictures.items():
        (folder / name).write_bytes(content)
        pictures[f"pictures/{name}"] = wandb.Image(str(folder / name))
    if pictures:
        history.append(pictures)
    for step in range(stored.step, len(history)):
        stored.log(history[step], step=step)
