"""`Study`: the one door. Whoever drives it, a change reaches trunk only by being measured, gated and promoted."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf
from typing import Literal

from arbor.agents.roles import Idea
from arbor.errors import LabError, UsageError
from arbor.gate.guards import violations
from arbor.gate.rules.band import KILLS_BEFORE_A_PAUSE
from arbor.lab.compute.processes import in_thread
from arbor.lab.dvc.experiments import Experiments, experiment_ref
from arbor.lab.lab import Lab
from arbor.lab.repo.worktree import Snapshot, Worktree
from arbor.study import plans
from arbor.study.budget import Budget
from arbor.study.lifecycle import hooks
from arbor.study.results import append_results
from arbor.study.steps.evidence import Gatekeeper
from arbor.study.steps.measuring import Measurer
from arbor.study.steps.stopwatch import Stopwatch
from arbor.text import clip, number, one_line
from arbor.tree import events as ev
from arbor.tree.agent_view import AgentView
from arbor.tree.ledger import Ledger
from arbor.tree.node import Node, Phase
from arbor.tree.records import ROOT, Code, Measurement

NOT_MERGED = "better on dev, but not merged by the gate"


class Study:
    """Made by `arbor.study.lifecycle`. Each step leaves the node's next phase in the journal."""

    def __init__(self, lab: Lab, ledger: Ledger) -> None:
        self.lab, self.ledger = lab, ledger
        self.config, self.session, self.tree = lab.config, lab.session, ledger.tree
        self.budget = Budget(lab.config, ledger)
        self.stopwatch = Stopwatch(ledger)
        self.measurer = Measurer(lab, ledger, self.stopwatch)
        self.gate = Gatekeeper(lab, self.tree, self.measurer)
        self.experiments = Experiments(lab)
        self._one_at_the_gate = asyncio.Lock()
        if self.config.is_sequential:
            ledger.listeners.insert(0, partial(append_results, self.session.path / "results.tsv"))

    @property
    def view(self) -> AgentView:
        return AgentView(self.tree)

    @property
    def needs_review(self) -> str:
        """Why a person must look before another experiment begins, or nothing."""
        if self.config.gate.kind == "verdict" and self.tree.discards >= KILLS_BEFORE_A_PAUSE:
            return f"{self.tree.discards} changes in a row were killed."
        if self.config.coordinator.on_crash == "stop" and (node := self.tree.crashed):
            return f"Node {node.id} crashed, and coordinator.on_crash is stop."
        return ""

    def node(self, id: str) -> Node:
        return plans.find(self.tree, id)

    def propose(self, idea: Idea, by_user: bool = False) -> Node:
        plans.check_idea(self.tree, idea, self.config.coordinator.max_depth)
        id = self.tree.next_id(self.tree.nodes[idea.parent])
        self.ledger.add(
            ev.Proposed(
                node=id,
                parent=idea.parent,
                hypothesis=idea.hypothesis.strip(),
                by_user=by_user,
                is_direction=bool(idea.children),
                build_on=idea.parent if idea.build_on_parent and idea.parent != ROOT else idea.build_on,
                choices=idea.choices,
            )
        )
        for child in idea.children:
            self.propose(replace(child, parent=id), by_user)
        return self.tree.nodes[id]

    def prune(self, node: Node, lesson: str) -> None:
        plans.check_prune(self.tree, node.id, lesson)
        self.ledger.add(ev.Pruned(node=node.id, lesson=lesson.strip()))

    def reflect(self, node: Node, insights: Mapping[str, str]) -> None:
        """Only the node's own line can learn from it."""
        line = {above.id for above in self.tree.lineage(node)}
        kept = {id: clip(text.strip(), plans.LONGEST_TEXT) for id, text in insights.items() if id in line}
        self.ledger.add(ev.Reflected(node=node.id, insights=kept))

    def retry(self, node: Node) -> None:
        plans.check_retry(self.tree, node.id)
        self.ledger.add(ev.Retried(node=node.id))

    def begin(self, node: Node) -> None:
        if node.id not in self.tree.queue:
            raise UsageError(
                f"Node {node.id} is {'a direction' if node.is_direction else node.status}; it can't begin."
            )
        if limit := self.budget.reached():
            raise UsageError(f"The study has reached its limit ({limit}). Resume it with a larger budget.")
        self.check_may_begin()
        self.ledger.add(ev.Began(node=node.id, base=self._trunk))

    def check_may_begin(self) -> None:
        if self.config.is_sequential and self.tree.running:
            raise UsageError(f"One experiment runs at a time. Finish node {next(iter(self.tree.running))} first.")
        if why := self.needs_review:
            raise UsageError(f"{why} The user lets the study go on with: arbor send /resume")

    async def worktree(self, node: Node) -> Worktree:
        """The node's worktree, with the edits so far."""
        self._expect(node, "implement", "resolve")
        assert node.base
        worktree, purpose = Worktree(self.lab, node.id), self._purpose(node, node.base, node.phase == "resolve")
        if not worktree.is_open_for(purpose):
            sources = [node, self.tree.nodes[node.build_on or node.id]]
            start = next((source.commit for source in sources if source.commit and not source.void), node.base)
            await worktree.open(purpose, start, node.base)
        return worktree

    async def snapshot(self, node: Node, worktree: Worktree) -> Snapshot:
        return await worktree.snapshot(f"Node {node.id}: {one_line(node.hypothesis, 60)}\n\n{node.hypothesis}\n")

    async def finish(self, node: Node, report: str) -> None:
        """Commits the edits. The report is kept as text: nothing in it is a score."""
        worktree = await self.worktree(node)
        if hook := self.config.hooks.after_executor:
            command, env = hooks.command_for(hook, self.lab.repo), {"WORKSPACE_DIR": str(worktree.seen_at)}
            exit_code, output = await worktree.run(command, env=env, timeout=self.config.task.eval.timeout)
            if exit_code != 0:
                self.ledger.note(f"[{node.id}] the after_executor hook failed: {one_line(output[-300:], 300)}")
        snapshot = await self.snapshot(node, worktree)
        if node.phase == "resolve":
            report = f"{node.report}\n\nOn merging trunk: {report}"
        report = "\n".join(
            [clip(report, plans.LONGEST_TEXT), *(f"Left out: {note}." for note in snapshot.left_out[:9])]
        )
        void = f"void: {'; '.join(snapshot.objections[:5])}" if snapshot.objections else ""
        self.ledger.add(ev.Implemented(node=node.id, code=snapshot.code, report=report, void=void))
        await in_thread(worktree.remove)

    async def measure(self, node: Node) -> None:
        """Scores the node on dev, and makes it a branch and an experiment. It ends here unless it beat its trunk."""
        self._expect(node, "measure")
        assert node.code and node.base
        run, problem = (None, node.problem) if node.void else await self._screen_in_time(node, node.code)
        await self._record(node, node.code, node.base, None if problem else run, problem)
        self._passes_dev(node)

    async def decide(self, node: Node) -> None:
        """Gates the node merged with today's trunk. It ends here, unless a conflict leaves it to be resolved."""
        async with self._one_at_the_gate, self.lab.slots.hold():
            self._expect(node, "decide", "promote")
            if node.phase == "decide" and self._passes_dev(node) and await self._catch_up(node):
                await self._judge(node)
            if node.phase == "promote":
                await self._promote(node)

    async def abandon(self, node: Node, reason: str, infrastructure: bool = False) -> None:
        """Ends a node in any phase. Its edits are kept on its branch, where that can be done."""
        with suppress(LabError):
            if node.phase == "implement":
                await self.finish(node, "")
            if node.phase == "measure":
                assert node.code and node.base
                await self._record(node, node.code, node.base, None, reason)
        was_gated = node.phase in ("decide", "promote") and node.dev is not None
        status: Literal["done", "failed"] = "done" if was_gated or node.phase == "resolve" else "failed"
        self._close(node, status, reason, self._not_merged if was_gated else reason, infrastructure)
        with suppress(LabError):
            await in_thread(Worktree(self.lab, node.id).remove)

    def refs(self, node: Node) -> dict[str, str | None]:
        if not node.experiment:
            return {}
        return dict.fromkeys([experiment_ref(self.lab.base, node.experiment), f"refs/heads/{node.branch}"], node.commit)

    @property
    def _trunk(self) -> str:
        assert self.tree.trunk.commit
        return self.tree.trunk.commit

    @property
    def _not_merged(self) -> str:
        return "the verdict is KILL" if self.config.gate.kind == "verdict" else NOT_MERGED

    def _expect(self, node: Node, *phases: Phase) -> None:
        if node.phase not in phases:
            state = f"must {node.phase} next" if node.phase else f"is {node.status}"
            raise UsageError(f"Node {node.id} {state}, so it can't {phases[0]} now.")

    def _purpose(self, node: Node, trunk: str, merging: bool) -> str:
        return f"attempt {node.attempts}, {'merging' if merging else 'on'} {trunk}"

    def _close(
        self,
        node: Node,
        status: Literal["done", "failed"],
        reason: str,
        public: str | None = None,
        infrastructure: bool = False,
    ) -> None:
        told = public or reason
        self.ledger.add(
            ev.Closed(node=node.id, status=status, reason=reason, public_reason=told, infrastructure=infrastructure)
        )

    async def _screen_in_time(self, node: Node, code: Code) -> tuple[Measurement | None, str]:
        allowed = self.config.coordinator.experiment_time or inf
        with suppress(TimeoutError):
            if (left := allowed - self.stopwatch.worked(node)) > 0:
                async with self.stopwatch.limit(node, left):
                    return await self.measurer.screen(node, code)
        return None, f"it ran past its {allowed:g} s (coordinator.experiment_time)"

    async def _record(self, node: Node, code: Code, base: str, run: Measurement | None, problem: str = "") -> None:
        folder = self.session.eval_dir(run.key) if run else None
        result = f"{self.tree.metric} {number(run.score)} on dev" if run else "no score"
        commit = self.experiments.commit_result(code, folder, node.id, f"Node {node.id}: {result}")
        branch, name = f"{self.config.git.branch_prefix}/{self.tree.run}/n{node.id}", f"{self.tree.run}-n{node.id}"
        self.lab.git.set_refs({f"refs/heads/{branch}": commit, experiment_ref(self.lab.base, name): commit})
        (node_dir := self.session.node_dir(node.id)).mkdir(parents=True, exist_ok=True)
        patch = self.experiments.diff(base, code.commit)
        (node_dir / "diff.patch").write_text(patch and patch + "\n", encoding="utf-8", errors="replace")
        row = await self.experiments.table_row(commit) if run else {}
        if run and row.get(self.tree.metric) != run.score:
            raise LabError(f"DVC's experiment table has {row} for {name}, not the score that was measured")
        where = {"code": code, "base": base, "commit": commit, "branch": branch, "experiment": name}
        self.ledger.add(ev.Recorded(node=node.id, dev=row.get(self.tree.metric), metrics=row, problem=problem, **where))

    def _shortfall(self, score: float, metrics: Mapping[str, float | bool], bar: float | None) -> str:
        assert bar is not None
        # A verdict rests on rounds of measurements, so one poor run ends nothing.
        if self.tree.sign * (score - bar) <= 0 and self.config.gate.kind != "verdict":
            return f"dev {number(score)} doesn't beat trunk's {number(bar)}"
        return "; ".join(f"on dev, {broken}" for broken in violations(self.config.task.guards, metrics))

    def _passes_dev(self, node: Node) -> bool:
        assert node.code
        trunks = [trunk for trunk in (self.tree.root, *self.tree.merged) if trunk.commit == node.base]
        if node.dev is None:
            self._close(node, "failed", node.problem)
        elif any(trunk.code and trunk.code.tree == node.code.tree for trunk in trunks):
            self._close(node, "done", "it changes nothing on trunk")
        elif shortfall := self._shortfall(node.dev, node.metrics, trunks[-1].dev):
            self._close(node, "done", shortfall)
        return node.status == "running"

    async def _catch_up(self, node: Node) -> bool:
        """Merges a trunk that has moved into the node, and scores the result. False if the node can't go on."""
        trunk = self._trunk
        if node.base == trunk:
            return True
        assert node.commit
        worktree = Worktree(self.lab, node.id)
        await worktree.open(self._purpose(node, trunk, merging=True), node.commit, trunk)
        if (conflicts := worktree.conflicts) and not node.conflicts:
            self.ledger.add(ev.Conflicted(node=node.id, base=trunk))
            return False
        snapshot = await worktree.snapshot(f"Merge trunk into node {node.id}")
        await in_thread(worktree.remove)
        if conflicts or snapshot.objections:
            self._close(
                node, "done", f"it conflicts with trunk again, in {', '.join(conflicts or snapshot.objections)}"
            )
            return False
        run = await self.measurer.on_dev(node, snapshot.code)
        if (
            shortfall := run.error
            if run.score is None
            else self._shortfall(run.score, run.metrics, self.tree.trunk.dev)
        ):
            self._close(node, "done", f"better alone, but once merged with trunk ({self.tree.trunk.id}), {shortfall}")
            return False
        await self._record(node, snapshot.code, trunk, run)
        return self._passes_dev(node)

    async def _judge(self, node: Node) -> None:
        verdict = node.verdict or await self.gate.judge(node)
        self.ledger.add(ev.Judged(node=node.id, verdict=verdict))
        if not verdict.merge:
            self._close(node, "done", verdict.reason, self._not_merged)

    async def _promote(self, node: Node) -> None:
        assert node.commit and node.experiment and node.base == self._trunk
        ref = experiment_ref(self.lab.base, node.experiment)
        await self.experiments.promote(ref, node.commit, self.tree.started.trunk, self._trunk)
        self.ledger.add(ev.Merged(node=node.id))
        try:
            await self.gate.settle_trunk()
        except LabError as error:
            self.ledger.note(f"The new trunk could not be measured afresh: {error}")
