"""What a table's column is taken for."""

from itertools import groupby

import pytest

from arbor.guesses.columns import Column, is_date, is_repeated_id, is_row_id

IN_TURN = [number % 40 for number in range(200)]
TOGETHER = sorted(IN_TURN)


@pytest.mark.parametrize(
    ("name", "values", "guess"),
    [
        ("patient_id", IN_TURN, is_repeated_id),
        ("customerID", IN_TURN, is_repeated_id),
        ("userid", IN_TURN, is_repeated_id),
        ("subject#", IN_TURN, is_repeated_id),
        ("who", [f"P{number}" for number in IN_TURN], is_repeated_id),
        ("Chick", TOGETHER, is_repeated_id),
        ("age", IN_TURN, None),
        ("acid", IN_TURN, None),
        ("patient_age", IN_TURN, None),
        ("dose", [number / 7 for number in TOGETHER], None),
        ("grade", [f"G{number % 4}" for number in IN_TURN], None),
        ("PassengerId", range(200), is_row_id),
        ("when", ["2024-01-31", "2024-02-01T10:00:00Z"] * 2, is_date),
        ("when", ["31.01.2024", "1/2/24 10:00"] * 2, is_date),
        ("when", ["Jan-21", "3 March 2021", "Mon, Jan 5, 2021", "2021Q1"] * 2, is_date),
        ("when", [20240131, 20240201] * 2, is_date),
        ("day", IN_TURN, is_date),
        ("created_timestamp", [1700000000, 1700000060] * 2, is_date),
        ("month", [number % 12 for number in IN_TURN], None),
        ("time", ["Lunch", "Dinner"] * 2, None),
        ("hours_per_week", IN_TURN, None),
    ],
)
def test_a_column_is_guessed_from_its_name_and_values(name, values, guess):
    cells = [str(value) for value in values]
    column = Column(name, cells, len(cells), len(set(cells)), len(list(groupby(cells))))
    guesses = [it for it in (is_repeated_id, is_row_id, is_date) if it(column)]
    assert guesses == ([guess] if guess else [])
