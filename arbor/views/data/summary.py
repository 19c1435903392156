"""Finds nodes, and gives their scores and facts as plain data."""

from typing import Any

from arbor.digits import ScoreFormat
from arbor.errors import UsageError
from arbor.tree import Node, Split, Tree, node_id


def find_node(tree: Tree, id: str) -> Node:
    """Return the node that a user means by an id, or by a name such as "best"."""
    named = {
        "root": tree.root,
        "baseline": tree.root,
        "trunk": tree.trunk,
        "best": tree.trunk,
        "tip": tree.tip,
    }
    node = tree.nodes.get(node_id(id)) or named.get(id.lower())
    if node is None:
        raise UsageError(
            f"Study {tree.run} has no node {id!r}. `arbor show {tree.run}` lists its nodes."
        )
    return node


def gate_split(tree: Tree) -> Split:
    """Return the split on which the gate decides."""
    return "test" if tree.config.task.eval.test else "dev"


def score(tree: Tree, node: Node, split: Split) -> float | None:
    """Return the mean of a node's runs on a split.

    On dev it is the DVC experiment's score, unless the gate repeats that split.
    """
    if split != "dev":
        return node.score(split)
    if gate_split(tree) == "dev" and node.dev is not None and node.runs("dev"):
        return node.score("dev")
    return node.dev


def scores(tree: Tree, node: Node) -> dict[str, float | None]:
    """Return a node's scores by split. The final split is there only if the task has one."""
    by_split = {"dev": score(tree, node, "dev"), "test": node.test}
    if tree.config.task.eval.final:
        by_split["final"] = node.final
    return by_split


def repeated_scores(tree: Tree, node: Node, split: Split) -> list[float]:
    """Return the score of each run, on a split whose runs are repeated. On another, return none."""
    if split not in (gate_split(tree), "final"):
        return []
    return [run.score or 0 for run in node.latest_runs(split)]


def score_format(tree: Tree) -> ScoreFormat:
    """Return a format in which different scores of the study's nodes never look alike."""
    shown = []
    for node in tree.nodes.values():
        shown.append(score(tree, node, "dev"))
        if node.verdict or node is tree.root:
            shown += [node.test, node.final]
    return ScoreFormat.of(shown)


def node_kind(tree: Tree, node: Node) -> str:
    """Return what views call a node, which is a key of `glossary.NODE_KINDS`."""
    if node.status == "running" and not tree.is_live:
        return "unfinished"
    if node.concern and not node.phase:
        return "held"
    if node.carried:
        return "carried"
    # A direction never runs, so "pending" would be wrong: it waits for nothing.
    if node.is_direction and node.status == "pending":
        return "direction"
    return node.status


def node_summary(tree: Tree, node: Node) -> dict[str, Any]:
    """Return one node as JSON data."""
    seconds = None
    if node.began is not None and node.ended is not None:
        seconds = node.ended - node.began
    kind = node_kind(tree, node)
    return {
        "id": node.id,
        "parent": node.parent,
        "hypothesis": node.hypothesis,
        "status": kind if kind == "unfinished" else node.status,
        "state": kind,
        "test": node.test,
        "branch": node.branch,
        "commit": node.commit,
        "experiment": node.experiment,
        "insight": node.insight,
        "reason": node.reason,
        "final": node.final,
        "is_direction": node.is_direction,
        "by_user": node.by_user,
        "attempts": node.attempts,
        "choices": node.choices,
        "tunings": [tuning.model_dump(mode="json") for tuning in node.tunings],
        "metrics": node.metrics,
        "report": node.report,
        "lesson": node.lesson,
        "title": node.title,
        "carried": node.carried,
        "start_from": node.start_from,
        "combine": node.combine,
        "novelty": node.novelty,
        "dev": score(tree, node, "dev"),
        "dev_gain": tree.dev_gain(node),
        "dev_gain_over": node.reference.node if node.reference else None,
        "verdict": node.verdict.model_dump(mode="json") if node.verdict else None,
        "held": node.concern or None,
        "seconds": seconds,
        "tokens": node.usage.tokens,
        "cost": node.usage.cost,
    }
