"""What `arbor show` says of a study, as text that has no width or colour yet."""

from collections.abc import Iterator
from typing import NamedTuple

from arbor.digits import ScoreFormat
from arbor.text import duration, local_time, one_line
from arbor.tree import Node, Session, Tree
from arbor.tree.whereabouts import Whereabouts
from arbor.views.data import wording
from arbor.views.data.caveats import warnings
from arbor.views.data.glossary import NODE_KINDS
from arbor.views.data.headline import headline
from arbor.views.data.next_steps import resume_command
from arbor.views.data.objectives import figures
from arbor.views.data.progress import describe
from arbor.views.data.result import describe_pile
from arbor.views.data.state import study_state
from arbor.views.data.summary import gate_split, node_kind, score, score_format, scores


class Status(NamedTuple):
    """A study's state and result."""

    rows: list[tuple[str, str]]  # labels and values
    warnings: list[str]


class NodeRow(NamedTuple):
    """One node of the outline. A score that it lacks is empty."""

    branches: str  # the lines that draw its place in the tree
    id: str
    kind: str
    status: str
    dev: str
    gain: str
    test: str
    hypothesis: str
    is_direction: bool


class Outline(NamedTuple):
    """A study's nodes, in the order of `Tree.walk`."""

    rows: list[NodeRow]
    has_test_split: bool


def study_status(session: Session, tree: Tree) -> Status:
    """Return the study's status."""
    digits = score_format(tree)
    best = "the baseline"
    if tree.merged:
        best = f"{wording.listed(scores(tree, tree.trunk), digits)} ({wording.name(tree.trunk)})"
    allowed = wording.count(tree.config.coordinator.max_cycles, "experiment")
    spent = f"{tree.cycles} of {allowed}, {duration(tree.clock)}, {wording.spending(tree.usage)}"
    can_resume = not tree.is_live and not tree.has_ended
    waits = tree.is_live and tree.waits_until > tree.at
    stay = Whereabouts.of(session.path).current
    rows = {
        "Study": f"{tree.run}, {study_state(tree)}",
        "Host": stay.host if stay else "",
        "Goal": one_line(tree.goal, 300),
        "Metric": f"{one_line(tree.metric)}, {wording.better(tree)}",
        "Baseline": wording.listed(scores(tree, tree.root), digits) or "no score",
        "Best": best,
        "Result": headline(tree, session).sentence,
        "Also": "\n".join(str(figure) for figure in figures(tree)),
        "Tip": describe_pile(session, tree),
        "Spent": spent,
        "Stopped": tree.stopped.detail if tree.stopped else "",
        "Held": ", ".join(node.id for node in tree.held),
        "Question": describe(tree, tree.question) if tree.question else "",
        "Waiting": f"for a usage limit, until {local_time(tree.waits_until)}" if waits else "",
        "To go on": resume_command(tree) if can_resume else "",
    }
    return Status([(label, value) for label, value in rows.items() if value], warnings(tree))


def study_outline(tree: Tree) -> Outline:
    """Return a row for each node but the root."""
    digits = score_format(tree)
    rows = []
    for id in tree.root.children:
        node = tree.nodes[id]
        rows.append(_node_row(tree, digits, node, branches=""))
        rows += _rows_below(tree, digits, node, indent="")
    return Outline(rows, has_test_split=gate_split(tree) == "test")


def _rows_below(tree: Tree, digits: ScoreFormat, parent: Node, indent: str) -> Iterator[NodeRow]:
    for id in parent.children:
        node = tree.nodes[id]
        is_last = id == parent.children[-1]
        yield _node_row(tree, digits, node, indent + ("└ " if is_last else "├ "))
        yield from _rows_below(tree, digits, node, indent + ("  " if is_last else "│ "))


def _node_row(tree: Tree, digits: ScoreFormat, node: Node, branches: str) -> NodeRow:
    kind = node_kind(tree, node)
    dev = score(tree, node, "dev")
    gain = tree.dev_gain(node)
    test = node.test
    hypothesis = node.summary[:400]  # cut first, since `one_line` is slow on a long text
    if node.start_from:
        hypothesis = f"(rival) {hypothesis}"
    return NodeRow(
        branches=branches,
        id=node.id,
        kind=kind,
        status=NODE_KINDS[kind].name,
        dev="" if dev is None else digits.score(dev),
        gain="" if gain is None else digits.gain(gain),
        test="" if test is None else digits.score(test),
        hypothesis=one_line(hypothesis, 300),
        is_direction=node.is_direction,
    )
