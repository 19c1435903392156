"""Starts the command, answers its calls while it runs, and ends all that it leaves running."""

import errno
import json
import os
import select
import signal
import socket
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from typing import NoReturn

from arbor.supervisor import seccomp, services
from arbor.supervisor.files import Files
from arbor.supervisor.listings import Listings
from arbor.supervisor.rules import LandlockRules, Rules
from arbor.supervisor.withheld import Withheld

CANNOT_START = 126
_KILLED_BY_SIGNAL = 128  # a shell's exit code for that, less the signal's number
_RULES_DESCRIPTOR = 3
_SET_PDEATHSIG = 1
_SET_CHILD_SUBREAPER = 36


def main(command: list[str]) -> NoReturn:
    """Run the command under the rules that Arbor passes, and exit with its code."""
    with os.fdopen(_RULES_DESCRIPTOR) as stream:
        rules: Rules = json.load(stream)
    seccomp.libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    seccomp.libc.prctl(_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
    withheld = Withheld(rules)
    with ExitStack() as stack:
        if rules["tripwires"]:
            folder = tempfile.TemporaryDirectory(prefix="arbor-", dir="/dev/shm")
            withheld.set_tripwires(stack.enter_context(folder))
        listings = None
        landlock = rules["landlock"]
        if landlock:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="arbor-", dir="/tmp"))
            _move_tmp(landlock, scratch)
            listings = Listings(landlock, withheld, tempfile.mkdtemp(dir=scratch))

        child, listener = _start(command, rules)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(_KILLED_BY_SIGNAL + signal.SIGTERM))
        if listener is not None:
            files = Files(listings) if listings else None
            arguments = (listener, services.Services(rules, withheld), files)
            threading.Thread(target=_answer_calls, args=arguments, daemon=True).start()
        try:
            exit_code = _wait_for(child)
        finally:
            _end_children()

        withheld.check_tripwires()
        if listings:
            listings.report_folders_above()
    sys.exit(withheld.report(exit_code))


def _move_tmp(landlock: LandlockRules, scratch: str) -> None:
    """Give the temporary folder a short path.

    A socket's path may be 108 bytes long, which the real folder's often is already.
    """
    tmp = os.path.join(scratch, "tmp")
    os.symlink(landlock["tmp"], tmp)
    os.environ["TMPDIR"] = tmp
    os.environ["DVC_SITE_CACHE_DIR"] = os.path.join(tmp, ".arbor-dvc")
    os.environ["PWD"] = landlock["start"]


def _start(command: list[str], rules: Rules) -> tuple[int, int | None]:
    """Start the command. Return its process id, and the descriptor on which its calls arrive."""
    parent_end, child_end = socket.socketpair()
    child = os.fork()
    if not child:
        _exec_restricted(command, rules, child_end)
    child_end.close()
    _, descriptors, _, _ = socket.recv_fds(parent_end, bufsize=1, maxfds=1)
    listener = descriptors[0] if descriptors else None
    return child, listener


def _exec_restricted(command: list[str], rules: Rules, parent: socket.socket) -> NoReturn:
    """Restrict this process, and replace it with the command."""
    try:
        if rules["intercepts"]:
            listener = seccomp.install(with_files=bool(rules["landlock"]))
            socket.send_fds(parent, [b"."], [listener])
            os.close(listener)
        if rules["landlock"]:
            from arbor.supervisor.landlock import restrict

            restrict(rules["landlock"])
            os.chdir(rules["landlock"]["start"])
        # Python ignores these signals, and the command would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execvp(command[0], command)
    finally:
        message = f"arbor: the sandbox could not start the command: {sys.exception()}"
        print(message, file=sys.stderr, flush=True)
        os._exit(CANNOT_START)


def _answer_calls(listener: int, on_sockets: services.Services, on_files: Files | None) -> None:
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    try:
        while waiting.poll()[0][1] & select.POLLIN:  # until no process is left
            with suppress(FileNotFoundError, InterruptedError):  # a signal has taken the call back
                _answer(seccomp.receive(listener), on_sockets, on_files)
    finally:
        # If this thread fails, so must the calls, which would otherwise wait for ever.
        os.close(listener)


def _answer(call: seccomp.Call, on_sockets: services.Services, on_files: Files | None) -> None:
    if call.name in services.CALLS:
        try:
            on_sockets.answer(call)
        except (OSError, OverflowError, ValueError) as error:  # what can't be checked is refused
            call.fail(getattr(error, "errno", None) or errno.EINVAL)
    elif on_files:
        try:
            on_files.answer(call)
        except (OSError, OverflowError):  # Landlock still checks it
            call.proceed()


def _wait_for(child: int) -> int:
    """Return the command's exit code as a shell gives it. Orphans are reaped meanwhile."""
    while True:
        pid, status = os.wait()
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else _KILLED_BY_SIGNAL - code


def _end_children() -> None:
    """Kill all that the command has left running.

    As a subreaper, this process inherits each orphan, however it has detached.
    """
    with suppress(ChildProcessError):  # no child is left
        while True:
            reaped, _ = os.waitpid(-1, os.WNOHANG)
            if not reaped:
                _kill_children()
                os.wait()


def _kill_children() -> None:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as status:
            # The state and the parent follow the program's name, which stands in parentheses.
            fields = status.read().rpartition(b")")[2].split()
            parent = int(fields[1])
            if parent == os.getpid():
                os.kill(int(pid), signal.SIGKILL)
