"""The study's detached process on the host: starts it once, tells how it is, and interrupts it."""

import fcntl
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from pydantic import BaseModel

from arbor.errors import UsageError
from arbor.hosts.environment import login_variables
from arbor.lab.repo import atomic
from arbor.tree import SESSIONS, Session

_SECONDS_TO_STOP = 120
_POLL_SECONDS = 0.2
_LOCK_TRIES = 10  # whoever asks if it runs holds the lock for a moment


class Status(BaseModel):
    """The latest process of a study on this host. With no token, there never was one."""

    token: str = ""
    pid: int = 0
    is_running: bool = False
    is_ready: bool = False  # the baseline has a score
    is_set_up: bool = False  # this process or an earlier one has made the environment and the data
    error: str = ""
    exit_code: int = 0


class Process:
    def __init__(self, session: Session) -> None:
        self._session = session
        # The study's own folder is removed if the study is refused.
        self.folder = session.repo / SESSIONS / ".processes" / session.name
        self._log = self.folder / "log"
        self._delivered = self.folder / "delivered"

    def _recorded(self) -> Status:
        try:
            return Status.model_validate_json((self.folder / "status.json").read_bytes())
        except FileNotFoundError:
            return Status()

    def record(self, **changes: object) -> None:
        status = self._recorded().model_copy(update=changes)
        atomic.write(self.folder / "status.json", status.model_dump_json().encode())

    def status(self) -> Status:
        is_running = self._is_running()  # asked first, so that its last words are not missed
        return self._recorded().model_copy(update={"is_running": is_running})

    def _is_running(self) -> bool:
        return self._is_started_from_home() or (
            self._session.has_started and self._session.is_live()
        )

    def _is_started_from_home(self) -> bool:
        if not self.folder.exists():
            return False
        with (self.folder / "lock").open("a") as lock:
            return not _try_to_lock(lock.fileno(), fcntl.LOCK_SH)

    def read_log(self, start: int) -> bytes:
        """Return what the process has printed from this byte on."""
        if not self._log.exists():
            return b""
        with self._log.open("rb") as file:
            file.seek(start)
            return file.read()

    def start(self, token: str, content: bytes) -> None:
        """Start the study with an `Order`, in a session of its own that no hang-up reaches."""
        self.folder.mkdir(parents=True, exist_ok=True)
        variables = login_variables()
        with (self.folder / "lock").open("a") as lock:
            self._hold(lock.fileno())
            is_set_up = self._recorded().is_set_up
            with self._log.open("wb") as log:
                child = subprocess.Popen(
                    [sys.executable, "-I", "-m", "arbor.hosts.job", str(lock.fileno())],
                    cwd=self._session.repo,
                    env=variables,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock.fileno()],  # so it is held for as long as the child lives
                    start_new_session=True,
                )
        self.record(**dict(Status(token=token, pid=child.pid, is_set_up=is_set_up)))
        assert child.stdin
        with suppress(BrokenPipeError), child.stdin:  # its log says why it has ended
            child.stdin.write(content)

    def _hold(self, lock: int) -> None:
        for _ in range(_LOCK_TRIES):
            if _try_to_lock(lock, fcntl.LOCK_EX):
                return
            time.sleep(_POLL_SECONDS)
        raise UsageError(f"Study {self._session.name} is running already.")

    def interrupt(self) -> None:
        """Stop the study as Ctrl-C does, and wait until it has."""
        for number in (signal.SIGTERM, signal.SIGKILL):
            pid = self._recorded().pid
            if not (pid and self._is_started_from_home()):
                break
            with suppress(ProcessLookupError):
                os.kill(pid, number)
            deadline = time.monotonic() + _SECONDS_TO_STOP
            while self._is_started_from_home() and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
        if self._is_running():
            raise UsageError(
                f"Study {self._session.name} is held by a process that was started by hand, "
                f"in {self._session.repo}. Stop that one."
            )

    def deliver(self, commands: dict[str, str]) -> None:
        """Put each command in the inbox, unless it has been there before."""
        self._delivered.mkdir(parents=True, exist_ok=True)
        for name, text in commands.items():
            if not (self._delivered / name).exists():
                atomic.write(self._session.inbox / name, text.encode())
                (self._delivered / name).touch()

    def take_back_commands(self) -> None:
        """Undo each delivery that the last run left unread. Home knows which still count."""
        for path in self._session.inbox.glob("*.json"):
            if (self._delivered / path.name).exists():
                path.unlink()
                (self._delivered / path.name).unlink()

    def handled(self, names: list[str]) -> list[str]:
        """Return those of the commands that the study has taken from its inbox."""
        delivered = [name for name in names if (self._delivered / name).exists()]
        return [name for name in delivered if not (self._session.inbox / name).exists()]


def _try_to_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
