"""Reads a table benchmark's files, and matches a model's predictions to the rows of its input."""

from __future__ import annotations

import csv
import json
import re
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path

SETTINGS = json.loads(Path(__file__).with_name("score.json").read_bytes())
BOOLEANS = {"true": "1", "false": "0"}
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?")
ROW_NUMBER_TITLES = ("", "id", "index", "row", "row_id", "unnamed: 0")
ID_TITLE = re.compile(r"(.*[\W_])?(?i:id|key|index)|.*[a-z](Id|ID)")

csv.field_size_limit(2**31 - 1)


def read_rows(path: str | Path) -> list[list[str]]:
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return [[cell.strip() for cell in row] for row in csv.reader(file) if row]


def read_columns(path: str | Path, titles: list[str]) -> dict[str, list[str]]:
    """Return the file's columns that have one of these titles, by their title in lower case."""
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file)
        header = [title.casefold() for title in next(reader)]
        places = {title: header.index(title) for title in titles if title in header}
        columns: dict[str, list[str]] = {title: [] for title in places}
        for row in reader if places else []:
            for title, place in places.items():
                columns[title].append(row[place])
    return columns


def normalize(cell: str) -> Decimal | str:
    """Return the cell's value, so that 1, 1.0 and True are the same, and so are yes and Yes."""
    text = cell.casefold()
    text = BOOLEANS.get(text, text)
    return Decimal(text) if NUMBER.fullmatch(text) else text


def read_predictions(path: str | Path, input_file: str | Path, row_count: int) -> list[str]:
    """Return the prediction for each row of the input, in the input's order."""
    name = Path(path).name
    try:
        header, *rows = read_rows(path)
    except (OSError, ValueError, csv.Error):
        sys.exit(
            f"{name} is missing, empty or not CSV in UTF-8. "
            "It needs a header, and one prediction a row."
        )
    if len(rows) != row_count:
        message = f"{name} has {len(rows)} rows below its header, and the input has {row_count}."
        if len(rows) + 1 == row_count:
            message += " Is the header missing?"
        sys.exit(message)

    titles = [title.casefold() for title in header]
    inputs = read_columns(input_file, titles) if len(titles) > 1 else {}
    places = prediction_columns(titles, inputs)
    if len(places) != 1 or any(len(row) != len(header) for row in rows):
        sys.exit(f"{name} should have one column, or else one that is named prediction.")
    others = {}
    for place, title in enumerate(header):
        if place != places[0]:
            others[title] = [row[place] for row in rows]
    inputs.update(renamed_ids(others, inputs, input_file))
    order = order_by_ids(others, inputs, name) or order_by_row_numbers(others, inputs, name)
    return [rows[index][places[0]] for index in order or range(row_count)]


def prediction_columns(titles: list[str], inputs: dict[str, list[str]]) -> list[int]:
    """Return the positions of the columns that may hold the predictions."""
    if len(titles) == 1:
        return [0]
    expected = (SETTINGS["target"].casefold(), "prediction")
    named = [place for place, title in enumerate(titles) if title in expected]
    if named:
        return named
    known = {*ROW_NUMBER_TITLES, *inputs}
    return [place for place, title in enumerate(titles) if title not in known]


def renamed_ids(
    columns: dict[str, list[str]], inputs: dict[str, list[str]], input_file: str | Path
) -> dict[str, list[str]]:
    """Return the input's columns that stand beside the predictions under another title."""
    with Path(input_file).open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file)
        first_row = {title.casefold(): normalize(cell) for title, cell in next(reader).items()}
    found = {}
    for title, cells in columns.items():
        values = set(map(normalize, cells))
        if title.casefold() in inputs or len(values) < len(cells):
            continue
        likely = [name for name, value in first_row.items() if value in values]
        for given in read_columns(input_file, likely).values():
            if set(map(normalize, given)) == values:
                found[title.casefold()] = given
    return found


def order_by_ids(
    columns: dict[str, list[str]], inputs: dict[str, list[str]], name: str
) -> list[int] | None:
    """Return where each input row's prediction is, by the input's columns that stand beside it.

    Return None if there are none.
    """
    written = []
    given = []
    for title, cells in columns.items():
        if title.casefold() not in inputs:
            continue
        values = [normalize(cell) for cell in cells]
        expected = [normalize(cell) for cell in inputs[title.casefold()]]
        counts = Counter(expected)
        lacks_some_ids = len(counts) == len(expected) and set(values) < counts.keys()
        if Counter(values) == counts:
            written.append(values)
            given.append(expected)
        # A model may well write a feature that it has scaled or filled in.
        elif ID_TITLE.fullmatch(title) or lacks_some_ids:
            sys.exit(
                f"The values of {title} in {name} are not those of the input, "
                "so the rows don't line up. Write each as it was given, once."
            )
    # Python 3.9's zip has no `strict`.
    written_keys = list(zip(*written))  # noqa: B905
    given_keys = list(zip(*given))  # noqa: B905
    if written_keys == given_keys:
        are_unique = len(set(given_keys)) == len(given_keys)
        return list(range(len(given_keys))) if given_keys and are_unique else None
    places = {key: place for place, key in enumerate(written_keys)}
    if len(places) < len(written_keys) or places.keys() != set(given_keys):
        sys.exit(
            f"The rows of {name} are in another order than the input's, and no column tells them "
            "apart. Keep the input's order, or write a column that is different in each row."
        )
    return [places[key] for key in given_keys]


def order_by_row_numbers(
    columns: dict[str, list[str]], inputs: dict[str, list[str]], name: str
) -> list[int] | None:
    """Return where each input row's prediction is, by a column of row numbers such as pandas's."""
    for title, cells in columns.items():
        is_numbering = title.casefold() in ROW_NUMBER_TITLES and title.casefold() not in inputs
        if is_numbering and all(cell.isdecimal() for cell in cells):
            numbers = [int(cell) for cell in cells]
            order = sorted(range(len(numbers)), key=numbers.__getitem__)
            if sorted(numbers) == list(range(min(numbers), min(numbers) + len(numbers))):
                return order
            sys.exit(
                f"The column {title!r} of {name} is not one of the input, and doesn't number its "
                "rows, so the order is unknown. Give it the input's name, or leave it out."
            )
    return None
