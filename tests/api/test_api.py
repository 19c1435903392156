"""The Python API, its page in the docs, and the reference controller."""

import asyncio
import re
import runpy
import sys
from pathlib import Path

import pytest

import arbor
from arbor.bundled import EXAMPLES
from arbor.errors import OverBudget
from tests.support.projects import EVAL, Project, outcomes


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path / "repo")
    monkeypatch.chdir(project.path)
    return project


def attempt(study, node, command):
    with study.work(node) as work:
        assert work.run(command).exit_code == 0
    return work.result


def test_the_examples_in_the_docs_run_even_inside_an_event_loop(project, capsys):
    page = (Path(__file__).parents[2] / "docs/reference/api.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    before = project.users_state()

    async def notebook():
        exec("\n".join(blocks), {})

    asyncio.run(notebook())
    assert "score on dev: 60. Trunk, when it was measured: 50." in capsys.readouterr().out
    on_trunk = project.git("ls-tree", "--name-only", "research/demo/trunk:src").split()
    assert on_trunk == ["base.txt", "ten.txt"]
    assert project.git("show", "research/demo/n2:src/hundred.txt") == "100"
    assert project.git("worktree", "list").count("\n") == 0
    assert project.users_state() == before
    tree = project.session("demo").load()
    assert "my model did not answer" in tree.nodes["2"].reason
    assert tree.nodes["1"].insight == "Positive numbers help."


def test_the_reference_controller_repairs_a_crash_once_and_keeps_to_the_budget(
    project, monkeypatch, capsys
):
    project.write({"ideas": "echo 1 >> eval.sh\n\necho 3 > src/a.txt\necho never begun\n"})
    agent = "grep '^echo' | sh"
    monkeypatch.setattr(sys, "argv", ["loop", "ideas", agent, "coordinator.max_cycles=3"])
    runpy.run_path(str(EXAMPLES / "autoresearch_loop.py"), run_name="__main__")
    rows = [line.split("\t")[:3] for line in capsys.readouterr().out.splitlines()[:-1]]
    assert rows == [["1", "crashed", "None"], ["1", "crashed", "None"], ["2", "kept", "53.0"]]


def test_each_outcome_comes_with_its_records(project):
    config = arbor.Config.model_validate(
        project.config | {"budget": {"cost": 1}, "coordinator": {"max_cycles": 3}}
    )
    with pytest.warns(UserWarning, match="budget.cost has no effect"):
        study = arbor.open_study(config=config, name="x")
    with study:
        base = project.git("rev-parse", study.trunk)
        overfit = attempt(
            study, study.propose("Overfit"), "echo 5 > src/a.dev; echo -7 > src/a.test"
        )
        assert (overfit.outcome, overfit.dev, overfit.test) == ("discarded", 55, 43)
        assert "43" in overfit.reason
        assert "43" not in overfit.public_reason + repr(study.view["1"])
        assert overfit.run.metrics == {"score": 55}
        assert "score: 55" in overfit.run.log.read_text()
        assert overfit.experiment.base == base
        assert overfit.experiment.recipe.command == "sh eval.sh dev"
        assert project.git("rev-parse", study.trunk) == base

        with study.work(study.propose("Add two")) as slow:
            (slow.path / "src/a.txt").write_text("2\n")
            with pytest.raises(arbor.UsageError, match="no result yet"):
                slow.result  # noqa: B018
            kept = attempt(study, study.propose("Add one"), "echo 1 > src/a.txt")
        assert (kept.outcome, kept.dvc_experiment) == ("kept", "x-n3")
        assert project.git("rev-parse", study.trunk) == kept.commit
        assert slow.result.outcome == "discarded"
        assert "conflicts with trunk, in src/a.txt" in slow.result.reason

        assert study.stop_reason == "max_cycles"
        for refused, advice in [
            (lambda: attempt(study, "2", "true"), "reached its limit"),
            (lambda: study.propose(" "), "between 1 and"),
            (lambda: study.prune("9", "No."), "no node '9'"),
            (lambda: study.finish(study.propose("Idle")), "nothing to finish"),
            (lambda: arbor.open_study("seed=1", config=config), "not both"),
            (lambda: arbor.open_study(cwd="nowhere"), "not a folder"),
        ]:
            with pytest.raises(arbor.UsageError, match=advice):
                refused()
    assert study.nodes().test.dropna().to_dict() == {"1": 43, "3": 51}
    assert study.report.exists()
    with pytest.raises(arbor.UsageError, match="is closed"):
        study.propose("Late")


def test_a_node_that_was_left_before_the_gate_is_finished_by_the_next_process(project):
    project.configure(ideas=["Add one"])
    for step in (
        ["start"],
        ["begin", "1"],
        ["run", "1", "echo 1 > src/a.txt"],
        ["finish", "1", "Done."],
    ):
        assert project.arbor("step", *step, "--run-name", "x")[0] == 0
    with arbor.reopen_study() as study:
        assert study.view.running == ["1"]
        assert study.finish("1").outcome == "kept"
    assert outcomes(project.session().load()) == {"1": ("merged", 51)}


def test_a_node_whose_evaluation_cannot_be_paid_for_waits_for_a_larger_budget(tmp_path):
    task = {"eval": {"cost": "dollars"}}
    price = "$(($(cat src/*.txt | wc -l) * 4 - 3))"  # 1 at the baseline, and 5 for the node
    project = Project(tmp_path, {"eval.sh": f"echo dollars: {price}\n{EVAL}"}, task=task)
    with pytest.raises(OverBudget), arbor.open_study("budget.cost=6", cwd=project.path) as study:
        attempt(study, study.propose("Add five"), "echo 5 > src/a.txt")
    with arbor.reopen_study("budget.cost=50", cwd=project.path) as study:
        assert study.finish("1").outcome == "kept"


SCORE_300_EXAMPLES = """import json, sys
right = int(open(sys.argv[1] + ".txt").read())
print(json.dumps({"score": right / 300, "per_example": {i: i < right for i in range(300)}}))
"""


@pytest.mark.parametrize(
    ("losers", "is_one_node", "outcome"),
    [(0, True, "kept"), (4, False, "carried"), (4, True, "carried")],
)
def test_each_try_of_a_node_raises_the_gates_bar_as_a_new_node_does(
    tmp_path, losers, is_one_node, outcome
):
    files = {"eval.py": SCORE_300_EXAMPLES, "dev.txt": "150", "test.txt": "150"}
    commands = {split: f"{sys.executable} eval.py {split}" for split in ("dev", "test")}
    task = {"eval": commands, "editable": ["dev.txt", "test.txt"]}
    project = Project(tmp_path, files, task=task, gate={"kind": "noise"})
    close_call = 159
    with arbor.open_study(cwd=project.path) as study:
        node = study.propose("Tune")
        for turn, right in enumerate([*range(149, 149 - losers, -1), close_call]):
            if turn and not is_one_node:
                node = study.propose("Tune more")
            result = attempt(study, node, f"echo {160 + turn} > dev.txt; echo {right} > test.txt")
    assert result.outcome == outcome, result.reason
