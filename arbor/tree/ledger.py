"""The journal's one writer: it holds the study's lock, checks each event, and keeps the tree in step."""

import json
import time
from collections.abc import Callable

from filelock import Timeout

from arbor.errors import ArborError, StudyEnded, UsageError
from arbor.text import each_text
from arbor.tree import events as ev, journal, transitions
from arbor.tree.session import Session
from arbor.tree.tree import Tree

_IDS = {
    "type",
    "id",
    "run",
    "repo",
    "base",
    "trunk",
    "code",
    "commit",
    "branch",
    "experiment",
}  # never blanked
Listener = Callable[[Tree, ev.Event], None]


class Busy(UsageError):
    """Another process holds the study."""


class Ledger:
    tree: Tree  # from the first event on

    def __init__(
        self, session: Session, redact: Callable[[str], str] = str, listener: Listener | None = None
    ) -> None:
        self.session, self.redact, self.listeners = session, redact, [listener] if listener else []
        self.keep: Callable[[list[str]], None] = lambda commits: (
            None
        )  # gets an event's commits before it is written
        self._lock, self.length, self._clock_origin = session.lock(), 0, time.monotonic()
        try:
            self._lock.acquire(
                timeout=1
            )  # a view that asks whether the study is live holds it for a moment
        except Timeout:
            raise Busy(
                f"Study {session.name} is running in another process. Follow it with `arbor watch`."
            ) from None
        try:
            if session.has_started:
                reader = session.reader()
                self.tree, self.length = reader.catch_up(), reader.offset
                self._clock_origin -= self.tree.clock
        except BaseException:
            self.close()
            raise

    @property
    def clock(self) -> float:
        return time.monotonic() - self._clock_origin

    def add(self, event: ev.Event) -> None:
        if not self._lock.is_locked:
            raise StudyEnded(f"Study {self.session.name} is closed.")
        stamped = {"at": time.time(), "clock": round(self.clock, 3), "type": event.type}
        stamped |= event.model_dump(exclude=set(stamped))
        blanked = {
            name: value if name in _IDS else each_text(value, self.redact)
            for name, value in stamped.items()
        }
        line = json.dumps(blanked, ensure_ascii=False, separators=(",", ":")).encode(
            errors="replace"
        )
        stored = journal.parse(line)  # so that the live state equals a replay
        if self.length:
            if self.tree.damage and not isinstance(event, ev.Repaired):
                raise ArborError(self.tree.damage)
            transitions.check(self.tree, stored)
        self.keep(stored.commits)
        durable = not isinstance(event, ev.Acted | ev.Ticked)
        self.length = journal.append_line(self.session.journal, self.length, line, durable)
        if isinstance(stored, ev.Started):
            self.tree = Tree(stored)
        else:
            self.tree.apply(stored)
        for listener in self.listeners:
            listener(self.tree, stored)

    def note(self, text: str) -> None:
        self.add(ev.Noted(text=text))

    def close(self) -> None:
        self._lock.release()
