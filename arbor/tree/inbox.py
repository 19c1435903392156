"""Commands that other processes leave for the journal's writer."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from arbor.tree.records import Record
from arbor.tree.session import Session

Verb = Literal[
    "pause", "resume", "abort", "steer", "approve", "skip", "edit", "retry", "drop", "record"
]
# These are about one run of a study. The others still make sense to the next run.
CONTROLS = ("pause", "resume", "abort")


class Command(Record):
    verb: Verb
    text: str = ""  # the advice, the new hypothesis, or the reason for a skip
    node: str | None = None  # default: the node under review
    values: list[float] = []  # a person's measurements


def send(session: Session, command: Command) -> None:
    session.inbox.mkdir(exist_ok=True)
    draft = session.inbox / f"{time.time_ns()}-{os.getpid()}.draft"
    draft.write_text(command.model_dump_json(), encoding="utf-8")
    draft.rename(draft.with_suffix(".json"))


def withdraw_controls(session: Session) -> list[str]:
    """Remove the commands that were meant for a run that is over. Return their verbs."""
    verbs: list[str] = []
    for path in sorted(session.inbox.glob("*.json")):
        with suppress(ValueError, FileNotFoundError):  # the next run tells of an unreadable one
            command = Command.model_validate_json(path.read_bytes())
            if command.verb in CONTROLS:
                path.unlink()
                verbs.append(command.verb)
    return verbs


def drain(session: Session) -> Iterator[Command | Path]:
    """Yield each command, or the path of one that can't be read.

    A command is removed only once it has been handled, so a crash loses none.
    """
    for path in sorted(session.inbox.glob("*.json")):
        try:
            command = Command.model_validate_json(path.read_bytes())
        except (ValueError, OSError):
            yield path.rename(path.with_suffix(".unreadable"))
        else:
            yield command
            path.unlink()
