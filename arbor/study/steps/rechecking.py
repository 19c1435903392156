"""Holds trunk's last move against the runs that trunk has had since."""

from dataclasses import dataclass
from functools import partial

from arbor.config import Config
from arbor.gate.later_runs import LaterRuns, closing_runs, judge_later_runs
from arbor.gate.rule import Repeat, Rule, Sample, metric_samples
from arbor.gate.samples import as_samples
from arbor.measure.compare import compare
from arbor.measure.measurer import Measurer
from arbor.study.steps.evidence import GateRuns, contest_of
from arbor.study.steps.node_side import NodeSide
from arbor.tree import Measurement, Move, Node, Objective, Purpose, Tree, Verdict, events as ev


@dataclass(frozen=True)
class Rechecking:
    config: Config
    tree: Tree
    measurer: Measurer
    rule: Rule

    async def contradiction(self, is_last: bool) -> ev.TakenBack | None:
        """Return the event that takes the last move back, if trunk's later runs contradict it.

        `is_last` says that the study is ending. Only a move that is in doubt costs runs otherwise.
        """
        if not self.rule.rechecks or not self.tree.moves:
            return None
        move = self.tree.moves[-1]
        winner = self._side(move.node, "recheck")
        former = self._side(move.former, "recheck")
        if is_last and not self.rule.in_turns:  # timings are taken again as the study ends
            await self._take_closing_runs(move.node)

        decide = partial(self._decide, move)
        step = decide(former.runs(), winner.runs())
        if isinstance(step, Verdict) and step.merge:
            return None
        verdict = (await compare(self.measurer, former, winner, decide)).verdicts[-1]
        if verdict.merge:
            return None
        contest = contest_of([*winner.runs(), *former.runs()], allowance=None)
        return ev.TakenBack(node=move.node.id, verdict=verdict, contest=contest)

    def _side(self, node: Node, purpose: Purpose) -> NodeSide:
        split = self.config.task.gate_split
        return NodeSide(self.measurer, node, split, purpose, False, self._gate_runs.at_the_gate)

    @property
    def _gate_runs(self) -> GateRuns:
        return GateRuns(self.config, self.tree, self.measurer.runs, self.rule)

    async def _take_closing_runs(self, trunk: Node) -> None:
        side = self._side(trunk, "trunk")
        trunks_scores = [run.score or 0 for run in side.runs()]
        others = self._gate_runs.other_scores(trunk)
        wanted = closing_runs(trunks_scores, others, self.config.gate.max_repeats)
        while sum(run.purpose != "contest" for run in side.runs()) < wanted:
            await side.run_again()

    def _decide(
        self, move: Move, formers_runs: list[Measurement], winners_runs: list[Measurement]
    ) -> Verdict | Repeat:
        # Either commit may have been rechecked before, beside another one.
        formers_new_keys = {run.key for run in move.former.measurements[move.former_run_count :]}
        former_in_turns = [
            run for run in formers_runs if run.purpose == "recheck" and run.key in formers_new_keys
        ]
        later = [run for run in winners_runs if run.key not in move.won_with]
        winner_in_turns = [run for run in later if run.purpose == "recheck"]
        # The runs that the former trunk itself won with have selection bias.
        unbiased = [run for run in formers_runs if run.purpose != "contest"] or formers_runs

        name = move.verdict.objective
        objective = self.tree.objective
        earlier = []
        if name:
            objective = Objective(self.config.task.objectives[name], name)
        elif former_in_turns:
            earlier = self._gate_runs.other_scores(move.former, move.node)

        def samples(runs: list[Measurement]) -> list[Sample]:
            with_main_score = as_samples(self.config.task, None, runs)
            return metric_samples(name, with_main_score) if name else with_main_score

        runs = LaterRuns(
            objective=objective,
            winner=samples([run for run in later if run not in winner_in_turns]),
            won_with=samples([run for run in winners_runs if run.key in move.won_with]),
            former=samples([run for run in unbiased if run not in former_in_turns]),
            winner_in_turns=samples(winner_in_turns),
            former_in_turns=samples(former_in_turns),
            earlier=earlier,
            is_timing=self.rule.in_turns,
        )
        return judge_later_runs(runs, self.config.gate.max_repeats)
