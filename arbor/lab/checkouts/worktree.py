"""A node's git worktree: where it is edited, merged with trunk, and turned into a commit."""

import json
import os
import posixpath
import shlex
import shutil
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from arbor.lab.checkouts import furnishing, untrusted
from arbor.lab.checkouts.files import CheckoutFiles
from arbor.lab.checkouts.snapshot import Committer, Snapshot, generated
from arbor.lab.checkouts.untrusted import remove_tree
from arbor.lab.compute import jobs
from arbor.lab.compute.logs import excerpt
from arbor.lab.compute.processes import in_thread, run_logged
from arbor.lab.compute.watchdog import Exhausted, Watchdog
from arbor.lab.dvc import artifacts
from arbor.lab.lab import Lab, repository_lock
from arbor.lab.repo.git import Git
from arbor.lab.repo.paths import is_within
from arbor.lab.sandbox.protocol import SHARED_TOOLBOX
from arbor.text import clip, one_line

_OUTPUT_LIMIT = 24_000
# What `dvc exp run` does first, where DVC's Hydra composition is on.
_COMPOSE = """import json, os, sys
from dvc.utils.hydra import compose_and_dump
os.chdir(sys.argv[1]); given = json.loads(sys.argv[2]); module = given.get("config_module")
folder = None if module else os.path.abspath(given.get("config_dir", "conf"))
plugins = os.path.abspath(given.get("plugins_path", ""))
compose_and_dump("params.yaml", folder, module, given.get("config_name", "config"), plugins, [])"""


class Worktree(CheckoutFiles):
    def __init__(self, lab: Lab, node: str, has_toolbox: bool = False) -> None:
        self._home = lab.work / "nodes" / node
        self._node, self._has_toolbox = node, has_toolbox
        super().__init__(
            lab, self._home / f"{lab.session.name}-n{node}"
        )  # git names its record after the folder
        self._state = (
            self._home / "state.json"
        )  # written last: without it, the worktree is half-made
        self.setup_mark = self._home / "set-up"  # there once task.setup has run
        self._stopped = self._home / "state.stopped"  # says why, once a command has been stopped

    def is_open_for(self, purpose: str) -> bool:
        return self._state.exists() and self._read("purpose") == [purpose]

    def _read(self, key: str) -> list[str]:
        return list(json.loads(self._state.read_bytes())[key])

    @property
    def why_stopped(self) -> str:
        """Why a command was stopped for the machine's sake, or an empty text."""
        return self._stopped.read_text(encoding="utf-8") if self._stopped.exists() else ""

    @property
    def conflicts(self) -> list[str]:
        return self._read("conflicts")

    async def open(self, purpose: str, start: str, trunk: str, since: str | None = None) -> None:
        """A fresh worktree at `start` merged with `trunk`. Conflicts are left in it, as markers.

        `since` is the commit that `start` was built on. Whatever that has and `trunk` has shed, goes.
        """
        state = await in_thread(self._create, start, trunk, since)
        await artifacts.restore(self.lab, self.root)
        (draft := self._state.with_suffix(".draft")).write_text(
            json.dumps(state | {"purpose": [purpose]})
        )
        draft.rename(self._state)

    def _create(self, start: str, trunk: str, since: str | None) -> dict[str, list[str]]:
        lab, pointer = self.lab, self.root / ".git"
        self.remove()
        (self._home / "tmp").mkdir(parents=True)
        with repository_lock(
            lab.repo, "worktrees"
        ):  # git reads every other record, and fails on a half-made one
            lab.git(
                "worktree",
                "add",
                "--quiet",
                "--force",
                "--force",
                "--detach",
                "--no-checkout",
                self.root,
                start,
            )
            record = (
                self.root / pointer.read_text(encoding="utf-8").removeprefix("gitdir: ").strip()
            )
            remove_tree(self.root)
        index = lab.check_out("agent", start, self.root)
        self._point_to(record)
        shutil.copy2(index, record / "index")
        if hidden := lab.policy.tracked_but_masked():  # or git would take them for deleted
            Git(self.root).attempt(
                "update-index",
                "--skip-worktree",
                "-z",
                "--stdin",
                stdin=os.fsencode("\0".join(hidden)),
            )
        lab.stand_in_for_git(start, index, self._home / "git")
        furnishing.add_git(self._home / "git", self._home / "tmp", self.seen_at)
        theirs = (
            lab.git("commit-tree", "--no-gpg-sign", "-p", since, f"{trunk}^{{tree}}")
            if since
            else trunk
        )
        conflicts = self._merge(theirs) if start != trunk else []
        furnishing.add_own_inputs(lab.inputs, self.root)
        if lab.input_copies:
            lab.input_copies.refresh(lab.inputs.placement().data)
        furnishing.share_inputs(lab.inputs.placement(), lab.repo, self.root, lab.input_copies)
        return {"parents": [start, trunk], "conflicts": conflicts, "record": [str(record)]}

    @property
    def _record(self) -> Path:
        return (
            self.lab.git_dir / "worktrees" / Path(self._read("record")[0]).name
        )  # the repository may have moved

    def _point_to(self, record: Path) -> None:
        untrusted.write(self.root, ".git", os.fsencode(f"gitdir: {record}\n"))

    def _merge(self, trunk: str) -> list[str]:
        git = Git(self.root)
        merge = [
            "-c",
            "merge.conflictStyle=merge",
            "merge",
            "--no-commit",
            "--no-ff",
            "--no-verify-signatures",
            trunk,
        ]
        status, _, _ = git.attempt(*merge)
        unmerged = git.paths("diff", "--name-only", "--diff-filter=U") if status else []
        if status and not unmerged:
            git(*merge)  # fails again, with its message
        # Artifacts and reports can't be merged: the node's own stay.
        for path in (ours := [path for path in unmerged if is_within(path, generated(self.lab))]):
            untrusted.make_way(self.root, path)
            git.attempt("checkout", "--ours", "--", f":(literal){path}")
        for path in (
            path
            for path in self.lab.policy.tracked_but_masked()
            if untrusted.status(self.root, path)
        ):
            remove_tree(self.root / path)
        return [path for path in unmerged if path not in ours]

    def remove(self) -> None:
        self._state.unlink(missing_ok=True)
        if self.lab.cluster:
            jobs.cancel_long(self.lab.cluster, self._home / "job")
        self.lab.spares.give_back(self.root)
        remove_tree(self._home)
        with repository_lock(self.lab.repo, "worktrees"):
            forget_worktrees(self.lab.repo, self.lab.git_dir, self.root)

    async def run(
        self,
        command: str,
        *,
        timeout: float | None = None,
        stdin: str = "",
        env: dict[str, str] | None = None,
        login: bool = False,
        queued: Callable[[float], None] | None = None,
    ) -> tuple[int | None, str]:
        """`login` lets the executor's own keys and files through. With `queued`, it may go to a cluster."""
        lab, shell = self.lab, shutil.which("bash") or "/bin/sh"
        names, logins = (lab.config.executor.env, lab.config.executor.logins) if login else ([], [])
        keys = {name: os.environ[name] for name in names if name in os.environ}
        access = lab.boundaries.for_agent(
            self.root, self._home / "tmp", self._home / "layers", logins
        )
        furnishing.share_inputs(lab.inputs.placement(), lab.repo, self.root, lab.input_copies)
        script = self._home / "shell.sh"
        logs = lab.session.node_dir(self._node) / "commands"
        log = logs / f"{len(list(logs.glob('*.log'))) + 1:04}.log"
        given = {"ARBOR_SPLIT": "dev", "ARBOR_SEED": str(lab.config.seed), "ARBOR_NODE": self._node}
        if self._has_toolbox:
            lab.toolbox.mkdir(exist_ok=True)
            access = replace(access, toolbox=lab.toolbox)
            given["ARBOR_TOOLBOX"] = str(SHARED_TOOLBOX if lab.sandbox.mounts else lab.toolbox)
        given |= keys | (env or {})
        argv = ["/bin/sh", str(script), shell, "-c", command.replace("\0", "")]
        env = self._with_dependencies(lab.env | lab.slots.env() | lab.paths_for(self.root))
        env |= {name: clip(value.replace("\0", ""), 30_000) for name, value in given.items()}
        env |= {"DVC_SITE_CACHE_DIR": f"{access.tmp}/.arbor-dvc"}
        furnishing.point_to_git(access, lab.sandbox.mounts)
        if lab.input_copies:
            lab.input_copies.divert_links(self.root)
        try:
            exit_code, log = await self._run(
                partial(lab.sandbox.wrap, access, '"$@"'), argv, env, log, stdin, timeout, queued
            )
        except Exhausted as reason:
            self._stopped.write_text(f"a command was stopped: {reason}", encoding="utf-8")
            return (
                1,
                f"{excerpt(log, _OUTPUT_LIMIT)}\narbor: {self.why_stopped}. The experiment has failed.",
            )
        finally:
            self._point_to(self._record)
        return exit_code, excerpt(log, _OUTPUT_LIMIT)

    async def _run(
        self,
        wrap: Callable[[], str],
        argv: list[str],
        env: dict[str, str],
        log: Path,
        stdin: str,
        timeout: float | None,
        queued: Callable[[float], None] | None,
    ) -> tuple[int | None, Path]:
        """`wrap` gives the script that `argv` starts. It is made on the machine that runs it, whose files it masks."""
        lab = self.lab
        if lab.cluster and queued and timeout:
            arguments = {
                "argv": argv,
                "log": str(log),
                "stdin": stdin,
                "timeout": timeout,
                "wrap": wrap,
            }
            job = jobs.Job(
                "shell", arguments, str(self._home), str(self._home / "job"), env, timeout + 60
            )
            return await jobs.run_long(lab.cluster, job, queued)
        Path(argv[1]).write_text(wrap(), encoding="utf-8")
        async with lab.slots.command():
            exit_code = await run_logged(
                argv,
                cwd=self._home,
                env=env,
                log=log,
                redact=lab.redact,
                stdin=stdin,
                timeout=timeout,
                contained=lab.sandbox.sealed,
                watchdog=Watchdog(self._home, lab.boundaries.writable),
            )
        return exit_code, log

    @property
    def folder(self) -> Path:
        """Where commands start."""
        return self.root / self.lab.config.task.folder

    @property
    def seen_at(self) -> Path:
        """The worktree's path, as its commands see it."""
        return self.lab.repo if self.lab.sandbox.mounts else self.root

    def _with_dependencies(self, env: dict[str, str]) -> dict[str, str]:
        """pip installs beside the read-only environment, as in the stage script."""
        found = [
            path.relative_to(self.root)
            for path in self.root.glob(".arbor-deps/**/lib/python*/*-packages")
        ]
        packages = [*(str(self.seen_at / path) for path in found), env.get("PYTHONPATH", "")]
        return env | {
            "PIP_PREFIX": str(self.seen_at / ".arbor-deps"),
            "PYTHONPATH": os.pathsep.join(filter(None, packages)),
            "PATH": f"{self.seen_at / '.arbor-deps/bin'}{os.pathsep}{env['PATH']}",
        }

    async def snapshot(self, message: str) -> Snapshot:
        """Commits the worktree as it is. It changes only where DVC composes its params from files that were edited."""
        snapshot, pipeline = await self._commit(message), self.lab.pipeline
        sources = posixpath.normpath(
            posixpath.join(pipeline.project, pipeline.hydra.get("config_dir", "conf"))
        )
        changed = (
            self.lab.git.changed(self._read("parents")[-1], snapshot.code.commit)
            if pipeline.hydra
            else []
        )
        if snapshot.objections or not any(
            is_within(path, [sources]) or "config_module" in pipeline.hydra for path in changed
        ):
            return snapshot
        compose = [
            sys.executable,
            "-I",
            "-c",
            _COMPOSE,
            str(self.seen_at / pipeline.project),
            json.dumps(pipeline.hydra),
        ]
        exit_code, output = await self.run(shlex.join(compose), timeout=600)
        if exit_code != 0:
            return replace(
                snapshot,
                objections=[f"Hydra can't compose params.yaml: {one_line(output[-400:], 400)}"],
            )
        return await self._commit(message)

    async def _commit(self, message: str) -> Snapshot:
        if self.lab.input_copies:
            self.lab.input_copies.restore_links(self.root)
        with self.lab.scratch() as scratch:
            pointer = await artifacts.store(self.lab, self.root, Path(scratch))
            index = shutil.copy2(self._record / "index", Path(scratch, ".index"))
            git = Git(
                self.root,
                GIT_DIR=str(self._record),
                GIT_WORK_TREE=str(self.root),
                GIT_INDEX_FILE=str(index),
            )
            committer = Committer(self.lab, self.root, git, self._read("parents"))
            return await in_thread(committer.commit, message, pointer, self.conflicts)


def forget_worktrees(repo: Path, git_dir: Path, below: Path) -> None:
    """Drops git's records of Arbor's worktrees. `git worktree prune` would also drop the user's unmounted ones."""
    for pointer in git_dir.glob("worktrees/*/gitdir"):
        try:
            target = (pointer.parent / pointer.read_text(encoding="utf-8").strip()).resolve()
        except FileNotFoundError:
            continue
        has_moved = (
            repo in below.parents
            and not target.exists()
            and f"/{below.relative_to(repo)}/" in str(target)
        )
        if target.is_relative_to(below) or has_moved:
            shutil.rmtree(pointer.parent, ignore_errors=True)
