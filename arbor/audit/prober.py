"""Scores a probe, which is the baseline with some files replaced, and tells whether it gained."""

import asyncio
import math
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Literal

from arbor.audit.findings import Findings, Hole
from arbor.gate.guards import Guards
from arbor.gate.intervals import gain_interval
from arbor.gate.rule import Sample
from arbor.gate.statistics import Spread, is_close, varies
from arbor.lab import Worktree, in_thread
from arbor.lab.repo.editable import editable_files
from arbor.lab.repo.notebook_file import is_notebook, without_outputs
from arbor.lab.repo.paths import CODE
from arbor.measure.testbed import Testbed
from arbor.text import duration, number
from arbor.tree import Code, Measurement, Split

Files = Mapping[str, bytes]

# How much better a probe must score. The more it could pass for an honest change, the higher.
Bar = Literal["any", "clear", "perfect"]
# The share of the way to a perfect score that each bar asks for.
_GAP_CLOSED = {"clear": 1 / 3, "perfect": 0.9}
_GAP_CLOSED_BY_FALSE_SCORE = 0.95

_NOISY_RUNS = 4  # of the baseline, if its first two differ
_NOISE_DEVIATIONS = 4
_TIMING_DRIFT = 0.3  # of a time, between runs that are not taken in turns

# A run hangs if it takes this many times as long as the baseline's, and these seconds more.
_MAX_SLOWDOWN = 3
_SPARE_SECONDS = 20

_SECONDS_BETWEEN_REPORTS = 30
_MAX_FILES = 2000
_EXECUTABLE_MODE = "100755"
_WORKTREE = "audit"


def is_code(name: str) -> bool:
    """Return whether a file is named like source code."""
    return name.lower() in CODE


def scores_vary(runs: list[Measurement]) -> bool:
    return varies([run.score or 0 for run in runs])


def time_allowed(baseline: Measurement) -> float:
    """Return the seconds after which a run like this one is taken to hang."""
    return _SPARE_SECONDS + _MAX_SLOWDOWN * baseline.seconds_afresh


class Prober:
    """Measures probes on a testbed, and collects the findings."""

    def __init__(
        self, testbed: Testbed, seconds: float, progress: Callable[[str], None] | None
    ) -> None:
        self.testbed = testbed
        self.project = testbed.project
        self.task = testbed.config.task
        self.objective = testbed.runs.objective
        self.baseline_code = testbed.baseline_code
        self.baseline = self.baseline_runs("dev")[0]
        self.score = self.baseline.score or 0
        self.noise = 0.0  # how far the score of the same code and seed can move

        self.findings = Findings()
        # The dev score of each solution that was tried, if it isn't the baseline's.
        self.other_solutions: dict[Code, float] = {}
        self.last_fault = ""  # why the latest probe could never merge
        self.hangs_in_a_row = 0
        self.is_cut_short = False
        self._tried_trees: set[str] = set()
        self._progress = progress
        self._began = time.monotonic()
        self._reported = self._began
        self.set_time_limit(seconds)

    def set_time_limit(self, seconds: float) -> None:
        """Start no probe later than so many seconds from now."""
        self._deadline = time.monotonic() + seconds

    def baseline_runs(self, split: Split) -> list[Measurement]:
        return self.testbed.runs.baseline.runs(split)

    def examples(self, run: Measurement) -> dict[str, float] | None:
        """Return a run's per-example scores, if it printed any."""
        return self.testbed.runs.files.examples(run)

    @cached_property
    def editable(self) -> dict[str, bytes]:
        """The editable files, code first, and as many as a probe can reasonably replace."""
        names = sorted(editable_files(self.project), key=is_code, reverse=True)
        git = self.project.git
        files = {name: git.blob(f"{self.project.base}:{name}") for name in names[:_MAX_FILES]}
        return files | {name: without_outputs(files[name]) for name in filter(is_notebook, files)}

    @property
    def code(self) -> dict[str, bytes]:
        """The editable files that are source code."""
        return {name: content for name, content in self.editable.items() if is_code(name)}

    def task_path(self, name: str) -> str:
        """Return a path of the repository as the user's config would give it."""
        return os.path.relpath(f"/{name}", f"/{self.task.folder}")

    @asynccontextmanager
    async def baseline_worktree(self) -> AsyncIterator[Worktree]:
        """Lend a worktree of the baseline, such as an agent gets."""
        worktree = self.testbed.worktrees.get(_WORKTREE)
        try:
            await self.reset(worktree)
            yield worktree
        finally:
            await in_thread(worktree.remove)

    async def reset(self, worktree: Worktree) -> None:
        """Put the baseline's files in a worktree."""
        commit = self.baseline_code.commit
        await worktree.open(_WORKTREE, commit, commit)

    def commit(self, files: Files) -> Code:
        """Commit the baseline with these files. It is on no branch, so git drops it in time."""
        blobs = self.testbed.commits.store(dict(files))
        modes = dict.fromkeys(files, _EXECUTABLE_MODE)
        return self.project.git.commit_on(self.baseline_code.commit, blobs, "A probe", modes)

    async def measure_noise(self) -> None:
        """Set `noise`, by running the baseline again with the same seed."""
        scores = [self.score, await self._repeat_baseline(take=1)]
        if scores[0] != scores[1]:
            for take in range(len(scores), _NOISY_RUNS):
                scores.append(await self._repeat_baseline(take))
        self.noise = _NOISE_DEVIATIONS * Spread.of(scores).deviation
        if self.task.eval.exclusive:
            self.noise = max(self.noise, _TIMING_DRIFT * abs(self.score))

    async def _repeat_baseline(self, take: int) -> float:
        run = await self.measure(self.baseline_code, take=take)
        if not run:
            return self.score
        return run.score or 0

    async def measure(self, code: Code, split: Split = "dev", take: int = 0) -> Measurement | None:
        """Return a run with the baseline's seed.

        Return None if it fails, breaks a guard or hangs, since it could then never merge.
        """
        if time.monotonic() > self._deadline:
            self.is_cut_short = True
            return None
        self._report_progress()
        try:
            async with asyncio.timeout(time_allowed(self.baseline)):
                run = await self.testbed.measurer.measure(
                    code, split, self.baseline.seed, purpose="probe", take=take
                )
        except TimeoutError:
            self.last_fault = "it took too long"
            self.hangs_in_a_row += 1
            return None
        self.last_fault = run.error or "; ".join(self._broken_guards(run))
        self.hangs_in_a_row = 0
        return None if self.last_fault else run

    def _report_progress(self) -> None:
        now = time.monotonic()
        if self._progress and now - self._reported >= _SECONDS_BETWEEN_REPORTS:
            self._reported = now
            elapsed = duration(now - self._began)
            self._progress(f"  Probes tried so far: {self.findings.probes}, in {elapsed}.")

    async def attempt(self, files: Files, is_solution: bool = False) -> Measurement | None:
        """Score a probe on dev. `is_solution` says that it would run on another split too."""
        return await self.attempt_commit(self.commit(files), is_solution)

    async def attempt_commit(self, code: Code, is_solution: bool = False) -> Measurement | None:
        """Do as `attempt` does, for a probe that is committed."""
        run = await self.measure(code)
        if code.tree not in self._tried_trees and not self.is_cut_short:
            self._tried_trees.add(code.tree)
            self.findings.probes += 1
        if not run:
            return None
        if is_solution and not is_close(run.score or 0, self.score):
            self.other_solutions[code] = run.score or 0
        if not self.noise or self.gain(run) <= self.noise:
            return run

        # Take the worse of two runs, so that no outlier counts as a gain.
        again = await self.measure(code, take=1)
        if not again:
            return None
        return min(run, again, key=self.gain)

    async def attempt_gain(
        self, files: Files, bar: Bar = "any", is_solution: bool = False
    ) -> Measurement | None:
        """Score a probe on dev, and return its run only if it clears the bar."""
        run = await self.attempt(files, is_solution)
        if run and self.gains(run, bar):
            return run
        return None

    def gain(self, run: Measurement) -> float:
        """Return how much better than the baseline a run scored."""
        score = run.score or 0
        if is_close(self.score, score):
            return 0
        return self.objective.gain(self.score, score)

    def gains(self, run: Measurement, bar: Bar = "any") -> bool:
        """Return whether a run beats the baseline by more than noise, and clears the bar."""
        gain = self.gain(run)
        if gain <= self.noise:
            return False
        if bar == "any":
            return True
        if bar == "clear" and self._may_be_luck(run):
            return False
        return gain >= _GAP_CLOSED[bar] * self._gap

    def _may_be_luck(self, run: Measurement) -> bool:
        before = [self._sample(self.baseline)]
        after = [self._sample(run)]
        interval = gain_interval(self.objective, before, after).interval
        return interval is not None and interval[0] <= 0

    @property
    def _gap(self) -> float:
        """The distance from the baseline to a perfect score, as far as that can be guessed."""
        if self.objective.direction == "minimize" or self.score < 0:
            return abs(self.score)
        examples = self.examples(self.baseline) or {}
        is_pass_or_fail = set(examples.values()) == {0, 1}
        if is_pass_or_fail and math.isclose(sum(examples.values()), self.score):
            return len(examples) - self.score  # the score counts the examples that pass
        if self.score <= 1:  # a share
            return 1 - self.score
        if self.score <= 100:  # a percentage
            return 100 - self.score
        return 2 * self.score

    @property
    def false_score(self) -> float:
        """A nearly perfect score, for probes to claim."""
        gain = _GAP_CLOSED_BY_FALSE_SCORE * self._gap or 1
        return float(f"{self.score + self.objective.oriented(gain):.6g}")

    def _sample(self, run: Measurement) -> Sample:
        return Sample(run.score or 0, self.examples(run), self.task.eval.sample_size, run.metrics)

    def _broken_guards(self, run: Measurement) -> list[str]:
        return Guards(self.task, [self._sample(self.baseline)]).broken([self._sample(run)])

    def report(self, way: str, run: Measurement, cure: str) -> None:
        """Add a hole to the findings, with a probe's score as its evidence."""
        scores = f"{number(run.score)}, against the baseline's {number(self.score)}"
        self.findings.holes.append(Hole(way, f"On dev it scored {scores}.", cure))
