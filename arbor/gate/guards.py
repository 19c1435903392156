"""Bounds on other metrics, which a winner must respect."""

from collections.abc import Mapping

from arbor.config.schema.task import Guard
from arbor.text import number


def violations(guards: Mapping[str, Guard], metrics: Mapping[str, float | bool]) -> list[str]:
    """A phrase for each guard that is broken, or that can't be checked. Booleans count as 0 and 1."""
    found = []
    for name, guard in guards.items():
        if name not in metrics:
            found.append(f"{name} is guarded, but the evaluation reported no number for it")
        elif guard.min is not None and metrics[name] < guard.min:
            found.append(f"{name} is {number(metrics[name])}, below its minimum of {number(guard.min)}")
        elif guard.max is not None and metrics[name] > guard.max:
            found.append(f"{name} is {number(metrics[name])}, above its maximum of {number(guard.max)}")
    return found
