"""The loop: observe, ideate, dispatch, measure, decide and backpropagate.

Code owns it, so no model can stall it.
"""

from arbor.agents.roles import Executor
from arbor.errors import OverBudget
from arbor.study.strategy import Strategy
from arbor.study.study import Study
from arbor.study.tasks import Tasks
from arbor.tree import Node, StopReason


class Coordinator:
    def __init__(self, study: Study, strategy: Strategy, executor: Executor) -> None:
        self._study = study
        self._tree = study.tree
        self._strategy = strategy
        self._executor = executor
        self._tasks = Tasks()

    async def run(self) -> tuple[StopReason, str]:
        """Run experiments until there is a reason to stop. Return it, with any details."""
        try:
            while not (stop := self._stop_reason()):
                self._fill_free_slots()
                self._strategy.think(self._tasks)
                await self._tasks.next_finished()
                self._study.steering.listen()
        except OverBudget:  # an evaluation that can't be paid for
            return "cost", self._study.budget.advice("cost")
        finally:
            await self._tasks.cancel()
        return stop

    def _fill_free_slots(self) -> None:
        slots = self._study.slots
        while slots.free:
            node = self._interrupted_node() or self._begin_next_node()
            if not node:
                return
            self._tasks.start(node.id, self._study.advance(node, self._executor, slot=slots.take()))

    def _interrupted_node(self) -> Node | None:
        """Return a node that is running in the journal, and that no task works on."""
        running = self._tree.running.values()
        return next((node for node in running if node.id not in self._tasks), None)

    def _begin_next_node(self) -> Node | None:
        node = self._strategy.select()
        if not node:
            return None
        refusal = self._study.try_to_begin(node)
        return None if refusal else node

    def _stop_reason(self) -> tuple[StopReason, str] | None:
        study = self._study
        tree = self._tree
        if study.steering.aborted:
            return "aborted", ""
        if study.budget.seconds_left <= 0:
            return "time", ""
        if self._tasks or tree.running or tree.unreflected:
            return None
        if limit := study.limit():
            reason, detail = limit
            return reason, detail or study.budget.advice(reason)
        if self._strategy.is_out_of_ideas and not tree.queue and not tree.paused:
            return "exhausted", self._strategy.last_word
        if study.steering.gave_up:
            return "needs_review", "A question went unanswered."
        return None
