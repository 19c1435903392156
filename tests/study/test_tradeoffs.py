"""Further objectives, the main metric's tolerance, and guards against the baseline."""

import json

import pytest

from arbor.errors import UsageError
from tests.support.projects import Project, summary

# Each metric is the number in its file, but the latency is too low, right and too high in turn.
# Noise from the seed would change with the tree's hash, and now and then break a guard by chance.
# Only on the twins can an evaluation count its runs like this.
SCRIPT = """import json, os
names = ("score", "latency_ms", "memory_mb", "recall")
metrics = {name: float(open(f"src/{name}").read()) for name in names}
with open(os.path.expanduser("~/runs"), "a") as runs:
    metrics["latency_ms"] *= 1 + 0.03 * (runs.tell() % 3 - 1)
    runs.write(".")
print(json.dumps(metrics))
"""


def study(path, script=SCRIPT, **task):
    files = {
        "score.py": script,
        "src/score": "0.9",
        "src/latency_ms": "100",
        "src/memory_mb": "200",
        "src/recall": "0.8",
    }
    commands = {"dev": "python3 -S score.py", "test": "python3 -S score.py test"}
    return Project(path, files, task={"eval": commands, **task}, gate={"kind": "noise"})


def sets(**values):
    return "; ".join(f"echo {value} > src/{name}" for name, value in values.items())


def merged(tree):
    return [node.id for node in tree.merged]


def test_the_same_score_at_a_fifth_of_the_latency_wins_and_every_view_shows_it(tmp_path):
    project = study(
        tmp_path,
        metric={"exact": True},
        objectives={"latency_ms": "min"},
        guards={"memory_mb": {"worse_by": "10%", "direction": "minimize"}},
    )
    project.configure(
        ideas=[sets(latency_ms=99.5), sets(latency_ms=20), sets(latency_ms=5, score=0.89)]
    )
    code, output = project.arbor("run", "--run-name", "x")
    tree, folder = project.session().load(), project.session().path
    assert (code, merged(tree), summary(tree)["proof"]) == (0, ["2"], "proven"), output
    assert "better in latency_ms, but score is 0.89" in tree.nodes["3"].reason
    for view in (output, project.arbor("show")[1], (folder / "REPORT.md").read_text()):
        assert "at most 10% above the baseline" in view
    headline = summary(tree)["headline"]
    assert headline["sentence"].startswith("latency_ms went from") and headline["gain"] == 0
    assert json.loads(project.arbor("show", "--json")[1])["objectives"][0]["best"] == pytest.approx(
        20, rel=0.1
    )
    assert (
        "](front-1.svg)" in (folder / "REPORT.md").read_text()
        and "node 3: 0.89" in (folder / "front-1.svg").read_text()
    )


def test_losses_within_the_tolerance_cannot_add_up_and_no_objective_pays_for_another(tmp_path):
    objectives = {"latency_ms": "minimize", "memory_mb": "minimize"}
    project = study(
        tmp_path, SCRIPT.replace("0.03", "0"), objectives=objectives, metric={"tolerance": 0.01}
    )
    ideas = [sets(score=0.95), sets(score=0.943, memory_mb=100), sets(score=0.936, memory_mb=50)]
    tree = project.run(*ideas, sets(memory_mb=10, latency_ms=150), sets(score=0.94, memory_mb=90))
    assert merged(tree) == ["1", "2", "5"]


def test_worse_by_counts_from_the_baseline_and_holds_both_ways_without_a_direction(tmp_path):
    guards = {
        "memory_mb": {"worse_by": "10%"},
        "recall": {"worse_by": 0.05, "direction": "maximize"},
        "latency_ms": {"worse_by": "3%", "direction": "minimize"},
    }
    ideas = [
        sets(score=0.91, memory_mb=215),
        sets(score=0.92, memory_mb=230),
        sets(score=0.93, recall=0.7),
        sets(score=0.94, recall=0.99, latency_ms=101),
        sets(score=0.95, latency_ms=105),  # some single runs are within the limit
        sets(score=0.96, memory_mb=100),
    ]
    tree = study(tmp_path, guards=guards).run(*ideas)
    assert merged(tree) == ["1", "4"]
    assert "memory_mb is 230, over 10% from the baseline's 200" in tree.nodes["2"].reason
    assert "set task.guards.memory_mb.direction" in tree.nodes["6"].reason
    close_call = tree.nodes["5"]
    assert "latency_ms is" in close_call.reason and len(close_call.runs("test")) > 3


def test_an_objective_that_is_not_reported_is_refused_at_the_start(tmp_path):
    with pytest.raises(UsageError, match=r"task\.objectives names latency, but"):
        study(tmp_path, objectives={"latency": "minimize"}).run("true")
