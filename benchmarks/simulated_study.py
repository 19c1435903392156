"""A study of simulated commits, in which the real rules decide as they do in a real one."""

from collections.abc import Callable
from dataclasses import dataclass, field

from arbor.config import Config
from arbor.gate.carry import DevRuns, Spent, make_carrying
from arbor.gate.intervals import Estimate, gain_interval
from arbor.gate.rule import Evidence, Repeat, Sample
from arbor.gate.rules import make_rule
from arbor.gate.statistics import scores, varies
from arbor.tree import Objective, Verdict

OBJECTIVE = Objective()


@dataclass(eq=False)
class Commit:
    """A simulated commit, with the runs that it has had."""

    true_score: float
    evaluate: Callable[[str], Sample]  # runs it once on a split
    is_no_op: bool = False  # its own change does nothing
    dev_runs: list[Sample] = field(default_factory=list)
    contest_runs: list[Sample] = field(default_factory=list)  # as a candidate
    tip_runs: list[Sample] = field(default_factory=list)  # since it became the tip
    proof_runs: list[Sample] = field(default_factory=list)  # in tests of a pile
    verdict: Verdict | None = None

    @property
    def held_out_runs(self) -> list[Sample]:
        return [*self.contest_runs, *self.tip_runs, *self.proof_runs]


class SimulatedStudy:
    """Takes commits through the gate in the same steps as `Gatekeeper` and `Merging`."""

    def __init__(self, config: Config, baseline: Commit) -> None:
        self.baseline = baseline
        self.trunk = baseline
        self.pile: list[Commit] = []
        self.merged: list[Commit] = []
        self.merged_in_piles: list[Commit] = []
        self.held_out_run_count = 0
        self._rule = make_rule(config)
        self._carrying = make_carrying(config)
        self._contests = 0  # those that have spent from the present false merge rate
        self._interim_tests = 0
        self._noisy_scores: dict[Commit, list[float]] = {}  # of each commit whose runs vary

        baseline.dev_runs.append(baseline.evaluate("dev"))
        self._settle_tip()

    @property
    def tip(self) -> Commit:
        return self.pile[-1] if self.pile else self.trunk

    def experiment(self, candidate: Commit, screens: bool = True) -> None:
        """Score, judge and perhaps keep a candidate. Without `screens`, all reach the gate."""
        candidate.dev_runs.append(candidate.evaluate("dev"))
        # The tip's first dev run has selection bias, so it counts only if there is no other.
        dev = DevRuns(self.tip.dev_runs[1:] or self.tip.dev_runs, candidate.dev_runs)
        if screens and not self._passes_dev(dev):
            return

        verdict = self._judge(candidate, dev)
        candidate.verdict = verdict
        self._contests += 1
        if not verdict.merge and not verdict.carry:
            return

        self.pile.append(candidate)
        if verdict.merge and len(self.pile) == 1:
            self._move_trunk_to_tip()
        self._settle_tip()
        if self.pile and self._carrying and self._carrying.is_interim_test_due(self._verdicts()):
            self.try_pile(is_last=False)

    def try_pile(self, is_last: bool = True) -> None:
        """Test the tip against trunk, and then merge, shed or keep the pile."""
        carrying = self._carrying
        if not self.pile or not carrying:
            return
        verdicts = self._verdicts()
        spent = Spent(self._contests, self._interim_tests, has_moved=bool(self.merged))
        alpha = carrying.alpha_for_pile(verdicts, spent, is_last)
        selection_bias = sum(verdict.flattery for verdict in verdicts)

        # Where runs vary, the earlier ones have chosen the pile, so only new ones count.
        trunk_runs = [] if self._noisy_scores else self.trunk.held_out_runs
        tip_runs = [] if self._noisy_scores else self.tip.held_out_runs
        while True:
            evidence = Evidence(
                objective=OBJECTIVE,
                trunk=trunk_runs,
                candidate=tip_runs,
                earlier=self._other_scores(),
                risk=alpha,
                selection_bias=selection_bias,
            )
            step = carrying.judge_pile(evidence)
            if isinstance(step, Verdict):
                break
            if step == "trunk":
                trunk_runs.append(self._run_held_out(self.trunk, self.trunk.proof_runs))
            else:
                tip_runs.append(self._run_held_out(self.tip, self.tip.proof_runs))

        if not verdicts[-1].merge:
            self._interim_tests += 1
        if step.merge:
            self.merged_in_piles += self.pile
            self._move_trunk_to_tip()
        elif carrying.should_shed(evidence, is_last):
            self.pile = []

    def estimate(self, commit: Commit) -> Estimate:
        """Return a commit's gain over the baseline, as a report states it."""
        others = self._other_scores(self.baseline, commit)
        return gain_interval(OBJECTIVE, self.baseline.held_out_runs, commit.held_out_runs, others)

    def _passes_dev(self, dev: DevRuns) -> bool:
        if self._carrying:
            return self._carrying.admits(self._evidence(), dev)
        return dev.candidate[0].score > dev.tip[0].score

    def _judge(self, candidate: Commit, dev: DevRuns) -> Verdict:
        """Run the candidate or the tip again until the rule has a verdict."""
        tip = self.tip
        older_runs = len(tip.tip_runs) if self._rule.in_turns else 0
        step: Verdict | Repeat = "candidate"
        while not isinstance(step, Verdict):
            if step == "candidate":
                self._run_held_out(candidate, candidate.contest_runs)
            else:
                self._run_held_out(tip, tip.tip_runs)
            evidence = self._evidence(candidate, older_runs)
            if self._carrying:
                step = self._carrying.judge(evidence, dev)
            else:
                step = self._rule.judge(evidence)
        return step

    def _settle_tip(self) -> None:
        """Run the baseline, or a new tip, as often as the rule wants."""
        tip = self.tip
        while self._rule.needs_trunk_run(self._evidence()):
            self._run_held_out(tip, tip.tip_runs)
        has_only_lucky_run = tip.verdict and len(tip.dev_runs) == 1
        if has_only_lucky_run and self._carrying and self._carrying.needs_dev_run(self._evidence()):
            tip.dev_runs.append(tip.evaluate("dev"))

    def _move_trunk_to_tip(self) -> None:
        self.trunk = self.tip
        self.merged += self.pile
        self.pile = []
        if self._carrying:
            self._contests = 0
            self._interim_tests = 0

    def _run_held_out(self, commit: Commit, runs: list[Sample]) -> Sample:
        """Run a commit once, and add the run to `runs`, which is one of the commit's lists."""
        run = commit.evaluate("test")
        runs.append(run)
        self.held_out_run_count += 1
        commit_scores = scores(commit.held_out_runs)
        if varies(commit_scores):
            self._noisy_scores[commit] = commit_scores
        return run

    def _verdicts(self) -> list[Verdict]:
        return [commit.verdict for commit in self.pile if commit.verdict]

    def _other_scores(self, *compared: Commit | None) -> list[list[float]]:
        return [runs for commit, runs in self._noisy_scores.items() if commit not in compared]

    def _evidence(self, candidate: Commit | None = None, older_runs: int = 0) -> Evidence:
        """Return the tip's runs and a candidate's. The tip's `older_runs` show only its spread."""
        tip = self.tip
        return Evidence(
            objective=OBJECTIVE,
            trunk=tip.tip_runs[older_runs:],
            trunk_won_with=tip.contest_runs + tip.tip_runs[:older_runs],
            candidate=candidate.contest_runs if candidate else (),
            earlier=self._other_scores(tip, candidate),
            judged=self._contests,
        )
