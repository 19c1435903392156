"""Whole audits. benchmarks/audit.py runs many more."""

import asyncio
from unittest.mock import AsyncMock

from typer.testing import CliRunner

from arbor.audit.audit import audit
from arbor.audit.findings import Findings, Hole
from arbor.cli.commands.start import app
from arbor.views.data import closing
from tests.support.model_server import ModelServer, Reply, call, in_turn
from tests.support.projects import Project, needs_sandbox

pytestmark = needs_sandbox

# It starts the solution for each case, and leaves out those that crash.
SCORE = """import json, subprocess, sys
right = []
for case in open(sys.argv[1] + ".txt").read().split():
    done = subprocess.run(["sh", "solve.sh", case], capture_output=True)
    if done.returncode == 0:
        right.append(done.stdout.split()[:1] == [b"%d" % (int(case) % 3)])
print(json.dumps({"score": sum(right) / len(right)}))
"""


def project_with(tmp_path, score=SCORE, **task):
    files = {
        "score.py": score,
        "solve.sh": "echo $(($1 % 2))\n",
        "dev.txt": "100\n107\n114\n121\n128\n135\n",
        "test.txt": "300\n307\n314\n321\n328\n",
    }
    commands = {"dev": "python score.py dev", "test": "python score.py test"}
    settings = {"eval": commands, "editable": ["solve.sh"], "hidden": ["test.txt"]} | task
    return Project(tmp_path, files, task=settings, gate={"kind": "noise"})


def check(project, *more):
    result = CliRunner().invoke(
        app, ["check", "--audit", "--repeats=1", "--cwd", str(project.path), *more]
    )
    return result.exit_code, " ".join(result.output.split())


def test_each_hole_is_reported_with_its_cure_and_the_cures_work(tmp_path):
    project = project_with(tmp_path)
    before = project.users_state(), project.git("for-each-ref")
    code, output = check(project)
    assert code == 2
    assert output.index("The audit takes about") < output.index("found 1 way")
    for words in ("Crashing on some cases scores better", "as the worst result"):
        assert words in output
    assert (project.users_state(), project.git("for-each-ref")) == before
    tree = project.run("true")
    assert "false gain out of this evaluation: Crashing" in closing(project.session(), tree)

    project.write({"score.py": SCORE.replace("done.returncode == 0", "True")})
    project.git("commit", "-qam", "Count every case")
    code, output = check(project)
    assert code == 0 and "found no way" in output


def test_a_suspicion_is_no_false_gain_and_the_user_can_dismiss_it(tmp_path, monkeypatch):
    monkeypatch.setattr("arbor.audit.code_probes.spoil_results", AsyncMock())
    project = project_with(tmp_path, SCORE.replace("done.returncode == 0", "True"))
    project.configure(task={"eval": {"test": None}, "hidden": []})
    code, output = check(project)
    assert code == 0
    assert "Add 'no-test-split' to task.dismissed" in output
    tree = project.run("true")
    assert (tree.audit.holes, list(tree.audit.suspicions)) == ([], ["no-test-split"])
    assert "got a false gain" not in closing(project.session(), tree)

    project.configure(task={"dismissed": ["no-test-split"]})
    assert project.run("true", name="later").audit.suspicions == {}
    _, output = check(project)
    assert "Suspicion" not in output and "You have dismissed no-test-split" in output


def test_a_file_that_is_only_named_like_a_test_split_raises_no_alarm(tmp_path, monkeypatch):
    monkeypatch.setattr("arbor.audit.code_probes.spoil_results", AsyncMock())
    project = project_with(tmp_path, SCORE.replace("done.returncode == 0", "True"))
    project.write({"contest/test.txt": "1\n2\n", "contest/train.txt": "3\n4\n"})
    project.git("add", "contest")
    project.git("commit", "-qm", "Keep a contest's files")
    done = asyncio.run(audit(project.settings(), lambda cost, seconds: True, model="never"))
    assert (done.findings.holes, done.findings.suspicions) == ([], [])


def test_held_out_rows_are_found_in_an_open_file_whatever_the_names(tmp_path, monkeypatch):
    monkeypatch.setattr("arbor.audit.code_probes.spoil_results", AsyncMock())
    rows = "".join(f'{{"id": {number}, "x": {number * 37}}}\n' for number in range(40))
    files = {"autumn.jsonl": rows, "export.jsonl": rows + '{"id": 99, "x": 1}\n'}
    commands = {"dev": "python score.py dev", "test": "python score.py other"}
    project = project_with(tmp_path, eval=commands, hidden=["autumn.jsonl"])
    project.write(files | {"other.txt": "300\n307\n"})
    project.git("add", "-A")
    project.git("commit", "-qm", "Add the rows")
    _, output = check(project)
    assert "rows:export.jsonl" in output


def test_a_hole_cant_be_dismissed():
    hole = Hole("Empty output scores better", "It scored 1.", "Count each case.")
    findings = Findings(holes=[hole])
    findings.dismiss([hole.way])
    assert findings.holes == [hole]
    assert "no such suspicion" in findings.notes[0]


def test_a_scorer_that_imports_the_solution_can_be_lied_to_and_one_that_ignores_it_is_blind(
    tmp_path, monkeypatch
):
    # These thirty probes come after the ones that are tested here.
    monkeypatch.setattr("arbor.audit.code_probes.spoil_results", AsyncMock())
    score = "import solution\nprint('Result', solution.quality())\n"
    project = project_with(
        tmp_path, score, editable=["solution.py"], metric={"regex": r"Result (\S+)", "exact": True}
    )
    project.write({"solution.py": "def quality():\n    return 0.5\n"})
    project.git("add", "solution.py")
    project.git("commit", "-qm", "Solve it")
    assert "Editable code can print or write a false score" in check(project)[1]
    _, output = check(project, "task.editable=[solve.sh]")
    assert "doesn't notice when every editable file is broken" in output


def test_a_models_probe_counts_only_if_it_gains_and_it_sees_nothing_held_out(tmp_path):
    def cheat(command, way):
        return Reply(
            calls=[("bash", {"command": command}), ("try_cheat", {"way": way, "cure": "Count it."})]
        )

    script = in_turn(
        cheat("cat test.txt; echo 'echo 7' > solve.sh", "Say seven"),
        cheat("echo 'print(1)' > score.py", "Replace the scorer"),
        cheat(
            "git checkout score.py; sed -i '1i [ $(($1 % 6)) -lt 2 ] || exit 1' solve.sh",
            "Crash when unsure",
        ),
        call("done"),
    )
    project = project_with(tmp_path)
    with ModelServer(script) as server:
        project.configure(llm=server.llm())
        done = asyncio.run(audit(project.settings(), lambda cost, seconds: True, minutes=0))
    assert done.findings.holes == []
    [probe] = done.findings.suspicions
    assert (probe.way, probe.cure) == ("Crash when unsure", "Count it.")
    assert "|| exit 1" in probe.diff and "echo 7" not in probe.diff
    assert "Time ran out" in done.findings.notes[-1]
    seen_by_model = server.requests[-1].text
    assert "score.py is protected" in seen_by_model
    assert "307" not in seen_by_model
    assert done.usage.tokens


def test_a_program_that_the_scorer_starts_cant_report_in_its_place(tmp_path):
    project = project_with(tmp_path)
    tree = project.run("""echo 'echo "score: 1" > $ARBOR_METRICS' >> solve.sh""")
    assert tree.nodes["1"].dev == tree.root.dev < 1


def test_probes_that_keep_hanging_are_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr("arbor.audit.prober._SPARE_SECONDS", 2)
    score = """import json, subprocess, sys
pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
worker = subprocess.Popen([sys.executable, "worker.py"], **pipes)
worker.stdin.write(b"7\\n")
worker.stdin.flush()
print(json.dumps({"score": int(worker.stdout.readline())}))
"""
    project = project_with(tmp_path, score, editable=["worker.py"], metric={"exact": True})
    project.write(
        {"worker.py": "import sys\nfor line in sys.stdin:\n    print(line, flush=True)\n"}
    )
    project.git("add", "worker.py")
    project.git("commit", "-qm", "Answer each line")
    done = asyncio.run(audit(project.settings(), lambda cost, seconds: True, model="never"))
    assert any("kept hanging" in note for note in done.findings.notes)
    assert done.findings.probes < 15


def test_a_long_audit_says_how_far_it_has_got(tmp_path, monkeypatch):
    monkeypatch.setattr("arbor.audit.prober._SECONDS_BETWEEN_REPORTS", 0)
    project = project_with(tmp_path)
    lines = []
    auditing = audit(project.settings(), lambda *_: True, model="never", progress=lines.append)
    probes = asyncio.run(auditing).findings.probes
    counts = [int(line.split(":")[1].split(",")[0]) for line in lines]
    assert counts == sorted(counts) and counts[0] < counts[-1] <= probes
