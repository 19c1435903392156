"""The strategist's side of the cycle: backpropagate what has finished, then observe, ideate and select."""

from collections.abc import Mapping
from contextlib import suppress

from arbor.agents.llm.loop import Unusable
from arbor.agents.roles import Outlook, Strategist
from arbor.errors import ArborError, OverBudget, UsageError
from arbor.study import convergence
from arbor.study.access import StudyArchive, context
from arbor.study.study import Study
from arbor.tree import events as ev
from arbor.tree.node import Node


class Thinking:
    def __init__(self, study: Study, strategist: Strategist | None) -> None:
        self._study, self._tree, self._strategist = study, study.tree, strategist
        self._archive = StudyArchive(study.lab, study.tree)
        self._unusable = 0
        self._dry_at: tuple[int, int] | None = None
        self.last_word = ""  # why the strategist asked to stop

    @property
    def _news(self) -> tuple[int, int]:
        return len(self._tree.finished), len(self._tree.steering)

    @property
    def is_dry(self) -> bool:
        """It has nothing to add until another experiment ends, or the user steers."""
        return not self._strategist or self._dry_at == self._news

    async def backpropagate(self, node: Node) -> None:
        study = self._study
        if self._strategist and study.config.coordinator.insights:
            with suppress(OverBudget):
                reflection = await self._strategist.reflect(context(study, "coordinator"), self._archive, node.id)
                study.reflect(node, reflection.insights)
                return self._select(reflection.prune, reflection.run_first)
        return study.reflect(node, {})

    async def ideate(self) -> None:
        assert self._strategist
        study, news = self._study, self._news
        if advice := convergence.advice(self._tree, study.config.convergence):
            study.ledger.note(advice)
        outlook = Outlook(study.budget.experiments_left - len(self._tree.queue), study.budget.in_words(), advice)
        try:
            plan = await self._strategist.ideate(context(study, "coordinator"), self._archive, outlook)
        except OverBudget:
            return
        except Unusable as error:
            self._unusable += 1
            if self._unusable >= study.config.coordinator.max_failures:
                raise ArborError(f"The model gave no usable plan in {self._unusable} tries. {error}") from None
            study.ledger.note(f"The model gave no usable plan, and is asked again. {error}")
            return
        self._unusable, self.last_word = 0, plan.stop
        for idea in plan.ideas:
            with suppress(UsageError):  # the user pruned its parent meanwhile
                study.propose(idea)
        self._select(plan.prune, plan.run_first)
        if not plan.ideas:
            self._dry_at = news

    def _select(self, prune: Mapping[str, str], run_first: list[str]) -> None:
        """The user's own ideas are tried first and in order, whatever the strategist thinks of them."""
        users = [id for id in self._tree.queue if self._tree.nodes[id].by_user]
        for id, lesson in prune.items():
            if id not in users:
                with suppress(UsageError):
                    self._study.prune(self._study.node(id), lesson)
        if run_first:
            self._study.ledger.add(ev.Ranked(first=[*users, *run_first]))
