"""Intake has a scripted model build a benchmark around a notebook."""

import json

import pytest

from tests.bench.test_drafting import ROWS, SCORE, SPLIT, files
from tests.cli.test_onboarding import arbor, plain_project, use
from tests.support.model_server import ModelServer, call
from tests.support.notebooks import ROW, notebook
from tests.support.projects import needs_sandbox, summary

pytestmark = [needs_sandbox, pytest.mark.real, pytest.mark.heavy]

NOTEBOOK = notebook(
    "%matplotlib inline\nimport os",
    "def predict(x):\n    return int(x > 80)",
    "rows = [row.split(',') for row in open('all.csv')]\nrows[-1]",
)
PREDICT = """rows = open(f"arbor-bench/data/{os.environ['SPLIT']}.csv")
with open("out.txt", "w") as file:
    file.writelines(f"{predict(int(row.split(',')[1]))}\\n" for row in rows)"""
STUDY = [
    "strategist=none",
    "executor=command",
    "executor.command='sed -i s/80/50/ model.ipynb'",
    "ideas=[a]",
]


def test_the_notebook_becomes_the_solution_and_no_model_sees_its_outputs(tmp_path, home):
    project = plain_project(tmp_path, {"all.csv": ROWS, "model.ipynb": NOTEBOOK})
    last_cell = "rows = [row.split(',') for row in open('all.csv')]\nrows[-1]"
    # Without IPython, each of the audit's runs starts ten times sooner.
    produce = 'SPLIT={split} python -S "$ARBOR_RUN_NOTEBOOK" model.ipynb'
    steps = iter(
        [
            call("read", path="model.ipynb"),
            call("propose", harness="Measure predict, in model.ipynb.", hidden=["all.csv"]),
            files(split=SPLIT, score=SCORE.replace('"out.txt"))', '"out.txt"), strict=True)')),
            call("make_data", command="python arbor-bench/split.py"),
            call("edit", path="model.ipynb", old=last_cell, new=PREDICT),
            call("bash", command="cat model.ipynb; git diff; SPLIT=dev model.ipynb; wc -l out.txt"),
            call(
                "submit",
                summary="Accuracy on rows that are held out.",
                metric="accuracy",
                direction="maximize",
                produce_command=produce,
                outputs=["out.txt"],
                dev_command="python arbor-bench/score.py dev",
                test_command="python arbor-bench/score.py test",
            ),
        ]
    )

    def script(request):
        return next(steps) if {"propose", "submit"} & set(request.tools) else call("done")

    with ModelServer(script) as server:
        use(server, home)
        code, output = arbor(project, "start", "Be right", *STUDY, "--run", "x", typing="y\n")

    assert code == 0, output
    told = "\n".join(request.text for request in server.requests)
    assert "return int(x > 80)" in told and "40 out.txt" in told
    assert ROW not in told and ROW not in output
    assert "@@ cell 3" in output
    cells = json.loads((project.path / "model.ipynb").read_text())["cells"]
    assert cells[:2] == json.loads(NOTEBOOK)["cells"][:2]
    tree = project.session().load()
    assert summary(tree)["proof"] == "proven"
    assert tree.audit.probes and not tree.audit.holes
