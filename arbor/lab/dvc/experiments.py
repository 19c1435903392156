"""The `ExperimentStore` that reads DVC's experiment table, and promotes with `dvc exp apply`."""

import asyncio
from pathlib import Path

from arbor.errors import LabError
from arbor.lab.compute.processes import in_thread
from arbor.lab.dvc.runner import DvcRunner
from arbor.lab.dvc.store import Row, UnreadableCommit, check_can_move, experiment_ref
from arbor.lab.repo import scaffold
from arbor.lab.repo.git import Git
from arbor.lab.repo.stub import STUB_EXCLUDES
from arbor.lab.repo.written import Written
from arbor.lab.untrusted import remove_tree

# DVC's checkout doesn't run filters such as LFS, so neither may git's.
_ATTRIBUTES = "* -filter -text -ident -working-tree-encoding\n"
# A candidate's links become plain files, which DVC can't follow.
_CONFIG = """[user]
name = Arbor
email = arbor@localhost
[core]
autocrlf = false
symlinks = false
"""


class DvcExperiments:
    """DVC works in a private clone that shares the user's objects.

    `dvc exp apply` has one backup ref for each repository, and would erase the user's.
    """

    def __init__(self, git: Git, git_dir: Path, base: str, dvc: DvcRunner, clone: Path) -> None:
        self._git = git
        self._git_dir = git_dir
        self._base = base
        self._dvc = dvc
        self._clone = clone
        self._cache = str(clone / ".dvc" / "cache")
        self._clone_in_use = asyncio.Lock()
        self._is_cloned = False

    def record(self, name: str, commit: str, branch: str) -> None:
        head = f"refs/heads/{branch}"
        experiment = experiment_ref(self._base, name)
        refs = {head: commit, experiment: commit}
        present = self._git.refs(*refs)
        # The two are always set together, so the experiment shows where the branch was left.
        known = {head: present.get(experiment)}
        if head in present and Written(self._git.path).refs_in_the_way({head: commit}, known):
            del refs[head]
        self._git.set_refs(refs)

    async def read(self, commit: str) -> Row:
        async with self._clone_in_use:
            await in_thread(self._make_clone)
            row = await self._dvc.run(
                "row",
                self._clone,
                keeps_site_cache=True,  # making its databases anew would be a third of the cost
                commit=commit,
                metrics_file=scaffold.METRICS,
                cache=self._cache,
            )
        if isinstance(row, str):
            raise UnreadableCommit(f"DVC can't read its commit: {row}")
        return dict(row or {})

    async def promote(self, name: str, commit: str, branch: str, previous: str) -> None:
        if self._git.resolve(f"refs/heads/{branch}") == commit:
            return  # an earlier process got this far
        check_can_move(self._git, branch, previous)
        ref = experiment_ref(self._base, name)
        async with self._clone_in_use:
            await in_thread(self._make_clone)
            await in_thread(self._reset_clone, previous, ref, commit)
            await self._dvc.run("apply", self._clone, ref=ref, cache=self._cache)
            differing = await in_thread(self._files_unlike, commit)
        if differing:
            raise LabError(
                f"dvc exp apply gave other files than were gated: {', '.join(differing[:5])}"
            )
        self._git("update-ref", f"refs/heads/{branch}", commit, previous)

    def _make_clone(self) -> None:
        if self._is_cloned:
            return
        remove_tree(self._clone)
        self._git("init", "--quiet", "--template=", "--initial-branch=trunk", self._clone)
        git_dir = self._clone / ".git"
        alternates = f"{self._git_dir / 'objects'}\n"
        (git_dir / "objects/info/alternates").write_text(alternates, encoding="utf-8")
        shallow = self._git_dir / "shallow"
        if shallow.exists():
            (git_dir / "shallow").write_bytes(shallow.read_bytes())
        (git_dir / "info").mkdir()
        (git_dir / "info/attributes").write_text(_ATTRIBUTES)
        (git_dir / "info/exclude").write_text("\n".join(STUB_EXCLUDES) + "\n")
        with (git_dir / "config").open("a") as config:
            config.write(_CONFIG)
        (self._clone / ".dvc").mkdir()
        self._is_cloned = True

    def _reset_clone(self, previous: str, ref: str, commit: str) -> None:
        clone = Git(self._clone)
        clone("reset", "--quiet", "--hard", previous)
        # `dvc exp apply` is a forced checkout, and a stray file makes it bring deleted ones back.
        clone("clean", "--quiet", "-ffdx", "--exclude=/.dvc/tmp")
        clone("update-ref", ref, commit)

    def _files_unlike(self, commit: str) -> list[str]:
        clone = Git(self._clone)
        clone("read-tree", "--reset", commit)
        return clone.paths("ls-files", "--modified", "--deleted", "--others", "--exclude-standard")
