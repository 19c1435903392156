"""The process at home that fetches a study's copy, for as long as the study runs on a host.

It holds the study's lock meanwhile. So to every other command the copy is a running study, which
they read and steer like any other, and which none of them can write.
"""

import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from filelock import Timeout

from arbor.errors import explained
from arbor.hosts import fencing
from arbor.hosts.connection import NotInstalled, visit
from arbor.hosts.homecoming import Diverged, Homecoming, update_refs
from arbor.hosts.logbook import OUTPUT, TAKEN_FOR_RUNNING, Logbook, as_courier
from arbor.hosts.machine import Machine
from arbor.hosts.process import Status
from arbor.lab import Git, keeping_ref, tail
from arbor.study.lifecycle.refs import move_refs, wanted_refs
from arbor.tree import Busy, Session, inbox
from arbor.tree.whereabouts import Stay
from arbor.views.data.stored_summary import store_summary
from arbor.views.report.report import write_report

# All in seconds. The monotonic clock stands while a laptop sleeps.
_BETWEEN_LOOKS = 1
_LONGEST_PAUSE = 30
_LONGEST_PAUSE_FOR_UNHEARD = 300
_GIVES_UP_AFTER = 24 * 3600  # of silence. The next command starts another courier.
_LOCK_SECONDS = 5


class Courier:
    """Follows the study's current stay to its end."""

    def __init__(self, logbook: Logbook, stay: Stay) -> None:
        self._logbook = logbook
        self._session = logbook.session
        self._stay = stay
        self._lock = self._session.lock()
        self._last_heard = time.monotonic() - (time.time() - stay.heard_at)

    def run(self) -> None:
        began = time.monotonic()
        while not self._stay.is_over and self._logbook.exists:
            try:
                self._follow()
            except Exception as error:  # noqa: BLE001 - the next command shows it
                self._stay.problem = str(explained(error))
                self._save()
                silence = time.monotonic() - max(self._last_heard, began)
                if silence > _GIVES_UP_AFTER:
                    break
                time.sleep(min(_BETWEEN_LOOKS + silence / 4, _LONGEST_PAUSE))
        self._lock.release()

    def _follow(self) -> None:
        stay = self._stay
        if time.monotonic() - self._last_heard < TAKEN_FOR_RUNNING:
            self._hold_study()
        else:
            self._lock.release()
        try:
            with visit(stay, self._session.name) as machine:
                self._hold_study()
                homecoming = Homecoming(machine, self._session)
                while self._logbook.exists and self._look(machine, homecoming):
                    time.sleep(_BETWEEN_LOOKS)
        except NotInstalled as error:
            self._end(f"{error}. What had come home is all there is.")
        except Diverged:
            with visit(stay, self._session.name) as machine:
                fencing.retire(machine, stay.host, self._logbook)
            self._end("")

    def _hold_study(self) -> None:
        if self._lock.is_locked:
            return
        try:
            self._lock.acquire(timeout=_LOCK_SECONDS)
        except Timeout:
            raise Busy("another command holds the copy") from None

    def _look(self, machine: Machine, homecoming: Homecoming) -> bool:
        """Bring home what is new. Return whether there is more to come."""
        stay = self._stay
        status = machine.process.status()  # asked first, so that the last events are not missed
        is_ours = status.token == stay.token
        if is_ours:
            self._fetch_output(machine)
        if status.is_running and status.is_ready:
            homecoming.forward_commands()
        homecoming.fetch(status.is_running)

        stay.problem = ""
        stay.heard_at = time.time()
        self._last_heard = time.monotonic()
        stay.is_ready = stay.is_ready or (is_ours and status.is_ready)
        if status.is_running:
            stay.is_closing = stay.is_ready and homecoming.has_stopped
            self._save()
            return True

        if is_ours and stay.is_first and not stay.is_ready and not machine.copy.journal_length():
            _discard(self._session)
        stay.exit_code = status.exit_code if is_ours else 0
        self._end(self._why_ended(status, homecoming))
        return False

    def _fetch_output(self, machine: Machine) -> None:
        with (self._session.path / OUTPUT).open("ab") as file:
            file.write(machine.process.read_log(file.tell()))

    def _why_ended(self, status: Status, homecoming: Homecoming) -> str:
        """Return what the journal doesn't say of the end."""
        host = self._stay.host
        if status.token != self._stay.token:
            if self._stay.is_ready and homecoming.has_stopped:
                return ""
            return f"{host} no longer has the study, or never started it."
        if status.error:
            return f"On {host}: {status.error}"
        if status.is_ready and homecoming.has_stopped:
            return ""
        cause = f"The study's process on {host} was ended, as by a restart or for lack of memory."
        if last_lines := tail(self._session.path / OUTPUT):
            return f"{cause} It had printed:\n{last_lines}"
        return cause

    def _end(self, error: str) -> None:
        if self._session.has_started:
            kept = update_refs(Git(self._session.repo), self._session.load())
            self._stay.refs_in_the_way = kept
            write_report(self._session)
            store_summary(self._session)
        self._stay.too_late += inbox.withdraw_controls(self._session)
        self._lock.release()
        self._stay.error = error
        self._stay.problem = ""
        self._stay.is_over = True
        self._save()

    def _save(self) -> None:
        self._stay.tried_at = time.time()
        if self._logbook.exists:
            with suppress(OSError):  # a full disk. The next look tries again.
                self._logbook.save()


def _discard(session: Session) -> None:
    """Take back the copy of a study that was refused, as its host has."""
    if not session.has_started:
        return
    git = Git(session.repo)
    tree = session.load()
    refs = [*wanted_refs(tree), *git.refs(keeping_ref(tree.run))]
    move_refs(git, tree, dict.fromkeys(refs))
    session.journal.unlink()


def look_for_unheard(logbook: Logbook, stay: Stay) -> None:
    """Try a host that was left unheard, until it answers or its copy must have run out of time."""
    began = time.monotonic()
    while logbook.exists:
        try:
            with suppress(NotInstalled), visit(stay, logbook.session.name) as machine:
                # Under another name, it may be the very host that runs the study now.
                if machine.process.status().token == stay.token:
                    fencing.retire(machine, stay.host, logbook)
        except Exception as error:  # noqa: BLE001 - the next command shows it
            stay.problem = str(explained(error))
        else:
            logbook.where.unheard.remove(stay)
            logbook.save()
            return
        if time.time() > stay.may_run_until:
            return
        silence = time.monotonic() - began
        time.sleep(min(_BETWEEN_LOOKS + silence / 4, _LONGEST_PAUSE_FOR_UNHEARD))


def main() -> None:
    with suppress(Timeout), as_courier(Session(Path(sys.argv[1]))) as logbook:
        threads = [
            threading.Thread(target=look_for_unheard, args=(logbook, stay))
            for stay in logbook.where.unheard
        ]
        for thread in threads:
            thread.start()
        if stay := logbook.where.open_stay:
            Courier(logbook, stay).run()
        for thread in threads:
            thread.join()


if __name__ == "__main__":
    main()
