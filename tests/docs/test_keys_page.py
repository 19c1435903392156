"""The list of config keys, which `make docs` writes from the schema."""

import pytest

from arbor.config import keys
from docs import write_keys


def test_the_page_is_what_the_schema_gives():
    assert write_keys.PAGE.read_text(encoding="utf-8") == write_keys.page(), "Run `make docs`."


def test_every_key_has_a_row():
    page = write_keys.page()
    assert [key for key in keys.all_keys() if f"| `{keys.dotted(key)}` |" not in page] == []


@pytest.mark.parametrize(
    ("key", "default", "on_resume"),
    [
        ("budget.time", "`48h`", "yes, and agents"),
        ("gate.carry", "`true`", "no"),
        ("task.eval.stall_timeout", "", "yes"),
        ("budget.stages.NAME.timeout", "required", "no"),
    ],
)
def test_a_row_gives_the_default_and_whether_it_may_change(key, default, on_resume):
    (row,) = [line for line in write_keys.page().splitlines() if line.startswith(f"| `{key}` |")]
    cells = [cell.strip() for cell in row.split("|")]
    assert (cells[2], cells[4]) == (default, on_resume)


def test_a_key_without_a_description_is_refused(monkeypatch):
    monkeypatch.setattr(write_keys, "_docstrings", lambda model: {})
    with pytest.raises(LookupError, match="ideas has no description"):
        write_keys.page()
