"""A node's git worktree: where it is edited, merged with trunk, and turned into a commit."""

import json
import os
import re
import shutil
import stat
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from arbor.lab.checkouts import furnishing, untrusted
from arbor.lab.checkouts.files import CheckoutFiles
from arbor.lab.checkouts.untrusted import remove_tree
from arbor.lab.compute import jobs
from arbor.lab.compute.processes import excerpt, in_thread, run_logged
from arbor.lab.dvc import artifacts, scaffold
from arbor.lab.lab import Lab, repository_lock
from arbor.lab.repo.git import Git
from arbor.lab.repo.policy import is_within
from arbor.text import clip, one_line
from arbor.tree import Code

_OUTPUT_LIMIT = 24_000
_MARKERS = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)


@dataclass(frozen=True)
class Snapshot:
    code: Code
    objections: list[str]  # any of them voids the node
    left_out: list[str]  # files that are not in the commit, and why


class Worktree(CheckoutFiles):
    def __init__(self, lab: Lab, node: str) -> None:
        self._home = lab.work / "nodes" / node
        self._node = node
        super().__init__(lab, self._home / f"{lab.session.name}-n{node}")  # git names its record after the folder
        self._state = self._home / "state.json"  # written last: without it, the worktree is half-made
        self.setup_mark = self._home / "set-up"  # there once task.setup has run

    def is_open_for(self, purpose: str) -> bool:
        return self._state.exists() and self._read("purpose") == [purpose]

    def _read(self, key: str) -> list[str]:
        return list(json.loads(self._state.read_bytes())[key])

    @property
    def conflicts(self) -> list[str]:
        return self._read("conflicts")

    async def open(self, purpose: str, start: str, trunk: str) -> None:
        """A fresh worktree at `start` merged with `trunk`. Conflicts are left in it, as markers."""
        state = await in_thread(self._create, start, trunk)
        await artifacts.restore(self.lab, self.root)
        (draft := self._state.with_suffix(".draft")).write_text(json.dumps(state | {"purpose": [purpose]}))
        draft.rename(self._state)

    def _create(self, start: str, trunk: str) -> dict[str, list[str]]:
        self.remove()
        (self._home / "tmp").mkdir(parents=True)
        with repository_lock(self.lab.repo, "worktrees"):  # git reads every other record, and fails on a half-made one
            self.lab.git("worktree", "add", "--quiet", "--force", "--force", "--detach", self.root, start)
        record = (self.root / ".git").read_text(encoding="utf-8").removeprefix("gitdir: ").strip()
        conflicts = self._merge(trunk) if start != trunk else []
        furnishing.remove_hidden(self.lab.policy, self.root)
        furnishing.share_inputs(self.lab.policy, self.lab.sandbox.mounts, self.root)
        return {"parents": [start, trunk], "conflicts": conflicts, "record": [str(self.root / record)]}

    def _merge(self, trunk: str) -> list[str]:
        git = Git(self.root)
        merge = ["-c", "merge.conflictStyle=merge", "merge", "--no-commit", "--no-ff", "--no-verify-signatures", trunk]
        status, _, _ = git.attempt(*merge)
        unmerged = git.paths("diff", "--name-only", "--diff-filter=U") if status else []
        if status and not unmerged:
            git(*merge)  # fails again, with its message
        if scaffold.ARTIFACTS in unmerged:  # artifacts can't be merged: the node's own are scored
            untrusted.make_way(self.root, scaffold.ARTIFACTS)
            git.attempt("checkout", "--ours", "--", scaffold.ARTIFACTS)
        return [path for path in unmerged if path not in self._generated]

    @property
    def _generated(self) -> list[str]:
        return [*self.lab.policy.results, scaffold.LOCK, scaffold.ARTIFACTS]

    def remove(self) -> None:
        self._state.unlink(missing_ok=True)
        if self.lab.cluster:
            jobs.cancel_long(self.lab.cluster, self._home / "job")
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
        access = lab.boundaries.for_agent(self.root, self._home / "tmp", logins)
        furnishing.share_inputs(lab.policy, lab.sandbox.mounts, self.root)
        (script := self._home / "shell.sh").write_text(lab.sandbox.wrap(access, '"$@"'), encoding="utf-8")
        logs = lab.session.node_dir(self._node) / "commands"
        log = logs / f"{len(list(logs.glob('*.log'))) + 1:04}.log"
        given = {"ARBOR_SPLIT": "dev", "ARBOR_SEED": str(lab.config.seed), "ARBOR_NODE": self._node}
        given |= keys | (env or {})
        argv = ["/bin/sh", str(script), shell, "-c", command.replace("\0", "")]
        env = self._with_dependencies(lab.env | lab.slots.env() | lab.paths_for(self.root))
        env |= {name: clip(value.replace("\0", ""), 30_000) for name, value in given.items()}
        if lab.cluster and queued and timeout:
            arguments = {"argv": argv, "log": str(log), "stdin": stdin, "timeout": timeout}
            job = jobs.Job("shell", arguments, str(self._home), str(self._home / "job"), env, timeout + 60)
            exit_code, log = await jobs.run_long(lab.cluster, job, queued)
            return exit_code, excerpt(log, _OUTPUT_LIMIT)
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
            )
        return exit_code, excerpt(log, _OUTPUT_LIMIT)

    @property
    def seen_at(self) -> Path:
        """The worktree's path, as its commands see it."""
        return self.lab.repo if self.lab.sandbox.mounts else self.root

    def _with_dependencies(self, env: dict[str, str]) -> dict[str, str]:
        """pip installs beside the read-only environment, as in the stage script."""
        found = [path.relative_to(self.root) for path in self.root.glob(".arbor-deps/**/lib/python*/*-packages")]
        packages = [*(str(self.seen_at / path) for path in found), env.get("PYTHONPATH", "")]
        return env | {
            "PIP_PREFIX": str(self.seen_at / ".arbor-deps"),
            "PYTHONPATH": os.pathsep.join(filter(None, packages)),
            "PATH": f"{self.seen_at / '.arbor-deps/bin'}{os.pathsep}{env['PATH']}",
        }

    async def snapshot(self, message: str) -> Snapshot:
        """Commits the worktree as it is, without touching it."""
        with self.lab.scratch() as scratch:
            pointer = await artifacts.store(self.lab, self.root, Path(scratch))
            return await in_thread(self._commit, message, pointer, Path(scratch, ".index"))

    def _commit(self, message: str, pointer: Path | None, index: Path) -> Snapshot:
        lab, parents = self.lab, self._read("parents")
        record = lab.git_dir / "worktrees" / Path(self._read("record")[0]).name  # the repository may have moved
        shutil.copy2(record / "index", index)
        git = Git(self.root, GIT_DIR=str(record), GIT_WORK_TREE=str(self.root), GIT_INDEX_FILE=str(index))
        self._remove_pipes()
        listed = git.paths("ls-files", "--modified", "--deleted", "--others", "--exclude-standard")
        listed += [path for path in lab.config.task.required_outputs if untrusted.is_file(self.root, path)]
        changed, left_out, objections = self._sort_out(listed)
        add = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]
        if (added := git.attempt(*add, stdin=os.fsencode("\0".join(changed))))[0]:
            objections.append(f"git can't store its files: {one_line(added[2], 300)}")
        blobs: dict[str, str | None] = dict.fromkeys(self._generated)
        blobs[scaffold.LOCK] = lab.own_lock
        git.stage(blobs | (git.store({scaffold.ARTIFACTS: pointer}) if pointer else {}))
        code = git.commit_index(parents, lab.redact(message))
        differences = [path for path in git.changed(parents[-1], code.commit) if path not in self._generated]
        objections += [objection for path in differences if (objection := lab.protection.objection(path))]
        then, now = (lab.protection.key_values(partial(git.content, commit)) for commit in (parents[-1], code.commit))
        objections += [f"{key} is protected" for key in now if now[key] != then[key]]
        objections += [f"{path} still has conflict markers" for path in self.conflicts if self._has_markers(path)]
        return Snapshot(code, objections, left_out)

    def _remove_pipes(self) -> None:
        """Git would wait for ever on one that is named .gitignore."""
        for name, mode in untrusted.walk(self.root, set(self.lab.policy.inputs()).__contains__):
            if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode)):
                (self.root / name).unlink()

    def _sort_out(self, listed: list[str]) -> tuple[list[str], list[str], list[str]]:
        """The files to commit, notes on those that are left out, and objections."""
        policy, task = self.lab.policy, self.lab.config.task
        not_the_nodes = [*policy.inputs(), *self._generated, *self.lab.pipeline.outputs]
        changed, left_out, objections = [], [], []
        for path in dict.fromkeys(listed):
            is_new, found = path not in policy.tracked, untrusted.status(self.root, path)
            if is_within(path, not_the_nodes) or (is_new and (path in policy.caches or path in policy.artifacts)):
                continue
            if policy.is_masked(path) and not found:
                continue  # Arbor removed it
            if path.endswith("/"):
                left_out.append(f"{path} is a git repository of its own")
            elif found and found.st_size > task.max_file_mb * 1e6 and not self.lab.protection.is_protected(path):
                left_out.append(f"{path} is over {task.max_file_mb:g} MB, and task.artifacts doesn't name it")
            elif found and self._adds_a_secret(path, found.st_mode):
                objections.append(f"{path} holds an API key or another secret")
            else:
                changed.append(path)
        # Git would act on these while it stores the files, even where one is ignored.
        settings = {str(folder / ".gitattributes") for path in changed for folder in PurePosixPath(path).parents}
        own = [name for name in settings if name in listed or name not in policy.tracked]
        if planted := [name for name in own if untrusted.status(self.root, name)]:
            return [], left_out, [f"{planted[0]} is protected"]
        return changed, left_out, objections

    def _adds_a_secret(self, path: str, mode: int) -> bool:
        if not (secrets := self.lab.redact).values:
            return False
        file = self.root / path
        content = os.fsencode(file.readlink()) if stat.S_ISLNK(mode) else b""
        content = file.read_bytes() if stat.S_ISREG(mode) and os.access(file, os.R_OK) else content
        held = secrets.found_in(os.fsencode(f"{path}\0") + content)
        return bool(held and held - secrets.found_in(self.lab.git.content(self.lab.base, path) or b""))

    def _has_markers(self, path: str) -> bool:
        return bool(_MARKERS.search(untrusted.read(self.root, path) or b""))


def forget_worktrees(repo: Path, git_dir: Path, below: Path) -> None:
    """Drops git's records of Arbor's worktrees. `git worktree prune` would also drop the user's unmounted ones."""
    for pointer in git_dir.glob("worktrees/*/gitdir"):
        try:
            target = (pointer.parent / pointer.read_text(encoding="utf-8").strip()).resolve()
        except FileNotFoundError:
            continue
        has_moved = repo in below.parents and not target.exists() and f"/{below.relative_to(repo)}/" in str(target)
        if target.is_relative_to(below) or has_moved:
            shutil.rmtree(pointer.parent, ignore_errors=True)
