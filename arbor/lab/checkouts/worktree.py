"""A node's git worktree: where it is edited, merged with trunk, and turned into a commit."""

import json
import os
import posixpath
import shlex
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from arbor.config import Config
from arbor.lab import untrusted
from arbor.lab.checkouts import furnishing
from arbor.lab.checkouts.checkouts import Checkouts
from arbor.lab.checkouts.files import CheckoutFiles
from arbor.lab.checkouts.shell import Place, RemoteCommands, Shell
from arbor.lab.checkouts.snapshot import Committer, Snapshot, generated_files
from arbor.lab.compute.machines import Machines
from arbor.lab.compute.processes import in_thread
from arbor.lab.dvc.artifacts import Artifacts
from arbor.lab.dvc.dev_outputs import give_outputs
from arbor.lab.repo.git import Git
from arbor.lab.repo.paths import is_within
from arbor.lab.repo.project import Project
from arbor.lab.sandbox.seal import Seal
from arbor.lab.work_folder import WorkFolder, repository_lock
from arbor.text import one_line

# What `dvc exp run` does first, where DVC's Hydra composition is on.
_COMPOSE_PARAMS = """
import json, os, sys
from dvc.utils.hydra import compose_and_dump
os.chdir(sys.argv[1])
given = json.loads(sys.argv[2])
module = given.get("config_module")
folder = None if module else os.path.abspath(given.get("config_dir", "conf"))
plugins = os.path.abspath(given.get("plugins_path", ""))
compose_and_dump("params.yaml", folder, module, given.get("config_name", "config"), plugins, [])
"""
_COMPOSE_TIMEOUT = 600  # seconds


@dataclass(frozen=True)
class Worktrees:
    """Gives out the worktrees of one study, by name."""

    config: Config
    project: Project
    seal: Seal
    checkouts: Checkouts
    machines: Machines
    artifacts: Artifacts
    work: WorkFolder
    home: Path  # the study's folder, which gets the logs
    remote: RemoteCommands | None = None

    @property
    def toolbox(self) -> Path:
        """Return the folder in which executors leave things for each other."""
        return self.home / "toolbox"

    def folder(self, name: str) -> Path:
        return self.work.path / "nodes" / name

    def get(self, name: str, has_toolbox: bool = False) -> "Worktree":
        """Return a worktree, which may be open from an earlier process, or not exist yet."""
        return self.at(self.place(name, has_toolbox))

    def place(self, name: str, has_toolbox: bool = False) -> Place:
        folder = self.folder(name)
        root = folder / f"{self.home.name}-n{name}"  # git names its record after the folder
        return Place(
            name=name,
            root=root,
            home=folder,
            seen_at=self.project.repo if self.seal.sandbox.mounts else root,
            logs=self.home / "nodes" / name / "commands",
            toolbox=self.toolbox if has_toolbox else None,
        )

    def at(self, place: Place) -> "Worktree":
        shell = Shell(self.config, self.seal, self.checkouts, self.machines, place, self.remote)
        return Worktree(
            self.project, self.seal, self.checkouts, self.artifacts, self.work, place, shell
        )

    async def export(self, name: str, commit: str) -> CheckoutFiles:
        """Check a commit out to be read only, in place of the last one of this name."""
        root = self.folder(name)
        await in_thread(self.checkouts.give_back, root)
        await in_thread(self.checkouts.for_agent, commit, root)
        return CheckoutFiles(self.project, self.seal.boundaries.denied, root)


class Worktree(CheckoutFiles):
    def __init__(
        self,
        project: Project,
        seal: Seal,
        checkouts: Checkouts,
        artifacts: Artifacts,
        work: WorkFolder,
        place: Place,
        shell: Shell,
    ) -> None:
        super().__init__(project, seal.boundaries.denied, place.root)
        self._secrets = seal.secrets
        self._checkouts = checkouts
        self._artifacts = artifacts
        self._work = work
        self._shell = shell
        self._home = place.home
        self._state = place.home / "state.json"  # written last: without it, all is half-made
        self._git_place = place.home / "git.seen-at"
        self.setup_mark = place.home / "set-up"  # exists once task.setup has run
        self.seen_at = place.seen_at

    def _read_state(self, key: str) -> list[str]:
        return list(json.loads(self._state.read_bytes())[key])

    def is_open_for(self, purpose: str) -> bool:
        return self._state.exists() and self._read_state("purpose") == [purpose]

    @property
    def conflicts(self) -> list[str]:
        """Return the files that had conflicts when it was opened."""
        return self._read_state("conflicts")

    @property
    def why_stopped(self) -> str:
        return self._shell.why_stopped

    @property
    def _git_record(self) -> Path:
        """Return git's folder for this worktree. The repository may have moved since it opened."""
        name = Path(self._read_state("record")[0]).name
        return self._project.git_dir / "worktrees" / name

    async def open(self, purpose: str, start: str, trunk: str, since: str | None = None) -> None:
        """Make a fresh worktree at `start` merged with `trunk`. Conflicts are left as markers.

        `since` is the commit that `start` was built on. What `trunk` has dropped of it goes.
        """
        state = await in_thread(self._create, start, trunk, since)
        await self._artifacts.restore(self.root)
        await in_thread(give_outputs, self._project, self._work, start, self.root)
        draft = self._state.with_suffix(".draft")
        draft.write_text(json.dumps(state | {"purpose": [purpose]}))
        draft.rename(self._state)

    def _create(self, start: str, trunk: str, since: str | None) -> dict[str, list[str]]:
        self.remove()
        (self._home / "tmp").mkdir(parents=True)
        sides = self._checkouts.notebooks.sides(start, trunk, since)
        record = self._register(sides.ours)
        index = self._checkouts.for_agent(sides.ours, self.root)
        self._point_to(record)
        shutil.copy2(index, record / "index")
        if hidden := self._policy.tracked_but_masked():  # or git would take them for deleted
            skip = ["update-index", "--skip-worktree", "-z", "--stdin"]
            Git(self.root).attempt(*skip, stdin=os.fsencode("\0".join(hidden)))
        self._add_git(start, index)

        conflicts = []
        if start != trunk:
            conflicts = [*self._merge(sides.theirs), *sides.conflicts]

        inputs = self._project.inputs
        furnishing.add_private_inputs(inputs, self.root)
        if self._checkouts.input_copies:
            self._checkouts.input_copies.refresh(inputs.placement().data)
        self._checkouts.share_inputs(self.root)
        return {"parents": [start, trunk], "conflicts": conflicts, "record": [str(record)]}

    def _add_git(self, start: str, index: Path) -> None:
        """Give commands their stand-in for `.git`, and note the place that it was made for."""
        untrusted.remove_tree(self._home / "git")
        self._checkouts.make_git_folder(start, index, self._home / "git")
        furnishing.add_git(self._home / "git", self._home / "tmp", self.seen_at)
        self._git_place.write_bytes(os.fsencode(self.seen_at))

    def _renew_git_if_moved(self) -> None:
        """Make the stand-in anew if a resumed worktree is seen at another path than before."""
        if self._git_place.exists() and self._git_place.read_bytes() == os.fsencode(self.seen_at):
            return
        start = self._read_state("parents")[0]
        with self._work.scratch() as scratch:
            index = scratch / "index"  # the worktree's own may hold conflicts
            files = self._checkouts.notebooks.without_outputs(start)
            self._project.git.using(GIT_INDEX_FILE=str(index))("read-tree", files)
            self._add_git(start, index)

    def _register(self, start: str) -> Path:
        """Have git record a worktree at `root`, but leave no files there. Return git's record."""
        options = ["--quiet", "--force", "--force", "--detach", "--no-checkout"]
        # Git reads every other record, and fails on a half-made one.
        with repository_lock(self._project.repo, "worktrees"):
            self._project.git("worktree", "add", *options, self.root, start)
            pointer = (self.root / ".git").read_text(encoding="utf-8")
            untrusted.remove_tree(self.root)
        return self.root / pointer.removeprefix("gitdir: ").strip()

    def _point_to(self, record: Path) -> None:
        untrusted.write(self.root, ".git", os.fsencode(f"gitdir: {record}\n"))

    def _merge(self, trunk: str) -> list[str]:
        """Merge trunk into the files, and return those with conflicts."""
        git = Git(self.root)
        options = ["--no-commit", "--no-ff", "--no-verify-signatures"]
        merge = ["-c", "merge.conflictStyle=merge", "merge", *options, trunk]
        exit_code, _, _ = git.attempt(*merge)
        unmerged = git.paths("diff", "--name-only", "--diff-filter=U") if exit_code else []
        if exit_code and not unmerged:
            git(*merge)  # fails again, and raises git's message

        conflicts = []
        generated = generated_files(self._project)
        for path in unmerged:
            if is_within(path, generated):  # artifacts and reports can't be merged
                untrusted.make_way(self.root, path)
                git.attempt("checkout", "--ours", "--", f":(literal){path}")
            else:
                conflicts.append(path)
        for path in self._policy.tracked_but_masked():
            if untrusted.status(self.root, path):
                untrusted.remove_tree(self.root / path)
        return conflicts

    def remove(self) -> None:
        self._state.unlink(missing_ok=True)
        self._shell.cancel()
        self._checkouts.give_back(self.root)
        untrusted.remove_tree(self._home)
        with repository_lock(self._project.repo, "worktrees"):
            forget_worktrees(self._project.repo, self._project.git_dir, self.root)

    async def run(self, command: str, **options: Any) -> tuple[int | None, str]:
        """Run a command in the sandbox. `Shell.run` describes the options and the result."""
        self._renew_git_if_moved()
        try:
            return await self._shell.run(command, self._read_state("parents")[0], **options)
        finally:
            self._point_to(self._git_record)

    async def snapshot(self, message: str) -> Snapshot:
        """Commit the worktree as it is.

        The files change only where DVC composes its params from files that were edited.
        """
        snapshot = await self._commit(message)
        if snapshot.objections or not self._needs_composing(snapshot.code.commit):
            return snapshot
        pipeline = self._project.pipeline
        arguments = [str(self.seen_at / pipeline.project), json.dumps(pipeline.hydra)]
        command = shlex.join([sys.executable, "-I", "-c", _COMPOSE_PARAMS, *arguments])
        exit_code, output = await self.run(command, timeout=_COMPOSE_TIMEOUT)
        if exit_code != 0:
            objection = f"Hydra can't compose params.yaml: {one_line(output[-400:], 400)}"
            return replace(snapshot, objections=[objection])
        return await self._commit(message)

    def _needs_composing(self, commit: str) -> bool:
        pipeline = self._project.pipeline
        if not pipeline.hydra:
            return False
        changed = self._project.git.changed(self._read_state("parents")[-1], commit)
        if "config_module" in pipeline.hydra:  # it may be anywhere
            return bool(changed)
        folder = posixpath.join(pipeline.project, pipeline.hydra.get("config_dir", "conf"))
        return any(is_within(path, [posixpath.normpath(folder)]) for path in changed)

    async def _commit(self, message: str) -> Snapshot:
        if self._checkouts.input_copies:
            self._checkouts.input_copies.restore_links(self.root)
        with self._work.scratch() as scratch:
            pointer = await self._artifacts.store(self.root, scratch)
            index = shutil.copy2(self._git_record / "index", scratch / ".index")
            git = Git(
                self.root,
                GIT_DIR=str(self._git_record),
                GIT_WORK_TREE=str(self.root),
                GIT_INDEX_FILE=str(index),
            )
            parents = self._read_state("parents")
            notebooks = self._checkouts.notebooks
            committer = Committer(self._project, self._secrets, notebooks, self.root, git, parents)
            return await in_thread(committer.commit, message, pointer, self.conflicts)


def forget_worktrees(repo: Path, git_dir: Path, below: Path) -> None:
    """Drop git's records of Arbor's worktrees.

    `git worktree prune` would also drop those of the user's that are not mounted right now.
    """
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
