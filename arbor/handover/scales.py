"""Weighs any commits against each other, in a study that is thrown away, with seeds that no study has used."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from arbor.config import Settings
from arbor.errors import NoScore
from arbor.gate.carry import Carrying
from arbor.gate.rule import Evidence, Sample
from arbor.gate.rules.noise import NoiseRule
from arbor.gate.rules.paired import PairedRule
from arbor.gate.statistics import gain_interval, mean, scores, varies
from arbor.gate.tradeoffs import Tradeoffs
from arbor.lab import scaffold
from arbor.study.lifecycle.dry_run import throwaway
from arbor.study.study import Study
from arbor.text import number
from arbor.tree import Code, Record, Split, Verdict
from arbor.tree.journal import append_line
from arbor.tree.session import digest


class Figure(Record):
    name: str
    before: float
    after: float


class Outcome(Record):
    """Of one commit against another."""

    split: Split
    metric: str
    direction: str
    before: float
    after: float
    gain: float  # positive is better in either direction
    interval: tuple[float, float] | None
    runs: tuple[int, int]
    is_noisy: bool  # its runs vary
    is_proven: bool
    reason: str
    others: list[Figure] = []  # objectives and guards

    @property
    def percent(self) -> float | None:
        return 100 * self.gain / abs(self.before) if self.before else None


@dataclass
class Side:
    """A commit's runs on one split. Those of one `label` are taken once, and found again after a stop."""

    code: Code
    split: Split
    label: str
    name: str  # for the user
    runs: list[Sample] = field(default_factory=list)


class Scales:
    def __init__(
        self, study: Study, salt: str, memory: Path | None, say: Callable[[str], None]
    ) -> None:
        self.study, self.lab, self.config, self.objective = (
            study,
            study.lab,
            study.config,
            study.tree.objective,
        )
        self._salt, self._memory, self._say = salt, memory, say
        self.data = self.lab.data_digests() if memory else {}
        self._inputs = digest(
            repr((self.data, self.lab.base, self.config.task.model_dump())).encode()
        )
        self._known: dict[str, Sample] = {}
        self._length = 0
        with suppress(
            FileNotFoundError, ValueError, TypeError
        ):  # a line that a crash tore is taken again
            for line in memory.read_bytes().splitlines(keepends=True) if memory else []:
                key, sample = json.loads(line[: line.index(b"\n")])
                self._known[key], self._length = Sample(**sample), self._length + len(line)

    def code(self, tree: str) -> Code:
        """Of a tree without Arbor's files. It gets the user's own artifacts, unless it has any."""
        git, own = self.lab.git, self.study.tree.started.code.commit
        commit = git("commit-tree", "--no-gpg-sign", "-p", self.lab.base, f"{tree}^{{tree}}")
        pointer = git.resolve(f"{commit}:{scaffold.ARTIFACTS}") or git.resolve(
            f"{own}:{scaffold.ARTIFACTS}"
        )
        blobs = dict.fromkeys(self.lab.policy.results) | {scaffold.ARTIFACTS: pointer}
        return git.commit_on(commit, blobs, "To be weighed")

    async def run(self, side: Side) -> None:
        """Once more. Raises `NoScore`."""
        mark = digest(
            repr((self._salt, side.label, side.code.tree, side.split, len(side.runs))).encode()
        )
        if (key := f"{mark}-{self._inputs}") not in self._known:
            run = await self.study.measurer.measure(
                side.code, side.split, int(mark, 16) % 2**31, purpose="proof"
            )
            if run.score is None:
                problem = f"{side.name} has no score on {side.split}"
                raise NoScore(f"{problem}: {run.error}", public=f"{problem}.")
            task = self.config.task
            examples = None if task.metric.exact else self.study.session.examples(run)
            self._known[key] = sample = Sample(run.score, examples, task.eval.examples, run.metrics)
            if self._memory:
                self._length = append_line(
                    self._memory, self._length, json.dumps([key, asdict(sample)]).encode()
                )
            self._say(f"  {side.name}: {side.split} {number(run.score)}")
        side.runs.append(self._known[key])

    def tradeoffs(self, baseline: Side) -> Tradeoffs:
        return Tradeoffs(self.config.task, baseline.runs, baseline.runs, baseline.runs)

    async def duel(self, before: Side, after: Side, risk: float, fewest: int = 1) -> Outcome:
        """The gate's noise rule, with the sides run in turns. `fewest` runs of each, if they vary."""
        config, most = self.config, self.config.gate.max_repeats
        kind = PairedRule if config.task.eval.exclusive else NoiseRule
        judge = Carrying(
            kind(config.coordinator.merge_threshold, risk, most, planned=1), True
        ).judge_pile
        while True:
            is_noisy = any(varies(scores(side.runs)) for side in (before, after))
            if len(after.runs) < (min(fewest, most) if is_noisy else 1) or len(before.runs) > len(
                after.runs
            ):
                side = before if len(before.runs) <= len(after.runs) else after
            else:
                evidence = Evidence(
                    self.objective, before.runs, (), after.runs, risk=risk, against=before.name
                )
                if isinstance(
                    step := self.tradeoffs(before).judge(evidence, judge, judge), Verdict
                ):
                    return self._outcome(before, after, step, is_noisy)
                side = before if step == "trunk" else after
            await self.run(side)

    def _outcome(self, before: Side, after: Side, verdict: Verdict, is_noisy: bool) -> Outcome:
        task, estimate = self.config.task, gain_interval(self.objective, before.runs, after.runs)
        ids = [{frozenset(run.examples or ()) for run in side.runs} for side in (before, after)]
        problems = [f"But {broken}." for broken in self.tradeoffs(before).broken(after.runs)]
        problems += (
            ["But it was scored on other examples."]
            if len(ids[0]) == 1 and ids[0] != ids[1]
            else []
        )
        sides = [[run.metrics for run in side.runs] for side in (before, after)]
        means = {
            name: [sum(float(metrics[name]) / len(side) for metrics in side) for side in sides]
            for name in {**task.objectives, **task.guards}
            if all(name in metrics for side in sides for metrics in side)
        }
        return Outcome(
            split=before.split,
            metric=self.objective.metric,
            direction=self.objective.direction,
            before=mean(before.runs),
            after=mean(after.runs),
            gain=estimate.gain,
            interval=(not verdict.objective and verdict.interval) or estimate.interval,
            runs=(len(before.runs), len(after.runs)),
            is_noisy=is_noisy,
            is_proven=verdict.merge
            and not problems
            and bool(verdict.interval or task.metric.exact),
            reason=" ".join([verdict.reason, *problems]),
            others=[
                Figure(name=name, before=pair[0], after=pair[1]) for name, pair in means.items()
            ],
        )


@asynccontextmanager
async def scales(
    settings: Settings, salt: str, say: Callable[[str], None], memory: Path | None = None
) -> AsyncIterator[Scales]:
    """`salt` chooses the seeds. `memory` is a file that keeps the runs, for as long as data and settings stay."""
    async with throwaway(settings, gated=False) as study:
        yield Scales(study, salt, memory, say)
