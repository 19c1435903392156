"""Picks the journal's runs that each of the gate's questions rests on."""

from arbor.config import Config
from arbor.gate.carry import DevRuns
from arbor.gate.guards import Guards
from arbor.gate.rule import Evidence, Rule, Sample
from arbor.gate.statistics import mean, varies
from arbor.gate.tradeoffs import Tradeoffs
from arbor.measure.runs import RunStore
from arbor.tree import EXAMPLES, Contest, Measurement, Node, Split, Tree


class GateRuns:
    def __init__(self, config: Config, tree: Tree, store: RunStore, rule: Rule) -> None:
        self._task = config.task
        self._split = config.task.gate_split
        self._carries = config.carries
        self._tree = tree
        self._samples = store.samples
        self._rule = rule

    def as_candidate(self, node: Node) -> list[Measurement]:
        """Return the runs of a node's contest."""
        counts_dev = self._rule.counts_dev_run and node is not self._tree.root
        return self._with_purpose(node, "contest", counts_dev)

    def as_trunk(self, node: Node) -> list[Measurement]:
        """Return the runs of the baseline, or those of a winner since it won, unless outdated."""
        counts_dev = self._rule.counts_dev_run and node is self._tree.root
        return self._with_purpose(node, "trunk", counts_dev)[node.outdated_runs :]

    def _with_purpose(self, node: Node, purpose: str, counts_dev: bool) -> list[Measurement]:
        purposes = (purpose, "screen") if counts_dev else (purpose,)
        return [run for run in node.runs(self._split) if run.purpose in purposes]

    def at_the_gate(self, node: Node) -> list[Measurement]:
        """Return a node's runs on the gate's split, but for the one that screened it."""
        return [run for run in node.runs(self._split) if run.purpose != "screen"]

    @property
    def contests_before(self) -> int:
        """Return how many contests have spent from the present false merge rate."""
        return self._tree.contests_since_move if self._carries else self._tree.contests

    def other_scores(self, *compared: Node | None) -> list[list[float]]:
        """Return the scores at the gate of each node but these. They show how noisy a run is."""
        scores = []
        for node in self._tree.nodes.values():
            was_gated = node.verdict or node is self._tree.root
            if was_gated and not any(node is other for other in compared):
                scores.append([run.score or 0 for run in self.at_the_gate(node)])
        return scores

    def evidence(self, candidate: Node | None = None) -> Evidence:
        """Return the tip's runs, and a candidate's if one is given."""
        tip = self._tree.tip
        tips_runs = self.as_trunk(tip)
        spread_only = self.as_candidate(tip)
        old_count = len(tips_runs) - self._turns_taken(candidate) if candidate else 0
        if self._rule.in_turns:
            spread_only += tips_runs[:old_count]
            tips_runs = tips_runs[old_count:]
            old_count = 0
        return Evidence(
            objective=self._tree.objective,
            trunk=self._samples(tips_runs),
            trunk_won_with=self._samples(spread_only),
            candidate=self._samples(self.as_candidate(candidate)) if candidate else (),
            earlier=self.other_scores(tip, candidate),
            judged=self.contests_before,
            against=f"carried node {tip.id}" if tip.carried else "trunk",
            old_trunk_runs=old_count,
            may_call_a_service=self._task.may_call_a_service,
        )

    def _turns_taken(self, candidate: Node) -> int:
        """Count the tip's runs since the candidate's first."""
        first = self.as_candidate(candidate)[0]
        tips_keys = {run.key for run in self.as_trunk(self._tree.tip)}
        turns = 0
        for key in reversed(self._tree.measurements):
            if key == first.key:
                break
            turns += key in tips_keys
        return turns

    def for_proof(self, node: Node) -> list[Measurement]:
        """Return the runs of trunk or the tip that may prove the pile.

        Where runs vary, the earlier ones have chosen the pile, so only new ones count.
        """
        runs = self.at_the_gate(node)
        if self._is_noisy():
            return [run for run in runs if run.key in self._tree.proof_runs]
        return runs

    def _is_noisy(self) -> bool:
        series = self.other_scores()
        for node in (self._tree.trunk, self._tree.tip):
            for name in self._task.objectives:
                series.append([float(run.metrics.get(name, 0)) for run in self.at_the_gate(node)])
        return any(map(varies, series))

    def on_dev(self, base: Node, run: Measurement) -> DevRuns:
        return DevRuns(self._unbiased_runs(base, "dev"), self._samples([run]))

    def _unbiased_runs(self, node: Node, split: Split) -> list[Sample]:
        """Return the runs taken since a node won, or all if there are none."""
        runs = node.runs(split)
        since_it_won = [run for run in runs if run.purpose == "trunk"]
        return self._samples(since_it_won or runs)

    @property
    def references(self) -> list[Node]:
        """Return the nodes that trade-offs are measured against, the baseline first."""
        if self._task.objectives:
            return [self._tree.root, *(move.node for move in self._tree.moves)]
        if any(guard.worse_by is not None for guard in self._task.guards.values()):
            return [self._tree.root]
        return []

    def tradeoffs(self, split: Split) -> Tradeoffs:
        if not self._task.objectives:
            return Tradeoffs(self._task, (), ())
        trunks = [self._unbiased_runs(node, split) for node in self.references]
        measured = [runs for runs in trunks if runs]
        best = max(measured, key=lambda runs: self._tree.objective.oriented(mean(runs)))
        return Tradeoffs(self._task, best, self._baselines_repeats())

    def guards(self, split: Split) -> Guards:
        if not self._task.guards:
            return Guards(self._task, ())
        repeats = self._baselines_repeats()
        if split == self._split:
            return Guards(self._task, repeats)
        return Guards(self._task, self._unbiased_runs(self._tree.root, split), repeats)

    def _baselines_repeats(self) -> list[Sample]:
        return self._samples(self._tree.root.runs(self._split))


def contest_of(runs: list[Measurement], allowance: float | None) -> Contest:
    """Return the record of what a verdict rested on."""
    digests = {run.key: (run.files or {}).get(EXAMPLES) for run in runs}
    return Contest(runs=digests, allowance=allowance)
