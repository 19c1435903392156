"""Reads what an executor asks to search, such as `train.py:rate=log(1e-4, 1)`."""

import math
import re
from dataclasses import dataclass

from arbor.agents.executors.params_file import is_same_value, yaml_literal
from arbor.config import Scalar
from arbor.errors import UsageError
from arbor.text import one_line

NUMBER = r"[-+]?(?:\d+(?:_\d+)*(?:\.(?!\.)\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
QUOTED = r""""[^"\\\r\n]*"|'[^'\\\r\n]*'"""
CONSTANTS: dict[str, Scalar] = {
    "True": True,
    "true": True,
    "False": False,
    "false": False,
    "None": None,
    "null": None,
}

_MOST_RANGES = 12
_LONGEST_RANGE = 500  # characters
_LARGEST_BOUND = 1e15  # up to here, a float holds every whole number
_DIGITS = 3  # a drawn number has so many, or more if its range is narrow
_RANGE = re.compile(
    r"(?P<file>[^:]+):(?:(?P<line>\d+):)?(?P<name>.+?)="
    r"\s*(?P<kind>float|log|int|logint|choice)\((?P<arguments>.*)\)"
)
_CHOICE = rf"{QUOTED}|[\w.:/+-]+"
_CHOICES = re.compile(rf"\s*(?:{_CHOICE})\s*(?:,\s*(?:{_CHOICE})\s*)+")
_BOUNDS = re.compile(rf"\s*({NUMBER})\s*,\s*({NUMBER})\s*")


@dataclass(frozen=True)
class Range:
    """One setting, and the values that it may take. A value is the text that spells it."""

    file: str
    line: int | None
    name: str
    low: float = 0
    high: float = 0
    is_log: bool = False
    is_whole: bool = False
    choices: tuple[str, ...] = ()

    @property
    def place(self) -> str:
        if self.line is None:
            return f"{self.file}:{self.name}"
        return f"{self.file}:{self.line}:{self.name}"

    def value_at(self, position: float) -> str:
        """Return the choice with this index, or this number without needless digits."""
        if self.choices:
            return self.choices[int(position)]
        if self.is_whole:
            return str(round(position))
        scale = self.high - self.low
        if self.is_log:
            scale = min(scale, position)
        rounded = round(position, _DIGITS - 1 - math.floor(math.log10(scale)))
        return yaml_literal(float(min(max(rounded, self.low), self.high)))

    def position_of(self, value: str) -> float | None:
        """Return a choice's index or a number's value, or None if it lies outside the range."""
        if self.choices:
            indexes = [i for i, choice in enumerate(self.choices) if is_same(choice, value)]
            return indexes[0] if indexes else None
        number = meaning(value)
        if isinstance(number, bool) or not isinstance(number, int | float):
            return None
        if not self.low <= number <= self.high or (self.is_whole and number % 1):
            return None
        return int(number) if self.is_whole else number

    def other_than(self, value: str) -> str:
        """Return some value of the range that is not this one."""
        values = self.choices or (self.value_at(self.low), self.value_at(self.high))
        return next(other for other in values if not is_same(other, value))

    def is_at_an_end(self, value: str) -> bool:
        """Return whether a number lies in the range's first or last twentieth."""
        position = self.position_of(value)
        if self.choices or position is None:
            return False
        if self.is_log:
            share = math.log(position / self.low) / math.log(self.high / self.low)
        else:
            share = (position - self.low) / (self.high - self.low)
        return min(share, 1 - share) < 1 / 20


def meaning(value: str) -> Scalar:
    """Return what a value stands for, however it is spelled."""
    if value in CONSTANTS:
        return CONSTANTS[value]
    if re.fullmatch(QUOTED, value):
        return value[1:-1]
    if re.fullmatch(r"[-+]?[\d_]*\d", value) and re.fullmatch(NUMBER, value):
        return int(value)
    if re.fullmatch(NUMBER, value):
        return float(value)
    return value


def is_same(one: str, other: str) -> bool:
    return is_same_value(meaning(one), meaning(other))


def parse_ranges(texts: list[str]) -> list[Range]:
    """Return the ranges. Raise `UsageError` for one that can't be read."""
    if not 1 <= len(texts) <= _MOST_RANGES:
        raise UsageError(f"Give 1 to {_MOST_RANGES} parameters.")
    return [_parse_range(text.strip()) for text in texts]


def _parse_range(text: str) -> Range:
    if len(text) > _LONGEST_RANGE:
        raise UsageError(f"{one_line(text)} is over {_LONGEST_RANGE} characters long.")
    match = _RANGE.fullmatch(text)
    if not match or not match["name"].strip():
        raise UsageError(
            f"Can't read {one_line(text)!r}. Write FILE:NAME=RANGE, as in "
            "train.py:rate=log(1e-4,1). A range is float(a,b), log(a,b), int(a,b), logint(a,b) "
            "or choice(x,y,...)."
        )
    file = match["file"].strip()
    line = int(match["line"]) if match["line"] else None
    name = match["name"].strip()
    kind = match["kind"]
    if kind == "choice":
        return Range(file, line, name, choices=_parse_choices(name, match["arguments"]))

    low, high = _parse_bounds(name, match["arguments"])
    is_log = kind.startswith("log")
    is_whole = kind.endswith("int")
    if is_log and low <= 0:
        raise UsageError(f"The range of {name} is on a log scale, so it must start above 0.")
    if is_whole and (low % 1 or high % 1):
        raise UsageError(f"The range of {name} needs whole numbers. For others, use float or log.")
    return Range(file, line, name, low, high, is_log, is_whole)


def _parse_bounds(name: str, arguments: str) -> tuple[float, float]:
    match = _BOUNDS.fullmatch(arguments)
    if not match or not float(match[1]) < float(match[2]):
        raise UsageError(f"The range of {name} needs two numbers, with the lower one first.")
    low = float(match[1])
    high = float(match[2])
    if max(-low, high) > _LARGEST_BOUND:
        raise UsageError(f"The range of {name} must lie within ±{_LARGEST_BOUND:g}.")
    return low, high


def _parse_choices(name: str, arguments: str) -> tuple[str, ...]:
    choices: list[str] = []
    if _CHOICES.fullmatch(arguments):
        for choice in re.findall(_CHOICE, arguments):
            if not any(is_same(choice, earlier) for earlier in choices):
                choices.append(choice)
    if len(choices) < 2:
        raise UsageError(
            f"{name} needs two or more choices, each a number, a word or a quoted text."
        )
    return tuple(choices)
