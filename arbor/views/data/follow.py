"""Keeps up with a journal that another process, or another task, is writing."""

import time
from collections.abc import Iterator

from arbor.tree import Session, Tree, events as ev
from arbor.views.data.progress import describe

POLL_SECONDS = 0.25


def load_now(session: Session) -> Tree:
    """Return a study's tree, which also knows whether a process still runs it.

    Views read a study with this or with a `Follower`, so that none shows a killed one as running.
    """
    follower = Follower(session)
    for _ in follower.new_events():
        pass
    return follower.tree


class Follower:
    """A study's tree, which is brought up to date as its new events are read."""

    def __init__(self, session: Session, attached: bool = False) -> None:
        self.session = session
        self._attached = attached  # the study runs in this process
        self._reader = session.reader()
        self.tree = self._reader.tree

    @property
    def offset(self) -> int:
        """How many bytes of the journal have been read."""
        return self._reader.offset

    def new_events(self) -> Iterator[ev.Event]:
        """Yield the events not yet seen. `tree` is as each one left it.

        After the last one, `tree.is_live` says whether a process still runs the study.
        """
        # Asked first, so that a study which ends meanwhile isn't taken for a killed one.
        has_process = self._attached or self.session.is_live()
        self.tree.is_abandoned = False
        yield from self._reader.read()
        self.tree.is_abandoned = not has_process

    def clock(self) -> float:
        """Return the study's clock, which runs on between events while it is live."""
        if not self.tree.is_live:
            return self.tree.clock
        runs_from = max(self.tree.at, self.tree.waits_until)  # it stands during a usage limit
        return self.tree.clock + max(0, time.time() - runs_from)

    def lines(self) -> Iterator[str]:
        """Yield the progress lines so far, and then new ones until the study's process ends."""
        while True:
            for event in self.new_events():
                line = describe(self.tree, event)
                if line:
                    yield line
            if not self.tree.is_live:
                return
            time.sleep(POLL_SECONDS)
