"""Kinds of evaluation that were written without sight of the gate's rule.

In each, the user has set things up reasonably, and luck or circumstance may still look like a gain.
"""

import math
from statistics import NormalDist
from typing import Any, ClassVar

import numpy as np

from arbor.gate.rule import Sample
from benchmarks.claim_worlds import NOISE, Rows, World
from benchmarks.simulated_study import Commit

SPLITS = ("dev", "test")


class FewFlips(Rows):
    """Answers are right or wrong, and an edit flips only a few of those that its parent gave.

    A commit inherits most of its parent's luck, so luck that was once selected stays in the trunk.
    """

    rows = 300
    inherited = 0.99  # the correlation of a row's difficulty for a parent and for its child

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._difficulties: dict[Commit, dict[str, np.ndarray]] = {}

    def commit(self, score: float, traits: Any) -> Commit:
        commit = super().commit(score, traits)
        self._difficulties[commit] = traits
        return commit

    def traits(self, parent: Commit | None) -> Any:
        new = {split: self.rng.normal(size=self.rows) for split in SPLITS}
        if parent is None:
            return new
        old = self._difficulties[parent]
        changed = math.sqrt(1 - self.inherited**2)
        return {split: self.inherited * old[split] + changed * new[split] for split in SPLITS}

    def run(self, score: float, traits: Any, split: str, seeded: np.random.Generator) -> Sample:
        ability = NormalDist().inv_cdf(min(max(score, 1e-9), 1 - 1e-9))
        return self.sample((traits[split] < ability).astype(float))


class RareBlowUps(Rows):
    """Half of the edits help a little on nearly every row, and lose it all on one row in 150.

    A more aggressive forecast or solver does this, and a split may hold none of the rows it ruins.
    """

    rows = 200
    chance_to_blow_up = 1 / 150

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._trades: dict[Commit, dict[str, np.ndarray]] = {}

    def commit(self, score: float, traits: Any) -> Commit:
        luck = {split: traits[split] + self._luck() / 8 for split in SPLITS}
        commit = super().commit(score, luck)
        self._trades[commit] = traits
        return commit

    def traits(self, parent: Commit | None) -> Any:
        if parent is None:
            return {split: self._luck() for split in SPLITS}
        inherited = self._trades[parent]
        if self.rng.random() < 1 / 2:
            return inherited
        return {split: inherited[split] + self._trade() for split in SPLITS}

    def _trade(self) -> np.ndarray:
        """Return what an aggressive edit does to each row, which is nothing on average."""
        blows_up = self.rng.random(self.rows) < self.chance_to_blow_up
        return NOISE * (1 - blows_up / self.chance_to_blow_up)


class OneBigCustomer(Rows):
    """Rows are sampled from traffic and grouped by customer, and one customer sent a third of them.

    The user prints `groups`. An edit suits some customers and not others, on average none.
    """

    rows = 300
    customers = 40

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        shares = 1 / np.arange(1, self.customers + 1) ** 1.3
        self._senders = self.rng.choice(self.customers, self.rows, p=shares / shares.sum())
        self._groups = dict(zip(self._ids, map(str, self._senders), strict=True))

    def _luck(self) -> np.ndarray:
        suits_customer = self.rng.normal(0, 3 * NOISE, self.customers)
        return suits_customer[self._senders] + self.rng.normal(0, 5 * NOISE, self.rows)


class HostedJudgeChanges(Rows):
    """A hosted judge at temperature 0 repeats its marks, until its provider silently updates it.

    Each version is more or less lenient than the last, to every commit alike.
    """

    task: ClassVar[dict[str, Any]] = {"env": ["JUDGE_API_KEY"]}  # or the sandbox withholds it
    rows = 200
    runs_per_version = 25  # on average

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._leniency = np.zeros(self.rows)

    def run(self, score: float, traits: Any, split: str, seeded: np.random.Generator) -> Sample:
        if self.rng.random() < 1 / self.runs_per_version:
            self._leniency = self.rng.normal(0, 2 * NOISE) + self._luck() / 4
        return self.sample(score + traits[split] / 2 + self._leniency)


class CodeLayout(World):
    """On a quiet machine, each build is about 1% faster or slower by where its code happens to lie.

    The next edit draws the layout again, so it is no gain, but it is the same on both splits.
    """

    task: ClassVar[dict[str, Any]] = {"eval": {"exclusive": True}}

    def traits(self, parent: Commit | None) -> Any:
        return self.rng.normal(1, 0.01)

    def run(self, score: float, traits: Any, split: str, seeded: np.random.Generator) -> Sample:
        return Sample(score * traits * self.rng.normal(1, 0.005), is_time=True)


BLIND_WORLDS: dict[str, type[World]] = {
    "a few answers flip": FewFlips,
    "rare rows blow up": RareBlowUps,
    "one big customer": OneBigCustomer,
    "a hosted judge changes": HostedJudgeChanges,
    "a lucky code layout": CodeLayout,
}
