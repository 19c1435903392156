"""A notebook's file, its cells as text, and the commands that name one."""

import json

import nbformat
import pytest
from hypothesis import given, settings, strategies as st

from arbor.lab.repo.cells import Cell, from_text, to_text
from arbor.lab.repo.notebook_commands import with_notebooks_run
from arbor.lab.repo.notebook_file import NotANotebook, read_cells, with_cells, without_outputs
from tests.support.notebooks import ROW, markdown, notebook

TEXT = notebook(markdown("# Größe"), "a = 1\nb = 2", "fit(a, b)", "print(score)")
PIECES = ["a", "\n", " ", "# ", "# %%", "# %% cell (code)", "# %% cell 2 (markdown)", "\f", "é"]
SOURCES = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
CELLS = st.lists(st.builds(Cell, st.sampled_from(["code", "markdown", "raw"]), SOURCES), max_size=5)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(CELLS, st.booleans())
def test_any_cells_come_back_from_their_text_and_from_a_file(cells, numbered):
    assert from_text(to_text(cells, numbered)) == cells
    assert read_cells(with_cells(TEXT.encode(), cells)) == cells


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        json.dumps(json.loads(TEXT), indent=2, ensure_ascii=False).encode(),
        json.dumps(json.loads(TEXT), indent="\t").encode(),
    ],
    ids=["jupyter", "windows", "utf-16", "colab", "tabs"],
)
def test_an_edit_changes_nothing_but_its_cell_however_the_file_is_written(content):
    cells = read_cells(content)
    cells[2] = Cell("code", "fit(a, b, depth=3)")
    edited = with_cells(content, cells)

    expected = json.loads(TEXT)
    expected["cells"][2] |= {"source": [cells[2].source], "outputs": [], "execution_count": None}
    assert json.loads(edited) == expected
    encoding = json.detect_encoding(content)
    old_lines = content.decode(encoding).splitlines(keepends=True)
    new_lines = edited.decode(encoding).splitlines(keepends=True)
    assert len([line for line in new_lines if line not in old_lines]) == 3


def test_moved_and_edited_cells_keep_what_is_theirs_and_a_new_one_gets_an_id():
    title, first, second, third = read_cells(TEXT.encode())
    cells = [third, title, Cell("code", "import os"), Cell("code", "a = 1\nb = 3"), second]
    edited = json.loads(with_cells(TEXT.encode(), cells))
    nbformat.validate(edited)
    ids = [cell["id"] for cell in edited["cells"]]
    assert [*ids[:2], *ids[3:]] == ["cell-4", "cell-1", "cell-2", "cell-3"]
    assert [bool(cell.get("outputs")) for cell in edited["cells"]] == [True, *[False] * 3, True]
    assert with_cells(TEXT.encode(), [title, first, second, third]) == TEXT.encode()


def test_no_output_is_left_in_cells_in_metadata_or_in_an_old_format():
    output = {"output_type": "stream", "stream": "stdout", "text": ROW}
    cell = {"cell_type": "code", "input": "a = 1", "language": "python", "outputs": [output]}
    old = {"worksheets": [{"cells": [cell]}], "nbformat": 3, "nbformat_minor": 0, "metadata": {}}
    for content in (TEXT.encode(), json.dumps(old).encode()):
        bare = without_outputs(content)
        nbformat.validate(json.loads(bare))
        assert ROW.encode() not in bare
        assert read_cells(bare) == read_cells(content)
        assert without_outputs(bare) == bare == without_outputs(content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT[:-40], "not valid JSON at line"),
        (json.dumps([ROW]), "no list of cells"),
        (json.dumps({"cells": [{"source": {ROW: 1}}]}), "cell 1 is not text"),
        (TEXT.replace('"code"', '"Code"'), "type of cell 2 is not code"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
def test_a_file_that_is_no_notebook_is_withheld_with_the_cause(content, cause):
    with pytest.raises(NotANotebook, match=cause):
        read_cells(content.encode())
    [cell] = read_cells(without_outputs(content.encode()))
    assert cause in cell.source and ROW not in cell.source


@pytest.mark.parametrize(
    "command",
    [
        "OWN train.ipynb",
        "SPLIT={split} OWN 'my notes/a b.ipynb' --fast | tee log",
        "cd src && timeout 60 OWN ./a.ipynb; (OWN b.ipynb)\nOWN c.ipynb > d.ipynb",
        ".venv/bin/python -u RUN a.ipynb",
        "conda run -n ml python RUN a.ipynb",
        "papermill a.ipynb b.ipynb 2>&1 && grep python b.ipynb",
        "echo 'a; b.ipynb' \"c\n d.ipynb\" # ; e.ipynb",
        "cat > .gitignore <<END\nout.ipynb\nEND",
        "NAME=a.ipynb; all=(a.ipynb); cat \\\n a.ipynb < b.ipynb; case a in\n*.ipynb) ;; esac",
    ],
)
def test_a_notebook_is_run_only_where_a_program_or_a_python_script_would_stand(command):
    runner = '"$ARBOR_RUN_NOTEBOOK"'
    expected = command.replace("RUN", runner).replace("OWN", f"python3 {runner} --own-python")
    assert with_notebooks_run(command.replace("RUN ", "").replace("OWN ", "")) == expected
