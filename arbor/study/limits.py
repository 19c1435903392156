"""Limits on time, tokens and dollars, for the study and for each node."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from math import inf

from arbor.config import Config
from arbor.measure.accounts import Account, AccountMeter, EvaluationCosts
from arbor.tree import Ledger, Node, StopReason, Usage, events as ev
from arbor.views.data.terms import spends_only_a_subscription

_JOURNAL_EVERY = 30  # seconds in a queue, which is the most that a resume can forget
_RUNS_TO_FINISH = 6  # evaluations that work under way may still need
_LEAST_TO_SCORE = 10  # seconds of an experiment's time that are kept back for dev


class Budget:
    def __init__(self, config: Config, ledger: Ledger) -> None:
        self._config = config
        self._ledger = ledger
        self._tree = ledger.tree
        self._account = Account("study", config.budget, lambda: self._tree.usage)
        self.evaluations = EvaluationCosts(
            config.task, self._tree.root, self._account, partial(self._record, "evaluation", None)
        )
        self._unjournalled_queue_time: dict[str, float] = defaultdict(float)
        self._deadlines: dict[str, asyncio.Timeout] = {}

    def meter(self, role: str, node: str | None = None) -> AccountMeter:
        """Return the meter for a role's model calls, which may count against a node too."""
        accounts = [self._account]
        if node:
            limits = self._config.budget.node
            accounts.append(Account("node", limits, lambda: self._tree.nodes[node].usage))
        return AccountMeter(accounts, partial(self._record, role, node))

    def _record(self, role: str, node: str | None, model: str, usage: Usage) -> None:
        self._ledger.add(ev.Spent(role=role, node=node, model=model, usage=usage))

    @property
    def experiments_left(self) -> int:
        return self._config.coordinator.max_cycles - self._tree.cycles

    @property
    def seconds_left(self) -> float:
        return self._config.budget.time - self._ledger.clock

    @property
    def seconds_for_work(self) -> float:
        """Return what is left once time is kept back to score and gate the work under way."""
        budget = self._config.budget
        reserve = budget.reserve
        if reserve is None:
            slowest = max((run.seconds_afresh for run in self._tree.root.measurements), default=0)
            wanted = max(budget.time / 20, _RUNS_TO_FINISH * slowest)
            reserve = min(wanted, budget.time / 2)
        return self.seconds_left - reserve

    @property
    def seconds_to_implement(self) -> float:
        """Return an experiment's time, less what it takes to score it on dev."""
        whole = self._config.coordinator.experiment_time or inf
        to_score = max(_LEAST_TO_SCORE, 2 * self._tree.root.runs("dev")[0].seconds_afresh)
        return min(self._config.executor.timeout or inf, whole - min(to_score, whole / 2))

    def reached(self) -> StopReason | None:
        """Return the limit that bars new experiments, if one does."""
        if self._is_on_target():
            return "target"
        if self.experiments_left <= 0 and not self._account.refused:
            return "max_cycles"
        if self.seconds_for_work <= 0:
            return "time"
        # An experiment is worth beginning only if it can be scored on dev, and twice at the gate.
        on_dev = self.evaluations.expected("dev")
        at_the_gate = self.evaluations.expected(self._config.task.gate_split)
        if on_dev + 2 * at_the_gate > self._account.dollars_left:
            return "cost"
        return self._account.reached()

    def advice(self, reason: StopReason) -> str:
        """Name the limit in dollars if it stopped the study: the user may never have set it."""
        max_dollars = self._config.budget.max_dollars
        if reason != "cost" or not max_dollars:
            return ""
        return (
            f"The next step could pass its limit of ${max_dollars:,.2f}. "
            "To go on, resume with a larger budget.cost."
        )

    def _is_on_target(self) -> bool:
        task = self._config.task
        runs = self._tree.trunk.runs(task.gate_split)
        stop_key = task.metric.stop_key
        if stop_key and runs and all(run.metrics.get(stop_key) for run in runs):
            return True
        score = self._tree.trunk.score(task.gate_split)
        gain = self._tree.objective.gain_if_scored(self._config.budget.target, score)
        return gain is not None and gain >= 0

    def in_words(self) -> str:
        """Say what is left, for a prompt."""
        tokens, dollars = self._account.room()
        parts = [f"{max(0, self.seconds_for_work) / 60:.0f} minutes"]
        if tokens < inf:
            parts.append(f"{tokens:,.0f} tokens")
        usage = self._tree.usage
        is_unpriced = usage.cost is None and not usage.known_cost
        if dollars < inf and not (is_unpriced or spends_only_a_subscription(self._config)):
            parts.append(f"${dollars:.2f}")
        return ", ".join(parts)

    def seconds_worked(self, node: Node) -> float:
        """Return the seconds since a node began, less those in a cluster's queue."""
        queued = node.queued + self._unjournalled_queue_time[node.id]
        return self._ledger.clock - (node.began or 0) - queued

    @asynccontextmanager
    async def time_limit(self, node: Node, seconds: float) -> AsyncIterator[None]:
        """Raise `TimeoutError` after this much more work on a node."""
        async with asyncio.timeout(seconds) as deadline:
            self._deadlines[node.id] = deadline
            try:
                yield
            finally:
                del self._deadlines[node.id]

    def exclude_queue_time(self, node: Node, seconds: float) -> None:
        """Give a node back the time that its job has waited on a cluster."""
        deadline = self._deadlines.get(node.id)
        when = deadline.when() if deadline else None
        if deadline and when and not deadline.expired():
            deadline.reschedule(when + seconds)
        self._unjournalled_queue_time[node.id] += seconds
        if self._unjournalled_queue_time[node.id] >= _JOURNAL_EVERY:
            seconds = self._unjournalled_queue_time.pop(node.id)
            self._ledger.add(ev.Queued(node=node.id, seconds=seconds))
