"""The strategist's side of the cycle: backpropagate what has finished, then observe, ideate and select."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from arbor.agents import novelty
from arbor.agents.llm import Unusable
from arbor.agents.roles import Outlook, Strategist
from arbor.agents.scout import find_sources
from arbor.errors import ArborError, OverBudget, UsageError
from arbor.study import convergence, lines
from arbor.study.study import Study
from arbor.study.tasks import Tasks
from arbor.tree import Node, events as ev


class Strategy:
    def __init__(self, study: Study, strategist: Strategist | None) -> None:
        self._study, self._tree, self._config, self._strategist = (
            study,
            study.tree,
            study.config,
            strategist,
        )
        self._archive = study.access.archive()
        self._context = study.access.context("coordinator")
        self._unusable = 0
        self._dry_at: tuple[int, int] | None = None
        self._asked_at: tuple[int, int] | None = None
        self.last_word = ""  # why the strategist asked to stop

    def select(self) -> Node | None:
        """The node to run next. With one slot, each experiment waits to learn from the last."""
        return (
            None
            if not self._tree.queue or self._waits_to_learn
            else self._tree.nodes[self._tree.queue[0]]
        )

    @property
    def _waits_to_learn(self) -> bool:
        return self._config.coordinator.parallel == 1 and bool(
            self._tree.running or self._tree.unreflected
        )

    def think(self, tasks: Tasks) -> None:
        """Starts the strategist's next episode. With several slots, ideas are made ready before one frees.

        But while all are busy, it is asked only if there is something new to know.
        """
        tree = self._tree
        for id in [*tree.queue, *tree.running] if self._config.scout.enabled else []:
            if id not in tasks.aside and tree.nodes[id].sources is None:
                tasks.aside[id] = asyncio.create_task(self._scout(tree.nodes[id]))
        if "strategist" in tasks:
            return
        needs_ideas = not (
            tree.queue
            or tree.paused
            or self._waits_to_learn
            or self.is_out_of_ideas
            or self._study.limit()
        )
        needs_ideas = needs_ideas and (self._asked_at != self._news or bool(self._study.slots.free))
        if tree.unreflected:
            tasks.start("strategist", self._backpropagate(tree.unreflected[0]))
        elif needs_ideas and self._study.steering.may_ideate():
            tasks.start("strategist", self._ideate())

    async def _scout(self, node: Node) -> None:
        sources = await find_sources(node.hypothesis, self._tree.goal, self._config.scout)
        context = replace(self._context, meter=self._study.budget.meter("scout"))
        verdict = await novelty.judge(self._config, context, node.hypothesis, sources)
        self._study.ledger.add(ev.Scouted(node=node.id, sources=sources, novelty=verdict))

    @property
    def _news(self) -> tuple[int, int]:
        return len(self._tree.finished), len(self._tree.steering)

    @property
    def is_out_of_ideas(self) -> bool:
        """It has nothing to add until another experiment ends, or the user steers."""
        return not self._strategist or self._dry_at == self._news

    async def _backpropagate(self, id: str) -> None:
        study = self._study
        if self._strategist and study.config.coordinator.insights:
            with suppress(OverBudget):
                reflection = await self._strategist.reflect(self._context, self._archive, id)
                study.reflect(id, reflection.insights)
                return self._reorder(reflection.prune, reflection.run_first)
        return study.reflect(id, {})

    async def _ideate(self) -> None:
        assert self._strategist
        study, news = self._study, self._news
        if advice := convergence.advice(self._tree, study.config.convergence):
            study.ledger.note(advice)
        left, turn = (
            study.budget.experiments_left - len(self._tree.queue),
            lines.turn(self._tree, study.config),
        )
        outlook = Outlook(
            left, study.budget.in_words(), advice, turn, convergence.progress(self._tree) < 0.5
        )
        self._asked_at = news
        try:
            plan = await self._strategist.ideate(self._context, self._archive, outlook)
        except OverBudget:
            return
        except Unusable as error:
            self._unusable += 1
            if self._unusable >= study.config.coordinator.max_failures:
                raise ArborError(
                    f"The model gave no usable plan in {self._unusable} tries. {error}"
                ) from None
            study.ledger.note(f"The model gave no usable plan, and is asked again. {error}")
            return
        self._unusable, self.last_word = 0, plan.stop
        for idea in plan.ideas:
            with suppress(UsageError):  # the user pruned its parent meanwhile
                study.propose(idea)
        self._reorder(plan.prune, plan.run_first)
        if not plan.ideas:
            self._dry_at = news

    def _reorder(self, prune: Mapping[str, str], run_first: list[str]) -> None:
        """The user's own ideas are tried first and in order, whatever the strategist thinks of them."""
        users = [id for id in self._tree.queue if self._tree.nodes[id].by_user]
        for id, lesson in prune.items():
            if id not in users:
                with suppress(UsageError):
                    self._study.prune(id, lesson)
        if run_first:
            self._study.ledger.add(ev.Ranked(first=[*users, *run_first]))
