"""Feeds the merge rule with held-out runs until it has a verdict."""

import asyncio
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import get_args

from arbor.config import Config
from arbor.errors import NoScore
from arbor.gate.carry import Spent, make_carrying
from arbor.gate.reach import reach
from arbor.gate.rule import Evidence, Repeat, Rule
from arbor.gate.statistics import mean
from arbor.gate.tradeoffs import Judge
from arbor.study.steps.evidence import Records, contest
from arbor.study.steps.measuring import Measurer, no_score
from arbor.text import number
from arbor.tree import (
    Contest,
    Ledger,
    Measurement,
    MissingEvidence,
    Node,
    Purpose,
    Split,
    Verdict,
    events as ev,
)
from arbor.tree.session import EXAMPLES

_FINAL_REPEATS = 3


class Gatekeeper:
    def __init__(self, config: Config, ledger: Ledger, measurer: Measurer, rule: Rule) -> None:
        self._config, self._ledger, self._tree, self._measurer, self._rule = (
            config,
            ledger,
            ledger.tree,
            measurer,
            rule,
        )
        self._task, self._split = config.task, config.task.gate_split
        self._records, self._carrying = Records(config, ledger, rule), make_carrying(config)

    async def _run_again(
        self, node: Node, purpose: Purpose, split: Split | None = None
    ) -> Measurement:
        """Raises `NoScore`, unless it is a candidate's run."""
        run = await self._measurer.repeat(
            node, split or self._split, purpose, self._rule.fixed_seed
        )
        if run.score is None and purpose != "contest":
            raise no_score(run)
        return run

    async def first_run(self) -> Measurement:
        """Of the baseline on the gate's split. It may have no score."""
        return await self._measurer.repeat(
            self._tree.root, self._split, "trunk", self._rule.fixed_seed
        )

    async def settle_tip(self) -> None:
        """Measures the baseline, or a new tip, as often as the rule wants."""
        tip, evidence = self._tree.tip, self._records.evidence
        while self._rule.wants_trunk(evidence()):
            await self._run_again(tip, "trunk")
        is_lucky = tip.verdict and not any(run.purpose == "trunk" for run in tip.runs("dev"))
        if is_lucky and self._carrying and self._carrying.wants_dev(evidence()):
            await self._run_again(tip, "trunk", "dev")

    async def shortfall(self, base: Node, run: Measurement) -> str:
        """Why this dev run, of code that builds on `base`, doesn't reach the gate; or nothing."""
        await self._measurer.refresh("dev", base, *self._records.references)
        records, objective, carrying = self._records, self._tree.objective, self._carrying
        assert base.dev is not None and run.score is not None
        dev, tradeoffs = records.on_dev(base, run), records.tradeoffs("dev")
        is_ahead = (
            carrying.admits(records.evidence(), dev)
            if carrying
            else objective.gain(base.dev, run.score) > 0
        )
        offers = tradeoffs.offers(Evidence(objective, dev.tip, (), dev.candidate))
        if self._rule.screens_on_dev and not is_ahead and all(offers.values()):
            bar, whose = (
                mean(dev.tip) if carrying else base.dev,
                "the tip" if base.carried else "trunk",
            )
            prices = [f". It is better in {name}, but {price}" for name, price in offers.items()]
            return (
                f"dev {number(run.score)} doesn't beat {whose}'s {number(bar)}{''.join(prices[:1])}"
            )
        return "; ".join(f"on dev, {broken}" for broken in tradeoffs.broken(dev.candidate))

    async def retake_lost_runs(self) -> None:
        """Those that a verdict, a node's commit or the report still needs, and whose files have gone."""
        for node in (
            self._tree.root,
            self._tree.trunk,
            self._tree.tip,
            *self._tree.running.values(),
        ):
            for run in (run for split in ("dev", "test", "final") for run in node.runs(split)):
                try:
                    for name in [
                        EXAMPLES,
                        *(run.files or {} if node.phase and run.purpose == "screen" else []),
                    ]:
                        self._ledger.session.evidence(run, name)
                except MissingEvidence:
                    assert node.code
                    self._ledger.note(
                        f"The files of run {run.key} are missing, so it is taken again."
                    )
                    await self._measurer.retake(run, node.code)

    async def judge(self, node: Node) -> tuple[Verdict, Contest]:
        await self.settle_tip()
        verdict, tip, runs = await self._contest(node), self._tree.tip, self._records.runs
        if verdict.merge and self._tree.pile:
            verdict = verdict.model_copy(update={"carry": True})
        return verdict, contest(
            [*runs(node, "contest"), *runs(tip, "contest"), *runs(tip, "trunk")], self._allowance
        )

    @property
    def _allowance(self) -> float | None:
        return (self._carrying or self._rule).allowance(self._records.judged)

    async def _contest(self, node: Node) -> Verdict:
        tip = self._tree.tip
        while True:
            await self._measurer.refresh("dev", *([tip, node] if self._carrying else []))
            await self._measurer.refresh(self._split, tip, node, *self._records.references)
            if not self._records.runs(node, "contest"):
                step: Verdict | Repeat = "candidate"
            elif await self._has_other_examples(node):
                return Verdict(
                    merge=False,
                    reason=f"on {self._split}, it was not scored on the same examples as trunk",
                )
            else:
                step = self._next_step(node)
            if isinstance(step, Verdict):
                return step
            if step == "trunk":
                await self._run_again(tip, "trunk")
            elif (run := await self._run_again(node, "contest")).score is None:
                await self._run_again(
                    tip, "trunk"
                )  # if that fails too, the fault is not the node's
                return Verdict(merge=False, reason=f"on {self._split}, {run.error}")

    def _next_step(self, node: Node) -> Verdict | Repeat:
        records = self._records
        evidence, tradeoffs = (
            replace(records.evidence(node), risk=self._allowance),
            records.tradeoffs(self._split),
        )
        on_main: Judge = self._rule.judge
        if self._carrying and node.last_dev_run:
            on_main = partial(
                self._carrying.judge, dev=records.on_dev(self._tree.tip, node.last_dev_run)
            )
        if not (broken := tradeoffs.broken(evidence.candidate, is_final=False)):
            step = tradeoffs.judge(evidence, on_main, self._rule.judge)
            is_kept = isinstance(step, Verdict) and (step.merge or step.carry)
            if not (broken := tradeoffs.broken(evidence.candidate) if is_kept else []):
                return step
        return Verdict(merge=False, reason=f"on {self._split}, {broken[0]}")

    async def try_pile(self, is_last: bool) -> None:
        """Measures the tip against trunk, if that is due."""
        tree, carrying, records = self._tree, self._carrying, self._records
        if (
            not carrying
            or not (pile := [node.verdict for node in tree.pile if node.verdict])
            or tree.is_pile_proven
        ):
            return
        if (
            (tree.tried and tree.tried.is_last)
            if is_last
            else (tree.tried or not carrying.is_due(pile))
        ):
            return
        risk = carrying.allowance_for_pile(
            pile, Spent(records.judged, tree.since_move["tries"], bool(tree.moves)), is_last
        )
        flattery = sum(verdict.flattery for verdict in pile)
        while True:
            await self._measurer.refresh(self._split, tree.trunk, tree.tip, *records.references)
            runs = records.for_proof()
            trunk, tip = (
                records.samples([it for it in runs if it.node == node.id])
                for node in (tree.trunk, tree.tip)
            )
            evidence = Evidence(
                tree.objective, trunk, (), tip, records.spreads(), 0, risk, flattery
            )
            step = records.tradeoffs(self._split).judge(
                evidence, carrying.judge_pile, carrying.judge_pile
            )
            if isinstance(step, Verdict):
                break
            await self._run_again(tree.trunk if step == "trunk" else tree.tip, "proof")
        sheds = (
            not step.merge
            and not any(it.objective for it in pile)
            and carrying.is_bad(evidence, is_last)
        )
        tried = ev.Tried(
            node=tree.tip.id,
            verdict=step,
            contest=contest(runs, risk),
            is_last=is_last,
            sheds=sheds,
        )
        self._ledger.add(tried)

    async def _has_other_examples(self, node: Node) -> bool:
        """Where trunk is always scored on the same examples, a candidate must be too."""
        trunk, examples, runs = self._tree.tip, self._ledger.session.examples, self._records.runs
        theirs = [frozenset(examples(run) or ()) for run in runs(node, "contest")]
        for run in trunk.runs(
            self._split
        ):  # format 1 can't tell a lost file from one that there never was
            if trunk.code and run.files is None and theirs[0] and not examples(run):
                await self._measurer.retake(run, trunk.code)
        ours = [
            frozenset(examples(run) or ())
            for run in [*runs(trunk, "contest"), *runs(trunk, "trunk")]
        ]
        is_fixed = len(set(ours)) == 1 and ours[0] and (len(ours) > 1 or self._rule.fixed_seed)
        return bool(is_fixed) and set(theirs) != set(ours)

    def cost(self) -> str:
        seconds = fmean(run.seconds for run in self._tree.root.runs(self._split))
        evidence = self._records.evidence()
        return f"{self._rule.cost(evidence, seconds)}\n{reach(self._config, evidence)}"

    async def confirm(self, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds):
                await self._confirm()
                for split in get_args(Split):  # the result compares these two
                    await self._measurer.refresh(split, self._tree.root, self._tree.trunk)
        except TimeoutError:
            self._ledger.note(
                "No time was left to score the final split. Resume with a larger budget.time."
            )
        except NoScore as error:
            self._ledger.note(f"The final split has no score: {error}")

    async def _confirm(self) -> None:
        """Scores the baseline and trunk in turns on the final split, which chose nothing. Without one, a timing is
        taken again on the gate's split, since the baseline's runs are old by now."""
        root, trunk = self._tree.root, self._tree.trunk
        if not self._task.eval.final and (not self._rule.in_turns or trunk is root):
            return
        split: Split = "final" if self._task.eval.final else self._split
        is_noisy = any(
            len({run.score for run in node.runs(self._split)}) > 1 for node in (root, trunk)
        )
        wanted = (
            min(_FINAL_REPEATS, self._config.gate.max_repeats)
            if is_noisy and trunk is not root
            else 1
        )
        while (taken := len(trunk.confirming_runs(split))) < wanted:
            if trunk is not root and (
                self._rule.in_turns or len(root.confirming_runs(split)) <= taken
            ):
                await self._run_again(root, "final", split)
            await self._run_again(trunk, "final", split)
