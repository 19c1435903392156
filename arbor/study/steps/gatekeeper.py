"""Decides which nodes reach the gate, and asks the merge rule for their verdicts."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from arbor.config import Config
from arbor.digits import ScoreFormat
from arbor.gate.carry import Spent, make_carrying
from arbor.gate.drift import judge_beside_trunk
from arbor.gate.reuse import inherited_bias, risk_share
from arbor.gate.rule import Evidence, Judge, Repeat, Rule
from arbor.gate.statistics import mean
from arbor.measure.compare import CandidateFailed, compare, has_other_examples, run_candidate
from arbor.measure.measurer import Measurer, no_score
from arbor.study.steps.evidence import GateRuns, contest_of
from arbor.study.steps.node_side import NodeSide
from arbor.tree import (
    Contest,
    Ledger,
    Measurement,
    Node,
    Purpose,
    Split,
    Verdict,
    events as ev,
    upgrade,
)


class Gatekeeper:
    def __init__(self, config: Config, ledger: Ledger, measurer: Measurer, rule: Rule) -> None:
        self._split = config.task.gate_split
        self._max_repeats = config.gate.max_repeats
        self._ledger = ledger
        self._tree = ledger.tree
        self._measurer = measurer
        self._store = measurer.runs
        self._rule = rule
        self._carrying = make_carrying(config)
        self._runs = GateRuns(config, ledger.tree, measurer.runs, rule)

    async def why_short_on_dev(self, base: Node, run: Measurement) -> str:
        """Return why a dev run of code built on `base` doesn't reach the gate, or an empty text."""
        await self._measurer.refresh("dev", base, *self._runs.references)
        assert base.dev is not None and run.score is not None
        objective = self._tree.objective
        dev = self._runs.on_dev(base, run)
        if self._carrying:
            bar = mean(dev.tip)
            is_ahead = self._carrying.admits(self._runs.evidence(), dev)
        else:
            bar = base.dev
            is_ahead = objective.gain(bar, run.score) > 0

        tradeoffs = self._runs.tradeoffs("dev")
        losses = tradeoffs.losses_by_improved_objective(
            Evidence(objective, dev.tip, (), dev.candidate)
        )
        wins_elsewhere = not all(losses.values())
        if self._rule.screens_on_dev and not is_ahead and not wins_elsewhere:
            whose = f"carried node {base.id}" if base.carried else "trunk"
            digits = ScoreFormat.of([run.score, bar])
            reason = f"dev {digits.score(run.score)} doesn't beat {whose}'s {digits.score(bar)}"
            if digits.score(bar) != digits.score(base.dev):
                reason += f" (its mean in repeated runs; the first gave {digits.score(base.dev)})"
            if losses:
                name, loss = next(iter(losses.items()))
                reason += f". It is better in {name}, but {loss}"
            return reason
        broken = self._runs.guards("dev").clearly_broken(dev.candidate)
        return "; ".join(f"on dev, {phrase}" for phrase in broken)

    async def settle_tip(self) -> None:
        """Measure the baseline, or a new tip, as often as the rule wants."""
        tip = self._tree.tip
        while self._rule.needs_trunk_run(self._runs.evidence()):
            await self._run_as_trunk(tip, self._split)
        has_only_lucky_run = tip.verdict and all(run.purpose != "trunk" for run in tip.runs("dev"))
        if (
            has_only_lucky_run
            and self._carrying
            and self._carrying.needs_dev_run(self._runs.evidence())
        ):
            await self._run_as_trunk(tip, "dev")

    async def _run_as_trunk(self, node: Node, split: Split) -> None:
        run = await self._measurer.repeat(node, split, "trunk", self._rule.fixed_seed)
        if run.score is None:
            raise no_score(run)

    def _side(
        self,
        node: Node,
        purpose: Purpose,
        select: Callable[[Node], list[Measurement]],
        reads_dev: bool = False,
    ) -> NodeSide:
        also_reads: list[tuple[Split, Node]] = [("dev", node)] if reads_dev else []
        also_reads += [(self._split, reference) for reference in self._runs.references]
        fixed_seed = self._rule.fixed_seed
        return NodeSide(self._measurer, node, self._split, purpose, fixed_seed, select, also_reads)

    def _all_gate_runs(self, tip: Node) -> list[Measurement]:
        return [*self._runs.as_candidate(tip), *self._runs.as_trunk(tip)]

    async def judge(self, node: Node) -> tuple[Verdict, Contest]:
        """Compare a node with the tip. Return the verdict, and what it rested on."""
        await self.settle_tip()
        reads_dev = self._carrying is not None
        tip = self._side(self._tree.tip, "trunk", self._all_gate_runs, reads_dev)
        candidate = self._side(node, "contest", self._runs.as_candidate, reads_dev)
        baseline = self._side(self._tree.root, "trunk", self._runs.at_the_gate)
        decide = partial(self._decide, node)
        try:
            await self._restore_examples(tip, candidate)
            claim = await compare(self._measurer, tip, candidate, decide, baseline)
            verdict = claim.verdicts[-1]
        except CandidateFailed as error:
            verdict = Verdict(merge=False, reason=str(error))
        if bias := self._selection_bias(node):
            verdict = verdict.model_copy(update={"flattery": verdict.flattery + bias})
        if verdict.merge and self._tree.pile:  # trunk can take it only with the pile below it
            verdict = verdict.model_copy(update={"carry": True})
        return verdict, contest_of([*candidate.runs(), *tip.runs()], self._alpha())

    async def _restore_examples(self, tip: NodeSide, candidate: NodeSide) -> None:
        """Retake those runs of the tip that have lost their per-example scores unnoticed.

        An old journal can't tell a lost file from one that never was. The candidate's run can.
        """
        examples = self._store.files.examples
        undigested = [run for run in tip.node.runs(self._split) if upgrade.has_no_digests(run)]
        doubtful = [run for run in undigested if not examples(run)]
        if not doubtful:
            return
        if not candidate.runs():
            await run_candidate(tip, candidate)
        if tip.node.code and examples(candidate.runs()[0]):
            for run in doubtful:
                await self._measurer.retake(run, tip.node.code)

    def _alpha(self) -> float | None:
        alpha = (self._carrying or self._rule).alpha_for_contest(self._runs.contests_before)
        return alpha and alpha * risk_share(self._tree.reuse)

    def _selection_bias(self, node: Node) -> float:
        """Return what an earlier study's choices on this split have added to the node's gain."""
        return inherited_bias(self._tree) if self._tree.is_inherited_pile(node) else 0

    def _decide(
        self, node: Node, tips_runs: list[Measurement], nodes_runs: list[Measurement]
    ) -> Verdict | Repeat:
        if not nodes_runs:
            return "candidate"
        if has_other_examples(self._store, tips_runs, nodes_runs, self._rule.fixed_seed):
            return self._refusal("it was not scored on the same examples as trunk")

        bias = self._selection_bias(node)
        evidence = replace(self._runs.evidence(node), risk=self._alpha(), selection_bias=bias)
        guards = self._runs.guards(self._split)
        if broken := guards.broken_by_a_run(evidence.candidate):
            return self._refusal(broken[0])
        step = self._judge_gain(node, evidence)
        is_kept = isinstance(step, Verdict) and (step.merge or step.carry)
        if not is_kept:
            return step
        if side := guards.side_to_repeat(evidence.candidate, self._max_repeats):
            return side
        if broken := guards.broken(evidence.candidate):
            return self._refusal(broken[0])
        return step

    def _judge_gain(self, node: Node, evidence: Evidence) -> Verdict | Repeat:
        on_main: Judge = self._rule.judge
        if self._carrying and node.last_dev_run:
            dev = self._runs.on_dev(self._tree.tip, node.last_dev_run)
            on_main = partial(self._carrying.judge, dev=dev)
        tradeoffs = self._runs.tradeoffs(self._split)
        judge = partial(tradeoffs.judge, on_main=on_main, on_other=self._rule.judge)
        if self._rule.rechecks:
            return judge_beside_trunk(evidence, judge)
        return judge(evidence)

    def _refusal(self, why: str) -> Verdict:
        return Verdict(merge=False, reason=f"on {self._split}, {why}")

    async def try_pile(self, is_last: bool) -> None:
        """Compare the tip with trunk, if that is due. `is_last` says that the study is ending."""
        tree = self._tree
        carrying = self._carrying
        pile = [node.verdict for node in tree.pile if node.verdict]
        if not carrying or not pile or tree.has_pile_passed:
            return
        if is_last:
            is_due = not (tree.tried and tree.tried.is_last)
        else:
            is_due = not tree.tried and carrying.is_interim_test_due(pile)
        if not is_due:
            return
        if is_last:
            self._ledger.note("Testing the carried changes once more, before the study ends.")

        spent = Spent(self._runs.contests_before, tree.tries_since_move, bool(tree.moves))
        alpha = carrying.alpha_for_pile(pile, spent, is_last) * risk_share(tree.reuse)

        def evidence(trunks_runs: list[Measurement], tips_runs: list[Measurement]) -> Evidence:
            return Evidence(
                objective=tree.objective,
                trunk=self._store.samples(trunks_runs),
                candidate=self._store.samples(tips_runs),
                earlier=self._runs.other_scores(),
                risk=alpha,
                selection_bias=sum(verdict.flattery for verdict in pile),
            )

        def decide(
            trunks_runs: list[Measurement], tips_runs: list[Measurement]
        ) -> Verdict | Repeat:
            tradeoffs = self._runs.tradeoffs(self._split)
            judge = carrying.judge_pile
            return tradeoffs.judge(evidence(trunks_runs, tips_runs), judge, judge)

        trunk = self._side(tree.trunk, "proof", self._runs.for_proof)
        tip = self._side(tree.tip, "proof", self._runs.for_proof)
        verdict = (await compare(self._measurer, trunk, tip, decide)).verdicts[-1]
        may_be_shed = not verdict.merge and not any(step.objective for step in pile)
        self._ledger.add(
            ev.Tried(
                node=tree.tip.id,
                verdict=verdict,
                contest=contest_of([*trunk.runs(), *tip.runs()], alpha),
                is_last=is_last,
                sheds=may_be_shed
                and carrying.should_shed(evidence(trunk.runs(), tip.runs()), is_last),
            )
        )
