"""The loop: observe, ideate, dispatch, measure, decide, backpropagate. Code owns it, so no model can stall it."""

from arbor.agents.roles import Executor
from arbor.errors import OverBudget
from arbor.study.strategy import Strategy
from arbor.study.study import Study
from arbor.study.tasks import Tasks
from arbor.tree import StopReason


class Coordinator:
    def __init__(self, study: Study, strategy: Strategy, executor: Executor) -> None:
        self._study, self._tree, self._strategy, self._executor = (
            study,
            study.tree,
            strategy,
            executor,
        )
        self._tasks = Tasks()

    async def run(self) -> tuple[StopReason, str]:
        try:
            while not (stop := self._stop_reason()):
                self._fill_free_slots()  # select, dispatch; then `Study.advance` implements, measures and decides
                self._strategy.think(
                    self._tasks
                )  # backpropagate what has finished; observe and ideate
                await self._tasks.next_finished()
                self._study.steering.listen()
        except OverBudget:  # an evaluation that can't be paid for
            return "cost", ""
        finally:
            await self._tasks.cancel()
        return stop

    def _fill_free_slots(self) -> None:
        study, slots = self._study, self._study.lab.slots
        while slots.free:
            if interrupted := [
                node for node in self._tree.running.values() if node.id not in self._tasks
            ]:
                node = interrupted[0]
            elif (selected := self._strategy.select()) and not study.why_not_begin(selected):
                study.begin(node := selected)
            else:
                return
            self._tasks.start(node.id, study.advance(node, self._executor, slot=slots.take()))

    def _stop_reason(self) -> tuple[StopReason, str] | None:
        study, tree = self._study, self._tree
        if study.steering.aborted:
            return "aborted", ""
        if study.budget.seconds_left <= 0:
            return "time", ""
        if self._tasks or tree.running or tree.unreflected:
            return None
        if self._strategy.is_dry and not tree.queue and not tree.paused:
            return study.limit() or ("exhausted", self._strategy.last_word)
        return study.limit() or (
            ("needs_review", "A question went unanswered.") if study.steering.gave_up else None
        )
