"""Nodes as git branches and DVC experiments, and their promotion to trunk."""

import asyncio
from pathlib import Path

from arbor.errors import LabError
from arbor.lab.checkouts.untrusted import remove_tree
from arbor.lab.compute.processes import in_thread
from arbor.lab.dvc import artifacts, scaffold
from arbor.lab.lab import Lab
from arbor.lab.repo.git import Git
from arbor.lab.repo.paths import is_within
from arbor.lab.repo.replay import replay
from arbor.tree import Code, Measurement


def experiment_ref(base: str, name: str) -> str:
    """Every node hangs from the user's HEAD, so that plain `dvc exp show` lists them all."""
    return f"refs/exps/{base[:2]}/{base[2:]}/{name}"


def keeping_ref(run: str, commit: str = "") -> str:
    """It keeps a commit that the journal names from `git gc`."""
    return f"refs/arbor/{run}/{commit}"


def code_diff(git: Git, before: str, after: str, leave_out: list[str]) -> str:
    """Without the files that Arbor generates."""
    excluded = [
        f":(exclude,literal){path}" for path in [scaffold.FOLDER, scaffold.LOCK, *leave_out]
    ]
    return git(
        "diff-tree", "-p", "-M", "--no-ext-diff", "--no-textconv", before, after, "--", *excluded
    )


class Experiments:
    def __init__(self, lab: Lab) -> None:
        self._lab, self._git = lab, lab.git
        # A clone that shares the objects. `dvc exp apply` has one backup ref a repository, and would erase the user's.
        self._clone = lab.work / "trunk"
        self._clone_in_use = asyncio.Lock()
        self._cache, self._cloned = str(self._clone / ".dvc" / "cache"), False

    def keep(self, commits: list[str]) -> None:
        if commits:
            self._git.set_refs(
                {keeping_ref(self._lab.session.name, commit): commit for commit in commits}
            )

    async def commit_scaffold(self) -> Code:
        lab = self._lab
        with lab.scratch() as folder, lab.scratch() as store:
            texts = scaffold.files(
                self._git, lab.base, lab.config.task, lab.pipeline.stages.get("dev"), lab.redact
            )
            files = {path: Path(folder, str(number)) for number, path in enumerate(texts)}
            for path, file in files.items():
                file.write_text(texts[path], encoding="utf-8", errors="surrogateescape")
            if pointer := await artifacts.store(lab, lab.repo, Path(store)):
                files[scaffold.ARTIFACTS] = pointer
            blobs = dict.fromkeys([*lab.policy.results, scaffold.KEPT]) | self._git.store(files)
        return self._git.commit_on(lab.base, blobs, "Add Arbor's evaluation stage")

    def commit_result(self, code: Code, run: Measurement | None, node: str, message: str) -> str:
        """Adds the lock, params and metrics of a dev run. Without one, only params: never trunk's score."""
        lab = self._lab
        with lab.scratch() as scratch:
            if run:
                left = run.files or map(scaffold.kept_name, lab.reports)
                names = {
                    path: name
                    for name in left
                    if is_within(path := scaffold.kept_path(name), lab.reports)
                }
                folder = lab.session.eval_dir(run.key)
                files = {
                    path: folder / name
                    for path, name in names.items()
                    if lab.session.evidence(run, name)
                }
            else:
                files = {scaffold.PARAMS: Path(scratch, "params")}
                files[scaffold.PARAMS].write_text(scaffold.params_file(node, lab.config.seed, {}))
            return self._git.commit_on(code.commit, self._git.store(files), message).commit

    def succeeding(self, code: Code, tip: str) -> Code:
        """The same files, in a commit that has the tip among its parents."""
        parents = ["-p", tip, "-p", code.commit]
        commit = self._git(
            "commit-tree",
            "--no-gpg-sign",
            *parents,
            code.tree,
            stdin=b"Take the place of trunk's line",
        )
        return Code(commit=commit, tree=code.tree)

    def combined(self, start: str, others: list[str]) -> str:
        """A commit with the others' edits too, but for lines that were changed already."""
        for other in others:
            tree = replay(
                self._git, self._git("merge-base", start, other), other, start, wins=False
            ).tree
            start = self._git("commit-tree", "--no-gpg-sign", "-p", start, tree, stdin=b"Combine")
        return start

    def diff(self, before: str, after: str) -> str:
        return code_diff(
            self._git, before, after, [*self._lab.reports, *self._lab.policy.tracked_but_masked()]
        )

    async def table_row(self, commit: str) -> dict[str, float | bool] | str:
        """Or why DVC can't read the commit."""
        async with self._clone_in_use:
            await in_thread(self._make_clone)
            # Making its databases anew would be a third of the cost.
            found = await self._lab.dvc(
                "row",
                self._clone,
                keeps_site_cache=True,
                commit=commit,
                metrics_file=scaffold.METRICS,
                cache=self._cache,
            )
        return found if isinstance(found, str) else dict(found or {})

    def _make_clone(self) -> None:
        if self._cloned:
            return
        remove_tree(self._clone)
        self._git("init", "--quiet", "--template=", "--initial-branch=trunk", self._clone)
        meta = self._clone / ".git"
        (meta / "objects/info/alternates").write_text(
            f"{self._lab.git_dir / 'objects'}\n", encoding="utf-8"
        )
        if (shallow := self._lab.git_dir / "shallow").exists():
            (meta / "shallow").write_bytes(shallow.read_bytes())
        (meta / "info").mkdir()
        # DVC's checkout doesn't run filters such as LFS, so neither may git's.
        (meta / "info/attributes").write_text("* -filter -text -ident -working-tree-encoding\n")
        (meta / "info/exclude").write_text("\n".join(scaffold.STUB_EXCLUDES) + "\n")
        with (meta / "config").open(
            "a"
        ) as config:  # a candidate's links become plain files, which DVC can't follow
            config.write(
                "[user]\nname = Arbor\nemail = arbor@localhost\n[core]\nautocrlf = false\nsymlinks = false\n"
            )
        (self._clone / ".dvc").mkdir()
        self._cloned = True

    async def promote(self, ref: str, candidate: str, trunk_branch: str, previous: str) -> None:
        """Moves trunk to the very commit that was gated, or raises and leaves it."""
        trunk = f"refs/heads/{trunk_branch}"
        if (now := self._git.resolve(trunk)) == candidate:
            return  # an earlier process got this far
        if now != previous:
            raise LabError(
                f"{trunk_branch} was moved by hand. Put it back: git branch -f {trunk_branch} {previous}"
            )
        if place := self._git.checked_out_at(trunk_branch):
            raise LabError(
                f"{trunk_branch} is checked out in {place}. Run `git switch --detach` there, and resume."
            )
        async with self._clone_in_use:
            await in_thread(self._make_clone)
            clone = Git(self._clone)
            await in_thread(self._reset, clone, previous, ref, candidate)
            await self._lab.dvc("apply", self._clone, ref=ref, cache=self._cache)
            if differing := await in_thread(self._differences, clone, candidate):
                raise LabError(
                    f"dvc exp apply gave other files than were gated: {', '.join(differing[:5])}"
                )
        self._git("update-ref", trunk, candidate, previous)

    def _reset(self, clone: Git, previous: str, ref: str, candidate: str) -> None:
        """`dvc exp apply` is a forced checkout, and a stray file makes it bring deleted ones back."""
        clone("reset", "--quiet", "--hard", previous)
        clone("clean", "--quiet", "-ffdx", "--exclude=/.dvc/tmp")
        clone("update-ref", ref, candidate)

    def _differences(self, clone: Git, candidate: str) -> list[str]:
        clone("read-tree", "--reset", candidate)
        return clone.paths("ls-files", "--modified", "--deleted", "--others", "--exclude-standard")
