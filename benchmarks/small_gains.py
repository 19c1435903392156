"""The share of the attainable gain that a study ends with, when most gains are small.

    python -m benchmarks.small_gains [--studies 2000]

Effects add up, and are in units of one run's noise. Of the candidates, 30% gain (exponential, mean 1.5), 30% do
nothing and 40% lose (mean 1.5). With "seeds", each run has new noise. With "examples", each change has its own fixed
luck on each split's 40 examples. "A leaky dev split" is the same, but one candidate in ten gains 6 on dev alone and
truly loses 0.5.
"""

import argparse
import math
import random
from statistics import fmean

import numpy as np

from arbor.config.schema.config import Config
from arbor.gate.rule import Sample
from benchmarks.figures import publish, table
from benchmarks.simulated_study import Commit, SimulatedStudy

EXAMPLES = [str(number) for number in range(40)]
TARGETS = {
    "seeds": (0.82, 0.82),
    "examples": (0.65, 0.78),
    "a leaky dev split": (0.65, 0.78),
}  # at 20 and at 100
RULES = {"any gain": {"kind": "margin"}, "carry off": {"carry": False}, "carry on": {}}


class World:
    def __init__(self, kind: str, seed: int) -> None:
        self._kind, self._rng = kind, np.random.default_rng(seed)
        self._luck: dict[Commit, np.ndarray] = {}  # on dev and on test, for each example

    def commit(self, parent: Commit | None, effect: float = 0) -> Commit:
        rng, luck = self._rng, np.zeros((2, len(EXAMPLES)))
        if parent:
            luck = self._luck[parent] + rng.normal(0, math.sqrt(len(EXAMPLES)), luck.shape)
        if parent and self._kind == "a leaky dev split" and effect <= 0 and rng.random() < 1 / 7:
            effect, luck[0] = -0.5, luck[0] + 6.5
        true = (parent.true if parent else 0) + effect

        def run(split: str) -> Sample:
            if self._kind == "seeds":
                return Sample(100 + true + rng.normal())
            values = 100 + true + luck[int(split == "test")]
            return Sample(float(values.mean()), dict(zip(EXAMPLES, values.tolist(), strict=True)))

        self._luck[commit := Commit(true, run, is_idle=effect == 0)] = luck
        return commit


def effect(rng: random.Random) -> float:
    draw = rng.random()
    return (
        rng.expovariate(1 / 1.5) if draw < 0.3 else 0 if draw < 0.6 else -rng.expovariate(1 / 1.5)
    )


def run_study(
    kind: str, gate: dict[str, object], effects: list[float], seed: int
) -> SimulatedStudy:
    settings = {
        "gate": gate,
        "coordinator": {"max_cycles": len(effects)},
        "task": {"eval": {"test": "simulated"}},
    }
    world = World(kind, seed)
    study = SimulatedStudy(Config.model_validate(settings), world.commit(None))
    for size in effects:
        study.experiment(world.commit(study.tip, size))
    study.try_pile()
    return study


def simulate(kind: str, gate: dict[str, object], size: int, count: int) -> dict[str, float]:
    rng = random.Random(1)
    plans = [[effect(rng) for _ in range(size)] for _ in range(count)]
    attainable = sum(max(gain, 0) for plan in plans for gain in plan)
    studies = [run_study(kind, gate, plan, seed) for seed, plan in enumerate(plans)]
    no_ops = [run_study(kind, gate, [0] * size, count + seed) for seed in range(count)]
    claims = [
        (study.estimate(study.trunk).interval, study.trunk.true)
        for study in studies
        if study.merged
    ]
    riders = [commit.is_idle for study in studies for commit in study.rode_along]
    return {
        "studies": count,
        "trunk": sum(study.trunk.true for study in studies) / attainable,
        "tip": sum(study.tip.true for study in studies) / attainable,
        "no_op_studies_that_merge": fmean(bool(study.merged) for study in no_ops),
        "runs": fmean(study.runs / size for study in studies),
        "runs_in_no_op_studies": fmean(study.runs / size for study in no_ops),
        "idle_in_proven_piles": fmean(riders or [0]),
        "coverage": fmean(
            [low <= true <= high for (low, high), true in filter(lambda it: it[0], claims)] or [0]
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--studies", type=int, default=2000)
    studies, results, rows = parser.parse_args().studies, {}, []
    for kind, targets in TARGETS.items():
        for size, target in zip((20, 100), targets, strict=True):
            counts = {
                rule: studies * 20 // size // (4 if gate else 1) for rule, gate in RULES.items()
            }
            found = {rule: simulate(kind, gate, size, counts[rule]) for rule, gate in RULES.items()}
            results[name := f"{kind}, {size}"], ours = found, found["carry on"]
            shares = [
                *(it["trunk"] for it in found.values()),
                target,
                ours["tip"],
                ours["idle_in_proven_piles"],
            ]
            checks = [
                f"{ours['no_op_studies_that_merge']:.1%}",
                f"{ours['runs']:.1f}",
                f"{ours['coverage']:.1%}",
            ]
            rows.append([name, *(f"{share:.0%}" for share in shares), *checks])
            print(rows[-1], flush=True)
    header = ["Noise, experiments", *map(str.capitalize, RULES), "Target", "Its tip", "Idle riders"]
    header += ["False merges", "Runs", "Coverage"]
    publish("small_gains", results, table(header, rows), "gate.md")


if __name__ == "__main__":
    main()
