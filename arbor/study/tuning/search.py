"""The first half of a search: values are drawn and tried, all with one seed."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from arbor.agents.tuning import sampler
from arbor.agents.tuning.ranges import is_same
from arbor.agents.tuning.space import Space, Values
from arbor.measure.measurer import seed_from
from arbor.study.tuning.free_slots import Job
from arbor.study.tuning.trials import Drafts, Trial, Trials
from arbor.tree import Ledger, Node, events as ev

_RANDOM_TRIES = 5  # before Optuna's model takes over
_DRAWS_FROM_THE_MODEL = 10  # for values that are new, before random ones are taken
_DRAWS_AT_RANDOM = 200  # after so many without new values, all count as tried


class Search:
    def __init__(
        self,
        ledger: Ledger,
        node: Node,
        space: Space,
        drafts: Drafts,
        trials: Trials,
        present: Trial,
    ) -> None:
        """`present` is the try of the code as it is, whose seed the others get too."""
        self.present = present
        self.tried: list[Trial] = []
        self.is_exhausted = False
        self._ledger = ledger
        self._node = node
        self._space = space
        self._drafts = drafts
        self._trials = trials
        self._seed = present.run.seed
        self._name = f"{present.code.tree[:12]}-{self._seed}"
        self._distributions = {
            label: sampler.distribution_of(wanted)
            for label, wanted in zip(space.labels, space.ranges, strict=True)
        }

    @property
    def best_first(self) -> list[Trial]:
        return sorted(self.tried, key=self._trials.rank, reverse=True)

    def jobs(self, tries: int, can_pay: Callable[[], bool]) -> Iterator[Job]:
        """Yield a job for each try, first for those that the same search has drawn before."""
        for index in range(tries):
            drawn = self._node.sampled.get(self._name, [])
            if not can_pay():
                return
            values = tuple(drawn[index]) if index < len(drawn) else self._draw(drawn)
            if values is None:
                self.is_exhausted = True
                return
            yield partial(self._try, values, f"tuning: try {index + 1} of {tries}")

    def importances(self) -> dict[str, float]:
        return sampler.importances(self._distributions, self._history())

    async def _try(self, values: Values, activity: str) -> None:
        self._ledger.add(ev.Acted(node=self._node.id, text=activity))
        code = await self._drafts.commit(values)
        self.tried.append(await self._trials.run(values, code, self._seed))

    def _draw(self, drawn: list[list[str]]) -> Values | None:
        """Journal and return values that are new, or return None if there are none."""
        seed = seed_from(self._seed, len(drawn))
        points = sampler.draw_points(self._distributions, [], seed, _DRAWS_AT_RANDOM)
        if len(self.tried) >= _RANDOM_TRIES:
            likely = sampler.draw_points(
                self._distributions, self._history(), seed, _DRAWS_FROM_THE_MODEL
            )
            points = chain(likely, points)
        known = [self.present.values, *drawn]
        for point in points:
            values = self._values_at(point)
            if not any(all(map(is_same, values, other)) for other in known):
                self._ledger.add(
                    ev.Sampled(node=self._node.id, search=self._name, values=list(values))
                )
                return values
        return None

    def _values_at(self, point: sampler.Point) -> Values:
        ranges = zip(self._space.labels, self._space.ranges, strict=True)
        return tuple(wanted.value_at(point[label]) for label, wanted in ranges)

    def _history(self) -> sampler.History:
        """Return the tries with their ranks, which is all that Optuna's model goes by.

        So it also learns to keep away from values that fail, are weak or break a guard.
        """
        trials = [self.present, *self.tried]
        ranks = sorted({self._trials.rank(trial) for trial in trials})
        history = []
        for trial in trials:
            point = {}
            for label, wanted, value in zip(
                self._space.labels, self._space.ranges, trial.values, strict=True
            ):
                position = wanted.position_of(value)
                if position is not None:
                    point[label] = position
            if len(point) == len(trial.values):  # the present values may lie outside the ranges
                history.append((point, float(ranks.index(self._trials.rank(trial)))))
        return history
