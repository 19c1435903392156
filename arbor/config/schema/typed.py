"""Parses values as people type them: 8h, 2M, 5% and $20.

Each parser returns what it doesn't recognize unchanged, for pydantic to accept or refuse.
"""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError, WrapValidator

_NUMBER = r"\d+\.?\d*|\.\d+"
_NUMBER_WITH_UNIT = rf"({_NUMBER})\s*([a-z]+)"
# An `e` after a digit is an exponent, as in 1e3.
_START_OF_UNIT = r"\d\s*[a-df-z]"
_GROUPED_THOUSANDS = r"[1-9]\d{0,2}([,_ ]\d{3})+(\.\d+)?"
_SECONDS_PER_UNIT = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
}
_MULTIPLIERS = {"k": 1_000, "m": 1_000_000, "b": 1_000_000_000}


def _parse_seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if not re.search(_START_OF_UNIT, text):
        return value
    parts = re.findall(_NUMBER_WITH_UNIT, text)
    leftover = re.sub(_NUMBER_WITH_UNIT, "", text).strip()
    if leftover or any(unit not in _SECONDS_PER_UNIT for _, unit in parts):
        raise ValueError("should be seconds, or a time such as 30m, 8h or 1h30m")
    return sum(float(amount) * _SECONDS_PER_UNIT[unit] for amount, unit in parts)


def _remove_separators(text: str) -> str:
    if re.fullmatch(_GROUPED_THOUSANDS, text):
        return re.sub("[,_ ]", "", text)
    return text


def _parse_count(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.strip()
    match = re.fullmatch(rf"({_NUMBER})\s*([kmb])", text.lower())
    if not match:
        return _remove_separators(text)
    amount, suffix = match.groups()
    return round(float(amount) * _MULTIPLIERS[suffix])


def _parse_dollars(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    amount = re.sub(r"(?i)^(us)?\$|(\$|usd)$", "", value.strip())
    return _remove_separators(amount.strip())


def _check_dollar_limit(value: Any, validate: Callable[[Any], Any]) -> Any:
    try:
        return validate(value)
    except ValidationError:
        raise ValueError("should be more than 0 dollars, such as 20, or unlimited") from None


def _parse_percent(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return value.strip().removesuffix("%").strip()


def _parse_share(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(rf"\s*({_NUMBER})\s*%\s*", value)
    return float(match[1]) / 100 if match else value


Duration = Annotated[float, BeforeValidator(_parse_seconds)]
Seconds = Annotated[Duration, Field(gt=0)]
Count = Annotated[int, BeforeValidator(_parse_count)]
Dollars = Annotated[float, BeforeValidator(_parse_dollars)]
DollarLimit = Annotated[
    Annotated[Dollars, Field(gt=0)] | Literal["unlimited"], WrapValidator(_check_dollar_limit)
]
Percent = Annotated[float, BeforeValidator(_parse_percent)]  # 5 and 5% are the same
Share = Annotated[float, BeforeValidator(_parse_share)]  # 0.05 and 5% are the same
