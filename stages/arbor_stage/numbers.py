"""Reads numbers as programs print them."""

from __future__ import annotations

import math
import re

NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
# Such as np.float64(0.8) or tensor(0.8, device='cuda:0').
WRAPPED_NUMBER = r"\b(?:\w+\.)*(?:float\d*|u?int\d*|tensor|[Aa]rray)\(([^(),]+)(?:,[^()]*)?\)"
BOOLEANS = {"true": True, "false": False}
LARGEST_FLOAT = 1e308


def unwrap_numbers(text: str) -> str:
    """Replace each number that NumPy or PyTorch printed with its type by the number alone."""
    if "(" not in text:
        return text
    return re.sub(WRAPPED_NUMBER, r"\1", text)


def as_number(value: object) -> float | bool | None:
    """Return a finite number or a boolean, if the value is one and has no other meaning."""
    if isinstance(value, str):
        text = unwrap_numbers(value.strip())
        if not re.fullmatch(NUMBER, text):
            return BOOLEANS.get(text.lower())
        value = float(text)
    if isinstance(value, bool):
        return value
    if isinstance(value, int) and abs(value) < LARGEST_FLOAT:
        return float(value)
    if isinstance(value, float) and math.isfinite(value):
        return value
    return None


def agree(first: object, second: object) -> bool:
    """Tell whether two values are one number, perhaps rounded to two decimals or more."""
    a = as_number(first)
    b = as_number(second)
    if a is None or b is None:
        return str(first).strip() == str(second).strip()
    if a == b:
        return True
    if not a or not b:
        return False
    return any(round(a, places) == b or round(b, places) == a for places in range(2, 13))


def is_part_of_number(match: re.Match[str]) -> bool:
    """Tell whether the first group starts or stops inside a number such as 0,83, -5 or 1e-3."""
    group = match[1]
    pattern = match.re.pattern
    before = match.string[: match.start(1)]
    after = match.string[match.end(1) :]

    # The number goes on with more digits, an exponent or a separator.
    continuation = r"(?<=[0-9])(?:\.?[0-9]|[eE][-+]?[0-9]|[dD][-+][0-9]|['_:][0-9])"
    if re.compile(continuation).match(match.string, match.end(1)):
        return True

    # A comma or a space after it is part of it, unless the pattern accounts for what follows.
    if match.end() == match.end(1):
        if "." not in group and re.match(r",[0-9]", after):
            return True
        if group.isdigit() and re.match(r"\s[0-9]{3}\b", after):
            return True

    # So is a comma, digit, exponent, point or sign before it, unless the pattern spells that out.
    if ",(" not in pattern and re.search(r"[0-9],$", before):
        return True
    if "-(" in pattern or not group[:1].isdigit():
        return False
    beginning = r"(?:[0-9]|[0-9][eE][-+]?|(?<![A-Za-z.])\.|(?<![\w-])-)$"
    return bool(re.search(beginning, before[-4:]))
