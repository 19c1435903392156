"""`events.jsonl`: one event on each line, appended by the process that holds the study's lock."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from pydantic_core import from_json

from arbor.errors import ArborError, UsageError
from arbor.tree import fold, transitions, upgrade
from arbor.tree.events import FORMAT, TYPES, Event, Started
from arbor.tree.tree import Tree


def parse(line: bytes) -> Event:
    """Return a line's event. Raise `ValueError` if it holds none."""
    data = from_json(line)
    match data:
        case {"type": str(kind)} if kind in TYPES:
            return TYPES[kind].model_validate(upgrade.event(data))
    raise ValueError("not an event")


def append_line(path: Path, length: int, line: bytes, durable: bool = False) -> int:
    """Append a line at `length`, where the last whole one ends. Return the new length.

    So a line that a crash or a full disk tore is overwritten.
    """
    with path.open("ab") as file:
        file.truncate(length)
        file.write(line + b"\n")
        if durable:
            file.flush()
            os.fsync(file.fileno())
    return length + len(line) + 1


class Reader:
    """Replays a journal into `tree` as far as it is sound, and later whatever has been added."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0  # of the first line that is not yet read
        self._lines = 0
        with path.open("rb") as file:
            first_line = file.readline()
        try:
            format = json.loads(first_line)["format"]
            if format > FORMAT:
                raise UsageError(f"{path} has format {format}, from a newer Arbor. Upgrade Arbor.")
            self.tree = Tree(Started.model_validate_json(first_line))
        except (ValueError, KeyError, TypeError):
            raise ArborError(
                f"Line 1 of {path} is damaged, so the study can't be read. Restore that file."
            ) from None

    def read(self) -> Iterator[Event]:
        """Yield the events not yet seen, `Started` included. `tree` is as each one left it."""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            for line in file:
                if not line.endswith(b"\n"):  # torn by a crash, or still being written
                    return
                try:
                    event = self._replay(line) if self._lines else self.tree.started
                except (ValueError, LookupError, UsageError):
                    self.tree.damaged_at = self._lines + 1
                    return
                self.offset += len(line)
                self._lines += 1
                self.tree.damaged_at = None
                yield event

    def _replay(self, line: bytes) -> Event:
        event = parse(line)
        if not upgrade.was_written_unchecked(self.tree.started):
            transitions.check(self.tree, event)
        fold.apply(self.tree, event)
        return event

    def catch_up(self) -> Tree:
        for _ in self.read():
            pass
        return self.tree
