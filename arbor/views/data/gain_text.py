"""Gains, their confidence intervals and the gate's verdicts, in words."""

from decimal import Decimal

from arbor.digits import ScoreFormat, rough
from arbor.tree import ROOT, Node, Objective, Tree, Verdict


def signed(value: float | None) -> str:
    """Format a gain that stands without its scores: "+0.012", "-3", "0", or "-" for None."""
    return ScoreFormat().gain(value)


def interval(
    bounds: tuple[float, float] | None, confidence: float | None, digits: ScoreFormat | None = None
) -> str:
    """Format a confidence interval: "95% interval +0.1 to +0.3"."""
    if bounds is None:
        return "noise could not be measured"
    level = f"{confidence * 100:.4g}% " if confidence else ""
    return f"{level}interval {between(bounds, digits)}"


def between(bounds: tuple[float, float], digits: ScoreFormat | None = None) -> str:
    """Format an interval's ends, with the decimals of its scores or else of its larger end."""
    digits = digits or ScoreFormat.of(bounds)
    low, high = bounds
    return f"{digits.gain(low)} to {digits.gain(high)}"


def compared_with(node: Node) -> str:
    """Name the code whose dev score a node had to beat, which its dev gain is measured from."""
    if not node.reference or node.reference.role == "trunk":
        return "trunk"
    if node.reference.role == "tip":
        return f"carried node {node.reference.node}"
    return "the baseline" if node.reference.node == ROOT else f"node {node.reference.node}"


def dev_gain_text(tree: Tree, node: Node, digits: ScoreFormat | None = None) -> str:
    """Say what a node gained on dev, and over what: "gain +0.1 over trunk's 0.5"."""
    gain = tree.dev_gain(node)
    if gain is None:
        return ""
    digits = digits or ScoreFormat.of([node.trunk_dev, node.dev])
    return f"gain {digits.gain(gain)} over {compared_with(node)}'s {digits.score(node.trunk_dev)}"


def in_percent(before: float, after: float, gain: float) -> str:
    """Format a change in percent. Where lower is better a sign is ambiguous, so a word is used."""
    percent = 100 * (after - before) / abs(before)
    if gain * percent >= 0:
        return f"{percent:+.1f}%"
    direction = "higher" if percent > 0 else "lower"
    return f"{abs(percent):.1f}% {direction}"


def why_not(node: Node) -> str:
    """Say why a node was not merged.

    The reason must make sense beside the node's interval, and beside a smaller gain that merged.
    """
    verdict = node.verdict
    if not verdict or verdict.merge or not verdict.interval:
        return node.reason
    if verdict.interval[0] <= 0 or not (verdict.is_within_noise or verdict.carry):
        return node.reason
    return (
        f"{node.reason} Its own interval lies above zero, but when many ideas are tried, some get "
        "that far by luck. So the bar is higher than zero. It depends on each node's noise, and on "
        "how many were tried before it."
    )


def verdict_gain(tree: Tree, verdict: Verdict) -> str:
    """Say what gain the gate measured and how sure it is, or nothing if it measured none."""
    if verdict.gain is None:
        return ""
    digits = ScoreFormat.of([verdict.gain, *(verdict.interval or ())])
    baseline = tree.root.score(tree.config.task.gate_split)
    if baseline is not None and not verdict.objective:
        digits = ScoreFormat.of([baseline, baseline + verdict.gain])
    if tree.is_exact and not verdict.interval:
        certainty = "exact"
    else:
        certainty = interval(verdict.interval, verdict.confidence, digits)
    in_objective = f" in {verdict.objective}" if verdict.objective else ""
    return f"gain {digits.gain(verdict.gain)}{in_objective} ({certainty})"


def beside_record(objective: Objective, record: float, ours: float) -> str:
    """Compare a score with a published one. That is rounded, so ours is level if it rounds so."""
    published_decimals = -int(Decimal(str(record)).as_tuple().exponent)
    if round(ours, published_decimals) == record:
        return "level, to the digits published"
    lead = objective.gain(record, ours)
    side = "ahead" if lead > 0 else "behind"
    return f"{side} by {rough(abs(lead))}"
