"""The one way in which a study goes on after an error: it says so in its journal."""

from collections.abc import Iterator
from contextlib import contextmanager

from arbor.errors import StudyEnded, explained
from arbor.text import one_line
from arbor.tree import Ledger

_CAUSE_WIDTH = 400


@contextmanager
def noted(ledger: Ledger, consequence: str, *kinds: type[Exception]) -> Iterator[None]:
    """Go on after an error of these kinds, with a note of its consequence and its cause."""
    try:
        yield
    except StudyEnded:
        raise
    except kinds as error:
        ledger.note(f"{consequence}: {one_line(str(explained(error)), _CAUSE_WIDTH)}")
