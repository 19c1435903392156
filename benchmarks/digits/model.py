"""A small network that reads handwritten digits. Its settings are literals, as in most code."""

import numpy as np


def fit(images, labels, random):
    """Train a network, and return the function that gives its logits."""
    learning_rate = 0.01
    momentum = 0.5
    weight_decay = 0.0001

    weights = [random.randn(64, 64) / 8, random.randn(64, 10) / 8]
    velocities = [np.zeros_like(weight) for weight in weights]
    for _ in range(400):
        batch = random.randint(len(labels), size=32)
        hidden = np.maximum(images[batch] @ weights[0], 0)
        logits = hidden @ weights[1]
        chances = np.exp(logits - logits.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        outer = (chances - np.eye(10)[labels[batch]]) / len(batch)
        inner = outer @ weights[1].T * (hidden > 0)
        gradients = [images[batch].T @ inner, hidden.T @ outer]
        for weight, velocity, gradient in zip(weights, velocities, gradients, strict=True):
            velocity *= momentum
            velocity += gradient + weight_decay * weight
            weight -= learning_rate * velocity
    return lambda unseen: np.maximum(unseen @ weights[0], 0) @ weights[1]
