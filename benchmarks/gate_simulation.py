"""Measures how often each gate rule merges a change that does nothing, and keeps one that helps.

    python -m benchmarks.gate_simulation [--studies 2000]

The rules are the real ones, driven as a study drives them. Only the evaluations are simulated.
"""

import argparse
import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from arbor.config import Config
from arbor.gate.rule import Sample
from benchmarks.figures import publish, table
from benchmarks.simulated_study import Commit, SimulatedStudy

BASELINE_SCORE = 0.45
NOISE = 0.02  # the standard deviation of one run
EXAMPLES = 300

# Each true effect that a candidate may have, and its chance.
MIXED = {3 * NOISE: 0.15, 0.0: 0.45, -NOISE: 0.40}
NO_OPS = {0.0: 1.0}

# Runs one commit once.
Run = Callable[[], Sample]
# Makes a commit's `Run`, given its true score and whether it is the baseline.
NoiseModel = Callable[[random.Random, float, bool], Run]

# The log of the machine's speed. Each simulation has its own generator, and so its own machine.
_drift: dict[random.Random, float] = defaultdict(float)


def normal(rng: random.Random, score: float, is_baseline: bool) -> Run:
    return lambda: Sample(rng.gauss(score, NOISE))


def heavy_tails(rng: random.Random, score: float, is_baseline: bool) -> Run:
    """Draw from Student's t with 3 degrees of freedom, scaled to the same deviation."""
    return lambda: Sample(score + rng.gauss(0, NOISE) / math.sqrt(rng.gammavariate(1.5, 2)))


def rare_bad_runs(rng: random.Random, score: float, is_baseline: bool) -> Run:
    """Let one run in 20 land far below the others."""

    def run() -> Sample:
        measured = rng.gauss(score, NOISE / 2)
        if rng.random() < 1 / 20:
            measured -= 4 * NOISE
        return Sample(measured)

    return run


def coarse_grid(rng: random.Random, score: float, is_baseline: bool) -> Run:
    """Move scores in steps as large as the noise, so that runs often tie."""
    return lambda: Sample(round(rng.gauss(score, NOISE) / NOISE) * NOISE)


def steady_baseline(rng: random.Random, score: float, is_baseline: bool) -> Run:
    """Let only the candidates' runs vary."""
    model = deterministic if is_baseline else normal
    return model(rng, score, is_baseline)


def uneven_noise(rng: random.Random, score: float, is_baseline: bool) -> Run:
    """Make one candidate in five four times as noisy."""
    noise = NOISE
    if not is_baseline and rng.random() < 1 / 5:
        noise *= 4
    return lambda: Sample(rng.gauss(score, noise))


def deterministic(rng: random.Random, score: float, is_baseline: bool) -> Run:
    return lambda: Sample(score)


def drifting(rng: random.Random, score: float, is_baseline: bool) -> Run:
    """Let a speed that all commits share wander by 1.5% with each run, and draw it slowly back."""

    def run() -> Sample:
        _drift[rng] = 0.98 * _drift[rng] + rng.gauss(0, 0.015)
        relative_noise = rng.gauss(0, NOISE / BASELINE_SCORE)
        return Sample(score * math.exp(_drift[rng] + relative_noise))

    return run


def examples(rng: random.Random, score: float, is_baseline: bool) -> Run:
    """Give each commit fixed answers. Any two disagree on about 5% of the examples by chance."""
    sample = _accuracy(_usual_answers(rng, score))
    return lambda: sample


def noisy_examples(rng: random.Random, score: float, is_baseline: bool) -> Run:
    """Do as `examples` does, but let each run answer a tenth of the examples anew."""
    usual_answers = _usual_answers(rng, score)

    def run() -> Sample:
        answers = dict(usual_answers)
        for example in answers:
            if rng.random() < 1 / 10:
                answers[example] = float(rng.random() < score)
        return _accuracy(answers)

    return run


def _usual_answers(rng: random.Random, score: float) -> dict[str, float]:
    """Return 1 or 0 for each example. They get harder in order, but for one in 20."""
    answers = {}
    for number in range(EXAMPLES):
        if rng.random() < 1 / 20:
            difficulty = rng.random()
        else:
            difficulty = (number + 0.5) / EXAMPLES
        answers[str(number)] = float(difficulty < score)
    return answers


def _accuracy(answers: dict[str, float]) -> Sample:
    return Sample(sum(answers.values()) / EXAMPLES, answers)


@dataclass(frozen=True)
class Scenario:
    """A kind of noise, and the settings of the gate that meets it."""

    noise: NoiseModel = normal
    gate: dict[str, Any] = field(default_factory=dict)
    threshold: float = 0
    candidates: int = 20
    share: float = 0.25  # of --studies

    def config(self) -> Config:
        coordinator = {"max_cycles": self.candidates, "merge_threshold": self.threshold}
        task = {"eval": {"test": "simulated", "exclusive": self.noise is drifting}}
        return Config.model_validate({"gate": self.gate, "coordinator": coordinator, "task": task})


SCENARIOS = {
    "noise gate": Scenario(share=1),
    "carry off": Scenario(gate={"carry": False}, share=1),
    "any gain": Scenario(gate={"kind": "margin"}, share=1),
    "5% margin": Scenario(gate={"kind": "margin"}, threshold=5, share=1),
    "heavy tails": Scenario(heavy_tails, share=1),
    "rare bad runs": Scenario(rare_bad_runs),
    "coarse grid": Scenario(coarse_grid),
    "deterministic baseline, noisy candidates": Scenario(steady_baseline),
    "uneven noise": Scenario(uneven_noise),
    "deterministic": Scenario(deterministic),
    "timings on a drifting machine": Scenario(drifting, share=0.5),
    "300 examples": Scenario(examples, share=0.1),
    "300 examples, noisy runs": Scenario(noisy_examples, share=0.05),
    "3 repeats, 4 candidates": Scenario(gate={"max_repeats": 3}, candidates=4, share=1),
    "3 repeats": Scenario(gate={"max_repeats": 3}),
    "500 candidates": Scenario(candidates=500, share=0.02),
}


def run_study(scenario: Scenario, chances: dict[float, float], rng: random.Random) -> Counter[str]:
    """Run one study, whose candidates' effects have these chances. Return its counts."""

    def make_commit(score: float, is_baseline: bool = False) -> Commit:
        runs = {split: scenario.noise(rng, score, is_baseline) for split in ("dev", "test")}
        return Commit(score, lambda split, seed: replace(runs[split]()))

    study = SimulatedStudy(scenario.config(), make_commit(BASELINE_SCORE, is_baseline=True))
    gains = []
    for effect in rng.choices(list(chances), list(chances.values()), k=scenario.candidates):
        candidate = make_commit(study.tip.true_score + effect)
        study.experiment(candidate, screens=False)
        if effect > 0:
            gains.append(candidate)
    study.finish()
    return Counter(
        runs=study.held_out_run_count,
        gains=len(gains),
        kept=sum(gain in study.merged for gain in gains),
        studies_that_merge=1 if study.merged else 0,
    )


def simulate(scenario: Scenario, studies: int, seed: int = 0) -> dict[str, float]:
    """Return the figures of so many studies of no-ops, and as many with mixed effects."""
    rng = random.Random(seed)
    no_ops = Counter[str]()
    for _ in range(studies):
        no_ops += run_study(scenario, NO_OPS, rng)
    mixed = Counter[str]()
    for _ in range(studies):
        mixed += run_study(scenario, MIXED, rng)

    candidates = studies * scenario.candidates
    return {
        "studies": studies,
        "no_op_studies_that_merge": round(no_ops["studies_that_merge"] / studies, 4),
        "gains_kept": round(mixed["kept"] / max(1, mixed["gains"]), 4),
        "runs_per_candidate": round(mixed["runs"] / candidates, 2),
        "runs_per_no_op": round(no_ops["runs"] / candidates, 2),
    }


def row(name: str, figures: dict[str, float]) -> list[str]:
    return [
        name,
        f"{figures['studies']:,}",
        f"{figures['no_op_studies_that_merge']:.1%}",
        f"{figures['gains_kept']:.0%}",
        f"{figures['runs_per_candidate']:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--studies", type=int, default=2000)
    studies = parser.parse_args().studies

    results = {}
    for name, scenario in SCENARIOS.items():
        results[name] = simulate(scenario, math.ceil(studies * scenario.share))
        print(name, results[name], flush=True)
    header = ["Rule and scores", "Studies", "False merges", "Gains kept", "Runs a candidate"]
    rows = [row(name, figures) for name, figures in results.items()]
    publish("gate", results, table(header, rows))


if __name__ == "__main__":
    main()
