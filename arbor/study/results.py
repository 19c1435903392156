"""Appends to `results.tsv` a row for the baseline, and one for each experiment that ends."""

import csv
from pathlib import Path

from arbor.text import cell, one_line
from arbor.tree import Node, Tree, events as ev

_COLUMNS = ["node", "commit", "dev", "test", "outcome", "hypothesis", "reason"]
_EVENTS_THAT_MAY_ADD_ROWS = (ev.Began, ev.Merged, ev.Carried, ev.Closed, ev.Resumed)
_MAX_TEXT_LENGTH = 500


def append_results(path: Path, tree: Tree, event: ev.Event) -> None:
    """Add every row that is missing, so that one which a crash kept out comes with the resume."""
    if not tree.cycles or not isinstance(event, _EVENTS_THAT_MAY_ADD_ROWS):
        return
    lines_written = path.read_bytes().count(b"\n") if path.exists() else 0
    rows_written = max(0, lines_written - 1)
    nodes = [tree.root, *tree.finished]
    with path.open("a", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        if not lines_written:
            writer.writerow(_COLUMNS)
        for node in nodes[rows_written:]:
            writer.writerow(_row(tree, node))


def _row(tree: Tree, node: Node) -> list[str]:
    outcome = _outcome(tree, node)
    row = [node.id, node.commit or ""]
    for score in (node.score("dev"), node.score("test")):
        has_score = score is not None and outcome != "crashed"
        row.append(repr(score) if has_score else "")
    row.append(outcome)
    for text in (node.hypothesis, node.reason):
        row.append(cell(one_line(text, _MAX_TEXT_LENGTH)))
    return row


def _outcome(tree: Tree, node: Node) -> str:
    if node is tree.root:
        return "baseline"
    if node.status == "failed":
        return "crashed"
    if node.carried:
        return "carried"
    if tree.config.gate.kind != "verdict":
        return "kept" if node.is_kept else "discarded"
    if node.verdict and node.verdict.label:
        return node.verdict.label
    return "KILL"
