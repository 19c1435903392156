"""The journal's one writer. It holds the study's lock, checks each event, and updates the tree."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from filelock import Timeout

from arbor.errors import ArborError, StudyEnded, UsageError
from arbor.text import each_text
from arbor.tree import events as ev, fold, journal, transitions
from arbor.tree.session import Session
from arbor.tree.tree import Tree

# Fields that name things. A secret that happens to be part of a name must not be blanked there.
_NAMES = {"type", "id", "run", "repo", "base", "trunk", "code", "commit", "branch", "experiment"}
_LOCK_SECONDS = 1  # a view that asks whether the study is live holds the lock for a moment

Listener = Callable[[Tree, ev.Event], None]


class Busy(UsageError):
    """Another process holds the study."""


class Ledger:
    tree: Tree  # from the first event on

    def __init__(
        self, session: Session, redact: Callable[[str], str] = str, listener: Listener | None = None
    ) -> None:
        self.session = session
        self.redact = redact
        self.listeners = [listener] if listener else []
        # Gets an event's commits before it is written, to keep them from `git gc`.
        self.keep: Callable[[list[str]], None] = lambda commits: None
        self.length = 0  # of the journal's whole lines, in bytes
        self._clock_origin = time.monotonic()
        self._clock_stoppers = 0
        self._stopped_clock = 0.0  # what the clock shows while it is stopped
        self._lock = session.lock()
        try:
            self._lock.acquire(timeout=_LOCK_SECONDS)
        except Timeout:
            raise Busy(
                f"Study {session.name} is running in another process. Follow it with `arbor watch`."
            ) from None
        try:
            if session.has_started:
                reader = session.reader()
                self.tree = reader.catch_up()
                self.length = reader.offset
                self._clock_origin -= self.tree.clock
        except BaseException:
            self.close()
            raise

    @property
    def clock(self) -> float:
        """Return the seconds that the study has run, over all its processes."""
        if self.is_clock_stopped:
            return self._stopped_clock
        return time.monotonic() - self._clock_origin

    @property
    def is_clock_stopped(self) -> bool:
        return self._clock_stoppers > 0

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """Leave a wait out of the study's time. Waits may overlap."""
        self._stopped_clock = self.clock
        self._clock_stoppers += 1
        try:
            yield
        finally:
            self._clock_stoppers -= 1
            self._clock_origin = time.monotonic() - self._stopped_clock

    def add(self, event: ev.Event) -> None:
        """Write an event and apply it, or raise if it may not come next."""
        if not self._lock.is_locked:
            raise StudyEnded(f"Study {self.session.name} is closed.")
        line = self._to_line(event)
        stored = journal.parse(line)  # so that the live state equals a replay
        if self.length:
            if self.tree.damage and not isinstance(event, ev.Repaired):
                raise ArborError(self.tree.damage)
            transitions.check(self.tree, stored)

        if stored.commits:
            self.keep(stored.commits)
        durable = not isinstance(event, ev.Acted | ev.Ticked)
        self.length = journal.append_line(self.session.journal, self.length, line, durable)
        if isinstance(stored, ev.Started):
            self.tree = Tree(stored)
        else:
            fold.apply(self.tree, stored)
        for listener in self.listeners:
            listener(self.tree, stored)

    def _to_line(self, event: ev.Event) -> bytes:
        """Stamp an event with the time, and blank its secrets."""
        fields = {"at": time.time(), "clock": round(self.clock, 3), "type": event.type}
        for name, value in event.model_dump(exclude=set(fields)).items():
            fields[name] = value if name in _NAMES else each_text(value, self.redact)
        text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="replace")

    def note(self, text: str) -> None:
        self.add(ev.Noted(text=text))

    def close(self) -> None:
        self._lock.release()
