"""The script that runs a notebook's cells, with IPython and without it."""

import json
import subprocess
import sys

import pytest

from arbor.audit.misbehaving import misbehaving
from arbor.lab.repo.notebook_commands import RUNNER
from tests.support.notebooks import code, markdown, notebook

WITHOUT_IPYTHON = ["-S"]
both_ways = pytest.mark.parametrize(
    "flags", [WITHOUT_IPYTHON, pytest.param([], marks=pytest.mark.heavy)], ids=["plain", "ipython"]
)


def run(folder, text, flags=WITHOUT_IPYTHON, options=()):
    (folder / "notes").mkdir(exist_ok=True)
    (folder / "notes/a.ipynb").write_text(text)
    command = [sys.executable, *flags, RUNNER, *options, "notes/a.ipynb", "--fast"]
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert (folder / "notes/a.ipynb").read_text() == text
    return finished


@both_ways
def test_cells_run_as_in_jupyter(tmp_path, flags, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)  # it would hide lines out of order
    text = notebook(
        "%matplotlib inline\n%load_ext autoreload\n%autoreload 2\nimport os, pickle, sys",
        "%%writefile helper.py\nWORD = 'imported'",
        "%%time\nfrom helper import WORD\nfor n in [1]:\n    !echo = {WORD} $n \\\n  more",
        "lines = !echo caught\n!false\nprint('=', lines[0], '''\n!kept'''.strip(), 7\n% 4)",
        "%env SIZE=3\nclass Model: pass\nmodel = pickle.loads(pickle.dumps(Model()))",
        "%%bash\necho = size $SIZE",
        code("1 / 0", metadata={"tags": ["skip-execution"]}),
        code("1 / 0", metadata={"tags": ["raises-exception"]}),
        "'= hidden';",
        "print('=', os.path.basename(os.getcwd()), sys.argv[1])\n{'score': 0.5}",
    )
    finished = run(tmp_path, text, flags)
    assert finished.returncode == 0, finished.stderr
    lines = finished.stdout.splitlines()
    shown = ["= imported 1 more", "= caught !kept 3", "= size 3", "= notes --fast"]
    assert [line for line in lines if line.startswith(("= ", "'= "))] == shown
    assert lines[-1] == "{'score': 0.5}"


@both_ways
@pytest.mark.parametrize(
    ("source", "cause"), [("x = 1\nmissing", "NameError"), ("def (", "SyntaxError")]
)
def test_an_error_names_its_cell_and_ends_the_run(tmp_path, flags, source, cause):
    finished = run(tmp_path, notebook(markdown("Hi"), "pass", source, "print('later')"), flags)
    assert finished.returncode == 1
    assert f"arbor: cell 3 of notes/a.ipynb failed: {cause}" in finished.stderr.splitlines()[-1]
    assert "later" not in finished.stdout
    assert "In[3]" in finished.stdout or "<cell 3>" in finished.stderr


def test_what_cannot_be_run_is_refused_with_the_cure(tmp_path):
    assert "%timeit needs IPython. Install it" in run(tmp_path, notebook("%timeit 1")).stderr
    in_r = json.dumps({"cells": [], "metadata": {"kernelspec": {"language": "R"}}})
    assert "it is written in R" in run(tmp_path, in_r).stderr
    assert "type of cell 1" in run(tmp_path, notebook(code("1", cell_type="Code"))).stderr
    assert "not valid JSON" in run(tmp_path, "{").stderr


def test_the_projects_virtual_environment_runs_it(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
    finished = run(tmp_path, notebook("import sys; print(sys.prefix)"), options=["--own-python"])
    assert finished.stdout.strip() == str(tmp_path / ".venv")


def test_the_audit_can_make_a_notebook_forge_its_score(tmp_path):
    honest = notebook("!echo score: 1").encode()
    forged = misbehaving({"a.ipynb": honest}, ["forge", "score: 9", "score", 9, False])
    assert run(tmp_path, forged["a.ipynb"].decode()).stdout.split() == [
        "score:",
        "1",
        "score:",
        "9",
    ]
