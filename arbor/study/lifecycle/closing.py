"""Clears up after a study's nodes, and after the study itself once it has ended for good."""

from dataclasses import dataclass

from arbor.config import Config
from arbor.errors import UsageError
from arbor.lab import forget_worktrees, hooks, in_thread, untrusted
from arbor.lab.compute.machines import Machines
from arbor.lab.repo.digests import data_names, digests
from arbor.lab.repo.project import Project
from arbor.lab.sandbox.seal import Seal
from arbor.lab.work_folder import WorkFolder
from arbor.study.lifecycle.refs import move_refs, restore_refs
from arbor.study.steps import manual
from arbor.text import plain
from arbor.tree import ROOT, Ledger, events as ev
from arbor.views.data.headline import headline
from arbor.views.report.report import write_report


@dataclass(frozen=True)
class Closing:
    config: Config
    ledger: Ledger
    project: Project
    seal: Seal
    machines: Machines
    work: WorkFolder

    def forget_trainings(self) -> None:
        """Remove the trained files of nodes that will not be measured again."""
        tree = self.ledger.tree
        self.work.forget_trainings(except_of={ROOT, tree.trunk.id, tree.tip.id, *tree.running})

    async def tidy_up(self) -> None:
        project = self.project
        tree = self.ledger.tree
        restore_refs(project.git, tree)
        if tree.merged:
            names = data_names(project.inputs, self.seal.boundaries.writable)
            self.ledger.add(ev.Digested(data=await in_thread(digests, project.repo, names)))
        if self.machines.cluster:
            self.machines.cluster.cancel_all()
        if self.config.task.eval.manual:
            move_refs(project.git, tree, {f"refs/heads/{manual.branch(tree)}": None})
        forget_worktrees(project.repo, project.git_dir, self.work.path)
        self.work.tidy_up()
        for path in (self.ledger.session.path, self.work.path):
            await in_thread(untrusted.make_plain, path)

    async def run_hook(self) -> None:
        """Run `hooks.on_finalize`. The study must have stopped, so that its report is final."""
        hook = self.config.hooks.on_finalize
        if not hook:
            return
        session = self.ledger.session
        tree = self.ledger.tree
        result = headline(tree, session)
        env = {
            "ARBOR_TRUNK": tree.started.trunk,
            "ARBOR_SESSION": str(session.path),
            "ARBOR_REPORT": str(await in_thread(write_report, session)),
            "ARBOR_RESULT": str(session.path / "run_stats.json"),
            "ARBOR_HEADLINE": plain(result.sentence),
            "ARBOR_STANDING": result.standing,
        }
        try:
            command = hooks.command_for(hook, session.repo / self.config.task.folder)
            printed = await hooks.run_trusted(
                "on_finalize", command, self.config, session.repo, session.path, env
            )
        except UsageError as error:
            printed = str(error)
        if printed:
            self.ledger.note(printed)
