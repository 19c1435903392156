"""The verbs with which a coding agent drives a study. The MCP server and `arbor step` are both made from them.

Their docstrings are the tools' descriptions. Replies come from the agent view, and no verb takes a score.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from arbor.agents.lookup import find, in_full, matching
from arbor.agents.observe import overview
from arbor.agents.roles import Idea
from arbor.errors import UsageError
from arbor.lab import LOG, Worktree, tail
from arbor.mcp.lease import Lease
from arbor.study import convergence, plans
from arbor.study.access import StudyRecords
from arbor.study.lifecycle.resuming import settings_for_agent
from arbor.study.study import Study, WrongPhase
from arbor.text import clip, plain
from arbor.tree import ROOT, AgentView, Node, Tree
from arbor.views.data import files
from arbor.views.report.report import write_report

Reply = dict[str, Any]
Verb = Callable[..., Awaitable[Reply]]
_LISTED = 20  # ids in one list of a reply
_NEXT_BY_PHASE = {
    "implement": "edit the files in its worktree, try them with `run` and `evaluate`, then `finish` with your report",
    "measure": "`finish` again, since its scoring was interrupted",
    "decide": "`gate`",
    "promote": "`gate` again, since its merge was interrupted",
    "resolve": "resolve the conflicts in its worktree, then `finish` and `gate` again",
}


class Verbs:
    def __init__(self, lease: Lease) -> None:
        self._lease = lease

    def all(self) -> list[Verb]:
        return [
            *(
                self.start,
                self.open,
                self.view,
                self.show_node,
                self.find_nodes,
                self.propose,
                self.begin,
                self.run,
            ),
            *(
                self.evaluate,
                self.finish,
                self.gate,
                self.insight,
                self.prune,
                self.report,
                self.end,
            ),
        ]

    async def start(
        self,
        settings: list[str] | None = None,
        *,
        goal: str | None = None,
        run_name: str | None = None,
    ) -> Reply:
        """Start a study from the repository's arbor.yaml, and measure its baseline.

        `settings` are key=value overrides, such as coordinator.max_cycles=5.
        """
        await self._lease.start(settings or [], goal, run_name)
        return await self.view()

    async def open(
        self, settings: list[str] | None = None, *, run_name: str | None = None
    ) -> Reply:
        """Take up a stored study, by default the latest, even one that has ended.

        `settings` may raise its budget, if the user agrees: coordinator.max_cycles=10.
        """
        await self._lease.open(settings or [], run_name)
        return await self.view()

    async def view(self) -> Reply:
        """The study at a glance: goal, budget, results, insights, pruned ideas, and what waits for you."""
        await self._lease.listen()
        tree = self._lease.tree
        config, view = tree.config, AgentView(tree)
        prompts = config.prompts
        guidance = [
            prompts.coordinator,
            "" if tree.cycles else prompts.first_ideation,
            prompts.ideation,
        ]
        guidance += [prompts.decisions, convergence.advice(tree, config.convergence)]
        return {
            **_summary(tree),
            "experiments_left": max(0, config.coordinator.max_cycles - tree.cycles),
            "max_depth": config.coordinator.max_depth,
            "sandboxed": tree.sealed,
            "notices": _notices(tree),
            "running": {node.id: _next(node) for node in list(tree.running.values())[:_LISTED]},
            "queue": view.queue[:_LISTED],
            "without_insight": tree.unreflected[-_LISTED:],
            "users_instructions": [clip(text, 3000) for text in view.steering[-12:]],
            "earlier_lessons": view.lessons,
            "guidance": "\n".join(filter(None, guidance)),
            "tree": overview(view, config.coordinator.insights),
        }

    async def show_node(self, node: str) -> Reply:
        """One node in full: hypothesis, report, insight, children, code change and the end of its dev log."""
        tree, session = self._lease.tree, self._lease.session
        records = StudyRecords(session, tree)
        if ":" in node:  # of an earlier study
            past, id = find(records, records.earlier, node)
            return {
                "details": in_full(past, id, insights=True),
                "diff": clip(past.diff(id), 12_000),
            }
        found = tree.node(node)
        run = found.last_dev_run
        return {
            **_state(tree, found),
            "details": in_full(records, node, insights=True),
            "diff": clip(files.diff(session, node), 12_000),
            "dev_log": tail(session.eval_dir(run.key) / LOG, 60, 6000) if run else "",
        }

    async def find_nodes(self, words: str) -> Reply:
        """The nodes whose texts hold the most of these words. Tells whether an idea was tried."""
        earlier = StudyRecords(self._lease.session, tree := self._lease.tree).earlier
        return {
            "nodes": matching(AgentView(tree), words, tree.config.coordinator.insights, earlier)
        }

    async def propose(
        self,
        hypothesis: str,
        *,
        parent: str = ROOT,
        build_on_parent: bool = False,
        start_from: str | None = None,
        combine: list[str] | None = None,
    ) -> Reply:
        """Add a hypothesis to the tree. A pending node that gets a child becomes a direction, and never runs.

        With `build_on_parent`, the work starts from the parent's code merged with trunk. With `start_from`, a node or
        "baseline", it starts from that code as it is: a rival line, which replaces trunk if it beats it at the gate.
        `combine` names nodes whose edits it starts with. The hypothesis's first line is its title.
        """
        idea = Idea(
            parent,
            hypothesis,
            build_on_parent=build_on_parent,
            start_from=start_from,
            combine=combine or [],
        )
        async with self._lease.study() as study:
            return _state(study.tree, study.propose(idea))

    async def begin(self, node: str) -> Reply:
        """Spend one experiment on a node, and get its worktree and its brief. Edit files only in that worktree.

        A node that ended without a merge is tried again from its earlier edits. For a running node it costs nothing.
        """
        async with (
            self._at(node) as (study, found),
            study.workspace(found, begin=True) as workspace,
        ):
            return (
                _state(study.tree, found)
                | _place(workspace.worktree)
                | {"brief": workspace.brief()}
            )

    async def run(self, node: str, command: str, *, timeout: float = 600) -> Reply:
        """Run a shell command at the top of a node's worktree, where the task's input data is.

        `timeout` is in seconds; at it, the exit code is null. Nothing outlives the command, and there is no git.
        """
        async with self._at(node) as (study, found), study.workspace(found) as workspace:
            output = await workspace.run(command, timeout=timeout)
        return {"exit_code": output.exit_code, "output": clip(plain(output.text), 12_000)}

    async def evaluate(self, node: str, *, repeats: int = 1) -> Reply:
        """Score a node's edits so far on dev, in a clean checkout. The node stays open. `repeats` show the noise."""
        async with self._at(node) as (study, found), study.workspace(found) as workspace:
            return {"node": node, "evaluation": await workspace.evaluate(repeats)}

    async def finish(self, node: str, report: str) -> Reply:
        """Commit a node's edits, remove its worktree, and score it on dev. `report` says what you did and saw."""
        async with self._at(node) as (study, found):
            await study.advance(found, report, gate=False)
            return _state(study.tree, found)

    async def gate(self, node: str) -> Reply:
        """Send a node that beat trunk on dev to the held-out gate. You learn only: merged, carried or not merged.

        New experiments start from a carried node, and it merges once the carried ones are proven together.

        If it conflicts with a trunk that has moved, it comes back with a worktree in which to resolve that.
        """
        async with self._at(node) as (study, found):
            await study.advance(found)
            if found.phase != "resolve":
                return _state(study.tree, found)
            async with study.workspace(found) as workspace:
                return _state(study.tree, found) | _place(workspace.worktree)

    async def insight(self, node: str, text: str) -> Reply:
        """Replace a node's insight: why it came out so, and when that applies, in under 200 words.

        After an experiment, write its own, then that of each ancestor up to ROOT.
        """
        async with self._at(node) as (study, found):
            study.reflect(node, {node: plans.check_text(text, "node's insight")})
        if not found.parent:
            return {"node": node, "next": "`view`"}
        parent = study.tree.nodes[found.parent]
        return {
            "node": node,
            "parents_insight": parent.insight,
            "next": f"`insight` for {parent.id}",
        }

    async def prune(self, node: str, lesson: str) -> Reply:
        """Close a node and all that is pending below it, with the lesson. A running node is given up unscored."""
        async with self._at(node) as (study, found):
            plans.check_prune(study.tree, node, lesson)
            await study.give_up(found, "given up")
            study.prune(node, lesson)
            return _state(study.tree, found)

    async def report(self) -> Reply:
        """Write the full report for the user, and get a summary. The report holds held-out scores: don't open it."""
        path = write_report(self._lease.session)
        tree = self._lease.tree
        merged = [
            {"node": node.id, "hypothesis": clip(node.hypothesis, 400), "dev": node.dev}
            for node in tree.merged
        ]
        return {
            **_summary(tree),
            "experiments": tree.cycles,
            "merged": merged[-_LISTED:],
            "insight": tree.root.insight,
            "report_for_the_user": str(path),
        }

    async def end(self) -> Reply:
        """End the study: score the final split if there is one, write the user's report, and get a summary."""
        async with self._lease.study() as study:
            self._lease.expect_quiet(own_calls=1)
            if running := list(study.tree.running):
                raise UsageError(
                    f"Node {running[0]} is still running. Take it to its end or `prune` it first."
                )
            await self._lease.end(study, *study.limit() or ("exhausted", ""))
        return await self.report()

    @asynccontextmanager
    async def _at(self, id: str) -> AsyncIterator[tuple[Study, Node]]:
        async with self._lease.study() as study:
            node = study.tree.node(id)
            try:
                yield study, node
            except WrongPhase as error:
                raise UsageError(f"{error} Next: {_next(node)}.") from None


def _notices(tree: Tree) -> list[str]:
    try:
        return [*filter(None, [tree.damage]), *settings_for_agent(tree, []).notices_for("agent")]
    except UsageError as error:
        return [error.public]


def _place(worktree: Worktree) -> Reply:
    return {"worktree": str(worktree.folder), "conflicts": worktree.conflicts}


def _summary(tree: Tree) -> Reply:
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


def _state(tree: Tree, node: Node) -> Reply:
    seen = AgentView(tree)[node.id]
    return {
        "node": seen.id,
        "status": seen.status,
        "carried": seen.carried,
        "dev": seen.dev,
        "gain": seen.gain,
        "reason": "" if node.phase else seen.reason,
        "next": _next(node),
    }


def _next(node: Node) -> str:
    if node.phase:
        return _NEXT_BY_PHASE[node.phase]
    if node.status == "pending":
        return "`propose` a method below this direction" if node.is_direction else "`begin`"
    return "`view`" if node.insight or node.status == "pruned" else "`insight`"
