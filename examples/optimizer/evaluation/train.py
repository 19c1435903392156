"""Counts the steps that optimizer.py needs from one split's starts.

Usage: `python evaluation/train.py dev`.
"""

import json
import os
import sys
from pathlib import Path
from subprocess import PIPE, Popen

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Labels = NDArray[np.int64]

TARGET = 0.1
MAX_STEPS = 1500
CHECK_EVERY = 5
BATCH = 64
HIDDEN = 32


def forward(weights: list[Array], images: Array) -> tuple[Array, Array]:
    """The hidden units, and each class's log-probability."""
    hidden = np.tanh(images @ weights[0] + weights[1])
    logits = hidden @ weights[2] + weights[3]
    logits -= logits.max(axis=1, keepdims=True)
    return hidden, logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def loss(weights: list[Array], images: Array, labels: Labels) -> float:
    _, log_chances = forward(weights, images)
    return -float(log_chances[np.arange(len(labels)), labels].mean())


def gradients(weights: list[Array], images: Array, labels: Labels) -> list[Array]:
    hidden, log_chances = forward(weights, images)
    outer = (np.exp(log_chances) - np.eye(10)[labels]) / len(labels)
    inner = outer @ weights[2].T * (1 - hidden**2)
    return [images.T @ inner, inner.sum(axis=0), hidden.T @ outer, outer.sum(axis=0)]


class OptimizerProcess:
    """The optimizer, in its own process. Only numbers come back, so it can't touch the count."""

    def __init__(self) -> None:
        self.process = Popen([sys.executable, "evaluation/serve.py"], stdin=PIPE, stdout=PIPE)

    def exchange(self, verb: bytes, arrays: list[Array]) -> list[Array]:
        """Sends weights to start from, or gradients to step by, and returns the weights."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(verb + b"".join(array.tobytes() for array in arrays))
        self.process.stdin.flush()
        replies = [self.process.stdout.read(array.nbytes) for array in arrays]
        if len(replies[-1]) < arrays[-1].nbytes:
            sys.exit("The optimizer stopped before the training did.")
        return [
            np.frombuffer(reply).reshape(array.shape)
            for reply, array in zip(replies, arrays, strict=True)
        ]


def steps_to_target(
    optimizer: OptimizerProcess, seed: list[int], images: Array, labels: Labels
) -> int:
    # Unlike that of default_rng, this stream is the same in every NumPy.
    random = np.random.RandomState(seed)
    weights = [
        random.randn(64, HIDDEN) / 8,
        np.zeros(HIDDEN),
        random.randn(HIDDEN, 10) / HIDDEN**0.5,
        np.zeros(10),
    ]
    weights = optimizer.exchange(b"w", weights)
    for step in range(1, MAX_STEPS):
        batch = random.randint(len(labels), size=BATCH)
        weights = optimizer.exchange(b"g", gradients(weights, images[batch], labels[batch]))
        if step % CHECK_EVERY == 0 and loss(weights, images, labels) <= TARGET:
            return step
    return MAX_STEPS


def main(split: str) -> None:
    with np.load("data/digits.npz") as digits:
        images, labels = digits["images"], digits["labels"]
    run_seed = int(os.environ.get("ARBOR_SEED", "0")) % 2**32
    seeds = [[int(start), run_seed] for start in Path(f"seeds/{split}.txt").read_text().split()]
    optimizer = OptimizerProcess()
    steps = [steps_to_target(optimizer, seed, images, labels) for seed in seeds]
    print(json.dumps({"steps": round(sum(steps) / len(steps), 2), "slowest": max(steps)}))


if __name__ == "__main__":
    main(sys.argv[1])
