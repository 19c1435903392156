"""What agents may look up about a study: diffs, dev logs, examples and code."""

import re
from contextlib import suppress
from functools import cached_property

from arbor.agents.roles import Files, Output, Plan, StudyHistory
from arbor.curves import Plots, plots_of_run, scorers_picture
from arbor.errors import ArborError
from arbor.lab import LOG, excerpt, in_thread
from arbor.lab.checkouts.files import CheckoutFiles
from arbor.lab.checkouts.worktree import Worktrees
from arbor.lab.compute.slots import Slots
from arbor.study import plans
from arbor.study.feedback import Feedback
from arbor.text import clip
from arbor.tree import ROOT, AgentView, Measurement, Session, Tree

# A stored table of numbers costs many tokens, and tells a model nothing.
_NUMBERS = re.compile(r"[-+\d.e,\s\[\]]+")
# Hundreds of per-example scores would crowd out the rest of a log.
_PER_EXAMPLE = re.compile(r'("(?:per_example|groups|feedback)":\s*)\{[^{}]*\}')


class StudyRecords:
    """The stored files of a study, which may have ended long ago."""

    def __init__(self, session: Session, tree: Tree) -> None:
        self._session = session
        self._tree = tree
        self.view = AgentView(tree)
        self.feedback = Feedback(session, tree)

    def diff(self, node: str, most: int | None = 60_000) -> str:
        patch = self._session.node_dir(self._tree.node(node).id) / "diff.patch"
        if not patch.exists():
            return ""
        text = excerpt(patch, most or patch.stat().st_size)
        return _NUMBERS.sub(lambda match: clip(match[0], 2000), text)

    def dev_log(self, node: str) -> str:
        found = self._tree.node(node)
        runs = [run for run in found.measurements if run.purpose == "screen"]
        return clip(self.log(found.last_dev_run or runs[-1]), 12_000) if runs else ""

    def log(self, run: Measurement) -> str:
        log = self._session.run_files.folder(run.key) / LOG
        if not log.exists():
            return ""
        return _PER_EXAMPLE.sub(r"\1{...}", excerpt(log, 90_000)).strip()

    def plots(self, node: str) -> Plots:
        return self.plots_of(self._tree.node(node).last_dev_run)

    def plots_of(self, run: Measurement | None) -> Plots:
        """Return what agents may see of a dev run's curves and pictures."""
        run_files = self._session.run_files
        plots = plots_of_run(run_files, run, "agents")
        picture = None if self._tree.config.task.answers else scorers_picture(run_files, run)
        if not picture or any(kept.content == picture.content for kept in plots.pictures):
            return plots
        return plots.model_copy(update={"pictures": [picture, *plots.pictures]})

    def examples(self, node: str, most: int) -> str:
        """Describe the dev examples on which a node differs most from its base."""
        found = self._tree.node(node)
        run = found.last_dev_run
        if not run or run.score is None:
            return ""
        return self.feedback.of_run(run, self._tree.started_from(found), most)

    def leaders(self) -> dict[str, int]:
        return self.feedback.leaders()

    @cached_property
    def earlier(self) -> dict[str, StudyHistory]:
        """Return the studies that this one took lessons from, by name."""
        studies: dict[str, StudyHistory] = {}
        names = list(self._tree.started.earlier)
        if self._tree.recalled and not self._tree.started.pulled_from:
            names += [it.study for it in self._tree.recalled.studies if it.source == "here"]
        for name in names:
            session = Session(self._session.path.with_name(name))
            with suppress(ArborError, OSError):  # it has been removed since
                studies[name] = StudyRecords(session, session.load())
        return studies


class StudyArchive(StudyRecords):
    """The records of a study, and its code."""

    def __init__(
        self, session: Session, tree: Tree, worktrees: Worktrees, slots: Slots, reader: str
    ) -> None:
        """`reader` names the checkout in which this agent reads code."""
        super().__init__(session, tree)
        self._worktrees = worktrees
        self._slots = slots
        self._reader = reader
        self._shown_commit: str | None = None
        self._shown_files: CheckoutFiles | None = None

    async def trunk(self, node: str | None = None) -> Files:
        """Return the files of a node, and by default those of the tip."""
        commit = (self._tree.node(node) if node else self._tree.tip).commit
        if not self._shown_files or commit != self._shown_commit:
            self._shown_files = await self._worktrees.export(self._reader, str(commit))
            self._shown_commit = commit
        return self._shown_files

    async def look(self, command: str, timeout: float) -> Output:
        """Run a command in a throwaway worktree of the code that was last shown."""
        task = self._worktrees.config.task
        commit = self._shown_commit or str(self._tree.tip.commit)
        worktree = self._worktrees.get(ROOT, has_toolbox=True)
        try:
            async with self._slots.hold():
                await worktree.open("look", commit, commit)
                if task.setup:
                    await worktree.run(task.setup, timeout=task.eval.timeout)
                exit_code, text = await worktree.run(command, timeout=timeout)
        finally:
            await in_thread(worktree.remove)
        return Output(exit_code, text)

    def check(self, plan: Plan) -> None:
        plans.check_plan(self._tree, self._worktrees.config, plan)
