"""The files of one commit, in which the steps of an evaluation run one after another, each in a sandbox of its own."""

import asyncio
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from arbor.lab.checkouts import untrusted
from arbor.lab.checkouts.furnishing import share_inputs
from arbor.lab.compute.processes import run_logged
from arbor.lab.dvc import scaffold
from arbor.lab.repo.policy import Patterns, Policy, is_within
from arbor.lab.repo.protection import Protection
from arbor.lab.sandbox.boundaries import Boundaries
from arbor.lab.sandbox.protocol import Sandbox
from arbor.secrets import Secrets
from arbor.tree import Split

_DVCS_OWN = Patterns(scaffold.PROTECTED)


class StepFailed(Exception):
    """The evaluation gives no score, and the message says why."""


class Checkout:
    def __init__(
        self,
        root: Path,
        policy: Policy,
        protection: Protection,
        boundaries: Boundaries,
        sandbox: Sandbox,
        paths: dict[str, str],
    ) -> None:
        """`root` is a fresh export. Its hidden files are put aside, until a step may see them."""
        self.root, self._policy, self._protection = root, policy, protection
        self._boundaries, self._sandbox, self._paths = boundaries, sandbox, paths
        self._tmp, self._aside = root.with_suffix(".tmp"), root.with_suffix(".hidden")
        self._tmp.mkdir()
        self._aside.mkdir()
        for name in policy.tracked_but_masked():
            if untrusted.status(root, name):
                (root / name).rename(untrusted.make_way(self._aside, name))
        # DVCLive and its like rewrite these as they run, so they are written afresh for each step.
        own = filter(_DVCS_OWN.__contains__, policy.tracked)
        self.fresh_files = {name: content for name in own if (content := untrusted.read(root, name)) is not None}
        self._keys = protection.key_values(partial(untrusted.read, root))
        self._has_run = False

    def entries(self) -> Iterator[tuple[str, int]]:
        """Each one with its mode, but for the shared inputs."""
        return untrusted.walk(self.root, set(self._policy.inputs("test", scoring=True)).__contains__)

    def run(self, step: str, command: str, log: Path, split: Split, sees: Split, scoring: bool = False) -> None:
        """`sees` is the split whose files it may read. On a held-out `split`, whatever else it writes is lost."""
        access = replace(
            self._boundaries.for_evaluation(self.root, self._tmp, sees, scoring), keeps_writes=split == "dev"
        )
        self._furnish(sees, scoring)
        if scoring:
            self._disarm(sees)
        guarded = [name for name in self._policy.tracked if self._is_guarded(name)] + access.inputs
        before = self._marks(guarded) if self._sandbox.sealed else {}
        (script := self.root.with_suffix(".sh")).write_text(
            self._sandbox.wrap(access, command), errors="surrogateescape"
        )
        env = {name: value for name, value in os.environ.items() if name != "ARBOR_REDACT"} | self._paths
        shell, redact = ["/bin/sh", str(script)], Secrets.inherited()
        code = asyncio.run(
            run_logged(shell, cwd=script.parent, env=env, log=log, redact=redact, contained=self._sandbox.sealed)
        )
        self._has_run = True
        if code:
            raise StepFailed(f"{step} exited with code {code}")
        changed = [name for name, mark in self._marks(list(before)).items() if mark != before[name]]
        now = self._protection.key_values(partial(untrusted.read, self.root))
        if changed := changed + [key for key in now if now[key] != self._keys[key]]:
            raise StepFailed(f"{step} changed {changed[0]}, which is protected or shared")

    def _is_guarded(self, name: str) -> bool:
        return self._protection.is_protected(name) and name not in _DVCS_OWN

    def _marks(self, names: list[str]) -> dict[str, object]:
        """No command can set a file's ctime back. A folder's changes with its entries, and says nothing."""
        found = {name: untrusted.status(self.root, name) for name in names}
        return {name: it and (it.st_ino, stat.S_ISDIR(it.st_mode) or it.st_ctime_ns) for name, it in found.items()}

    def _furnish(self, sees: Split, scoring: bool) -> None:
        for name, content in self.fresh_files.items():
            untrusted.write(self.root, name, content)
        untrusted.make_way(self.root, ".dvc/config.local")
        for name in self._policy.tracked_but_masked():
            if not self._policy.is_masked(name, sees, scoring) and untrusted.status(self._aside, name):
                (self._aside / name).rename(untrusted.make_way(self.root, name))
        share_inputs(self._policy, self._sandbox.mounts, self.root, sees, scoring)

    def _disarm(self, split: Split) -> None:
        """The scorer may read more than the steps before it, and runs among whatever they and the commit have left."""
        policy, protection, wholly_protected = self._policy, self._protection, self._protection.read_only()
        shared = policy.inputs(split, scoring=True)
        for name, mode in self.entries():
            if name in policy.tracked and name not in policy.links and not stat.S_ISLNK(mode):
                continue
            is_planted = self._has_run and name not in policy.tracked and not stat.S_ISDIR(mode)
            is_planted = is_planted and (protection.shadows(name) or is_within(name, wholly_protected))
            is_misleading = stat.S_ISLNK(mode) and not is_within(name, shared) and not self._is_safe_link(name, split)
            if is_planted or is_misleading or name.endswith("__pycache__"):
                untrusted.remove_tree(self.root / name)

    def _is_safe_link(self, name: str, split: Split) -> bool:
        """Whether it is the user's own, or leads to something that exists and that the candidate could read itself."""
        policy, link = self._policy, self.root / name
        with suppress(OSError, RuntimeError):
            if name in policy.links and link.readlink() == (policy.repo / name).readlink():
                return True
            real = link.resolve()
            if real.is_relative_to(self.root):
                if policy.is_masked(inside := real.relative_to(self.root).as_posix(), split):
                    return False
                is_shared = is_within(inside, policy.inputs(split, scoring=True))
                real, twin = (policy.repo / inside).resolve() if is_shared else real, policy.repo / inside
            else:
                twin = real
            secret = [*policy.masked_for_real(split), *(policy.repo / path for path in policy.masked(split))]
            meets = (path.is_relative_to(it) or it.is_relative_to(path) for path in secret for it in (real, twin))
            return real.exists() and not any(meets)
        return False
