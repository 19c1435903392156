"""A study as JSON data: what `arbor show --json`, `tree.json` and `run_stats.json` hold."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from arbor.tree import Tree, Usage
from arbor.views.data.headline import Headline
from arbor.views.data.memory import remembered
from arbor.views.data.objectives import figures
from arbor.views.data.state import study_state
from arbor.views.data.summary import gate_split, node_kind, node_summary, scores


def with_nodes(tree: Tree, result: Headline) -> dict[str, Any]:
    """Return the study, its result and all its nodes."""
    nodes = [node_summary(tree, node) for node in tree.walk()]
    return {**overview(tree, result), "nodes": nodes, "headline": asdict(result)}


def overview(tree: Tree, result: Headline) -> dict[str, Any]:
    """Return the study without its nodes."""
    question = None
    if tree.question:
        question = {"node": tree.question.node, "text": tree.question.text}
    return {
        "run": tree.run,
        "state": study_state(tree).label,
        "stop_reason": tree.stopped.reason if tree.stopped else None,
        "repo": tree.repo,
        "base": tree.started.base,
        "from": tree.started.origin.study if tree.started.origin else None,
        "recalled": [asdict(study) for study in remembered(tree)],
        "reuse": tree.reuse.model_dump(),
        "trunk": tree.started.trunk,
        "baseline": scores(tree, tree.root),
        "best": scores(tree, tree.trunk),
        "best_node": tree.trunk.id,
        "proof": result.proof,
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
        "question": question,
        "insight": tree.root.insight,
        "experiments": tree.cycles,
        "evaluations": len(tree.measurements),
        "counts": dict(Counter(node_kind(tree, node) for node in tree.walk())),
        "seconds": tree.clock,
        "usage": _usage(tree.usage),
        "usage_by_role": {role: _usage(usage) for role, usage in tree.usage_by_role.items()},
    }


def _usage(usage: Usage) -> dict[str, Any]:
    return {**usage.model_dump(), "tokens": usage.tokens}
