"""Builds what the verbs tell a coding agent about a study. Nothing in it is held out."""

from pathlib import Path
from typing import Any

from arbor.agents.lookup import describe_node, locate_node
from arbor.agents.observe import overview
from arbor.errors import UsageError
from arbor.lab import LOG, Worktree, tail
from arbor.study import convergence
from arbor.study.archive import StudyRecords
from arbor.study.lifecycle.resuming import settings_for_agent
from arbor.text import clip
from arbor.tree import AgentView, Node, Session, Tree
from arbor.views.data import files

Reply = dict[str, Any]

_MAX_LISTED_NODES = 20
_MAX_INSTRUCTIONS = 12
_MAX_INSTRUCTION_CHARS = 3000
_MAX_HYPOTHESIS_CHARS = 400
_MAX_DIFF_CHARS = 12_000
_MAX_LOG_LINES = 60
_MAX_LOG_CHARS = 6000

_NEXT_STEP_BY_PHASE = {
    "implement": (
        "edit the files in its worktree, try them with `run` and `evaluate`, "
        "then `finish` with your report"
    ),
    "measure": "`finish` again, since its scoring was interrupted",
    "decide": "`gate`",
    "promote": "`gate` again, since its merge was interrupted",
    "resolve": "resolve the conflicts in its worktree, then `finish` and `gate` again",
}


def study_view(tree: Tree) -> Reply:
    """Return all that an agent needs to choose its next step."""
    coordinator = tree.config.coordinator
    view = AgentView(tree)
    running = list(tree.running.values())[:_MAX_LISTED_NODES]
    instructions = view.steering[-_MAX_INSTRUCTIONS:]
    return {
        **_study_summary(tree),
        "experiments_left": max(0, coordinator.max_cycles - tree.cycles),
        "max_depth": coordinator.max_depth,
        "sandboxed": tree.sealed,
        "notices": _notices(tree),
        "running": {node.id: next_step(node) for node in running},
        "queue": view.queue[:_MAX_LISTED_NODES],
        "without_insight": tree.unreflected[-_MAX_LISTED_NODES:],
        "users_instructions": [clip(text, _MAX_INSTRUCTION_CHARS) for text in instructions],
        "earlier_lessons": view.lessons,
        "guidance": _guidance(tree),
        "tree": overview(view, coordinator.insights),
    }


def study_results(tree: Tree, report: Path) -> Reply:
    """Return what a study achieved on dev, and where the user's report is."""
    merged = []
    for node in tree.merged[-_MAX_LISTED_NODES:]:
        hypothesis = clip(node.hypothesis, _MAX_HYPOTHESIS_CHARS)
        merged.append({"node": node.id, "hypothesis": hypothesis, "dev": node.dev})
    return {
        **_study_summary(tree),
        "experiments": tree.cycles,
        "merged": merged,
        "insight": tree.root.insight,
        "report_for_the_user": str(report),
    }


def node_details(session: Session, tree: Tree, name: str) -> Reply:
    """Return a node in full. One of an earlier study is named STUDY:ID."""
    records = StudyRecords(session, tree)
    if ":" in name:
        earlier_study, node_id = locate_node(records, records.earlier, name)
        return {
            "details": describe_node(earlier_study, node_id, insights=True),
            "diff": clip(earlier_study.diff(node_id), _MAX_DIFF_CHARS),
        }
    node = tree.node(name)
    return {
        **node_state(tree, node),
        "details": describe_node(records, name, insights=True),
        "diff": clip(files.diff(session, name), _MAX_DIFF_CHARS),
        "dev_log": _end_of_dev_log(session, node),
    }


def node_state(tree: Tree, node: Node) -> Reply:
    """Return where a node stands, and what to do with it next."""
    public = AgentView(tree)[node.id]
    return {
        "node": public.id,
        "status": public.status,
        "carried": public.carried,
        "dev": public.dev,
        "gain": public.gain,
        "reason": "" if node.phase else public.reason,
        "next": next_step(node),
    }


def worktree_state(worktree: Worktree) -> Reply:
    return {"worktree": str(worktree.folder), "conflicts": worktree.conflicts}


def next_step(node: Node) -> str:
    """Return, in words, which verb to use on the node next."""
    if node.phase:
        return _NEXT_STEP_BY_PHASE[node.phase]
    if node.status == "pending" and node.is_direction:
        return "`propose` a method below this direction"
    if node.status == "pending":
        return "`begin`"
    if node.insight or node.status == "pruned":
        return "`view`"
    return "`insight`"


def _study_summary(tree: Tree) -> Reply:
    return {
        "run": tree.run,
        "goal": tree.goal,
        "metric": tree.metric,
        "direction": tree.direction,
        "baseline_dev": tree.root.dev,
        "trunk_dev": tree.trunk.dev,
        "tip_dev": tree.tip.dev,
        "carried": [node.id for node in tree.pile],
        "trunk": tree.started.trunk,
        "ended": tree.stopped.reason if tree.stopped and tree.has_ended else None,
    }


def _notices(tree: Tree) -> list[str]:
    try:
        notices = settings_for_agent(tree, []).notices_for("agent")
    except UsageError as error:
        return [error.public]
    if tree.damage:
        return [tree.damage, *notices]
    return notices


def _guidance(tree: Tree) -> str:
    """Return the user's own prompts for a coordinator, and any advice against getting stuck."""
    prompts = tree.config.prompts
    texts = [prompts.coordinator]
    if not tree.cycles:
        texts.append(prompts.first_ideation)
    texts.append(prompts.ideation)
    texts.append(prompts.decisions)
    texts.append(convergence.advice(tree, tree.config.convergence))
    return "\n".join(text for text in texts if text)


def _end_of_dev_log(session: Session, node: Node) -> str:
    run = node.last_dev_run
    if not run:
        return ""
    return tail(session.run_files.folder(run.key) / LOG, _MAX_LOG_LINES, _MAX_LOG_CHARS)
