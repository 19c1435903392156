"""Measures how often a chain of studies in which nothing helps has one that ends "proven".

    python -m benchmarks.study_chains [--chains 500]

Each study goes on from the one before, as with `arbor run --from`, and on the same data.
"""

import argparse
import random
from statistics import fmean

from arbor.config import Config
from arbor.gate.reuse import risk_share
from arbor.tree.memory import Reuse
from benchmarks.claim_worlds import Rows, World
from benchmarks.claims import CANDIDATES, MIXED
from benchmarks.figures import publish, table
from benchmarks.simulated_study import Commit, SimulatedStudy

LENGTH = 5
_SEEDS_PER_STUDY = 1_000_000


class FewRows(Rows):
    rows = 100


WORLDS = {"fixed examples": FewRows, "seed noise": World}


def with_new_seeds(commit: Commit, inherited_bias: float = 0) -> Commit:
    """Return the commit as the next study has it: with no run yet, and the same examples."""

    def evaluate(split: str, seed: int):
        return commit.evaluate(split, seed + _SEEDS_PER_STUDY)

    return Commit(commit.true_score, evaluate, inherited_bias=inherited_bias)


def run_chain(kind: type[World], effects: list[list[float]], seed: int, allows: bool) -> list[bool]:
    """Return whether each study ends proven. Without `allows`, each risks the whole rate."""
    task = {**kind.task, "eval": {"test": "simulated", **kind.task.get("eval", {})}}
    world = kind(seed)
    baseline = world.baseline()
    pile = None
    weight = 0.0
    proven = []
    for studys_effects in effects:
        rate = Config().gate.false_merge_rate * (risk_share(Reuse(weight=weight)) if allows else 1)
        gate = {"false_merge_rate": rate}
        config = Config(task=task, gate=gate, coordinator={"max_cycles": CANDIDATES})
        study = SimulatedStudy(config, baseline)
        if pile:
            study.experiment(pile)
        for effect in studys_effects:
            study.experiment(world.child_of(study.tip, effect))
        study.finish()
        claim = study.claim()
        proven.append(claim is not None and claim.is_proven)

        weight += min(1, study.risk_spent / rate)
        baseline = with_new_seeds(study.trunk)
        bias = sum(commit.verdict.flattery for commit in study.pile) if allows else 0
        pile = with_new_seeds(study.tip, bias) if study.pile else None
    return proven


def power(kind: type[World], count: int, allows: bool) -> float:
    """Return how often real gains are proven by the last study, after others that had none."""
    rng = random.Random(0)
    no_ops = [[0.0] * CANDIDATES] * (LENGTH - 1)
    proven = []
    for seed in range(count, count + count // 4):
        gains = rng.choices(list(MIXED), list(MIXED.values()), k=CANDIDATES)
        proven.append(run_chain(kind, [*no_ops, gains], seed, allows)[-1])
    return fmean(proven)


def simulate(kind: type[World], count: int) -> dict[str, float]:
    no_ops = [[0.0] * CANDIDATES] * LENGTH
    allowing = [run_chain(kind, no_ops, seed, allows=True) for seed in range(count)]
    naive = [run_chain(kind, no_ops, seed, allows=False) for seed in range(count)]
    return {
        "chains": count,
        "first_study_proven": fmean(chain[0] for chain in allowing),
        "any_study_proven": fmean(any(chain) for chain in allowing),
        "any_study_proven_without_allowance": fmean(any(chain) for chain in naive),
        "gains_of_last_study_proven": power(kind, count, allows=True),
        "gains_of_last_study_proven_without_allowance": power(kind, count, allows=False),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--chains", type=int, default=500)
    arguments = parser.parse_args()
    results = {name: simulate(kind, arguments.chains) for name, kind in WORLDS.items()}
    header = [
        "Noise",
        "Chains",
        "False proof in the first study",
        "In any of the five",
        "The same, not counting earlier studies",
        "Real gains proven",
        "The same, not counting earlier studies",
    ]
    rows = []
    for name, figures in results.items():
        count, *shares = figures.values()
        rows.append([name, f"{count:,}", *(f"{share:.1%}" for share in shares)])
    publish("study_chains", results, table(header, rows))


if __name__ == "__main__":
    main()
