"""Which events may come next. One that may not is never written, so a journal always replays."""

from arbor.errors import StudyEnded, UsageError
from arbor.tree import events as ev
from arbor.tree.node import AT_THE_GATE, EDITING
from arbor.tree.tree import Tree

# The phase, or else the status, that a node must be in. Other events may concern a node in any.
_FROM: dict[type[ev.Event], tuple[str, ...]] = {
    ev.Began: ("pending",),
    ev.Sampled: EDITING,
    ev.Tuned: EDITING,
    ev.Implemented: EDITING,
    ev.Recorded: ("measure", "decide"),  # the second once it is merged with a tip that has moved
    ev.Conflicted: ("decide",),
    ev.Judged: ("decide",),
    ev.Merged: ("promote",),
    ev.Carried: ("promote",),
    ev.Closed: (*EDITING, "measure", *AT_THE_GATE),
    ev.Released: ("done",),
    ev.Retried: ("done", "failed"),
}


def check(tree: Tree, event: ev.Event) -> None:
    """Raise `UsageError` unless the event may come next."""
    if tree.stopped and not isinstance(event, ev.Resumed | ev.Entered | ev.Repaired | ev.Noted):
        raise StudyEnded(f"Study {tree.run} has ended ({tree.stopped.reason}).")
    nodes = [tree.node(id) for id in event.nodes]
    if allowed := _FROM.get(type(event)):
        node = nodes[0]
        state = node.phase or node.status
        if state not in allowed:
            raise UsageError(
                f"Node {node.id} is at {state}, and must be at {' or '.join(allowed)} for that."
            )
    if not _fits(tree, event):
        raise UsageError(f"Study {tree.run} can't take this {type(event).__name__} event now.")


def _fits(tree: Tree, event: ev.Event) -> bool:
    match event:
        case ev.Started():
            return False
        case ev.Baselined() | ev.Shared() | ev.Recalled():
            return not tree.root.commit
        case ev.Proposed():
            return event.node == tree.next_id(tree.nodes[event.parent])
        case ev.Began():
            source = tree.source_of(tree.nodes[event.node])
            return event.node in tree.queue and event.base == source.commit
        case ev.Judged():
            node = tree.nodes[event.node]
            return not node.verdict and node.base == tree.tip.commit
        case ev.Merged():
            return tree.nodes[event.node].base == tree.trunk.commit and not tree.pile
        case ev.Carried():
            return tree.nodes[event.node].base == tree.tip.commit and not tree.has_pile_passed
        case ev.Tried():
            return bool(tree.pile) and event.node == tree.tip.id and not tree.has_pile_passed
        case ev.PileMerged():
            return event.node == tree.tip.id and tree.has_pile_passed
        case ev.TakenBack():
            return bool(tree.moves) and event.node == tree.trunk.id and not tree.has_pile_passed
        case ev.Released():
            return bool(tree.nodes[event.node].concern)
        case ev.Retried():
            return not tree.nodes[event.node].carried
    return True
