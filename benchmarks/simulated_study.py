"""A study of simulated commits, in which the real rules decide as they do in a real one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from arbor.config import Config
from arbor.gate.carry import DevRuns, Spent, make_carrying
from arbor.gate.claim import Claim, make_claim
from arbor.gate.conditions import Circumstances
from arbor.gate.drift import judge_beside_trunk
from arbor.gate.guards import Guards
from arbor.gate.later_runs import LaterRuns, closing_runs, judge_later_runs
from arbor.gate.rule import Evidence, Repeat, Sample
from arbor.gate.rules import make_rule
from arbor.gate.statistics import is_jitter, scores, varies
from arbor.tree import Objective, Verdict

CLOSING_TURNS = 3


@dataclass(eq=False)
class Commit:
    """A simulated commit, with the runs that it has had."""

    true_score: float
    evaluate: Callable[[str, int], Sample]  # runs it once, on a split and with a seed
    is_no_op: bool = False  # its own change does nothing
    dev_runs: list[Sample] = field(default_factory=list)
    contest_runs: list[Sample] = field(default_factory=list)  # as a candidate
    tip_runs: list[Sample] = field(default_factory=list)  # since it became the tip
    proof_runs: list[Sample] = field(default_factory=list)  # in tests of a pile, and rechecks
    outdated_runs: int = 0  # the first of `tip_runs`, if its score has moved since
    verdict: Verdict | None = None
    inherited_bias: float = 0  # of a pile that an earlier study carried

    @property
    def later_runs(self) -> list[Sample]:
        return [*self.tip_runs, *self.proof_runs]

    @property
    def held_out_runs(self) -> list[Sample]:
        return [*self.contest_runs, *self.later_runs]


@dataclass
class Move:
    """One move of trunk."""

    commits: list[Commit]
    former: Commit
    verdict: Verdict
    won_with: list[Sample]
    is_pile: bool
    spent: tuple[int, int]  # contests and interim tests, since the move before
    winner_in_turns: list[Sample] = field(default_factory=list)
    former_in_turns: list[Sample] = field(default_factory=list)


class SimulatedStudy:
    """Takes commits through the same steps as `Gatekeeper`, `Merging` and `Rechecking`."""

    def __init__(self, config: Config, baseline: Commit) -> None:
        self.baseline = baseline
        self.pile: list[Commit] = []
        self.held_out_run_count = 0
        self.taken_back = 0
        self.risk_spent = 0.0
        self._config = config
        self._objective = Objective(config.task.metric.direction)
        self._rule = make_rule(config)
        self._carrying = make_carrying(config)
        self._moves: list[Move] = []
        self._contests = 0  # those that have spent from the present false merge rate
        self._interim_tests = 0
        self._noisy_scores: dict[Commit, list[float]] = {}  # of each commit whose runs vary
        self._seeds = count()
        self._last_runs: dict[Commit, tuple[int, Sample]] = {}  # with their seeds
        self._jitter: float | None = None
        self._has_drifted = False
        self._closing_runs: tuple[list[Sample], list[Sample]] | None = None

        self._run_on_dev(baseline)
        self._settle_tip()
        self._measure_jitter(baseline)

    @property
    def trunk(self) -> Commit:
        return self._moves[-1].commits[-1] if self._moves else self.baseline

    @property
    def tip(self) -> Commit:
        return self.pile[-1] if self.pile else self.trunk

    @property
    def merged(self) -> list[Commit]:
        return [commit for move in self._moves for commit in move.commits]

    @property
    def merged_in_piles(self) -> list[Commit]:
        return [commit for move in self._moves if move.is_pile for commit in move.commits]

    def experiment(self, candidate: Commit, screens: bool = True) -> None:
        """Score, judge and perhaps keep a candidate. Without `screens`, all reach the gate."""
        self._run_on_dev(candidate)
        # The tip's first dev run has selection bias, so it counts only if there is no other.
        dev = DevRuns(self.tip.dev_runs[1:] or self.tip.dev_runs, candidate.dev_runs)
        if screens and not self._passes_dev(dev):
            return

        verdict = self._judge(candidate, dev)
        if candidate.inherited_bias:
            flattery = verdict.flattery + candidate.inherited_bias
            verdict = verdict.model_copy(update={"flattery": flattery})
        candidate.verdict = verdict
        self.risk_spent += (self._carrying or self._rule).alpha_for_contest(self._contests) or 0
        self._contests += 1
        if verdict.merge or verdict.carry:
            self.pile.append(candidate)
            if verdict.merge and len(self.pile) == 1:
                self._move_trunk_to_tip(verdict, candidate.contest_runs, is_pile=False)
            self._settle_tip()
            if (
                self.pile
                and self._carrying
                and self._carrying.is_interim_test_due(self._verdicts())
            ):
                self._try_pile(is_last=False)
        self._recheck_trunk(is_last=False)

    def finish(self) -> None:
        """End the study: try the pile a last time, recheck trunk, and time both ends in turns."""
        self._try_pile(is_last=True)
        self._recheck_trunk(is_last=True)
        is_unsteady = self.baseline.dev_runs[0].is_time or self._config.task.may_call_a_service
        may_drift = self._rule.in_turns or (self._rule.rechecks and is_unsteady)
        if self._moves and (may_drift or self._has_drifted):
            before: list[Sample] = []
            after: list[Sample] = []
            for _ in range(min(CLOSING_TURNS, self._config.gate.max_repeats)):
                self._run_held_out(self.baseline, before)
                self._run_held_out(self.trunk, after)
            self._closing_runs = (before, after)

    def claim(self) -> Claim | None:
        """Return the study's headline, or None if nothing has merged."""
        if not self._moves:
            return None
        trunk = self.trunk
        baselines_runs = self.baseline.held_out_runs
        before, after = self._closing_runs or (
            baselines_runs,
            trunk.later_runs or trunk.held_out_runs,
        )
        return make_claim(
            Circumstances(
                self._config, is_sealed=True, rule=self._config.gate.kind, jitter=self._jitter
            ),
            self._objective,
            "test",
            before,
            after,
            [move.verdict for move in self._moves],
            at_the_gate=(baselines_runs, trunk.held_out_runs),
            earlier=self._other_scores(self.baseline, trunk),
            selection_bias=sum(commit.verdict.flattery for commit in self.merged),
        )

    def _try_pile(self, is_last: bool) -> None:
        """Test the tip against trunk, and then merge, shed or keep the pile."""
        carrying = self._carrying
        if not self.pile or not carrying:
            return
        verdicts = self._verdicts()
        spent = Spent(self._contests, self._interim_tests, has_moved=bool(self._moves))
        alpha = carrying.alpha_for_pile(verdicts, spent, is_last)
        self.risk_spent += alpha
        selection_bias = sum(verdict.flattery for verdict in verdicts)

        # Where runs vary, the earlier ones have chosen the pile, so only new ones count.
        trunk_runs = [] if self._noisy_scores else self.trunk.held_out_runs
        tip_runs = [] if self._noisy_scores else self.tip.held_out_runs
        while True:
            evidence = Evidence(
                objective=self._objective,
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
            self._move_trunk_to_tip(step, tip_runs, is_pile=True)
        elif carrying.should_shed(evidence, is_last):
            self.pile = []

    def _passes_dev(self, dev: DevRuns) -> bool:
        if self._carrying:
            return self._carrying.admits(self._evidence(), dev)
        return self._objective.gain(dev.tip[0].score, dev.candidate[0].score) > 0

    def _judge(self, candidate: Commit, dev: DevRuns) -> Verdict:
        """Run the candidate or the tip again until the rule has a verdict."""
        self._settle_tip()
        tip = self.tip
        old_count = len(tip.tip_runs) - tip.outdated_runs
        step: Verdict | Repeat = "candidate"
        while not isinstance(step, Verdict):
            if step == "candidate":
                self._run_held_out(candidate, candidate.contest_runs)
            else:
                commit = tip if step == "trunk" else self.baseline
                self._run_held_out(commit, commit.tip_runs)
            step = self._decide(self._evidence(candidate, old_count), dev)
        if step.found_a_drift:
            tip.outdated_runs += step.outdated_runs
            self._has_drifted = True
        return step

    def _decide(self, evidence: Evidence, dev: DevRuns) -> Verdict | Repeat:
        judge = partial(self._carrying.judge, dev=dev) if self._carrying else self._rule.judge
        step = judge_beside_trunk(evidence, judge) if self._rule.rechecks else judge(evidence)
        if not isinstance(step, Verdict) or not (step.merge or step.carry):
            return step
        guards = Guards(self._config.task, self.baseline.held_out_runs)
        if side := guards.side_to_repeat(evidence.candidate, self._config.gate.max_repeats):
            return side
        if broken := guards.broken(evidence.candidate):
            return Verdict(merge=False, reason=broken[0])
        return step

    def _recheck_trunk(self, is_last: bool) -> None:
        """Take back each move of trunk that its later runs contradict."""
        while self._rule.rechecks and self._moves:
            if is_last and not self._rule.in_turns:
                self._take_closing_runs()
            if self._move_stands(self._moves[-1]):
                return
            contests, interim_tests = self._moves.pop().spent
            self._contests += contests
            self._interim_tests += interim_tests
            self.pile = []
            self.taken_back += 1

    def _take_closing_runs(self) -> None:
        trunk = self.trunk
        others = self._other_scores(trunk)
        wanted = closing_runs(scores(trunk.held_out_runs), others, self._config.gate.max_repeats)
        while len(trunk.later_runs) < wanted:
            self._run_held_out(trunk, trunk.tip_runs)

    def _move_stands(self, move: Move) -> bool:
        trunk = self.trunk
        former = move.former
        while True:
            runs = LaterRuns(
                objective=self._objective,
                winner=_without(trunk.held_out_runs, [*move.won_with, *move.winner_in_turns]),
                won_with=move.won_with,
                former=_without(former.later_runs or former.held_out_runs, move.former_in_turns),
                winner_in_turns=move.winner_in_turns,
                former_in_turns=move.former_in_turns,
                earlier=self._other_scores(former, trunk) if move.former_in_turns else (),
                is_timing=self._rule.in_turns,
            )
            step = judge_later_runs(runs, self._config.gate.max_repeats)
            if isinstance(step, Verdict):
                return step.merge
            if step == "trunk":
                move.former_in_turns.append(self._run_held_out(former, former.proof_runs))
            else:
                move.winner_in_turns.append(self._run_held_out(trunk, trunk.proof_runs))

    def _settle_tip(self) -> None:
        """Run the baseline, or a new tip, as often as the rule wants."""
        tip = self.tip
        while self._rule.needs_trunk_run(self._evidence()):
            self._run_held_out(tip, tip.tip_runs)
        has_only_lucky_run = tip.verdict and len(tip.dev_runs) == 1
        if has_only_lucky_run and self._carrying and self._carrying.needs_dev_run(self._evidence()):
            self._run_on_dev(tip)

    def _move_trunk_to_tip(self, verdict: Verdict, won_with: list[Sample], is_pile: bool) -> None:
        self._measure_jitter(self.tip)
        spent = (0, 0)
        if self._carrying:
            spent = (self._contests, self._interim_tests)
            self._contests = 0
            self._interim_tests = 0
        self._moves.append(Move(self.pile, self.trunk, verdict, list(won_with), is_pile, spent))
        self.pile = []

    def _measure_jitter(self, commit: Commit) -> None:
        is_known = self._jitter is not None or self._rule.in_turns
        if not is_known and not is_jitter(scores(commit.held_out_runs)):
            seed, run = self._last_runs[commit]
            self._jitter = abs(commit.evaluate("test", seed).score - run.score)
            self.held_out_run_count += 1

    def _run_on_dev(self, commit: Commit) -> None:
        commit.dev_runs.append(commit.evaluate("dev", next(self._seeds)))

    def _run_held_out(self, commit: Commit, runs: list[Sample]) -> Sample:
        """Run a commit once, and add the run to `runs`."""
        seed = next(self._seeds)
        run = commit.evaluate("test", seed)
        runs.append(run)
        self._last_runs[commit] = (seed, run)
        self.held_out_run_count += 1
        commit_scores = scores(commit.held_out_runs)
        if varies(commit_scores):
            self._noisy_scores[commit] = commit_scores
        return run

    def _verdicts(self) -> list[Verdict]:
        return [commit.verdict for commit in self.pile if commit.verdict]

    def _other_scores(self, *compared: Commit | None) -> list[list[float]]:
        return [runs for commit, runs in self._noisy_scores.items() if commit not in compared]

    def _evidence(self, candidate: Commit | None = None, old_count: int = 0) -> Evidence:
        """Return the tip's runs and a candidate's. The tip had `old_count` before this contest."""
        tip = self.tip
        tips_runs = tip.tip_runs[tip.outdated_runs :]
        spread_only = tip.contest_runs
        if self._rule.in_turns:
            spread_only = spread_only + tips_runs[:old_count]
            tips_runs = tips_runs[old_count:]
            old_count = 0
        return Evidence(
            objective=self._objective,
            trunk=tips_runs,
            trunk_won_with=spread_only,
            candidate=candidate.contest_runs if candidate else (),
            earlier=self._other_scores(tip, candidate),
            judged=self._contests,
            selection_bias=candidate.inherited_bias if candidate else 0,
            old_trunk_runs=old_count,
            may_call_a_service=self._config.task.may_call_a_service,
        )


def _without(runs: list[Sample], others: list[Sample]) -> list[Sample]:
    """Leave those very runs out, and not ones that happen to be equal to them."""
    left_out = {id(run) for run in others}
    return [run for run in runs if id(run) not in left_out]
