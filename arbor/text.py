"""Makes text from users, models and evaluators safe and short enough to show."""

import difflib
import re
import time
from collections.abc import Callable, Iterable
from typing import Any

REDACTED = "[redacted]"

_ESCAPE_SEQUENCES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))")
# Control characters but tab and newline, marks that reorder text, and lone surrogates.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Return the text without anything that a terminal would act on."""
    return _CONTROLS.sub("", _ESCAPE_SEQUENCES.sub("", text))


def each_text(data: Any, change: Callable[[str], str]) -> Any:
    """Return JSON-like data with `change` applied to every string in it, keys included."""
    if isinstance(data, dict):
        return {change(name): each_text(value, change) for name, value in data.items()}
    if isinstance(data, list | tuple):
        return [each_text(value, change) for value in data]
    return change(data) if isinstance(data, str) else data


def one_line(text: str, width: int = 100) -> str:
    """Return the text as one plain line, cut to `width` characters."""
    line = " ".join(plain(text).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def start_and_end(text: str, width: int) -> str:
    """Return a failure as one line. A long one loses its middle, since the cause comes last."""
    line = one_line(text, len(text) + 1)
    if len(line) <= width:
        return line
    start = width // 3
    return f"{line[:start]} … {line[start + 3 - width :]}"


def clip(text: str, limit: int) -> str:
    """Cut a text to about `limit` characters, keeping its start and its end, where errors stand."""
    if len(text) <= limit:
        return text
    head_length = limit // 3
    tail_length = limit - head_length
    note = f"[... {len(text) - limit} characters left out ...]"
    return f"{text[:head_length]}\n{note}\n{text[-tail_length:]}"


def cell(text: str) -> str:
    """Return the text for a spreadsheet's cell, quoted if it would be run as a formula."""
    text = plain(text).strip()
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def did_you_mean(name: str, names: Iterable[str]) -> str:
    """Suggest the closest of the names, or else list them all."""
    names = list(names)
    if not names:
        return "There is none to choose from."
    similar = difflib.get_close_matches(name.lower(), names, n=1)
    if similar:
        return f"Did you mean {similar[0]}?"
    return f"Choose from: {', '.join(names)}."


def duration(seconds: float) -> str:
    """Format a duration such as `2m 5s`. From an hour on, the seconds are left out."""
    total_minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(total_minutes, 60)
    parts = []
    if hours:
        parts.append(f"{hours}h")
    if minutes:
        parts.append(f"{minutes}m")
    if whole_seconds and not hours:
        parts.append(f"{whole_seconds}s")
    return " ".join(parts) or "0s"


def local_time(moment: float) -> str:
    """Write a Unix time as this machine's day and time."""
    return time.strftime("%a %d %b %H:%M %Z", time.localtime(moment))


def number(value: float | None) -> str:
    """Format a score with enough digits that close scores still differ."""
    if value is None:
        return "-"
    return f"{value:.6g}" if abs(value) < 1000 else f"{value:.10g}"
