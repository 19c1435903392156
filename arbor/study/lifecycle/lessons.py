"""What earlier studies of the same repository and goal have learnt."""

from arbor.errors import ArborError
from arbor.text import one_line
from arbor.tree import ROOT, AgentView, Session, list_sessions

_STUDIES = 3
_PRUNED_EACH = _LOST_EACH = 8


def earlier_lessons(session: Session, goal: str) -> dict[str, list[str]]:
    """By name, from the latest studies, through the agent view. A pulled study's words could be anyone's."""
    found: dict[str, list[str]] = {}
    for earlier in reversed(list_sessions(session.repo)):
        if len(found) == _STUDIES:
            break
        if earlier == session or earlier.path.parent != session.path.parent:
            continue
        try:
            view = AgentView(tree := earlier.load())
        except ArborError:  # damaged, or from a newer release: no reason to refuse this study
            continue
        if not tree.started.pulled_from and view.goal.split() == goal.split() and view.finished:
            found[earlier.name] = _lessons(view, earlier.name)
    return found


def _lessons(view: AgentView, name: str) -> list[str]:
    overall = [f"Study {name}: {one_line(view[ROOT].insight, 1500)}"] if view[ROOT].insight else []
    pruned = [view[id] for id in view.pruned[-_PRUNED_EACH:]]
    lost = [
        node for node in map(view.__getitem__, view.finished) if not (node.is_kept or node.lesson)
    ][-_LOST_EACH:]
    losers = (
        [f"Tried, and not merged: {'; '.join(f'[{name}:{it.id}] {it.title}' for it in lost)}"]
        if lost
        else []
    )
    reasons = [
        f"Pruned: {one_line(node.hypothesis, 160)} Why: {one_line(node.lesson, 400)}"
        for node in pruned
    ]
    return overall + losers + reasons
