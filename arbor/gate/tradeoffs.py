"""Metrics beside the main one: objectives that can win a merge, and guards that can bar it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from arbor.config import Task
from arbor.config.schema.task import in_units
from arbor.gate.rule import Evidence, Repeat, Sample, violations
from arbor.gate.statistics import gain, mean, same, scores, standard_error
from arbor.text import number
from arbor.tree import Objective, Verdict

Runs = Sequence[Sample]
Judge = Callable[[Evidence], Verdict | Repeat]
_BEYOND_NOISE = 1.645  # standard errors: a candidate that is no worse passes 19 times in 20


def _on(name: str, runs: Runs) -> list[Sample]:
    return [Sample(float(run.metrics[name])) for run in runs if name in run.metrics]


def _seen_as(objective: Objective, evidence: Evidence) -> Evidence:
    sides = (evidence.trunk, evidence.trunk_won_with, evidence.candidate)
    trunk, won_with, candidate = (_on(objective.metric, runs) for runs in sides)
    return Evidence(
        objective,
        trunk,
        won_with,
        candidate,
        (),
        evidence.judged,
        evidence.risk,
        0,
        evidence.against,
    )


def _gain(evidence: Evidence) -> float:
    before = evidence.trunk or evidence.trunk_won_with
    return (
        gain(evidence.objective, before, evidence.candidate) if before and evidence.candidate else 0
    )


def _is_worse(
    objective: Objective, before: Runs, after: Runs, allowed: float, *spreads: Sequence[float]
) -> bool:
    loss, error = -gain(objective, before, after), standard_error(objective, before, after, spreads)
    return loss > allowed + _BEYOND_NOISE * error and not same(loss, allowed)


@dataclass(frozen=True)
class Tradeoffs:
    """For the runs of one split."""

    task: Task
    baseline: Runs
    best: (
        Runs  # of the trunk with the best main metric so far. Against that one, losses can't add up
    )
    repeats: Runs  # of the baseline on the gate's split, which show each metric's noise

    @property
    def objectives(self) -> list[Objective]:
        return [Objective(direction, name) for name, direction in self.task.objectives.items()]

    def broken(self, runs: Runs, is_final: bool = True) -> list[str]:
        """A phrase for each guard. Until the runs are final, a mean may yet recover."""
        found = [phrase for run in runs for phrase in violations(self.task.guards, run.metrics)]
        missing = [name for name in self.task.objectives if len(_on(name, runs)) < len(runs)]
        found += [
            f"{name} is an objective, but the evaluation reported no number for it"
            for name in missing
        ]
        return found or (list(self._worse_than_the_baseline(runs)) if is_final else [])

    def _worse_than_the_baseline(self, runs: Runs) -> Iterator[str]:
        for name, guard in self.task.guards.items():
            if guard.worse_by is not None and (before := _on(name, self.baseline)):
                objective, after = Objective(self.task.direction_of(name)), _on(name, runs)
                if _is_worse(
                    objective,
                    before,
                    after,
                    in_units(guard.worse_by, mean(before)),
                    self._spread(name),
                ):
                    allowed = (
                        guard.worse_by
                        if isinstance(guard.worse_by, str)
                        else number(guard.worse_by)
                    )
                    was, now = number(mean(before)), number(mean(after))
                    yield f"{name} is {now}, over {allowed} worse than the baseline's {was}"

    def _spread(self, name: str) -> list[float]:
        return scores(_on(name, self.repeats))

    def price(self, objective: Objective, evidence: Evidence) -> str:
        """What a gain in this objective costs in the others, if that is too much."""
        main, runs = evidence.objective, evidence.candidate
        tolerance = in_units(self.task.metric.tolerance, mean(self.best))
        if _is_worse(main, self.best, runs, tolerance, *evidence.earlier, scores(self.repeats)):
            behind = f"{main.metric} is {number(mean(runs))} against its best of {number(mean(self.best))}"
            return f"{behind}, and task.metric.tolerance allows {number(tolerance)}"
        for other in (other for other in self.objectives if other != objective):
            before, after = (
                _on(other.metric, side)
                for side in ([*evidence.trunk_won_with, *evidence.trunk], runs)
            )
            if before and after and _is_worse(other, before, after, 0, self._spread(other.metric)):
                return f"{other.metric} went from {number(mean(before))} to {number(mean(after))}"
        return ""

    def offers(self, evidence: Evidence) -> dict[str, str]:
        """Each further objective in which the candidate is ahead, with its price."""
        return {
            it.metric: self.price(it, evidence)
            for it in self.objectives
            if _gain(_seen_as(it, evidence)) > 0
        }

    def judge(self, evidence: Evidence, on_main: Judge, on_other: Judge) -> Verdict | Repeat:
        """The main metric goes first. Each objective is another way to be lucky, so they share the risk."""
        evidence = replace(
            evidence, risk=evidence.risk and evidence.risk / (1 + len(self.objectives))
        )
        if not isinstance(verdict := on_main(evidence), Verdict) or verdict.merge:
            return verdict
        offers = self.offers(evidence)
        for objective in (
            objective for objective in self.objectives if offers.get(objective.metric) == ""
        ):
            if not isinstance(step := on_other(_seen_as(objective, evidence)), Verdict):
                return step
            if step.merge:
                return _won(step, objective, evidence)
        too_dear = [
            f" It is better in {name}, but {price}." for name, price in offers.items() if price
        ]
        return verdict.model_copy(update={"reason": verdict.reason + "".join(too_dear[:1])})


def _won(verdict: Verdict, objective: Objective, evidence: Evidence) -> Verdict:
    before, after = (
        number(mean(runs))
        for runs in (evidence.trunk or evidence.trunk_won_with, evidence.candidate)
    )
    meanwhile = f"{evidence.objective.metric} went from {before} to {after}"
    reason = f"It won in {objective.metric}, while {meanwhile}. {verdict.reason}"
    return verdict.model_copy(update={"reason": reason, "objective": objective.metric})
