"""The files of one commit, in which an evaluation's steps run, each in a sandbox of its own."""

import asyncio
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from posixpath import basename

from arbor.lab import untrusted
from arbor.lab.checkouts import furnishing
from arbor.lab.checkouts.checkouts import Checkouts
from arbor.lab.checkouts.input_copies import InputCopies
from arbor.lab.compute.watchdog import Exhausted
from arbor.lab.evaluation.checkpoints import Checkpoints
from arbor.lab.evaluation.open_watcher import OpenWatcher
from arbor.lab.repo.held_out_files import named_outside
from arbor.lab.repo.paths import folders_of, is_within, without_slashes
from arbor.lab.repo.policy import NEVER_DATA
from arbor.lab.repo.project import Project
from arbor.lab.repo.reads import Reads, places_in
from arbor.lab.sandbox.command import SealedCommand
from arbor.lab.sandbox.protocol import SHARED_CHECKPOINTS, Access
from arbor.lab.sandbox.seal import Seal
from arbor.secrets import Secrets
from arbor.tree import Split

Marks = dict[str, tuple[int, int]]  # for each file, its inode and one of its times


class StepFailed(Exception):
    """The evaluation gives no score, and the message says why."""


class Checkout:
    """It is filled in the study's process, and then pickled for the job's."""

    def __init__(
        self,
        project: Project,
        seal: Seal,
        input_copies: InputCopies | None,
        root: Path,
        is_baseline: bool,
    ) -> None:
        self.root = root
        self._tmp = root.with_suffix(".tmp")
        self._aside = root.with_suffix(".hidden")  # hidden files, until a step may see them
        self._git_folder = root.with_suffix(".git")

        self._inputs = project.inputs
        self._policy = project.policy
        self._protection = project.protection
        self._boundaries = seal.boundaries
        self._sandbox = seal.sandbox
        self._path_variables = seal.path_variables(root)
        self._input_copies = input_copies
        self._is_baseline = is_baseline
        self._scorer_has_own_caches = bool(project.task.eval.produce or project.task.eval.train)

        # DVCLive and its like rewrite these as they run, so they are written afresh for each step.
        self.fresh_files: dict[str, bytes] = {}
        self._protected_values = self._protection.key_values(lambda _: None)
        self.has_run = False  # or it has been given what a step wrote
        self.checkpoints: Checkpoints | None = None
        # The last step went on from a checkpoint, so its result rests on more than it has read.
        self.has_resumed = False

        # What the steps have opened, if they are watched and no open has gone unseen.
        self.reads: Reads | None = None
        self._named_outside = named_outside(project, seal.boundaries.writable)

    def fill(self, checkouts: Checkouts, commit: str, split: Split) -> None:
        """Check the commit out, with its hidden files put aside."""
        index = checkouts.for_evaluation(commit, self.root, split)
        checkouts.make_git_folder(commit, index, self._git_folder)
        self._tmp.mkdir()
        self._aside.mkdir()
        for name in self._policy.tracked_but_masked():
            if untrusted.status(self.root, name):
                (self.root / name).rename(untrusted.make_way(self._aside, name))

        furnishing.add_private_inputs(self._inputs, self.root)
        if self._input_copies:
            scorers_inputs = self._inputs.placement(split, scoring=True).data
            self._input_copies.refresh(scorers_inputs | self._inputs.placement().data)
        for name in self._protection.dvc_files:
            content = untrusted.read(self.root, name)
            if content is not None:
                self.fresh_files[name] = content
        self._protected_values = self._protection.key_values(partial(untrusted.read, self.root))

    def entries(self) -> Iterator[tuple[str, int]]:
        """Yield each file and folder with its mode, except the shared inputs."""
        shared = self._inputs.placement("test", scoring=True).all | self._inputs.placement().all
        return untrusted.walk(self.root, (shared | {".git"}).__contains__)

    def furnished(self) -> set[str]:
        """Return what Arbor itself may put into the checkout between the steps."""
        names = [
            *self.fresh_files,
            *self._policy.tracked_but_masked(),
            *self._inputs.placement("test", scoring=True).all,
        ]
        return {*names, *folders_of(names)}

    def marks(self, time: str = "st_ctime_ns") -> Marks:
        """Return, for each file, what changes when it is written."""
        marks = {}
        for name, mode in self.entries():
            if not stat.S_ISDIR(mode):
                status = os.lstat(f"{self.root}/{name}")
                marks[name] = (status.st_ino, getattr(status, time))
        return marks

    def run(
        self,
        step: str,
        argv: list[str],
        log: Path,
        split: Split,
        sees: Split,
        scoring: bool = False,
    ) -> None:
        """Run one step, which may read the files of the split `sees`. Raise `StepFailed`.

        On a held-out `split`, whatever it writes outside the checkout is lost.
        """
        has_own_caches = scoring and self._scorer_has_own_caches
        layers = self.root.with_suffix(".scoring" if has_own_caches else ".layers")
        access = self._boundaries.for_evaluation(self.root, self._tmp, layers, sees, scoring)
        access = replace(access, keeps_writes=split == "dev", is_baseline=self._is_baseline)
        access = replace(access, checkpoints=self._checkpoints_of(step, log))
        self._furnish(access, sees, scoring)
        if scoring:
            self._remove_planted_files(sees)

        before = self._unchangeable(access)
        try:
            exit_code = self._start(access, argv, log, sees, scoring)
        except Exhausted as reason:
            raise StepFailed(f"{step} was stopped: {reason}") from None
        self.has_run = True
        if exit_code == 1:  # Arbor's own script ends so for any cause, which its log names
            raise StepFailed(f"in {step}")
        if exit_code:
            raise StepFailed(f"{step} exited with code {exit_code}")

        after = self._unchangeable(access)
        changed = [name for name in [*before, *after] if before.get(name) != after.get(name)]
        values = self._protection.key_values(partial(untrusted.read, self.root))
        changed += [key for key in values if values[key] != self._protected_values[key]]
        if changed:
            raise StepFailed(f"{step} changed {changed[0]}, which is protected or shared")

    def _checkpoints_of(self, step: str, log: Path) -> Path | None:
        if not self.checkpoints:
            return None
        folder = self.checkpoints.start_step(f"{step} in {self.root.name}")
        self.has_resumed = any(folder.iterdir())
        if self.has_resumed:
            with log.open("a", encoding="utf-8") as file:
                file.write(f"arbor: {step} gets the checkpoints of an earlier try\n")
        return folder

    def _start(
        self, access: Access, argv: list[str], log: Path, sees: Split, scoring: bool
    ) -> int | None:
        command = SealedCommand(self._sandbox, access, argv, self.root.with_suffix(".sh"))
        env = dict(os.environ) | self._path_variables
        env.pop("ARBOR_REDACT", None)
        if access.checkpoints:
            seen_at = SHARED_CHECKPOINTS if self._sandbox.mounts else access.checkpoints
            env["ARBOR_CHECKPOINTS"] = str(seen_at)
        if self._input_copies:
            self._input_copies.divert_links(self.root)
        with self._noting_reads(command.confirmation, sees, scoring):
            exit_code = asyncio.run(command.run(env, log, Secrets.inherited()))
        if self._input_copies:
            self._input_copies.restore_links(self.root)
        return exit_code

    @contextmanager
    def _noting_reads(self, start: Path, sees: Split, scoring: bool) -> Iterator[None]:
        if self.reads is None:
            yield
            return
        watcher = OpenWatcher()
        with watcher.watching(self._places_to_watch(sees, scoring), start):
            yield
        self.reads.add(watcher.opened, sees, scoring)
        if not watcher.is_complete:
            self.reads = None

    def _places_to_watch(self, sees: Split, scoring: bool) -> Iterator[tuple[str, Path]]:
        """Yield the checkout's folders, and the user's files that the step gets from elsewhere."""
        yield "", self.root
        for name, mode in untrusted.walk(self.root, lambda name: basename(name) in NEVER_DATA):
            if stat.S_ISDIR(mode):
                yield name, self.root / name

        policy = self._policy
        source = self._input_copies.folder if self._input_copies else policy.repo
        skipped = without_slashes(policy.environments)
        links = [name for name in policy.links if _leads_elsewhere(policy.repo, name)]
        for name in [*self._inputs.placement(sees, scoring).data, *links, *self._named_outside]:
            top = source if os.path.lexists(source / name) else policy.repo
            yield from places_in(name, top / name, skipped)

    def _unchangeable(self, access: Access) -> dict[str, object]:
        """Return a mark for each file that a step may not change."""
        if self._input_copies:
            return self._input_copies.marks(access.inputs)
        marks: dict[str, object] = {}
        for name in [*self._protection.protected_files, *access.inputs]:
            status = untrusted.status(self.root, name)
            if status is None:
                marks[name] = None
            elif stat.S_ISDIR(status.st_mode):  # its change time moves with its entries
                marks[name] = status.st_ino
            else:  # no command can set a change time back
                marks[name] = (status.st_ino, status.st_ctime_ns)
        return marks

    def _furnish(self, access: Access, sees: Split, scoring: bool) -> None:
        """Put in what the step may see: DVC's files, hidden files, the inputs and git."""
        for name, content in self.fresh_files.items():
            untrusted.write(self.root, name, content)
            if name.endswith(".dvc/config"):
                untrusted.make_way(self.root, f"{name}.local")
        for name in self._policy.tracked_but_masked():
            may_see = not self._policy.is_masked(name, sees, scoring)
            if may_see and untrusted.status(self._aside, name):
                (self._aside / name).rename(untrusted.make_way(self.root, name))

        placement = self._inputs.placement(sees, scoring)
        furnishing.share_inputs(placement, access.repo, self.root, self._input_copies)
        seen_at = access.repo if self._sandbox.mounts else self.root
        furnishing.add_git(self._git_folder, self._tmp, seen_at)
        furnishing.point_to_git(access, self._sandbox.mounts)

    def _remove_planted_files(self, split: Split) -> None:
        """Remove what could mislead the scorer, which may read more than the steps before it."""
        policy = self._policy
        closed = set(self._protection.read_only())
        if self._inputs.sharing.settled:
            closed.update(self._inputs.shared)
        for name, mode in self.entries():
            is_link = stat.S_ISLNK(mode)
            if name in policy.tracked and name not in policy.links and not is_link:
                continue
            is_new = self.has_run and name not in policy.tracked and not stat.S_ISDIR(mode)
            is_planted = is_new and (self._protection.shadows(name) or is_within(name, closed))
            is_misleading = is_link and not self._is_safe_link(name, split)
            if is_planted or is_misleading or name.endswith("__pycache__"):
                untrusted.remove_tree(self.root / name)

    def _is_safe_link(self, name: str, split: Split) -> bool:
        """Return whether a link is the user's own, or leads to what the candidate may read."""
        policy = self._policy
        link = self.root / name
        try:
            if name in policy.links and link.readlink() == (policy.repo / name).readlink():
                return True
            return self._candidate_may_read(link.resolve(), split)
        except (OSError, RuntimeError):
            return False

    def _candidate_may_read(self, target: Path, split: Split) -> bool:
        """Return whether a real path exists, and is neither in nor around anything hidden."""
        policy = self._policy
        if self._input_copies and target.is_relative_to(self._input_copies.folder):
            target = policy.repo / target.relative_to(self._input_copies.folder)
        in_users_checkout = target
        if target.is_relative_to(self.root):
            name = target.relative_to(self.root).as_posix()
            if policy.is_masked(name, split):
                return False
            in_users_checkout = policy.repo / name
            if is_within(name, self._inputs.shared):
                target = in_users_checkout.resolve()

        hidden_paths = [policy.repo / name for name in policy.masked(split)]
        for hidden in [*policy.masked_real_paths(split), *hidden_paths]:
            for path in (target, in_users_checkout):
                if hidden.is_relative_to(path) or path.is_relative_to(hidden):
                    return False
        return target.exists()


def _leads_elsewhere(repo: Path, link: str) -> bool:
    """Return whether a committed link leads neither into the repository nor above it."""
    target = Path(os.path.realpath(repo / link))
    return not target.is_relative_to(repo) and not repo.is_relative_to(target)
