"""What the study lets its agents see and do."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from arbor.agents.roles import AgentContext, Files, Output, Plan
from arbor.gate.guards import violations
from arbor.gate.statistics import ExampleNoise
from arbor.lab.compute.jobs import LOG
from arbor.lab.compute.processes import excerpt, in_thread
from arbor.lab.lab import Lab, remove_tree
from arbor.lab.repo import checkout as checkouts
from arbor.lab.repo.files import CheckoutFiles
from arbor.lab.repo.worktree import Worktree
from arbor.study import convergence, plans
from arbor.study.study import Study
from arbor.text import clip, number, one_line
from arbor.tree import events as ev
from arbor.tree.node import Node
from arbor.tree.records import ROOT
from arbor.tree.tree import Tree


def context(study: Study, role: str, node: str | None = None) -> AgentContext:
    (folder := study.session.node_dir(node or ROOT)).mkdir(parents=True, exist_ok=True)
    return AgentContext(
        study.view,
        study.budget.meter(role, node),
        folder,
        study.lab.policy.protected_patterns,
        act=lambda text: study.ledger.add(ev.Acted(node=node or ROOT, text=one_line(text, 200))),
    )


def _shown(log: Path) -> str:
    """Hundreds of per-example scores would crowd out the rest."""
    return re.sub(r'("per_example":\s*)\{[^{}]*\}', r"\1{...}", excerpt(log, 90_000)).strip()


class NodeWorkspace:
    def __init__(self, study: Study, node: Node, worktree: Worktree) -> None:
        self._study, self._node, self._worktree = study, node, worktree
        self.paths = worktree.paths
        self.resolve = worktree.resolve
        self.resolve_for_writing = worktree.resolve_for_writing

    async def run(
        self,
        command: str,
        *,
        timeout: float | None = None,
        stdin: str = "",
        env: dict[str, str] | None = None,
        login: bool = False,
    ) -> Output:
        is_long = timeout is not None and timeout > self._study.config.compute.long_job_seconds
        queued = partial(self._study.stopwatch.forgive, self._node) if is_long else None
        options: dict[str, Any] = {"timeout": timeout, "stdin": stdin, "env": env, "login": login}
        return Output(*await self._worktree.run(command, **options, queued=queued))

    async def diff(self) -> str:
        snapshot = await self._study.snapshot(self._node, self._worktree)
        return self._study.experiments.diff(str(self._node.base), snapshot.code.commit)

    def diff_of(self, node: str) -> str:
        return StudyArchive(self._study.lab, self._study.tree).diff(node)

    async def problems(self) -> list[str]:
        return (await self._study.snapshot(self._node, self._worktree)).objections

    async def evaluate(self) -> str:
        study, node = self._study, self._node
        snapshot = await study.snapshot(node, self._worktree)
        if snapshot.objections:
            return f"Not scored, because these edits would void the experiment: {'; '.join(snapshot.objections[:10])}."
        if study.config.task.eval.manual:
            return "A person measures this task once you finish, so there is no score now."
        run, problem = await study.measurer.screen(node, snapshot.code)
        lines = [f"Left out of the commit: {note}." for note in snapshot.left_out[:10]]
        if problem:
            return "\n".join([f"No score: {problem}", *lines])
        base = next(trunk for trunk in (study.tree.root, *study.tree.merged) if trunk.commit == node.base)
        lines.append(
            f"{study.tree.metric} on dev: {number(run.score)}. Trunk, when it was measured: {number(base.dev)}."
        )
        before, after = (study.gate.sample(each) for each in (base.runs("dev")[0], run))
        if examples := ExampleNoise.of(study.tree.sign, [before], [after], noisy=False):
            lines.append(f"Of its examples, {examples.better} got better and {examples.worse} worse.")
        lines += [f"Guard broken: {broken}." for broken in violations(study.config.task.guards, run.metrics)]
        lines.append(
            f"It took {run.seconds:.1f} s. Last lines:\n{_shown(study.session.eval_dir(run.key) / LOG)[-3000:]}"
        )
        return "\n".join(lines)


class StudyArchive:
    def __init__(self, lab: Lab, tree: Tree, reader: str = "strategist") -> None:
        self._lab, self._tree = lab, tree
        self._checkout = lab.work / "nodes" / reader
        self._shown: str | None = None

    async def trunk(self) -> Files:
        if (commit := self._tree.trunk.commit) != self._shown:
            await in_thread(self._export, str(commit))
            self._shown = commit
        return CheckoutFiles(self._lab, self._checkout)

    def _export(self, commit: str) -> None:
        remove_tree(self._checkout)
        self._lab.git.export(commit, self._checkout)
        checkouts.remove_hidden(self._lab, self._checkout)

    def diff(self, node: str) -> str:
        patch = self._lab.session.node_dir(plans.find(self._tree, node).id) / "diff.patch"
        return excerpt(patch, 60_000) if patch.exists() else ""

    def dev_log(self, node: str) -> str:
        runs = [run for run in plans.find(self._tree, node).measurements if run.purpose == "screen"]
        log = self._lab.session.eval_dir(runs[-1].key) / LOG if runs else None
        return clip(_shown(log), 12_000) if log and log.exists() else ""

    def check(self, plan: Plan) -> None:
        config = self._lab.config
        closed = convergence.closed_parents(self._tree, config.convergence)
        plans.check_plan(self._tree, plan, config.coordinator.max_depth, closed)
