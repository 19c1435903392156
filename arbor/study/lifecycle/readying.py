"""Brings a new or resumed study to the point where experiments can begin.

Every step can be done again, so a study that was killed anywhere comes back to the same state.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from arbor.agents.roles import Idea
from arbor.config import Task
from arbor.config.loading.files import to_yaml
from arbor.lab.dvc.commits import Commits
from arbor.lab.dvc.recipe import recipe
from arbor.lab.evaluation.stages.plan import unseeded
from arbor.lab.repo.digests import data_names
from arbor.lab.repo.project import Project
from arbor.lab.repo.stub import add_stub
from arbor.measure.baseline import Baseline
from arbor.measure.file_guesses import describe_always_protected, describe_files
from arbor.measure.rehearsal import Rehearsal
from arbor.measure.runs import direction_of
from arbor.study.lifecycle import resuming
from arbor.study.lifecycle.refs import restore_refs
from arbor.study.memory.inheriting import take_up_pile
from arbor.study.memory.recall import remember
from arbor.study.study import Study
from arbor.tree import EXAMPLES, ROOT, Measurement, MissingEvidence, Node, Split, events as ev
from arbor.views.data.terms import as_line


@dataclass(frozen=True)
class Readying:
    study: Study
    project: Project
    commits: Commits
    baseline: Baseline
    rehearsal: Rehearsal
    stage_cache: Path

    async def run(self) -> None:
        """Do all the steps. An error stops the study, and is raised."""
        try:
            await self._run()
        except Exception as error:
            await self.study.stop_for(error)
            raise

    async def _run(self) -> None:
        study = self.study
        tree = study.tree
        config = study.config
        text = to_yaml(tree.stored_config)
        (study.session.path / "config.yaml").write_text(text, encoding="utf-8")

        await self._retake_lost_runs()
        if not tree.root.commit:
            await self._measure_new_baseline()
        elif not tree.cycles:
            await self.baseline.measure_for_gate()
        elif config.task.eval.manual and not tree.running:
            await study.gate.settle_tip()

        restore_refs(self.project.git, tree)
        if config.git.dvc_stub and add_stub(self.project.git):
            study.ledger.note(
                "Added an empty folder, .dvc/, so that `dvc exp show` can list the experiments. "
                "git ignores it, and `arbor clean --stub` removes it."
            )
        await take_up_pile(study, self.project, self.commits, study.access.secrets)
        for idea in resuming.new_ideas(tree, config.ideas, study.ledger.redact):
            study.propose(Idea(ROOT, idea), by_user=True)
        study.steering.listen()
        await study.merging.finish_promotions()

    async def _measure_new_baseline(self) -> None:
        ledger = self.study.ledger
        task = self.study.config.task
        run = await self.baseline.measure_on_dev(ledger.note)
        for row in describe_files(self.project):
            ledger.note(as_line(row))
        ledger.note(describe_always_protected(task))
        access = self.study.access
        inputs = data_names(self.project.inputs, writable=[])
        await remember(ledger, access.secrets, access.worktrees.toolbox, inputs)
        commit = self.commits.with_result(ledger.tree.started.code, run, "Measure the baseline")
        ledger.add(
            ev.Baselined(
                commit=commit,
                dev=run.score,
                direction=direction_of(task, run),
                recipe=recipe(self.project),
                unseeded=unseeded(self.stage_cache),
            )
        )
        await self.baseline.measure_for_gate()
        self.baseline.check_settings()
        await self.rehearsal.run(ledger.tree.run, commit, run)
        if not task.eval.manual:
            ledger.note("\n".join(as_line(row) for row in self.baseline.describe_gate()))
        for notice in _guards_without_direction(task):
            ledger.note(notice)

    async def _retake_lost_runs(self) -> None:
        """Retake each run whose files are gone, if a verdict, a commit or the report needs them."""
        tree = self.study.tree
        for node in (tree.root, tree.trunk, tree.tip, *tree.running.values()):
            runs = [run for split in get_args(Split) for run in node.runs(split)]
            for run in runs:
                if node.code and self._has_lost_files(node, run):
                    self.study.ledger.note(
                        f"The files of run {run.key} are missing, so it is taken again."
                    )
                    await self.study.measurer.retake(run, node.code)

    def _has_lost_files(self, node: Node, run: Measurement) -> bool:
        needed = [EXAMPLES]
        if node.phase and run.purpose == "screen":  # its reports may yet be committed
            needed += run.files or {}
        try:
            for name in needed:
                self.study.session.run_files.read(run, name)
        except MissingEvidence:
            return True
        return False


def _guards_without_direction(task: Task) -> list[str]:
    notices = []
    for name, guard in task.guards.items():
        if guard.worse_by is not None and not task.direction_of(name):
            notices.append(
                f"No setting says which way {name} is better, so its guard holds both ways. "
                f"To allow any gain in it, set task.guards.{name}.direction."
            )
    return notices
