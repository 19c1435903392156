"""Measures how often a study in which nothing helps ends "proven", in each simulated world.

    python -m benchmarks.claims [--studies 1000] [WORDS OF A WORLD ...]

The rules and the claim are the real ones, with default settings. With words, only the worlds whose
names have one of them run, and nothing is published.
"""

import argparse
import random
from statistics import fmean
from typing import NamedTuple

from arbor.config import Config
from arbor.gate.claim import Claim
from benchmarks.blind_worlds import BLIND_WORLDS
from benchmarks.claim_worlds import NOISE, WORLDS, Rows, World
from benchmarks.figures import publish, table
from benchmarks.simulated_study import SimulatedStudy

CANDIDATES = 20
# Each true effect that a candidate may have in a study with real gains, and its chance.
MIXED = {3 * NOISE: 0.15, 0.0: 0.45, -NOISE: 0.40}

Figures = dict[str, float | None]


class Outcome(NamedTuple):
    claim: Claim | None  # None if nothing merged
    true_gain: float

    @property
    def is_proven(self) -> bool:
        return self.claim is not None and self.claim.is_proven


def run_study(kind: type[World], effects: list[float], seed: int) -> Outcome:
    task = {**kind.task, "eval": {"test": "simulated", **kind.task.get("eval", {})}}
    config = Config.model_validate({"task": task, "coordinator": {"max_cycles": len(effects)}})
    world = kind(seed)
    study = SimulatedStudy(config, world.baseline())
    for effect in effects:
        study.experiment(world.child_of(study.tip, effect))
    study.finish()
    return Outcome(study.claim(), world.true_gain(study.baseline, study.trunk))


def coverage(outcomes: list[Outcome]) -> float | None:
    """Return the share of the headlines' intervals that hold trunk's true gain."""
    hits = []
    for claim, true_gain in outcomes:
        if claim and claim.interval:
            hits.append(claim.interval[0] <= true_gain <= claim.interval[1])
    return fmean(hits) if hits else None


def simulate(kind: type[World], count: int) -> Figures:
    """Return the figures of `count` studies of no-ops, and half as many with real gains."""
    rng = random.Random(0)
    no_ops = [run_study(kind, [0] * CANDIDATES, seed) for seed in range(count)]
    mixed = []
    for seed in range(count, count + count // 2):
        effects = rng.choices(list(MIXED), list(MIXED.values()), k=CANDIDATES)
        mixed.append(run_study(kind, effects, seed))
    return {
        "studies": count,
        "no_op_studies_that_merge": fmean(outcome.claim is not None for outcome in no_ops),
        "no_op_studies_proven": fmean(outcome.is_proven for outcome in no_ops),
        "studies_with_gains_proven": fmean(outcome.is_proven for outcome in mixed),
        "coverage": coverage(mixed),
    }


def row(name: str, figures: Figures) -> list[str]:
    shares = list(figures.values())[1:]
    cells = ["no interval" if share is None else f"{share:.1%}" for share in shares]
    return [name, f"{figures['studies']:,}", *cells]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("words", nargs="*")
    arguments = parser.parse_args()

    results = {}
    blind_worlds = {f"blind: {name}": kind for name, kind in BLIND_WORLDS.items()}
    for name, kind in (WORLDS | blind_worlds).items():
        if arguments.words and not any(word in name for word in arguments.words):
            continue
        # Per-example scores take far longer to simulate.
        count = arguments.studies // 2 if issubclass(kind, Rows) else arguments.studies
        results[name] = simulate(kind, count)
        print(*row(name, results[name]), sep=" | ", flush=True)
    if not arguments.words:
        header = ["World", "Studies", "No-ops merge", "No-ops proven", "Gains proven", "Coverage"]
        rows = [row(name, figures) for name, figures in results.items()]
        publish("claims", results, table(header, rows))


if __name__ == "__main__":
    main()
