"""Allows for earlier studies that have asked the same held-out data.

Each study of a series is another chance of a false proof, and each verdict tells later agents a
little about the data. So the series shares one budget of risk, as a study's contests do.
"""

from arbor.gate.statistics import INTERVAL_TAIL, quantile
from arbor.tree import Tree
from arbor.tree.memory import Reuse


def risk_share(reuse: Reuse) -> float:
    """Return the part of `gate.false_merge_rate` that a study may spend.

    The k-th study that spends it all gets 1/k². So a series of any length risks less than twice
    what one study does.
    """
    return 1 / (1 + reuse.weight) ** 2


def final_widening(reuse: Reuse) -> float:
    """Return by how much a margin on the final split grows, with earlier looks (Bonferroni)."""
    return quantile(INTERVAL_TAIL / (1 + reuse.final_looks)) / quantile(INTERVAL_TAIL)


def inherited_bias(tree: Tree) -> float:
    """Return the selection bias that the inherited pile still has, on the same data and metric."""
    origin = tree.started.origin
    if not (origin and origin.pile and tree.recalled) or origin.pile.metric != tree.metric:
        return 0
    has_asked = any(use.study_id == origin.chain[0] and use.asks for use in tree.recalled.uses)
    return origin.pile.selection_bias if has_asked else 0


def describe_asks(reuse: Reuse) -> str:
    """Say how often the gate's split had been asked, without a full stop."""
    studies = "an earlier study" if reuse.studies == 1 else f"{reuse.studies} earlier studies"
    return f"The gate's split had been asked {_times(reuse.asks)} by {studies}"


def describe_final_looks(reuse: Reuse) -> str:
    return (
        f"The final split had been looked at {_times(reuse.final_looks)} before, "
        "so it takes a clearer gain to confirm one."
    )


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"
