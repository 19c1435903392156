"""Sees which files a command opens, with Linux's inotify.

The kernel reports an open whatever mount or link it went through, so this works in each sandbox.
Unlike a trace of system calls it doesn't slow the command, whose time may be the score.
"""

import ctypes
import errno
import os
import select
import struct
import sys
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from posixpath import join

# See inotify(7).
_MODIFY = 0x2
_OPEN = 0x20
_QUEUE_OVERFLOW = 0x4000
_IS_FOLDER = 0x40000000
_EVENT = struct.Struct("iIII")  # the watch, the mask, a cookie, and the length of the name
_READ_BYTES = 1 << 20


class OpenWatcher:
    """Collects the names of the files that are opened while it watches."""

    def __init__(self) -> None:
        self.opened: set[str] = set()
        self.is_complete = sys.platform == "linux"  # no open has gone unseen
        self._names: dict[int, list[str]] = defaultdict(list)  # of each watch
        self._start_watch = -1

    @contextmanager
    def watching(self, places: Iterable[tuple[str, Path]], start: Path) -> Iterator[None]:
        """Watch each place, which is a file or the files directly in a folder, by its name.

        Only opens after the last write to `start` count, since a sandbox opens what it allows.
        """
        descriptor = -1
        if self.is_complete:
            libc = ctypes.CDLL(None, use_errno=True)
            descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if descriptor < 0:
            self.is_complete = False
            yield
            return
        try:
            start.touch()
            self._start_watch = self._add_watch(libc, descriptor, start, _MODIFY)
            for name, path in places:
                self._names[self._add_watch(libc, descriptor, path, _OPEN)].append(name)
                if not self.is_complete:
                    break
            with self._reading(descriptor):
                yield
        finally:
            os.close(descriptor)

    def _add_watch(self, libc: ctypes.CDLL, descriptor: int, path: Path, mask: int) -> int:
        watch = int(libc.inotify_add_watch(descriptor, os.fsencode(path), mask))
        # No command can open what is missing or closed to this user, either.
        if watch < 0 and ctypes.get_errno() not in (errno.ENOENT, errno.EACCES, errno.ELOOP):
            self.is_complete = False
        return watch

    @contextmanager
    def _reading(self, descriptor: int) -> Iterator[None]:
        """Take events as they come, since the kernel's queue is short."""
        stop_reader, stop_writer = os.pipe()

        def read_until_stopped() -> None:
            waiting = select.poll()
            waiting.register(descriptor, select.POLLIN)
            waiting.register(stop_reader, select.POLLIN)
            while descriptor in dict(waiting.poll()):
                self._note(os.read(descriptor, _READ_BYTES))

        reader = threading.Thread(target=read_until_stopped, daemon=True)
        reader.start()
        try:
            yield
        finally:
            os.write(stop_writer, b".")
            reader.join()
            os.close(stop_reader)
            os.close(stop_writer)

    def _note(self, events: bytes) -> None:
        offset = 0
        while offset < len(events):
            watch, mask, _, length = _EVENT.unpack_from(events, offset)
            offset += _EVENT.size + length
            entry = os.fsdecode(events[offset - length : offset].rstrip(b"\0"))
            if mask & _QUEUE_OVERFLOW:
                self.is_complete = False
            elif watch == self._start_watch and mask & _MODIFY:
                self.opened.clear()
            elif mask & _OPEN and not mask & _IS_FOLDER:
                for name in self._names[watch]:
                    self.opened.add(join(name, entry) if entry else name)
