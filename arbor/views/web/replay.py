"""A study as frames for the page: each holds what one step changed, so the browser replays without knowing events."""

import shlex
from dataclasses import asdict
from typing import Any

from arbor.text import number, one_line, plain
from arbor.tree import ROOT, Node, Session, Tree, events as ev
from arbor.views.data import Follower, describe, details, doing, gauges, kind, score, wording
from arbor.views.data.files import picture_address
from arbor.views.data.headline import headline
from arbor.views.data.notice import notice
from arbor.views.data.result import commands, result
from arbor.views.report.chart import fronts, ranges

Fields = dict[str, Any]
STUDY = "study"  # the key of the study's own fields, beside the nodes' ids
MOST_FRAMES = 1000  # for what has piled up unseen; a long study is replayed in longer steps


def _study_fields(tree: Tree) -> Fields:
    lead = headline(tree)
    return {
        "state": wording.state(tree),
        "basis": f"{one_line(tree.metric, 30)} on {'dev' if lead.split == 'dev' else f'held-out {lead.split}'}",
        "baseline": number(lead.baseline),
        "best": "" if lead.best is None else number(lead.best),
        "gain": "" if lead.gain is None else wording.signed(lead.gain),
        "change": lead.change,
        "standing": lead.standing,
        "sentence": plain(lead.sentence),
        "trunk": tree.trunk.id,
        "position": len(tree.finished),
        "meters": gauges(tree, tree.clock),
        "question": plain(tree.question.text) if tree.question else "",
        "axis": f"{one_line(tree.metric, 48)} ({wording.better(tree)})",
    }


def _node_fields(tree: Tree, node: Node, position: int | None) -> Fields:
    dev, test, gain, told = (
        score(tree, node, "dev"),
        node.test,
        tree.dev_gain(node),
        dict(details(tree, node)),
    )
    return {
        "parent": node.parent,
        "kind": kind(node) if node.parent else "baseline",
        "title": node.title if node.parent else "Baseline",
        "doing": one_line(doing(node), 200),
        "dev": "" if dev is None else number(dev),
        "gain": "" if gain is None else wording.signed(gain),
        "test": "" if test is None else number(test),
        "refused": bool(node.verdict and not (node.verdict.merge or node.verdict.carry)),
        "rival": bool(node.start_from),
        "code": node.code and node.code.tree[:12],
        "attempts": node.attempts,
        "position": position,
        "ranges": ranges(tree, node),
        "labels": list(told),
        **told,
    }


class Replay:
    def __init__(self, session: Session) -> None:
        self._follower = Follower(session)
        self._frames: list[Fields] = []
        self._shown: dict[str, Fields] = {}  # the state after the last frame
        self._touched = {ROOT: None}  # nodes changed since then
        self._pile: list[str] = []
        self._positions = {ROOT: 0}  # in the order of ending

    @property
    def tree(self) -> Tree:
        return self._follower.tree

    def catch_up(self) -> Tree:
        follower = self._follower
        due, spacing = 0, (follower.session.journal.stat().st_size - follower.offset) // MOST_FRAMES
        for event in follower.news():
            self._note(event)
            if (follower.offset >= due or isinstance(event, ev.Stopped)) and (
                line := self._line(event)
            ):
                self._add_frame(line)
                due = follower.offset + spacing
        return self.tree

    def since(self, seen: int) -> Fields:
        """What a page that has `seen` frames lacks. `now` is what has changed after the last frame."""
        held = (
            self._follower.session.is_live()
        )  # asked first, so that a study that has just ended isn't called dead
        tree = self.catch_up()
        live = held and not tree.stopped
        update = {
            "frames": self._frames[seen:],
            "now": self._changes(),
            "live": live,
            "state": wording.state(tree, live),
            "meters": gauges(tree, self._follower.clock(live)),
            "notice": (found := notice(tree, live)) and asdict(found),
            "at": tree.at,
            "reopen": shlex.join(["arbor", "web", tree.run, "--cwd", tree.repo]),
        }
        return update | {"result": self._result(live)} if update["frames"] else update

    def _note(self, event: ev.Event) -> None:
        tree = self.tree
        changed = event.nodes or [ROOT]
        if isinstance(event, ev.Proposed):
            changed.append(event.node)
        elif isinstance(event, ev.Pruned):
            changed += [node.id for node in tree.walk(tree.nodes[event.node])]
        elif isinstance(event, ev.Carried | ev.Tried | ev.PileMerged):
            changed, self._pile = changed + self._pile, [node.id for node in tree.pile]
        if tree.finished:
            self._positions[tree.finished[-1].id] = len(tree.finished)
        self._touched |= dict.fromkeys(changed)

    def _line(self, event: ev.Event) -> str | None:
        if isinstance(event, ev.Reflected):
            return f"[{event.node}] insights updated"
        return (
            wording.ending(self.tree)
            if isinstance(event, ev.Stopped)
            else describe(self.tree, event)
        )

    def _add_frame(self, line: str) -> None:
        changes = self._changes()
        self._frames.append({"line": one_line(line.partition("\n")[0], 200), "changes": changes})
        self._touched.clear()
        for key, fields in changes.items():
            self._shown[key] = self._shown.get(key, {}) | fields

    def _changes(self) -> dict[str, Fields]:
        tree = self.tree
        current = {
            id: _node_fields(tree, tree.nodes[id], self._positions.get(id)) for id in self._touched
        }
        current[STUDY] = _study_fields(tree)
        return {
            key: {name: value for name, value in fields.items() if shown.get(name) != value}
            if shown
            else fields
            for key, fields in current.items()
            for shown in [self._shown.get(key, {})]
        }

    def _result(self, live: bool) -> Fields:
        session, tree = self._follower.session, self.tree
        found = result(session, tree)
        gains = [
            asdict(gain)
            | {
                "scores": f"{number(gain.baseline)} → {number(gain.best)}",
                "gain": wording.signed(gain.gain),
            }
            for gain in found.gains
        ]
        return {
            "headline": plain(found.headline),
            "standing": found.lead.standing,
            "ending": plain(wording.ending(tree)),
            "gains": gains,
            "figures": [plain(str(figure)) for figure in found.figures],
            "fronts": fronts(tree),
            "picture": picture_address(session, tree.trunk),
            "carried": plain(found.carried),
            "audit": ""
            if tree.audit and tree.audit.holes
            else wording.audited(tree.audit),  # a hole is a caveat
            "caveats": [plain(caveat) for caveat in found.caveats],
            "commands": list(commands(tree, live).items()),
        }
