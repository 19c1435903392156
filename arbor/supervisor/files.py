"""Answers the calls on files that a command under Landlock can't make for itself."""

import os
import resource

from arbor.supervisor.devices import SharedMemory, Terminals, is_shared_memory
from arbor.supervisor.listings import Listings
from arbor.supervisor.seccomp import Call

# For each call, the positions of its arguments that are paths.
_PATH_ARGUMENTS = {
    "open": [0],
    "openat": [1],
    "unlink": [0],
    "unlinkat": [1],
    "link": [0, 1],
    "linkat": [1, 3],
}


class Files:
    """The handler of calls that open, link or remove a file."""

    def __init__(self, listings: Listings) -> None:
        self._listings = listings
        self._terminals = Terminals()
        self._memory = SharedMemory()
        # Each file of shared memory is held open.
        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))

    def answer(self, call: Call) -> None:
        indexes = _PATH_ARGUMENTS[call.name]
        paths = [call.path(index) for index in indexes]
        is_private = all(map(is_shared_memory, paths))
        if call.name.startswith("open"):
            flags = call.integer(indexes[0] + 1)
            return self._open(call, paths[0], flags, is_private)
        if not is_private:
            return call.proceed()
        if call.name.startswith("unlink"):
            return self._memory.unlink(call, *paths)
        return self._memory.link(call, *paths)

    def _open(self, call: Call, path: str, flags: int, is_private_memory: bool) -> None:
        if flags & os.O_PATH:
            return call.proceed()
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            if path in ("/tmp", "/dev/shm"):  # the C library's `tmpfile` ignores $TMPDIR
                return call.hand_over(os.memfd_create("arbor"), flags)
            return call.proceed()
        if flags & os.O_DIRECTORY:
            return self._listings.answer(call, path, flags)
        if is_private_memory:
            return self._memory.open(call, path, flags)
        if self._terminals.may_open(path):
            return self._terminals.open(call, path, flags)
        return call.proceed()
