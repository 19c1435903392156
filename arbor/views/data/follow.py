"""Keeps up with a journal that another process, or another task, is writing."""

import time
from collections.abc import Iterator

from arbor.tree import Session
from arbor.views.data.progress import describe

POLL_SECONDS = 0.25


class Follower:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._reader = session.reader()
        self.tree = self._reader.tree
        self.news = self._reader.read  # the events not yet seen; `tree` is as each one left it

    @property
    def offset(self) -> int:
        """How many bytes of the journal have been seen."""
        return self._reader.offset

    def is_live(self) -> bool:
        return not self.tree.stopped and self.session.is_live()

    def clock(self, live: bool) -> float:
        """The study's clock, which runs on between events."""
        return self.tree.clock + (max(0, time.time() - self.tree.at) if live else 0)

    def lines(self) -> Iterator[str]:
        """The progress lines so far, and then the new ones until the study's process ends."""
        while True:
            live = self.session.is_live()  # asked first, so that the last events are not missed
            yield from (line for event in self.news() if (line := describe(self.tree, event)))
            if self.tree.stopped or not live:
                return
            time.sleep(POLL_SECONDS)
