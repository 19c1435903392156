"""Short phrases for counts, money, nodes and metrics, so that all views say each one way."""

from arbor.config import Guard
from arbor.digits import ScoreFormat
from arbor.text import number
from arbor.tree import ROOT, Node, Objective, Tree, Usage

_CENT = 0.01


def count(how_many: int, noun: str) -> str:
    """Format a count with its noun: "1 node", "1,200 nodes"."""
    plural = "" if how_many == 1 else "s"
    return f"{how_many:,} {noun}{plural}"


def rounded(value: int) -> str:
    """Format a large count in short: "9500", "12k", "1.2M"."""
    if value >= 1_000_000:
        return f"{value / 1_000_000:.1f}M"
    if value >= 10_000:
        return f"{value / 1000:.0f}k"
    return str(value)


def dollars(cost: float | None) -> str:
    """Format a cost, with more decimals if it is below a cent."""
    if cost is None:
        return "unknown"
    if 0 < cost < _CENT:
        return f"${cost:.4f}"
    return f"${cost:,.2f}"


def spending(usage: Usage) -> str:
    """Say how many tokens were used, and what they cost."""
    if not usage.tokens and usage.cost == 0:
        return "no model spend"
    return f"{count(usage.tokens, 'token')}, cost {dollars(usage.cost)}"


def name(node: Node) -> str:
    """Name a node in a sentence: "node 1.2", or "the baseline"."""
    return "the baseline" if node.id == ROOT else f"node {node.id}"


def better(metric: Tree | Objective) -> str:
    """Say whether a higher or a lower score is better."""
    return "higher is better" if metric.direction == "maximize" else "lower is better"


def listed(scores: dict[str, float | None], digits: ScoreFormat) -> str:
    """List the scores that there are, by split: "dev 0.5, test 0.4"."""
    present = {split: value for split, value in scores.items() if value is not None}
    return ", ".join(f"{split} {digits.score(value)}" for split, value in present.items())


def bounds(guard: Guard, direction: str | None) -> str:
    """Say which limits a guard sets. `direction` is which way is better, if that is known."""
    limits = []
    if guard.min is not None:
        limits.append(f"at least {number(guard.min)}")
    if guard.max is not None:
        limits.append(f"at most {number(guard.max)}")
    if guard.worse_by is not None:
        amount = guard.worse_by if isinstance(guard.worse_by, str) else number(guard.worse_by)
        if direction:
            side = "below" if direction == "maximize" else "above"
            limits.append(f"at most {amount} {side} the baseline")
        else:
            limits.append(f"within {amount} of the baseline")
    return " and ".join(limits)
