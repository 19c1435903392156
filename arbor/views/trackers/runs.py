"""Makes a tracker's run out of each node that has ended, from what agents may know of it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from arbor.config import Config, Scalar
from arbor.curves import Plots, plots_of_run
from arbor.lab.repo import params
from arbor.lab.repo.git import Git
from arbor.text import each_text, one_line
from arbor.tree import ROOT, Node, digest, events as ev
from arbor.tree.agent_view import AgentView, NodeView
from arbor.views.data import wording
from arbor.views.outgoing import Outgoing
from arbor.views.rendering import markdown_text
from arbor.views.trackers.protocol import Group, Run

FOLDER = ".arbor/trackers"
_MAX_TEXT_LENGTH = 2000
_MAX_VALUE_LENGTH = 500
_MAX_PARAMS = 300
_MAX_DEPTH = 8
# An SVG is left out, since it may hold a script.
_PICTURE_SUFFIXES = {"image/png": "png", "image/jpeg": "jpg", "image/gif": "gif"}

_Value = TypeVar("_Value")


@dataclass
class _Attempt:
    began: float
    config: Config  # a resume may change it
    ended: float | None = None


class StudyRuns:
    def __init__(self, study: Outgoing) -> None:
        self._study = study
        reader = study.reader()
        self.tree = tree = reader.tree
        self._attempts = {ROOT: _Attempt(tree.started.at, tree.config)}
        for event in reader.read():
            if isinstance(event, ev.Began):
                self._attempts[event.node] = _Attempt(event.at, tree.config)
            elif isinstance(event, ev.Baselined):
                self._attempts[ROOT].ended = event.at
            elif isinstance(event, ev.Closed | ev.Merged | ev.Carried):
                attempt = self._attempts.get(event.node)
                if attempt and not attempt.ended:
                    attempt.ended = event.at
        self._view = AgentView(tree)

    def group(self) -> Group:
        tree = self.tree
        description = _paragraphs(
            {
                "Goal": tree.goal,
                "Metric": f"{tree.metric}, and {wording.better(tree)}",
                "Held-out scores": f"They are never sent here. See: arbor report {tree.run}",
            }
        )
        return Group(
            id=tree.started.id,
            name=tree.run,
            project=Path(tree.repo).name,
            description=description,
            began=tree.started.at,
            latest=tree.at,
            folder=Path(tree.repo, FOLDER),
            shown_folder=FOLDER,
        )

    def ended(self) -> Iterator[Node]:
        """Yield the baseline, and each node that has run and is not running again."""
        for id, attempt in self._attempts.items():
            node = self.tree.nodes[id]
            if attempt.ended and (id == ROOT or node.status not in ("pending", "running")):
                yield node

    def key(self, node: Node) -> str:
        """Return what names a run. A tracker can't replace metrics, so new ones make a new run."""
        facts = [self.tree.started.id, node.id, node.attempts, node.commit, node.dev]
        return digest(json.dumps(facts).encode())

    def labels(self, node: Node) -> dict[str, str]:
        view = self._view[node.id]
        labels = {
            "node": view.id,
            "parent": view.parent,
            "hypothesis": node.summary if view.parent else "",
            "verdict": _verdict(view, is_held=bool(node.concern)),
            "reason": view.reason,
            "insight": view.insight if view.parent else "",
            "commit": node.commit,
            "branch": node.branch,
        }
        return {name: one_line(text, _MAX_TEXT_LENGTH) for name, text in labels.items() if text}

    def run(self, node: Node) -> Run:
        view = self._view[node.id]
        attempt = self._attempts[node.id]
        plots = plots_of_run(self._study.run_files, node.last_dev_run, "others")
        labels = self.labels(node)
        own_settings = _merged([values.settings for values in plots.own_values])
        own_numbers = _merged([values.numbers for values in plots.own_values])
        settings = {
            **own_settings,
            **_prefixed("params", self._params(node, attempt.config)),
            **_prefixed("choice", view.choices),
            **_prefixed("arbor", _arbors_settings(attempt.config)),
        }
        return Run(
            key=self.key(node),
            name=_name(view, labels["verdict"]),
            began=attempt.began,
            ended=attempt.ended or attempt.began,
            has_failed=view.status == "failed",
            commit=node.commit,
            settings=each_text(settings, self._shown),
            metrics=each_text(own_numbers, self._shown) | self._dev_metrics(node, view),
            curves=plots.curves,
            pictures=_pictures(plots),
            description=_description(labels, plots),
            labels=labels,
        )

    def _shown(self, text: str) -> str:
        return one_line(self._study.held_out.blank(text), _MAX_VALUE_LENGTH)

    def _dev_metrics(self, node: Node, view: NodeView) -> dict[str, float]:
        reported = view.metrics
        if node.id == ROOT and node.last_dev_run:  # the baseline has them only in its run
            reported = node.last_dev_run.metrics
        metrics = {f"dev/{name}": float(value) for name, value in reported.items()}
        if view.dev is not None:
            metrics[f"dev/{self.tree.metric}"] = view.dev
        if view.gain is not None:
            metrics["dev_gain"] = float(f"{view.gain:.12g}")  # without the error of subtracting
        return metrics

    def _params(self, node: Node, config: Config) -> dict[str, Scalar]:
        """Return the values of the params file in the node's commit."""
        path = PurePosixPath(config.task.folder, config.task.params_file).as_posix()
        if not node.commit or self._study.held_out.names(path):
            return {}
        data = params.load(path, Git(Path(self.tree.repo)).content(node.commit, path))
        values: dict[str, Scalar] = {}
        if isinstance(data, dict):
            _add_leaves(values, data, [])
        return values


def _add_leaves(values: dict[str, Scalar], data: dict[Any, Any], above: list[str]) -> None:
    for key, value in data.items():
        path = [*above, str(key)]
        if len(values) >= _MAX_PARAMS:
            return
        if isinstance(value, dict) and len(path) < _MAX_DEPTH:
            _add_leaves(values, value, path)
        else:
            is_plain = isinstance(value, bool | int | float | None)
            values[".".join(path)] = value if is_plain else str(value)


def _merged(runs: list[dict[str, _Value]]) -> dict[str, _Value]:
    """Return the values of an evaluation's own runs. Where those differ, each has its number."""
    merged = {}
    for number, values in enumerate(runs, start=1):
        for name, value in values.items():
            differs = any(repr(other.get(name, value)) != repr(value) for other in runs)
            merged[f"run {number}/{name}" if differs else name] = value
    return merged


def _prefixed(prefix: str, values: dict[str, Any]) -> dict[str, Scalar]:
    return {f"{prefix}.{name}": value for name, value in values.items()}


def _arbors_settings(config: Config) -> dict[str, Scalar]:
    """Return the few settings that say how a node was made, and name nothing held out."""
    settings: dict[str, Scalar] = {
        "seed": config.seed,
        "gate": config.gate.kind,
        "executor": config.executor.kind,
    }
    if model := config.llm.executor_model or config.llm.model:
        settings["model"] = model
    return settings


def _name(view: NodeView, verdict: str) -> str:
    """Name a run with its verdict, since a list of runs shows little else at first."""
    if view.id == ROOT:
        return "baseline"
    attempt = f", attempt {view.attempts}" if view.attempts > 1 else ""
    return f"{view.id} ({verdict}{attempt}): {view.title}"


def _verdict(view: NodeView, is_held: bool) -> str:
    if view.id == ROOT:
        return "baseline"
    if view.status in ("merged", "failed"):
        return view.status
    if view.carried:
        return "carried"
    return "held for review" if is_held else "not merged"


def _description(labels: dict[str, str], plots: Plots) -> str:
    verdict = labels["verdict"]
    reason = labels.get("reason", verdict)
    return _paragraphs(
        {
            "Hypothesis": labels.get("hypothesis", ""),
            "Verdict": reason if reason.startswith(verdict) else f"{verdict}: {reason}",
            "Insight": labels.get("insight", ""),
            "Not shown": " ".join(map(str, plots.notes)),
        }
    )


def _paragraphs(texts: dict[str, str]) -> str:
    shown = {label: markdown_text(text, _MAX_TEXT_LENGTH) for label, text in texts.items() if text}
    return "\n\n".join(f"**{label}:** {text}" for label, text in shown.items())


def _pictures(plots: Plots) -> dict[str, bytes]:
    pictures: dict[str, bytes] = {}
    for picture in plots.pictures:
        suffix = _PICTURE_SUFFIXES.get(picture.media_type)
        stem = re.sub(r"[^\w-]", "_", PurePosixPath(picture.source).stem)[:50]
        if f"{stem}.{suffix}" in pictures:
            stem += f"_{len(pictures) + 1}"
        if suffix:
            pictures[f"{stem}.{suffix}"] = picture.content
    return pictures
