"""Trains the model, and prints its log loss on one split: `python evaluate.py dev`."""

import json
import os
import sys

import model
import numpy as np


def load(split):
    rows = np.loadtxt(f"{split}.csv", delimiter=",")
    return rows[:, :-1] / 16, rows[:, -1].astype(int)


def main(split):
    random = np.random.RandomState(int(os.environ["ARBOR_SEED"]))
    predict = model.fit(*load("train"), random)
    images, labels = load(split)
    logits = predict(images)
    logits -= logits.max(axis=1, keepdims=True)
    losses = np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(labels)), labels]
    print(json.dumps({"loss": losses.mean(), "per_example": dict(enumerate(losses))}))


if __name__ == "__main__":
    main(sys.argv[1])
