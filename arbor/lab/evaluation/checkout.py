"""The files of one commit, in which the steps of an evaluation run one after another, each in a sandbox of its own."""

import asyncio
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from arbor.lab.checkouts import furnishing, untrusted
from arbor.lab.compute.processes import run_logged
from arbor.lab.compute.watchdog import Exhausted, Watchdog
from arbor.lab.lab import Lab
from arbor.lab.repo.paths import folders_of, is_within
from arbor.lab.sandbox.protocol import Access
from arbor.secrets import Secrets
from arbor.tree import Split


class StepFailed(Exception):
    """The evaluation gives no score, and the message says why."""


class Checkout:
    """It is made in the study's process, and then sent to the job's."""

    def __init__(self, lab: Lab, commit: str, root: Path, split: Split, is_baseline: bool) -> None:
        """Its hidden files are put aside, until a step may see them."""
        self.root, self._inputs, self._policy, self._protection = (
            root,
            lab.inputs,
            lab.policy,
            lab.protection,
        )
        self._boundaries, self._sandbox, self._paths = (
            lab.boundaries,
            lab.sandbox,
            lab.paths_for(root),
        )
        self._copies, self._is_baseline = lab.input_copies, is_baseline
        self._tmp, self._aside, self._git = (
            root.with_suffix(suffix) for suffix in (".tmp", ".hidden", ".git")
        )
        self._shares_layers = not (lab.config.task.eval.produce or lab.config.task.eval.train)
        index = lab.check_out(
            f"{root.name} for {'dev' if split == 'dev' else 'test'}", commit, root, split, True
        )
        lab.stand_in_for_git(commit, index, self._git)
        self._tmp.mkdir()
        self._aside.mkdir()
        for name in self._policy.tracked_but_masked():
            if untrusted.status(root, name):
                (root / name).rename(untrusted.make_way(self._aside, name))
        furnishing.add_own_inputs(lab.inputs, root)
        if self._copies:
            self._copies.refresh(
                lab.inputs.placement(split, scoring=True).data | lab.inputs.placement().data
            )
        # DVCLive and its like rewrite these as they run, so they are written afresh for each step.
        own = self._protection.dvcs_files
        self.fresh_files = {
            name: content for name in own if (content := untrusted.read(root, name)) is not None
        }
        self._keys = self._protection.key_values(partial(untrusted.read, root))
        self._has_run = False

    def entries(self) -> Iterator[tuple[str, int]]:
        """Each one with its type, but for the shared inputs."""
        shared = (
            self._inputs.placement("test", scoring=True).all
            | self._inputs.placement().all
            | {".git"}
        )
        return untrusted.walk(self.root, shared.__contains__)

    def furnished(self) -> set[str]:
        """What Arbor itself may put there between the steps."""
        names = [
            *self.fresh_files,
            *self._policy.tracked_but_masked(),
            *self._inputs.placement("test", True).all,
        ]
        return {*names, *folders_of(names)}

    def marks(self, time: str = "st_ctime_ns") -> dict[str, tuple[int, int]]:
        """For each file, what changes when it is written."""
        files = {
            name: os.lstat(f"{self.root}/{name}")
            for name, mode in self.entries()
            if not stat.S_ISDIR(mode)
        }
        return {name: (found.st_ino, getattr(found, time)) for name, found in files.items()}

    def run(
        self, step: str, command: str, log: Path, split: Split, sees: Split, scoring: bool = False
    ) -> None:
        """`sees` is the split whose files it may read. On a held-out `split`, whatever else it writes is lost."""
        layers = self.root.with_suffix(
            ".scoring" if scoring and not self._shares_layers else ".layers"
        )
        access = self._boundaries.for_evaluation(self.root, self._tmp, layers, sees, scoring)
        access = replace(access, keeps_writes=split == "dev", is_baseline=self._is_baseline)
        self._furnish(access, sees, scoring)
        if scoring:
            self._disarm(sees)
        before = self._unchangeable(access)
        try:
            code = self._start(access, command, log)
        except Exhausted as reason:
            raise StepFailed(f"{step} was stopped: {reason}") from None
        self._has_run = True
        if code:
            raise StepFailed(f"{step} exited with code {code}")
        after = self._unchangeable(access)
        changed = [name for name in [*before, *after] if before.get(name) != after.get(name)]
        now = self._protection.key_values(partial(untrusted.read, self.root))
        if changed := changed + [key for key in now if now[key] != self._keys[key]]:
            raise StepFailed(f"{step} changed {changed[0]}, which is protected or shared")

    def _start(self, access: Access, command: str, log: Path) -> int | None:
        script = self.root.with_suffix(".sh")
        script.write_text(self._sandbox.wrap(access, command), errors="surrogateescape")
        if self._copies:
            self._copies.divert_links(self.root)
        running = run_logged(
            ["/bin/sh", str(script)],
            cwd=script.parent,
            env={name: value for name, value in os.environ.items() if name != "ARBOR_REDACT"}
            | self._paths,
            log=log,
            redact=Secrets.inherited(),
            contained=self._sandbox.sealed,
            watchdog=Watchdog(script.parent, access.writable),
        )
        code = asyncio.run(running)
        if self._copies:
            self._copies.restore_links(self.root)
        return code

    def _unchangeable(self, access: Access) -> dict[str, object]:
        """Return a mark for each file that a step may not change."""
        if self._copies:
            return self._copies.marks(access.inputs)
        # No command can set a file's ctime back. A folder's changes with its entries, and says nothing.
        names = [*self._protection.guarded, *access.inputs]
        found = {name: untrusted.status(self.root, name) for name in names}
        return {
            name: it and (it.st_ino, stat.S_ISDIR(it.st_mode) or it.st_ctime_ns)
            for name, it in found.items()
        }

    def _furnish(self, access: Access, sees: Split, scoring: bool) -> None:
        for name, content in self.fresh_files.items():
            untrusted.write(self.root, name, content)
            if name.endswith(".dvc/config"):
                untrusted.make_way(self.root, f"{name}.local")
        for name in self._policy.tracked_but_masked():
            if not self._policy.is_masked(name, sees, scoring) and untrusted.status(
                self._aside, name
            ):
                (self._aside / name).rename(untrusted.make_way(self.root, name))
        furnishing.share_inputs(
            self._inputs.placement(sees, scoring), access.repo, self.root, self._copies
        )
        furnishing.add_git(self._git, self._tmp, access.repo if self._sandbox.mounts else self.root)
        furnishing.point_to_git(access, self._sandbox.mounts)

    def _disarm(self, split: Split) -> None:
        """The scorer may read more than the steps before it, and runs among whatever they and the commit have left."""
        policy, protection, inputs = self._policy, self._protection, self._inputs
        closed = frozenset(
            [*protection.read_only(), *(inputs.shared if inputs.sharing.settled else [])]
        )
        for name, mode in self.entries():
            if name in policy.tracked and name not in policy.links and not stat.S_ISLNK(mode):
                continue
            is_planted = self._has_run and name not in policy.tracked and not stat.S_ISDIR(mode)
            is_planted = is_planted and (protection.shadows(name) or is_within(name, closed))
            is_misleading = stat.S_ISLNK(mode) and not self._is_safe_link(name, split)
            if is_planted or is_misleading or name.endswith("__pycache__"):
                untrusted.remove_tree(self.root / name)

    def _is_safe_link(self, name: str, split: Split) -> bool:
        """Whether it is the user's own, or leads to something that exists and that the candidate could read itself."""
        policy, link = self._policy, self.root / name
        with suppress(OSError, RuntimeError):
            if name in policy.links and link.readlink() == (policy.repo / name).readlink():
                return True
            real = link.resolve()
            if self._copies and real.is_relative_to(self._copies.folder):
                real = policy.repo / real.relative_to(self._copies.folder)
            if real.is_relative_to(self.root):
                if policy.is_masked(inside := real.relative_to(self.root).as_posix(), split):
                    return False
                is_shared = is_within(inside, self._inputs.shared)
                real, twin = (
                    (policy.repo / inside).resolve() if is_shared else real,
                    policy.repo / inside,
                )
            else:
                twin = real
            secret = [
                *policy.masked_for_real(split),
                *(policy.repo / path for path in policy.masked(split)),
            ]
            meets = (
                path.is_relative_to(it) or it.is_relative_to(path)
                for path in secret
                for it in (real, twin)
            )
            return real.exists() and not any(meets)
        return False
