"""The journal's one writer: it holds the study's lock, and keeps the tree in step with what it appends."""

import time
from collections.abc import Callable

from filelock import Timeout

from arbor.errors import UsageError
from arbor.tree import events as ev
from arbor.tree.journal import Reader, Writer
from arbor.tree.session import Session
from arbor.tree.tree import Tree

Listener = Callable[[Tree, ev.Event], None]


class Busy(UsageError):
    """Another process holds the study."""


class Ledger:
    tree: Tree  # from the first event on

    def __init__(self, session: Session, redact: Callable[[str], str], listener: Listener | None = None) -> None:
        self.listeners = [listener] if listener else []
        self._lock = session.lock()
        try:
            self._lock.acquire(timeout=1)  # a view that asks whether the study is live holds it for a moment
        except Timeout:
            raise Busy(f"Study {session.name} is running in another process. Follow it with `arbor watch`.") from None
        try:
            session.journal.touch()
            reader = Reader(session.journal)
            events = reader.read()
        except BaseException:
            self.close()
            raise
        self.is_empty = not events
        if events:
            self.tree = Tree.fold(events)
        self._writer = Writer(session.journal, reader.offset, redact)
        self._clock_origin = time.monotonic() - (self.tree.clock if events else 0)

    @property
    def clock(self) -> float:
        return time.monotonic() - self._clock_origin

    def add(self, event: ev.Event) -> None:
        stored = self._writer.append(event.model_copy(update={"at": time.time(), "clock": round(self.clock, 3)}))
        if isinstance(stored, ev.Started):
            self.tree, self.is_empty = Tree(stored), False
        else:
            self.tree.apply(stored)
        for listener in self.listeners:
            listener(self.tree, stored)

    def note(self, text: str) -> None:
        self.add(ev.Noted(text=text))

    def close(self) -> None:
        self._lock.release()
