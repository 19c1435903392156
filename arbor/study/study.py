"""`Study` alone decides whether an experiment may begin, and what a node does next.

The coordinator, the Python API and the MCP server all drive a study only through it.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial

from arbor.agents.roles import Executor, ExecutorFailed, Idea
from arbor.config import Config
from arbor.errors import NeedsPerson, OverBudget, StudyEnded, UsageError, explained
from arbor.gate.rule import Rule
from arbor.lab.compute.slots import Slots
from arbor.measure.measurer import Measurer
from arbor.study import convergence, plans
from arbor.study.access import AgentAccess
from arbor.study.lifecycle.closing import Closing
from arbor.study.lifecycle.confirming import Confirmation
from arbor.study.limits import Budget
from arbor.study.notifying import Notifier
from arbor.study.results import append_results
from arbor.study.setbacks import noted
from arbor.study.steering import POLL_SECONDS, Steering
from arbor.study.steps.editing import Editing
from arbor.study.steps.gatekeeper import Gatekeeper
from arbor.study.steps.merging import Merging
from arbor.study.steps.scoring import Scoring
from arbor.study.steps.workspace import NodeWorkspace
from arbor.study.tracking import Tracking
from arbor.tree import AT_THE_GATE, EDITING, UNFINISHED, Ledger, Node, StopReason, events as ev

_LEAST_FOR_LAST_TRY = 30  # seconds; a proof that needs no further run takes less


class WrongPhase(UsageError):
    """The node is not at the step that was asked for."""

    def __init__(self, node: Node) -> None:
        super().__init__(f"Node {node.id} is {node.status}, and not at that step.")


class Study:
    """Each step leaves the node's next phase in the journal, and an error leaves the phase be."""

    def __init__(
        self,
        *,
        config: Config,
        ledger: Ledger,
        rule: Rule,
        budget: Budget,
        slots: Slots,
        access: AgentAccess,
        measurer: Measurer,
        gate: Gatekeeper,
        editing: Editing,
        scoring: Scoring,
        merging: Merging,
        confirmation: Confirmation,
        closing: Closing,
    ) -> None:
        self.config = config
        self.ledger = ledger
        self.session = ledger.session
        self.tree = ledger.tree
        self.budget = budget
        self.slots = slots
        self.access = access
        self.measurer = measurer
        self.gate = gate
        self.merging = merging
        self.steering = Steering(config.ui, ledger, self._drop)
        self._rule = rule
        self._editing = editing
        self._scoring = scoring
        self._confirmation = confirmation
        self._closing = closing
        self._gate_lock = asyncio.Lock()  # one node at a time is at the gate
        self._node_locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._notifier = Notifier(config, ledger) if config.notify else None
        self._tracking = Tracking(config, ledger)
        if config.is_sequential:
            ledger.listeners.insert(0, partial(append_results, self.session.path / "results.tsv"))

    def propose(self, idea: Idea, by_user: bool = False) -> Node:
        return plans.propose(self.ledger, self.config, idea, by_user)

    def reflect(self, id: str, insights: Mapping[str, str]) -> None:
        plans.reflect(self.ledger, id, insights)

    def prune(self, id: str, lesson: str) -> None:
        plans.prune(self.ledger, id, lesson)

    def limit(self) -> tuple[StopReason, str] | None:
        """Return why no new experiment may start, with any details. Those under way finish."""
        tree = self.tree
        coordinator = self.config.coordinator
        if self.steering.aborted:
            return "aborted", ""
        if tree.failures >= coordinator.max_failures:
            count = f"{tree.failures} experiments in a row could not be run."
            return "error", f"{count} The last: {tree.finished[-1].reason}"
        if reached := self.budget.reached():
            return reached, ""
        most_kills = self._rule.kills_before_a_pause
        if most_kills and tree.discards >= most_kills:
            return "needs_review", f"{tree.discards} changes in a row were killed."
        if coordinator.on_crash == "stop" and tree.crashed:
            crash = f"Node {tree.crashed.id} crashed, and coordinator.on_crash is stop."
            return "needs_review", crash
        if convergence.has_converged(tree, self.config.convergence):
            return "converged", ""
        return None

    def why_not_begin(self, node: Node) -> str | None:
        """Return why the node can't start, or None. The user's review is not looked at here."""
        tree = self.tree
        if self.config.is_sequential and tree.running:
            return f"One experiment runs at a time. Finish node {next(iter(tree.running))} first."
        if limit := self.limit():
            reason, detail = limit
            if reason == "needs_review":
                return f"{detail} The user lets the study go on with: arbor send /resume"
            return (
                f"The study has reached its limit ({reason}). "
                "End it, or reopen it with a larger budget."
            )
        if tree.paused:
            return "The user has paused the study. They let it go on with: arbor send /resume"
        if not node.carried and (node.id in tree.queue or node.status in ("failed", "done")):
            return None
        state = "carried" if node.carried else node.status
        if node.is_direction:
            return f"Node {node.id} is a direction; it can't begin."
        return f"Node {node.id} is {state}; it can't begin."

    def try_to_begin(self, node: Node) -> str | None:
        """Spend one experiment on a node, or return why not.

        A node that ended without a merge is tried again. If it needs the user's review, they are
        asked for it.
        """
        if refusal := self.why_not_begin(node):
            return refusal
        if node.status != "pending":
            plans.retry(self.ledger, node.id)
        if not self.steering.ask_to_begin(node):
            return (
                f"Node {node.id} waits for the user's review. They answer with: arbor send /approve"
            )
        self.ledger.add(ev.Began(node=node.id, base=str(self.tree.source_of(node).commit)))
        return None

    def begin(self, node: Node) -> None:
        """Spend one experiment on a node. Raise `UsageError` if it can't start."""
        if refusal := self.try_to_begin(node):
            raise UsageError(refusal)

    @asynccontextmanager
    async def workspace(self, node: Node, begin: bool = False) -> AsyncIterator[NodeWorkspace]:
        """Lend a node's workspace, for edits made outside. With `begin`, it may start the node."""
        async with self._working_on(node):
            if begin and not node.phase:
                self.begin(node)
            if node.phase not in EDITING:
                raise WrongPhase(node)
            yield await self._editing.workspace(node)

    async def advance(
        self,
        node: Node,
        edits: Executor | str | None = None,
        *,
        gate: bool = True,
        slot: int | None = None,
    ) -> None:
        """Take a running node as far as it can go: to its end, or to edits that nobody can make.

        `edits` is the executor, or the report on edits that were made outside. Without `gate`, it
        stops after dev. `slot` is one that was taken for it.
        """
        executor = None if isinstance(edits, str) else edits
        async with self._working_on(node):
            async with self.slots.hold(slot):
                _check_can_advance(node, edits is not None, gate)
                await self._edit_and_score(node, edits)
            if gate and node.phase in AT_THE_GATE:
                # The gate stays shut while an executor resolves a conflict. Otherwise trunk could
                # move again, and strand the node.
                async with self._gate_lock, self.slots.hold():
                    while node.phase in AT_THE_GATE:
                        await self.merging.decide(node)
                        await self._edit_and_score(node, executor)
            is_first_crash = node.status == "failed" and node.attempts == 1
            if executor and is_first_crash and self.config.coordinator.on_crash == "retry":
                plans.retry(self.ledger, node.id)
            self._closing.forget_trainings()

    async def _edit_and_score(self, node: Node, edits: Executor | str | None) -> None:
        if node.phase in EDITING and edits is not None:
            try:
                await self._editing.hand_in(node, edits)
            except ExecutorFailed as error:
                await self._abandon(node, str(error), infrastructure=True)
        if node.phase == "measure":
            await self._scoring.score(node)

    async def give_up(self, node: Node, reason: str) -> None:
        """End a node in any phase, with its edits kept on its branch. A winner is merged."""
        async with self._working_on(node):
            await self._abandon(node, reason)

    async def _abandon(self, node: Node, reason: str, infrastructure: bool = False) -> None:
        if node.phase == "promote":
            async with self._gate_lock:
                await self.merging.promote_winner()
        if node.phase == "implement":
            await self._editing.hand_in(node, "")
        if node.phase == "measure":
            await self._scoring.record(node, None, reason)
        if node.phase:
            self._scoring.give_up(node, reason, infrastructure)
            await self._editing.remove(node)

    def _drop(self, node: Node) -> None:
        """Close a node that stops the study each time, and do nothing that could fail."""
        if self._node_locks[node.id].locked() or self.merging.is_on_trunk(node):
            raise UsageError(f"node {node.id} is at work, or already on trunk.")
        self._scoring.give_up(node, "dropped by the user")

    @property
    def _is_ending(self) -> bool:
        return self.steering.aborted or self.steering.is_closing

    def _ended(self) -> StudyEnded:
        how = " (aborted)" if self.steering.aborted else ""
        return StudyEnded(f"Study {self.tree.run} has ended{how}.")

    @asynccontextmanager
    async def _working_on(self, node: Node) -> AsyncIterator[None]:
        """Hold a node for one piece of work, which an abort or the study's close cancels."""
        async with self._node_locks[node.id]:
            if self._is_ending:
                raise self._ended()
            try:
                async with asyncio.timeout(None) as scope:
                    watcher = asyncio.create_task(self._cancel_at_the_end(scope))
                    try:
                        yield
                    finally:
                        watcher.cancel()
            except TimeoutError:
                if scope.expired():
                    raise self._ended() from None
                raise

    async def _cancel_at_the_end(self, scope: asyncio.Timeout) -> None:
        while not self._is_ending:
            await asyncio.sleep(POLL_SECONDS)
            with suppress(OSError):  # the work meets a full disk too, and says so
                self.steering.listen()
        scope.reschedule(0)

    async def close(self, reason: StopReason, detail: str = "", public_detail: str = "") -> None:
        """Cancel the work in flight. A study that won't be resumed also settles its result."""
        self.steering.is_closing = True
        for lock in list(self._node_locks.values()):
            async with lock:
                pass
        if self.tree.stopped:
            return
        if reason not in UNFINISHED:
            try:
                await self._settle(reason)
            except BaseException as error:
                await self.stop_for(error)
                raise
        # With no room for this event, a resume still finds all that came before.
        with suppress(OSError):
            self.steering.drop_late_controls()
            self.ledger.add(ev.Stopped(reason=reason, detail=detail, public_detail=public_detail))
            await self._tracking.finish(is_in_a_hurry=reason == "interrupted")
            if self.tree.has_ended:
                with noted(self.ledger, "The on_finalize hook could not run", OSError):
                    await self._closing.run_hook()
            if self._notifier:
                await self._notifier.finish()

    async def _settle(self, reason: StopReason) -> None:
        for node in list(self.tree.running.values()):
            await self._abandon(node, f"the study ended ({reason}) before it could {node.phase}")
        if reason != "aborted":
            await self._try_pile_a_last_time()
            with noted(self.ledger, "The result was not confirmed", OverBudget):
                await self._confirmation.run(self.budget.seconds_left)
        await self._closing.tidy_up()

    async def _try_pile_a_last_time(self) -> None:
        try:
            async with asyncio.timeout(max(self.budget.seconds_left, _LEAST_FOR_LAST_TRY)):
                await self.merging.settle_pile(is_last=True)
        except (TimeoutError, OverBudget):
            self.ledger.note(
                "Too little time or money was left to test what is carried, and to recheck trunk. "
                "Resume with a larger budget."
            )

    async def stop_for(self, error: BaseException) -> None:
        """Close the study with the cause, so that a resume finishes the work."""
        if isinstance(error, NeedsPerson):
            await self.close("needs_review", str(error))
        elif isinstance(error, Exception):
            cause = explained(error)
            await self.close("error", str(cause), cause.public)
        else:
            await self.close("interrupted")


def _check_can_advance(node: Node, has_edits: bool, may_gate: bool) -> None:
    if node.phase in EDITING:
        can_advance = has_edits
    elif node.phase in AT_THE_GATE:
        can_advance = may_gate
    else:
        can_advance = node.phase == "measure"
    if not can_advance:
        raise WrongPhase(node)
