"""Measures a project's commits with no study: no journal, no branch, and nothing left behind."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing
from pathlib import Path

from arbor.config import Settings
from arbor.errors import UsageError
from arbor.lab import in_thread, remove_tree, scaffold
from arbor.lab.checkouts.selftest import check_seal
from arbor.lab.lab import Lab
from arbor.lab.repo.digests import data_names, digests
from arbor.lab.temporary_home import temporary_home
from arbor.measure import preparation
from arbor.measure.accounts import Account, AccountMeter, EvaluationCosts
from arbor.measure.baseline import Baseline
from arbor.measure.first_runs import LEAN
from arbor.measure.measurer import Measurer
from arbor.measure.rehearsal import Rehearsal
from arbor.measure.runs import MemoryRuns
from arbor.tree import Code, RunFiles, Usage


class Testbed:
    """The parts that `judge`, `ship`, `verify`, `check` and the audit measure with."""

    __test__ = False  # it is no test class, whatever pytest makes of its name

    def __init__(self, lab: Lab, name: str, baseline_code: Code) -> None:
        config = self.config = lab.config
        self.project = lab.project
        self.seal = lab.seal
        self.worktrees = lab.worktrees
        self.commits = lab.commits
        self.baseline_code = baseline_code
        self._name = name

        self.usage = Usage()
        account = Account("study", config.budget, lambda: self.usage)
        self.meter = AccountMeter([account], self._charge)
        self.runs = MemoryRuns(config, lab.run_files, baseline_code, LEAN, lab.seal.sandbox.sealed)
        costs = EvaluationCosts(config.task, self.runs.baseline, account, self._charge)
        self.measurer = Measurer(config, lab.evaluator, self.runs, costs)
        self.baseline = Baseline(config, lab.project, lab.seal, self.measurer)
        self._rehearsal = Rehearsal(
            config,
            lab.project,
            lab.seal,
            lab.worktrees,
            lab.commits,
            lab.experiments,
            self.measurer,
        )

    def _charge(self, model: str, usage: Usage) -> None:
        self.usage += usage

    async def rehearse_study(self) -> None:
        """Do all that a study does with its baseline before the first experiment."""
        await self.baseline.measure_for_gate()
        self.baseline.check_settings()
        run = self.runs.baseline.runs("dev")[0]
        commit = self.commits.with_result(self.baseline_code, run, "Measure the baseline")
        await self._rehearsal.run(self._name, commit, run)

    def code_of(self, tree: str) -> Code:
        """Return a commit, or a tree of files, as code that can be measured.

        It gets the user's own artifacts, unless it has any.
        """
        git = self.project.git
        commit = git.commit_tree(f"{tree}^{{tree}}", [self.project.base], "")
        own_pointer = git.resolve(f"{commit}:{scaffold.ARTIFACTS}")
        users_pointer = git.resolve(f"{self.baseline_code.commit}:{scaffold.ARTIFACTS}")
        blobs = dict.fromkeys(self.project.policy.results)
        blobs[scaffold.ARTIFACTS] = own_pointer or users_pointer
        return git.commit_on(commit, blobs, "To be measured")

    def data_digests(self) -> dict[str, str]:
        names = data_names(self.project.inputs, self.seal.boundaries.writable)
        return digests(self.project.repo, names)


@asynccontextmanager
async def open_testbed(
    settings: Settings, keep_runs_in: Path | None = None, reuses_stages: bool = True
) -> AsyncIterator[Testbed]:
    """Lend a testbed whose baseline has a score on dev.

    Runs that are kept in a folder are found again by the next testbed that is given it.
    Without `reuses_stages`, it takes nothing that earlier studies' stages have made.
    """
    if settings.config.task.eval.manual:
        raise UsageError(
            "A person measures this task, so there is no evaluator to run. Start with `arbor run`."
        )
    settings, base = preparation.locate(settings)
    with ExitStack() as stack:
        home, id = stack.enter_context(temporary_home(settings.repo))
        await preparation.prepare_inputs(settings, home)
        run_files = RunFiles(keep_runs_in or home / "evals")
        lab = Lab(settings.config, settings.repo, base, settings.private_files, home, id, run_files)
        stack.callback(remove_tree, lab.work.path)
        stack.enter_context(closing(lab))
        if not reuses_stages:
            lab.project.stage_results = lab.work.stages / "results"
        preparation.check_outputs(lab.project)
        preparation.check_held_out_exists(lab.project)
        await in_thread(check_seal, lab.project, lab.seal, home, lab.work.path)

        testbed = Testbed(lab, home.name, await lab.commits.baseline(lab.seal.secrets))
        lab.project.inputs.share(LEAN)
        await testbed.baseline.measure_on_dev(say=lambda notice: None)
        yield testbed
