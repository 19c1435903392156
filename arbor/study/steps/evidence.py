"""Feeds the merge rule with held-out runs until it has a verdict."""

import json
from itertools import takewhile
from statistics import fmean

from arbor.errors import LabError
from arbor.gate.guards import violations
from arbor.gate.rule import Evidence, Sample
from arbor.gate.rules import make_rule
from arbor.lab.dvc import scaffold
from arbor.lab.evaluation import kept_file
from arbor.lab.lab import Lab
from arbor.study.steps.measuring import Measurer, Purpose
from arbor.tree.node import Node
from arbor.tree.records import Measurement, Split, Verdict
from arbor.tree.tree import Tree

_FINAL_REPEATS = 3


class Gatekeeper:
    def __init__(self, lab: Lab, tree: Tree, measurer: Measurer) -> None:
        self._lab, self._tree, self._measurer = lab, tree, measurer
        self._task, self._split = lab.config.task, lab.config.task.gate_split
        self._rule = make_rule(lab.config)
        self._in_turns = lab.config.is_timing

    def _runs(self, node: Node, purpose: Purpose) -> list[Measurement]:
        # Where the gate's run would repeat the dev run exactly, that one stands in for it.
        # So it does for a verdict, which every node gets: the dev run chose nothing, and is a fair sample.
        counts = self._rule.fixed_seed or self._lab.config.gate.kind == "verdict"
        stands_in = counts and purpose == ("trunk" if node is self._tree.root else "contest")
        return [
            run for run in node.runs(self._split) if run.purpose == purpose or (stands_in and run.purpose == "screen")
        ]

    def sample(self, run: Measurement) -> Sample:
        assert run.score is not None
        file = kept_file(self._lab.session.eval_dir(run.key), scaffold.EXAMPLES)
        return Sample(run.score, json.loads(file.read_bytes()) if file.exists() else None)

    def _samples(self, node: Node, purpose: Purpose) -> list[Sample]:
        return [self.sample(run) for run in self._runs(node, purpose)]

    def _evidence(self, candidate: Node | None = None) -> Evidence:
        trunk = self._tree.trunk
        others = [node for node in self._tree.nodes.values() if node is not trunk and node is not candidate]
        judged = [node for node in others if node.verdict]
        runs = self._samples(trunk, "trunk")
        stale = len(runs) - self._turns_taken(candidate) if candidate and self._in_turns else 0
        return Evidence(
            sign=self._tree.sign,
            trunk=runs[stale:],
            trunk_won_with=self._samples(trunk, "contest") + runs[:stale],  # they tell the spread, but not the mean
            candidate=self._samples(candidate, "contest") if candidate else (),
            earlier=[
                [run.score for run in node.runs(self._split) if run.score is not None and run.purpose != "screen"]
                for node in [*judged, *([] if trunk is self._tree.root else [self._tree.root])]
            ],
            judged=len(judged) + bool(trunk.verdict),
        )

    def _turns_taken(self, candidate: Node) -> int:
        """Runs of trunk since the candidate's first."""
        first = self._runs(candidate, "contest")[0]
        since = takewhile(lambda run: run is not first, reversed(self._tree.measurements.values()))
        return sum(run in self._runs(self._tree.trunk, "trunk") for run in since)

    async def _run_again(self, node: Node, purpose: Purpose) -> Measurement:
        return await self._measurer.repeat(node, self._split, purpose, self._rule.fixed_seed)

    async def _run_trunk(self) -> None:
        if (run := await self._run_again(self._tree.trunk, "trunk")).score is None:
            raise LabError(f"on {self._split}, {run.error}")

    async def settle_trunk(self) -> None:
        """Measures the baseline, or a new trunk, as often as the rule wants."""
        while self._rule.wants_trunk(self._evidence()):
            await self._run_trunk()

    async def judge(self, node: Node) -> Verdict:
        await self.settle_trunk()
        while True:
            runs = self._runs(node, "contest")
            if broken := [found for run in runs for found in violations(self._task.guards, run.metrics)]:
                return Verdict(merge=False, reason=f"on {self._split}, {broken[0]}")
            step = self._rule.judge(self._evidence(node)) if runs else "candidate"
            if isinstance(step, Verdict):
                return step
            if step == "trunk":
                await self._run_trunk()
            elif (run := await self._run_again(node, "contest")).score is None:
                return Verdict(merge=False, reason=f"on {self._split}, {run.error}")

    def cost(self) -> str:
        seconds = fmean(run.seconds for run in self._tree.root.runs(self._split))
        return self._rule.cost(self._evidence(), seconds)

    async def confirm(self) -> None:
        """Scores the baseline and trunk in turns on the final split, which chose nothing. Without one, a timing is
        taken again on the gate's split, since the baseline's runs are old by now."""
        root, trunk = self._tree.root, self._tree.trunk
        if not self._task.eval.final and (not self._in_turns or trunk is root):
            return
        split: Split = "final" if self._task.eval.final else self._split
        is_noisy = any(len({run.score for run in node.runs(self._split)}) > 1 for node in (root, trunk))
        wanted = min(_FINAL_REPEATS, self._lab.config.gate.max_repeats) if is_noisy and trunk is not root else 1
        while (taken := len(trunk.confirming_runs(split))) < wanted:
            needs_baseline = trunk is not root and (self._in_turns or len(root.confirming_runs(split)) <= taken)
            for node in [root] * needs_baseline + [trunk]:
                if (run := await self._measurer.repeat(node, split, "final", self._rule.fixed_seed)).score is None:
                    raise LabError(f"on {split}, {run.error}")
