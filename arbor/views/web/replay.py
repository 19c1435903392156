"""Turns a journal into frames, so that the browser can replay a study without knowing events."""

import shlex
from dataclasses import asdict

from arbor.text import one_line
from arbor.tree import ROOT, Session, Tree, events as ev
from arbor.views.data import Follower, describe, gauges
from arbor.views.data.headline import Headline, headline
from arbor.views.data.notice import notice
from arbor.views.data.state import ending, study_state
from arbor.views.web.fields import Fields, node_fields, result_fields, study_fields

STUDY = "study"  # the key of the study's own fields, beside the nodes' ids
MAX_FRAMES = 1000  # for the events that one call reads; a long study is replayed in longer steps


class Replay:
    """A study's frames so far. Each has a progress line, and the fields that its step changed."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._follower = Follower(session)
        self._frames: list[Fields] = []
        self._shown: dict[str, Fields] = {}  # the state after the last frame
        self._changed_ids = {ROOT: None}  # the nodes changed since then, as an ordered set
        self._pile_ids: list[str] = []
        self._positions = {ROOT: 0}  # in the order of ending
        self._last_headline: Headline | None = None
        self._last_basis: object = None

    @property
    def tree(self) -> Tree:
        return self._follower.tree

    def catch_up(self) -> Tree:
        """Read the new events, add frames for them, and return the tree."""
        follower = self._follower
        unread_bytes = self._session.journal.stat().st_size - follower.offset
        bytes_per_frame = unread_bytes // MAX_FRAMES
        next_frame_at = 0
        for event in follower.new_events():
            self._note_changes(event)
            if follower.offset < next_frame_at and not isinstance(event, ev.Stopped):
                continue
            line = _frame_line(self.tree, event)
            if line:
                self._add_frame(line)
                next_frame_at = follower.offset + bytes_per_frame
        return self.tree

    def since(self, seen: int) -> Fields:
        """Return what a page that has `seen` frames lacks. `now` is what changed after the last."""
        tree = self.catch_up()
        self._changed_ids.update(dict.fromkeys(tree.running))  # they change if the process is gone
        message = notice(tree)
        update: Fields = {
            "frames": self._frames[seen:],
            "now": self._changes(),
            "live": tree.is_live,
            "ended": tree.has_ended,
            "state": str(study_state(tree)),
            "meters": gauges(tree, self._follower.clock()),
            "notice": asdict(message) if message else None,
            "at": tree.at,
            "reopen": shlex.join(["arbor", "web", tree.run, "--cwd", tree.repo]),
        }
        if update["frames"]:
            update["result"] = result_fields(self._session, tree)
        return update

    def _note_changes(self, event: ev.Event) -> None:
        tree = self.tree
        ids = list(event.nodes) or [ROOT]
        if isinstance(event, ev.Proposed):
            ids.append(event.node)
        elif isinstance(event, ev.Pruned):
            ids += [node.id for node in tree.walk(tree.nodes[event.node])]
        elif isinstance(event, ev.Carried | ev.Tried | ev.PileMerged):
            ids += self._pile_ids
            self._pile_ids = [node.id for node in tree.pile]
        elif isinstance(event, ev.TakenBack):
            ids += [node.id for node in tree.finished]
            self._pile_ids = []
        self._changed_ids.update(dict.fromkeys(ids))
        if tree.finished:
            self._positions[tree.finished[-1].id] = len(tree.finished)

    def _add_frame(self, line: str) -> None:
        changes = self._changes()
        first_line = line.partition("\n")[0]
        self._frames.append({"line": one_line(first_line, 500), "changes": changes})
        self._changed_ids.clear()
        for key, fields in changes.items():
            self._shown[key] = self._shown.get(key, {}) | fields

    def _changes(self) -> dict[str, Fields]:
        """Return the fields that differ from the last frame's, by node id or `STUDY`."""
        tree = self.tree
        changes = {}
        for id in self._changed_ids:
            fields = node_fields(tree, tree.nodes[id], self._positions.get(id))
            changes[id] = _difference(self._shown.get(id), fields)
        changes[STUDY] = _difference(self._shown.get(STUDY), study_fields(tree, self._headline()))
        return changes

    def _headline(self) -> Headline:
        """Return the headline as of now. It reads the runs' files, so it is kept while it holds."""
        tree = self.tree
        basis = (
            tree.root.dev,
            tree.trunk.id,
            [*tree.root.measurements, *tree.trunk.measurements],
            (tree.config, tree.sealed, tree.jitter),
        )
        if self._last_headline is None or basis != self._last_basis:
            self._last_headline = headline(tree, self._session)
            self._last_basis = basis
        return self._last_headline


def _difference(before: Fields | None, after: Fields) -> Fields:
    if not before:
        return after
    return {name: value for name, value in after.items() if before.get(name) != value}


def _frame_line(tree: Tree, event: ev.Event) -> str | None:
    if isinstance(event, ev.Reflected):
        return f"[{event.node}] insights updated"
    if isinstance(event, ev.Stopped):
        return ending(tree)
    return describe(tree, event)
