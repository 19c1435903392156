"""Asks before commits of the user's own leave this machine."""

import sys
from collections.abc import Callable

from arbor.cli.ask import confirm, say


def consent_to_send(yes: bool) -> Callable[[str], bool]:
    """Return a function that shows what would go, and asks. With no terminal, only --yes agrees."""

    def agrees(what_goes: str) -> bool:
        say(what_goes)
        return yes or (sys.stdin.isatty() and confirm("Push them?"))

    return agrees
