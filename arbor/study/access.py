"""What the study lets its agents look up."""

import re
from contextlib import suppress
from functools import cached_property

from arbor.agents.roles import AgentContext, Files, Output, Past, Plan
from arbor.errors import ArborError
from arbor.lab import LOG, Lab, Worktree, excerpt, in_thread
from arbor.lab.checkouts.files import CheckoutFiles
from arbor.study import plans
from arbor.study.feedback import Feedback
from arbor.study.limits import Budget
from arbor.text import clip, one_line
from arbor.tree import ROOT, AgentView, Ledger, Measurement, Session, Tree, events as ev


def agent_context(
    lab: Lab, ledger: Ledger, budget: Budget, role: str, node: str | None = None
) -> AgentContext:
    (folder := lab.session.node_dir(node or ROOT)).mkdir(parents=True, exist_ok=True)
    return AgentContext(
        AgentView(ledger.tree),
        budget.meter(role, node),
        folder,
        [*lab.protection.patterns, *(["dvc.yaml"] if "dvc.yaml" in lab.policy.tracked else [])],
        act=lambda text: ledger.add(ev.Acted(node=node or ROOT, text=one_line(text, 200))),
        redact=lab.redact,
    )


_NUMBERS = re.compile(
    r"[-+\d.e,\s\[\]]+"
)  # a stored table of them costs many tokens, and tells a model nothing


class StudyRecords:
    """Of a study that may have ended long ago."""

    def __init__(self, session: Session, tree: Tree) -> None:
        self._session, self._tree, self.view = session, tree, AgentView(tree)
        self.feedback = Feedback(session, tree)

    def diff(self, node: str, most: int | None = 60_000) -> str:
        patch = self._session.node_dir(self._tree.node(node).id) / "diff.patch"
        text = excerpt(patch, most or patch.stat().st_size) if patch.exists() else ""
        return _NUMBERS.sub(lambda run: clip(run[0], 2000), text)

    def dev_log(self, node: str) -> str:
        runs = [run for run in self._tree.node(node).measurements if run.purpose == "screen"]
        return clip(self.log(runs[-1]), 12_000) if runs else ""

    def log(self, run: Measurement) -> str:
        """Hundreds of per-example scores would crowd out the rest."""
        text = (
            excerpt(log, 90_000) if (log := self._session.eval_dir(run.key) / LOG).exists() else ""
        )
        return re.sub(r'("(?:per_example|feedback)":\s*)\{[^{}]*\}', r"\1{...}", text).strip()

    def examples(self, node: str, most: int) -> str:
        run = (found := self._tree.node(node)).last_dev_run
        return (
            self.feedback.of_run(run, self._tree.started_from(found), most)
            if run and run.score is not None
            else ""
        )

    def leaders(self) -> dict[str, int]:
        return self.feedback.leaders()

    @cached_property
    def earlier(self) -> dict[str, Past]:
        found: dict[str, Past] = {}
        for name in self._tree.started.earlier:
            with suppress(ArborError, OSError):  # it has been removed since
                found[name] = StudyRecords(
                    session := Session(self._session.path.with_name(name)), session.load()
                )
        return found


class StudyArchive(StudyRecords):
    def __init__(self, lab: Lab, tree: Tree, reader: str = "strategist") -> None:
        super().__init__(lab.session, tree)
        self._lab, self._checkout = lab, lab.work / "nodes" / reader
        self._shown: str | None = None

    async def trunk(self, node: str | None = None) -> Files:
        if (commit := (self._tree.node(node) if node else self._tree.tip).commit) != self._shown:
            await in_thread(self._export, str(commit))
            self._shown = commit
        return CheckoutFiles(self._lab, self._checkout)

    def _export(self, commit: str) -> None:
        self._lab.spares.give_back(self._checkout)
        self._lab.check_out("agent", commit, self._checkout)

    async def look(self, command: str, timeout: float) -> Output:
        worktree, commit = (
            Worktree(self._lab, ROOT, has_toolbox=True),
            self._shown or str(self._tree.tip.commit),
        )
        setup = self._lab.config.task.setup
        try:
            async with self._lab.slots.hold():
                await worktree.open("look", commit, commit)
                if setup:
                    await worktree.run(setup, timeout=self._lab.config.task.eval.timeout)
                return Output(*await worktree.run(command, timeout=timeout))
        finally:
            await in_thread(worktree.remove)

    def check(self, plan: Plan) -> None:
        plans.check_plan(self._tree, self._lab.config, plan)
