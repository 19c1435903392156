"""The one way in which a study goes on after an error: it says so in its journal."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from arbor.errors import StudyEnded, explained
from arbor.text import one_line
from arbor.tree import Ledger

_CAUSE_WIDTH = 400
_WARNING_WIDTH = 900
_MAX_KINDS = 20
_WORD_WITH_A_DIGIT = re.compile(r"[\w.-]*\d[\w.-]*")  # a count, a time or a request's id


@contextmanager
def noted(ledger: Ledger, consequence: str, *kinds: type[Exception]) -> Iterator[None]:
    """Go on after an error of these kinds, with a note of its consequence and its cause."""
    try:
        yield
    except StudyEnded:
        raise
    except kinds as error:
        ledger.note(f"{consequence}: {one_line(str(explained(error)), _CAUSE_WIDTH)}")


class RecurringErrors:
    """Notes the first of each kind among the errors that a model's calls go on after."""

    def __init__(self) -> None:
        self._kinds: set[str] = set()

    def note(self, ledger: Ledger, text: str) -> None:
        text = one_line(ledger.redact(text), _WARNING_WIDTH)
        kind = _WORD_WITH_A_DIGIT.sub("", text)
        if kind in self._kinds or len(self._kinds) >= _MAX_KINDS:
            return
        self._kinds.add(kind)
        if len(self._kinds) < _MAX_KINDS:
            ledger.note(f"{text} (Noted once, however often it happens.)")
        else:
            ledger.note(f"{text} (After {_MAX_KINDS} kinds of error, no more are noted.)")
