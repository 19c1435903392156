"""Collects what earlier studies of the same repository and goal have learnt."""

from collections.abc import Callable

from arbor.errors import ArborError
from arbor.text import one_line
from arbor.tree import ROOT, AgentView, Session, list_sessions

_MAX_STUDIES = 3
# Of each study.
_MAX_PRUNED = 8
_MAX_LOST = 8


def earlier_lessons(
    session: Session, goal: str, say: Callable[[str], None]
) -> dict[str, list[str]]:
    """Return the lessons of the latest studies, by their names. They hold nothing held out."""
    lessons: dict[str, list[str]] = {}
    for earlier in reversed(list_sessions(session.repo)):
        if len(lessons) == _MAX_STUDIES:
            break
        if earlier == session or earlier.path.parent != session.path.parent:
            continue
        try:
            tree = earlier.load()
            view = AgentView(tree)
        except ArborError as error:  # damaged, or newer: no reason to refuse this study
            say(f"No lessons come from study {earlier.name}: {error}")
            continue
        if tree.started.pulled_from:  # its words could be anyone's
            continue
        if view.goal.split() == goal.split() and view.finished:
            lessons[earlier.name] = _lessons_of(view, earlier.name)
    return lessons


def _lessons_of(view: AgentView, name: str) -> list[str]:
    lessons = []
    if view[ROOT].insight:
        lessons.append(f"Study {name}: {one_line(view[ROOT].insight, 1500)}")

    finished = [view[id] for id in view.finished]
    lost = [node for node in finished if not node.is_kept and not node.lesson]
    if lost:
        titles = "; ".join(f"[{name}:{node.id}] {node.title}" for node in lost[-_MAX_LOST:])
        lessons.append(f"Tried, and not merged: {titles}")

    for id in view.pruned[-_MAX_PRUNED:]:
        node = view[id]
        hypothesis = one_line(node.hypothesis, 160)
        lessons.append(f"Pruned: {hypothesis} Why: {one_line(node.lesson, 400)}")
    return lessons
