"""Trains on data/train.csv, and writes submission.csv for one split: `python predict.py dev`."""

import os
import sys
from pathlib import Path

import features
import numpy as np
import pandas as pd
import yaml
from numpy.typing import NDArray

Array = NDArray[np.float64]


def linear(known: Array, late: Array, unknown: Array) -> Array:
    """Fit a logistic regression by Newton's method, and predict with it.

    Importing scikit-learn for this would double the time of a run.
    """
    known = np.column_stack([known, np.ones(len(known))])
    unknown = np.column_stack([unknown, np.ones(len(unknown))])
    weights = np.zeros(known.shape[1])
    for _ in range(8):
        chances = 1 / (1 + np.exp(-known @ weights))
        curvature = known.T * (chances * (1 - chances)) @ known + np.eye(len(weights))
        weights += np.linalg.solve(curvature, known.T @ (late - chances) - weights)
    return 1 / (1 + np.exp(-unknown @ weights))


def boosting(known: Array, late: Array, unknown: Array) -> Array:
    from sklearn.ensemble import HistGradientBoostingClassifier

    seed = int(os.environ.get("ARBOR_SEED", "0"))
    model = HistGradientBoostingClassifier(
        max_iter=40, learning_rate=0.15, max_leaf_nodes=8, early_stopping=False, random_state=seed
    )
    return np.asarray(model.fit(known, late).predict_proba(unknown)[:, 1])


MODELS = {"linear": linear, "boosting": boosting}


def main(split: str) -> None:
    params = yaml.safe_load(Path("params.yaml").read_text())
    train = pd.read_csv("data/train.csv")
    flights = pd.read_csv("data/dev.csv" if split == "dev" else f"private/{split}.csv")

    all_flights = pd.concat([train, flights], ignore_index=True)
    table = features.build(all_flights, train, params["features"])
    known = table[: len(train)]
    scaled = ((table - known.mean()) / known.std()).fillna(0).to_numpy(dtype=float)

    model = MODELS[params["model"]["kind"]]
    late = train["late"].to_numpy(dtype=float)
    flights["late"] = model(scaled[: len(train)], late, scaled[len(train) :])
    flights[["id", "late"]].to_csv("submission.csv", index=False, float_format="%.6f")


if __name__ == "__main__":
    main(sys.argv[1])
