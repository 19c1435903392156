"""What earlier studies of the same repository and goal have learnt."""

from arbor.errors import ArborError
from arbor.text import one_line
from arbor.tree import ROOT, AgentView, Session, list_sessions

_STUDIES = 3
_PRUNED_EACH = 8


def earlier_lessons(session: Session, goal: str) -> list[str]:
    """From the latest studies, and only through the agent view. A pulled study's words could be anyone's."""
    found: list[list[str]] = []
    for earlier in reversed(list_sessions(session.repo)):
        if len(found) == _STUDIES:
            break
        if earlier == session or earlier.path.parent != session.path.parent:
            continue
        try:
            view = AgentView(tree := earlier.load())
        except ArborError:  # damaged, or from a newer release: no reason to refuse this study
            continue
        if not tree.started.pulled_from and view.goal.split() == goal.split() and (lessons := _lessons(view)):
            found.append(lessons)
    return list(dict.fromkeys(lesson for lessons in found for lesson in lessons))


def _lessons(view: AgentView) -> list[str]:
    overall = [one_line(view[ROOT].insight, 1500)] if view[ROOT].insight else []
    pruned = [view[id] for id in view.pruned[-_PRUNED_EACH:]]
    return overall + [f"Pruned: {one_line(node.hypothesis, 160)} Why: {one_line(node.lesson, 400)}" for node in pruned]
