"""Values as people type them: 8h, 2M, 5% and $20."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

_NUMBER = r"\d+\.?\d*|\.\d+"
_SECONDS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
}
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,_ ]\d{3})+(\.\d+)?")


def _seconds(value: Any) -> Any:
    if not isinstance(value, str) or not re.search(
        r"\d\s*[A-DF-Za-df-z]", text := value.strip().lower()
    ):
        return value
    parts = re.findall(rf"({_NUMBER})\s*([a-z]+)", text)
    if re.sub(rf"({_NUMBER})\s*[a-z]+|\s", "", text) or any(
        unit not in _SECONDS for _, unit in parts
    ):
        raise ValueError("should be seconds, or a time such as 30m, 8h or 1h30m")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in parts)


def _plain(text: str) -> str:
    return re.sub("[,_ ]", "", text) if _THOUSANDS.fullmatch(text) else text


def _count(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if found := re.fullmatch(rf"({_NUMBER})\s*([kmb])", value.strip().lower()):
        return round(float(found[1]) * 1000 ** ("kmb".index(found[2]) + 1))
    return _plain(value.strip())


def _dollars(value: Any) -> Any:
    return (
        _plain(re.sub(r"(?i)^(us)?\$|(\$|usd)$", "", value.strip()).strip())
        if isinstance(value, str)
        else value
    )


def _percent(value: Any) -> Any:
    return value.strip().removesuffix("%").strip() if isinstance(value, str) else value


def _share(value: Any) -> Any:
    found = isinstance(value, str) and re.fullmatch(rf"\s*({_NUMBER})\s*%\s*", value)
    return float(found[1]) / 100 if found else value


Duration = Annotated[float, BeforeValidator(_seconds)]
Seconds = Annotated[Duration, Field(gt=0)]
Count = Annotated[int, BeforeValidator(_count)]
Dollars = Annotated[float, BeforeValidator(_dollars)]
Percent = Annotated[float, BeforeValidator(_percent)]  # 5 and 5% are the same
Share = Annotated[float, BeforeValidator(_share)]  # 0.05 and 5% are the same
