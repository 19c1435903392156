"""How often `arbor ship` drops a change that mattered, when every run is noisy.

    python -m benchmarks.ablation

The studies are those of `small_gains` in which seeds are the noise. Their merged changes, idle ones included, then go
through the real rule for taking each out in turn.
"""

import random
from itertools import pairwise
from statistics import fmean

from arbor.config import Config
from arbor.gate.ablation import judge_ablation
from arbor.gate.rule import Sample
from arbor.tree import Objective
from benchmarks.figures import publish, table
from benchmarks.small_gains import effect, run_study

STUDIES = 1000


def ablate(effects: list[float], rng: random.Random) -> tuple[list[bool], int]:
    """Whether each is kept, and the runs that it took."""
    kept, runs, total, with_all = [], 0, sum(effects), []
    for size in effects:
        without, step = [], "repeat"
        while step == "repeat":
            if len(with_all) <= len(without):
                with_all.append(Sample(total + rng.gauss(0, 1)))
                runs += 1
            without.append(Sample(total - size + rng.gauss(0, 1)))
            runs += 1
            step = judge_ablation(
                Objective(), without, with_all, Config().gate.max_repeats, is_noisy=True
            )
        kept.append(step == "keep")
        if step == "drop":
            total, with_all = total - size, []
    return kept, runs


def measure(experiments: int) -> dict[str, float]:
    fates, lost, runs = [], [], 0
    for seed in range(STUDIES):
        rng = random.Random(seed)
        study = run_study("seeds", {}, [effect(rng) for _ in range(experiments)], seed)
        effects = [
            after.true - before.true for before, after in pairwise([study.baseline, *study.merged])
        ]
        if len(effects) > 1 and sum(effects) > 0:
            kept, taken = ablate(effects, rng)
            fates += zip(effects, kept, strict=True)
            lost.append(
                sum(
                    size
                    for size, stays in zip(effects, kept, strict=True)
                    if size > 0 and not stays
                )
                / sum(effects)
            )
            runs += taken
    return {
        "gain_lost": fmean(lost),
        "helpful_dropped": fmean(not stays for size, stays in fates if size > 1e-9),
        "large_dropped": fmean(not stays for size, stays in fates if size > 1),
        "idle_dropped": fmean(not stays for size, stays in fates if size <= 1e-9),
        "runs": runs / len(fates),
    }


def main() -> None:
    figures = {str(experiments): measure(experiments) for experiments in (20, 100)}
    header = [
        "Experiments",
        "Gain lost",
        "Helpful changes dropped",
        "Of those above one run's noise",
    ]
    rows = [
        [name, *(f"{value:.1%}" for value in list(row.values())[:-1]), f"{row['runs']:.1f}"]
        for name, row in figures.items()
    ]
    publish(
        "ablation",
        figures,
        table([*header, "Idle or harmful ones dropped", "Runs a change"], rows),
        "shipping.md",
    )


if __name__ == "__main__":
    main()
