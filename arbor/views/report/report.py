"""`REPORT.md` and the files beside it: what a researcher would forward."""

import json
import shutil
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from urllib.parse import quote

from arbor.tree import Session, Tree
from arbor.tree.session import PICTURE
from arbor.views.data import gate_split, overview, score, summary
from arbor.views.data.files import left_by
from arbor.views.data.objectives import objectives
from arbor.views.data.result import Conclusion, commands, result
from arbor.views.rendering import render
from arbor.views.report.chart import chart, fronts

CHART = "scores.svg"
LISTED = 25  # nodes of one kind; the rest are in tree.json


def _front_names(tree: Tree) -> list[str]:
    return [f"front-{number}.svg" for number in range(1, len(objectives(tree)) + 1)]


def picture(session: Session, tree: Tree) -> dict[str, bytes]:
    """What the scorer drew of trunk, by its name beside the report."""
    drawn = left_by(session, tree.trunk, PICTURE)
    return {"result.png" if drawn.startswith(b"\x89PNG") else "result.svg": drawn} if drawn else {}


def report_text(tree: Tree, found: Conclusion, pictures: Iterable[str] = ()) -> str:
    lost = [
        node
        for node in tree.walk()
        if node.attempts and node.status in ("done", "pruned") and not node.carried
    ]
    lost.sort(
        key=lambda node: (not node.verdict, (gain := tree.dev_gain(node)) is None, -(gain or 0))
    )
    return render(
        "report.md",
        tree=tree,
        result=found,
        gate=gate_split(tree),
        lost=lost,
        failed=[node for node in tree.walk() if node.status == "failed"],
        pruned=[node for node in tree.walk() if node.lesson],
        untried=[*tree.running.values(), *(tree.nodes[id] for id in tree.queue)],
        commands=commands(tree),
        evaluating=sum(run.seconds for run in tree.measurements.values()),
        score=score,
        fronts=_front_names(tree),
        pictures=pictures,
        records=tree.config.task.records,
        most=LISTED,
    )


def write_report(session: Session) -> Path:
    tree = session.load()
    found, pictures = result(session, tree), picture(session, tree)
    for name, drawn in pictures.items():
        (session.path / name).write_bytes(drawn)
    files = {
        "tree.json": json.dumps(summary(tree) | {"headline": asdict(found.lead)}, indent=2) + "\n",
        "run_stats.json": json.dumps(overview(tree) | asdict(found), indent=2) + "\n",
        CHART: chart(tree),
        **dict(zip(_front_names(tree), fronts(tree), strict=True)),
        "REPORT.md": report_text(tree, found, pictures),
    }
    for name, text in files.items():
        (session.path / name).write_text(text, encoding="utf-8")
    return session.path / "REPORT.md"


def copy_report(report: Path, target: Path) -> None:
    """The pictures go along, under the copy's name."""
    text = report.read_text(encoding="utf-8")
    for source in [
        report.with_name(CHART),
        *report.parent.glob("front-*.svg"),
        *report.parent.glob("result.*"),
    ]:
        picture = target.with_name(f"{target.stem}-{source.name}")
        text = text.replace(f"]({source.name})", f"]({quote(picture.name)})")
        shutil.copyfile(source, picture)
    target.write_text(text, encoding="utf-8")
