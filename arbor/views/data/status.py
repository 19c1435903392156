"""What `arbor show` says of a study, as text that has no width or colour yet."""

from collections.abc import Iterator
from typing import NamedTuple

from arbor.digits import ScoreFormat
from arbor.text import duration, local_time, one_line
from arbor.tree import Node, Session, Tree
from arbor.tree.whereabouts import Whereabouts
from arbor.views.data import wording
from arbor.views.data.caveats import warnings
from arbor.views.data.headline import headline
from arbor.views.data.next_steps import resume_command
from arbor.views.data.objectives import dev_values, figures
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
    dev: str
    gain: str
    test: str
    objectives: list[str]  # its dev values, in the order of the outline's
    hypothesis: str
    is_direction: bool
    is_rival: bool


class Outline(NamedTuple):
    """A study's nodes, in the order of `Tree.walk`."""

    rows: list[NodeRow]
    has_test_split: bool
    objectives: list[str]  # the names of the further ones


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
        "Other metrics": "\n".join(str(figure) for figure in figures(tree)),
        "Carried": describe_pile(session, tree),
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
    values = {node.id: dev_values(tree, node) for node in tree.walk()}
    formats = {}
    for name in tree.config.task.objectives:
        formats[name] = ScoreFormat.of(by_name.get(name) for by_name in values.values())

    rows = []
    for node, branches in _with_branches(tree):
        own = values[node.id]
        objectives = [formats[name].score(own[name]) if name in own else "" for name in formats]
        rows.append(_node_row(tree, node, branches, digits, objectives))
    return Outline(rows, gate_split(tree) == "test", [one_line(name, 20) for name in formats])


def _with_branches(tree: Tree) -> Iterator[tuple[Node, str]]:
    """Yield each node, with the lines that draw its place in the tree."""
    for id in tree.root.children:
        yield tree.nodes[id], ""
        yield from _below(tree, tree.nodes[id], indent="")


def _below(tree: Tree, parent: Node, indent: str) -> Iterator[tuple[Node, str]]:
    for id in parent.children:
        node = tree.nodes[id]
        is_last = id == parent.children[-1]
        yield node, indent + ("└ " if is_last else "├ ")
        yield from _below(tree, node, indent + ("  " if is_last else "│ "))


def _node_row(
    tree: Tree, node: Node, branches: str, digits: ScoreFormat, objectives: list[str]
) -> NodeRow:
    dev = score(tree, node, "dev")
    gain = tree.dev_gain(node)
    test = node.test
    hypothesis = node.summary[:400]  # cut first, since `one_line` is slow on a long text
    return NodeRow(
        branches=branches,
        id=node.id,
        kind=node_kind(tree, node),
        dev="" if dev is None else digits.score(dev),
        gain="" if gain is None else digits.gain(gain),
        test="" if test is None else digits.score(test),
        objectives=objectives,
        hypothesis=one_line(hypothesis, 300),
        is_direction=node.is_direction,
        is_rival=bool(node.start_from),
    )
