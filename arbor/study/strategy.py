"""Runs the strategist's side of the cycle: reflect on what has finished, ideate, and select."""

from collections.abc import Mapping
from dataclasses import replace

from arbor.agents import novelty
from arbor.agents.llm import Unusable
from arbor.agents.roles import Outlook, Plan, Reflection, Strategist
from arbor.agents.scout import find_sources
from arbor.errors import ArborError, OverBudget, UsageError
from arbor.study import convergence, lines
from arbor.study.setbacks import noted
from arbor.study.study import Study
from arbor.study.tasks import Tasks
from arbor.tree import Node, Source, events as ev

_TASK = "strategist"
_EARLY = 0.5  # of the budget

# How many experiments have ended, and how often the user has steered.
_Knowledge = tuple[int, int]


class Strategy:
    """Decides when the strategist is asked, and applies its answers to the study."""

    def __init__(self, study: Study, strategist: Strategist | None) -> None:
        self._study = study
        self._ledger = study.ledger
        self._tree = study.tree
        self._config = study.config
        self._strategist = strategist
        self._archive = study.access.archive()
        self._context = study.access.context("coordinator")
        self._unusable_plans = 0  # in a row
        self._last_asked_with: _Knowledge | None = None
        self._out_of_ideas_with: _Knowledge | None = None
        self.last_word = ""  # why the strategist asked to stop

    def select(self) -> Node | None:
        """Return the node to run next, if one may run now."""
        if not self._tree.queue or self._waits_to_learn:
            return None
        return self._tree.nodes[self._tree.queue[0]]

    @property
    def _waits_to_learn(self) -> bool:
        """With one slot, each experiment waits to learn from the last."""
        if self._config.coordinator.parallel != 1:
            return False
        return bool(self._tree.running or self._tree.unreflected)

    @property
    def _knowledge(self) -> _Knowledge:
        return len(self._tree.finished), len(self._tree.steering)

    @property
    def is_out_of_ideas(self) -> bool:
        """Whether there is nothing to add until another experiment ends, or the user steers."""
        return not self._strategist or self._out_of_ideas_with == self._knowledge

    def think(self, tasks: Tasks) -> None:
        """Start the strategist's next episode, if one is due, and scout any new ideas."""
        if self._config.scout.enabled:
            self._start_scouts(tasks)
        if _TASK in tasks:
            return
        if self._tree.unreflected:
            tasks.start(_TASK, self._reflect(self._tree.unreflected[0]))
        elif self._needs_ideas() and self._study.steering.ask_to_ideate():
            tasks.start(_TASK, self._ideate())

    def _needs_ideas(self) -> bool:
        if self._tree.queue or self._tree.paused or self._waits_to_learn:
            return False
        if self.is_out_of_ideas or self._study.limit():
            return False
        # With several slots, ideas are made ready before one is free. But while all are busy, the
        # strategist is asked only if there is something new to know.
        return bool(self._study.slots.free) or self._last_asked_with != self._knowledge

    def _start_scouts(self, tasks: Tasks) -> None:
        for id in [*self._tree.queue, *self._tree.running]:
            node = self._tree.nodes[id]
            if node.sources is None and not tasks.was_started_in_background(id):
                tasks.start_in_background(id, self._scout(node))

    async def _scout(self, node: Node) -> None:
        """Record the prior work near a node. No experiment waits for it, so no error stops one."""
        goal = self._tree.goal
        context = replace(self._context, meter=self._study.budget.meter("scout"))
        sources: list[Source] = []
        verdict = ""
        with noted(self._ledger, f"[{node.id}] the scout did not finish", Exception):
            sources, failures = await find_sources(node.hypothesis, goal, self._config.scout)
            for failure in failures:
                self._ledger.note(f"[{node.id}] {failure}")
            verdict = await novelty.judge(self._config, context, node.hypothesis, sources)
        self._ledger.add(ev.Scouted(node=node.id, sources=sources, novelty=verdict))

    async def _reflect(self, id: str) -> None:
        """Record what a node has taught, which is nothing if no strategist can say."""
        reflection = Reflection()
        if self._strategist and self._config.coordinator.insights:
            with noted(self._ledger, f"[{id}] no insight was drawn", OverBudget):
                reflection = await self._strategist.reflect(self._context, self._archive, id)
        self._study.reflect(id, reflection.insights)
        self._prune_and_rank(reflection.prune, reflection.run_first)

    async def _ideate(self) -> None:
        assert self._strategist
        knowledge = self._knowledge  # more may be known by the time that the plan comes
        outlook = self._outlook()
        if outlook.advice:
            self._ledger.note(outlook.advice)
        self._last_asked_with = knowledge
        try:
            plan = await self._strategist.ideate(self._context, self._archive, outlook)
        except OverBudget:
            return  # the budget remembers that, and ends the study
        except Unusable as error:
            self._count_unusable_plan(str(error))
            return

        self.last_word = plan.stop
        self._apply(plan)
        # Every ideation that is paid for queues an experiment, is the last one until more is
        # known, or counts towards a stop.
        if plan.ideas and not self._tree.queue:
            self._count_unusable_plan("None of its ideas could be queued.")
            return
        self._unusable_plans = 0
        if not plan.ideas:
            self._out_of_ideas_with = knowledge

    def _apply(self, plan: Plan) -> None:
        """Make the plan's changes. The tree may have changed since the plan was checked."""
        for idea in plan.ideas:
            with noted(self._ledger, "An idea was not added", UsageError):
                self._study.propose(idea)
        self._prune_and_rank(plan.prune, plan.run_first)

    def _outlook(self) -> Outlook:
        budget = self._study.budget
        return Outlook(
            experiments_left=budget.experiments_left - len(self._tree.queue),
            budget_left=budget.in_words(),
            advice=convergence.advice(self._tree, self._config.convergence),
            turn=lines.turn(self._tree, self._config),
            is_early=convergence.progress(self._tree) < _EARLY,
        )

    def _count_unusable_plan(self, cause: str) -> None:
        self._unusable_plans += 1
        if self._unusable_plans >= self._config.coordinator.max_failures:
            raise ArborError(
                f"The model gave no usable plan in {self._unusable_plans} tries. {cause}"
            ) from None
        self._ledger.note(f"The model gave no usable plan, and is asked again. {cause}")

    def _prune_and_rank(self, prune: Mapping[str, str], run_first: list[str]) -> None:
        """Do as the strategist says, but keep the user's own ideas first and in their order."""
        users_ideas = [id for id in self._tree.queue if self._tree.nodes[id].by_user]
        for id, lesson in prune.items():
            if id not in users_ideas:
                with noted(self._ledger, f"[{id}] was not pruned", UsageError):
                    self._study.prune(id, lesson)
        if run_first:
            self._ledger.add(ev.Ranked(first=[*users_ideas, *run_first]))
