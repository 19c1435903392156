"""Puts the measured effects of the model-free search into words."""

from arbor.agents.executors.params_file import describe
from arbor.text import number, one_line
from arbor.tree import NodeView


def _label(node: NodeView) -> str:
    return one_line(describe(node.choices) or node.hypothesis, 120)


def _change(node: NodeView) -> str:
    return f"{(node.dev or 0) - (node.trunk_dev or 0):+.3g}"


def describe_effect(node: NodeView, metric: str) -> str:
    if node.gain is None:
        return f"{_label(node)} gave no score: {one_line(node.reason, 200)}"
    moved = f"{_label(node)} moved dev {metric} by {_change(node)} ({number(node.trunk_dev)} to {number(node.dev)})"
    if node.is_kept:
        return f"{moved}, and {'was carried' if node.carried else 'merged'}."
    return f"{moved}, but did not merge." if node.gain > 0 else f"{moved}: no gain."


def summarize(nodes: list[NodeView], metric: str) -> str:
    """The largest effects of each kind, in well under 200 words."""
    scored = sorted(
        (node for node in nodes if node.gain is not None), key=lambda node: -abs(node.gain or 0)
    )
    unmerged = [node for node in scored if not node.is_kept]
    kinds = {
        "Merged": [node for node in scored if node.is_kept][:4],
        "Won on dev but did not merge": [node for node in unmerged if (node.gain or 0) > 0][:2],
        "No gain": [node for node in unmerged if (node.gain or 0) <= 0][:2],
    }
    sentences = [
        f"{kind}: {'; '.join(f'{_label(node)} ({_change(node)})' for node in some)}."
        for kind, some in kinds.items()
        if some
    ]
    return " ".join([f"{len(nodes)} tried, {len(scored)} scored on dev {metric}.", *sentences])
