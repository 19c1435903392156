"""What the study lets its agents look up."""

import re
from contextlib import suppress

from arbor.agents.roles import AgentContext, Files, Plan
from arbor.gate.rule import Sample
from arbor.gate.statistics import ExampleNoise
from arbor.lab import LOG, Lab, excerpt, in_thread
from arbor.lab.checkouts.files import CheckoutFiles
from arbor.study import plans
from arbor.study.limits import Budget
from arbor.text import clip, one_line
from arbor.tree import ROOT, AgentView, Ledger, Measurement, MissingEvidence, Tree, events as ev


def agent_context(lab: Lab, ledger: Ledger, budget: Budget, role: str, node: str | None = None) -> AgentContext:
    (folder := lab.session.node_dir(node or ROOT)).mkdir(parents=True, exist_ok=True)
    return AgentContext(
        AgentView(ledger.tree),
        budget.meter(role, node),
        folder,
        lab.protection.patterns,
        act=lambda text: ledger.add(ev.Acted(node=node or ROOT, text=one_line(text, 200))),
        redact=lab.redact,
    )


class StudyArchive:
    def __init__(self, lab: Lab, tree: Tree, reader: str = "strategist") -> None:
        self._lab, self._tree = lab, tree
        self._checkout = lab.work / "nodes" / reader
        self._shown: str | None = None

    async def trunk(self) -> Files:
        if (commit := self._tree.tip.commit) != self._shown:
            await in_thread(self._export, str(commit))
            self._shown = commit
        return CheckoutFiles(self._lab, self._checkout)

    def _export(self, commit: str) -> None:
        self._lab.spares.give_back(self._checkout)
        self._lab.check_out("agent", commit, self._checkout)

    def diff(self, node: str, most: int | None = 60_000) -> str:
        patch = self._lab.session.node_dir(self._tree.node(node).id) / "diff.patch"
        return excerpt(patch, most or patch.stat().st_size) if patch.exists() else ""

    def dev_log(self, node: str) -> str:
        runs = [run for run in self._tree.node(node).measurements if run.purpose == "screen"]
        return clip(self.log(runs[-1]), 12_000) if runs else ""

    def log(self, run: Measurement) -> str:
        """Hundreds of per-example scores would crowd out the rest."""
        text = excerpt(log, 90_000) if (log := self._lab.session.eval_dir(run.key) / LOG).exists() else ""
        return re.sub(r'("per_example":\s*)\{[^{}]*\}', r"\1{...}", text).strip()

    def moved_examples(self, before: Measurement, after: Measurement) -> ExampleNoise | None:
        with suppress(MissingEvidence):  # this is only feedback, and decides nothing
            old, new = ([Sample(run.score or 0, self._lab.session.examples(run))] for run in (before, after))
            return ExampleNoise.of(self._tree.objective, old, new, noisy=False)
        return None

    def check(self, plan: Plan) -> None:
        plans.check_plan(self._tree, self._lab.config, plan)
