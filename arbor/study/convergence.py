"""What a run of experiments without a gain leads to: a warning, then another direction, then the end."""

from arbor.config import ConvergenceSettings
from arbor.tree import ROOT, Tree


def _misses(tree: Tree, rules: ConvergenceSettings) -> int:
    return tree.misses if rules.enabled and len(tree.finished) >= rules.min_experiments else 0


def has_converged(tree: Tree, rules: ConvergenceSettings) -> bool:
    users_ideas_wait = any(tree.nodes[id].by_user for id in tree.queue)
    return _misses(tree, rules) >= rules.stop_after and not users_ideas_wait


def closed_parents(tree: Tree, rules: ConvergenceSettings) -> list[str]:
    """Nodes that get no new children until something merges."""
    if not (misses := _misses(tree, rules)):
        return []
    recent = tree.finished[-misses:]
    parents = [node.parent for node in recent]
    closed = {parent for parent in parents if parent and parents.count(parent) >= rules.parent_exhaustion_count}
    if misses >= rules.force_after:
        closed |= {above.id for node in recent[-rules.force_after :] for above in tree.lineage(node)}
    return sorted(closed - {ROOT})


def advice(tree: Tree, rules: ConvergenceSettings) -> str:
    misses, closed = _misses(tree, rules), closed_parents(tree, rules)
    sentences = []
    if misses >= min(rules.warn_after, rules.force_after):
        sentences.append(
            f"The last {misses} experiments merged nothing, and {rules.stop_after} in a row end the study."
        )
    if misses >= rules.force_after:
        sentences.append("Change direction now.")
    if closed:
        sentences.append(f"Until something merges, no ideas can be added under {', '.join(closed[:20])}.")
    return " ".join(sentences)
