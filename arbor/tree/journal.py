"""`events.jsonl`: one event a line, appended by the one process that holds the study's lock."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from pydantic_core import from_json

from arbor.errors import ArborError, UsageError
from arbor.tree import transitions
from arbor.tree.events import FORMAT, TYPES, Event, Started
from arbor.tree.tree import Tree


def parse(line: bytes) -> Event:
    """Raises `ValueError` if the line holds no event."""
    match data := from_json(line):
        case {"type": str(kind)} if kind in TYPES:
            return TYPES[kind].model_validate(data)
    raise ValueError("not an event")


def append_line(path: Path, length: int, line: bytes, durable: bool = False) -> int:
    """`length` is where the last whole line ends: one torn by a crash or a full disk goes. Returns the new one."""
    with path.open("ab") as file:
        file.truncate(length)
        file.write(line + b"\n")
        if durable:
            file.flush()
            os.fsync(file.fileno())
    return length + len(line) + 1


class Reader:
    """Replays a journal into `tree`, as far as it is sound, and later whatever has been added since."""

    def __init__(self, path: Path) -> None:
        self.path, self.offset, self._lines = path, 0, 0
        with path.open("rb") as file:
            first = file.readline()
        try:
            if (found := json.loads(first)["format"]) > FORMAT:
                raise UsageError(f"{path} has format {found}, from a newer Arbor. Upgrade Arbor.")
            self.tree = Tree(Started.model_validate_json(first))
        except (ValueError, KeyError, TypeError):
            raise ArborError(
                f"Line 1 of {path} is damaged, so the study can't be read. Restore that file."
            ) from None

    def read(self) -> Iterator[Event]:
        """The events not yet seen, `Started` included. `tree` is as each one left it."""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            for line in file:
                if not line.endswith(b"\n"):  # torn by a crash, or still being written
                    return
                try:
                    event = self._replay(parse(line)) if self._lines else self.tree.started
                except (ValueError, LookupError, UsageError):
                    self.tree.damaged_at = self._lines + 1
                    return
                self.offset, self._lines, self.tree.damaged_at = (
                    self.offset + len(line),
                    self._lines + 1,
                    None,
                )
                yield event

    def _replay(self, event: Event) -> Event:
        if (
            self.tree.started.format > 1
        ):  # format 1 was written unchecked, and opens wherever its events apply
            transitions.check(self.tree, event)
        self.tree.apply(event)
        return event

    def catch_up(self) -> Tree:
        for _ in self.read():
            pass
        return self.tree
