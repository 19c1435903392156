"""The verbs with which a coding agent drives a study.

The MCP server and `arbor step` are both made from them, and their docstrings are the descriptions
that the agent reads. Replies hold nothing that is held out, and no verb takes a score.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from arbor.agents.executors.tune_tool import DEFAULT_TRIES
from arbor.agents.lookup import search_nodes
from arbor.agents.roles import Idea
from arbor.errors import UsageError
from arbor.mcp import replies
from arbor.mcp.lease import Lease
from arbor.study import plans
from arbor.study.archive import StudyRecords
from arbor.study.study import Study, WrongPhase
from arbor.text import clip, plain
from arbor.tree import ROOT, AgentView, Node
from arbor.views.report.report import write_report

Reply = replies.Reply
Verb = Callable[..., Awaitable[Reply]]

_MAX_OUTPUT_CHARS = 12_000


class Verbs:
    """The verbs, bound to the study that a lease holds."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease

    def all(self) -> list[Verb]:
        """Return every verb, in the order in which they are listed."""
        return [
            self.start,
            self.open,
            self.view,
            self.show_node,
            self.find_nodes,
            self.propose,
            self.begin,
            self.run,
            self.evaluate,
            self.tune,
            self.finish,
            self.gate,
            self.insight,
            self.prune,
            self.report,
            self.end,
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
        """The study at a glance: goal, budget, results, insights, pruned ideas, and what waits for
        you.
        """
        await self._lease.obey_commands()
        return replies.study_view(self._lease.tree)

    async def show_node(self, node: str) -> Reply:
        """One node in full: hypothesis, report, insight, children, code change and the end of its
        dev log.
        """
        return replies.node_details(self._lease.session, self._lease.tree, node)

    async def find_nodes(self, words: str) -> Reply:
        """The nodes whose texts hold the most of these words. Tells whether an idea was tried."""
        tree = self._lease.tree
        earlier = StudyRecords(self._lease.session, tree).earlier
        insights = tree.config.coordinator.insights
        return {"nodes": search_nodes(AgentView(tree), words, insights, earlier)}

    async def propose(
        self,
        hypothesis: str,
        *,
        parent: str = ROOT,
        build_on_parent: bool = False,
        start_from: str | None = None,
        combine: list[str] | None = None,
    ) -> Reply:
        """Add a hypothesis to the tree. A pending node that gets a child becomes a direction, and
        never runs.

        With `build_on_parent`, the work starts from the parent's code merged with trunk. With
        `start_from`, a node or "baseline", it starts from that code as it is: a rival line, which
        replaces trunk if it beats it at the gate. `combine` names nodes whose edits it starts with.
        The hypothesis's first line is its title.
        """
        idea = Idea(
            parent,
            hypothesis,
            build_on_parent=build_on_parent,
            start_from=start_from,
            combine=combine or [],
        )
        async with self._lease.study() as study:
            new_node = study.propose(idea)
            return replies.node_state(study.tree, new_node)

    async def begin(self, node: str) -> Reply:
        """Spend one experiment on a node, and get its worktree and its brief. Edit files only in
        that worktree.

        A node that ended without a merge is tried again from its earlier edits. For a running node
        it costs nothing.
        """
        async with (
            self._study_and_node(node) as (study, tree_node),
            study.workspace(tree_node, begin=True) as workspace,
        ):
            return {
                **replies.node_state(study.tree, tree_node),
                **replies.worktree_state(workspace.worktree),
                "brief": workspace.brief(),
            }

    async def run(self, node: str, command: str, *, timeout: float = 600) -> Reply:
        """Run a shell command at the top of a node's worktree, where the task's input data is.

        `timeout` is in seconds; at it, the exit code is null. Nothing outlives the command, and
        there is no git.
        """
        async with (
            self._study_and_node(node) as (study, tree_node),
            study.workspace(tree_node) as workspace,
        ):
            output = await workspace.run(command, timeout=timeout)
        text = clip(plain(output.text), _MAX_OUTPUT_CHARS)
        return {"exit_code": output.exit_code, "output": text}

    async def evaluate(self, node: str, *, repeats: int = 1) -> Reply:
        """Score a node's edits so far on dev, in a clean checkout. The node stays open. `repeats`
        show the noise.
        """
        async with (
            self._study_and_node(node) as (study, tree_node),
            study.workspace(tree_node) as workspace,
        ):
            return {"node": node, "evaluation": await workspace.evaluate(repeats)}

    async def tune(
        self, node: str, params: list[str], *, tries: int = DEFAULT_TRIES, metric: str = ""
    ) -> Reply:
        """Search for better values of some settings on dev, and write them into a node's files if
        they win on new seeds too. The node stays open.

        Each param is FILE:NAME=RANGE, as in train.py:rate=log(1e-4,1). NAME is a dotted key in YAML
        or JSON, or else the code just before a literal. RANGE is float(a,b), log(a,b), int(a,b),
        logint(a,b) or choice(x,y,...). `metric` picks one of the task's further objectives.
        """
        async with (
            self._study_and_node(node) as (study, tree_node),
            study.workspace(tree_node) as workspace,
        ):
            return {"node": node, "tuning": await workspace.tune(params, tries, metric)}

    async def finish(self, node: str, report: str) -> Reply:
        """Commit a node's edits, remove its worktree, and score it on dev. `report` says what you
        did and saw.
        """
        async with self._study_and_node(node) as (study, tree_node):
            await study.advance(tree_node, report, gate=False)
            return replies.node_state(study.tree, tree_node)

    async def gate(self, node: str) -> Reply:
        """Send a node that beat trunk on dev to the held-out gate. You learn only: merged, carried
        or not merged.

        New experiments start from a carried node, and it merges once the carried ones are proven
        together.

        If it conflicts with a trunk that has moved, it comes back with a worktree in which to
        resolve that.
        """
        async with self._study_and_node(node) as (study, tree_node):
            await study.advance(tree_node)
            if tree_node.phase != "resolve":
                return replies.node_state(study.tree, tree_node)
            async with study.workspace(tree_node) as workspace:
                return {
                    **replies.node_state(study.tree, tree_node),
                    **replies.worktree_state(workspace.worktree),
                }

    async def insight(self, node: str, text: str) -> Reply:
        """Replace a node's insight: why it came out so, and when that applies, in under 200 words.

        After an experiment, write its own, then that of each ancestor up to ROOT.
        """
        async with self._study_and_node(node) as (study, tree_node):
            insight = plans.check_text(text, "node's insight")
            study.reflect(node, {node: insight})
        if not tree_node.parent:
            return {"node": node, "next": "`view`"}
        parent = study.tree.nodes[tree_node.parent]
        return {
            "node": node,
            "parents_insight": parent.insight,
            "next": f"`insight` for {parent.id}",
        }

    async def prune(self, node: str, lesson: str) -> Reply:
        """Close a node and all that is pending below it, with the lesson. A running node is given
        up unscored.
        """
        async with self._study_and_node(node) as (study, tree_node):
            # The check comes first, so that a refused call gives up nothing.
            plans.check_prune(study.tree, node, lesson)
            await study.give_up(tree_node, "given up")
            study.prune(node, lesson)
            return replies.node_state(study.tree, tree_node)

    async def report(self) -> Reply:
        """Write the full report for the user, and get a summary. The report holds held-out scores:
        don't open it.
        """
        report = write_report(self._lease.session)
        return replies.study_results(self._lease.tree, report)

    async def end(self) -> Reply:
        """End the study: score the final split if there is one, write the user's report, and get a
        summary.
        """
        async with self._lease.study() as study:
            self._lease.check_idle(allowed_calls=1)  # this call
            running = list(study.tree.running)
            if running:
                raise UsageError(
                    f"Node {running[0]} is still running. Take it to its end or `prune` it first."
                )
            reason, detail = study.limit() or ("exhausted", "")
            await self._lease.end(study, reason, detail)
        return await self.report()

    @asynccontextmanager
    async def _study_and_node(self, node_id: str) -> AsyncIterator[tuple[Study, Node]]:
        """Give the block the study and a node. If the node is at another step, say which."""
        async with self._lease.study() as study:
            node = study.tree.node(node_id)
            try:
                yield study, node
            except WrongPhase as error:
                raise UsageError(f"{error} Next: {replies.next_step(node)}.") from None
