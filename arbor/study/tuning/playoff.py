"""The second half of a search: its leaders meet the present values again, on new seeds.

The best of many tries is partly the luckiest, so its first score decides nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import sqrt
from statistics import fmean

from arbor.gate.statistics import Spread, is_close
from arbor.measure.measurer import seed_from
from arbor.study.tuning.free_slots import FreeSlots
from arbor.study.tuning.search import Search
from arbor.study.tuning.trials import Outcome, Trial, Trials
from arbor.tree import Measurement

USUAL_RUNS = 9  # that a playoff takes, for which time and money are kept back

_TRIES_FOR_TWO_LEADERS = 10
_ROUNDS_FOR_ALL_LEADERS = 2  # then only the best goes on
_LEAST_ROUNDS = 3  # where scores vary
_MOST_ROUNDS = 5
_CLEAR_GAIN = 2  # standard errors


@dataclass
class Entrant:
    trial: Trial
    runs: list[Measurement] = field(default_factory=list)  # one from each whole round


class Playoff:
    def __init__(self, search: Search, trials: Trials) -> None:
        self.rounds = 0
        self.problem = ""  # why a leader dropped out
        self._trials = trials
        self._seed = search.present.run.seed
        # None where the present values give no valid score, so that any that do are better.
        self.present: Entrant | None = None
        if search.present.outcome >= Outcome.BEYOND_A_LIMIT:
            self.present = Entrant(search.present)

        bar = trials.rank(search.present)
        ahead = [
            trial
            for trial in search.best_first
            if trial.outcome == Outcome.SCORED and trials.rank(trial) > bar
        ]
        count = 2 if len(search.tried) >= _TRIES_FOR_TWO_LEADERS else 1
        self.leaders = [Entrant(trial) for trial in ahead[:count]]  # the best first

    async def play(self, slots: FreeSlots, can_pay: Callable[[], bool]) -> None:
        """Play rounds until the matter is settled. If it is cancelled, the whole ones count."""
        while self.leaders and not self._is_settled() and can_pay():
            await self._play_round(slots)

    @property
    def winner(self) -> Entrant | None:
        """Return the leader whose values should replace the present ones, if there is one."""
        if not self.leaders or not self.rounds:
            return None
        if not self.present:
            return self.leaders[0]
        has_enough_rounds = self.is_steady or self.rounds >= _LEAST_ROUNDS
        if has_enough_rounds and self.gain > _CLEAR_GAIN * self.error:
            return self.leaders[0]
        return None

    @property
    def is_steady(self) -> bool:
        """Return whether no new seed has moved a score."""
        merit = self._trials.merit
        return all(
            is_close(merit(run), merit(entrant.trial.run))
            for entrant in self._entrants
            for run in entrant.runs
        )

    @property
    def gain(self) -> float:
        return fmean(self._gains())

    @property
    def error(self) -> float:
        """Return the gain's standard error from run to run."""
        return Spread.of(self._gains()).deviation / sqrt(self.rounds)

    def mean(self, entrant: Entrant) -> float:
        return fmean(self._trials.value(run) or 0 for run in entrant.runs)

    @property
    def _entrants(self) -> list[Entrant]:
        return [*self.leaders, self.present] if self.present else self.leaders

    def _gains(self) -> list[float]:
        """Return the best leader's gain over the present values, seed by seed."""
        assert self.present
        gains = []
        for before, after in zip(self.present.runs, self.leaders[0].runs, strict=True):
            old = self._trials.merit(before)
            new = self._trials.merit(after)
            gains.append(0 if is_close(old, new) else new - old)
        return gains

    def _is_settled(self) -> bool:
        if not self.rounds:
            return False
        if self.is_steady or self.rounds >= _MOST_ROUNDS:
            return True
        return self.rounds >= _LEAST_ROUNDS and (self.winner is not None or self.gain <= 0)

    async def _play_round(self, slots: FreeSlots) -> None:
        seed = seed_from(self._seed, "playoff", self.rounds)
        entrants = self._entrants
        runs: dict[int, Measurement] = {}

        async def run(index: int) -> None:
            runs[index] = await self._trials.measure(entrants[index].trial.code, seed)

        await slots.run(partial(run, index) for index in range(len(entrants)))
        if len({run.inputs for run in runs.values()}) > 1:
            # The data changed meanwhile. Asked for again, the outdated runs are taken anew.
            await slots.run(partial(run, index) for index in range(len(entrants)))
        for index, entrant in enumerate(entrants):
            entrant.runs.append(runs[index])
        self.rounds += 1
        self._drop_losers()

    def _drop_losers(self) -> None:
        if self.present and self._problem_of(self.present):
            self.present = None
        valid = []
        for leader in self.leaders:
            if problem := self._problem_of(leader):
                self.problem = problem
            else:
                valid.append(leader)
        oriented = self._trials.objective.oriented
        valid.sort(key=lambda leader: oriented(self.mean(leader)), reverse=True)
        self.leaders = valid[:1] if self.rounds >= _ROUNDS_FOR_ALL_LEADERS else valid

    def _problem_of(self, entrant: Entrant) -> str:
        last = entrant.runs[-1]
        if last.score is None:
            return last.error or "it gave no score"
        return self._trials.limits.broken_by(entrant.runs)
