"""Measures how often `arbor ship` drops a change that mattered, when every run is noisy.

    python -m benchmarks.ablation

The studies are those of `small_gains` in which seeds are the noise. Their merged changes, no-ops
included, then go through the real rule for taking each out in turn.
"""

import random
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from arbor.config import Config
from arbor.gate.ablation import judge_ablation
from arbor.gate.rule import Sample
from arbor.tree import Objective
from benchmarks.figures import publish, table
from benchmarks.small_gains import SEEDS, draw_effects, run_study

STUDIES = 1000
NOISE = 1  # the standard deviation of one run
ROUNDING = 1e-9  # an effect this small is none


class Change(NamedTuple):
    """A merged change, and what the ablation made of it."""

    effect: float
    is_dropped: bool


def ablate(effects: list[float], rng: random.Random) -> tuple[list[Change], int]:
    """Take each change out in turn. Return what became of them, and how many runs it took."""
    max_repeats = Config().gate.max_repeats
    changes = []
    run_count = 0
    true_score = sum(effects)
    with_change: list[Sample] = []  # these runs serve for each change, until one is dropped
    for effect in effects:
        without: list[Sample] = []
        step = "repeat"
        while step == "repeat":
            if len(with_change) <= len(without):
                with_change.append(Sample(true_score + rng.gauss(0, NOISE)))
                run_count += 1
            without.append(Sample(true_score - effect + rng.gauss(0, NOISE)))
            run_count += 1
            step = judge_ablation(Objective(), without, with_change, max_repeats, is_noisy=True)
        changes.append(Change(effect, is_dropped=step == "drop"))
        if step == "drop":
            true_score -= effect
            with_change = []
    return changes, run_count


def measure(experiments: int) -> dict[str, float]:
    """Return the figures for studies of this length."""
    all_changes = []
    shares_lost = []
    total_runs = 0
    for seed in range(STUDIES):
        rng = random.Random(seed)
        study = run_study(SEEDS, {}, draw_effects(rng, experiments), seed)
        steps = pairwise([study.baseline, *study.merged])
        effects = [after.true_score - before.true_score for before, after in steps]
        if len(effects) < 2 or sum(effects) <= 0:
            continue
        changes, run_count = ablate(effects, rng)
        gain_lost = sum(effect for effect, is_dropped in changes if is_dropped and effect > 0)
        shares_lost.append(gain_lost / sum(effects))
        all_changes += changes
        total_runs += run_count
    return {
        "gain_lost": fmean(shares_lost),
        "helpful_dropped": fmean(dropped for effect, dropped in all_changes if effect > ROUNDING),
        "large_dropped": fmean(dropped for effect, dropped in all_changes if effect > NOISE),
        "idle_dropped": fmean(dropped for effect, dropped in all_changes if effect <= ROUNDING),
        "runs": total_runs / len(all_changes),
    }


def row(name: str, figures: dict[str, float]) -> list[str]:
    shares = ["gain_lost", "helpful_dropped", "large_dropped", "idle_dropped"]
    return [name, *(f"{figures[key]:.1%}" for key in shares), f"{figures['runs']:.1f}"]


def main() -> None:
    results = {str(experiments): measure(experiments) for experiments in (20, 100)}
    header = [
        "Experiments",
        "Gain lost",
        "Helpful changes dropped",
        "The same, of those larger than one run's noise",
        "Useless or harmful changes dropped",
        "Runs per change",
    ]
    rows = [row(name, figures) for name, figures in results.items()]
    publish("ablation", results, table(header, rows))


if __name__ == "__main__":
    main()
