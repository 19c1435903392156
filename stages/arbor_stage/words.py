"""The words around a number that tell what it is about.

They are evidence for a refusal, and for what counts as progress. None makes another name the score.
"""

from __future__ import annotations

import re

TRAINING = {"train", "training"}
HELD_OUT = {"test", "val", "valid", "validation", "eval", "evaluation", "dev", "heldout", "holdout"}
SUMMARY = {"final", "mean", "average", "avg", "overall"}
# A number after one of these counts the progress of one quantity.
PROGRESS = {"epoch", "step", "iter", "iteration", "update", "round", "generation"}
# A number after one of these tells one of several quantities.
INSTANCES = {"fold", "seed", "class", "run", "trial", "task", "episode", "rank"}

TIME_OF_DAY = r"\d\d:\d\d"
DECIMAL = r"[0-9]*\.[0-9]+(?:[eE][-+]?[0-9]+)?"
PUNCTUATION = " \t[](){}<>:;,.|=*#'\"-"
COUNTER = r"(?<![a-z/])([a-z]{3,10})[ :=#\[]{1,3}([0-9]+(?:\.[0-9]+)?)"
# Within an epoch, as in "batch 7" or "[700/60000]".
INNER_COUNTER = r"(?:batch\W{1,3}|[\[(] *)([0-9]+)"
# As in "12/400", "[12]" or "12%".
LEADING_COUNTER = r"\[? *([0-9]+)(?:/[0-9]|%|]\s*[A-Za-z])"


def plain_words(text: str) -> list[str]:
    """Return the words that stand alone, and are no part of a path, an id or a longer name."""
    tokens = [token.strip(PUNCTUATION) for token in re.split(r"[\s:=|,\[\]]+", text.lower())]
    return [token for token in tokens if token.isalpha()]


def split_words(text: str) -> set[str]:
    """Return the words of the text that name a split of the data."""
    if not text.strip():
        return set()
    return set(plain_words(text)) & (TRAINING | HELD_OUT)


def words_of_name(name: str) -> set[str]:
    return set(re.findall("[a-z]+", name.lower().replace("held-out", "heldout")))


def counters_of_line(line: str) -> dict[str, float]:
    """Return the numbers that count progress or instances, by their words."""
    line = line.lower()
    counters = {}
    for word, number in re.findall(COUNTER, line):
        if word in PROGRESS or (word in INSTANCES and number.isdigit()):
            counters[word] = float(number)
    if counters.keys() & PROGRESS:
        inner = re.findall(INNER_COUNTER, line)
        if inner:
            counters["batch"] = float(inner[-1])
    return counters


def leading_counter(line: str) -> float | None:
    """Return the position with which a line of progress starts, if it does."""
    match = re.match(LEADING_COUNTER, line) if line[0] in "[0123456789" else None
    return float(match[1]) if match else None
