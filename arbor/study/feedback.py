"""Tells agents which dev examples were won, were lost or still fail, and which nodes lead."""

import json
from functools import lru_cache

from arbor.text import number, one_line
from arbor.tree import FEEDBACK, Measurement, MissingEvidence, Node, Session, Tree

# Leaders are looked for among this many of the latest nodes, if a run has no more examples.
_LATEST_NODES = 20
_MAX_EXAMPLES = 20_000
_MAX_LEADERS = 3
_MAX_ID_LENGTH = 60
_MAX_REMARK_LENGTH = 240

Scores = dict[str, float]  # by example, and oriented so that higher is better


class Feedback:
    """Reads the per-example results of dev runs.

    It decides nothing, so a run whose files are gone is passed over.
    """

    def __init__(self, session: Session, tree: Tree) -> None:
        self._session = session
        self._tree = tree
        self._cached_scores = lru_cache(maxsize=2 * _LATEST_NODES)(self._read_scores)

    def _read_scores(self, key: str) -> Scores:
        try:
            examples = self._session.run_files.examples(self._tree.measurements[key]) or {}
        except MissingEvidence:
            return {}
        return {id: self._tree.objective.oriented(score) for id, score in examples.items()}

    def _scores(self, run: Measurement | None) -> Scores:
        if not run or run.split != "dev":
            return {}
        return self._cached_scores(run.key)

    def _first_dev_scores(self, node: Node) -> Scores:
        runs = node.runs("dev")
        return self._scores(runs[0]) if runs else {}

    def _remarks(self, run: Measurement) -> dict[str, str]:
        """Return what the evaluator said of each example."""
        try:
            return dict(json.loads(self._session.run_files.read(run, FEEDBACK) or "{}"))
        except MissingEvidence:
            return {}

    def of_run(self, run: Measurement, base: Node, most: int) -> str:
        """Compare a run with the code that it started from. Name `most` examples of each kind."""
        after = self._scores(run)
        before = self._first_dev_scores(base)
        remarks = self._remarks(run)
        if not after:
            return _list_remarks(remarks, most)

        lines = []
        for what_happened, ids in _classify(before, after).items():
            if not ids:
                continue
            lines.append(f"{len(ids)} of {len(after)} examples {what_happened}:")
            for id in ids[:most]:
                line = f"  {one_line(id, _MAX_ID_LENGTH)} ({self._change(id, before, after)})"
                if id in remarks:
                    line += f": {one_line(remarks[id], _MAX_REMARK_LENGTH)}"
                lines.append(line)
        return "\n".join(lines)

    def _change(self, id: str, before: Scores, after: Scores) -> str:
        """Return an example's score in the metric's own sign, with the old one if that differs."""
        objective = self._tree.objective
        new = number(objective.oriented(after[id]))
        old = number(objective.oriented(before[id])) if id in before else new
        return new if old == new else f"{old} -> {new}"

    def leaders(self) -> dict[str, int]:
        """Return the nodes that lost overall, but are the best on some examples, and on how many.

        To count, a node must beat the tip on an example, and no other may beat it there.
        """
        tip = self._first_dev_scores(self._tree.tip)
        if not 0 < len(tip) <= _MAX_EXAMPLES:
            return {}
        scores_by_node = {}
        for node in self._tree.finished[-_LATEST_NODES:]:
            if node.status == "done" and not node.carried and not node.concern:
                scores = self._scores(node.last_dev_run)
                if scores.keys() == tip.keys():
                    scores_by_node[node.id] = scores
        if not scores_by_node:
            return {}

        best = {id: max(scores[id] for scores in scores_by_node.values()) for id in tip}
        leads = {}
        for node_id, scores in scores_by_node.items():
            leads[node_id] = sum(scores[id] > tip[id] and scores[id] == best[id] for id in tip)
        ranked = sorted(leads, key=lambda node_id: leads[node_id], reverse=True)
        return {node_id: leads[node_id] for node_id in ranked[:_MAX_LEADERS] if leads[node_id]}


def _classify(before: Scores, after: Scores) -> dict[str, list[str]]:
    """Return the ids of the examples by what happened to them, the most notable first."""
    gains = {id: after[id] - before[id] for id in after if id in before and after[id] != before[id]}
    by_size = sorted(gains, key=lambda id: abs(gains[id]), reverse=True)

    best = max([*after.values(), *before.values()])
    all_fail = len(set(after.values())) == 1 and best <= 0
    failing = [id for id in after if id not in gains and (after[id] < best or all_fail)]
    return {
        "got better": [id for id in by_size if gains[id] > 0],
        "got worse": [id for id in by_size if gains[id] < 0],
        "didn't change, and could do better": sorted(failing, key=lambda id: after[id]),
    }


def _list_remarks(remarks: dict[str, str], most: int) -> str:
    lines = []
    for id, remark in list(remarks.items())[:most]:
        lines.append(f"  {one_line(id, _MAX_ID_LENGTH)}: {one_line(remark, _MAX_REMARK_LENGTH)}")
    if not lines:
        return ""
    return "\n".join(["The evaluator says:", *lines])
