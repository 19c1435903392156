"""Runs optimizer.py for train.py, which sends raw weights or gradients and gets weights back."""

import os
import runpy
import sys
from pathlib import Path

import numpy as np
import yaml

SHAPES = [(64, 32), (32,), (32, 10), (10,)]

replies = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)  # what the optimizer prints goes to the log
make_optimizer = runpy.run_path("optimizer.py")["Optimizer"]
while verb := sys.stdin.buffer.read(1):
    arrays = [
        np.frombuffer(sys.stdin.buffer.read(8 * np.prod(shape))).reshape(shape).copy()
        for shape in SHAPES
    ]
    if verb == b"w":
        weights = arrays
        optimizer = make_optimizer(weights, yaml.safe_load(Path("params.yaml").read_text()))
    else:
        optimizer.step(arrays)
    replies.write(b"".join(weight.tobytes() for weight in weights))
    replies.flush()
