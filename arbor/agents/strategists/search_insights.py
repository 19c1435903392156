"""Puts the measured effects of the model-free search into words."""

from arbor.agents.executors.params_file import describe_choices
from arbor.config import Task
from arbor.digits import ScoreFormat
from arbor.text import one_line, start_and_end
from arbor.tree import NodeView

_MAX_LABEL_CHARS = 120
_MAX_REASON_CHARS = 200
_MAX_KEPT = 4
_MAX_NOT_KEPT = 2  # of those that gained on dev, and again of those that didn't


def describe_effect(node: NodeView, task: Task) -> str:
    """Say in one sentence what a node did to the dev score, and whether it was kept."""
    if node.gain is None:
        return f"{_label(node)} gave no score: {start_and_end(node.reason, _MAX_REASON_CHARS)}"
    digits = ScoreFormat.of([node.trunk_dev, node.dev])
    scores = f"from {digits.score(node.trunk_dev)} to {digits.score(node.dev)}"
    effect = f"{_label(node)} took dev {task.metric.name} {scores}{_objectives(node, task)}"
    if node.carried:
        return f"{effect}, and was carried."
    if node.is_kept:
        return f"{effect}, and merged."
    if node.gain > 0:
        return f"{effect}, but did not merge."
    return f"{effect}: no gain."


def summarize_effects(nodes: list[NodeView], task: Task) -> str:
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

    sentences = [f"{len(scored)} of {len(nodes)} finished experiments got a score."]
    if scored:
        sentences.append(f"In brackets is the gain in dev {task.metric.name}.")
    if kept:
        # The two aren't told apart, since this text stays when a carried change merges.
        sentences.append(f"Merged or carried: {_list_gains(kept[:_MAX_KEPT], task)}.")
    if won_on_dev:
        gains = _list_gains(won_on_dev[:_MAX_NOT_KEPT], task)
        sentences.append(f"Won on dev but did not merge: {gains}.")
    if no_gain:
        sentences.append(f"No gain: {_list_gains(no_gain[:_MAX_NOT_KEPT], task)}.")
    return " ".join(sentences)


def _list_gains(nodes: list[NodeView], task: Task) -> str:
    entries = []
    for node in nodes:
        gain = ScoreFormat.of([node.trunk_dev, node.dev]).gain(node.gain)
        entries.append(f"{_label(node)} ({gain}{_objectives(node, task)})")
    return "; ".join(entries)


def _label(node: NodeView) -> str:
    return one_line(describe_choices(node.choices) or node.hypothesis, _MAX_LABEL_CHARS)


def _objectives(node: NodeView, task: Task) -> str:
    """Give its values of the further objectives, since it may have won in one of those."""
    names = [name for name in task.objectives if name in node.metrics]
    values = [f"{name} at {ScoreFormat().score(node.metrics[name])}" for name in names]
    return f", with {' and '.join(values)}" if values else ""
