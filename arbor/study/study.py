"""`Study`: it alone decides whether an experiment may begin, and what a node does next. Every door only calls it."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial

from arbor.agents.roles import Executor, ExecutorFailed, Idea
from arbor.errors import NeedsPerson, OverBudget, StudyEnded, UsageError, explained
from arbor.gate.rules import make_rule
from arbor.lab import Lab
from arbor.study import convergence, plans
from arbor.study.lifecycle import closing
from arbor.study.limits import Budget
from arbor.study.notifying import Notifier
from arbor.study.results import append_results
from arbor.study.steering import POLL_SECONDS, Steering
from arbor.study.steps.editing import Editing, NodeWorkspace
from arbor.study.steps.gatekeeper import Gatekeeper
from arbor.study.steps.measuring import Measurer
from arbor.study.steps.merging import Merging
from arbor.study.steps.scoring import Scoring
from arbor.tree import (
    AT_THE_GATE,
    EDITING,
    ROOT,
    UNFINISHED,
    Ledger,
    Node,
    StopReason,
    events as ev,
)

_LAST_MOMENT = 30  # seconds; a proof that needs no further run takes less


class WrongPhase(UsageError):
    """The node is not at the step that was asked for."""


class Study:
    """Made by `lifecycle.opening`. Each step leaves the node's next phase in the journal, and an error leaves it be."""

    def __init__(self, lab: Lab, ledger: Ledger) -> None:
        self.lab, self.ledger, self.config, self.session, self.tree = (
            lab,
            ledger,
            lab.config,
            lab.session,
            ledger.tree,
        )
        self._rule = make_rule(lab.config)
        self.budget = Budget(lab.config, ledger)
        self.measurer = Measurer(lab, ledger, self.budget)
        self.gate = Gatekeeper(lab.config, ledger, self.measurer, self._rule)
        self.steering = Steering(lab.config.ui, ledger, self._drop)
        self._scoring = Scoring(lab, ledger, self.measurer, self.budget, self.gate, self._rule)
        self._editing = Editing(lab, ledger, self._scoring, self.budget)
        self.merging = Merging(lab, ledger, self._scoring, self.gate, self._rule)
        self._one_at_the_gate = asyncio.Lock()
        self._turns: dict[str, asyncio.Lock] = defaultdict(
            asyncio.Lock
        )  # one piece of work at a time on each node
        self._notifier = Notifier(lab.config, ledger) if lab.config.notify else None
        if self.config.is_sequential:
            ledger.listeners.insert(0, partial(append_results, self.session.path / "results.tsv"))

    def propose(self, idea: Idea, by_user: bool = False) -> Node:
        return plans.propose(self.ledger, self.config, idea, by_user)

    def reflect(self, id: str, insights: Mapping[str, str]) -> None:
        plans.reflect(self.ledger, id, insights)

    def prune(self, id: str, lesson: str) -> None:
        plans.prune(self.ledger, id, lesson)

    def limit(self) -> tuple[StopReason, str] | None:
        """Why no new experiment may start, with any details. Those under way still finish."""
        tree, coordinator = self.tree, self.config.coordinator
        if self.steering.aborted:
            return "aborted", ""
        if tree.failures >= coordinator.max_failures:
            return (
                "error",
                f"{tree.failures} experiments in a row could not be run. The last: {tree.finished[-1].reason}",
            )
        if spent := self.budget.reached():
            return spent, ""
        if self._rule.kills_before_a_pause and tree.discards >= self._rule.kills_before_a_pause:
            return "needs_review", f"{tree.discards} changes in a row were killed."
        if coordinator.on_crash == "stop" and tree.crashed:
            return (
                "needs_review",
                f"Node {tree.crashed.id} crashed, and coordinator.on_crash is stop.",
            )
        return (
            ("converged", "") if convergence.has_converged(tree, self.config.convergence) else None
        )

    def why_not_begin(self, node: Node) -> str:
        """Nothing, if it may begin. If it needs the user's review, that is asked for."""
        tree, limit = self.tree, self.limit()
        if self.config.is_sequential and tree.running:
            return f"One experiment runs at a time. Finish node {next(iter(tree.running))} first."
        if limit and limit[0] == "needs_review":
            return f"{limit[1]} The user lets the study go on with: arbor send /resume"
        if limit:
            return f"The study has reached its limit ({limit[0]}). End it, or reopen it with a larger budget."
        if tree.paused:
            return "The user has paused the study. They let it go on with: arbor send /resume"
        if node.carried or (node.id not in tree.queue and node.status not in ("failed", "done")):
            state = (
                "a direction" if node.is_direction else "carried" if node.carried else node.status
            )
            return f"Node {node.id} is {state}; it can't begin."
        if node.status != "pending":
            plans.retry(self.ledger, node.id)
        if not self.steering.may_begin(node):
            return (
                f"Node {node.id} waits for the user's review. They answer with: arbor send /approve"
            )
        return ""

    def begin(self, node: Node) -> None:
        """Spends one experiment. A node that ended without a merge is tried again."""
        if refusal := self.why_not_begin(node):
            raise UsageError(refusal)
        self.ledger.add(ev.Began(node=node.id, base=str(self.tree.source_of(node).commit)))

    @asynccontextmanager
    async def workspace(self, node: Node, begin: bool = False) -> AsyncIterator[NodeWorkspace]:
        """For a door whose edits are made outside. With `begin`, a node that isn't running is begun."""
        async with self._working_on(node):
            if begin and not node.phase:
                self.begin(node)
            _expect(node, node.phase in EDITING)
            yield await self._editing.workspace(node)

    async def advance(
        self,
        node: Node,
        edits: Executor | str | None = None,
        *,
        gate: bool = True,
        slot: int | None = None,
    ) -> None:
        """Takes a running node as far as it can go: to its end, or to edits that there is nobody to make.

        `edits` is the executor, or the report on edits that were made outside. `slot` is one that was taken for it.
        """
        executor = None if isinstance(edits, str) else edits
        async with self._working_on(node):
            async with self.lab.slots.hold(slot):
                _expect(
                    node,
                    edits is not None if node.phase in EDITING else gate or node.phase == "measure",
                )
                await self._edit_and_score(node, edits)
            if gate and node.phase in AT_THE_GATE:
                # The gate stays shut while an executor resolves a conflict, or trunk could move and strand the node.
                async with self._one_at_the_gate, self.lab.slots.hold():
                    while node.phase in AT_THE_GATE:
                        await self.merging.decide(node)
                        await self._edit_and_score(node, executor)
            if executor and (self.config.coordinator.on_crash, node.status, node.attempts) == (
                "retry",
                "failed",
                1,
            ):
                plans.retry(self.ledger, node.id)
            self.lab.forget_trainings(
                {ROOT, self.tree.trunk.id, self.tree.tip.id, *self.tree.running}
            )

    async def _edit_and_score(self, node: Node, edits: Executor | str | None) -> None:
        if node.phase in EDITING and edits is not None:
            try:
                await self._editing.hand_in(node, edits)
            except ExecutorFailed as error:
                await self._abandon(node, str(error), infrastructure=True)
        if node.phase == "measure":
            await self._scoring.score(node)

    async def give_up(self, node: Node, reason: str) -> None:
        """Ends a node in any phase, with its edits kept on its branch. One that has won is merged instead."""
        async with self._working_on(node):
            await self._abandon(node, reason)

    async def _abandon(self, node: Node, reason: str, infrastructure: bool = False) -> None:
        if node.phase == "promote":
            async with self._one_at_the_gate:
                await self.merging.promote_winner()
        if node.phase == "implement":
            await self._editing.hand_in(node, "")
        if node.phase == "measure":
            await self._scoring.record(node, None, reason)
        if node.phase:
            self._scoring.give_up(node, reason, infrastructure)
            await self._editing.remove(node)

    def _drop(self, node: Node) -> None:
        """The user's way past a node that stops the study each time. It does nothing that could fail."""
        if (
            self._turns[node.id].locked()
            or self.lab.git.resolve(self.tree.started.trunk) == node.commit
        ):
            raise UsageError(f"node {node.id} is at work, or already on trunk.")
        self._scoring.give_up(node, "dropped by the user")

    @asynccontextmanager
    async def _working_on(self, node: Node) -> AsyncIterator[None]:
        """An abort, or the study's close, cancels the work inside."""
        async with self._turns[node.id]:
            if not (self.steering.aborted or self.steering.is_closing):
                try:
                    async with asyncio.timeout(None) as scope:
                        watcher = asyncio.create_task(self._cancel_at_the_end(scope))
                        try:
                            yield
                        finally:
                            watcher.cancel()
                    return
                except TimeoutError:
                    if not scope.expired():
                        raise
            raise StudyEnded(
                f"Study {self.tree.run} has ended{' (aborted)' if self.steering.aborted else ''}."
            )

    async def _cancel_at_the_end(self, scope: asyncio.Timeout) -> None:
        while not (self.steering.aborted or self.steering.is_closing):
            await asyncio.sleep(POLL_SECONDS)
            with suppress(OSError):  # the work meets a full disk too, and says so
                self.steering.listen()
        scope.reschedule(0)

    async def close(self, reason: StopReason, detail: str = "") -> None:
        """Cancels the work in flight. Unless it is to be resumed, the study settles its nodes and scores `final`."""
        self.steering.is_closing = True
        for turn in list(self._turns.values()):
            async with turn:
                pass
        if self.tree.stopped:
            return
        try:
            if reason not in UNFINISHED:
                for node in list(self.tree.running.values()):
                    await self._abandon(
                        node, f"the study ended ({reason}) before it could {node.phase}"
                    )
                if reason != "aborted":
                    await self._last_try()
                    with suppress(OverBudget):
                        await self.gate.confirm(self.budget.seconds_left)
                await closing.tidy_up(self.lab, self.ledger)
        except BaseException as error:
            await self.stop_for(error)
            raise
        with suppress(
            OSError
        ):  # with no room for this line, a resume still finds all that came before
            self.ledger.add(ev.Stopped(reason=reason, detail=detail))
            if self.tree.has_ended:
                await closing.hand_to_the_hook(self.lab, self.ledger)
            if self._notifier:
                await self._notifier.finish()

    async def _last_try(self) -> None:
        try:
            async with asyncio.timeout(max(self.budget.seconds_left, _LAST_MOMENT)):
                await self.merging.settle_pile(is_last=True)
        except (TimeoutError, OverBudget):
            self.ledger.note(
                "Too little time or money was left to prove what is carried. Resume with a larger budget."
            )

    async def stop_for(self, error: BaseException) -> None:
        """Closes the study with the cause, so that a resume finishes the work."""
        if isinstance(error, Exception):
            await self.close(
                "needs_review" if isinstance(error, NeedsPerson) else "error", str(explained(error))
            )
        else:
            await self.close("interrupted")


def _expect(node: Node, is_its_step: bool) -> None:
    if not (node.phase and is_its_step):
        raise WrongPhase(f"Node {node.id} is {node.status}, and not at that step.")
