"""The one writer of a study's whereabouts: its courier, or a command that moves the study."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
from filelock import FileLock, Timeout

from arbor.lab.repo import atomic
from arbor.tree import Busy, Session, whereabouts
from arbor.tree.whereabouts import Whereabouts

OUTPUT = "host-output.txt"  # what the study's process has printed there
TAKEN_FOR_RUNNING = 600  # seconds of silence. After that, the copy can be shipped as it stands.

_PID = "courier.pid"
_COURIER = "arbor.hosts.courier"
_LOCK_SECONDS = 1  # whoever asks if it is held holds it for a moment
_TRIES_TO_TAKE_OVER = 10


class Logbook:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.where = Whereabouts.of(session.path)
        self._saving = threading.Lock()

    @property
    def exists(self) -> bool:
        """Return whether the file is there, which it isn't once the user removes the study."""
        return (self.session.path / whereabouts.FILE).exists()

    def save(self) -> None:
        with self._saving:
            content = self.where.model_dump_json(indent=2).encode()
            atomic.write(self.session.path / whereabouts.FILE, content)

    def add_notice(self, text: str) -> None:
        if text not in self.where.notices:
            self.where.notices.append(text)
            self.save()


def _lock(session: Session) -> FileLock:
    return FileLock(session.path / "courier.lock", thread_local=False)


@contextmanager
def as_courier(session: Session) -> Iterator[Logbook]:
    """Lend the logbook to a courier. Raise `Timeout` if another process has it."""
    with _lock(session).acquire(timeout=_LOCK_SECONDS):
        (session.path / _PID).write_text(str(os.getpid()))
        yield Logbook(session)


@contextmanager
def taking_over(session: Session) -> Iterator[Logbook]:
    """Lend the logbook, in place of the courier. It has one again afterwards, if it needs one."""
    lock = _lock(session)
    for _ in range(_TRIES_TO_TAKE_OVER):
        dismiss_courier(session)
        with suppress(Timeout):
            lock.acquire(timeout=_LOCK_SECONDS)
            break
    else:
        raise Busy(f"Another command is sending study {session.name} off. Wait for it.")
    try:
        yield Logbook(session)
    finally:
        lock.release()
        ensure_courier(session)


def dismiss_courier(session: Session) -> None:
    """End the study's courier, if it has one. It may be cut off anywhere."""
    with suppress(OSError, ValueError, psutil.Error):
        process = psutil.Process(int((session.path / _PID).read_text()))
        if _COURIER in process.cmdline():  # or the number is some other process's by now
            os.killpg(process.pid, signal.SIGTERM)


def ensure_courier(session: Session, renews: bool = False) -> bool:
    """Start a courier if there is news to wait for, and none runs. Return whether it did.

    With `renews`, one that has long had no answer is replaced.
    """
    where = Whereabouts.of(session.path)
    if not (where.open_stay or where.unheard):
        return False
    stay = where.open_stay
    is_stuck = stay and stay.problem and time.time() - stay.heard_at > TAKEN_FOR_RUNNING
    if renews and is_stuck:  # the SSH agent that it was given may have gone
        dismiss_courier(session)
    try:
        with _lock(session).acquire(timeout=_LOCK_SECONDS if renews and is_stuck else 0):
            pass
    except Timeout:
        return False
    subprocess.Popen(
        [sys.executable, "-P", "-m", _COURIER, str(session.path)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # it outlives the command, and the terminal
    )
    return True
