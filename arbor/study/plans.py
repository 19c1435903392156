"""Changes to the tree that run nothing, and the rules for them: ideas, insights, pruning and retries."""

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
    if not 0 < len(text := text.strip()) <= LONGEST_TEXT:
        raise UsageError(f"A {what} needs between 1 and {LONGEST_TEXT:,} characters.")
    return text


def _check_idea(tree: Tree, config: Config, idea: Idea) -> None:
    parent, max_depth = tree.node(idea.parent), config.coordinator.max_depth
    if pruned := next((node for node in tree.lineage(parent) if node.lesson), None):
        raise UsageError(
            f"Node {pruned.id} is pruned, so nothing can be added below it: {pruned.lesson}"
        )
    for each in [idea, *idea.children]:
        if each.start_from and (each.build_on or each.build_on_parent):
            raise UsageError(
                "start_from takes a node's code as it is, and build_on merges trunk in. Give one of them."
            )
        named = [
            ("build_on", each.build_on),
            ("start_from", _start(each)),
            *(("combine", id) for id in each.combine),
        ]
        for key, source in (
            (key, tree.node(id)) for key, id in named if id and (key, id) != ("start_from", ROOT)
        ):
            if (
                source.void
                or source.lesson
                or (source.phase and key == "start_from")
                or not source.experiment
            ):
                raise UsageError(
                    f"{key} names a node that has run and isn't void or pruned, unlike {source.id}."
                )
    if parent.depth + _height(idea) > max_depth:
        raise UsageError(
            f"The tree may be {max_depth} deep, and this idea under {parent.id} would be deeper."
        )
    # The model-free search has one direction for each group of choices, and so nowhere else to go.
    if not idea.choices and parent.id in closed_parents(tree, config.convergence):
        raise UsageError(f"Recent experiments under {idea.parent} all missed. Add ideas elsewhere.")


def _start(idea: Idea) -> str | None:
    return (
        ROOT
        if idea.start_from and idea.start_from.lower() in ("baseline", "root")
        else idea.start_from
    )


def _height(idea: Idea) -> int:
    check_text(idea.hypothesis, "hypothesis")
    return 1 + max(map(_height, idea.children), default=0)


def check_prune(tree: Tree, id: str, lesson: str) -> None:
    check_text(lesson, "lesson")
    if tree.node(id) is tree.root:
        raise UsageError("The root can't be pruned.")


def check_retry(tree: Tree, id: str) -> None:
    if (status := "carried" if tree.node(id).carried else tree.node(id).status) not in (
        "failed",
        "done",
    ):
        raise UsageError(
            f"Node {id} is {status}. Only one that ran and ended without a merge can be retried."
        )


def check_plan(tree: Tree, config: Config, plan: Plan) -> None:
    for id, lesson in plan.prune.items():
        check_prune(tree, id, lesson)
    for id in plan.run_first:
        tree.node(id)
    for idea in plan.ideas:
        _check_idea(tree, config, idea)
        if any(node.id in plan.prune for node in tree.lineage(tree.nodes[idea.parent])):
            raise UsageError(f"This plan both prunes {idea.parent}'s branch and adds to it.")


def propose(ledger: Ledger, config: Config, idea: Idea, by_user: bool) -> Node:
    _check_idea(tree := ledger.tree, config, idea)
    id = tree.next_id(tree.nodes[idea.parent])
    build_on = idea.parent if idea.build_on_parent and idea.parent != ROOT else idea.build_on
    how = {
        "by_user": by_user,
        "is_direction": bool(idea.children),
        "build_on": build_on,
        "choices": idea.choices,
    }
    code = {"start_from": _start(idea), "combine": list(dict.fromkeys(idea.combine))}
    ledger.add(
        ev.Proposed(node=id, parent=idea.parent, hypothesis=idea.hypothesis.strip(), **how, **code)
    )
    for child in idea.children:
        propose(ledger, config, replace(child, parent=id), by_user)
    return tree.nodes[id]


def reflect(ledger: Ledger, id: str, insights: Mapping[str, str]) -> None:
    """Only the node's own line can learn from it."""
    line = {above.id for above in ledger.tree.lineage(ledger.tree.node(id))}
    kept = {
        above: clip(text.strip(), LONGEST_TEXT) for above, text in insights.items() if above in line
    }
    ledger.add(ev.Reflected(node=id, insights=kept))


def prune(ledger: Ledger, id: str, lesson: str) -> None:
    check_prune(ledger.tree, id, lesson)
    ledger.add(ev.Pruned(node=id, lesson=lesson.strip()))


def retry(ledger: Ledger, id: str) -> None:
    check_retry(ledger.tree, id)
    ledger.add(ev.Retried(node=id))
