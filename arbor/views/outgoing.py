"""A study as it may leave this machine.

Whatever is pushed, exported, reported or sent in a message is made from an `Outgoing` study. It has
the held-out scores, and no held-out row or log.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arbor.lab.repo.held_out import HeldOut
from arbor.text import each_text
from arbor.tree import Measurement, Session, Tree, events as ev, journal

_LOG_STAYS = "the evaluation failed. Its log is held out."
# So much of an error's first line shows where another text starts to quote it.
_START_OF_ERROR = 40
_OWN_FIELDS_OF_A_RUN = {
    "key",
    "node",
    "tree",
    "split",
    "stage",
    "purpose",
    "failure",
    "files",
    "inputs",
}
# Their text is Arbor's own, or the user's settings.
_WITHOUT_QUOTATIONS = (ev.Resumed, ev.Spent, ev.Ticked, ev.Submitted, ev.Queued, ev.Began)
# Agents wrote these or were shown them, so they quote no held-out log.
_KNOWN_TO_AGENTS = (ev.Acted, ev.Implemented, ev.Recorded)


@dataclass(frozen=True)
class Outgoing(Session):
    """A study's folder, whose journal is read with all that is held out taken away.

    Any other text from the folder, such as a diff, goes through `held_out.blank`.
    """

    held_out: HeldOut

    @classmethod
    def of(cls, session: Session) -> "Outgoing":
        if isinstance(session, Outgoing):
            return session
        tree = session.load()
        return cls(session.path, HeldOut(Path(tree.repo), tree.config, tree.sharing))

    def reader(self) -> journal.Reader:
        reader = _WithholdingReader(self.journal, self.held_out)
        reader.tree.repo = super().reader().tree.repo
        return reader


class _WithholdingReader(journal.Reader):
    def __init__(self, path: Path, held_out: HeldOut) -> None:
        super().__init__(path)
        self._held_out = held_out
        self._error_starts: set[str] = set()  # of the held-out runs that have failed so far

    def _replay(self, line: bytes) -> ev.Event:
        event = journal.parse(line)
        if isinstance(event, _WITHOUT_QUOTATIONS):
            return super()._replay(line)

        data = event.model_dump(mode="json") | _replaced_fields(event, self.tree)
        if isinstance(event, ev.Measured):
            run = event.measurement
            if run.split != "dev" and run.error:
                self._error_starts.add(run.error.partition("\n")[0][:_START_OF_ERROR])
        elif self._error_starts and not _is_known_to_agents(event):
            data = each_text(data, self._without_logs)
        data = each_text(data, self._held_out.blank)
        return super()._replay(json.dumps(data).encode())

    def _without_logs(self, text: str) -> str:
        starts = [text.index(start) for start in self._error_starts if start in text]
        return text[: min(starts)] + _LOG_STAYS if starts else text


def _is_known_to_agents(event: ev.Event) -> bool:
    if isinstance(event, ev.Closed):
        return event.reason == event.public_reason
    return isinstance(event, _KNOWN_TO_AGENTS)


def _replaced_fields(event: ev.Event, tree: Tree) -> dict[str, Any]:
    """Return what goes in place of those fields that something held out may have written."""
    match event:
        case ev.Measured(measurement=run) if run.split != "dev":
            return {"measurement": _without_output(run, tree)}
        case ev.Noted(waits_until=None):  # it may be what the script that makes the data printed
            return {"text": ""}
        case ev.Recalled():
            return _without_private_memory(event)
        case ev.Surveyed():
            return {"changed": []}
        case ev.Stopped(reason="error"):
            return {"detail": event.public_detail or event.detail.partition("\n")[0]}
    return {}


def _without_private_memory(event: ev.Recalled) -> dict[str, Any]:
    """Leave out what other repositories taught, and the hashes of the data's rows."""
    nameless = {"study": "elsewhere", "goal": "", "metric": "", "lessons": [], "repository": ""}
    studies = []
    for study in event.studies:
        studies.append(study.model_dump() | (nameless if study.source == "elsewhere" else {}))
    marks = {split: {"command": mark.command} for split, mark in event.marks.items()}
    return {"studies": studies, "marks": marks, "open_inputs": []}


def _without_output(run: Measurement, tree: Tree) -> dict[str, Any]:
    """Return a held-out run's numbers, and of its other fields those that Arbor itself gave it."""
    fields = {}
    for name, value in run.model_dump(mode="json").items():
        if name in _OWN_FIELDS_OF_A_RUN or isinstance(value, int | float):
            fields[name] = value
    # The name of any other number may be that of an example.
    task = tree.config.task
    needed = {tree.metric, task.eval.cost, *task.guards, *task.objectives}
    metrics = {name: value for name, value in run.metrics.items() if name in needed}
    return fields | {"metrics": metrics, "error": _LOG_STAYS if run.error else ""}
