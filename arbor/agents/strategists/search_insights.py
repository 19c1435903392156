"""Puts the measured effects of the model-free search into words."""

from arbor.agents.executors.params_file import describe_choices
from arbor.digits import ScoreFormat
from arbor.text import one_line
from arbor.tree import NodeView

_MAX_LABEL_CHARS = 120
_MAX_REASON_CHARS = 200
_MAX_KEPT = 4
_MAX_NOT_KEPT = 2  # of those that gained on dev, and again of those that didn't


def describe_effect(node: NodeView, metric: str) -> str:
    """Say in one sentence what a node did to the dev score, and whether it was kept."""
    if node.gain is None:
        return f"{_label(node)} gave no score: {one_line(node.reason, _MAX_REASON_CHARS)}"
    digits = ScoreFormat.of([node.trunk_dev, node.dev])
    scores = f"{digits.score(node.trunk_dev)} to {digits.score(node.dev)}"
    effect = f"{_label(node)} moved dev {metric} by {_change(node)} ({scores})"
    if node.carried:
        return f"{effect}, and was carried."
    if node.is_kept:
        return f"{effect}, and merged."
    if node.gain > 0:
        return f"{effect}, but did not merge."
    return f"{effect}: no gain."


def summarize_effects(nodes: list[NodeView], metric: str) -> str:
    """List the largest effects of each kind, in well under 200 words."""
    scored = [node for node in nodes if node.gain is not None]
    scored.sort(key=lambda node: abs(node.gain or 0), reverse=True)
    kept = []
    won_on_dev = []
    no_gain = []
    for node in scored:
        if node.is_kept:
            kept.append(node)
        elif node.gain and node.gain > 0:
            won_on_dev.append(node)
        else:
            no_gain.append(node)

    sentences = [f"Of {len(nodes)} tried, {len(scored)} got a score."]
    if scored:
        sentences.append(f"In brackets is the change in dev {metric}.")
    if kept:
        sentences.append(f"Merged: {_list_changes(kept[:_MAX_KEPT])}.")
    if won_on_dev:
        changes = _list_changes(won_on_dev[:_MAX_NOT_KEPT])
        sentences.append(f"Won on dev but did not merge: {changes}.")
    if no_gain:
        sentences.append(f"No gain: {_list_changes(no_gain[:_MAX_NOT_KEPT])}.")
    return " ".join(sentences)


def _list_changes(nodes: list[NodeView]) -> str:
    return "; ".join(f"{_label(node)} ({_change(node)})" for node in nodes)


def _label(node: NodeView) -> str:
    return one_line(describe_choices(node.choices) or node.hypothesis, _MAX_LABEL_CHARS)


def _change(node: NodeView) -> str:
    change = (node.dev or 0) - (node.trunk_dev or 0)
    return ScoreFormat.of([node.trunk_dev, node.dev]).gain(change)
