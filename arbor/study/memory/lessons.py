"""Words what earlier studies have learned, and keeps as much of it as a prompt has room for."""

from collections.abc import Iterator
from itertools import zip_longest

from arbor.study.memory.relevance import similarities
from arbor.text import one_line
from arbor.tree import ROOT, AgentView, NodeView
from arbor.tree.memory import Recollection

MOST_BYTES = 4000  # of all lessons, as a prompt has them
MOST_UNTRUSTED_BYTES = 1200  # of those, from pulled studies
_MOST_NODES = 200  # the latest of a study
_OVERALL = "In all: "


def lessons_of(view: AgentView, study: str | None) -> list[str]:
    """Return a study's own conclusion, and then a lesson for each node, the latest first.

    They are made of what its agents saw. `study` is the name by which tools know its nodes.
    """
    lessons = []
    if view[ROOT].insight:
        lessons.append(f"{_OVERALL}{one_line(view[ROOT].insight, 800)}")
    ids = list(dict.fromkeys([*view.finished, *view.pruned]))
    for id in reversed(ids[-_MOST_NODES:]):
        node = view[id]
        reference = f"[{study}:{id}] " if study else ""
        lesson = f"{_outcome(node)}: {reference}{node.title}"
        if why := one_line(node.lesson or node.insight, 240):
            lesson += f". {why}"
        lessons.append(lesson)
    return lessons


def _outcome(node: NodeView) -> str:
    if node.status == "merged":
        return "Merged"
    if node.carried:
        return "Carried"
    if node.lesson:
        return "Pruned"
    if node.status == "failed":
        return "Tried, and it got no score"
    return "Tried, and not merged"


def within_bounds(goal: str, recollections: list[Recollection]) -> list[Recollection]:
    """Keep the lessons that are nearest to the goal. The studies take turns, in their order."""
    if _fits(recollections):
        return recollections
    kept = [recollection.model_copy(update={"lessons": []}) for recollection in recollections]
    for index, lesson in _in_turns(goal, recollections):
        with_it = list(kept)
        with_it[index] = kept[index].model_copy(update={"lessons": [*kept[index].lessons, lesson]})
        if _fits(with_it):
            kept = with_it
    return [recollection for recollection in kept if recollection.lessons]


def _in_turns(goal: str, recollections: list[Recollection]) -> Iterator[tuple[int, str]]:
    lessons = [lesson for recollection in recollections for lesson in recollection.lessons]
    cosines = dict(zip(lessons, similarities(goal, lessons), strict=True))

    def rank(lesson: str) -> tuple[bool, float]:
        # Rounded, so that the later of two lessons wins unless the other is clearly nearer.
        return not lesson.startswith(_OVERALL), -round(cosines[lesson], 1)

    ranked = [sorted(recollection.lessons, key=rank) for recollection in recollections]
    for turn in zip_longest(*ranked):
        yield from ((index, lesson) for index, lesson in enumerate(turn) if lesson)


def _fits(recollections: list[Recollection]) -> bool:
    total = 0
    untrusted = 0
    for recollection in recollections:
        size = len(recollection.for_agents.encode()) if recollection.lessons else 0
        total += size
        if recollection.source == "pulled":
            untrusted += size
    return total <= MOST_BYTES and untrusted <= MOST_UNTRUSTED_BYTES
