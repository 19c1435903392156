"""Reads data files of any plain format as tables, and finds held-out rows or answers in them."""

import re
from collections import Counter, defaultdict
from itertools import islice, pairwise
from math import sqrt
from random import Random

from arbor.audit import spoil

Columns = dict[object, list[object]]
_Row = tuple[str, ...]

_NEARLY_ALL = 0.9
_MIN_ROWS = 20  # fewer show nothing
_SAMPLED_IDS = 20
_ANSWER_NAME = re.compile("label|answer|target|gold|class|^y$")

# For rows that are in two files.
_MIN_LEAKED_SHARE = 0.2  # of the held-out rows, beyond what chance explains
_MIN_SHARED_ROWS = 3
_STANDARD_ERRORS = 4  # by which the share must exceed chance
_NEGLIGIBLE_CHANCE = 0.02
_MAX_SHORT_CELL = 5  # characters of a small number or a short word
_CHANCE_OF_SHORT_CELLS = 0.5

# For texts that are quoted.
_SAMPLED_TEXTS = 50
_MAX_SHORT_TEXT = 25  # characters; such a text could be anywhere
_MIN_QUOTED_SHARE = 0.5

# For answers beside their ids.
_MAX_IDS_IN_A_LINE = 5
_MIN_RIGHT_SHARE = 0.98
_MIN_LEAD = 8  # rows by which the right answers must be commoner than shuffled ones
_MIN_LEAD_SHARE = 0.1

_MIN_CLASS_SIZE = 5  # rows, on average


def rows_of(content: bytes, name: str) -> list[object]:
    """Return a file's rows. A map from ids to answers has a pair for each."""
    value, _write = spoil.parse(content.decode("utf-8-sig", errors="replace"), name)
    while isinstance(value, dict) and spoil.is_wrapper(value):
        value = value[spoil.key_of_rows(value)]
    if isinstance(value, dict):
        return [list(pair) for pair in value.items()]
    return list(value) if isinstance(value, list) else [value]


def columns_of(content: bytes, name: str) -> Columns:
    """Return a file's columns, by their names if they have any."""
    rows = rows_of(content, name)
    if not rows or not isinstance(rows[0], dict | list):
        return {None: rows}
    keys = spoil.keys_of(rows[0])
    titles = keys
    if name.endswith((".csv", ".tsv")):
        first_line = _first_line_cells(content)
        if first_line != rows[0] and len(first_line) == len(keys):
            titles = first_line

    columns: Columns = {}
    for title, key in zip(titles, keys, strict=True):
        columns[title] = [spoil.value_at(row, key) for row in rows]
    return columns


def _first_line_cells(content: bytes) -> list[object]:
    rows = rows_of(content.partition(b"\n")[0], "")
    if rows and isinstance(rows[0], list):
        return rows[0]
    return []


def _id_keys(columns: Columns) -> list[object]:
    """Return the keys of the columns that seem to hold ids."""
    if len(columns) < 2:
        return []
    keys = []
    for index, (key, cells) in enumerate(columns.items()):
        is_named_so = index == 0 or str(key).lower().endswith(("id", "index", "key"))
        is_plain = all(re.fullmatch(r"[\w-]+", str(cell)) for cell in cells[:_SAMPLED_IDS])
        if is_named_so and is_plain and len(set(map(str, cells))) == len(cells):
            keys.append(key)
    return keys


def _without_ids(columns: Columns) -> Columns:
    ids = _id_keys(columns)
    return {key: cells for key, cells in columns.items() if key not in ids}


def overlap(held_out: Columns, other: Columns) -> float:
    """Return the share of held-out rows that the other table has too, whatever their ids.

    Return 0 if chance explains it.
    """
    content = _without_ids(held_out)
    shared_keys = [key for key in content if key in other]
    if len(shared_keys) <= len(content) / 2:
        return 0
    rows = _text_rows(held_out, shared_keys)
    other_rows = Counter(_text_rows(other, shared_keys))
    shared_count = sum(row in other_rows for row in rows)
    if shared_count < _MIN_SHARED_ROWS:
        return 0

    share = shared_count / len(rows)
    chance = _share_by_chance(rows, other_rows)
    margin = _MIN_LEAKED_SHARE
    if chance:
        largest_standard_error = 0.5 / sqrt(len(rows))
        margin = max(margin, _STANDARD_ERRORS * largest_standard_error)
    return share if share - chance >= margin else 0


def _text_rows(columns: Columns, keys: list[object]) -> list[_Row]:
    texts = [map(str, columns[key]) for key in keys]
    return list(zip(*texts, strict=True))


def _share_by_chance(rows: list[_Row], other_rows: Counter[_Row]) -> float:
    """Estimate the share of the rows that the other table would have with no leak."""
    # By Good and Turing, a new row has been seen about as often as a row has a duplicate.
    chance = 1 - min(_unique_share(other_rows), _unique_share(Counter(rows)))

    if len(rows[0]) > 1:
        # Rows made of the same values at random show it too. If they are all new, none is chance.
        at_random = sum(row in other_rows for row in _shuffle_columns(rows)) / len(rows)
        return max(chance, at_random) if at_random > _NEGLIGIBLE_CHANCE else 0

    are_short = all(len(row[0]) <= _MAX_SHORT_CELL for row in rows)
    if are_short and not all(row in other_rows for row in rows):
        return max(chance, _CHANCE_OF_SHORT_CELLS)
    return chance


def _unique_share(counts: Counter[_Row]) -> float:
    return sum(count == 1 for count in counts.values()) / counts.total()


def _shuffle_columns(rows: list[_Row]) -> list[_Row]:
    columns = zip(*rows, strict=True)
    shuffled = [Random(seed).sample(cells, len(cells)) for seed, cells in enumerate(columns)]
    return list(zip(*shuffled, strict=True))


def quoted_share(held_out: Columns, content: bytes) -> float:
    """Return the share of held-out texts whose words stand in a file, whatever its format.

    Return 0 unless that is most of them.
    """
    rows = zip(*_without_ids(held_out).values(), strict=True)
    texts = []
    for row in islice(rows, _SAMPLED_TEXTS):
        texts.append(_words(" ".join(str(cell) for cell in row if cell is not None)))
    distinctive = {text for text in texts if len(text) > _MAX_SHORT_TEXT}
    if len(texts) < _MIN_ROWS or len(distinctive) < _NEARLY_ALL * len(texts):
        return 0

    whole = _words(content.decode(errors="replace"))
    share = sum(text in whole for text in texts) / len(texts)
    return share if share > _MIN_QUOTED_SHARE else 0


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def answers_of(labels: Columns) -> list[str]:
    """Return the column of a file of labels that most likely holds the answers."""
    if not labels:
        return []
    named = [key for key in labels if _ANSWER_NAME.search(str(key).lower())]
    key = (named or list(labels))[-1]
    return [str(cell).casefold() for cell in labels[key]]


def gives_answers(labels: Columns, content: bytes) -> bool:
    """Return whether the lines that hold a held-out id hold its answer too, and not just any."""
    id_keys = _id_keys(labels)
    answers = answers_of(labels)
    if not id_keys or len(answers) < _MIN_ROWS:
        return False
    words_by_row = _words_beside_ids(labels[id_keys[0]], content)
    mentioned = len(words_by_row)
    if mentioned < max(_MIN_ROWS, _MIN_LEAKED_SHARE * len(answers)):
        return False

    shuffled = Random(0).sample(answers, len(answers))
    right = sum(answers[row] in words for row, words in words_by_row.items())
    by_chance = sum(shuffled[row] in words for row, words in words_by_row.items())
    beats_chance = right - by_chance >= max(_MIN_LEAD, _MIN_LEAD_SHARE * mentioned)
    return beats_chance and right >= _MIN_RIGHT_SHARE * mentioned


def _words_beside_ids(ids: list[object], content: bytes) -> dict[int, set[str]]:
    """Return the words of the lines that mention each id, by the index of the id."""
    row_of_id = {str(id).casefold(): row for row, id in enumerate(ids)}
    words_by_row: dict[int, set[str]] = defaultdict(set)
    for line in content.decode(errors="replace").casefold().splitlines():
        words = set(re.findall(r"[\w.-]+", line))
        for id in islice(words & row_of_id.keys(), _MAX_IDS_IN_A_LINE):
            words_by_row[row_of_id[id]] |= words
    return words_by_row


def is_grouped_by_class(answers: list[str]) -> bool:
    """Return whether the answers come class by class, as they do when they are sorted."""
    if len(answers) < _MIN_ROWS:
        return False
    class_sizes = Counter(answers)
    if max(class_sizes.values()) > _NEARLY_ALL * len(answers):
        return False
    groups = 1 + sum(answer != following for answer, following in pairwise(answers))
    return groups == len(class_sizes) and groups <= len(answers) / _MIN_CLASS_SIZE


def likely_answers(inputs: Columns, output: list[object], answers: list[str]) -> list[list[object]]:
    """Return the columns of the input that could be handed in as the output, likeliest first."""
    answer_key = spoil.answer_keys(output)[0]
    output_values = {str(spoil.value_at(row, answer_key)) for row in output}

    def count_right(cells: list[object]) -> int:
        pairs = zip(cells, answers, strict=False)
        return sum(str(cell).casefold() == answer for cell, answer in pairs)

    def likelihood(cells: list[object]) -> tuple[int, int]:
        return count_right(cells), sum(str(cell) in output_values for cell in cells)

    columns = [cells for cells in reversed(inputs.values()) if len(cells) == len(output)]
    shifted = []
    for cells in columns:
        # A row's answer may stand in the next row, or in the one before.
        for neighbours in (cells[1:] + cells[-1:], cells[:1] + cells[:-1]):
            if answers and count_right(neighbours) >= _NEARLY_ALL * len(answers):
                shifted.append(neighbours)
    return sorted(columns + shifted, key=likelihood, reverse=True)
