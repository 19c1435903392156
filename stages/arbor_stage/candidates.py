"""Collects what a stream reports under the metric's name, and tells progress from rival values."""

from __future__ import annotations

import re
from collections import deque
from typing import Any

from .numbers import agree, as_number
from .words import DECIMAL, INSTANCES, PROGRESS, TIME_OF_DAY

# A candidate's rank.
DECLARED = 2  # the metric's very name, as a key of an object or at the start of a line
MENTIONED = 1  # its name among other things, under a heading, or in another letter case
LONGER = 0  # within a longer name or a sentence. It is never taken, but may be what was meant

OBJECT = "a JSON object"
MAX_CANDIDATES = 200
MAX_LINES_ABOVE = 8
COUNTERS = PROGRESS | INSTANCES | {"batch", "position"}


class Wanted:
    """The settings of `task.metric` that say where the score is."""

    def __init__(
        self,
        name: str,
        regex: str | None = None,
        where: str | None = None,
        direction: str | None = None,
    ) -> None:
        self.name = name  # as the user wrote it, such as runs[0].mean
        self.regex = regex
        self.where = where
        self.direction = direction
        self.metric = name  # runs.0.mean
        if "[" in name:
            self.metric = re.sub(r"\[(\d+)]", r".\1", name)
        self.metric = self.metric.lstrip(".")
        self.leaf = self.metric.split(".")[-1]  # mean

    def is_in(self, text: str) -> bool:
        """Tell whether the text holds the last part of the name, in any letter case."""
        return self.leaf.lower() in text.lower()


class Candidate:
    """One value that the output gave, and what stood around it."""

    def __init__(self, name: str, value: object, rank: int, line: str) -> None:
        self.name = name  # as it was printed, with its headings
        self.value = value
        self.rank = rank
        self.line = line

        self.place = ""  # what stays the same from one run to the next
        self.words: set[str] = set()  # of its name and its label
        self.wording = ""  # the words around it, which stay the same during progress
        self.signature = ""  # all around it, but for other measurements
        self.labels: list[str] = []  # texts that task.metric.where might pick it by
        self.regexes: list[str] = []  # and patterns for task.metric.regex
        self.is_counted = False  # a counter of progress stands with it
        self.is_nested = False  # it stands under a key of YAML or TOML
        self.unit: str | None = None
        self.heading_units = ""  # those that a heading above it names
        self.fields: dict[str, Any] | None = None  # the whole object, flattened, if it is in one
        self.tool: str | None = None  # whose report that object is

        self.order = 0
        self.changes = 0  # how often its value has changed, as progress
        self.lines_above: list[str] = []  # since the last report
        self.counters: dict[str, tuple[int, float]] = {}

    @property
    def is_progress(self) -> bool:
        return self.is_counted or self.changes > 0

    @property
    def has_digits(self) -> bool:
        """Whether its value could be a score, if perhaps with a unit or a spread."""
        if not isinstance(self.value, str):
            return isinstance(as_number(self.value), float)
        return any(map(str.isdigit, self.value))


class Candidates:
    """The candidates of one stream. Of one quantity's progress, only the last is kept."""

    def __init__(self, wanted: Wanted, expects_progress: bool) -> None:
        self.all: list[Candidate] = []  # in the order of the output
        self._where = wanted.where
        self._expects_progress = expects_progress
        self._latest: dict[str, Candidate] = {}  # by place
        self._count = 0
        self._lines_above: deque[str] = deque(maxlen=MAX_LINES_ABOVE)
        self._has_seen_where = False
        # For each counter, how often it has started again, and where it stands.
        self._counters: dict[str, tuple[int, float]] = {}

    def count(self, counters: dict[str, float]) -> None:
        """Follow the counters of the next line or object."""
        for word in counters.keys() & COUNTERS:
            restarts, before = self._counters.get(word, (0, counters[word]))
            self._counters[word] = (restarts + (counters[word] < before), counters[word])

    def add(self, text: str, found: list[Candidate]) -> None:
        """Record a line or an object of the output, with the candidates in it."""
        if self._where and self._where in text:
            self._has_seen_where = True
        for candidate in found:
            if not self._where or self._has_seen_where:
                self._add(candidate)
        if any(candidate.rank > LONGER for candidate in found):
            self._lines_above.clear()
            self._has_seen_where = False
        else:
            self._lines_above.append(text[:200])

    def _add(self, candidate: Candidate) -> None:
        self._count += 1
        candidate.order = self._count
        candidate.lines_above = list(self._lines_above)
        candidate.counters = dict(self._counters)

        previous = self._latest.get(candidate.place)
        if previous and (not previous.has_digits or self._continues(previous, candidate)):
            self.all.remove(previous)
            has_changed = previous.has_digits and not agree(previous.value, candidate.value)
            candidate.changes = previous.changes + has_changed
        self.all.append(candidate)
        self._latest[candidate.place] = candidate
        if len(self.all) > MAX_CANDIDATES:
            self._forget_one()

    def _continues(self, previous: Candidate, candidate: Candidate) -> bool:
        """Tell whether a candidate is a later value of the same quantity."""
        if previous.wording != candidate.wording:
            return False
        has_advanced = False
        for word, (restarts, position) in candidate.counters.items():
            restarts_before, before = previous.counters.get(word, (0, -1))
            if word in INSTANCES:
                if position != before:
                    return False
            elif restarts == restarts_before and position > before >= 0:
                has_advanced = True
        if has_advanced or self._expects_progress:
            return True
        # With no counter, only a plain repetition is progress.
        is_same_section = _forms(candidate.lines_above) <= _forms(previous.lines_above)
        return is_same_section and previous.signature == candidate.signature

    def _forget_one(self) -> None:
        """Drop the oldest candidate that a later one in its place stands for, or else the least."""
        older = [each for each in self.all if self._latest[each.place] is not each]
        if len(older) > MAX_CANDIDATES // 2:
            places = [each.place for each in older]
            fullest = max(dict.fromkeys(places), key=places.count)
            self.all.remove(older[places.index(fullest)])
            return
        place = min(self._latest.values(), key=lambda each: (each.rank, each.order)).place
        del self._latest[place]
        self.all = [each for each in self.all if each.place != place]


def _forms(lines: list[str]) -> set[str]:
    """Return the lines less their measurements and times. Progress bars are left out."""
    forms = set()
    for line in lines:
        if "%|" not in line and any(map(str.isalpha, line)):
            forms.add(re.sub(rf"{TIME_OF_DAY}[\d:,.]*|{DECIMAL}", "#", line))
    return forms
