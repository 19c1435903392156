"""Reads what an evaluation reports beside its score: its examples, their groups, and feedback."""

from __future__ import annotations

from typing import Any

from .failure import Failure, quote
from .numbers import as_number

MAX_FEEDBACK_ENTRIES = 5000
MAX_FEEDBACK_CHARS = 500


def read_examples(fields: dict[str, Any]) -> dict[str, float]:
    """Return each example's score."""
    per_example = fields.get("per_example")
    if per_example is None:
        return {}
    if not isinstance(per_example, dict):
        raise Failure('per_example is not a map. Give each id its score, as in {"q1": 1, "q2": 0}.')
    scores = {}
    for name, value in per_example.items():
        number = as_number(value)
        if number is None:
            raise Failure(
                f"per_example has no score for {quote(name)}. Give a finite number for each id."
            )
        scores[str(name)] = float(number)
    return scores


def read_groups(fields: dict[str, Any], examples: dict[str, float]) -> dict[str, str]:
    """Return the group of each example that the report puts in one."""
    groups = fields.get("groups")
    if groups is None or not examples:
        return {}
    if not isinstance(groups, dict):
        raise Failure('groups is not a map. Give each id its group, as in {"q1": "page 7"}.')
    names = {}
    for example, group in groups.items():
        if str(example) not in examples:
            raise Failure(f"groups names {quote(example)}, which is no id in per_example.")
        if isinstance(group, float) and group.is_integer():
            group = int(group)
        if type(group) not in (str, int):
            raise Failure(f"groups has no group for {quote(example)}. Give text or a whole number.")
        names[str(example)] = str(group)
    return names


def read_feedback(fields: dict[str, Any]) -> dict[str, str]:
    """Return the evaluator's words on each example, or on the whole under "all"."""
    texts = fields.get("feedback")
    if not isinstance(texts, dict):
        texts = {"all": texts}
    feedback = {}
    for name, text in list(texts.items())[:MAX_FEEDBACK_ENTRIES]:
        if text and isinstance(text, str):
            feedback[str(name)] = text[:MAX_FEEDBACK_CHARS]
    return feedback
