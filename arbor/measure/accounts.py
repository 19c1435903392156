"""Keeps model calls and paid evaluations within a limit of tokens and dollars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf

from arbor.config import Limits, Task
from arbor.config.schema.config import BudgetSettings
from arbor.errors import NodeOverBudget, OverBudget, UsageError
from arbor.tree import ROOT, Measurement, Node, Split, StopReason, Usage

Charge = Callable[[str, Usage], None]  # records what a model, by its name, has cost


@dataclass
class Account:
    """What may still be spent, by a study or by one node."""

    scope: str
    limits: Limits | BudgetSettings
    spent: Callable[[], Usage]
    held_tokens: int = 0  # set aside for calls that are under way
    held_cost: float = 0
    refused: StopReason | None = None  # a call didn't fit, so the limit counts as reached

    @property
    def tokens_left(self) -> float:
        return (self.limits.tokens or inf) - self.spent().tokens

    @property
    def dollars_left(self) -> float:
        return (self.limits.max_dollars or inf) - self.spent().known_cost

    def room(self) -> tuple[float, float]:
        """Return the tokens and dollars that a new call may take."""
        return self.tokens_left - self.held_tokens, self.dollars_left - self.held_cost

    def reached(self) -> StopReason | None:
        if self.refused:
            return self.refused
        if self.tokens_left <= 0:
            return "tokens"
        if self.dollars_left <= 0:
            return "cost"
        return None


class AccountMeter:
    """The `Meter` of a model whose calls count against each of several accounts."""

    def __init__(self, accounts: list[Account], record: Charge) -> None:
        self._accounts = accounts
        self._record = record

    def room(self) -> tuple[float, float]:
        rooms = [account.room() for account in self._accounts]
        return min(tokens for tokens, _ in rooms), min(dollars for _, dollars in rooms)

    @contextmanager
    def hold(self, tokens: int, cost: float) -> Iterator[None]:
        """Set aside what a call may take, or raise `OverBudget`."""
        for account in self._accounts:
            free_tokens, free_cost = account.room()
            if tokens > free_tokens or cost > free_cost:
                account.refused = "tokens" if tokens > free_tokens else "cost"
                message = f"the {account.scope}'s {account.refused} budget is used up"
                if account.scope == "node":
                    raise NodeOverBudget(f"{message} (budget.node.{account.refused})")
                raise OverBudget(message)
        self._set_aside(tokens, cost)
        try:
            yield
        finally:
            self._set_aside(-tokens, -cost)

    def _set_aside(self, tokens: int, cost: float) -> None:
        for account in self._accounts:
            account.held_tokens += tokens
            account.held_cost += cost

    def charge(self, model: str, usage: Usage) -> None:
        self._record(model, usage)


class EvaluationCosts:
    """Counts the dollars that an evaluation reports under `task.eval.cost`."""

    def __init__(self, task: Task, baseline: Node, account: Account, record: Charge) -> None:
        self._metric = task.eval.cost
        self._baseline = baseline
        self._account = account
        self._record = record

    def _cost_of(self, run: Measurement) -> float:
        return max(0.0, float(run.metrics.get(self._metric or "", 0)))

    def expected(self, split: Split) -> float:
        """Return the most that a run has cost the baseline."""
        runs = self._baseline.runs(split) or self._baseline.runs("dev")
        return max(map(self._cost_of, runs), default=0)

    def admit(self, split: Split) -> None:
        """Raise `OverBudget` before an evaluation that is likely to cost more than is left."""
        cost = self.expected(split)
        if cost and cost > self._account.dollars_left:
            self._account.refused = "cost"
            raise OverBudget(
                "What is left of the limit in dollars would not pay for another evaluation. "
                "Raise budget.cost."
            )

    def charge(self, run: Measurement) -> None:
        is_baseline = run.node == ROOT and run.score is not None
        if self._metric and is_baseline and self._metric not in run.metrics:
            raise UsageError(
                f"task.eval.cost names {self._metric}, "
                f"which the evaluation doesn't report on {run.split}."
            )
        if cost := self._cost_of(run):
            self._record("evaluation", Usage(cost=cost))
