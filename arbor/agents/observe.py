"""Selects what a prompt shows of the task and of the study.

Every list is bounded, so a prompt does not grow with the tree.
"""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from arbor.agents.roles import AgentContext
from arbor.agents.templates import render
from arbor.config import Config, DvcStage, Task
from arbor.gate.rules.band import BAND
from arbor.lab.repo.pipeline import address_in
from arbor.tree import ROOT, AgentView, NodeView, Objective, Source

_PUBLIC_TASK_KEYS = {
    "folder",
    "editable",
    "artifacts",
    "required_outputs",
    "sample_output",
    "guards",
    "setup",
}

# How many nodes of each kind are shown.
_MAX_RECENT = 3
_MAX_MERGED = 4  # as in overview.jinja
_MAX_BEST_UNMERGED = 3
_MAX_RIVALS = 6
_MAX_LESSONS = 4
_MAX_SIBLINGS = 3
_MAX_SIBLINGS_OF_AN_ANCESTOR = 2


@dataclass(frozen=True)
class Direction:
    """A child of the root, with the experiments in and below it."""

    node: NodeView
    ran: int
    merged: int
    best_gain: float | None


@dataclass(frozen=True)
class Level:
    """An ancestor of a node, and those of its other children that have an outcome."""

    ancestor: NodeView
    others: list[NodeView]
    has_more_to_weigh: bool  # than what the child below it has learnt


def task_facts(config: Config, context: AgentContext) -> dict[str, Any]:
    """Return what the prompts of a study's episode may say of the task."""
    facts = describe_task(config, context.view.objective, context.protected)
    return facts | {"goal": context.view.goal}


def describe_task(config: Config, objective: Objective, protected: list[str]) -> dict[str, Any]:
    """Return all that a prompt may say of the task.

    Templates get this and never the config, which names what is held out.
    """
    task = config.task
    compute = config.compute
    short_stages = dict(config.budget.stages)
    full_stage = short_stages.pop("full", None)
    margin = config.coordinator.merge_threshold
    if config.gate.kind == "verdict":
        margin = max(margin, BAND)
    return {
        **task.model_dump(include=_PUBLIC_TASK_KEYS),
        "goal": task.goal,
        "metric": objective.metric,
        "direction": objective.direction,
        "dev": _dev_command(task),
        "has_answers": bool(task.answers),
        "is_staged": isinstance(task.eval.dev, DvcStage),
        "produce": _fill_placeholders(task.eval.produce),
        "train": _fill_placeholders(task.eval.train),
        "objectives": task.objectives,
        "tolerance": task.metric.tolerance,
        "carries": config.carries,
        "outputs": task.outputs("dev"),
        "timeout": full_stage.timeout if full_stage else task.eval.timeout,
        "allows_for_noise": config.gate.kind == "noise",
        "is_exact": task.metric.exact,
        "is_timing": config.is_timing,
        "parallel": config.coordinator.parallel > 1,
        "cores": _count_cores() if compute.kind == "local" else None,
        "manual": task.eval.manual,
        "gated": task.eval.test is not None,
        "protected": _without_held_out(protected, task),
        "max_file_mb": task.max_file_mb,
        "network": config.sandbox.network,
        "margin": margin,
        "experiment_time": config.coordinator.experiment_time,
        "long_job": compute.long_job_seconds if compute.kind != "local" else None,
        "short_stages": short_stages,
    }


def _without_held_out(paths: list[str], task: Task) -> list[str]:
    """Leave out the hidden files and labels, and whatever only a held-out command names."""
    held_out_commands = f"{task.eval.test} {task.eval.final}"
    public_commands = f"{task.eval.dev} {task.eval.produce} {task.eval.train}"
    held_out = {*task.hidden, *task.labels}
    for path in paths:
        if path in held_out_commands and path not in public_commands:
            held_out.add(path)
    return [path for path in dict.fromkeys(paths) if path not in held_out]


def _dev_command(task: Task) -> str | None:
    if isinstance(task.eval.dev, DvcStage):
        return f"dvc repro {address_in(task.folder, task.eval.dev.stage)}"
    return _fill_placeholders(task.eval.dev)


def _fill_placeholders(command: str | None) -> str | None:
    """Return the command as one would type it at the top of a worktree."""
    if command is None:
        return None
    return command.replace("{cwd}", ".").replace("{split}", "dev")


def _count_cores() -> int | None:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count()


def overview(view: AgentView, insights: bool) -> str:
    """Describe the whole study at a glance."""
    nodes = dict(view)  # the view would redact a node anew each time that it is asked for

    def nodes_of(ids: list[str]) -> list[NodeView]:
        return [nodes[node_id] for node_id in ids]

    recent = nodes_of(view.finished[-_MAX_RECENT:])
    merged = nodes_of(view.merged)
    shown = {node.id for node in recent + merged[-_MAX_MERGED:]}
    not_shown = [node for node in nodes.values() if node.id not in shown]
    latest_rivals = nodes_of(view.rivals[-_MAX_RIVALS:])
    return render(
        "overview",
        insights=distinct_insights(nodes.values()) if insights else set(),
        root=nodes[ROOT],
        trunk=view.tip,
        carried=nodes_of(view.carried),
        finished=len(view.finished),
        merged=merged,
        directions=_open_directions(nodes, view.finished),
        recent=recent,
        summed_up={node.id for node in recent if _is_summed_up(node, nodes)},
        best=_best_unmerged(not_shown),
        rivals=[node for node in latest_rivals if not node.is_kept and node.id not in shown],
        running=nodes_of(view.running),
        queue=nodes_of(view.queue),
        pruned=nodes_of(view.pruned),
        sources=_unique_sources(nodes.values()),
    )


def distinct_insights(nodes: Iterable[NodeView]) -> set[str]:
    """Return the ids of the nodes whose insights are worth showing: the first with each text."""
    first_with: dict[str, str] = {}
    for node in nodes:
        if node.insight:
            first_with.setdefault(node.insight, node.id)
    return set(first_with.values())


def _is_summed_up(node: NodeView, nodes: dict[str, NodeView]) -> bool:
    """Return whether the insight of a node's direction stands for the node's own."""
    direction = nodes[node.id.split(".")[0]]
    return node.depth > 1 and bool(direction.insight)


def _best_unmerged(nodes: list[NodeView]) -> list[NodeView]:
    """Return the best of the nodes whose edits were not kept. Rival lines have their own list."""
    unmerged = []
    for node in nodes:
        edits_were_kept = node.carried or node.carried_by
        if node.status == "done" and not edits_were_kept and not node.start_from:
            unmerged.append(node)
    return _best_first(unmerged)[:_MAX_BEST_UNMERGED]


def _unique_sources(nodes: Iterable[NodeView]) -> list[Source]:
    by_url = {}
    for node in nodes:
        for source in node.sources or []:
            by_url[source.url] = source
    return list(by_url.values())


def _open_directions(nodes: dict[str, NodeView], finished: list[str]) -> list[Direction]:
    """Return those not pruned, alternating between the last worked on and the most successful."""
    experiments: dict[str, list[NodeView]] = defaultdict(list)
    last_worked_on = {}
    for position, node_id in enumerate(finished):
        direction_id = node_id.split(".")[0]
        experiments[direction_id].append(nodes[node_id])
        last_worked_on[direction_id] = position

    directions = []
    for direction_id in nodes[ROOT].children:
        node = nodes[direction_id]
        if not node.lesson and (node.children or experiments[direction_id]):
            directions.append(_summarize_direction(node, experiments[direction_id]))

    def recency(direction: Direction) -> int:
        # One in which nothing has finished yet is the newest.
        return last_worked_on.get(direction.node.id, len(finished))

    def success(direction: Direction) -> tuple[int, float]:
        return direction.merged, direction.best_gain or 0

    by_recency = sorted(directions, key=recency, reverse=True)
    by_success = sorted(directions, key=success, reverse=True)
    alternating: dict[str, Direction] = {}
    for latest, best in zip(by_recency, by_success, strict=True):
        alternating.setdefault(latest.node.id, latest)
        alternating.setdefault(best.node.id, best)
    return list(alternating.values())


def _summarize_direction(node: NodeView, experiments: list[NodeView]) -> Direction:
    gains = [experiment.gain for experiment in experiments if experiment.gain is not None]
    return Direction(
        node,
        ran=len(experiments),
        merged=sum(experiment.is_kept for experiment in experiments),
        best_gain=max(gains, default=None),
    )


def _best_first(nodes: list[NodeView]) -> list[NodeView]:
    """Sort the nodes by their gain, and leave out those without a score."""
    scored = [node for node in nodes if node.gain is not None]
    return sorted(scored, key=lambda node: node.gain or 0, reverse=True)


def levels_above(view: AgentView, node_id: str) -> list[Level]:
    """Return each ancestor of a node, the nearest first, with some of its other children."""
    levels = []
    for child, ancestor in pairwise(view.lineage(node_id)):
        limit = _MAX_SIBLINGS if child.id == node_id else _MAX_SIBLINGS_OF_AN_ANCESTOR
        others = _notable_siblings(view, child, limit)
        has_own_insight = ancestor.insight not in ("", child.insight)
        levels.append(Level(ancestor, others, bool(others) or has_own_insight))
    return levels


def _notable_siblings(view: AgentView, node: NodeView, limit: int) -> list[NodeView]:
    """Return the best and the latest of the siblings that have a result, an insight or a lesson.

    The parent's insight stands for the rest.
    """
    assert node.parent
    siblings = [view[child] for child in view[node.parent].children if child != node.id]
    candidates = [sibling for sibling in siblings if _has_outcome(sibling)]
    best = [sibling.id for sibling in _best_first(candidates)[: limit // 2]]
    others = [sibling.id for sibling in candidates if sibling.id not in best]
    places_left = limit - len(best)
    chosen = best + others[-places_left:]
    return [sibling for sibling in candidates if sibling.id in chosen]


def _has_outcome(node: NodeView) -> bool:
    return bool(node.insight or node.lesson) or node.status in ("merged", "done")


def nearest_pruned(view: AgentView, node_id: str) -> list[NodeView]:
    """Return the pruned nodes that share most of a node's ancestry, with the nearest last."""
    lineage = {node.id for node in view.lineage(node_id)}

    def nearness(node: NodeView) -> int:
        return node.depth if node.parent in lineage else 0

    pruned = [view[other] for other in view.pruned if other != node_id]
    return sorted(pruned, key=nearness)[-_MAX_LESSONS:]
