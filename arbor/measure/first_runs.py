"""The baseline's first runs show which files it needs, which it writes, and which are held out."""

import json
from collections.abc import Callable
from pathlib import Path

from arbor.lab.repo import scaffold
from arbor.lab.repo.dev_data import find_dev_data
from arbor.lab.repo.held_out_files import HeldOutGuess
from arbor.lab.repo.paths import is_within
from arbor.lab.repo.project import Project
from arbor.lab.repo.reads import Reads
from arbor.measure.file_guesses import check_builds_follow_source
from arbor.measure.measurer import Measurer, no_score
from arbor.text import one_line
from arbor.tree import Measurement, Sharing

# What the first runs get: no result or build of the user's own, unless they fail without it.
LEAN = Sharing(settled=False, leftovers=False, builds=False)
_MOST_WRITTEN = 500  # files that are remembered


class FirstRuns:
    def __init__(
        self,
        project: Project,
        measurer: Measurer,
        writable: list[Path],
        seed: int,
        fixed_seed: bool,
    ) -> None:
        """`writable` are the folders of `sandbox.writable`. `fixed_seed` is the gate rule's."""
        self._project = project
        self._inputs = project.inputs
        self._measurer = measurer
        self._store = measurer.runs
        self._writable = writable
        self._seed = seed
        self._fixed_seed = fixed_seed
        # What an earlier study found to be held out. Its agents wrote a part of this baseline, so
        # what that code opens is no guide to what dev may read.
        sharing = self._inputs.sharing
        self._known = {"hidden": sharing.hidden, "labels": sharing.labels}

    async def settle_inputs(self, say: Callable[[str], None]) -> Measurement:
        """Find the fewest inputs with which the baseline runs, and return its dev run."""
        inputs = self._inputs
        runs = await self._add_inputs_until_scored(await self._run())
        if _has_failed(runs) and any(self._known.values()) and not inputs.sharing.settled:
            self._known = {}  # the evaluation has changed, and dev needs one of those files
            runs = await self._run_with(afresh=True, **LEAN.model_dump())
            runs = await self._add_inputs_until_scored(runs)
        _raise_unless_scored(runs)
        if inputs.sharing.settled:
            return runs[0]

        reads = Reads.of(runs, self._store.files)
        written = self._written_by(runs)
        check_builds_follow_source(self._project, reads, written)
        overwritten = [name for name in inputs.copies if name in written]
        held_out = HeldOutGuess(self._project, reads, written, self._writable)
        found = [*held_out.hidden, *held_out.labels]
        dev_data = find_dev_data(self._project, reads, found, written)
        # A run that merely listed the files that are now hidden may score otherwise without them.
        runs = await self._run_with(
            afresh=bool(overwritten or found),
            settled=True,
            written=written,
            inputs=inputs.data if self._project.task.data is None else None,
            hidden=held_out.hidden,
            labels=held_out.labels,
            exposed=held_out.exposed,
            dev_data=dev_data,
        )
        if _has_failed(runs) and overwritten:  # it reads them as well, as with a database
            runs = await self._run_with(afresh=True, copied=overwritten)
        for fewer_hidden in held_out.retreats():
            if _has_failed(runs):
                runs = await self._run_with(afresh=True, **fewer_hidden)
        _raise_unless_scored(runs)
        for notice in self._notices():
            say(notice)
        return runs[0]

    async def _add_inputs_until_scored(self, runs: list[Measurement]) -> list[Measurement]:
        inputs = self._inputs
        if _has_failed(runs) and inputs.untracked and not inputs.sharing.untracked:
            runs = await self._run_with(afresh=True, untracked=True)
        if _has_failed(runs) and inputs.leftovers and not inputs.sharing.leftovers:
            runs = await self._run_with(afresh=True, leftovers=True)
        if _has_failed(runs) and inputs.builds and not inputs.sharing.builds:
            runs = await self._run_with(afresh=True, builds=True)
        return runs

    async def _run(self) -> list[Measurement]:
        """Run on dev, and on test while that can show something. Known runs cost nothing."""
        baseline = self._store.baseline
        assert baseline.code
        failures = [
            run for run in baseline.measurements if run.split == "dev" and run.score is None
        ]
        dev = await self._measurer.measure(
            baseline.code, "dev", self._seed, node=baseline, take=len(failures)
        )
        inputs = self._inputs
        sharing = inputs.sharing
        may_differ = inputs.copies or inputs.leftovers or inputs.untracked or sharing.written
        is_telling = may_differ or sharing.labels or not sharing.settled
        if dev.score is None or not self._project.task.eval.test or not is_telling:
            return [dev]
        if earlier := baseline.runs("test"):
            return [dev, earlier[0]]
        return [dev, await self._measurer.repeat(baseline, "test", "trunk", self._fixed_seed)]

    async def _run_with(self, afresh: bool, **changes: object) -> list[Measurement]:
        sharing = self._store.sharing.model_copy(update=changes)
        for kind, known in self._known.items():
            names = list(dict.fromkeys([*known, *getattr(sharing, kind)]))
            sharing = sharing.model_copy(update={kind: names})
        self._store.share(sharing, afresh)
        self._inputs.share(sharing)
        return await self._run()

    def _written_by(self, runs: list[Measurement]) -> list[str]:
        project = self._project
        names = set()
        for run in runs:
            content = self._store.files.read(run, scaffold.kept_name(scaffold.WRITTEN))
            for name in json.loads(content or "[]"):
                names.add(name)
                if project.task.eval.final:  # it isn't run yet, and is taken to write alike
                    names.add(name.replace(run.split, "final"))

        writable = [path for path in self._writable if project.repo in path.parents]
        shared_folders = [path.relative_to(project.repo).as_posix() for path in writable]
        written = []
        for name in sorted(names):
            if not project.policy.is_masked(name) and not is_within(name, shared_folders):
                written.append(name)
        return written[:_MOST_WRITTEN]

    def _notices(self) -> list[str]:
        inputs = self._inputs
        sharing = inputs.sharing
        results = [name for name in inputs.leftovers if name.rstrip("/") not in inputs.logs]
        notices = []
        if results and not sharing.leftovers:
            notices.append(
                "Evaluations go without these ignored files, which look like results of your own "
                f"runs: {_listed(results)}. If one is an input, list your inputs in task.data."
            )
        if results and sharing.leftovers:
            notices.append(
                "The baseline needs ignored files that look like results, so these are inputs, the "
                f"same for every node: {_listed(results)}. "
                "If your code makes one, make it in the evaluation too."
            )
        if inputs.untracked and sharing.untracked:
            notices.append(
                "The baseline needs files that are not committed, so these are shared, and no node "
                f"can change them: {_listed(inputs.untracked)}. Commit those that a clone needs."
            )
        if sharing.copied:
            notices.append(
                "The baseline needs these ignored files and changes them, so each run gets a copy: "
                f"{_listed(sharing.copied)}."
            )
        return notices


def _listed(names: list[str]) -> str:
    return one_line(", ".join(names), 200)


def _has_failed(runs: list[Measurement]) -> bool:
    """Return whether the last run failed in a way that more files could cure."""
    return runs[-1].score is None and runs[-1].failure != "timeout"


def _raise_unless_scored(runs: list[Measurement]) -> None:
    if runs[-1].score is None:
        raise no_score(runs[-1])
