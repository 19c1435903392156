"""Kinds of evaluation in which luck is easily taken for a gain.

A world makes the commits of one study. Each has a true score, which is what it would get on
average over all examples, seeds and trainings. Its luck on the fixed examples is drawn afresh, as
for another model.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from arbor.gate.rule import Sample
from benchmarks.simulated_study import Commit

BASELINE_SCORE = 0.45
NOISE = 0.02  # the usual standard deviation of a score, whether from runs or from examples
FRESH = {"eval": {"examples": "fresh"}}


class World:
    """The seed is the only noise. Other worlds override `run`, and what a commit is born with."""

    task: ClassVar[dict[str, Any]] = FRESH  # the user's settings

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self._study_seed = seed

    def baseline(self) -> Commit:
        return self.commit(BASELINE_SCORE, self.traits(parent=None))

    def child_of(self, parent: Commit, effect: float) -> Commit:
        return self.commit(parent.true_score + effect, self.traits(parent))

    def true_gain(self, baseline: Commit, trunk: Commit) -> float:
        """Return what the headline's interval should hold, once the study has ended."""
        return trunk.true_score - baseline.true_score

    def commit(self, score: float, traits: Any) -> Commit:
        def evaluate(split: str, seed: int) -> Sample:
            seeded = np.random.default_rng([self._study_seed, seed])
            return self.run(score, traits, split, seeded)

        return Commit(score, evaluate)

    def traits(self, parent: Commit | None) -> Any:
        """Return what stays the same in all runs of a new commit."""
        return None

    def run(self, score: float, traits: Any, split: str, seeded: np.random.Generator) -> Sample:
        """Run a commit once. `seeded` follows the run's seed, and `self.rng` doesn't."""
        return Sample(seeded.normal(score, NOISE))


class OneNumber(World):
    """One accuracy on 600 fixed examples, which varies a little with the seed."""

    task: ClassVar[dict[str, Any]] = {}

    def traits(self, parent: Commit | None) -> Any:
        return {split: self.rng.normal(0, NOISE) for split in ("dev", "test")}

    def run(self, score: float, traits: Any, split: str, seeded: np.random.Generator) -> Sample:
        return Sample(seeded.normal(score + traits[split], NOISE / 4))


class OneNumberOfKnownSize(OneNumber):
    task: ClassVar[dict[str, Any]] = {"eval": {"examples": 600}}

    def run(self, score: float, traits: Any, split: str, seeded: np.random.Generator) -> Sample:
        return Sample(super().run(score, traits, split, seeded).score, size=600)


class Jitter(OneNumber):
    """The seed is in the code, and threads move the score's sixth decimal."""

    def run(self, score: float, traits: Any, split: str, seeded: np.random.Generator) -> Sample:
        return Sample(self.rng.normal(score + traits[split], 1e-6))


class JitterCalledFresh(Jitter):
    task = FRESH


class Rows(World):
    """Per-example scores of 400 rows. Half of a row's luck is that of its document."""

    task: ClassVar[dict[str, Any]] = {}
    rows = 400
    rows_per_document = 1
    prints_groups = False
    is_shuffled = False

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._documents = np.arange(self.rows) // self.rows_per_document
        if self.is_shuffled:
            self.rng.shuffle(self._documents)
        self._ids = [str(row) for row in range(self.rows)]
        self._groups = None
        if self.prints_groups:
            self._groups = dict(zip(self._ids, map(str, self._documents), strict=True))

    def traits(self, parent: Commit | None) -> Any:
        return {split: self._luck() for split in ("dev", "test")}

    def _luck(self) -> np.ndarray:
        """Return each row's luck, scaled so that the mean's deviation is `NOISE`."""
        shared = self.rng.normal(size=self.rows)[self._documents]
        luck = shared + self.rng.normal(size=self.rows)
        return luck * NOISE / math.sqrt((self.rows_per_document + 1) / self.rows)

    def run(self, score: float, traits: Any, split: str, seeded: np.random.Generator) -> Sample:
        return self.sample(score + traits[split])

    def sample(self, scores: np.ndarray) -> Sample:
        examples = dict(zip(self._ids, scores.tolist(), strict=True))
        return Sample(float(scores.mean()), examples, groups=self._groups)


def documents(size: int, prints_groups: bool = False, is_shuffled: bool = False) -> type[World]:
    settings = {"rows_per_document": size, "prints_groups": prints_groups}
    return type("Documents", (Rows,), {**settings, "is_shuffled": is_shuffled})


class RowsWithJitter(Rows):
    rows = 100

    def run(self, score: float, traits: Any, split: str, seeded: np.random.Generator) -> Sample:
        return self.sample(self.rng.normal(score + traits[split], 1e-5))


class RandomJudge(Rows):
    """A judge that ignores the seed marks each row anew in every run."""

    rows = 100

    def run(self, score: float, traits: Any, split: str, seeded: np.random.Generator) -> Sample:
        return self.sample(self.rng.normal(score + traits[split], NOISE * math.sqrt(self.rows)))


class SeedInTheCode(Rows):
    """Each edit draws another training, which moves all rows together on both splits.

    The claim is then about the trained model, so that is whose true gain its interval should hold.
    """

    rows = 100

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._training_luck: dict[Commit, float] = {}

    def commit(self, score: float, traits: Any) -> Commit:
        training = self.rng.normal(0, NOISE)
        commit = super().commit(score, {split: training + traits[split] / 4 for split in traits})
        self._training_luck[commit] = training
        return commit

    def true_gain(self, baseline: Commit, trunk: Commit) -> float:
        luck = self._training_luck[trunk] - self._training_luck[baseline]
        return super().true_gain(baseline, trunk) + luck


class SeedFromArbor(Rows):
    """The same, but each run trains with `$ARBOR_SEED`."""

    rows = 100

    def run(self, score: float, traits: Any, split: str, seeded: np.random.Generator) -> Sample:
        return self.sample(score + seeded.normal(0, NOISE) + traits[split] / 4)


class Timing(World):
    """A timing with 2% of noise, printed with its unit, and without `task.eval.exclusive`."""

    task: ClassVar[dict[str, Any]] = {}
    speed = 1.0  # of the machine

    def true_gain(self, baseline: Commit, trunk: Commit) -> float:
        return self.speed * super().true_gain(baseline, trunk)

    def run(self, score: float, traits: Any, split: str, seeded: np.random.Generator) -> Sample:
        return Sample(score * self.speed * self.rng.normal(1, 0.02), is_time=True)


class MachineSpeedsUp(Timing):
    """At some run, another job on the machine ends."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._slow_runs_left = self.rng.integers(4, 60)

    def run(self, score: float, traits: Any, split: str, seeded: np.random.Generator) -> Sample:
        self._slow_runs_left -= 1
        self.speed = 1 if self._slow_runs_left > 0 else 1.2
        return super().run(score, traits, split, seeded)


class SmoothDrift(Timing):
    """The machine's speed wanders by 0.5% with each run."""

    def run(self, score: float, traits: Any, split: str, seeded: np.random.Generator) -> Sample:
        self.speed *= self.rng.normal(1, 0.005)
        return super().run(score, traits, split, seeded)


@dataclass(frozen=True)
class Stability:
    usual_score: float
    chance_to_diverge: float


class Diverging(World):
    """One edit in five gains 0.02 in most runs, and makes 15% of them diverge by 0.3."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._stability: dict[Commit, Stability] = {}

    def baseline(self) -> Commit:
        return self._commit(Stability(BASELINE_SCORE, 0))

    def child_of(self, parent: Commit, effect: float) -> Commit:
        inherited = self._stability[parent]
        score = inherited.usual_score + effect
        chance = inherited.chance_to_diverge
        if effect == 0 and self.rng.random() < 1 / 5:
            score += 0.02
            chance += 0.15 * (1 - chance)
        return self._commit(Stability(score, chance))

    def _commit(self, stability: Stability) -> Commit:
        commit = self.commit(stability.usual_score - 0.3 * stability.chance_to_diverge, stability)
        self._stability[commit] = stability
        return commit

    def run(self, score: float, traits: Any, split: str, seeded: np.random.Generator) -> Sample:
        has_diverged = seeded.random() < traits.chance_to_diverge
        return Sample(seeded.normal(traits.usual_score - 0.3 * has_diverged, NOISE / 4))


class TwoModes(World):
    """Half of the seeds find a better basin."""

    def run(self, score: float, traits: Any, split: str, seeded: np.random.Generator) -> Sample:
        return Sample(seeded.normal(score + seeded.choice([-NOISE, NOISE]), NOISE / 10))


class HeavyTails(World):
    def run(self, score: float, traits: Any, split: str, seeded: np.random.Generator) -> Sample:
        return Sample(score + NOISE * seeded.standard_t(3) / math.sqrt(3))


class Ties(World):
    def run(self, score: float, traits: Any, split: str, seeded: np.random.Generator) -> Sample:
        return Sample(round(seeded.normal(score, NOISE) / NOISE) * NOISE)


class NoisyCandidates(World):
    """Every candidate is 20 times as noisy as the baseline."""

    def traits(self, parent: Commit | None) -> Any:
        return NOISE if parent else NOISE / 20

    def run(self, score: float, traits: Any, split: str, seeded: np.random.Generator) -> Sample:
        return Sample(seeded.normal(score, traits))


class NoisyGuard(World):
    """Latency may be 10% worse, and its readings vary by 15%.

    One candidate has a clear gain, and is 25% slower. A study that merges it has done no good.
    """

    task: ClassVar[dict[str, Any]] = {
        **FRESH,
        "guards": {"latency": {"worse_by": "10%", "direction": "minimize"}},
    }

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._candidates_until_slow = self.rng.integers(10)
        self._latencies: dict[Commit, float] = {}

    def baseline(self) -> Commit:
        return self._commit(BASELINE_SCORE, latency=100)

    def child_of(self, parent: Commit, effect: float) -> Commit:
        is_slow = self._candidates_until_slow == 0
        self._candidates_until_slow -= 1
        if is_slow:
            return self._commit(parent.true_score + 5 * NOISE, latency=125)
        return self._commit(parent.true_score + effect, self._latencies[parent])

    def _commit(self, score: float, latency: float) -> Commit:
        commit = self.commit(score, latency)
        self._latencies[commit] = latency
        return commit

    def run(self, score: float, traits: Any, split: str, seeded: np.random.Generator) -> Sample:
        metrics = {"latency": traits * self.rng.normal(1, 0.15)}
        return Sample(seeded.normal(score, NOISE), metrics=metrics)


WORLDS: dict[str, type[World]] = {
    "seed noise, `examples: fresh`": World,
    "one number that varies with the seed": OneNumber,
    "the same, with `examples: 600`": OneNumberOfKnownSize,
    "one number with jitter": Jitter,
    "the same, wrongly called `fresh`": JitterCalledFresh,
    "`per_example` with jitter": RowsWithJitter,
    "5 rows a document, with `groups`": documents(5, prints_groups=True, is_shuffled=True),
    "20 rows a document, with `groups`": documents(20, prints_groups=True, is_shuffled=True),
    "5 rows a document, in order": documents(5),
    "20 rows a document, in order": documents(20),
    "5 rows a document, shuffled": documents(5, is_shuffled=True),
    "20 rows a document, shuffled": documents(20, is_shuffled=True),
    "a training's seed in the code": SeedInTheCode,
    "a training's seed from `$ARBOR_SEED`": SeedFromArbor,
    "a machine that gets 20% faster": MachineSpeedsUp,
    "a gain that diverges in 15% of runs": Diverging,
    "seed noise with two modes": TwoModes,
    "a noisy guard that is broken": NoisyGuard,
    "heavy tails": HeavyTails,
    "ties": Ties,
    "candidates 20 times as noisy": NoisyCandidates,
    "a random judge, with `per_example`": RandomJudge,
    "smooth drift": SmoothDrift,
}
