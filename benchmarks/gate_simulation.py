"""How often each gate rule merges a change that does nothing, and keeps one that helps, in simulated studies.

    python -m benchmarks.gate_simulation [--studies 2000]

The rules are the real ones, driven as a study drives them. Only the evaluations are simulated.
"""

import argparse
import math
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from arbor.config.schema.config import Config
from arbor.gate.rule import Evidence, Rule, Sample
from arbor.gate.rules import make_rule
from arbor.tree.objective import Objective
from arbor.tree.records import Verdict
from benchmarks.figures import publish, table

SCORE, NOISE, EXAMPLES = 0.45, 0.02, 300
MIXED = {3 * NOISE: 0.15, 0.0: 0.45, -NOISE: 0.40}  # a candidate's true effect, and its chance
NO_OPS = {0.0: 1.0}

Evaluator = Callable[[], Sample]
World = Callable[[random.Random, float, bool], Evaluator]  # given a commit's true score, and whether it is the baseline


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
    return lambda: _accuracy({n: float(rng.random() < score) if rng.random() < 0.1 else a for n, a in usual.items()})


@dataclass(frozen=True)
class Scenario:
    world: World = normal
    gate: dict[str, Any] = field(default_factory=dict)
    threshold: float = 0
    candidates: int = 20
    size: float = 0.25  # its share of --studies

    def rule(self) -> Rule:
        coordinator = {"max_cycles": self.candidates, "merge_threshold": self.threshold}
        return make_rule(Config.model_validate({"gate": self.gate, "coordinator": coordinator}))


SCENARIOS = {
    "noise gate": Scenario(size=1),
    "any gain": Scenario(gate={"kind": "margin"}, size=1),
    "5% margin": Scenario(gate={"kind": "margin"}, threshold=5, size=1),
    "heavy tails": Scenario(heavy_tails, size=1),
    "rare bad runs": Scenario(crashes),
    "coarse grid": Scenario(coarse_grid),
    "deterministic baseline, noisy candidates": Scenario(steady_baseline),
    "uneven noise": Scenario(uneven_noise),
    "deterministic": Scenario(deterministic),
    "300 examples": Scenario(examples, size=0.1),
    "300 examples, noisy runs": Scenario(noisy_examples, size=0.05),
    "3 repeats, 4 candidates": Scenario(gate={"max_repeats": 3}, candidates=4, size=1),
    "3 repeats": Scenario(gate={"max_repeats": 3}),
    "500 candidates": Scenario(candidates=500, size=0.02),
}


def study(scenario: Scenario, effects: dict[float, float], rng: random.Random) -> Counter[str]:
    rule, counts = scenario.rule(), Counter[str]()
    trunk_score, evaluate = SCORE, {"trunk": scenario.world(rng, SCORE, True)}
    evidence = Evidence(Objective(), trunk=())

    def measure(side: str) -> Evidence:
        counts["runs"] += 1
        return replace(evidence, **{side: (*getattr(evidence, side), evaluate[side]())})

    for judged, effect in enumerate(rng.choices(list(effects), list(effects.values()), k=scenario.candidates), 1):
        while rule.wants_trunk(evidence):
            evidence = measure("trunk")
        evaluate["candidate"] = scenario.world(rng, trunk_score + effect, False)
        step: Verdict | str = "candidate"
        while not isinstance(step, Verdict):
            evidence = measure(step)
            step = rule.judge(evidence)
        counts.update(gains=effect > 0, kept=step.merge and effect > 0, false=step.merge and effect <= 0)
        loser = (*evidence.trunk_won_with, *evidence.trunk) if step.merge else evidence.candidate
        earlier = (*evidence.earlier, [run.score for run in loser])
        if step.merge:
            trunk_score, evaluate["trunk"] = trunk_score + effect, evaluate["candidate"]
            evidence = Evidence(Objective(), (), evidence.candidate, (), earlier, judged)
        else:
            evidence = replace(evidence, candidate=(), earlier=earlier, judged=judged)
    while rule.wants_trunk(evidence):
        evidence = measure("trunk")
    return counts


def simulate(scenario: Scenario, studies: int, seed: int = 0) -> dict[str, float]:
    rng = random.Random(seed)
    no_ops = [study(scenario, NO_OPS, rng) for _ in range(studies)]
    mixed = sum((study(scenario, MIXED, rng) for _ in range(studies)), Counter[str]())
    candidates = studies * scenario.candidates
    return {
        "studies": studies,
        "no_op_studies_that_merge": round(sum(counts["false"] > 0 for counts in no_ops) / studies, 4),
        "gains_kept": round(mixed["kept"] / max(1, mixed["gains"]), 4),
        "runs_per_candidate": round(mixed["runs"] / candidates, 2),
        "runs_per_no_op": round(sum(counts["runs"] for counts in no_ops) / candidates, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=2000)
    arguments = parser.parse_args()
    results = {}
    for name, scenario in SCENARIOS.items():
        results[name] = simulate(scenario, math.ceil(arguments.studies * scenario.size))
        print(name, results[name], flush=True)
    forms = {"studies": ",", "no_op_studies_that_merge": ".1%", "gains_kept": ".0%", "runs_per_candidate": ".2f"}
    rows = [[name, *(format(found[key], form) for key, form in forms.items())] for name, found in results.items()]
    header = ["Rule and scores", "Studies", "False merges", "Gains kept", "Runs a candidate"]
    publish("gate", results, table(header, rows), "gate.md")


if __name__ == "__main__":
    main()
