"""The `measure` phase: a node's code is scored on dev, and becomes a branch and an experiment."""

from contextlib import suppress
from math import inf
from typing import Literal

from arbor.config import Config
from arbor.errors import LabError
from arbor.gate.rule import Rule
from arbor.lab.dvc.commits import Commits
from arbor.lab.dvc.store import ExperimentStore, Row, UnreadableCommit
from arbor.measure.measurer import Measurer
from arbor.study.limits import Budget
from arbor.study.steps.gatekeeper import Gatekeeper
from arbor.text import number
from arbor.tree import AT_THE_GATE, Code, Ledger, Measurement, Node, StageName, events as ev

SHORT_STAGES: tuple[StageName, ...] = ("smoke", "pilot")


class Scoring:
    def __init__(
        self,
        config: Config,
        ledger: Ledger,
        measurer: Measurer,
        commits: Commits,
        experiments: ExperimentStore,
        budget: Budget,
        gate: Gatekeeper,
        rule: Rule,
    ) -> None:
        self._config = config
        self._ledger = ledger
        self._tree = ledger.tree
        self._measurer = measurer
        self._commits = commits
        self._experiments = experiments
        self._budget = budget
        self._gate = gate
        self._rule = rule

    async def score(self, node: Node) -> None:
        """Score and record a node, and close it unless it may go on to the gate."""
        if node.void:
            await self.record(node, None, node.problem)
        else:
            run, problem = await self._screen_in_time(node)
            await self.record(node, None if problem else run, problem)
        await self.close_unless_ahead(node)

    async def _screen_in_time(self, node: Node) -> tuple[Measurement | None, str]:
        assert node.code
        allowed = self._config.coordinator.experiment_time or inf
        seconds_left = allowed - self._budget.seconds_worked(node)
        if seconds_left > 0:
            with suppress(TimeoutError):
                async with self._budget.time_limit(node, seconds_left):
                    return await self.screen(node, node.code)
        return None, f"it ran past its {allowed:g} s (coordinator.experiment_time)"

    async def screen(self, node: Node, code: Code) -> tuple[Measurement, str]:
        """Run the short stages, and then dev. Return the last run, and why it gives no score."""
        for stage in SHORT_STAGES:
            if limits := self._config.budget.stages.get(stage):
                run = await self._run_on_dev(node, code, stage)
                if problem := await self.why_stopped(node, run, limits.tolerance):
                    return run, f"stopped at the {stage} stage: {problem}"
        run = await self._run_on_dev(node, code)
        await self._measurer.refresh("dev", self._tree.started_from(node))
        if run.score is None:
            return run, _describe_failure(run)
        return run, ""

    async def why_stopped(self, node: Node, run: Measurement, tolerance: float) -> str:
        """Return why a short run ends its node, or an empty text. `tolerance` is in percent."""
        if run.score is None:
            return _describe_failure(run)
        trunk = self._tree.source_of(node)
        assert trunk.code
        bar = (await self._run_on_dev(trunk, trunk.code, run.stage)).score
        if bar is None or self._tree.objective.gain(run.score, bar) <= abs(bar) * tolerance / 100:
            return ""
        whose = "trunk" if trunk is self._tree.trunk else f"node {trunk.id}"
        scores = f"{number(run.score)} against {whose}'s {number(bar)}"
        return f"{scores}, more than {tolerance:g}% behind"

    async def _run_on_dev(self, node: Node, code: Code, stage: StageName = "full") -> Measurement:
        return await self._measurer.measure(
            code, "dev", self._config.seed, node=node, stage=stage, take=node.attempts
        )

    async def screen_merged(self, node: Node, merged: Code) -> tuple[Measurement, str]:
        """Run a node's code merged with the tip. Return the run, and why it falls short."""
        run = await self._run_on_dev(node, merged)
        if run.score is None:
            return run, run.error
        return run, await self._gate.why_short_on_dev(self._tree.tip, run)

    async def record(
        self, node: Node, run: Measurement | None, problem: str = "", merged: Code | None = None
    ) -> None:
        """Make a node's code and dev run a branch and a DVC experiment.

        `merged` is its code as a child of today's tip.
        """
        tree = self._tree
        code = merged or node.code
        base = tree.tip.commit if merged else node.base
        assert code and base
        commit = self._commit(node, code, run)
        branch = tree.branch(f"n{node.id}")
        name = f"{tree.run}-n{node.id}"
        self._experiments.record(name, commit, branch)
        self._write_patch(node, base, code)

        row: Row = {}
        if run:
            try:
                row = await self._read_back(name, commit, run)
            except UnreadableCommit as error:
                problem = str(error)
        self._ledger.add(
            ev.Recorded(
                node=node.id,
                code=code,
                base=base,
                commit=commit,
                branch=branch,
                experiment=name,
                dev=row.get(tree.metric),
                metrics=row,
                problem=problem,
            )
        )

    def _commit(self, node: Node, code: Code, run: Measurement | None) -> str:
        if not run:
            message = f"Node {node.id}: no score"
            return self._commits.without_result(code, node.id, self._config.seed, message)
        message = f"Node {node.id}: {self._tree.metric} {number(run.score)} on dev"
        return self._commits.with_result(code, run, message)

    def _write_patch(self, node: Node, base: str, code: Code) -> None:
        folder = self._ledger.session.node_dir(node.id)
        folder.mkdir(parents=True, exist_ok=True)
        patch = self._commits.diff(base, code.commit)
        text = f"{patch}\n" if patch else ""
        (folder / "diff.patch").write_text(text, encoding="utf-8", errors="replace")

    async def _read_back(self, name: str, commit: str, run: Measurement) -> Row:
        """Return the commit's row in DVC's table, which must show the score that was measured."""
        row = await self._experiments.read(commit)
        if row.get(self._tree.metric) != run.score:
            raise LabError(
                f"DVC's experiment table has {row} for {name}, not the score that was measured"
            )
        return row

    async def close_unless_ahead(self, node: Node) -> bool:
        """Close the node unless its dev score lets it go to the gate. Return whether it goes on."""
        base = self._tree.started_from(node)
        # A rival is never merged with the tip, so it must beat it.
        bar = self._tree.tip if node.start_from else base
        if node.dev is not None:
            await self._measurer.refresh("dev", base, bar, node)
        assert node.code and bar.code
        if node.dev is None or not node.last_dev_run:
            self.close(node, "failed", node.problem)
        elif bar.code.tree == node.code.tree:
            self.close(node, "done", "it changes nothing on trunk")
        elif reason := await self._gate.why_short_on_dev(bar, node.last_dev_run):
            if bar is not base:
                reason += (
                    f". On its own line, it went from {number(base.dev)} to {number(node.dev)}"
                )
            self.close(node, "done", reason)
        return node.status == "running"

    def give_up(self, node: Node, reason: str, infrastructure: bool = False) -> None:
        """Close a node in whichever phase it is."""
        if node.phase in AT_THE_GATE and node.dev is not None:
            self.close(node, "done", reason, self._rule.refusal, infrastructure)
        elif node.phase == "resolve":
            self.close(node, "done", reason, infrastructure=infrastructure)
        else:
            self.close(node, "failed", reason, infrastructure=infrastructure)

    def close(
        self,
        node: Node,
        status: Literal["done", "failed"],
        reason: str,
        public_reason: str = "",
        infrastructure: bool = False,
    ) -> None:
        """End a node without a merge. Agents get `public_reason`, if the real one is held out."""
        self._ledger.add(
            ev.Closed(
                node=node.id,
                status=status,
                reason=reason,
                public_reason=public_reason or reason,
                infrastructure=infrastructure,
            )
        )


def _describe_failure(run: Measurement) -> str:
    if not run.metrics:
        return run.error
    shown = list(run.metrics.items())[:10]
    metrics = ", ".join(f"{name} {number(value)}" for name, value in shown)
    return f"{run.error}\nPartial metrics, never gated: {metrics}"
