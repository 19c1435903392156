"""Limits on time, tokens and dollars, for the study and for each node."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from math import inf

from arbor.config import Config, Limits
from arbor.errors import OverBudget, UsageError
from arbor.tree import ROOT, Ledger, Measurement, Node, Split, StopReason, Usage, events as ev

_JOURNAL_EVERY = 30  # seconds in a queue, which is the most that a resume can forget


@dataclass
class Account:
    """What may still be spent, by the study or by one node."""

    scope: str
    limits: Limits
    spent: Callable[[], Usage]
    held_tokens: int = 0
    held_cost: float = 0
    refused: StopReason | None = None  # a call didn't fit, so the limit counts as reached

    def room(self) -> tuple[float, float]:
        spent = self.spent()
        return (
            (self.limits.tokens or inf) - spent.tokens - self.held_tokens,
            (self.limits.cost or inf) - spent.known_cost - self.held_cost,
        )

    def reached(self) -> StopReason | None:
        tokens, cost = self.room()
        return self.refused or (
            "tokens"
            if tokens + self.held_tokens <= 0
            else "cost"
            if cost + self.held_cost <= 0
            else None
        )


class AccountMeter:
    def __init__(
        self, ledger: Ledger, accounts: list[Account], role: str, node: str | None
    ) -> None:
        self._ledger, self._accounts, self._role, self._node = ledger, accounts, role, node

    def room(self) -> tuple[float, float]:
        tokens, costs = zip(*(account.room() for account in self._accounts), strict=True)
        return min(tokens), min(costs)

    @contextmanager
    def hold(self, tokens: int, cost: float) -> Iterator[None]:
        for account in self._accounts:
            free_tokens, free_cost = account.room()
            if tokens > free_tokens or cost > free_cost:
                account.refused = "tokens" if tokens > free_tokens else "cost"
                raise OverBudget(f"the {account.scope}'s {account.refused} budget is used up")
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
        self._ledger.add(ev.Spent(role=self._role, node=self._node, model=model, usage=usage))


class Budget:
    def __init__(self, config: Config, ledger: Ledger) -> None:
        self._config, self._ledger, self._tree = config, ledger, ledger.tree
        self._account = Account("study", config.budget, lambda: self._tree.usage)
        self._unjournalled: dict[str, float] = defaultdict(float)
        self._deadlines: dict[str, asyncio.Timeout] = {}

    def meter(self, role: str, node: str | None = None) -> AccountMeter:
        accounts = [self._account]
        if node:
            accounts.append(
                Account("node", self._config.budget.node, lambda: self._tree.nodes[node].usage)
            )
        return AccountMeter(self._ledger, accounts, role, node)

    def _evaluation_cost(self, split: Split) -> float:
        """What a run has cost the baseline at most."""
        return max(
            map(self._cost_of, self._tree.root.runs(split) or self._tree.root.runs("dev")),
            default=0,
        )

    def _cost_of(self, run: Measurement) -> float:
        return max(0.0, float(run.metrics.get(self._config.task.eval.cost or "", 0)))

    @property
    def _dollars_left(self) -> float:
        return (self._config.budget.cost or inf) - self._tree.usage.known_cost

    def admit(self, split: Split) -> None:
        """Raises `OverBudget` before an evaluation that is likely to cost more than is left."""
        if (cost := self._evaluation_cost(split)) and cost > self._dollars_left:
            self._account.refused = "cost"
            raise OverBudget(
                "What is left of budget.cost would not pay for another evaluation. Raise it, and resume."
            )

    def charge(self, run: Measurement) -> None:
        name = self._config.task.eval.cost
        if name and run.score is not None and run.node == ROOT and name not in run.metrics:
            raise UsageError(
                f"task.eval.cost names {name}, which the evaluation doesn't report on {run.split}."
            )
        if cost := self._cost_of(run):
            self.meter("evaluation").charge("evaluation", Usage(cost=cost))

    @property
    def experiments_left(self) -> int:
        return self._config.coordinator.max_cycles - self._tree.cycles

    @property
    def seconds_left(self) -> float:
        return self._config.budget.time - self._ledger.clock

    @property
    def seconds_for_work(self) -> float:
        """What is left once time is kept back to measure, gate and confirm the work under way."""
        budget = self._config.budget
        if budget.reserve is not None:
            return self.seconds_left - budget.reserve
        slowest = max((run.seconds for run in self._tree.root.measurements), default=0)
        return self.seconds_left - min(budget.time / 2, max(budget.time / 20, 6 * slowest))

    @property
    def seconds_to_implement(self) -> float:
        """Of an experiment's time, enough is kept back to score it on dev."""
        whole = self._config.coordinator.experiment_time or inf
        kept_back = min(whole / 2, max(10, 2 * self._tree.root.runs("dev")[0].seconds))
        return min(self._config.executor.timeout or inf, whole - kept_back)

    def reached(self) -> StopReason | None:
        """The limit that bars new experiments."""
        if self._is_on_target():
            return "target"
        if self.experiments_left <= 0 and not self._account.refused:
            return "max_cycles"
        if self.seconds_for_work <= 0:
            return "time"
        # An experiment is worth beginning only if it can be scored on dev, and twice at the gate.
        scoring = self._evaluation_cost("dev") + 2 * self._evaluation_cost(
            self._config.task.gate_split
        )
        return "cost" if scoring > self._dollars_left else self._account.reached()

    def _is_on_target(self) -> bool:
        task, target, trunk = self._config.task, self._config.budget.target, self._tree.trunk
        runs, score = trunk.runs(task.gate_split), trunk.score(task.gate_split)
        if (
            task.metric.stop_key
            and runs
            and all(run.metrics.get(task.metric.stop_key) for run in runs)
        ):
            return True
        return (
            target is not None
            and score is not None
            and self._tree.objective.gain(target, score) >= 0
        )

    def in_words(self) -> str:
        tokens, cost = self._account.room()
        parts = [f"{max(0, self.seconds_for_work) / 60:.0f} minutes"]
        parts += [
            text
            for left, text in [(tokens, f"{tokens:,.0f} tokens"), (cost, f"${cost:.2f}")]
            if left < inf
        ]
        return ", ".join(parts)

    def worked(self, node: Node) -> float:
        """Seconds since it began, less those in a cluster's queue."""
        return self._ledger.clock - (node.began or 0) - node.queued - self._unjournalled[node.id]

    @asynccontextmanager
    async def time_limit(self, node: Node, seconds: float) -> AsyncIterator[None]:
        """Raises `TimeoutError` after this much more work."""
        async with asyncio.timeout(seconds) as self._deadlines[node.id]:
            try:
                yield
            finally:
                del self._deadlines[node.id]

    def forgive(self, node: Node, seconds: float) -> None:
        if (
            (deadline := self._deadlines.get(node.id))
            and (when := deadline.when())
            and not deadline.expired()
        ):
            deadline.reschedule(when + seconds)
        self._unjournalled[node.id] += seconds
        if self._unjournalled[node.id] >= _JOURNAL_EVERY:
            self._ledger.add(ev.Queued(node=node.id, seconds=self._unjournalled.pop(node.id)))
