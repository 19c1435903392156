"""The `measure` phase: a node's code is scored on dev, and becomes a branch and a DVC experiment."""

from contextlib import suppress
from math import inf
from typing import Literal

from arbor.errors import LabError
from arbor.gate.rule import Rule
from arbor.lab import Lab, experiment_ref
from arbor.study.limits import Budget
from arbor.study.steps.gatekeeper import Gatekeeper
from arbor.study.steps.measuring import Measurer
from arbor.text import number
from arbor.tree import AT_THE_GATE, Code, Ledger, Measurement, Node, events as ev


class Scoring:
    def __init__(
        self,
        lab: Lab,
        ledger: Ledger,
        measurer: Measurer,
        budget: Budget,
        gate: Gatekeeper,
        rule: Rule,
    ) -> None:
        self._lab, self._ledger, self._tree, self._config = lab, ledger, ledger.tree, lab.config
        self._measurer, self._budget, self._gate, self._rule = measurer, budget, gate, rule

    async def score(self, node: Node) -> None:
        """The node ends here unless it beat its trunk."""
        run, problem = (None, node.problem) if node.void else await self._screen_in_time(node)
        await self.record(node, None if problem else run, problem)
        await self.passes_dev(node)

    async def _screen_in_time(self, node: Node) -> tuple[Measurement | None, str]:
        assert node.code
        allowed = self._config.coordinator.experiment_time or inf
        with suppress(TimeoutError):
            if (left := allowed - self._budget.worked(node)) > 0:
                async with self._budget.time_limit(node, left):
                    return await self.screen(node, node.code)
        return None, f"it ran past its {allowed:g} s (coordinator.experiment_time)"

    async def on_dev(self, node: Node, code: Code, stage: str = "full") -> Measurement:
        return await self._measurer.measure(
            code, "dev", self._config.seed, node=node, stage=stage, take=node.attempts
        )

    async def reseeded(self, code: Code, take: int) -> float | None:
        """A dev score for an executor's own use. It belongs to no node, so it can't be picked for the gate."""
        return (
            await self._measurer.measure(code, "dev", self._config.seed + 1 + take, purpose="probe")
        ).score

    async def screen(self, node: Node, code: Code) -> tuple[Measurement, str]:
        """Dev, after the short stages. Returns the last run, and why it gives no score, if it doesn't."""
        for stage in ("smoke", "pilot"):
            if not (limits := self._config.budget.stages.get(stage)):
                continue
            run, trunk = await self.on_dev(node, code, stage), self._tree.source_of(node)
            if run.score is None:
                return run, f"stopped at the {stage} stage: {_failure(run)}"
            assert trunk.code
            bar = (await self.on_dev(trunk, trunk.code, stage)).score
            if (
                bar is not None
                and self._tree.objective.gain(run.score, bar) > abs(bar) * limits.tolerance / 100
            ):
                scores = f"{number(run.score)} against trunk's {number(bar)}"
                return (
                    run,
                    f"stopped at the {stage} stage: {scores}, more than {limits.tolerance:g}% behind",
                )
        run = await self.on_dev(node, code)
        await self._measurer.refresh("dev", self._tree.started_from(node))
        return run, _failure(run) if run.score is None else ""

    async def record(
        self, node: Node, run: Measurement | None, problem: str = "", merged: Code | None = None
    ) -> None:
        """`merged` is the node's code as a child of today's tip."""
        lab, tree, experiments = self._lab, self._tree, self._lab.experiments
        code, base, metric = (
            merged or node.code,
            tree.tip.commit if merged else node.base,
            tree.metric,
        )
        assert code and base
        result = f"{metric} {number(run.score)} on dev" if run else "no score"
        commit = experiments.commit_result(code, run, node.id, f"Node {node.id}: {result}")
        branch, name = (
            f"{self._config.git.branch_prefix}/{tree.run}/n{node.id}",
            f"{tree.run}-n{node.id}",
        )
        lab.git.set_refs({f"refs/heads/{branch}": commit, experiment_ref(lab.base, name): commit})
        (node_dir := lab.session.node_dir(node.id)).mkdir(parents=True, exist_ok=True)
        patch = experiments.diff(base, code.commit)
        (node_dir / "diff.patch").write_text(
            patch and patch + "\n", encoding="utf-8", errors="replace"
        )
        row = await experiments.table_row(commit) if run else {}
        if isinstance(row, str):
            row, problem = {}, f"DVC can't read its commit: {row}"
        elif run and row.get(metric) != run.score:
            raise LabError(
                f"DVC's experiment table has {row} for {name}, not the score that was measured"
            )
        where = {"code": code, "base": base, "commit": commit, "branch": branch, "experiment": name}
        self._ledger.add(
            ev.Recorded(node=node.id, dev=row.get(metric), metrics=row, problem=problem, **where)
        )

    async def with_tip(self, node: Node, merged: Code) -> tuple[Measurement, str]:
        """The dev run of a node's code merged with today's tip, and why it doesn't reach the gate, if it doesn't."""
        run = await self.on_dev(node, merged)
        return run, run.error if run.score is None else await self._gate.shortfall(
            self._tree.tip, run
        )

    async def passes_dev(self, node: Node) -> bool:
        """If it doesn't, it ends."""
        base = self._tree.started_from(node)
        bar = (
            self._tree.tip if node.start_from else base
        )  # a rival is never merged with the tip, so it must beat it
        await self._measurer.refresh("dev", *([] if node.dev is None else [base, bar, node]))
        assert node.code and bar.code
        if node.dev is None or not node.last_dev_run:
            self.end(node, "failed", node.problem)
        elif bar.code.tree == node.code.tree:
            self.end(node, "done", "it changes nothing on trunk")
        elif shortfall := await self._gate.shortfall(bar, node.last_dev_run):
            along = (
                f". On its own line, it went from {number(base.dev)} to {number(node.dev)}"
                if bar is not base
                else ""
            )
            self.end(node, "done", shortfall + along)
        return node.status == "running"

    def give_up(self, node: Node, reason: str, infrastructure: bool = False) -> None:
        was_gated = node.phase in AT_THE_GATE and node.dev is not None
        status: Literal["done", "failed"] = (
            "done" if was_gated or node.phase == "resolve" else "failed"
        )
        self.end(node, status, reason, self._rule.refusal if was_gated else reason, infrastructure)

    def end(
        self,
        node: Node,
        status: Literal["done", "failed"],
        reason: str,
        told: str = "",
        infrastructure: bool = False,
    ) -> None:
        """`told` is the reason for agents, where they may not have the real one."""
        texts = {"reason": reason, "public_reason": told or reason}
        self._ledger.add(
            ev.Closed(node=node.id, status=status, infrastructure=infrastructure, **texts)
        )


def _failure(run: Measurement) -> str:
    so_far = ", ".join(f"{name} {number(value)}" for name, value in list(run.metrics.items())[:10])
    return run.error + (f"\nPartial metrics, never gated: {so_far}" if so_far else "")
