"""What agents are told of dev's examples: which were won, lost and still fail, and which nodes lead on some."""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from arbor.text import number, one_line
from arbor.tree import FEEDBACK, Measurement, MissingEvidence, Node, Session, Tree

_LATEST = 20  # nodes among which leaders are looked for
_MOST_EXAMPLES = 20_000  # in a run, for that


class Feedback:
    """It decides nothing, so a run whose files are gone is passed over."""

    def __init__(self, session: Session, tree: Tree) -> None:
        self._session, self._tree = session, tree
        self._scores = lru_cache(maxsize=2 * _LATEST)(self._read_scores)

    def _read_scores(self, key: str) -> dict[str, float]:
        """Higher is better."""
        with suppress(MissingEvidence):
            examples = self._session.run_files.examples(self._tree.measurements[key]) or {}
            return {id: self._tree.objective.oriented(score) for id, score in examples.items()}
        return {}

    def _of(self, run: Measurement | None) -> dict[str, float]:
        return self._scores(run.key) if run and run.split == "dev" else {}

    def _texts(self, run: Measurement) -> dict[str, str]:
        with suppress(MissingEvidence):
            return dict(json.loads(self._session.run_files.read(run, FEEDBACK) or "{}"))
        return {}

    def of_run(self, run: Measurement, base: Node, most: int) -> str:
        """Against the code that it started from. `most` examples of each kind are named."""
        now, then, texts = (
            self._of(run),
            self._of(next(iter(base.runs("dev")), None)),
            self._texts(run),
        )
        moves = {id: now[id] - then[id] for id in now if id in then and now[id] != then[id]}
        top = max([*now.values(), *then.values()], default=0)
        is_uniform = len(set(now.values())) == 1 and top <= 0
        failing = sorted(
            (id for id in now if id not in moves and (now[id] < top or is_uniform)),
            key=now.__getitem__,
        )

        def listed(ids: Iterable[str]) -> str:
            def entry(id: str) -> str:
                values = [
                    self._tree.objective.oriented(side[id]) for side in (then, now) if id in side
                ]
                said = f": {one_line(texts[id], 240)}" if id in texts else ""
                return f"\n  {one_line(id, 60)} ({' -> '.join(dict.fromkeys(map(number, values)))}){said}"

            return "".join(entry(id) for id in list(ids)[:most])

        won, lost = (
            [id for id in sorted(moves, key=lambda id: -abs(moves[id])) if moves[id] * it > 0]
            for it in (1, -1)
        )
        kinds = {"got better": won, "got worse": lost, "are still among the worst": failing}
        lines = [
            f"{len(ids)} of {len(now)} examples {what}:{listed(ids)}"
            for what, ids in kinds.items()
            if ids
        ]
        remarks = [
            f"\n  {one_line(id, 60)}: {one_line(text, 240)}"
            for id, text in list(texts.items())[:most]
        ]
        return "\n".join(
            lines or ([f"The evaluator says:{''.join(remarks)}"] if remarks and not now else [])
        )

    def leaders(self) -> dict[str, int]:
        """Nodes that lost overall, with the number of examples on which each beats the tip and is unbeaten."""
        tip = self._of(next(iter(self._tree.tip.runs("dev")), None))
        if not 0 < len(tip) <= _MOST_EXAMPLES:
            return {}
        lost = (
            it
            for it in self._tree.finished[-_LATEST:]
            if it.status == "done" and not (it.carried or it.concern)
        )
        scores = {
            node.id: found
            for node in lost
            if (found := self._of(node.last_dev_run)).keys() == tip.keys()
        }
        best = {id: max(found[id] for found in scores.values()) for id in tip} if scores else {}
        leads = {
            node: sum(tip[id] < found[id] == best[id] for id in tip)
            for node, found in scores.items()
        }
        return {
            node: leads[node]
            for node in sorted(leads, key=lambda node: -leads[node])[:3]
            if leads[node]
        }
