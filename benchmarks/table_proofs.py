"""Measures what the gate can prove on a table's splits, with the real scorer and the real rules.

    python -m benchmarks.table_proofs noise
    python -m benchmarks.table_proofs folds FOLDER/ISLP/data/OJ.csv

`benchmarks.public_tables` says where that table comes from.
"""

import runpy
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
from sklearn.linear_model import LogisticRegression

from arbor.config import Config
from arbor.gate.example_noise import ExampleNoise
from arbor.gate.rule import Sample
from arbor.tree import Objective
from benchmarks.simulated_study import Commit, SimulatedStudy
from tests.support.tables import harness, install, rows

TABLES = 200
NOISE_TABLES = 50
NO_OPS = 20
BASELINE = ["LoyalCH"]
# The first adds nothing, and the second a little.
GAINS = {"PriceMM": ["LoyalCH", "PriceMM"], "PriceDiff": ["LoyalCH", "PriceDiff"]}


class Benchmark:
    """A table's splits, and its scorer."""

    def __init__(self, folder: Path, table: pd.DataFrame, **options) -> None:
        self.made = harness(folder, table, **options)
        install(self.made, folder)
        sys.path.insert(0, str(folder / "arbor-bench"))
        self._report = runpy.run_path(str(folder / "arbor-bench/score.py"))["report"]
        sys.path.pop(0)
        del sys.modules["table_files"]
        self.rows = cache(partial(rows, self.made))

    def score(self, split: str, predictions: np.ndarray) -> Sample:
        labels = self.rows(f"{split}_labels").astype(float)
        report = self._report(labels.label.to_numpy(), predictions, labels.unit.to_numpy(int))
        return to_sample(report, self.made.task["metric"]["name"])


def to_sample(report: dict, metric: str) -> Sample:
    return Sample(report[metric], report["per_example"], groups=report.get("groups"))


def shared_luck(kind: str, count: int, random: np.random.RandomState) -> np.ndarray:
    """Return noise of which half is shared by a subject's rows, or lasts for some days."""
    if kind == "time":
        shared = np.convolve(random.randn(count + 4), np.ones(5), "valid") / np.sqrt(5)
    else:
        shared = random.randn(count)[np.sqrt(np.arange(count) * 40).astype(int)]  # uneven groups
    return (shared + random.randn(count)) / np.sqrt(2)


def measure_noise(
    folder: Path, metric: str, options: dict, tables: int = NOISE_TABLES
) -> list[float]:
    """Return each table's gain between two equally good models, as a share of its 95% margin."""
    kind = "time" if "time" in options else "group"
    count = 1000
    gains = []
    for seed in range(tables):
        random = np.random.RandomState(seed)
        signal, error, *model_errors = (shared_luck(kind, count, random) for _ in range(4))
        y = signal + error
        table = pd.DataFrame({"row": range(count), "x": signal})
        table["subject"] = np.sqrt(table.row * 40).astype(int)
        table["y"] = y if metric in ("rmse", "mae") else (y > 0.5).astype(int)
        benchmark = Benchmark(folder, table, metric=metric, **options)
        test_rows = benchmark.rows("test").row.astype(int)
        samples = []
        for model_error in model_errors:
            guesses = (signal + 0.7 * model_error)[test_rows]
            samples.append(benchmark.score("test", guesses > 0.5 if metric == "f1" else guesses))
        noise = ExampleNoise.of(Objective(), samples[:1], samples[1:], noisy=False)
        gains.append((samples[1].score - samples[0].score) / noise.margin)
    return gains


def show_noise(folder: Path) -> None:
    splits = [{"group": "subject"}, {"group": "subject", "folds": 5}, {"time": "row"}]
    for options in splits:
        for metric in ("auc", "f1", "rmse", "mae"):
            covered = np.mean(np.abs(measure_noise(folder, metric, options)) < 1)
            print(
                f"{options}, {metric}: {covered:.1%} of the 95% intervals hold the true gain",
                flush=True,
            )


def chances(benchmark: Benchmark, columns: list[str], split: str) -> np.ndarray:
    """Predict a split by logistic regression, fold by fold where the benchmark says so."""
    train = benchmark.rows("train")
    x = train[columns].to_numpy(float)
    y = train.y.to_numpy(int)
    if split == "test" or "train_folds.csv" not in benchmark.made.data:
        model = LogisticRegression(C=100).fit(x, y)
        return model.predict_proba(benchmark.rows(split)[columns].to_numpy(float))[:, 1]
    folds = benchmark.rows("train_folds").fold.to_numpy()
    predicted = np.empty(len(y))
    for fold in set(folds):
        model = LogisticRegression(C=100).fit(x[folds != fold], y[folds != fold])
        predicted[folds == fold] = model.predict_proba(x[folds == fold])[:, 1]
    return predicted


def ends_proven(baseline: dict[str, Sample], candidates: list[dict[str, Sample]]) -> bool:
    def commit(samples: dict[str, Sample]) -> Commit:
        return Commit(0, lambda split, _seed: samples[split])

    study = SimulatedStudy(Config(task={"eval": {"test": "score"}}), commit(baseline))
    for candidate in candidates:
        study.experiment(commit(candidate))
    study.finish()
    claim = study.claim()
    return bool(claim and claim.is_proven)


def one_split(benchmark: Benchmark, random: np.random.RandomState) -> dict[str, float]:
    """Return which studies ended proven on this split of the table, and the gains on test."""

    @cache
    def predicted(columns: tuple[str, ...], split: str) -> np.ndarray:
        return chances(benchmark, list(columns), split)

    def runs(columns: list[str], noise: float = 0) -> dict[str, Sample]:
        samples = {}
        for split in ("dev", "test"):
            guesses = predicted(tuple(columns), split)
            guesses = guesses + noise * random.randn(len(guesses))
            samples[split] = benchmark.score(split, guesses >= 0.5)
        return samples

    baseline = runs(BASELINE)
    outcome = {"test rows": len(benchmark.rows("test"))}
    for name, columns in GAINS.items():
        candidate = runs(columns)
        outcome[f"gain of {name}"] = candidate["test"].score - baseline["test"].score
        outcome[f"{name} proven"] = ends_proven(baseline, [candidate])
    # Each no-op has other luck than the baseline, and the same amount of noise.
    noisy_baseline, *no_ops = (runs(BASELINE, noise=0.15) for _ in range(NO_OPS + 1))
    outcome["no-ops proven"] = ends_proven(noisy_baseline, no_ops)
    return outcome


def show_folds(folder: Path, file: str) -> None:
    table = pd.read_csv(file)
    table["y"] = (table.pop("Purchase") == "MM").astype(int)
    for options in ({}, {"folds": 5}):
        outcomes = []
        for seed in range(TABLES):
            random = np.random.RandomState(seed)
            benchmark = Benchmark(folder, table.sample(frac=1, random_state=random), **options)
            outcomes.append(one_split(benchmark, random))
        print(options, pd.DataFrame(outcomes).mean().round(3).to_dict(), flush=True)


if __name__ == "__main__":
    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    with tempfile.TemporaryDirectory() as scratch:
        {"noise": show_noise, "folds": show_folds}[sys.argv[1]](Path(scratch), *sys.argv[2:])
