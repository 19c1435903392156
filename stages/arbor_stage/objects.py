"""Reads JSON objects and Python dicts, and finds the candidates for the score in them."""

from __future__ import annotations

import re
from typing import Any

from .candidates import DECLARED, LONGER, MENTIONED, OBJECT, Candidate, Wanted
from .numbers import as_number, unwrap_numbers
from .words import PROGRESS, TIME_OF_DAY, TRAINING, plain_words, split_words, words_of_name

MAX_DEPTH = 16  # levels of nesting that are searched for numbers
MAX_LIST_ENTRIES = 50
MAX_LONGER_NAMES = 20
MAX_LITERAL_CHARS = 1 << 20
DETAILS = ("per_example", "groups", "feedback", "unit")  # beside a score, and no metrics
SPLIT_KEYS = ("split", "phase", "mode")


def candidates_in(fields: dict[str, Any], text: str, lead: str, wanted: Wanted) -> list[Candidate]:
    """Return the flattened object's fields that are named like the metric, its very name last.

    `text` is the object as it was printed, and `lead` is what stood before it on its line.
    """
    names = [name for name in fields if wanted.is_in(name) or name == wanted.metric]
    if not names:
        return []
    exact = [name for name in names if name.lower() == wanted.metric.lower()]
    if wanted.metric in exact:
        exact = [wanted.metric]
    longer = [name for name in names if name not in exact and as_number(fields[name]) is not None]

    splits = split_words(" ".join([lead, *(str(fields.get(key, "")) for key in SPLIT_KEYS)]))
    labels = _labels(fields, names)
    counters = counters_in(fields, wanted)
    candidates = []
    for name in [*longer[:MAX_LONGER_NAMES], *exact[:1]]:
        if name not in exact:
            rank = LONGER
        elif name != wanted.metric or splits & TRAINING or counters.keys() & PROGRESS:
            rank = MENTIONED
        else:
            rank = DECLARED
        candidate = Candidate(name, fields[name], rank, _shown(lead + text, name, fields[name]))
        candidate.place = _place(name, rank, splits, bool(counters.keys() & PROGRESS))
        candidate.words = splits | words_of_name(name)
        candidate.wording = " ".join(plain_words(" ".join(map(str, labels.values()))))
        candidate.signature = repr(labels)
        candidate.labels = _printed_labels(text, labels) + sorted(splits) + [f'"{name}"']
        candidate.is_counted = bool(counters.keys() & PROGRESS)
        candidate.fields = fields
        if isinstance(fields.get("unit"), str):
            candidate.unit = fields["unit"]
        candidates.append(candidate)
    return candidates


def counters_in(fields: dict[str, Any], wanted: Wanted) -> dict[str, float]:
    """Return the object's own numbers by their names' last words, as "step" for global_step."""
    counters = {}
    for name, value in fields.items():
        if "." not in name and name != wanted.metric and type(value) in (int, float):
            counters[name.lower().rpartition("_")[2]] = value
    return counters


def _labels(fields: dict[str, Any], scores: list[str]) -> dict[str, str | int]:
    """Return the texts and whole numbers that may tell what an object is about."""
    labels = {}
    for name, value in fields.items():
        if "." in name or name in scores or name in DETAILS or type(value) not in (str, int):
            continue
        if not isinstance(value, str) or not re.search(TIME_OF_DAY, value):
            labels[name] = value
    return labels


def _printed_labels(text: str, labels: dict[str, str | int]) -> list[str]:
    """Return each label as the object prints it, such as `"task": "sums"`."""
    printed = []
    for name, value in list(labels.items())[:4]:
        start = text.find(name + '":') if '"' in text[:10] else text.find(name + "':")
        end = text.find(str(value), start + len(name))
        if start > 0 and end > 0:
            printed.append(text[start - 1 : end + len(str(value)) + isinstance(value, str)])
    return printed


def _place(name: str, rank: int, splits: set[str], is_counted: bool) -> str:
    parts = [OBJECT, *sorted(splits)]
    if is_counted:
        parts.append("with a counter")
    if rank == LONGER:
        parts.append(name)
    return " ".join(parts)


def _shown(text: str, name: str, value: object) -> str:
    """Return a short object as it was printed, and a long one by the field alone."""
    if len(text) <= 120:
        return " ".join(text.split())
    return f'{{... "{name}": {str(value)[:60]} ...}}'


def flatten(report: Any, metric: str, prefix: str = "", depth: int = 1) -> dict[str, Any]:
    """Return a nested report's values by dotted name, the outer ones first."""
    if isinstance(report, list):
        report = list_entries(report, metric, prefix)
    flat = {f"{prefix}{name}": value for name, value in report.items()}
    if depth >= MAX_DEPTH:
        return flat
    for name, value in report.items():
        if isinstance(value, (dict, list)) and name not in DETAILS:
            nested = flatten(value, metric, f"{prefix}{name}.", depth + 1)
            for nested_name, nested_value in nested.items():
                flat.setdefault(nested_name, nested_value)
    return flat


def list_entries(values: list[Any], metric: str, prefix: str) -> dict[int, Any]:
    """Return, by index, a list's first objects and the entry that the metric's name points to."""
    entries = {}
    for index, value in enumerate(values):
        is_early_object = isinstance(value, dict) and index < MAX_LIST_ENTRIES
        if is_early_object or f"{metric}.".startswith(f"{prefix}{index}."):
            entries[index] = value
    return entries


def parse_python_literal(text: str) -> Any:
    """Parse a dict or a list as Python prints it. Return None if that fails."""
    import ast  # rarely needed, and every step would pay for it

    last_bracket = max(text.rfind("}"), text.rfind("]"))
    text = unwrap_numbers(text[: last_bracket + 1])
    # Python prints nan and inf, but has no literal for them.
    text = re.sub(r"(?<=[ \[-])(nan|inf)\b", "1e999", text)
    if len(text) >= MAX_LITERAL_CHARS:
        return None
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def end_of_broken_json(text: str, start: int, error_position: int) -> int:
    """Return where broken JSON ends, so that no part of it passes for a report.

    That is the end of its line or, if brackets are open there, of its indented block.
    """
    starts_line = error_position > start and text[error_position - 1] == "\n"
    if error_position == len(text) or starts_line:
        return error_position
    end = text.find("\n", error_position)
    opened = text.count("{", start, end) + text.count("[", start, end)
    closed = text.count("}", start, end) + text.count("]", start, end)
    if opened > closed:
        while end >= 0 and not text[end + 1 : end + 2].strip():
            end = text.find("\n", end + 1)
    return len(text) if end < 0 else end
