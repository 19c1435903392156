"""How a step fails, and how its messages quote the evaluation's output."""

import json

MAX_QUOTED_CHARS = 60  # of a name or a value
MAX_QUOTED_LINE_CHARS = 200
MAX_QUOTED_NAMES = 8


class Failure(Exception):
    """The step failed. The message names the cause and the way out."""


class Unreadable(str):
    """Stands for a score that was reported but can't be read. Its text says why."""


def quote(name: object) -> str:
    """Return a name in quotes, cut short and without control characters."""
    return json.dumps(str(name)[:MAX_QUOTED_CHARS])
