"""Writes a command's log, with its secrets blanked and its size bounded, and reads parts of it."""

import codecs
import os
from collections import deque
from collections.abc import Callable
from pathlib import Path

from arbor.text import plain

LARGEST_LOG = 10_000_000  # bytes. Past this, the middle is cut out
_KEPT_START = 2_000_000
_KEPT_END = 3_000_000
_CUT = b"\n[... arbor: the middle of this log is left out ...]\n"
_TAIL_BYTES = 64 * 1024
_LONGEST_SECRET = 500  # a longer one is blanked piece by piece


class LogWriter:
    """Appends to a log, and blanks even a secret that arrives in two pieces."""

    def __init__(self, log: Path, redact: Callable[[str], str]) -> None:
        self._file = log.open("a+b", buffering=0)
        self._redact = redact
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._written = ""  # the end of the log, which may turn out to be the start of a secret

    def write(self, data: bytes) -> None:
        before = self._written
        text = self._redact(before + self._decoder.decode(data))
        self._written = text[-_LONGEST_SECRET:]
        if not text.startswith(before):
            self._file.truncate(self._file.seek(0, os.SEEK_END) - len(before.encode()))
            before = ""
        self._file.write(text[len(before) :].encode())
        if self._file.tell() > LARGEST_LOG:
            self._cut_middle()

    def _cut_middle(self) -> None:
        self._file.seek(-_KEPT_END, os.SEEK_END)
        end = self._file.readall()
        self._file.truncate(_KEPT_START)
        self._file.write(_CUT + end)

    def close(self) -> None:
        self._file.close()


def tail(log: Path, lines: int = 20, limit: int = 3000) -> str:
    """Return the end of a log as a terminal would have left it.

    Of a line that was redrawn with `\\r`, only the last state is kept.
    """
    if not log.exists():
        return ""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        text = file.read(_TAIL_BYTES).decode(errors="replace")
    shown = (plain(line.rstrip("\r").rpartition("\r")[2]) for line in text.split("\n"))
    return "\n".join(deque(filter(str.strip, shown), lines))[-limit:]


def excerpt(log: Path, limit: int) -> str:
    """Return a whole log, or its start and its end if it has more than `limit` bytes."""
    size = log.stat().st_size
    if size <= limit:
        return _head(log, limit)
    start = _head(log, limit // 3)
    end = tail(log, lines=limit, limit=limit * 2 // 3)
    return f"{start}\n[... {size} bytes in all; the middle is left out ...]\n{end}"


def _head(log: Path, size: int) -> str:
    with log.open("rb") as file:
        text = file.read(size).decode(errors="replace")
    return plain(text.replace("\r", "\n"))
