"""Takes a trivial change through every step of a winner, before anything is paid for.

The change is a comment in real source. So the project's build runs as it will for a node.
"""

import codecs
from dataclasses import dataclass
from pathlib import Path
from posixpath import splitext

from arbor.config import Config
from arbor.errors import LabError, UsageError
from arbor.guesses.file_kinds import comment_marks
from arbor.lab import untrusted
from arbor.lab.checkouts.worktree import Worktrees
from arbor.lab.compute.processes import in_thread
from arbor.lab.dvc.commits import Commits
from arbor.lab.dvc.store import ExperimentStore
from arbor.lab.repo.builds import built_files_in
from arbor.lab.repo.editable import editable_files
from arbor.lab.repo.paths import is_within
from arbor.lab.repo.project import Project
from arbor.lab.repo.reads import Reads
from arbor.lab.sandbox.seal import Seal
from arbor.measure.measurer import Measurer
from arbor.tree import Code, Measurement

_NAME = "rehearsal"
_FILE = "NOTES-rehearsal.md"
_COMMAND_TIMEOUT = 600  # seconds
_LONGEST_REPEATED = 120  # seconds. A longer evaluation is not paid for again


@dataclass(frozen=True)
class Rehearsal:
    config: Config
    project: Project
    seal: Seal
    worktrees: Worktrees
    commits: Commits
    experiments: ExperimentStore
    measurer: Measurer

    async def run(self, run_name: str, trunk: str, baseline: Measurement) -> None:
        """Raise `UsageError` if something would stop a winner. `trunk` is the baseline's commit."""
        try:
            sources = self._sources(baseline)
            code = await self._edit(trunk, sources)
            run = await self._evaluate(code, baseline, sources)
            await self._promote(run_name, code, run, trunk)
        except LabError as error:
            problem = (
                "A rehearsal with a trivial change failed, so no winner could merge, "
                "and nothing was spent"
            )
            raise UsageError(f"{problem}: {error}", public=f"{problem}: {error.public}") from None

    def _sources(self, baseline: Measurement) -> list[str]:
        """Return an editable source file of each language, of those that the baseline opened."""
        names = editable_files(self.project)
        if reads := Reads.of([baseline], self.measurer.runs.files):
            names = [name for name in names if name in reads.on_dev]
        names = self._without_upstream_code(names)
        by_suffix: dict[str, str] = {}
        for name in sorted(names, key=lambda name: name.count("/")):  # vendored code lies deeper
            suffix = splitext(name)[1]
            if suffix in comment_marks():
                by_suffix.setdefault(suffix, name)
        return list(by_suffix.values())

    def _without_upstream_code(self, names: list[str]) -> list[str]:
        """Leave out what the user's earlier stages may read, since a comment would run them."""
        pipeline = self.project.pipeline
        scorer = pipeline.stages.get("dev")
        if not scorer or not scorer.upstream:
            return names
        theirs = [dep for stage in scorer.upstream for dep in pipeline.all[stage].deps]
        own = pipeline.all[scorer.name].deps
        return [name for name in names if name in own and not is_within(name, theirs)]

    async def _edit(self, trunk: str, sources: list[str]) -> Code:
        worktree = self.worktrees.get(_NAME)
        try:
            await worktree.open(_NAME, trunk, trunk)
            for name in sources:
                _add_comment(worktree.root, name)
            command = f"echo A rehearsal > {_FILE}"
            exit_code, output = await worktree.run(command, timeout=_COMMAND_TIMEOUT)
            snapshot = await worktree.snapshot("Rehearse")
        finally:
            await in_thread(worktree.remove)
        if exit_code != 0:
            raise LabError(f"an executor's command can't run: {output}")
        for objection in snapshot.objections:
            if _FILE not in objection:  # task.editable need not allow this file
                raise LabError(f"it would be void, since {objection}")
        return snapshot.code

    async def _evaluate(self, code: Code, baseline: Measurement, sources: list[str]) -> Measurement:
        task = self.config.task
        writable = self.seal.boundaries.writable
        shared_builds = await in_thread(built_files_in, writable)
        may_cost_money = bool(task.env)  # it is given keys
        is_dear = may_cost_money or baseline.seconds > _LONGEST_REPEATED
        # Only a run shows whether those files are a build that one node would leave to the next.
        if task.eval.manual or (is_dear and not shared_builds):
            return baseline
        run = await self.measurer.measure(code, "dev", self.config.seed, purpose="trunk")
        if run.score is None:
            raise LabError(f"{run.error}{_advice(sources)}")
        _check_builds_are_apart(shared_builds, await in_thread(built_files_in, writable))
        return run

    async def _promote(self, run_name: str, code: Code, run: Measurement, trunk: str) -> None:
        commit = self.commits.with_result(code, run, "Rehearse")
        await self.experiments.read(commit)
        branch = f"{self.config.git.branch_prefix}/{run_name}/{_NAME}"
        try:
            self.project.git.set_refs({f"refs/heads/{branch}": trunk})
            await self.experiments.promote(f"{run_name}-{_NAME}", commit, branch, trunk)
        finally:
            self.project.git.set_refs({f"refs/heads/{branch}": None})


def _add_comment(root: Path, name: str) -> None:
    """Put a comment first in a source file, where formatters accept one, but after any shebang."""
    content = untrusted.read(root, name)
    if content is None or b"\0" in content:  # such as UTF-16
        return
    start = len(codecs.BOM_UTF8) if content.startswith(codecs.BOM_UTF8) else 0
    if content.startswith(b"#!"):
        start = content.find(b"\n") + 1 or len(content)
    line_end = "\r\n" if b"\r\n" in content else "\n"
    comment = f"{comment_marks()[splitext(name)[1]]} A rehearsal.{line_end}".encode()
    (root / name).write_bytes(content[:start] + comment + content[start:])


def _advice(sources: list[str]) -> str:
    if not sources:
        return ""
    return (
        f"\nThe change was a comment in {', '.join(sources)}. If the build can't write an ignored "
        "file, Arbor took that for an input: delete it, or list your real inputs in task.data. "
        "If that source must stay as it is, add it to task.protected."
    )


def _check_builds_are_apart(before: dict[Path, object], after: dict[Path, object]) -> None:
    """Refuse a built file that other source has replaced. A cache would have added a new one."""
    replaced = sorted(path for path, mark in before.items() if after.get(path, mark) != mark)
    if replaced:
        raise UsageError(
            f"The evaluation builds {replaced[0]} in a folder that sandbox.writable shares, so one "
            "experiment could be scored on another's build. Nothing was spent. Have it build "
            "inside the repository or in $TMPDIR, and take that folder out of sandbox.writable."
        )
