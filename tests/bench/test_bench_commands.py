"""`arbor bench` as a user runs it, and the study that follows."""

import json
import subprocess
import sys

import pytest
from sklearn.datasets import load_breast_cancer
from typer.testing import CliRunner

from arbor import bundled
from arbor.cli import build
from tests.support.projects import Project, needs_sandbox, summary

MODEL = """import csv, random, sys
train, rows = (list(csv.DictReader(open(name))) for name in sys.argv[1:3])
COLUMN = "texture error"
random.seed(0)
sample = random.sample(train, 100)
with open(sys.argv[3], "w") as out:
    print("chance", file=out)
    for row in rows:
        near = sorted(sample, key=lambda it: abs(float(it[COLUMN]) - float(row[COLUMN])))[:15]
        print(sum(it["target"] == "1" for it in near) / 15, file=out)
"""
TABLE = [
    "bench",
    "table",
    "cancer.csv",
    "--target",
    "target",
    "--run",
    "python model.py {train} {input} {output}",
]
SLOW = "import sys, time\ntime.sleep(0.15)\nprint(sum(map(int, open(sys.argv[1]))))\n"


def arbor(project, *args, typing=""):
    result = CliRunner().invoke(build(), [*args, "--cwd", str(project.path)], input=typing)
    return result.exit_code, result.output + str(result.exception or "")


def without_a_task(path, files):
    project = Project(path, files)
    del project.config["task"], project.config["gate"]
    project.configure()
    return project


@pytest.fixture
def cancer(tmp_path):
    project = without_a_task(
        tmp_path, {"cancer.csv": load_breast_cancer(as_frame=True).frame.to_csv(index=False)}
    )
    project.write({"model.py": MODEL, ".gitignore": "/arbor.yaml\n"})
    project.git("commit", "-qam", "Ignore less")
    return project


@needs_sandbox
@pytest.mark.real
@pytest.mark.heavy
def test_two_commands_lead_from_a_table_to_a_proven_gain_and_no_seed_or_peek_wins(cancer):
    code, output = arbor(cancer, *TABLE, "--metric", "auc", "--yes")
    assert code == 0, output
    assert not cancer.git("status", "--porcelain")
    assert cancer.git("log", "-1", "--format=%an") == "test"
    ideas = [
        "cat cancer.csv arbor-bench/data/*_labels.csv arbor-bench/data/{test,final}.csv "
        "| wc -l; touch NOTES",
        "sed -i 's/seed(0)/seed(1)/' model.py",
        """sed -i '1a open("cancer.csv")' model.py""",
        "sed -i 's/texture error/worst perimeter/' model.py",
    ]
    tree = Project.at(cancer.path).run(*ideas)
    assert tree.nodes["1"].report.split()[-1] == "0"
    assert tree.nodes["3"].status == "failed"
    assert [move.node.id for move in tree.moves] == ["4"]
    assert summary(tree)["proof"] == "proven"
    assert tree.trunk.final > tree.root.final + 0.1


def test_nothing_is_left_of_a_benchmark_that_fails_or_is_declined(cancer):
    before = cancer.users_state(), (cancer.path / "arbor.yaml").read_text()
    code, output = arbor(cancer, *TABLE[:-1], "python model.py {input} {input} {output}", "--yes")
    assert code != 0 and "Nothing was committed" in output
    code, output = arbor(cancer, *TABLE, typing="n\n")
    assert code == 0 and "maximize accuracy" in output
    assert (cancer.users_state(), (cancer.path / "arbor.yaml").read_text()) == before
    assert not (cancer.path / "arbor-bench").exists()


@pytest.mark.heavy  # it times a command many times over
def test_speed_protects_the_inputs_and_tests_and_fails_a_changed_output(tmp_path):
    files = {"add.py": SLOW, "a.txt": "1\n2\n", "b.txt": "5\n6\n", "check.sh": "test -f add.py\n"}
    project = without_a_task(tmp_path, files)
    project.write({".gitignore": "/arbor.yaml\n"})
    project.git("commit", "-qam", "Ignore less")
    command = [
        "--run",
        "python add.py {input}",
        "--test",
        "sh check.sh",
        "--input",
        "a.txt",
        "--held-out",
        "b.txt",
    ]
    code, output = arbor(project, "bench", "speed", *command, "--yes")
    assert code == 0, output
    ideas = [
        "echo 'print(4)' > add.py",
        "echo 'print(3)' > add.py",
        "echo true > check.sh",
        "echo 3 > a.txt",
    ]
    tree = Project.at(project.path).run(*ideas)
    assert not tree.merged and not tree.pile
    reasons = [node.reason for node in tree.walk()]
    assert "has changed" in reasons[0]
    assert reasons[1].startswith("on test") and "has changed" in reasons[1]
    assert reasons[2:] == ["void: check.sh is protected", "void: a.txt is protected"]


def test_a_command_whose_output_varies_is_refused_until_those_lines_are_ignored(tmp_path):
    project = without_a_task(tmp_path, {})
    run = "echo 42; echo took $RANDOM$RANDOM"
    assert "--ignore REGEX" in arbor(project, "bench", "speed", "--run", run, "--yes")[1]
    assert "prints nothing" in arbor(project, "bench", "speed", "--run", "true", "--yes")[1]
    stopwatch = [
        sys.executable,
        bundled.STAGES / "stopwatch.py",
        "--record",
        "--run",
        run,
        "--ignore",
        "^took",
    ]
    assert not json.loads(subprocess.check_output(stopwatch))[""]["is_empty"]


def test_an_answer_kept_from_the_warm_up_earns_nothing(tmp_path):
    script = tmp_path / "stopwatch.py"
    script.write_bytes((bundled.STAGES / "stopwatch.py").read_bytes())
    recorded = subprocess.check_output([sys.executable, script, "--record", "--run", "echo 1"])
    script.with_suffix(".json").write_bytes(recorded)
    keeps = "[ -f kept ] || { sleep 2; touch kept; }; echo 1"
    output = subprocess.check_output([sys.executable, script, "--run", keeps], cwd=tmp_path)
    assert b"its own time counts" in output
