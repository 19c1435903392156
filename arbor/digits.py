"""Writes scores and gains with the digits that matter."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

_FEWEST_DIGITS = 4
_MOST_DIGITS = 15
_FEWEST_DIGITS_OF_A_GAIN = 2
_FLOAT_ERROR = 1e-12  # relative; scores that lie closer differ only in how they were summed
_SMALLEST_WITHOUT_EXPONENT = 1e-4
_SMALLEST_PLAIN_GAIN = 1e-9
_LARGEST_WITHOUT_EXPONENT = 1e12


@dataclass(frozen=True)
class ScoreFormat:
    """How to write some scores that are shown together, and the gains between them."""

    digits: int = _FEWEST_DIGITS  # significant ones
    magnitude: int | None = None  # the power of ten of a typical score, if there is one

    @classmethod
    def of(cls, scores: Iterable[float | None]) -> "ScoreFormat":
        """Return the shortest format in which no two of these scores look alike."""
        values = _distinct(scores)
        sizes = sorted(abs(value) for value in values if value)
        if not sizes:
            return cls()
        digits = _FEWEST_DIGITS
        if len(values) > 1:
            # Two digits of their range must show, or rounding would distort the differences.
            digits = max(digits, _magnitude(sizes[-1]) - _magnitude(values[-1] - values[0]) + 2)
        while digits < _MOST_DIGITS and _any_look_alike(values, digits):
            digits += 1
        return cls(min(digits, _MOST_DIGITS), _magnitude(sizes[len(sizes) // 2]))

    def score(self, value: float | None) -> str:
        """Write a score, or "-" for None."""
        return "-" if value is None else _write(value, self.digits)

    def amount(self, value: float) -> str:
        """Write a difference of scores, to the scores' last decimal. Only zero is written as 0."""
        if not value or not math.isfinite(value) or self.magnitude is None:
            return _write(value, self.digits)
        digits = self.digits - (self.magnitude - _magnitude(value))
        digits = min(max(digits, _FEWEST_DIGITS_OF_A_GAIN), self.digits)
        # Beside scores that have no exponent, a difference has none either, unless it is minute.
        has_plain_scores = self.magnitude >= _magnitude(_SMALLEST_WITHOUT_EXPONENT)
        if has_plain_scores and _SMALLEST_PLAIN_GAIN <= abs(value) < _LARGEST_WITHOUT_EXPONENT:
            return _without_exponent(value, digits)
        return _write(value, digits)

    def gain(self, value: float | None) -> str:
        """Write a gain with its sign: "+0.012", "-3", "0", or "-" for None."""
        if value is None:
            return "-"
        return f"+{self.amount(value)}" if value > 0 else self.amount(value)


def rough(value: float, digits: int = 2) -> str:
    """Write an estimate to a few significant digits, as 130 and not as 1.3e+02."""
    return f"{_rounded(value, digits):.12g}"


def rough_gain(value: float) -> str:
    """Write an estimated gain with its sign."""
    return f"{_rounded(value, 3):+.12g}"


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def _distinct(scores: Iterable[float | None]) -> list[float]:
    values: list[float] = []
    for value in sorted({score for score in scores if score is not None and math.isfinite(score)}):
        if not values or not math.isclose(values[-1], value, rel_tol=_FLOAT_ERROR):
            values.append(value)
    return values


def _magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value))) if math.isfinite(value) else 0


def _any_look_alike(values: list[float], digits: int) -> bool:
    written = (float(_write(value, digits)) for value in values)
    return any(lower == higher for lower, higher in pairwise(written))


def _write(value: float, digits: int) -> str:
    """Round a value to its significant digits, but keep all those before the point."""
    if not value:
        return "0"
    if not _SMALLEST_WITHOUT_EXPONENT <= abs(value) < _LARGEST_WITHOUT_EXPONENT:
        return f"{value:.{digits}g}"
    return _without_exponent(value, digits)


def _without_exponent(value: float, digits: int) -> str:
    decimals = max(0, digits - 1 - _magnitude(value))
    text = f"{value:.{decimals}f}"
    # A rounded value keeps its last zeros, which are digits like any other.
    if decimals and math.isclose(float(text), value, rel_tol=_FLOAT_ERROR):
        return text.rstrip("0").rstrip(".")
    return text
