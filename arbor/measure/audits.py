"""Keeps a repository's latest audit, so that a study of the same evaluation can cite it."""

from arbor.config import Task
from arbor.lab.repo.project import Project
from arbor.tree import SESSIONS, digest, events as ev

_FILE = SESSIONS / "audit.json"
_FORMAT = 2  # the first took suspicions for holes, so its audits are not cited
_TERMS = {"metric", "eval", "protected", "editable", "hidden", "labels", "answers", "guards"}


def _digest_of_evaluation(project: Project, task: Task) -> str:
    """Return a digest that changes with the scorer, and not with the solution."""
    scripts = project.protection.scripts
    blobs = [project.git.resolve(f"{project.base}:{path}") for path in scripts]
    return digest(repr((_FORMAT, blobs, task.model_dump(include=_TERMS))).encode())


def remember(project: Project, task: Task, audit: ev.Audited) -> None:
    text = f"{_digest_of_evaluation(project, task)}\n{audit.model_dump_json()}\n"
    (project.repo / _FILE).write_text(text, encoding="utf-8")


def recall(project: Project) -> ev.Audited | None:
    """Return the audit of this evaluation, without the suspicions that the user has dismissed."""
    try:
        audited, text = (project.repo / _FILE).read_text(encoding="utf-8").split("\n", 1)
        audit = ev.Audited.model_validate_json(text)
    except (FileNotFoundError, ValueError):
        return None
    if audited != _digest_of_evaluation(project, project.task):
        return None
    dismissed = project.task.dismissed
    suspicions = {name: way for name, way in audit.suspicions.items() if name not in dismissed}
    return audit.model_copy(update={"suspicions": suspicions})
