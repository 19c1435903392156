"""The latest audit of a repository, kept so that a study of the same evaluation can say what it found."""

from contextlib import suppress

from arbor.config import Task
from arbor.lab import Lab
from arbor.tree import SESSIONS, events as ev
from arbor.tree.session import digest

_FILE = SESSIONS / "audit.json"


def _mark(lab: Lab, task: Task) -> str:
    """A solution that has improved since leaves an audit valid, and a change to the scorer doesn't."""
    scorer = [lab.git.resolve(f"{lab.base}:{path}") for path in lab.protection.scripts]
    terms = task.model_dump(
        include={"metric", "eval", "protected", "editable", "hidden", "labels", "answers", "guards"}
    )
    return digest(repr((scorer, terms)).encode())


def remember(lab: Lab, task: Task, found: ev.Audited) -> None:
    (lab.repo / _FILE).write_text(
        f"{_mark(lab, task)}\n{found.model_dump_json()}\n", encoding="utf-8"
    )


def recall(lab: Lab) -> ev.Audited | None:
    with suppress(FileNotFoundError, ValueError):
        mark, text = (lab.repo / _FILE).read_text(encoding="utf-8").split("\n", 1)
        return ev.Audited.model_validate_json(text) if mark == _mark(lab, lab.config.task) else None
    return None
