"""A study as plain data: what `arbor show --json`, `tree.json` and `run_stats.json` hold."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from arbor.errors import UsageError
from arbor.tree import Node, Split, Tree, Usage, node_id
from arbor.views.data.objectives import figures


def find_node(tree: Tree, id: str) -> Node:
    names = {
        "root": tree.root,
        "baseline": tree.root,
        "trunk": tree.trunk,
        "best": tree.trunk,
        "tip": tree.tip,
    }
    if node := tree.nodes.get(node_id(id)) or names.get(id.lower()):
        return node
    raise UsageError(
        f"Study {tree.run} has no node {id!r}. `arbor show {tree.run}` lists its nodes."
    )


def gate_split(tree: Tree) -> Split:
    return "test" if tree.config.task.eval.test else "dev"


def score(tree: Tree, node: Node, split: Split) -> float | None:
    """The mean of the runs. On dev it is the DVC experiment's score, unless the gate repeats that split."""
    if split == "dev" and (node.dev is None or gate_split(tree) != "dev" or not node.runs("dev")):
        return node.dev
    return node.score(split)


def kind(node: Node) -> str:
    """Its status, unless it is carried, held, or a direction, which never runs and so waits for nothing."""
    if node.concern and not node.phase:
        return "held"
    return (
        "carried"
        if node.carried
        else "direction"
        if node.is_direction and node.status == "pending"
        else node.status
    )


def scores(tree: Tree, node: Node) -> dict[str, float | None]:
    final = {"final": node.final} if tree.config.task.eval.final else {}
    return {"dev": score(tree, node, "dev"), "test": node.test, **final}


def spend(usage: Usage) -> dict[str, Any]:
    return {**usage.model_dump(), "tokens": usage.tokens}


def node_summary(tree: Tree, node: Node) -> dict[str, Any]:
    names = "id parent hypothesis status test branch commit experiment insight reason final is_direction by_user"
    names += " attempts choices metrics report lesson title carried start_from combine novelty"
    return {
        **{name: getattr(node, name) for name in names.split()},
        "dev": score(tree, node, "dev"),
        "dev_gain": tree.dev_gain(node),
        "verdict": node.verdict and node.verdict.model_dump(mode="json"),
        "held": node.concern or None,
        "seconds": None if node.began is None or node.ended is None else node.ended - node.began,
        "tokens": node.usage.tokens,
        "cost": node.usage.cost,
    }


def overview(tree: Tree) -> dict[str, Any]:
    """Everything but the nodes."""
    return {
        "run": tree.run,
        "stop_reason": tree.stopped and tree.stopped.reason,
        "repo": tree.repo,
        "base": tree.started.base,
        "trunk": tree.started.trunk,
        "baseline": scores(tree, tree.root),
        "best": scores(tree, tree.trunk),
        "best_node": tree.trunk.id,
        "proof": tree.proof,
        "tip": tree.tip_branch if tree.pile else None,
        "objectives": [asdict(figure) for figure in figures(tree)],
        "stop_detail": tree.stopped.detail if tree.stopped else "",
        "goal": tree.goal,
        "metric": tree.metric,
        "direction": tree.direction,
        "gate_split": gate_split(tree),
        "damage": tree.damage,
        "sealed": tree.sealed,
        "paused": tree.paused,
        "question": tree.question and {"node": tree.question.node, "text": tree.question.text},
        "insight": tree.root.insight,
        "experiments": tree.cycles,
        "evaluations": len(tree.measurements),
        "counts": dict(Counter(kind(node) for node in tree.walk())),
        "seconds": tree.clock,
        "usage": spend(tree.usage),
        "usage_by_role": {role: spend(usage) for role, usage in tree.usage_by_role.items()},
    }


def summary(tree: Tree) -> dict[str, Any]:
    return {**overview(tree), "nodes": [node_summary(tree, node) for node in tree.walk()]}
