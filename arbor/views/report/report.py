"""`REPORT.md` and the files beside it: what a researcher would forward."""

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from arbor.lab.repo import outputs
from arbor.lab.repo.written import Written
from arbor.tree import PICTURE, Node, Session, Tree
from arbor.views.data import gate_split, load_now, score
from arbor.views.data.caveats import describe_audit
from arbor.views.data.files import dev_run_file, is_png
from arbor.views.data.glossary import SPLITS
from arbor.views.data.memory import remembered
from arbor.views.data.next_steps import commands, next_step
from arbor.views.data.objectives import objective_changes, unguarded_changes
from arbor.views.data.overview import overview, with_nodes
from arbor.views.data.result import Conclusion, result
from arbor.views.data.summary import score_format
from arbor.views.data.tuning import describe_tuning
from arbor.views.outgoing import Outgoing
from arbor.views.rendering import render
from arbor.views.report.chart import chart, front_charts
from arbor.views.trackers.receipts import Receipts

_REPORT = "REPORT.md"
_CHART = "scores.svg"
_MAX_LISTED = 25  # nodes of one kind; the rest are in tree.json

log = logging.getLogger(__name__)


def write_report(session: Session) -> Path:
    """Write the report, its pictures and its JSON files in the study's folder. Return its path."""
    session = Outgoing.of(session)
    tree = load_now(session)
    conclusion = result(session, tree)
    pictures = _scorer_pictures(session, tree.trunk)
    fronts = {f"front-{index}.svg": svg for index, svg in enumerate(front_charts(tree), start=1)}
    texts = {
        "tree.json": _json_text(with_nodes(tree, conclusion.lead)),
        "run_stats.json": _json_text(overview(tree, conclusion.lead) | asdict(conclusion)),
        _CHART: chart(tree),
        **fronts,
    }
    for name, picture in pictures.items():
        (session.path / name).write_bytes(picture)
    for name, text in texts.items():
        (session.path / name).write_text(text, encoding="utf-8")
    report = session.path / _REPORT
    text = _report_text(tree, conclusion, list(pictures), list(fronts), Receipts.load(session))
    _replace_report(outputs.written_for(session), report, text.encode())
    return report


def _replace_report(written: Written, report: Path, content: bytes) -> None:
    """Write the report, and keep a copy of the one that is there if someone has edited it."""
    if not written.may_replace(report) and report.read_bytes() != content:
        (copy,) = written.set_aside(report.parent, [report.name])
        log.warning("%s was not as Arbor left it, so it is kept as %s.", report.name, copy)
        report.unlink()
    written.write_file(report, content)


def copy_report(report: Path, target: Path) -> None:
    """Copy a report with its pictures, whose names get the copy's name as a prefix."""
    folder = report.parent
    pictures = [folder / _CHART, *folder.glob("front-*.svg"), *folder.glob("result.*")]
    if outputs.is_stream(target):  # nothing can lie beside it
        pictures = []
    text = report.read_text(encoding="utf-8")
    files = {}
    for picture in pictures:
        copy = target.with_name(f"{target.stem}-{picture.name}")
        text = text.replace(f"]({picture.name})", f"]({quote(copy.name)})")
        files[copy] = picture.read_bytes()
    outputs.save(outputs.written_for(Session(folder)), {target: text.encode(), **files})


def _json_text(data: dict[str, Any]) -> str:
    return json.dumps(data, indent=2) + "\n"


def _scorer_pictures(session: Session, node: Node) -> dict[str, bytes]:
    """Return what the scorer drew of a node, by its file name beside the report."""
    picture = dev_run_file(session, node, PICTURE)
    if not picture:
        return {}
    name = "result.png" if is_png(picture) else "result.svg"
    return {name: picture}


def _report_text(
    tree: Tree, conclusion: Conclusion, pictures: list[str], fronts: list[str], tracker: Receipts
) -> str:
    queued = [tree.nodes[id] for id in tree.queue]
    step = next_step(tree, conclusion.lead)
    step_line = step.command if step else None
    return render(
        "report.md",
        tree=tree,
        result=conclusion,
        other_metrics=[*conclusion.figures, *unguarded_changes(tree)],
        gate=gate_split(tree),
        not_merged=_not_merged(tree),
        failed=[node for node in tree.walk() if node.status == "failed"],
        pruned=[node for node in tree.walk() if node.lesson],
        still_open=[*tree.running.values(), *queued],
        remembered=remembered(tree),
        step=step,
        commands={purpose: line for purpose, line in commands(tree).items() if line != step_line},
        digits=score_format(tree),
        splits=SPLITS,
        objective_changes=objective_changes,
        evaluation_seconds=sum(run.seconds for run in tree.measurements.values()),
        score=score,
        describe_audit=describe_audit,
        describe_tuning=describe_tuning,
        fronts=fronts,
        pictures=pictures,
        records=tree.config.task.records,
        tracker=tracker,
        links=tracker.links,
        max_listed=_MAX_LISTED,
    )


def _not_merged(tree: Tree) -> list[Node]:
    """Return the nodes that ran and lost: first those that reached the gate, then by dev gain."""

    def closest_first(node: Node) -> tuple[bool, bool, float]:
        gain = tree.dev_gain(node)
        return node.verdict is None, gain is None, -(gain or 0)

    ended = [node for node in tree.walk() if node.status in ("done", "pruned")]
    lost = [node for node in ended if node.attempts and not node.carried]
    return sorted(lost, key=closest_first)
