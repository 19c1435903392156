"""Weighs the further objectives, each of which can win a merge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from arbor.config import Task
from arbor.config.schema.task import in_units
from arbor.digits import ScoreFormat
from arbor.gate.intervals import standard_error
from arbor.gate.rule import Evidence, Judge, Repeat, Sample, metric_samples
from arbor.gate.statistics import gain, is_close, mean, scores
from arbor.text import number
from arbor.tree import Objective, Verdict

Runs = Sequence[Sample]

# The critical value of a one-sided test at 5%: a candidate that is no worse passes 19 times in 20.
_WORSE_Z = 1.645


@dataclass(frozen=True)
class Tradeoffs:
    """The task's further objectives, applied to the runs of one split."""

    task: Task
    # The runs of the trunk with the best main metric so far. Against it, losses can't add up.
    best: Runs
    # The baseline's runs on the gate's split, which show each metric's noise.
    repeats: Runs

    @property
    def objectives(self) -> list[Objective]:
        return [Objective(direction, name) for name, direction in self.task.objectives.items()]

    def _repeated_scores(self, metric: str) -> list[float]:
        return scores(metric_samples(metric, self.repeats))

    def losses_by_improved_objective(self, evidence: Evidence) -> dict[str, str]:
        """Map each further objective in which the candidate is ahead to why it can't win in it.

        The reason is empty where the gain costs nothing that the task forbids.
        """
        reasons = {}
        for objective in self.objectives:
            if _is_ahead(_evidence_for(objective, evidence)):
                reason = self._loss_in_main(evidence) or self._loss_in_others(objective, evidence)
                reasons[objective.metric] = reason
        return reasons

    def _loss_in_main(self, evidence: Evidence) -> str:
        """Describe the main metric's loss if it exceeds the tolerance, or return ""."""
        best_score = mean(self.best)
        tolerance = in_units(self.task.metric.tolerance, best_score)
        earlier = [*evidence.earlier, scores(self.repeats)]
        if not _is_worse(evidence.objective, self.best, evidence.candidate, tolerance, earlier):
            return ""
        return (
            f"{evidence.objective.metric} is {number(mean(evidence.candidate))} against its best "
            f"of {number(best_score)}, and task.metric.tolerance allows {number(tolerance)}"
        )

    def _loss_in_others(self, improved: Objective, evidence: Evidence) -> str:
        """Describe the first other objective that got worse, or return ""."""
        for objective in self.objectives:
            metric = objective.metric
            before = metric_samples(metric, evidence.all_trunk_runs)
            after = metric_samples(metric, evidence.candidate)
            if objective == improved or not before or not after:
                continue
            earlier = [self._repeated_scores(metric)]
            if _is_worse(objective, before, after, allowed=0, earlier=earlier):
                return f"{metric} went from {number(mean(before))} to {number(mean(after))}"
        return ""

    def judge(self, evidence: Evidence, on_main: Judge, on_other: Judge) -> Verdict | Repeat:
        """Judge the main metric, and then each further objective, until one of them merges."""
        if evidence.risk:
            # Each metric is another chance of a false merge, so they split alpha (Bonferroni).
            evidence = replace(evidence, risk=evidence.risk / (1 + len(self.objectives)))
        outcome = on_main(evidence)
        if not isinstance(outcome, Verdict) or outcome.merge:
            return outcome
        refusal = outcome

        losses = self.losses_by_improved_objective(evidence)
        for objective in self.objectives:
            if objective.metric not in losses or losses[objective.metric]:
                continue
            outcome = on_other(_evidence_for(objective, evidence))
            if not isinstance(outcome, Verdict):
                return outcome
            if outcome.merge:
                return _as_won_in(objective, outcome, evidence)

        for metric, loss in losses.items():
            if loss:
                reason = f"{refusal.reason} It is better in {metric}, but {loss}."
                return refusal.model_copy(update={"reason": reason})
        return refusal


def _evidence_for(objective: Objective, evidence: Evidence) -> Evidence:
    """Return the same runs as evidence about a further objective."""
    return Evidence(
        objective,
        trunk=metric_samples(objective.metric, evidence.trunk),
        trunk_won_with=metric_samples(objective.metric, evidence.trunk_won_with),
        candidate=metric_samples(objective.metric, evidence.candidate),
        judged=evidence.judged,
        risk=evidence.risk,
        against=evidence.against,
    )


def _is_ahead(evidence: Evidence) -> bool:
    if not evidence.reference_runs or not evidence.candidate:
        return False
    return gain(evidence.objective, evidence.reference_runs, evidence.candidate) > 0


def _is_worse(
    objective: Objective,
    before: Runs,
    after: Runs,
    allowed: float,
    earlier: Sequence[Sequence[float]],
) -> bool:
    """Return whether the loss is significantly larger than the one allowed."""
    loss = -gain(objective, before, after)
    error = standard_error(objective, before, after, earlier)
    return loss > allowed + _WORSE_Z * error and not is_close(loss, allowed)


def _as_won_in(objective: Objective, verdict: Verdict, evidence: Evidence) -> Verdict:
    """Add to a verdict which objective it was won in, and what the main metric did."""
    means = [mean(evidence.reference_runs), mean(evidence.candidate)]
    before, after = map(ScoreFormat.of(means).score, means)
    main_change = f"{evidence.objective.metric} went from {before} to {after}"
    name = objective.metric
    reason = f"It won in {name}, while {main_change}. In {name}: {verdict.reason}"
    return verdict.model_copy(update={"reason": reason, "objective": name})
