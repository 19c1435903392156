"""Answers a run of experiments without a gain: with a warning, new tactics, or the user's stop."""

from collections import Counter

from arbor.config import ConvergenceSettings
from arbor.tree import ROOT, Node, Tree

_MAX_LISTED = 20
_TACTICS = (
    "Find out what limits the score before you propose: measure it, or read the cases that fail.",
    "Change the kind of method, and not its settings.",
    "Name an assumption that every experiment so far has shared, and break it.",
    "Take a part away, or replace it with something simpler.",
    "Borrow a method from another field that has the same structure.",
)


def progress(tree: Tree) -> float:
    """Return the spent share of whichever budget is nearest its end."""
    budget = tree.config.budget
    spending = [
        (tree.cycles, tree.config.coordinator.max_cycles),
        (tree.clock, budget.time),
        (tree.usage.known_cost, budget.max_dollars),
        (tree.usage.tokens, budget.tokens),
    ]
    shares = [float(spent / limit) for spent, limit in spending if limit]
    return min(1.0, max(shares))


def _misses(tree: Tree, rules: ConvergenceSettings) -> int:
    """Count the latest experiments in a row that merged nothing, once the rules apply."""
    if not rules.enabled or len(tree.finished) < rules.min_experiments:
        return 0
    return tree.misses


def has_converged(tree: Tree, rules: ConvergenceSettings) -> bool:
    """Return whether the study should end. It never does while an idea of the user's waits."""
    if any(tree.nodes[id].by_user for id in tree.queue):
        return False
    return bool(rules.stop_after and _misses(tree, rules) >= rules.stop_after)


def _counts_against_its_parent(tree: Tree, node: Node) -> bool:
    """Return whether a node lost. A tie says nothing against a direction, nor a rival's step."""
    if node.start_from:
        return False
    gain = tree.dev_gain(node)
    return gain is None or (gain < 0 and not node.verdict)


def closed_parents(tree: Tree, rules: ConvergenceSettings) -> list[str]:
    """Return the ids of the nodes that get no new children until something merges."""
    misses = _misses(tree, rules)
    if not misses:
        return []
    lost = [node for node in tree.finished[-misses:] if _counts_against_its_parent(tree, node)]
    losses = Counter(node.parent for node in lost if node.parent)
    closed = {parent for parent, count in losses.items() if count >= rules.parent_exhaustion_count}
    if len(lost) >= rules.force_after:
        for node in lost[-rules.force_after :]:
            closed.update(ancestor.id for ancestor in tree.lineage(node))
    return sorted(closed - {ROOT})


def advice(tree: Tree, rules: ConvergenceSettings) -> str:
    """Return what the strategist is told of a stall, or an empty text if there is none."""
    misses = _misses(tree, rules)
    sentences = []
    if misses >= min(rules.warn_after, rules.force_after):
        limit = f", and {rules.stop_after} in a row end the study" if rules.stop_after else ""
        sentences.append(f"The last {misses} experiments merged nothing{limit}.")
    if misses >= rules.force_after:
        earlier_turns = misses // rules.force_after - 1
        sentences += ["Change direction now.", _TACTICS[earlier_turns % len(_TACTICS)]]
    if closed := closed_parents(tree, rules):
        ids = ", ".join(closed[:_MAX_LISTED])
        sentences.append(f"Until something merges, no ideas can be added under {ids}.")
    return " ".join(sentences)
