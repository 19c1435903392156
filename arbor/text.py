"""Text from users, models and evaluators, made safe and short enough to show."""

import difflib
import re
from collections.abc import Callable, Iterable
from typing import Any

REDACTED = "[redacted]"
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """The text without anything that a terminal would act on."""
    return _CONTROLS.sub("", _ESCAPES.sub("", text))


def each_text(data: Any, change: Callable[[str], str]) -> Any:
    """Plain data with every text in it changed, names too."""
    if isinstance(data, dict):
        return {change(name): each_text(value, change) for name, value in data.items()}
    if isinstance(data, list | tuple):
        return [each_text(value, change) for value in data]
    return change(data) if isinstance(data, str) else data


def one_line(text: str, width: int = 100) -> str:
    line = " ".join(plain(text).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def clip(text: str, limit: int) -> str:
    """At most about `limit` characters: the start and the end, which is where errors stand."""
    if len(text) <= limit:
        return text
    head = limit // 3
    return (
        f"{text[:head]}\n[... {len(text) - limit} characters left out ...]\n{text[head - limit :]}"
    )


def cell(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    text = plain(text).strip()
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def did_you_mean(name: str, names: Iterable[str]) -> str:
    """A suggestion, or else the list to choose from."""
    names = list(names)
    if close := difflib.get_close_matches(name.lower(), names, n=1):
        return f"Did you mean {close[0]}?"
    return f"Choose from: {', '.join(names)}." if names else "There is none to choose from."


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "m"), (0 if hours else rest, "s")]
    return " ".join(f"{value}{unit}" for value, unit in parts if value) or "0s"


def number(value: float | None) -> str:
    """A score with enough digits that close scores still differ."""
    if value is None:
        return "-"
    return f"{value:.6g}" if abs(value) < 1000 else f"{value:.10g}"
