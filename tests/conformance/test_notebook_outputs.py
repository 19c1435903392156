"""In each sandbox, no command can read what a notebook has stored."""

import pytest

from tests.support.labs import agents_worktree, baseline_score, output_of
from tests.support.notebooks import ROW, notebook

NOTEBOOK = notebook("a = 1")
COMMITTED = {"train.ipynb": NOTEBOOK, "torn.ipynb": NOTEBOOK[:-9], "large.txt": "line\n" * 90_000}
LOOSE = ["scratch.ipynb", "data/run.ipynb", "data/.ipynb_checkpoints/run-checkpoint.ipynb"]
IGNORED = dict.fromkeys(LOOSE, NOTEBOOK) | {"data/rows.csv": "shared"}
COUNT_ROWS = (
    f"(cat *.ipynb {' '.join(LOOSE)}; git log -p; git cat-file --batch-all-objects --batch) 2>&1 "
    f"| grep -ac {ROW[:-1]}[1]"
)


def make_project(sealed, path, **files):
    return sealed(path, COMMITTED | files | {".gitignore": "/arbor.yaml\n/data\n"}, IGNORED)


def test_an_executor_finds_none_and_git_shows_its_edits_even_to_a_large_file(sealed, tmp_path):
    with agents_worktree(make_project(sealed, tmp_path)) as worktree:
        look = f"{COUNT_ROWS}; git status --short -- '*.ipynb'; cat data/rows.csv"
        assert output_of(worktree, look) == "0\nshared"
        diff = output_of(worktree, "sed -i 's/a = 1/a = 2/;1s/line/edit/' t*.ipynb *.txt; git diff")
    assert '+    "a = 2"' in diff and "+edit" in diff


@pytest.mark.heavy
def test_a_notebook_that_is_the_evaluation_finds_none(sealed, tmp_path):
    counting = notebook(f"found = !{COUNT_ROWS}", "{'score': int(found[0])}")
    project = make_project(sealed, tmp_path, **{"count.ipynb": counting})
    assert baseline_score(project, task={"eval": {"dev": "count.ipynb", "test": None}}) == 0
