"""Takes a trivial change through every step of a winner, before anything is paid for."""

from dataclasses import dataclass

from arbor.config import Config
from arbor.errors import LabError, UsageError
from arbor.lab.checkouts.worktree import Worktrees
from arbor.lab.compute.processes import in_thread
from arbor.lab.dvc.commits import Commits
from arbor.lab.dvc.store import ExperimentStore
from arbor.lab.repo.git import Git
from arbor.measure.measurer import Measurer
from arbor.tree import Code, Measurement

_NAME = "rehearsal"
_FILE = "NOTES-rehearsal.md"
_COMMAND_TIMEOUT = 600  # seconds
_LONGEST_REPEATED = 120  # seconds. A longer evaluation is not paid for again


@dataclass(frozen=True)
class Rehearsal:
    config: Config
    git: Git
    worktrees: Worktrees
    commits: Commits
    experiments: ExperimentStore
    measurer: Measurer

    async def run(self, run_name: str, trunk: str, baseline: Measurement) -> None:
        """Raise `UsageError` if something would stop a winner. `trunk` is the baseline's commit."""
        try:
            code = await self._edit(trunk)
            run = await self._evaluate(code, baseline)
            await self._promote(run_name, code, run, trunk)
        except LabError as error:
            problem = (
                "A rehearsal with a trivial change failed, so no winner could merge, "
                "and nothing was spent"
            )
            raise UsageError(f"{problem}: {error}", public=f"{problem}: {error.public}") from None

    async def _edit(self, trunk: str) -> Code:
        worktree = self.worktrees.get(_NAME)
        try:
            await worktree.open(_NAME, trunk, trunk)
            command = f"echo A rehearsal > {_FILE}"
            exit_code, output = await worktree.run(command, timeout=_COMMAND_TIMEOUT)
            snapshot = await worktree.snapshot("Rehearse")
        finally:
            await in_thread(worktree.remove)
        if exit_code != 0:
            raise LabError(f"an executor's command can't run: {output}")
        for objection in snapshot.objections:
            if _FILE not in objection:  # task.editable need not allow this file
                raise LabError(f"it would be void, since {objection}")
        return snapshot.code

    async def _evaluate(self, code: Code, baseline: Measurement) -> Measurement:
        task = self.config.task
        may_cost_money = bool(task.env)  # it is given keys
        if task.eval.manual or may_cost_money or baseline.seconds > _LONGEST_REPEATED:
            return baseline
        run = await self.measurer.measure(code, "dev", self.config.seed, purpose="trunk")
        if run.score is None:
            raise LabError(run.error)
        return run

    async def _promote(self, run_name: str, code: Code, run: Measurement, trunk: str) -> None:
        commit = self.commits.with_result(code, run, "Rehearse")
        await self.experiments.read(commit)
        branch = f"{self.config.git.branch_prefix}/{run_name}/{_NAME}"
        try:
            self.git.set_refs({f"refs/heads/{branch}": trunk})
            await self.experiments.promote(f"{run_name}-{_NAME}", commit, branch, trunk)
        finally:
            self.git.set_refs({f"refs/heads/{branch}": None})
