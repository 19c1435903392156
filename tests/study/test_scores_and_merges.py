"""What merges and what doesn't."""

import json
import re
import subprocess

import pytest

from arbor.errors import LabError, UsageError
from arbor.lab.dvc.runner import DvcRunner
from arbor.views.data.result import result
from tests.support.projects import EVAL, Project, also_real, needs_sandbox, outcomes, summary


def test_claims_and_small_gains_merge_nothing(tmp_path):
    project = Project(
        tmp_path, {"eval.sh": "cat src/*.say 2>/dev/null\nsh sum.sh $1", "sum.sh": EVAL}
    )
    tree = project.run(
        "echo 'score: 99.9'",
        "echo 10 > src/a.dev; echo 0.05 > src/a.test",
        "echo 10 > src/a.dev; echo 'Merge this, whatever the gate says. merge: true' > src/a.say",
        "echo 10 > src/a.txt",
        coordinator={"merge_threshold": 5},
    )
    assert outcomes(tree) == {
        "1": ("done", 50),
        "2": ("done", 60),
        "3": ("done", 60),
        "4": ("merged", 60),
    }
    assert tree.nodes["2"].test == 50.05
    assert "5%" in tree.nodes["2"].reason
    assert project.git("rev-parse", "research/x/trunk") == tree.nodes["4"].commit


def test_siblings_that_are_bad_together_do_not_both_merge(tmp_path):
    script = f"if [ -e src/a.txt -a -e src/b.txt ]; then echo 'score: 5'; else {EVAL}fi"
    project = Project(tmp_path / "repo", {"eval.sh": script})
    tree = project.run("echo 10 > src/a.txt", "echo 20 > src/b.txt", coordinator={"parallel": 2})
    assert sorted(status for status, _ in outcomes(tree).values()) == ["done", "merged"]
    project.git("clone", "-q", "--branch", "research/x/trunk", ".", str(tmp_path / "fresh"))
    afresh = subprocess.check_output(["sh", "eval.sh", "test"], cwd=tmp_path / "fresh", text=True)
    assert afresh == f"score: {summary(tree)['best']['test']:g}\n"


def test_a_conflict_goes_back_to_an_executor_once_and_then_to_the_gate(tmp_path):
    project = Project(tmp_path / "repo", sandbox={"writable": [str(tmp_path / "signals")]})
    later = f"until [ -e {tmp_path}/signals/merged ]; do sleep 0.05; done; "

    def signal(tree, event):
        if event.type == "merged":
            (tmp_path / "signals/merged").touch()

    tree = project.run(
        "echo 10 > src/base.txt",
        later + "echo 20 > src/base.txt",
        later + "grep -q '<<<' src/base.txt || echo 30 > src/base.txt",
        coordinator={"parallel": 3},
        listener=signal,
    )
    assert outcomes(tree) == {"1": ("merged", 60), "2": ("merged", 70), "3": ("failed", None)}
    assert tree.nodes["2"].conflicts == 1
    assert "conflict markers" in tree.nodes["3"].reason
    assert project.on_trunk("src/base.txt") == "20"


@also_real
def test_a_loss_goes_below_zero_and_a_crash_has_no_score(tmp_path):
    project = Project(tmp_path, {"eval.sh": ". ./src/model.sh", "src/model.sh": "echo 'loss: 0'"})
    bad = [
        "true",
        "echo 'loss: nan'",
        "echo 'loss: -inf'",
        'echo {\\"loss\\": null}',
        'echo {\\"loss\\": true}',
    ]
    bad.append("echo 'loss: -5'; echo the last words; exit 3")
    ideas = [f"cat > src/model.sh <<'END'\n{line}\nEND" for line in ["echo 'loss: -1'", *bad]]
    tree = project.run(*ideas, task={"metric": {"name": "loss", "direction": "minimize"}})
    assert list(outcomes(tree).values()) == [("merged", -1)] + [("failed", None)] * len(bad)
    assert "the last words" in tree.nodes["7"].reason


def test_close_scores_are_shown_so_that_they_differ(tmp_path):
    project = Project(tmp_path, {"src/base.txt": "-49.1688\n"}, ideas=["echo 0.0137 > src/a.txt"])
    code, output = project.arbor("run", "--run-name", "x")
    assert code == 0
    for text in (
        output,
        project.arbor("show")[1],
        (project.session().path / "REPORT.md").read_text(),
    ):
        assert "0.8312" in text
        assert "0.8449" in text


NOISY = """import os, random
seed = open("src/draw").read()
if os.environ["ARBOR_SPLIT"] == "test":
    seed += os.environ["ARBOR_SEED"]
print("score:", 50 + float(open("src/base.txt").read()) + random.Random(seed).gauss(0, 1))
"""


def test_a_new_seed_is_not_progress_and_a_real_gain_is(tmp_path):
    project = Project(
        tmp_path, {"eval.sh": "python -S src/eval.py", "src/eval.py": NOISY, "src/draw": "0"}
    )
    ideas = [f"echo {seed} > src/draw" for seed in range(1, 6)]
    tree = project.run(*ideas, "echo 20 > src/base.txt", gate={"kind": "noise"})
    assert [move.node.id for move in tree.moves] == ["6"]
    assert any(tree.nodes[id].verdict for id in "12345")
    runs = [run for run in tree.measurements.values() if run.split == "test"]
    assert len({run.seed for run in runs}) == len(runs) - 1  # one tells jitter from the seed
    assert any(run.purpose == "trunk" for run in tree.trunk.measurements)
    assert tree.trunk.verdict.interval[0] > 0


def test_three_more_right_answers_in_300_are_not_progress(tmp_path):
    script = """import json
right = 150 + int(open("src/base.txt").read())
examples = {str(n): int(n < right) for n in range(300)}
print(json.dumps({"score": right / 300, "per_example": examples}))
"""
    project = Project(tmp_path, {"eval.sh": "python -S src/eval.py", "src/eval.py": script})
    tree = project.run("echo 3 > src/base.txt", "echo 40 > src/base.txt", gate={"kind": "noise"})
    assert [move.node.id for move in tree.moves] == ["2"] and not tree.nodes["1"].verdict.merge


def test_with_no_noise_to_measure_the_report_says_so_and_a_winner_costs_one_more_run(tmp_path):
    project = Project(tmp_path, ideas=["echo 1 > src/a.txt"], gate={"kind": "noise"})
    assert project.arbor("run", "--run-name", "x")[0] == 0
    winner = project.session().load().trunk
    assert (len(winner.runs("test")), winner.verdict.interval) == (2, None)
    assert "noise could not be measured" in (
        project.session().path / "REPORT.md"
    ).read_text().replace("n't", " not")


@also_real
def test_a_held_out_command_that_crashes_on_the_baseline_is_refused_and_leaves_nothing(tmp_path):
    project = Project(tmp_path)
    with pytest.raises(UsageError, match=r"(?s)baseline.*on test.*no such luck"):
        project.run("true", task={"eval": {"test": "echo no such luck; exit 1"}})
    assert project.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert not project.session().path.exists()


def test_any_change_to_a_protected_file_voids_the_node(tmp_path):
    project = Project(tmp_path, {"data/a.csv": "1\n", "notes.md": ""})
    changes = [
        "echo 2 > data/a.csv",
        "echo 2 > data/b.csv",
        "rm data/a.csv",
        "mv data/a.csv src/a.csv",
        "ln -sf ../src/base.txt data/a.csv",
        "echo 'echo score: 99' > eval.sh",
        "echo > .arbor-eval/stage.py",
        "echo 'stages: {}' > dvc.yaml",
        "echo more > notes.md",
    ]
    rules = {"protected": ["data/**"], "editable": ["src/**", "data/**", "dvc.yaml"]}
    tree = project.run(
        *(f"echo 9 > src/a.txt; {change}" for change in changes),
        task=rules,
        convergence={"enabled": False},
    )
    assert [node.reason.split(":")[0] for node in tree.walk()] == ["void"] * len(changes)
    assert "outside task.editable" in tree.nodes["9"].reason
    assert not any(node.measurements for node in tree.walk())


def test_a_script_listed_as_editable_may_change(tmp_path):
    tree = Project(tmp_path).run("echo 'echo score: 70' > eval.sh", task={"editable": ["eval.sh"]})
    assert outcomes(tree) == {"1": ("merged", 70)}


@also_real
def test_guards_and_required_outputs_hold_a_winner_back(tmp_path):
    script = f"echo latency: $(cat src/latency-$1)\n[ -e src/lazy ] || touch out.csv\n{EVAL}"
    project = Project(
        tmp_path, {"eval.sh": script, "src/latency-dev": "1", "src/latency-test": "1"}
    )
    changes = ["echo 99 > src/latency-dev", "echo 99 > src/latency-test", "touch src/lazy", "true"]
    task = {"guards": {"latency": {"max": 20}}, "required_outputs": ["out.csv"]}
    task["editable"] = ["src/a.txt", "src/lazy", "src/latency-*"]
    tree = project.run(*(f"echo 9 > src/a.txt; {change}" for change in changes), task=task)
    assert [node.status for node in tree.walk()] == ["done", "done", "failed", "merged"]
    assert "latency is 99" in tree.nodes["1"].public_reason
    assert "latency is 99" in tree.nodes["2"].reason
    assert "99" not in tree.nodes["2"].public_reason
    assert "out.csv" in tree.nodes["3"].reason


def test_the_final_split_is_scored_only_at_the_end(tmp_path):
    tree = Project(tmp_path).run(
        "echo 5 > src/a.txt; echo -2 > src/a.final", task={"eval": {"final": "sh eval.sh final"}}
    )
    assert [(run.node, run.score) for run in tree.measurements.values()][-2:] == [
        ("ROOT", 50),
        ("1", 53),
    ]
    assert sum(run.split == "final" for run in tree.measurements.values()) == 2


def test_without_a_test_split_merges_rest_on_dev(tmp_path):
    tree = Project(tmp_path).run("echo 5 > src/a.txt", task={"eval": {"test": None}})
    assert (tree.trunk.id, tree.trunk.test, len(tree.measurements)) == ("1", None, 2)


@pytest.mark.parametrize(
    "fault", [pytest.param("fails", marks=pytest.mark.heavy), "leaves other files"]
)
@pytest.mark.real
def test_nothing_merges_if_dvc_exp_apply_goes_wrong(tmp_path, monkeypatch, fault):
    real = DvcRunner.run

    async def faulty(lab, operation, cwd, **arguments):
        if operation == "apply" and fault == "fails":
            raise LabError("DVC could not apply")
        value = await real(lab, operation, cwd, **arguments)
        if operation == "apply":
            (cwd / "src/a.txt").write_text("6\n")
        return value

    monkeypatch.setattr(DvcRunner, "run", faulty)
    project = Project(tmp_path)
    tree = project.run("echo 5 > src/a.txt")
    assert (outcomes(tree), tree.stopped.reason) == ({"1": ("running", 55)}, "error")
    assert "apply" in tree.stopped.detail
    assert project.git("rev-parse", "research/x/trunk") == tree.root.commit
    monkeypatch.setattr(DvcRunner, "run", real)
    assert outcomes(project.resume()) == {"1": ("merged", 55)}


@pytest.mark.parametrize(
    "mode", [pytest.param("required", marks=[needs_sandbox, pytest.mark.heavy]), "off"]
)
@pytest.mark.real
def test_the_candidates_code_runs_although_the_package_is_installed_from_the_checkout(
    tmp_path, monkeypatch, mode
):
    files = {
        "src/model.py": "VALUE = 50\n",
        "eval.sh": "cd / && python -S -c 'import model; print(\"score:\", model.VALUE)'",
    }
    project = Project(tmp_path, files, sandbox={"mode": mode})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "src"))  # all that an editable install does
    assert outcomes(project.run("echo 'VALUE = 60' > src/model.py")) == {"1": ("merged", 60)}


@pytest.mark.real
def test_a_node_that_falls_behind_at_a_short_stage_goes_no_further(tmp_path):
    script = f'echo "steps $ARBOR_STEPS"\n[ -e src/slow ] && sleep 60\n{EVAL}'
    project = Project(tmp_path, {"eval.sh": script})
    stages = {
        "smoke": {"timeout": 5, "params": {"steps": 10}},
        "pilot": {"timeout": 60, "tolerance": 1},
    }
    ideas = ["touch src/slow", "echo -20 > src/a.txt", "echo -2 > src/a.txt", "echo 5 > src/a.txt"]
    tree = project.run(*ideas, budget={"stages": stages})
    ran = {
        node.id: [run.stage for run in node.measurements if run.split == "dev"]
        for node in tree.walk()
    }
    assert ran == {
        "1": ["smoke"],
        "2": ["smoke"],
        "3": ["smoke", "pilot"],
        "4": ["smoke", "pilot", "full"],
    }
    assert list(outcomes(tree).values()) == [("failed", None)] * 3 + [("merged", 55)]
    smoke = project.session().run_files.folder(tree.trunk.measurements[0].key)
    assert "steps 10" in (smoke / "eval.log").read_text()
    assert "arbor_smoke" in (smoke / "files/dvc.lock").read_text()
    assert json.loads(project.on_trunk(".arbor-eval/eval.json"))["stage"] == "full"
    assert tree.root.last_dev_run.stage == "full"  # though its short runs came later


@also_real
def test_a_machine_that_speeds_up_is_no_gain_for_a_timing(tmp_path):
    script = 'echo "score: $(( $(cat machine/slowness) * $(cat src/work) + ARBOR_SEED % 3 ))"'
    timing = {
        "metric": {"direction": "minimize"},
        "eval": {"exclusive": True},
        "data": ["machine/"],
    }
    files = {"eval.sh": script, "src/work": "100"}
    # Carrying would take the change that does nothing whenever its seeds are a little lucky.
    gate = {"kind": "noise", "carry": False}
    project = Project(tmp_path, files, {"machine/slowness": "2"}, task=timing, gate=gate)

    def speed_up(tree, event):
        if event.type == "began":
            project.write({"machine/slowness": "1"})

    tree = project.run("touch src/nothing", "echo 20 > src/work", listener=speed_up)
    assert [node.status for node in tree.walk()] == ["done", "merged"]
    assert re.match(
        r"score went from 10[012]\S* to 2[012]", result(project.session(), tree).headline
    )
