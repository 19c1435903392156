"""Feeds the merge rule with held-out runs until it has a verdict."""

import asyncio
from itertools import takewhile
from statistics import fmean
from typing import get_args

from arbor.config import Config
from arbor.errors import NoScore
from arbor.gate.rule import Evidence, Rule, Sample, violations
from arbor.study.steps.measuring import Measurer, no_score
from arbor.tree import Contest, Ledger, Measurement, MissingEvidence, Node, Purpose, Split, Verdict
from arbor.tree.session import EXAMPLES

_FINAL_REPEATS = 3


class Gatekeeper:
    def __init__(self, config: Config, ledger: Ledger, measurer: Measurer, rule: Rule) -> None:
        self._config, self._ledger, self._tree, self._measurer, self._rule = config, ledger, ledger.tree, measurer, rule
        self._task, self._split = config.task, config.task.gate_split

    def _runs(self, node: Node, purpose: Purpose) -> list[Measurement]:
        stands_in = self._rule.counts_dev_run and purpose == ("trunk" if node is self._tree.root else "contest")
        return [run for run in node.runs(self._split) if run.purpose in (purpose, stands_in and "screen")]

    def _samples(self, node: Node, purpose: Purpose) -> list[Sample]:
        return [Sample(run.score or 0, self._ledger.session.examples(run)) for run in self._runs(node, purpose)]

    def _evidence(self, candidate: Node | None = None) -> Evidence:
        trunk = self._tree.trunk
        others = [node for node in self._tree.nodes.values() if node is not trunk and node is not candidate]
        judged = [node for node in others if node.verdict]
        runs = self._samples(trunk, "trunk")
        stale = len(runs) - self._turns_taken(candidate) if candidate and self._rule.in_turns else 0
        return Evidence(
            objective=self._tree.objective,
            trunk=runs[stale:],
            trunk_won_with=self._samples(trunk, "contest") + runs[:stale],  # they tell the spread, but not the mean
            candidate=self._samples(candidate, "contest") if candidate else (),
            earlier=[
                [run.score for run in node.runs(self._split) if run.score is not None and run.purpose != "screen"]
                for node in [*judged, *([] if trunk is self._tree.root else [self._tree.root])]
            ],
            judged=self._tree.contests,
        )

    def _turns_taken(self, candidate: Node) -> int:
        """Runs of trunk since the candidate's first."""
        first = self._runs(candidate, "contest")[0]
        since = takewhile(lambda run: run is not first, reversed(self._tree.measurements.values()))
        return sum(run in self._runs(self._tree.trunk, "trunk") for run in since)

    async def _run_again(self, node: Node, purpose: Purpose, split: Split | None = None) -> Measurement:
        """Raises `NoScore`, unless it is a candidate's run."""
        run = await self._measurer.repeat(node, split or self._split, purpose, self._rule.fixed_seed)
        if run.score is None and purpose != "contest":
            raise no_score(run)
        return run

    async def first_run(self) -> Measurement:
        """Of the baseline on the gate's split. It may have no score."""
        return await self._measurer.repeat(self._tree.root, self._split, "trunk", self._rule.fixed_seed)

    async def settle_trunk(self) -> None:
        """Measures the baseline, or a new trunk, as often as the rule wants."""
        while self._rule.wants_trunk(self._evidence()):
            await self._run_again(self._tree.trunk, "trunk")

    async def retake_lost_runs(self) -> None:
        """Those that a verdict, a node's commit or the report still needs, and whose files have gone."""
        for node in (self._tree.root, self._tree.trunk, *self._tree.running.values()):
            for run in (run for split in ("dev", "test", "final") for run in node.runs(split)):
                try:
                    for name in [EXAMPLES, *(run.files or {} if node.phase and run.purpose == "screen" else [])]:
                        self._ledger.session.evidence(run, name)
                except MissingEvidence:
                    assert node.code
                    self._ledger.note(f"The files of run {run.key} are missing, so it is taken again.")
                    await self._measurer.retake(run, node.code)

    async def judge(self, node: Node) -> tuple[Verdict, Contest]:
        await self.settle_trunk()
        verdict, trunk = await self._contest(node), self._tree.trunk
        runs = [*self._runs(node, "contest"), *self._runs(trunk, "contest"), *self._runs(trunk, "trunk")]
        digests = {run.key: (run.files or {}).get(EXAMPLES) for run in runs}
        return verdict, Contest(runs=digests, allowance=self._rule.allowance(self._tree.contests))

    async def _contest(self, node: Node) -> Verdict:
        while True:
            await self._measurer.refresh(self._split, self._tree.trunk, node)
            runs = self._runs(node, "contest")
            if broken := [found for run in runs for found in violations(self._task.guards, run.metrics)]:
                return Verdict(merge=False, reason=f"on {self._split}, {broken[0]}")
            if runs and await self._has_other_examples(node):
                return Verdict(merge=False, reason=f"on {self._split}, it was not scored on the same examples as trunk")
            step = self._rule.judge(self._evidence(node)) if runs else "candidate"
            if isinstance(step, Verdict):
                return step
            if step == "trunk":
                await self._run_again(self._tree.trunk, "trunk")
            elif (run := await self._run_again(node, "contest")).score is None:
                await self._run_again(self._tree.trunk, "trunk")  # if trunk fails too, the fault is not the node's
                return Verdict(merge=False, reason=f"on {self._split}, {run.error}")

    async def _has_other_examples(self, node: Node) -> bool:
        """Where trunk is always scored on the same examples, a candidate must be too."""
        trunk, examples = self._tree.trunk, self._ledger.session.examples
        theirs = [frozenset(examples(run) or ()) for run in self._runs(node, "contest")]
        for run in trunk.runs(self._split):  # format 1 can't tell a lost file from one that there never was
            if trunk.code and run.files is None and theirs[0] and not examples(run):
                await self._measurer.retake(run, trunk.code)
        ours = [frozenset(examples(run) or ()) for run in [*self._runs(trunk, "contest"), *self._runs(trunk, "trunk")]]
        is_fixed = len(set(ours)) == 1 and ours[0] and (len(ours) > 1 or self._rule.fixed_seed)
        return bool(is_fixed) and set(theirs) != set(ours)

    def cost(self) -> str:
        seconds = fmean(run.seconds for run in self._tree.root.runs(self._split))
        return self._rule.cost(self._evidence(), seconds)

    async def confirm(self, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds):
                await self._confirm()
                for split in get_args(Split):  # the result compares these two
                    await self._measurer.refresh(split, self._tree.root, self._tree.trunk)
        except TimeoutError:
            self._ledger.note("No time was left to score the final split. Resume with a larger budget.time.")
        except NoScore as error:
            self._ledger.note(f"The final split has no score: {error}")

    async def _confirm(self) -> None:
        """Scores the baseline and trunk in turns on the final split, which chose nothing. Without one, a timing is
        taken again on the gate's split, since the baseline's runs are old by now."""
        root, trunk = self._tree.root, self._tree.trunk
        if not self._task.eval.final and (not self._rule.in_turns or trunk is root):
            return
        split: Split = "final" if self._task.eval.final else self._split
        is_noisy = any(len({run.score for run in node.runs(self._split)}) > 1 for node in (root, trunk))
        wanted = min(_FINAL_REPEATS, self._config.gate.max_repeats) if is_noisy and trunk is not root else 1
        while (taken := len(trunk.confirming_runs(split))) < wanted:
            if trunk is not root and (self._rule.in_turns or len(root.confirming_runs(split)) <= taken):
                await self._run_again(root, "final", split)
            await self._run_again(trunk, "final", split)
