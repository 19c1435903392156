"""Builds the parts that measure and edit a project, and joins them up.

Only the code that starts a study or a testbed holds a `Lab`. All else gets the parts that it needs.
"""

from contextlib import ExitStack, closing
from pathlib import Path

from arbor.config import Config
from arbor.lab.checkouts.checkouts import Checkouts
from arbor.lab.checkouts.worktree import Worktrees
from arbor.lab.compute.machines import Machines
from arbor.lab.dvc.artifacts import Artifacts
from arbor.lab.dvc.commits import Commits
from arbor.lab.dvc.experiments import DvcExperiments
from arbor.lab.dvc.runner import DvcRunner
from arbor.lab.dvc.store import ExperimentStore
from arbor.lab.evaluation.evaluator import Evaluator
from arbor.lab.evaluation.local import LocalEvaluator
from arbor.lab.ray.commands import RayCommands
from arbor.lab.ray.dispatch import Dispatcher
from arbor.lab.ray.evaluator import RayEvaluator
from arbor.lab.repo import trial_data
from arbor.lab.repo.project import Project
from arbor.lab.sandbox.choice import choose_sandbox
from arbor.lab.sandbox.environment import trusted_environment
from arbor.lab.sandbox.seal import Seal
from arbor.lab.work_folder import WorkFolder
from arbor.tree import Protected, RunFiles


class Lab:
    """The parts that work on one project, and the processes and checkouts that they hold."""

    def __init__(
        self,
        config: Config,
        repo: Path,
        base: str,
        private_files: list[str],
        home: Path,
        study_id: str,
        run_files: RunFiles,
        protected: Protected | None = None,
    ) -> None:
        """`home` gets the logs and the work folder. `study_id` marks each of its processes.

        `protected` is what a stored study has guessed.
        """
        trial_data.settle(repo / config.task.folder)
        self.config = config
        self.run_files = run_files
        self.work = WorkFolder.of(config, repo, home, study_id)
        sandbox = choose_sandbox(config)
        env = trusted_environment(config)
        self.project = Project(config, repo, base, private_files, env, sandbox.mounts, protected)
        self.seal = Seal(config, self.project, sandbox, study_id, home, self.work.path)

        self._resources = ExitStack()
        self.machines = self._make_machines(study_id)
        self._ray: Dispatcher | None = None
        if self.machines.ray:
            self._ray = Dispatcher(config, self.project, self.seal, self.machines.ray, self.work)
            self._resources.callback(self._ray.close, home)
        # NFS may tell of a file's change only a minute later.
        reuse = not self.machines.sharing_files
        self.checkouts = Checkouts(self.project, self.seal, self.work.path, reuse)
        self.dvc = DvcRunner(self.machines, self.work, self.seal.env)
        for part in (self.checkouts, self.dvc, self.machines):
            self._resources.enter_context(closing(part))

        self.artifacts = Artifacts(self.project, self.dvc, self.work)
        self.commits = Commits(self.project, self.artifacts, run_files, self.work)
        self.worktrees = Worktrees(
            config,
            self.project,
            self.seal,
            self.checkouts,
            self.machines,
            self.artifacts,
            self.work,
            home,
            RayCommands(self.project, self._ray) if self._ray else None,
        )
        self.evaluator = self._make_evaluator()
        self.experiments = self._make_experiments()

    def _make_machines(self, study_id: str) -> Machines:
        return Machines(self.config, study_id)

    def _make_evaluator(self) -> Evaluator:
        local = LocalEvaluator(
            self.config,
            self.project,
            self.seal,
            self.checkouts,
            self.machines,
            self.artifacts,
            self.work,
            self.run_files,
        )
        if self._ray and not self.config.task.eval.manual:
            return RayEvaluator(local, self._ray)
        return local

    def _make_experiments(self) -> ExperimentStore:
        project = self.project
        clone = self.work.path / "trunk"
        return DvcExperiments(project.git, project.git_dir, project.base, self.dvc, clone)

    def close(self) -> None:
        """End its processes, and remove its idle checkouts."""
        self._resources.close()
