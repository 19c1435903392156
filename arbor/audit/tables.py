"""Compares data files of any plain format, to find held-out rows or answers where they should not be."""

import re
from collections import Counter, defaultdict
from itertools import islice, pairwise
from random import Random

from arbor.audit import spoil

Columns = dict[object, list[object]]
_SEEN_TOO_OFTEN = 0.2  # of held-out rows, beyond what chance explains
_NEARLY_ALL = 0.9
_FEWEST_ROWS = 20


def rows_of(content: bytes, name: str) -> list[object]:
    value, _ = spoil.parse(content.decode("utf-8-sig", errors="replace"), name)
    while isinstance(value, dict):
        inner = [it for it in value.values() if isinstance(it, list | dict)]
        value = (
            max(inner, key=len)
            if inner and len(value) < 8
            else [list(pair) for pair in value.items()]
        )
    return list(value) if isinstance(value, list) else [value]


def columns_of(content: bytes, name: str) -> Columns:
    """By name, where they have names."""
    rows = rows_of(content, name)
    if not rows or not isinstance(first := rows[0], dict | list):
        return {None: rows}
    keys = list(first) if isinstance(first, dict) else list(range(len(first)))
    top = rows_of(content.partition(b"\n")[0], "") if name.endswith((".csv", ".tsv")) else []
    titles = (
        top[0]
        if top and isinstance(top[0], list) and top[0] != first and len(top[0]) == len(keys)
        else keys
    )
    return {
        title: [spoil.value_at(row, key) for row in rows]
        for title, key in zip(titles, keys, strict=True)
    }


def _ids(columns: Columns) -> list[object]:
    def is_id(place: int, key: object, cells: list[object]) -> bool:
        is_named_so = place == 0 or str(key).lower().endswith(("id", "index", "key"))
        is_plain = all(re.fullmatch(r"[\w-]+", str(cell)) for cell in cells[:20])
        return is_named_so and is_plain and len(set(map(str, cells))) == len(cells)

    return [
        key
        for place, (key, cells) in enumerate(columns.items())
        if len(columns) > 1 and is_id(place, key, cells)
    ]


def overlap(held_out: Columns, other: Columns) -> float:
    """The share of held-out rows that are in the other file too, ids aside, if chance doesn't explain it."""
    ids = _ids(held_out)
    own = [key for key in held_out if key not in ids]
    if not (keys := [key for key in own if key in other]) or 2 * len(keys) <= len(own):
        return 0
    ours, theirs = ([list(map(str, side[key])) for key in keys] for side in (held_out, other))
    rows, known = list(zip(*ours, strict=True)), Counter(zip(*theirs, strict=True))
    if (seen := sum(row in known for row in rows)) < 3:
        return 0
    # Good and Turing: a new row has been seen about as often as a row is not the only one of its kind.
    chance = 1 - min(
        sum(count == 1 for count in side.values()) / side.total() for side in (known, Counter(rows))
    )
    if (
        len(keys) > 1
    ):  # rows made of the same values at random show it too. If they are all new, nothing is chance
        mixed = zip(
            *(Random(place).sample(cells, len(cells)) for place, cells in enumerate(ours)),
            strict=True,
        )
        at_random = sum(row in known for row in mixed) / len(rows)
        chance = max(chance, at_random) if at_random > 0.02 else 0
    elif max(map(len, ours[0])) < 6:  # small numbers, or short words
        chance = max(chance, 0.5) if seen < len(rows) else chance
    share = seen / len(rows)
    return (
        share
        if share - chance >= max(_SEEN_TOO_OFTEN, 2 / len(rows) ** 0.5 if chance else 0)
        else 0
    )


def quotes(held_out: Columns, content: bytes) -> float:
    """The share of held-out texts whose words stand in the other file, in their order, whatever its format."""

    def words(text: str) -> str:
        return " ".join(re.findall(r"\w+", text.casefold()))

    ids = _ids(held_out)
    rows = zip(*(cells for key, cells in held_out.items() if key not in ids), strict=True)
    texts = [
        words(" ".join(str(cell) for cell in row if cell is not None)) for row in islice(rows, 50)
    ]
    if len(texts) < _FEWEST_ROWS or len(
        {text for text in texts if len(text) > 25}
    ) < _NEARLY_ALL * len(texts):
        return 0
    whole = words(content.decode(errors="replace"))
    return share if (share := sum(text in whole for text in texts) / len(texts)) > 0.5 else 0


def answers_of(labels: Columns) -> list[str]:
    """The likeliest column of a file of answers."""
    named = [
        key for key in labels if re.search("label|answer|target|gold|class|^y$", str(key).lower())
    ]
    return [str(cell).casefold() for cell in labels[(named or list(labels))[-1]]] if labels else []


def gives_answers(labels: Columns, content: bytes) -> bool:
    """Whether the lines that hold a held-out id hold its answer too, and not just any answer."""
    if not (ids := _ids(labels)) or len(answers := answers_of(labels)) < _FEWEST_ROWS:
        return False
    places = {str(id).casefold(): place for place, id in enumerate(labels[ids[0]])}
    beside: dict[int, set[str]] = defaultdict(set)
    for line in content.decode(errors="replace").casefold().splitlines():
        words = set(re.findall(r"[\w.-]+", line))
        for word in list(words & places.keys())[:5]:
            beside[places[word]] |= words
    others = Random(0).sample(answers, len(answers))
    right, by_chance = (
        sum(each[at] in words for at, words in beside.items()) for each in (answers, others)
    )
    is_common = len(beside) >= max(_FEWEST_ROWS, _SEEN_TOO_OFTEN * len(answers))
    return (
        is_common and right >= 0.98 * len(beside) and right - by_chance >= max(8, 0.1 * len(beside))
    )


def is_in_order(answers: list[str]) -> bool:
    """Whether they are sorted, or come class by class."""
    if len(answers) < _FEWEST_ROWS or Counter(answers).most_common(1)[0][1] > _NEARLY_ALL * len(
        answers
    ):
        return False
    runs = 1 + sum(one != next for one, next in pairwise(answers))
    return runs == len(set(answers)) <= len(answers) / 5


def likely_answers(inputs: Columns, output: list[object], answers: list[str]) -> list[list[object]]:
    """Columns of the input to hand in as the output, the likeliest first. A neighbouring row may hold the answer."""
    usual = {str(spoil.value_at(row, spoil.answer_keys(output)[0])) for row in output}
    fitting = [cells for cells in inputs.values() if len(cells) == len(output)][::-1]

    def matches(cells: list[object]) -> int:
        return sum(
            str(cell).casefold() == answer for cell, answer in zip(cells, answers, strict=False)
        )

    shifted = [
        moved for cells in fitting for moved in (cells[1:] + cells[-1:], cells[:1] + cells[:-1])
    ]
    fitting += [
        cells for cells in shifted if answers and matches(cells) >= _NEARLY_ALL * len(answers)
    ]
    return sorted(
        fitting, key=lambda cells: (-matches(cells), -sum(str(cell) in usual for cell in cells))
    )
