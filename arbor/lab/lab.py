"""All that one study has on this machine: its repository, rules, sandbox, processes and scratch space."""

import errno
import os
import shutil
import tempfile
from contextlib import ExitStack, closing
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from arbor.config import Config
from arbor.errors import LabError
from arbor.lab.checkouts import untrusted
from arbor.lab.checkouts.history import History
from arbor.lab.checkouts.input_copies import InputCopies
from arbor.lab.checkouts.spares import Spares
from arbor.lab.compute import jobs
from arbor.lab.compute.gpus import Gpus, visible_gpus
from arbor.lab.compute.local import LocalCompute
from arbor.lab.compute.slots import Slots
from arbor.lab.compute.slurm import SlurmCompute
from arbor.lab.dvc import scaffold
from arbor.lab.dvc.pipeline import lock_of, read_pipeline
from arbor.lab.repo.digests import data_names, digests
from arbor.lab.repo.fingerprint import fingerprint
from arbor.lab.repo.git import Git
from arbor.lab.repo.inputs import Inputs
from arbor.lab.repo.paths import is_within
from arbor.lab.repo.policy import Policy
from arbor.lab.repo.protection import Protection
from arbor.lab.repo.python import Python
from arbor.lab.sandbox.boundaries import Boundaries
from arbor.lab.sandbox.choice import choose_sandbox
from arbor.lab.sandbox.environment import (
    confined_environment,
    keeping_library_paths,
    trusted_environment,
)
from arbor.lab.sandbox.protocol import SHARED_HISTORY
from arbor.secrets import Secrets
from arbor.tree import SESSIONS, Session, Split

if TYPE_CHECKING:
    from arbor.lab.dvc.experiments import Experiments

DVC_TIMEOUT = 3600  # for DVC's own work, which may copy large artifacts


def work_dir(config: Config, repo: Path, session: Session, study_id: str) -> Path:
    if not config.git.workspace_dir:
        return session.path / "work"
    return (
        repo / Path(config.git.workspace_dir).expanduser() / f"{session.name}-{study_id[:8]}"
    ).resolve()


def repository_lock(repo: Path, purpose: str) -> FileLock:
    """For what studies of one repository must not do at once."""
    return FileLock(repo / SESSIONS / f".{purpose}.lock")


class Lab:
    def __init__(
        self, config: Config, session: Session, study_id: str, base: str, private_files: list[str]
    ) -> None:
        repo = session.repo
        self.config, self.repo, self.session, self.base = config, repo, session, base
        self.git = Git(repo)
        self.git_dir = (repo / self.git("rev-parse", "--git-common-dir")).resolve()
        self.work = work_dir(config, repo, session, study_id)
        self.toolbox = session.path / "toolbox"  # what executors leave for each other
        self.pipeline = read_pipeline(repo, base, config.task)
        self.sandbox = choose_sandbox(config)
        inside = [name for name in private_files if not Path(name).is_absolute()]
        self.policy = Policy(self.git, base, config, self.pipeline, inside)
        self.inputs = Inputs(self.git, config, self.policy, self.pipeline, self.sandbox.mounts)
        self.python = Python.find(
            repo, config.task.folder, trusted_environment(config), self.policy.environments
        )
        self.protection = Protection(
            config, self.policy, self.pipeline, self.python, partial(self.git.content, base)
        )
        private = [self.git_dir, *self._other_checkouts(), *self.pipeline.stores, self.work.parent]
        private += [session.path, *(repo / name for name in private_files)]
        self.redact = Secrets.of(config, repo)
        self.env = confined_environment(config, self.redact, study_id)
        read_only = self.protection.read_only()
        self.boundaries = Boundaries(
            config, self.env, self.inputs, self.python, read_only, private, self.work
        )
        self.input_copies = None
        if not self.sandbox.sealed:
            self.input_copies = InputCopies(
                self.policy, self.boundaries.writable, self.work / "inputs"
            )
            self.env |= keeping_library_paths(self.env, session.path)
        self.replaced = scaffold.ignoring_data(
            self.git, base, self.pipeline
        )  # in every checkout, and in no commit
        unlike_base = dict.fromkeys(self.policy.tracked_but_masked()) | self.replaced
        self.history = History(self.git, self.git_dir, base, unlike_base, self.boundaries.history)
        self.cluster = SlurmCompute(config, study_id) if config.compute.kind == "slurm" else None
        self.slots = (
            Slots(config.coordinator.parallel, Gpus())
            if self.cluster
            else Slots(config.coordinator.parallel, visible_gpus(), config.compute.gpus_per_slot)
        )
        self._study_id = study_id
        self._processes = ExitStack()
        # NFS may tell of a file's change only a minute later.
        self.spares = self._processes.enter_context(
            closing(Spares(self.git, self.work / "spares", not self.cluster))
        )

    @property
    def reports(self) -> list[str]:
        """What a dev run writes for git. A node's commit has its own, and its code has the user's."""
        pipeline, written = self.pipeline, self.inputs.sharing.written
        rewritten = [
            it
            for it in pipeline.reports
            if is_within(it, written) or any(is_within(w, [it]) for w in written)
        ]
        locks = [
            lock_of(stage)[0]
            for own in pipeline.stages.values()
            for stage in [*own.upstream, own.name]
        ]
        others = (
            [] if self.config.task.answers else [*pipeline.uncached, *rewritten]
        )  # a plot may hold the answers
        return list(
            dict.fromkeys([*self.policy.results, scaffold.LOCK, scaffold.KEPT, *locks, *others])
        )

    def check_out(
        self, kind: str, commit: str, root: Path, split: Split = "dev", scoring: bool = False
    ) -> Path:
        """With the files that such a command may read, by default an agent's. Returns git's index of them."""
        masked = set(self.policy.tracked_but_masked(split, scoring))
        index = self.spares.check_out(
            kind, commit, root, masked, unread=scoring and bool(self.pipeline.stages)
        )
        for name, content in self.replaced.items():
            untrusted.write(root, name, content)
        return index

    def stand_in_for_git(self, commit: str, index: Path, target: Path) -> None:
        self.history.make(
            commit, index, target, SHARED_HISTORY if self.sandbox.mounts else self.history.folder
        )

    @cached_property
    def experiments(self) -> "Experiments":
        from arbor.lab.dvc.experiments import Experiments  # it is built on this class

        return Experiments(self)

    @cached_property
    def local(self) -> LocalCompute:
        return self._processes.enter_context(closing(LocalCompute(self._study_id)))

    @cached_property
    def compute(self) -> jobs.Compute:
        """Where evaluations run."""
        return self.cluster or self.local

    def _other_checkouts(self) -> list[Path]:
        """They hold the hidden files too."""
        listing = self.git("worktree", "list", "--porcelain").splitlines()
        paths = [
            Path(line.removeprefix("worktree ")) for line in listing if line.startswith("worktree ")
        ]
        return [path for path in paths if not path.is_relative_to(self.work)]

    def paths_for(self, checkout: Path) -> dict[str, str]:
        """Without mounts, an editable install would import the user's checkout."""
        if self.sandbox.mounts:
            return {}

        def moved(entry: str) -> str:
            inside = Path(entry).is_relative_to(self.repo) and not Path(entry).is_relative_to(
                self.work
            )
            name = Path(entry).relative_to(self.repo).as_posix() if inside else ""
            return (
                str(checkout / name)
                if name and not is_within(name, self.policy.environments)
                else entry
            )

        roots = [
            *(str(checkout / root) for root in self.python.roots),
            *self.env.get("PYTHONPATH", "").split(os.pathsep),
        ]
        lists = {"PYTHONPATH": filter(None, roots), "PATH": self.env["PATH"].split(os.pathsep)}
        paths = {
            name: os.pathsep.join(dict.fromkeys(map(moved, entries)))
            for name, entries in lists.items()
        }
        if (
            self.python.managed
        ):  # Poetry ignores $VIRTUAL_ENV while conda's base environment is active
            paths |= {"VIRTUAL_ENV": str(self.python.managed), "CONDA_DEFAULT_ENV": ""}
        return paths | {"GIT_CEILING_DIRECTORIES": str(self.work)}

    def fingerprint(self) -> dict[str, object]:
        marks = fingerprint(
            self.inputs, self.python, self.boundaries.writable, self.pipeline.external
        )
        if self.sandbox.sealed:  # what a command can reach may change its score
            marks["the sandbox's settings"] = (
                sorted(map(str, self.boundaries.opened)),
                self.config.sandbox.ports,
            )
        return marks

    def data_digests(self) -> dict[str, str]:
        return digests(self.repo, data_names(self.inputs, self.boundaries.writable))

    def forget_trainings(self, but_of: set[str]) -> None:
        """Only those nodes can be measured again."""
        for folder in (
            folder for folder in self.work.glob("trained/*") if folder.name not in but_of
        ):
            untrusted.remove_tree(folder)

    def scratch(self) -> "tempfile.TemporaryDirectory[str]":
        (folder := self.work / "scratch").mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True)

    @cached_property
    def _site_cache(self) -> str:
        return self._processes.enter_context(tempfile.TemporaryDirectory(prefix="arbor-dvc-"))

    async def dvc(
        self, operation: str, cwd: Path, keeps_site_cache: bool = False, **arguments: Any
    ) -> Any:
        """One short DVC operation, on this machine."""
        with self.scratch() as folder:
            env = self.env | ({jobs.SITE_CACHE: self._site_cache} if keeps_site_cache else {})
            job = jobs.Job(operation, arguments, str(cwd), folder, env, DVC_TIMEOUT)
            outcome = await jobs.wait(self.local, self.local.submit(job), job)
        if outcome.ending != "ok":
            self.check_disk()
            raise LabError(f"DVC could not {operation}: {outcome.error}")
        return outcome.value

    def check_disk(self) -> None:
        """After a failure: on a full disk, it is nobody's result."""
        if shutil.disk_usage(self.work).free < 1024 * 1024:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.work))

    def close(self) -> None:
        self._processes.close()
