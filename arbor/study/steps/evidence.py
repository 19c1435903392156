"""The journal's measurements, as the gate's rules take them."""

from itertools import takewhile

from arbor.config import Config
from arbor.gate.carry import OnDev
from arbor.gate.rule import Evidence, Rule, Sample
from arbor.gate.statistics import mean, varies
from arbor.gate.tradeoffs import Tradeoffs
from arbor.tree import Contest, Ledger, Measurement, Node, Purpose, Split
from arbor.tree.session import EXAMPLES


class Records:
    def __init__(self, config: Config, ledger: Ledger, rule: Rule) -> None:
        self._session, self._tree, self._rule = ledger.session, ledger.tree, rule
        self._task, self._split, self._carries = config.task, config.task.gate_split, config.carries

    def runs(self, node: Node, purpose: Purpose) -> list[Measurement]:
        stands_in = self._rule.counts_dev_run and purpose == (
            "trunk" if node is self._tree.root else "contest"
        )
        return [
            run
            for run in node.runs(self._split)
            if run.purpose in (purpose, stands_in and "screen")
        ]

    def samples(self, runs: list[Measurement]) -> list[Sample]:
        examples = (lambda run: None) if self._task.metric.exact else self._session.examples
        return [
            Sample(run.score or 0, examples(run), self._task.eval.examples, run.metrics)
            for run in runs
        ]

    def _at_the_gate(self, node: Node) -> list[Measurement]:
        return [run for run in node.runs(self._split) if run.purpose != "screen"]

    @property
    def judged(self) -> int:
        """The contests that have spent from the present allowance."""
        return self._tree.since_move["contests"] if self._carries else self._tree.contests

    def spreads(self, *but: Node | None) -> list[list[float]]:
        nodes = (
            node for node in self._tree.nodes.values() if node.verdict or node is self._tree.root
        )
        others = (node for node in nodes if all(node is not other for other in but))
        return [[run.score or 0 for run in self._at_the_gate(node)] for node in others]

    def evidence(self, candidate: Node | None = None) -> Evidence:
        tip = self._tree.tip
        runs = self.runs(tip, "trunk")
        stale = len(runs) - self._turns_taken(candidate) if candidate and self._rule.in_turns else 0
        return Evidence(
            objective=self._tree.objective,
            trunk=self.samples(runs[stale:]),
            trunk_won_with=self.samples(
                self.runs(tip, "contest") + runs[:stale]
            ),  # they tell only the spread
            candidate=self.samples(self.runs(candidate, "contest")) if candidate else (),
            earlier=self.spreads(tip, candidate),
            judged=self.judged,
            against="the tip" if tip.carried else "trunk",
        )

    def _turns_taken(self, candidate: Node) -> int:
        """Runs of the tip since the candidate's first."""
        first = self.runs(candidate, "contest")[0]
        since = takewhile(lambda run: run is not first, reversed(self._tree.measurements.values()))
        return sum(run in self.runs(self._tree.tip, "trunk") for run in since)

    def for_proof(self) -> list[Measurement]:
        """Of trunk and the tip. Where runs vary, the earlier ones have chosen the pile, and can't prove it."""
        tree = self._tree
        sides = [self._at_the_gate(node) for node in (tree.trunk, tree.tip)]
        others = [
            [float(run.metrics.get(it, 0)) for run in runs]
            for runs in sides
            for it in self._task.objectives
        ]
        is_noisy = any(map(varies, [*others, *self.spreads()]))
        return [run for runs in sides for run in runs if run.key in tree.proof_runs or not is_noisy]

    def on_dev(self, base: Node, run: Measurement) -> OnDev:
        return OnDev(self._unflattered(base, "dev"), self.samples([run]))

    def _unflattered(self, node: Node, split: Split) -> list[Sample]:
        runs = node.runs(split)
        return self.samples([run for run in runs if run.purpose == "trunk"] or runs)

    @property
    def references(self) -> list[Node]:
        """The baseline and each later trunk, as far as trade-offs are measured against them."""
        has_relative_guard = any(guard.worse_by is not None for guard in self._task.guards.values())
        later = [node for node, _ in self._tree.moves] if self._task.objectives else []
        return [self._tree.root, *later] if self._task.objectives or has_relative_guard else []

    def tradeoffs(self, split: Split) -> Tradeoffs:
        if not (trunks := [self._unflattered(node, split) for node in self.references]):
            return Tradeoffs(self._task, (), (), ())
        best = max(filter(None, trunks), key=lambda runs: self._tree.objective.oriented(mean(runs)))
        return Tradeoffs(
            self._task, trunks[0], best, self.samples(self._tree.root.runs(self._split))
        )


def contest(runs: list[Measurement], allowance: float | None) -> Contest:
    return Contest(
        runs={run.key: (run.files or {}).get(EXAMPLES) for run in runs}, allowance=allowance
    )
