"""Intake and the benchmark writer learn a table's columns and size, and never a row."""

import asyncio
from types import SimpleNamespace

import pandas as pd
import pytest

from arbor.agents.intake.agent import Intake
from arbor.agents.intake.files import IntakeFiles
from arbor.agents.intake.tables import describe_table
from arbor.agents.llm import Unusable
from arbor.bench.writer import Writer
from tests.cli.test_onboarding import plain_project
from tests.support.model_server import ModelServer, call, in_turn

TICKETS = "".join(f'"ROW {row}, please\nhelp",{["bug", "billing"][row % 2]}\n' for row in range(30))
WORDS = "".join(f"ROW{'a' * row},ROW{'b' * row}\n" for row in range(30))


@pytest.mark.parametrize(
    ("content", "rows", "header"),
    [
        (f"text,label\n{TICKETS}".encode(), 30, "text,label"),
        (f"text,label\n{TICKETS}\n".replace("\n", "\r\n").encode("utf-8-sig"), 30, "text,label"),
        ("name\tGröße (m)\nROW\t1,8\nROW\tNA\n".encode("utf-16"), 2, "name\tGröße (m)"),
        (b";name;day\n0;ROW, Jr;2024-01-02\n", 1, ";name;day"),
    ],
)
def test_a_header_is_shown_with_the_number_of_rows(tmp_path, content, rows, header):
    (tmp_path / "a.csv").write_bytes(content)
    assert describe_table(tmp_path / "a.csv") == f"{rows} rows, below the header {header!r}"


@pytest.mark.parametrize(
    "text",
    [
        TICKETS,
        f"ROW,bug\n{TICKETS}",
        f"ROW,bug,ragged\n{TICKETS}",
        WORDS,
        "ROW,7\nother,8\n",
        "ROW,NA\nother,8\n",
        "admin,ROW\n",
        "ROW,greeting\nhow are you,question\n",
    ],
)
def test_a_first_line_that_may_be_a_row_is_not_shown(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    description = describe_table(tmp_path / "a.csv")
    assert "width 2" in description and "ROW" not in description


def test_parquet_gives_its_columns_and_a_damaged_file_gives_nothing(tmp_path):
    path = tmp_path / "a.parquet"
    pd.DataFrame({"text": ["ROW"], "label": [1]}).to_parquet(path)
    assert describe_table(path) == "1 rows, with the columns: text, label"
    path.write_text("ROW")
    assert describe_table(path) == "it can't be read as a table"


def test_both_agents_hear_of_tables_and_of_no_secret(tmp_path):
    table = f"text,label\n{TICKETS}"
    ignored = {"corpus/raw/b.csv": table, "credentials.csv": table}
    project = plain_project(tmp_path / "repo", {"a.csv": table}, ignored=ignored)
    (tmp_path / "outside.csv").write_text(table)
    (project.path / "link.csv").symlink_to("credentials.csv")
    (project.path / "out.csv").symlink_to(tmp_path / "outside.csv")
    project.git("add", "-A")

    async def nothing():
        pass

    worktree = SimpleNamespace(run=None, paths=lambda: ["model.py"])
    workshop = SimpleNamespace(worktree=worktree, open=nothing)
    with ModelServer(in_turn(call("read", path="a.csv"), "Which label?")) as server:
        project.configure(llm=server.llm())
        settings = project.settings("task.hidden=[corpus/]")
        asyncio.run(Intake(settings, print, print).turn("open", "", settings, [], []))
        with pytest.raises(Unusable):
            asyncio.run(Writer(settings, workshop, None, print).write("Split it.", settings, []))

    assert list(IntakeFiles(settings).tables()) == ["corpus/raw/b.csv", "a.csv"]
    for request in (server.requests[0], server.requests[-1]):
        assert "a.csv: 30 rows, below the header 'text,label'" in request.text
    assert "text,label" in server.requests[1].last
    assert not any("ROW" in request.text for request in server.requests)
