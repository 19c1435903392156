"""Checks and makes the changes to the tree that run nothing: ideas, insights, pruning, retries."""

from collections.abc import Mapping
from dataclasses import replace

from arbor.agents.roles import Idea, Plan
from arbor.config import Config
from arbor.errors import UsageError
from arbor.study.convergence import closed_parents
from arbor.text import clip
from arbor.tree import ROOT, Ledger, Node, Tree, events as ev

LONGEST_TEXT = 20_000  # characters of a hypothesis, an insight or a lesson


def check_text(text: str, what: str) -> str:
    """Return a text without the space around it. Refuse one that is empty or too long."""
    text = text.strip()
    if not text or len(text) > LONGEST_TEXT:
        raise UsageError(f"A {what} needs between 1 and {LONGEST_TEXT:,} characters.")
    return text


def _check_idea(tree: Tree, config: Config, idea: Idea) -> None:
    parent = tree.node(idea.parent)
    for ancestor in tree.lineage(parent):
        if ancestor.lesson:
            raise UsageError(
                f"Node {ancestor.id} is pruned, so nothing can be added below it: {ancestor.lesson}"
            )
    for part in [idea, *idea.children]:
        _check_sources(tree, part)
    _check_hypotheses(idea)

    max_depth = config.coordinator.max_depth
    if parent.depth + _height(idea) > max_depth:
        raise UsageError(
            f"The tree may be {max_depth} deep, and this idea under {parent.id} would be deeper."
        )
    # The model-free search has one direction for each group of choices, and nowhere else to go.
    if not idea.choices and parent.id in closed_parents(tree, config.convergence):
        raise UsageError(f"Recent experiments under {idea.parent} all missed. Add ideas elsewhere.")


def _check_sources(tree: Tree, idea: Idea) -> None:
    """Refuse an idea that would take its code from a node that has none to give."""
    if idea.start_from and (idea.build_on or idea.build_on_parent):
        raise UsageError(
            "start_from takes a node's code as it is, and build_on merges trunk in. "
            "Give one of them."
        )
    if idea.build_on:
        _check_source(tree.node(idea.build_on), "build_on")
    start = _start_of(idea)
    if start and start != ROOT:
        _check_source(tree.node(start), "start_from", must_have_ended=True)
    for id in idea.combine:
        if id:
            _check_source(tree.node(id), "combine")


def _check_source(source: Node, key: str, must_have_ended: bool = False) -> None:
    is_too_early = not source.experiment or (must_have_ended and source.phase)
    if is_too_early or source.void or source.lesson:
        raise UsageError(
            f"{key} names a node that has run and isn't void or pruned, unlike {source.id}."
        )


def _start_of(idea: Idea) -> str | None:
    """Return the id that `start_from` stands for. The root also goes by "baseline"."""
    if idea.start_from and idea.start_from.lower() in ("baseline", "root"):
        return ROOT
    return idea.start_from or None


def _check_hypotheses(idea: Idea) -> None:
    check_text(idea.hypothesis, "hypothesis")
    for child in idea.children:
        _check_hypotheses(child)


def _height(idea: Idea) -> int:
    return 1 + max(map(_height, idea.children), default=0)


def check_prune(tree: Tree, id: str, lesson: str) -> None:
    check_text(lesson, "lesson")
    if tree.node(id) is tree.root:
        raise UsageError("The root can't be pruned.")


def check_retry(tree: Tree, id: str) -> None:
    node = tree.node(id)
    status = "carried" if node.carried else node.status
    if status not in ("failed", "done"):
        raise UsageError(
            f"Node {id} is {status}. Only one that ran and ended without a merge can be retried."
        )


def check_plan(tree: Tree, config: Config, plan: Plan) -> None:
    """Raise `UsageError` if any part of a strategist's plan would be refused."""
    for id, lesson in plan.prune.items():
        check_prune(tree, id, lesson)
    for id in plan.run_first:
        tree.node(id)  # raises for an unknown id
    for idea in plan.ideas:
        _check_idea(tree, config, idea)
        ancestors = tree.lineage(tree.nodes[idea.parent])
        if any(node.id in plan.prune for node in ancestors):
            raise UsageError(f"This plan both prunes {idea.parent}'s branch and adds to it.")


def propose(ledger: Ledger, config: Config, idea: Idea, by_user: bool) -> Node:
    """Add an idea and its children to the tree, and return its node."""
    tree = ledger.tree
    _check_idea(tree, config, idea)
    id = tree.next_id(tree.nodes[idea.parent])
    build_on = idea.build_on or None
    if idea.build_on_parent and idea.parent != ROOT:
        build_on = idea.parent
    ledger.add(
        ev.Proposed(
            node=id,
            parent=idea.parent,
            hypothesis=idea.hypothesis.strip(),
            by_user=by_user,
            is_direction=bool(idea.children),
            build_on=build_on,
            choices=idea.choices,
            start_from=_start_of(idea),
            combine=[id for id in dict.fromkeys(idea.combine) if id],
        )
    )
    for child in idea.children:
        propose(ledger, config, replace(child, parent=id), by_user)
    return tree.nodes[id]


def reflect(ledger: Ledger, id: str, insights: Mapping[str, str]) -> None:
    """Record what a node has taught. Only it and its ancestors can learn from it."""
    tree = ledger.tree
    learners = {node.id for node in tree.lineage(tree.node(id))}
    kept = {}
    for learner, text in insights.items():
        if learner in learners:
            kept[learner] = clip(text.strip(), LONGEST_TEXT)
    ledger.add(ev.Reflected(node=id, insights=kept))


def prune(ledger: Ledger, id: str, lesson: str) -> None:
    check_prune(ledger.tree, id, lesson)
    ledger.add(ev.Pruned(node=id, lesson=lesson.strip()))


def retry(ledger: Ledger, id: str) -> None:
    check_retry(ledger.tree, id)
    ledger.add(ev.Retried(node=id))
