"""Gives a command under Landlock shared memory and pseudo-terminals of its own.

The real /dev/shm and /dev/pts stay closed: through the first, a held-out run could talk to an
agent, and the second holds the user's terminals.
"""

import errno
import fcntl
import os
import struct

from arbor.supervisor.seccomp import Call

_GET_TERMINAL_NUMBER = 0x80045430


def is_shared_memory(path: str) -> bool:
    return os.path.dirname(path) == "/dev/shm"


class SharedMemory:
    """The files of /dev/shm, as far as `shm_open`, `sem_open` and `mkstemp` use them."""

    def __init__(self) -> None:
        self._files: dict[str, int] = {}  # a descriptor for each path

    def open(self, call: Call, path: str, flags: int) -> None:
        if path in self._files and flags & os.O_CREAT and flags & os.O_EXCL:
            return call.fail(errno.EEXIST)
        if path not in self._files:
            if not flags & os.O_CREAT:
                return call.fail(errno.ENOENT)
            self._files[path] = os.memfd_create("arbor")
        mode = flags & (os.O_ACCMODE | os.O_TRUNC | os.O_APPEND)
        return call.hand_over(os.open(f"/proc/self/fd/{self._files[path]}", mode), flags)

    def link(self, call: Call, path: str, new_path: str) -> None:
        if path not in self._files:
            return call.fail(errno.ENOENT)
        if new_path in self._files:
            return call.fail(errno.EEXIST)
        self._files[new_path] = os.dup(self._files[path])
        return call.succeed()

    def unlink(self, call: Call, path: str) -> None:
        if path not in self._files:
            return call.fail(errno.ENOENT)
        os.close(self._files.pop(path))
        return call.succeed()


class Terminals:
    """The pseudo-terminals that the command has made."""

    def __init__(self) -> None:
        # When each was made, since its number is used again once it is closed.
        self._created_at: dict[str, int] = {}

    def may_open(self, path: str) -> bool:
        """Return whether the path makes a new terminal, or is one that the command made."""
        if path in self._created_at:
            return os.stat(path).st_ctime_ns == self._created_at[path]
        return path == "/dev/ptmx"

    def open(self, call: Call, path: str, flags: int) -> None:
        descriptor = os.open(path, (flags & ~os.O_CREAT) | os.O_NOCTTY)
        if path == "/dev/ptmx":
            number = struct.unpack("I", fcntl.ioctl(descriptor, _GET_TERMINAL_NUMBER, bytes(4)))[0]
            terminal = f"/dev/pts/{number}"
            self._created_at[terminal] = os.stat(terminal).st_ctime_ns
        call.hand_over(descriptor, flags)
