"""A study as frames for the page: each holds what one step changed, so the browser replays without knowing events."""

from dataclasses import asdict
from typing import Any

from arbor.text import number, one_line, plain
from arbor.tree import Node, Session, Tree, events as ev
from arbor.views.data import Follower, describe, details, doing, gate_split, gauges, kind, score, wording
from arbor.views.data.result import commands, result
from arbor.views.report.chart import chart, fronts

Fields = dict[str, Any]
STUDY = "study"  # the key of the study's own fields, beside the nodes' ids


def _study_fields(tree: Tree) -> Fields:
    split = gate_split(tree)
    baseline, best = score(tree, tree.root, split), score(tree, tree.trunk, split)
    gain = tree.objective.gain_if_scored(baseline, best) if tree.merged else None
    return {
        "state": wording.state(tree),
        "basis": "Trunk on held-out test" if split == "test" else "Trunk on dev (nothing is held out)",
        "baseline": number(baseline),
        "best": number(best) if tree.merged else "",
        "gain": "" if gain is None else wording.signed(gain),
        "proof": tree.proof if tree.merged else "",
        "trunk": tree.trunk.id,
        "position": len(tree.finished),
        "meters": gauges(tree, tree.clock),
        "question": plain(f"{tree.question.text}\n{wording.if_unanswered(tree)}") if tree.question else "",
    }


def _node_fields(tree: Tree, node: Node) -> Fields:
    dev, gain, told = score(tree, node, "dev"), tree.dev_gain(node), dict(details(tree, node))
    return {
        "parent": node.parent,
        "kind": kind(node) if node.parent else "baseline",
        "title": one_line(node.hypothesis, 200) if node.parent else "Baseline",
        "doing": one_line(doing(node), 200),
        "dev": "" if dev is None else number(dev),
        "gain": "" if gain is None else wording.signed(gain),
        "test": "" if node.test is None else number(node.test),
        "refused": bool(node.verdict and not (node.verdict.merge or node.verdict.carry)),
        "labels": list(told),
        **told,
    }


class Replay:
    def __init__(self, session: Session) -> None:
        self._follower = Follower(session)
        self._frames: list[Fields] = []
        self._shown: dict[str, Fields] = {}  # the state after the last frame
        self._touched = dict.fromkeys([self.tree.root.id])  # nodes changed since then

    @property
    def tree(self) -> Tree:
        return self._follower.tree

    def catch_up(self) -> Tree:
        for event in self._follower.news():
            self._take(event)
        return self.tree

    def since(self, seen: int) -> Fields:
        """What a page that has `seen` frames lacks. `now` is what has changed after the last frame."""
        self.catch_up()
        update = {"frames": self._frames[seen:], "now": self._changes(), "live": self._follower.is_live()}
        return update | self._outcome() if update["frames"] else update

    def _take(self, event: ev.Event) -> None:
        self._touched |= dict.fromkeys(self._concerns(event))
        line = wording.ending(self.tree) if isinstance(event, ev.Stopped) else describe(self.tree, event)
        if isinstance(event, ev.Reflected):
            line = f"[{event.node}] insights updated"
        if line:
            changes = self._changes()
            self._frames.append({"line": one_line(line.partition("\n")[0], 200), "changes": changes})
            self._touched.clear()
            for key, fields in changes.items():
                self._shown.setdefault(key, {}).update(fields)

    def _concerns(self, event: ev.Event) -> list[str]:
        below = self.tree.walk(self.tree.nodes[event.node]) if isinstance(event, ev.Pruned) else []
        below = self.tree.finished if isinstance(event, ev.Tried | ev.PileMerged) else below
        added = [event.node] if isinstance(event, ev.Proposed) else []
        return [*event.nodes, *added, *(node.id for node in below)] or [self.tree.root.id]

    def _changes(self) -> dict[str, Fields]:
        current = {id: _node_fields(self.tree, self.tree.nodes[id]) for id in self._touched}
        current[STUDY] = _study_fields(self.tree)
        return {
            key: {name: value for name, value in fields.items() if self._shown.get(key, {}).get(name) != value}
            for key, fields in current.items()
        }

    def _outcome(self) -> Fields:
        found = result(self._follower.session, self.tree)
        gains = [
            asdict(gain)
            | {"scores": f"{number(gain.baseline)} → {number(gain.best)}", "gain": wording.signed(gain.gain)}
            for gain in found.gains
        ]
        return {
            "chart": chart(self.tree),
            "fronts": fronts(self.tree),
            "result": {
                "headline": plain(found.headline),
                "ending": plain(wording.ending(self.tree)),
                "gains": gains,
                "figures": [plain(str(figure)) for figure in found.figures],
                "carried": plain(found.carried),
                "caveats": found.caveats,
                "commands": list(commands(self.tree).items()),
            },
        }
