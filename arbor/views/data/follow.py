"""Keeps up with a journal that another process, or another task, is writing."""

import time
from collections.abc import Iterator

from arbor.tree import Session, events as ev
from arbor.views.data.progress import describe

POLL_SECONDS = 0.25


class Follower:
    """A study's tree, which is brought up to date as its new events are read."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._reader = session.reader()
        self.tree = self._reader.tree

    @property
    def offset(self) -> int:
        """How many bytes of the journal have been read."""
        return self._reader.offset

    def new_events(self) -> Iterator[ev.Event]:
        """Yield the events not yet seen. `tree` is as each one left it."""
        return self._reader.read()

    def is_live(self) -> bool:
        """Return whether a process is running the study."""
        return not self.tree.stopped and self.session.is_live()

    def clock(self, live: bool) -> float:
        """Return the study's clock, which runs on between events while it is live."""
        if not live:
            return self.tree.clock
        runs_from = max(self.tree.at, self.tree.waits_until)  # it stands during a usage limit
        return self.tree.clock + max(0, time.time() - runs_from)

    def lines(self) -> Iterator[str]:
        """Yield the progress lines so far, and then new ones until the study's process ends."""
        while True:
            live = self.session.is_live()  # asked first, so that the last events are not missed
            for event in self.new_events():
                line = describe(self.tree, event)
                if line:
                    yield line
            if self.tree.stopped or not live:
                return
            time.sleep(POLL_SECONDS)
