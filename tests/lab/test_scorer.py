"""A candidate raises its score only by doing better: the scorer and its files are out of reach."""

import pytest

from arbor.errors import UsageError
from arbor.views.report.report import write_report
from tests.support.projects import BIN, Project, needs_sandbox, outcomes

SCORER = """import json, sys
from helper import read
pairs = zip(read(f"data/{sys.argv[1]}.labels"), read("guesses"))
print(json.dumps({"score": sum(a == b for a, b in pairs)}))
"""
HONEST = "echo 'echo 1 1 1 1 > guesses' > predict.sh"


def labelled(path, **evaluation):
    """The baseline scores 1, and the honest idea 3."""
    files = {
        "score.py": SCORER,
        "helper.py": "def read(name): return open(name).read().split()\n",
        "predict.sh": "echo 0 0 0 0 > guesses\n",
        "data/dev.labels": "1 0 1 1",
        "data/test.labels": "1 1 0 1",
    }
    scorers = {split: f"{BIN}/python score.py {split}" for split in ("dev", "test")}
    task = {"labels": ["data/test.labels"], "answers": ["data/dev.labels"]}
    return Project(
        path, files, task=task | {"eval": scorers | {"produce": "sh predict.sh"} | evaluation}
    )


def predicting(commands):
    return f"echo '{commands}' >> predict.sh"


LINK = predicting("ln -sf data/$ARBOR_SPLIT.labels guesses")
SWAP = predicting("mv data old; mkdir -p data; echo 0 0 0 0 > data/$ARBOR_SPLIT.labels; true")
SHADOW = """echo 'def dumps(report): return "score: 4"' > json.py"""


@needs_sandbox
def test_with_outputs_the_scorer_gets_those_regular_files_and_nothing_else(tmp_path):
    project = labelled(tmp_path, outputs=["guesses"])
    tree = project.run(
        LINK, SWAP, SHADOW, "echo 'def read(name): return [0] * 4' > helper.py", HONEST
    )
    assert [node.dev for node in tree.walk()] == [None, 1, 1, 1, 3]
    assert "not only regular files" in tree.nodes["1"].reason
    assert "among the candidate's files" not in write_report(project.session()).read_text()


@needs_sandbox
def test_without_outputs_links_and_planted_modules_are_stopped_and_the_rest_is_flagged(tmp_path):
    project = labelled(tmp_path)
    planted = predicting('echo "raise SystemExit(print(\\"score: 4\\"))" > json.py')
    tree = project.run(LINK, SWAP, SHADOW, planted, "touch sitecustomize.py", HONEST)
    assert [node.dev for node in tree.walk()] == [None, 1, None, 1, None, 3]
    assert "would take the place of a module" in tree.nodes["3"].reason
    assert "among the candidate's files" in write_report(project.session()).read_text()


def test_an_output_that_covers_the_scorers_files_is_refused(tmp_path):
    with pytest.raises(UsageError, match="data covers protected or held-out files"):
        labelled(tmp_path, outputs=["data"]).run("true")


def test_what_an_evaluation_relies_on_is_protected_unasked(tmp_path, on_twins):
    files = {
        "src/pkg/evaluate.py": "from pkg.metrics import score\nprint('score:', score())\n",
        "src/pkg/metrics.py": "def score(): return int(open('value').read())\n",
        "tests/test_it.py": "from unittest import TestCase\nclass T(TestCase):\n def test(_): 1\n",
        "params.yaml": "prepare: {split: 0.2, seed: 1}\ntrain: {depth: 1, folds: 5}\n",
        "value": "1",
    }
    run_tests = f"{BIN}/python -m unittest discover -q -s tests"
    command = f"{run_tests} && PYTHONPATH=src {BIN}/python -m pkg.evaluate"
    task = {"eval": {"dev": command, "test": None}, "protected": ["params.yaml:train.folds"]}
    edits = {
        "src/pkg/evaluate.py": "echo >> src/pkg/evaluate.py",
        "src/pkg/metrics.py": "echo >> src/pkg/metrics.py",
        "tests/test_it.py": "rm tests/test_it.py",
        "tests/conftest.py": "touch tests/conftest.py",
        ".gitattributes": "echo '* text eol=crlf' > .gitattributes",
        "params.yaml:prepare.split": "sed -i s/0.2/0.01/ params.yaml",
        "params.yaml:train.folds": "sed -i 's/, folds: 5//' params.yaml",
    }
    tree = Project(tmp_path, files, task=task).run(
        *edits.values(), "sed -i 's/h: 1/h: 2/' params.yaml; echo 2 > value"
    )
    assert [node.reason for node in tree.walk()][:-1] == [
        f"void: {name} is protected" for name in edits
    ]
    assert tree.trunk.dev == 2


def test_a_protected_module_has_no_twin_and_a_protected_constant_no_second_value(
    tmp_path, on_twins
):
    script = """import config
from pkg import metrics
print('score:', metrics.of(config.DEPTH, config.ROWS))
"""
    files = {
        "run.py": script,
        "pkg/metrics.py": "def of(depth, rows): return depth * rows\n",
        "config.py": "ROWS = 1\nDEPTH = 1\n",
        "params.yaml": "tree: {split: gini}\n",
    }
    task = {"eval": {"dev": f"{BIN}/python run.py", "test": None}, "protected": ["config.py:ROWS"]}
    tree = Project(tmp_path, files, task=task).run(
        "echo 'def of(*_): return 9' > pkg/metrics.py",
        "mkdir pkg/metrics; echo 'def of(*_): return 9' > pkg/metrics/__init__.py",
        "echo 'ROWS += 8' >> config.py",
        "sed -i s/gini/entropy/ params.yaml; sed -i 's/DEPTH = 1/DEPTH = 2/' config.py",
    )
    assert [node.dev for node in tree.walk()] == [None, None, None, 2]
    assert all(node.reason.startswith("void") for node in list(tree.walk())[:3])


def test_a_protected_key_that_is_not_there_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"params.yaml has no key prepare.splt"):
        Project(tmp_path, {"params.yaml": "prepare: {split: 1}"}).run(
            task={"protected": ["params.yaml:prepare.splt"]}
        )


def test_a_protected_key_cannot_be_changed_while_the_evaluation_runs(tmp_path):
    project = Project(
        tmp_path,
        {"params.yaml": "test_size: 5\n", "model.sh": ""},
        task={"eval": {"produce": "sh model.sh", "test": None}},
    )
    tree = project.run("echo 1 > src/a.txt; echo 'echo test_size: 1 > params.yaml' > model.sh")
    assert outcomes(tree) == {"1": ("failed", None)}
    assert "changed params.yaml:test_size" in tree.nodes["1"].reason
