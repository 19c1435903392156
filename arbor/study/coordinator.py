"""The loop: observe, ideate, dispatch, measure, decide, backpropagate. Code owns it, so no model can stall it."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from arbor.agents.roles import Executor, Strategist
from arbor.study import convergence
from arbor.study.experiment import Experimenter
from arbor.study.steering import Steering
from arbor.study.strategy import Thinking
from arbor.study.study import Study
from arbor.tree import events as ev
from arbor.tree.node import Node
from arbor.tree.records import StopReason

_POLL_SECONDS = 0.2  # how soon a command in the inbox is noticed
_TICK_SECONDS = 30  # the most of the clock that a `kill -9` can lose


class Coordinator:
    def __init__(self, study: Study, strategist: Strategist | None, executor: Executor | None) -> None:
        self._study, self._tree, self._config, self._slots = study, study.tree, study.config, study.lab.slots
        self._steering = Steering(study)
        self._thinking = Thinking(study, strategist)
        self._experimenter = Experimenter(study, executor)
        self._tasks: dict[str, asyncio.Task[None]] = {}  # by node, and the strategist's
        self._scouts: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> tuple[StopReason, str]:
        try:
            while True:
                self._steering.listen()
                if reason := self._stop_reason():
                    return reason, self._detail(reason)
                self._fill_free_slots()
                self._think()
                await self._next_change()
        finally:
            await _cancel([*self._tasks.values(), *self._scouts.values()])

    def _stop_reason(self) -> StopReason | None:
        if self._steering.aborted:
            return "aborted"
        if self._study.budget.seconds_left <= 0:
            return "time"
        if self._tasks or self._tree.running or self._tree.unreflected:
            return None
        if self._thinking.is_dry and not self._tree.queue and not self._tree.paused:
            return self._closing() or "exhausted"
        return self._closing() or ("needs_review" if self._steering.gave_up else None)

    def _closing(self) -> StopReason | None:
        """Why no new experiment may start. Those under way still finish."""
        if self._tree.failures >= self._config.coordinator.max_failures:
            return "error"
        if limit := self._study.budget.reached():
            return limit
        if self._study.needs_review:
            return "needs_review"
        return "converged" if convergence.has_converged(self._tree, self._config.convergence) else None

    def _detail(self, reason: StopReason) -> str:
        if reason == "error":
            last = self._tree.finished[-1]
            return f"{self._tree.failures} experiments in a row could not be run. The last: {last.reason}"
        if reason == "needs_review":
            return self._study.needs_review or "A question went unanswered."
        return self._thinking.last_word if reason == "exhausted" else ""

    def _fill_free_slots(self) -> None:
        while self._slots.free and (node := self._interrupted() or self._begin_next()):
            self._start(node.id, self._experimenter.run(node, self._slots.take()))

    def _interrupted(self) -> Node | None:
        return next((node for node in self._tree.running.values() if node.id not in self._tasks), None)

    def _begin_next(self) -> Node | None:
        if not self._tree.queue or self._tree.paused or self._closing():
            return None
        if self._config.coordinator.parallel == 1 and (self._tasks or self._tree.unreflected):
            return None  # one at a time means that each experiment learns from the last
        if not self._steering.may_begin(node := self._tree.nodes[self._tree.queue[0]]):
            return None
        self._study.begin(node)
        return node

    def _think(self) -> None:
        if self._config.scout.enabled:
            for id in (id for id in [*self._tree.queue, *self._tree.running] if id not in self._scouts):
                self._scouts[id] = asyncio.create_task(self._scout(self._tree.nodes[id]))
        if "strategist" in self._tasks:
            return
        if self._tree.unreflected:
            self._start("strategist", self._thinking.backpropagate(self._tree.nodes[self._tree.unreflected[0]]))
        elif self._needs_ideas() and self._steering.may_ideate():
            self._start("strategist", self._thinking.ideate())

    def _needs_ideas(self) -> bool:
        """With several slots, ideas are made ready before one frees."""
        waits_for_result = self._config.coordinator.parallel == 1 and self._tree.running
        return not (
            self._tree.queue or self._tree.paused or waits_for_result or self._thinking.is_dry or self._closing()
        )

    async def _scout(self, node: Node) -> None:
        from arbor.agents.scout import look_up

        if node.sources is None:
            sources = await look_up(node.hypothesis, self._tree.goal, self._config.scout)
            self._study.ledger.add(ev.Scouted(node=node.id, sources=sources))

    def _start(self, name: str, work: Coroutine[Any, Any, None]) -> None:
        self._tasks[name] = asyncio.create_task(work)

    async def _next_change(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=_POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        else:
            await asyncio.sleep(_POLL_SECONDS)
        for name in [name for name, task in self._tasks.items() if task.done()]:
            self._tasks.pop(name).result()
        if self._study.ledger.clock - self._tree.clock > _TICK_SECONDS:
            self._study.ledger.add(ev.Ticked())


async def _cancel(tasks: list["asyncio.Task[None]"]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
