"""Measures the share of the attainable gain that a study ends with, when most gains are small.

    python -m benchmarks.small_gains [--studies 2000]

Effects add up, and are in units of one run's noise. Of the candidates, 30% gain (exponential, mean
1.5), 30% do nothing and 40% lose (mean 1.5). With "seeds", each run has new noise. With "examples",
each change has its own fixed luck on each split's 40 examples. "A leaky dev split" is the same, but
one candidate in ten gains 6 on dev alone and truly loses 0.5.
"""

import argparse
import math
import random
from functools import cache
from statistics import fmean

import numpy as np

from arbor.config import Config
from arbor.gate.rule import Sample
from benchmarks.figures import publish, table
from benchmarks.simulated_study import Commit, SimulatedStudy

SEEDS = "seeds"
LEAKY_DEV = "a leaky dev split"
NOISES = [SEEDS, "examples", LEAKY_DEV]
LENGTHS = [20, 100]  # experiments in a study
DEFAULT_GATE = "carry on"
GATES = {"any gain": {"kind": "margin"}, "carry off": {"carry": False}, DEFAULT_GATE: {}}

BASELINE_SCORE = 100
EXAMPLES = [str(number) for number in range(40)]
SPLITS = ["dev", "test"]

GAIN_CHANCE = 0.3
NO_OP_CHANCE = 0.3
MEAN_EFFECT = 1.5

LEAK_CHANCE = 1 / 7  # of the seven candidates in ten that gain nothing
LEAK_TRUE_EFFECT = -0.5
LEAK_DEV_GAIN = 6


class World:
    """Makes the commits of one study."""

    def __init__(self, noise: str, seed: int) -> None:
        self._noise = noise
        self._rng = np.random.default_rng(seed)
        # Each commit's luck, with a row for each split and a column for each example.
        self._luck: dict[Commit, np.ndarray] = {}

    def baseline(self) -> Commit:
        luck = np.zeros((len(SPLITS), len(EXAMPLES)))
        return self._make_commit(0, luck, is_no_op=True)

    def child_of(self, parent: Commit, effect: float) -> Commit:
        parents_luck = self._luck[parent]
        # This makes the deviation of the mean over the examples 1.
        deviation = math.sqrt(len(EXAMPLES))
        luck = parents_luck + self._rng.normal(0, deviation, parents_luck.shape)
        if self._noise == LEAKY_DEV and effect <= 0 and self._rng.random() < LEAK_CHANCE:
            effect = LEAK_TRUE_EFFECT
            luck[SPLITS.index("dev")] += LEAK_DEV_GAIN - LEAK_TRUE_EFFECT
        return self._make_commit(parent.true_score + effect, luck, is_no_op=effect == 0)

    def _make_commit(self, true_gain: float, luck: np.ndarray, is_no_op: bool) -> Commit:
        @cache  # a seed gives the same run again
        def evaluate(split: str, seed: int) -> Sample:
            if self._noise == SEEDS:
                return Sample(BASELINE_SCORE + true_gain + self._rng.normal())
            scores = BASELINE_SCORE + true_gain + luck[SPLITS.index(split)]
            per_example = dict(zip(EXAMPLES, scores.tolist(), strict=True))
            return Sample(float(scores.mean()), per_example)

        commit = Commit(true_gain, evaluate, is_no_op)
        self._luck[commit] = luck
        return commit


def draw_effects(rng: random.Random, count: int) -> list[float]:
    """Return the true effects of a study's candidates."""
    effects = []
    for _ in range(count):
        draw = rng.random()
        if draw < GAIN_CHANCE:
            effects.append(rng.expovariate(1 / MEAN_EFFECT))
        elif draw < GAIN_CHANCE + NO_OP_CHANCE:
            effects.append(0)
        else:
            effects.append(-rng.expovariate(1 / MEAN_EFFECT))
    return effects


def run_study(
    noise: str, gate: dict[str, object], effects: list[float], seed: int
) -> SimulatedStudy:
    """Run a study to its end. Its commits' true scores count from the baseline's."""
    settings = {
        "gate": gate,
        "coordinator": {"max_cycles": len(effects)},
        "task": {"eval": {"test": "simulated", "examples": "fresh" if noise == SEEDS else None}},
    }
    world = World(noise, seed)
    study = SimulatedStudy(Config.model_validate(settings), world.baseline())
    for effect in effects:
        study.experiment(world.child_of(study.tip, effect))
    study.finish()
    return study


def coverage(studies: list[SimulatedStudy]) -> float:
    """Return the share of the reported confidence intervals that hold trunk's true gain."""
    hits = []
    for study in studies:
        claim = study.claim()
        if claim and claim.interval:
            low, high = claim.interval
            hits.append(low <= study.trunk.true_score <= high)
    return fmean(hits) if hits else 0.0


def simulate(noise: str, gate: dict[str, object], length: int, count: int) -> dict[str, float]:
    """Return the figures of `count` studies of `length` experiments, and as many of no-ops."""
    rng = random.Random(1)
    plans = [draw_effects(rng, length) for _ in range(count)]
    attainable = sum(max(effect, 0) for plan in plans for effect in plan)
    studies = [run_study(noise, gate, plan, seed) for seed, plan in enumerate(plans)]
    no_ops = [run_study(noise, gate, [0] * length, count + seed) for seed in range(count)]
    in_piles = [commit for study in studies for commit in study.merged_in_piles]
    return {
        "studies": count,
        "trunk": sum(study.trunk.true_score for study in studies) / attainable,
        "tip": sum(study.tip.true_score for study in studies) / attainable,
        "no_op_studies_that_merge": fmean(bool(study.merged) for study in no_ops),
        "runs": fmean(study.held_out_run_count / length for study in studies),
        "runs_in_no_op_studies": fmean(study.held_out_run_count / length for study in no_ops),
        "idle_in_proven_piles": fmean(commit.is_no_op for commit in in_piles) if in_piles else 0.0,
        "coverage": coverage(studies),
    }


def compare_gates(noise: str, length: int, studies: int) -> dict[str, dict[str, float]]:
    """Return each gate's figures. `studies` is for the default gate, at 20 experiments."""
    by_gate = {}
    for name, gate in GATES.items():
        count = studies * 20 // length
        if name != DEFAULT_GATE:
            count //= 4
        by_gate[name] = simulate(noise, gate, length, count)
    return by_gate


def row(name: str, by_gate: dict[str, dict[str, float]]) -> list[str]:
    default = by_gate[DEFAULT_GATE]
    return [
        name,
        *(f"{figures['trunk']:.0%}" for figures in by_gate.values()),
        f"{default['tip']:.0%}",
        f"{default['idle_in_proven_piles']:.0%}",
        f"{default['no_op_studies_that_merge']:.1%}",
        f"{default['runs']:.1f}",
        f"{default['coverage']:.1%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--studies", type=int, default=2000)
    studies = parser.parse_args().studies

    results = {}
    rows = []
    for noise in NOISES:
        for length in LENGTHS:
            name = f"{noise}, {length}"
            results[name] = compare_gates(noise, length, studies)
            rows.append(row(name, results[name]))
            print(rows[-1], flush=True)
    header = ["Noise, experiments", *map(str.capitalize, GATES), "On the tip"]
    header += ["No-ops in a pile", "False merges", "Runs", "Coverage"]
    publish("small_gains", results, table(header, rows))


if __name__ == "__main__":
    main()
