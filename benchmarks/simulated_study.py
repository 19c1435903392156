"""A study of simulated commits, in which the real rules decide as they do in a real one."""

from collections.abc import Callable
from dataclasses import dataclass, field

from arbor.config.schema.config import Config
from arbor.gate.carry import DevRuns, Spent, make_carrying
from arbor.gate.rule import Evidence, Repeat, Sample
from arbor.gate.rules import make_rule
from arbor.gate.statistics import Estimate, gain_interval, scores, varies
from arbor.tree.objective import Objective
from arbor.tree.records import Verdict

OBJECTIVE = Objective()


@dataclass(eq=False)
class Commit:
    true: float
    run: Callable[[str], Sample]  # on a split
    is_idle: bool = False  # its own change does nothing
    dev: list[Sample] = field(default_factory=list)
    contest: list[Sample] = field(default_factory=list)
    fresh: list[Sample] = field(default_factory=list)
    proof: list[Sample] = field(default_factory=list)
    verdict: Verdict | None = None

    @property
    def held_out(self) -> list[Sample]:
        return [*self.contest, *self.fresh, *self.proof]


class SimulatedStudy:
    def __init__(self, config: Config, baseline: Commit) -> None:
        self._rule, self._carrying = make_rule(config), make_carrying(config)
        self.baseline = self.trunk = baseline
        self.pile: list[Commit] = []
        self.merged: list[Commit] = []
        self.rode_along: list[Commit] = []  # merged as part of a pile
        self.runs = self._judged = self._tries = 0
        self._noisy: dict[Commit, list[float]] = {}
        baseline.dev.append(baseline.run("dev"))
        self._settle()

    @property
    def tip(self) -> Commit:
        return self.pile[-1] if self.pile else self.trunk

    def _measure(self, commit: Commit, *lists: list[Sample]) -> None:
        self.runs += 1
        run = commit.run("test")
        for runs in lists:
            runs.append(run)
        if varies(found := scores(commit.held_out)):
            self._noisy[commit] = found

    def _others(self, *sides: Commit | None) -> list[list[float]]:
        return [runs for commit, runs in self._noisy.items() if commit not in sides]

    def _evidence(self, candidate: Commit | None = None, stale: int = 0) -> Evidence:
        tip, runs = self.tip, candidate.contest if candidate else ()
        won_with = tip.contest + tip.fresh[:stale]
        return Evidence(
            OBJECTIVE, tip.fresh[stale:], won_with, runs, self._others(tip, candidate), self._judged
        )

    def _settle(self) -> None:
        tip = self.tip
        while self._rule.needs_trunk_run(self._evidence()):
            self._measure(tip, tip.fresh)
        if (
            self._carrying
            and self._carrying.needs_dev_run(self._evidence())
            and tip.verdict
            and len(tip.dev) == 1
        ):
            tip.dev.append(tip.run("dev"))

    def experiment(self, candidate: Commit, screens: bool = True) -> None:
        """Without `screens`, every candidate reaches the gate."""
        carrying, tip = self._carrying, self.tip
        candidate.dev.append(candidate.run("dev"))
        dev = DevRuns(tip.dev[1:] or tip.dev, candidate.dev)
        passes = (
            carrying.admits(self._evidence(), dev)
            if carrying
            else dev.candidate[0].score > dev.tip[0].score
        )
        if screens and not passes:
            return
        stale = len(tip.fresh) if self._rule.in_turns else 0
        step: Verdict | Repeat = "candidate"
        while not isinstance(step, Verdict):
            self._measure(
                *((candidate, candidate.contest) if step == "candidate" else (tip, tip.fresh))
            )
            evidence = self._evidence(candidate, stale)
            step = carrying.judge(evidence, dev) if carrying else self._rule.judge(evidence)
        self._judged, candidate.verdict = self._judged + 1, step
        if step.merge or step.carry:
            self.pile.append(candidate)
            if step.merge and len(self.pile) == 1:
                self._take_pile()
            self._settle()
            if (
                self.pile
                and carrying
                and carrying.is_interim_test_due(
                    [commit.verdict for commit in self.pile if commit.verdict]
                )
            ):
                self.try_pile(is_last=False)

    def _take_pile(self) -> None:
        self.trunk, self.merged, self.pile = self.tip, self.merged + self.pile, []
        if self._carrying:
            self._judged = self._tries = 0

    def try_pile(self, is_last: bool = True) -> None:
        if not (self.pile and (carrying := self._carrying)):
            return
        tip, trunk, verdicts = (
            self.tip,
            self.trunk,
            [commit.verdict for commit in self.pile if commit.verdict],
        )
        risk = carrying.alpha_for_pile(
            verdicts, Spent(self._judged, self._tries, bool(self.merged)), is_last
        )
        is_noisy = bool(self._noisy)
        sides = {
            "trunk": [] if is_noisy else trunk.held_out,
            "candidate": [] if is_noisy else tip.held_out,
        }
        flattery = sum(verdict.flattery for verdict in verdicts)
        while True:
            evidence = Evidence(
                OBJECTIVE, sides["trunk"], (), sides["candidate"], self._others(), 0, risk, flattery
            )
            if isinstance(step := carrying.judge_pile(evidence), Verdict):
                break
            commit = trunk if step == "trunk" else tip
            self._measure(commit, commit.proof, sides[step])
        self._tries += not verdicts[-1].merge
        if step.merge:
            self.rode_along += self.pile
            self._take_pile()
        elif carrying.should_shed(evidence, is_last):
            self.pile = []

    def estimate(self, commit: Commit) -> Estimate:
        """As a report states it."""
        return gain_interval(
            OBJECTIVE, self.baseline.held_out, commit.held_out, self._others(self.baseline, commit)
        )
