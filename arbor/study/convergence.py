"""What a run of experiments without a gain leads to: a warning, new tactics, and only late the end."""

from arbor.config import ConvergenceSettings
from arbor.tree import ROOT, Node, Tree

_LONG_STALL, _LATE = (
    30,
    0.8,
)  # so many misses, with this share of the budget spent, end a study that sets no limit
_TACTICS = (
    "Find out what limits the score before you propose: measure it, or read the cases that fail.",
    "Change the kind of method, and not its settings.",
    "Name an assumption that every experiment so far has shared, and break it.",
    "Take a part away, or replace it with something simpler.",
    "Borrow a method from another field that has the same structure.",
)


def progress(tree: Tree) -> float:
    """The spent share of whichever budget is nearest its end."""
    budget = tree.config.budget
    used = [
        (tree.cycles, tree.config.coordinator.max_cycles),
        (tree.clock, budget.time),
        (tree.usage.known_cost, budget.cost),
        (tree.usage.tokens, budget.tokens),
    ]
    return min(1.0, max(float(spent / limit) for spent, limit in used if limit))


def _misses(tree: Tree, rules: ConvergenceSettings) -> int:
    return tree.misses if rules.enabled and len(tree.finished) >= rules.min_experiments else 0


def has_converged(tree: Tree, rules: ConvergenceSettings) -> bool:
    misses = _misses(tree, rules)
    is_over = (
        misses >= rules.stop_after
        if rules.stop_after
        else misses >= _LONG_STALL and progress(tree) >= _LATE
    )
    return is_over and not any(tree.nodes[id].by_user for id in tree.queue)


def _has_lost(tree: Tree, node: Node) -> bool:
    """A tie says nothing against a direction, and nor does a step that gained along its own line."""
    gain = tree.dev_gain(node)
    return gain is None or (gain < 0 and not node.verdict)


def closed_parents(tree: Tree, rules: ConvergenceSettings) -> list[str]:
    """Nodes that get no new children until something merges."""
    if not (misses := _misses(tree, rules)):
        return []
    lost = [
        node for node in tree.finished[-misses:] if not node.start_from and _has_lost(tree, node)
    ]
    parents = [node.parent for node in lost]
    closed = {
        parent
        for parent in set(parents)
        if parent and parents.count(parent) >= rules.parent_exhaustion_count
    }
    if len(lost) >= rules.force_after:
        closed |= {above.id for node in lost[-rules.force_after :] for above in tree.lineage(node)}
    return sorted(closed - {ROOT})


def advice(tree: Tree, rules: ConvergenceSettings) -> str:
    misses, closed = _misses(tree, rules), closed_parents(tree, rules)
    sentences = []
    if misses >= min(rules.warn_after, rules.force_after):
        limit = f", and {rules.stop_after} in a row end the study" if rules.stop_after else ""
        sentences.append(f"The last {misses} experiments merged nothing{limit}.")
    if misses >= rules.force_after:
        sentences += [
            "Change direction now.",
            _TACTICS[(misses // rules.force_after - 1) % len(_TACTICS)],
        ]
    if closed:
        sentences.append(
            f"Until something merges, no ideas can be added under {', '.join(closed[:20])}."
        )
    return " ".join(sentences)
