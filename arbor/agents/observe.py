"""What each role is shown of a study. Every list is bounded, so a prompt does not grow with the tree."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from arbor.agents.roles import AgentContext
from arbor.agents.templates import render
from arbor.config import Config, DvcStage
from arbor.gate.rules.band import BAND
from arbor.lab.dvc.pipeline import address_in
from arbor.tree import ROOT, AgentView, NodeView


@dataclass(frozen=True)
class Direction:
    """A child of the root, with the experiments in and below it."""

    node: NodeView
    ran: int
    merged: int
    best_gain: float | None


def task_facts(config: Config, context: AgentContext) -> dict[str, Any]:
    """All that a prompt may say of the task. Templates get this and never the config, which names what is held out."""
    task = config.task
    held_out, public = (
        f"{task.eval.test} {task.eval.final}",
        f"{task.eval.dev} {task.eval.produce} {task.eval.train}",
    )
    secret = {*task.hidden, *task.labels}
    secret |= {path for path in context.protected if path in held_out and path not in public}
    dev = task.eval.dev
    return {
        **task.model_dump(
            include={
                "folder",
                "editable",
                "artifacts",
                "required_outputs",
                "sample_output",
                "guards",
                "setup",
            }
        ),
        "goal": context.view.goal,
        "metric": context.view.metric,
        "direction": context.view.direction,
        "dev": f"dvc repro {address_in(task.folder, dev.stage)}"
        if isinstance(dev, DvcStage)
        else _as_typed(dev),
        "has_answers": bool(task.answers),
        "is_staged": isinstance(dev, DvcStage),
        "produce": _as_typed(task.eval.produce),
        "train": _as_typed(task.eval.train),
        "objectives": task.objectives,
        "tolerance": task.metric.tolerance,
        "carries": config.carries,
        "outputs": task.outputs("dev"),
        "timeout": full.timeout
        if (full := config.budget.stages.get("full"))
        else task.eval.timeout,
        "allows_for_noise": config.gate.kind == "noise",
        "is_exact": task.metric.exact,
        "is_timing": config.is_timing,
        "parallel": config.coordinator.parallel > 1,
        "cores": _cores() if config.compute.kind == "local" else None,
        "manual": task.eval.manual,
        "gated": task.eval.test is not None,
        "protected": [path for path in dict.fromkeys(context.protected) if path not in secret],
        "max_file_mb": task.max_file_mb,
        "network": config.sandbox.network,
        "margin": max(
            config.coordinator.merge_threshold, BAND if config.gate.kind == "verdict" else 0
        ),
        "experiment_time": config.coordinator.experiment_time,
        "long_job": config.compute.long_job_seconds if config.compute.kind == "slurm" else None,
        "short_stages": {
            name: stage for name, stage in config.budget.stages.items() if name != "full"
        },
    }


def _cores() -> int | None:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()


def _as_typed(command: str | None) -> str | None:
    """As one would type it at the top of a worktree."""
    return command and command.replace("{cwd}", ".").replace("{split}", "dev")


def overview(view: AgentView, insights: bool) -> str:
    """The whole study at a glance."""
    nodes = dict(view)
    recent = [nodes[id] for id in view.finished[-3:]]
    merged = [nodes[id] for id in view.merged]
    shown = {node.id for node in [*recent, *merged[-4:]]}
    unmerged = (
        node
        for node in nodes.values()
        if node.status == "done" and not (node.carried or node.carried_by) and node.id not in shown
    )
    directions = _directions(nodes, view.finished)
    return render(
        "overview",
        insights=insights,
        root=nodes[ROOT],
        trunk=view.tip,
        carried=[nodes[id] for id in view.carried],
        finished=len(view.finished),
        merged=merged,
        directions=directions,
        recent=recent,
        best=_by_gain(node for node in unmerged if not node.start_from)[:3],
        rivals=[
            node
            for id in view.rivals[-6:]
            if not (node := nodes[id]).is_kept and node.id not in shown
        ],
        running=[nodes[id] for id in view.running],
        queue=[nodes[id] for id in view.queue],
        pruned=[nodes[id] for id in view.pruned],
        sources=list(
            {
                source.url: source for node in nodes.values() for source in node.sources or []
            }.values()
        ),
    )


def _directions(nodes: dict[str, NodeView], finished: list[str]) -> list[Direction]:
    """The open ones: those last worked on, in turn with those that gained most."""
    below: dict[str, list[NodeView]] = defaultdict(list)
    for id in finished:
        below[id.split(".")[0]].append(nodes[id])
    position = {id.split(".")[0]: index for index, id in enumerate(finished)}
    directions = {
        id: Direction(
            nodes[id],
            ran=len(below[id]),
            merged=sum(node.is_kept for node in below[id]),
            best_gain=max((node.gain for node in below[id] if node.gain is not None), default=None),
        )
        for id in nodes[ROOT].children
        if not nodes[id].lesson and (nodes[id].children or below[id])
    }
    latest = sorted(directions, key=lambda id: position.get(id, len(finished)), reverse=True)
    best = sorted(
        directions,
        key=lambda id: (directions[id].merged, directions[id].best_gain or 0),
        reverse=True,
    )
    return [
        directions[id]
        for id in dict.fromkeys(id for pair in zip(latest, best, strict=True) for id in pair)
    ]


def _by_gain(nodes: Iterable[NodeView]) -> list[NodeView]:
    return sorted(
        (node for node in nodes if node.gain is not None), key=lambda node: -(node.gain or 0)
    )


def telling_children(view: AgentView, parent: NodeView, but: str, most: int) -> list[NodeView]:
    """Of the children with something to tell, the best and the latest. The parent's insight stands for the rest."""
    children = [view[id] for id in parent.children if id != but]
    telling = [
        child
        for child in children
        if child.insight or child.lesson or child.status in ("merged", "done")
    ]
    chosen = {child.id for child in _by_gain(telling)[: most // 2]}
    chosen |= {
        child.id
        for child in [child for child in telling if child.id not in chosen][len(chosen) - most :]
    }
    return [child for child in telling if child.id in chosen]


def lessons_near(view: AgentView, id: str, most: int = 4) -> list[NodeView]:
    """The pruned nodes that share most of this node's ancestry."""
    ancestors = {node.id for node in view.lineage(id)}
    pruned = [view[other] for other in view.pruned if other != id]
    return sorted(pruned, key=lambda node: node.depth if node.parent in ancestors else 0)[-most:]
