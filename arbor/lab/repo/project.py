"""What Arbor knows of the user's repository, at the commit that a task is measured from."""

from functools import partial
from pathlib import Path

from arbor.config import Config
from arbor.lab.repo import scaffold
from arbor.lab.repo.git import Git
from arbor.lab.repo.inputs import Inputs
from arbor.lab.repo.paths import CODE, is_within
from arbor.lab.repo.pipeline import lock_of, read_pipeline
from arbor.lab.repo.policy import Policy
from arbor.lab.repo.protection import Protection
from arbor.lab.repo.python import Python
from arbor.tree import Protected

# In git's folder, where all studies find them, and where no commit can plant one.
STAGE_RESULTS = "arbor-stages"


class Project:
    """The repository's files, sorted by what a task may do with them. It changes nothing."""

    def __init__(
        self,
        config: Config,
        repo: Path,
        base: str,
        private_files: list[str],
        env: dict[str, str],
        mounts: bool,
        protected: Protected | None = None,
    ) -> None:
        """`private_files` name held-out commands, and `env` holds the user's variables.

        `mounts` says that the sandbox can mount. `protected` is a stored study's guess.
        """
        self.task = config.task
        self.repo = repo
        self.base = base
        self.git = Git(repo)
        self.git_dir = (repo / self.git("rev-parse", "--git-common-dir")).resolve()
        self.private_files = private_files
        self.stage_results = self.git_dir / STAGE_RESULTS

        self.pipeline = read_pipeline(repo, base, self.task)
        private_in_repo = [name for name in private_files if not Path(name).is_absolute()]
        self.policy = Policy(self.git, base, config, self.pipeline, private_in_repo)
        self.inputs = Inputs(self.git, config, self.policy, self.pipeline, mounts)
        self.python = Python.find(repo, self.task.folder, env, self.policy.environments)
        read = partial(self.git.content, base)
        self.protection = Protection(
            config, self.policy, self.pipeline, self.python, read, protected
        )
        # These have other content in every checkout than in any commit.
        self.replaced_files = scaffold.dvcignore_for_commands(self.git, base, self.pipeline)

    @property
    def reports(self) -> list[str]:
        """Return the files that a dev run writes for git.

        A node's commit has its own version of each, and its code has the user's.
        """
        reports = [*self.policy.results, scaffold.LOCK, scaffold.KEPT]
        for scorer in self.pipeline.stages.values():
            for stage in [*scorer.upstream, scorer.name]:
                lock_file, _ = lock_of(stage)
                reports.append(lock_file)
        if not self.task.answers:  # a plot may hold the answers
            reports += self.pipeline.uncached
            reports += [path for path in self.pipeline.reports if self._is_rewritten(path)]
        return list(dict.fromkeys(reports))

    @property
    def protected(self) -> list[str]:
        """Return the patterns of what may not be changed, as agents are told them."""
        pipeline_file = ["dvc.yaml"] if "dvc.yaml" in self.policy.tracked else []
        return [*self.protection.patterns, *pipeline_file]

    def is_committed_by_product(self, path: str) -> bool:
        """Return whether runs write this committed file, so that a change to it is no edit."""
        protection = self.protection
        is_work = path in CODE or path in protection.settings or protection.is_named_editable(path)
        return path in self.inputs.by_products and not is_work

    def _is_rewritten(self, report: str) -> bool:
        written = self.inputs.sharing.written
        return is_within(report, written) or any(is_within(path, [report]) for path in written)

    def worktrees(self) -> list[Path]:
        """Return each of the repository's checkouts, the user's own included."""
        lines = self.git("worktree", "list", "--porcelain").splitlines()
        prefix = "worktree "
        return [Path(line.removeprefix(prefix)) for line in lines if line.startswith(prefix)]
