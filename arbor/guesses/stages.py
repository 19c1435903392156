"""Guesses from their names which DVC stage scores a split, and which way a metric is better."""

import re
from collections.abc import Sequence

from arbor.guesses.held_out import is_named_as_held_out

# The first of these that picks out one stage decides.
_DEV_NAMES = [r"(?<![a-z])(dev|val|valid\w*)(?![a-z])", r"eval|score|metric"]
_LOWER_IS_BETTER = re.compile(
    r"(?i)(?<![a-z])(loss|logloss|err|error|r?mse|rmsle|mae|mape|[wc]er|perplexity|ppl|nll|brier"
    r"|latency|seconds|time|cost)(?![a-z])"
)


def dev_stage(names: Sequence[str]) -> str | None:
    """Guess which of the stages with metrics scores dev. `task.eval.dev` overrides it."""
    if len(names) == 1:
        return names[0]
    others = [name for name in names if not is_named_as_held_out(name)]
    if len(others) == 1:
        return others[0]
    for pattern in _DEV_NAMES:
        matches = [name for name in others if re.search(pattern, name, re.IGNORECASE)]
        if len(matches) == 1:
            return matches[0]
    return None


def test_stage(names: Sequence[str], dev: str) -> str | None:
    """Guess which other stage scores held-out data. `task.eval.test` overrides it."""
    matches = [name for name in names if name != dev and is_named_as_held_out(name)]
    if len(matches) > 1:
        matches = [name for name in matches if "final" not in name.lower()]
    return matches[0] if len(matches) == 1 else None


def direction(metric: str) -> str:
    """Guess from its name which way a metric is better. `task.metric.direction` overrides it."""
    return "minimize" if _LOWER_IS_BETTER.search(metric) else "maximize"
