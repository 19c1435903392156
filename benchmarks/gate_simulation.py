"""How often each gate rule merges a change that does nothing, and keeps one that helps, in simulated studies.

    python -m benchmarks.gate_simulation [--studies 2000]

The rules are the real ones, driven as a study drives them. Only the evaluations are simulated.
"""

import argparse
import math
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from arbor.config.schema.config import Config
from arbor.gate.rule import Sample
from benchmarks.figures import publish, table
from benchmarks.simulated_study import Commit, SimulatedStudy

SCORE, NOISE, EXAMPLES = 0.45, 0.02, 300
MIXED = {3 * NOISE: 0.15, 0.0: 0.45, -NOISE: 0.40}  # a candidate's true effect, and its chance
NO_OPS = {0.0: 1.0}

_DRIFT: dict[random.Random, float] = {}

Evaluator = Callable[[], Sample]
World = Callable[
    [random.Random, float, bool], Evaluator
]  # given a commit's true score, and whether it is the baseline


def normal(rng: random.Random, score: float, baseline: bool) -> Evaluator:
    return lambda: Sample(rng.gauss(score, NOISE))


def heavy_tails(rng: random.Random, score: float, baseline: bool) -> Evaluator:
    """Student's t with 3 degrees of freedom, scaled to the same deviation."""
    return lambda: Sample(score + rng.gauss(0, NOISE) / math.sqrt(rng.gammavariate(1.5, 2)))


def crashes(rng: random.Random, score: float, baseline: bool) -> Evaluator:
    """One run in 20 lands far below the others."""
    return lambda: Sample(rng.gauss(score, NOISE / 2) - 4 * NOISE * (rng.random() < 0.05))


def coarse_grid(rng: random.Random, score: float, baseline: bool) -> Evaluator:
    """Scores move in steps as large as the noise, so runs often tie."""
    return lambda: Sample(round(rng.gauss(score, NOISE) / NOISE) * NOISE)


def steady_baseline(rng: random.Random, score: float, baseline: bool) -> Evaluator:
    return lambda: Sample(score if baseline else rng.gauss(score, NOISE))


def uneven_noise(rng: random.Random, score: float, baseline: bool) -> Evaluator:
    """One candidate in five is four times as noisy."""
    noise = NOISE * (4 if not baseline and rng.random() < 0.2 else 1)
    return lambda: Sample(rng.gauss(score, noise))


def deterministic(rng: random.Random, score: float, baseline: bool) -> Evaluator:
    return lambda: Sample(score)


def drifting(rng: random.Random, score: float, baseline: bool) -> Evaluator:
    """A speed that all commits share wanders by 1.5% with each run, and is drawn slowly back."""

    def run() -> Sample:
        _DRIFT[rng] = 0.98 * _DRIFT.get(rng, 0) + rng.gauss(0, 0.015)
        return Sample(score * math.exp(_DRIFT[rng] + rng.gauss(0, NOISE / SCORE)))

    return run


def _answers(rng: random.Random, score: float, unsettled: float) -> dict[str, float]:
    """Examples stand in order of difficulty, and a share of them is answered by chance."""
    return {
        str(n): float((rng.random() if rng.random() < unsettled else (n + 0.5) / EXAMPLES) < score)
        for n in range(EXAMPLES)
    }


def _accuracy(answers: dict[str, float]) -> Sample:
    return Sample(sum(answers.values()) / EXAMPLES, answers)


def examples(rng: random.Random, score: float, baseline: bool) -> Evaluator:
    """Deterministic, but any two commits disagree on about 5% of the examples by chance."""
    sample = _accuracy(_answers(rng, score, 0.05))
    return lambda: sample


def noisy_examples(rng: random.Random, score: float, baseline: bool) -> Evaluator:
    """The same, and each run answers a tenth of the examples anew."""
    usual = _answers(rng, score, 0.05)
    return lambda: _accuracy(
        {n: float(rng.random() < score) if rng.random() < 0.1 else a for n, a in usual.items()}
    )


@dataclass(frozen=True)
class Scenario:
    world: World = normal
    gate: dict[str, Any] = field(default_factory=dict)
    threshold: float = 0
    candidates: int = 20
    size: float = 0.25  # its share of --studies

    def config(self) -> Config:
        coordinator = {"max_cycles": self.candidates, "merge_threshold": self.threshold}
        task = {"eval": {"test": "simulated", "exclusive": self.world is drifting}}
        return Config.model_validate({"gate": self.gate, "coordinator": coordinator, "task": task})


SCENARIOS = {
    "noise gate": Scenario(size=1),
    "carry off": Scenario(gate={"carry": False}, size=1),
    "any gain": Scenario(gate={"kind": "margin"}, size=1),
    "5% margin": Scenario(gate={"kind": "margin"}, threshold=5, size=1),
    "heavy tails": Scenario(heavy_tails, size=1),
    "rare bad runs": Scenario(crashes),
    "coarse grid": Scenario(coarse_grid),
    "deterministic baseline, noisy candidates": Scenario(steady_baseline),
    "uneven noise": Scenario(uneven_noise),
    "deterministic": Scenario(deterministic),
    "timings on a drifting machine": Scenario(drifting, size=0.5),
    "300 examples": Scenario(examples, size=0.1),
    "300 examples, noisy runs": Scenario(noisy_examples, size=0.05),
    "3 repeats, 4 candidates": Scenario(gate={"max_repeats": 3}, candidates=4, size=1),
    "3 repeats": Scenario(gate={"max_repeats": 3}),
    "500 candidates": Scenario(candidates=500, size=0.02),
}


def study(scenario: Scenario, effects: dict[float, float], rng: random.Random) -> Counter[str]:
    def commit(score: float, is_baseline: bool = False) -> Commit:
        evaluators = {split: scenario.world(rng, score, is_baseline) for split in ("dev", "test")}
        return Commit(score, lambda split: evaluators[split]())

    simulated, gains = SimulatedStudy(scenario.config(), commit(SCORE, True)), []
    for effect in rng.choices(list(effects), list(effects.values()), k=scenario.candidates):
        simulated.experiment(candidate := commit(simulated.tip.true + effect), screens=False)
        gains += [candidate] if effect > 0 else []
    simulated.try_pile()
    kept = sum(gain in simulated.merged for gain in gains)
    return Counter(runs=simulated.runs, gains=len(gains), kept=kept, merged=len(simulated.merged))


def simulate(scenario: Scenario, studies: int, seed: int = 0) -> dict[str, float]:
    rng = random.Random(seed)
    no_ops = [study(scenario, NO_OPS, rng) for _ in range(studies)]
    mixed = sum((study(scenario, MIXED, rng) for _ in range(studies)), Counter[str]())
    candidates = studies * scenario.candidates
    return {
        "studies": studies,
        "no_op_studies_that_merge": round(
            sum(counts["merged"] > 0 for counts in no_ops) / studies, 4
        ),
        "gains_kept": round(mixed["kept"] / max(1, mixed["gains"]), 4),
        "runs_per_candidate": round(mixed["runs"] / candidates, 2),
        "runs_per_no_op": round(sum(counts["runs"] for counts in no_ops) / candidates, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--studies", type=int, default=2000)
    arguments = parser.parse_args()
    results = {}
    for name, scenario in SCENARIOS.items():
        results[name] = simulate(scenario, math.ceil(arguments.studies * scenario.size))
        print(name, results[name], flush=True)
    forms = {
        "studies": ",",
        "no_op_studies_that_merge": ".1%",
        "gains_kept": ".0%",
        "runs_per_candidate": ".2f",
    }
    rows = [
        [name, *(format(found[key], form) for key, form in forms.items())]
        for name, found in results.items()
    ]
    header = ["Rule and scores", "Studies", "False merges", "Gains kept", "Runs a candidate"]
    publish("gate", results, table(header, rows), "gate.md")


if __name__ == "__main__":
    main()
