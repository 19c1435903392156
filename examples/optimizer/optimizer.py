"""The update rule."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


class Optimizer:
    def __init__(self, weights: list[Array], params: dict[str, Any]) -> None:
        self.weights = weights
        self.params = params
        self.velocities = [np.zeros_like(weight) for weight in weights]
        self.steps = 0

    def step(self, gradients: list[Array]) -> None:
        """Changes the weights in place."""
        self.steps += 1
        rate = self.params["learning_rate"] * min(1, self.steps / (self.params["warmup"] + 1))
        limit = self.params["clip"]
        for weight, velocity, gradient in zip(
            self.weights, self.velocities, gradients, strict=True
        ):
            if limit:
                gradient = gradient * limit / max(limit, np.linalg.norm(gradient))
            velocity *= self.params["momentum"]
            velocity += gradient
            weight -= rate * velocity
