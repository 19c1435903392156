"""Finds the unit of a printed number, and converts between units."""

from __future__ import annotations

import re

TIME_UNITS = {
    **dict.fromkeys(["ns", "nsec"], 1e-9),
    **dict.fromkeys(["us", "µs", "μs", "usec", "microseconds"], 1e-6),
    **dict.fromkeys(["ms", "msec", "milliseconds"], 1e-3),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["min", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hour", "hours"], 3600),
    "days": 86400,
}
DECIMAL_SIZE_UNITS = {"B": 1, "kB": 1e3, "KB": 1e3, "MB": 1e6, "GB": 1e9}
SIZE_UNITS = {**DECIMAL_SIZE_UNITS, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
COUNT_UNITS = {"": 1, "%": 0.01, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
UNIT_FAMILIES = (TIME_UNITS, SIZE_UNITS, COUNT_UNITS)

AFTER_NUMBER = (
    r"(?: ?(?:±|\+/?-) ?[0-9.]+)?"  # a spread, as in "1.2 ± 0.1 s"
    r" *[(\[]?(?P<word>[A-Za-zµμ%][A-Za-z/]*)"
    r"(?P<digit>[0-9]?)"  # as in "1m30s"
    r"(?P<second_part> [0-9.]+ ?[a-z]+\b)?"  # as in "1 min 50 s"
)
PREFIXED_UNIT = r"[kKMGT](?:[A-Z]+|ops|bps|Hz|flops)\w*"  # in no family, such as GFLOPS
# As in "Name (time in us)", "latency [ms]" or "All sizes in MB".
IN_HEADING = r"(?:\s[(\[]|\bin )([A-Za-zµμ/]+)(?=[)\]:,.]|\s\s|$)"
# The last word of a metric's name that makes it a time.
TIME_WORDS = {"time", "runtime", "latency", "duration", "elapsed", "seconds", "ms", "us", "ns"}


def unit_after(line: str, position: int) -> str:
    """Return the unit that follows a number, or "" if nothing or only some word follows it."""
    match = re.compile(AFTER_NUMBER).match(line, position)
    if not match or not (match["digit"] or is_unit(match["word"])):
        return ""
    unit = match["word"] + match["digit"]
    second_part = match["second_part"] or ""
    # A time with the same unit or a larger one is another time, as in "[8.1 ms 8.2 ms]".
    second_scale = TIME_UNITS.get(second_part.lstrip(" 0123456789."))
    if second_scale and second_scale < TIME_UNITS.get(match["word"], 0):
        return unit + second_part
    return unit


def is_unit(word: str) -> bool:
    if "/" in word or re.fullmatch(PREFIXED_UNIT, word):
        return True
    return any(word in family for family in UNIT_FAMILIES)


def units_in_heading(line: str) -> str:
    """Return the units that a table's heading names for the numbers below it."""
    if re.search(r"[0-9]\.[0-9]", line):
        return ""
    return " ".join(word for word in re.findall(IN_HEADING, line) if is_unit(word))


def is_duration(unit: str | None) -> bool:
    """Tell whether the unit is one of time, such as ms or ns/op."""
    return (unit or "").partition("/")[0] in TIME_UNITS


def is_rate(unit: str | None) -> bool:
    """Tell whether the unit is an amount in a time, such as MB/s."""
    return (unit or "").partition("/")[2] in TIME_UNITS


def is_named_like_time(name: str) -> bool:
    return re.split(r"[\W_]+", name.lower().rstrip(")]"))[-1] in TIME_WORDS


def convert(number: float, from_unit: str, to_unit: str) -> float | None:
    """Return the number in another unit, such as MB/s for GB/s, or None if it has no such value."""
    if from_unit == to_unit:
        return number
    from_numerator, _, from_denominator = from_unit.partition("/")
    to_numerator, _, to_denominator = to_unit.partition("/")
    numerators = _ratio(from_numerator, to_numerator)
    denominators = _ratio(from_denominator, to_denominator)
    if numerators is None or denominators is None:
        return None
    # Fifteen digits leave out the rounding error of the product.
    return float(f"{number * numerators / denominators:.15g}")


def _ratio(from_unit: str, to_unit: str) -> float | None:
    if from_unit == to_unit:
        return 1
    for family in UNIT_FAMILIES:
        if from_unit in family and to_unit in family:
            return family[from_unit] / family[to_unit]
    return None
