"""Guesses from its name whether a metric was taken with a clock."""

import re

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_CLOCK_WORDS = {
    *("time", "timing", "runtime", "walltime", "wall", "wallclock", "duration", "elapsed"),
    *("s", "sec", "secs", "second", "seconds", "ms", "minute", "minutes", "mins", "hour", "hours"),
    *("speed", "speedup", "throughput"),
}


def is_clocked(name: str) -> bool:
    """Guess whether a metric is a time or a speed, as `train_seconds` and `tokens/s` are.

    For the score, `task.metric.timing` overrides it.
    """
    return any(word.lower() in _CLOCK_WORDS for word in _WORD.findall(name))
