"""`results.tsv`: a row for the baseline and for each experiment that ends. Rows are only ever appended."""

import csv
from pathlib import Path

from arbor.text import cell, one_line
from arbor.tree import Node, Tree, events as ev

_COLUMNS = ["node", "commit", "dev", "test", "outcome", "hypothesis", "reason"]


def append_results(path: Path, tree: Tree, event: ev.Event) -> None:
    """Adds every row that is missing, so one that a crash kept out comes with the resume."""
    if not (
        tree.cycles
        and isinstance(event, ev.Began | ev.Merged | ev.Carried | ev.Closed | ev.Resumed)
    ):
        return
    written = path.read_bytes().count(b"\n") if path.exists() else 0
    nodes = [tree.root, *tree.finished][max(0, written - 1) :]
    with path.open("a", encoding="utf-8", newline="") as file:
        rows = [_COLUMNS] * (not written) + [_row(tree, node) for node in nodes]
        csv.writer(file, delimiter="\t", lineterminator="\n").writerows(rows)


def _row(tree: Tree, node: Node) -> list[str]:
    outcome = _outcome(tree, node)
    scores = [None if outcome == "crashed" else node.score(split) for split in ("dev", "test")]
    return [
        node.id,
        node.commit or "",
        *("" if score is None else repr(score) for score in scores),
        outcome,
        *(cell(one_line(text, 500)) for text in (node.hypothesis, node.reason)),
    ]


def _outcome(tree: Tree, node: Node) -> str:
    if node is tree.root:
        return "baseline"
    if node.status == "failed":
        return "crashed"
    if tree.config.gate.kind == "verdict":
        return node.verdict.label if node.verdict and node.verdict.label else "KILL"
    return "kept" if node.is_kept else "discarded"
