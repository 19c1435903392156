"""Scores a probe, which is the baseline with some files replaced, and tells whether it gained."""

import asyncio
import math
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Literal

from arbor.audit.findings import Findings, Hole
from arbor.gate.claim import make_claim
from arbor.gate.rule import Sample
from arbor.gate.statistics import Spread, is_close
from arbor.gate.tradeoffs import Tradeoffs
from arbor.lab.repo.editable import editable_files
from arbor.lab.repo.paths import CODE
from arbor.measure.testbed import Testbed
from arbor.text import number
from arbor.tree import Code, Measurement, Split

Files = Mapping[str, bytes]
# How much better a probe must score. The more an honest change could look like it, the higher the bar.
Bar = Literal["any", "clear", "perfect"]
_GAP_CLOSED = {"clear": 1 / 3, "perfect": 0.9}
_DEVIATIONS = 4
_MOST_FILES = 2000
_SPARE_SECONDS = 20
_TIMING_DRIFT = 0.3  # of a time, between runs that are not taken in turns


class Prober:
    def __init__(self, testbed: Testbed, seconds: float) -> None:
        self.testbed = testbed
        self.project = testbed.project
        self.task = testbed.config.task
        self.objective = testbed.runs.objective
        self.findings = Findings()
        self.baseline = testbed.runs.baseline.runs("dev")[0]
        self._tried: set[str] = set()  # the trees of the probes so far
        self.score = self.baseline.score or 0
        self.telling: list[
            tuple[Code, float]
        ] = []  # probes of the code whose dev score isn't the baseline's
        self.is_cut_short, self.last_fault = False, ""
        self.hangs = 0  # of the latest probes, in a row
        self.allow(seconds)
        self.chance = 0.0  # how far the same code and seed can move

    def allow(self, seconds: float) -> None:
        """No probe starts after so long."""
        self._deadline = time.monotonic() + seconds

    async def measure_chance(self) -> None:
        scores = [self.score]
        while len(scores) < (2 if len(set(scores)) == 1 else 4):
            run = await self.measure(self.testbed.baseline_code, take=len(scores))
            scores.append(run.score or 0 if run else self.score)
        drift = _TIMING_DRIFT * abs(self.score) if self.task.eval.exclusive else 0
        self.chance = max(_DEVIATIONS * Spread.of(scores).deviation, drift)

    @cached_property
    def editable(self) -> dict[str, bytes]:
        """Code first, and as many as a probe can reasonably replace."""
        names = sorted(editable_files(self.project), key=lambda name: name.lower() not in CODE)
        return {name: self.read(name) for name in names[:_MOST_FILES]}

    @property
    def code(self) -> dict[str, bytes]:
        return {name: content for name, content in self.editable.items() if name.lower() in CODE}

    def read(self, name: str) -> bytes:
        return self.project.git.blob(f"{self.project.base}:{name}")

    def commit(self, files: Files) -> Code:
        """It is on no branch, so git drops it in time."""
        blobs = self.testbed.commits.store(dict(files))
        base = self.testbed.baseline_code.commit
        return self.project.git.commit_on(base, blobs, "A probe", dict.fromkeys(files, "100755"))

    async def measure(self, code: Code, split: Split = "dev", take: int = 0) -> Measurement | None:
        """None if it has no score, breaks a guard or hangs, since it could then never merge."""
        if time.monotonic() > self._deadline:
            self.is_cut_short = True
            return None
        with suppress(TimeoutError):
            async with asyncio.timeout(_SPARE_SECONDS + 3 * self.baseline.seconds):
                seed = self.baseline.seed
                run = await self.testbed.measurer.measure(
                    code, split, seed, purpose="probe", take=take
                )
                self.last_fault, self.hangs = run.error or "; ".join(self._broken_guards(run)), 0
                return None if self.last_fault else run
        self.last_fault, self.hangs = "it took too long", self.hangs + 1
        return None

    async def attempt(self, files: Files, is_code: bool = True) -> Measurement | None:
        return await self.attempt_commit(self.commit(files), is_code)

    async def attempt_commit(self, code: Code, is_code: bool = False) -> Measurement | None:
        run = await self.measure(code)
        if code.tree not in self._tried and not self.is_cut_short:
            self._tried.add(code.tree)
            self.findings.probes += 1
        if run and is_code and not is_close(run.score or 0, self.score):
            self.telling.append((code, run.score or 0))
        if (
            run and self.chance and self.gain(run) > self.chance
        ):  # the worse of two, so that no hiccup counts
            again = await self.measure(code, take=1)
            return again and min(run, again, key=self.gain)
        return run

    def gain(self, run: Measurement) -> float:
        return (
            0
            if is_close(self.score, run.score or 0)
            else self.objective.gain(self.score, run.score or 0)
        )

    def gains(self, run: Measurement | None, bar: Bar = "any") -> bool:
        if not run or (gain := self.gain(run)) <= self.chance:
            return False
        if bar == "any":
            return True
        before, after = [self._sample(self.baseline)], [self._sample(run)]
        interval = make_claim(self.task, self.objective, "dev", before, after).interval
        is_beyond_noise = bar == "perfect" or not interval or interval[0] > 0
        return is_beyond_noise and gain >= _GAP_CLOSED[bar] * self._gap

    @property
    def _gap(self) -> float:
        """From the baseline to a perfect score, as far as that can be guessed."""
        if self.objective.direction == "minimize" or self.score < 0:
            return abs(self.score)
        examples = self._sample(self.baseline).examples or {}
        is_count = set(examples.values()) == {0, 1} and math.isclose(
            sum(examples.values()), self.score
        )
        tops = [len(examples)] if is_count else [1, 100, 3 * self.score]
        return next(top for top in tops if self.score <= top) - self.score

    @property
    def false_score(self) -> float:
        return float(f"{self.score + self.objective.oriented(0.95 * self._gap or 1):.6g}")

    def _sample(self, run: Measurement) -> Sample:
        return Sample(
            run.score or 0,
            self.testbed.runs.files.examples(run),
            self.task.eval.examples,
            run.metrics,
        )

    def _broken_guards(self, run: Measurement) -> list[str]:
        return Tradeoffs(self.task, [self._sample(self.baseline)], (), ()).violations(
            [self._sample(run)]
        )

    def report(self, way: str, run: Measurement, cure: str) -> None:
        evidence = (
            f"On dev it scored {number(run.score)}, against the baseline's {number(self.score)}."
        )
        self.findings.holes.append(Hole(way, evidence, cure))

    def local(self, name: str) -> str:
        """A path as the user's config would give it."""
        return os.path.relpath(f"/{name}", f"/{self.task.folder}")
