"""Puts an executor's search for values into words."""

from arbor.text import one_line
from arbor.tree import Tuning

_LONGEST_LIST = 400


def describe_tuning(tuning: Tuning) -> str:
    """Say what was searched, and what was written. It gives no score: the node's own counts."""
    tries = "1 try" if tuning.tries == 1 else f"{tuning.tries} tries"
    notes = []
    if tuning.ended_early:
        notes.append(f"{tuning.ended_early} ended early")
    if tuning.failed:
        notes.append(f"{tuning.failed} failed or broke a limit")
    search = f"A search of {tries} for {one_line(tuning.metric)} on dev"
    if notes:
        search += f" ({', '.join(notes)})"

    if not tuning.chosen:
        values = [f"{name}={value}" for name, value in tuning.before.items()]
        return f"{search} found nothing better than {one_line(', '.join(values), _LONGEST_LIST)}."
    values = []
    for name, value in tuning.chosen.items():
        values.append(f"{name}={value} (was {tuning.before[name]})")
    return f"{search} chose {one_line(', '.join(values), _LONGEST_LIST)}."
