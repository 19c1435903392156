"""The stand-alone script that DVC runs, as a command."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from arbor import bundled
from arbor.lab.repo import scaffold
from tests.support.readings import report_of


class Project:
    def __init__(self, root):
        self.root = root
        self.folder = root / ".arbor-eval"
        self.folder.mkdir(parents=True)
        for path, content in scaffold.compiled_stage().items():
            (root / path).write_bytes(content)

    def command(self, step, commands, params=None, **spec):
        spec = {"split": "dev", "stage": "full", "metric": "score", "commands": commands, **spec}
        (self.folder / "eval.json").write_text(json.dumps(spec))
        (self.folder / "params.json").write_text(
            json.dumps({"node": "n1.2", "seed": 7, **(params or {})})
        )
        return [sys.executable, "-I", "-S", ".arbor-eval/stage.py", step]

    def run(self, step, commands, **spec):
        return subprocess.run(
            self.command(step, commands, **spec), cwd=self.root, capture_output=True, text=True
        )

    def score(self, command, **spec):
        return self.run("score", {"score": command}, **spec)

    def file(self, name):
        path = self.folder / f"{name}.json"
        return json.loads(path.read_text()) if path.exists() else None


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "repo")


def test_standard_error_is_read_only_where_standard_output_has_no_score(project):
    project.score("echo score: 1 >&2")
    assert project.file("metrics") == {"score": 1}
    project.score("echo score: 2; echo score: 1 >&2")
    assert project.file("metrics") == {"score": 2}


def test_groups_are_saved_beside_the_examples_and_are_no_metrics(project):
    report = {"score": 1, "per_example": {"a": 1, "b": 0, "c": 1}, "groups": {"a": 7, "b": "x"}}
    project.score(f"echo '{json.dumps(report)}'")
    assert project.file("groups") == {"a": "7", "b": "x"}
    assert project.file("metrics") == {"score": 1}


def test_a_score_is_saved_and_both_streams_are_echoed(project):
    result = project.score("cat; echo warning >&2; echo score: -1")
    assert (result.returncode, result.stdout, result.stderr) == (0, "score: -1\n", "warning\n")
    assert project.file("metrics") == {"score": -1}


def test_the_metrics_file_beats_standard_output(project):
    report = '{"score": 2, "per_example": {"a": true, "b": 0.5}}'
    project.score(f"""echo '{report}' > "$ARBOR_METRICS"; echo score: 1""")
    assert (project.file("metrics"), project.file("examples")) == ({"score": 2}, {"a": 1, "b": 0.5})


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("echo score: 1; printf oops >&2; exit 3", "exited with code 3"),
        ("echo score: 1; kill -9 $$", "killed by signal 9"),
        ("""echo '{"score": 1}' > .arbor-eval/metrics.json""", 'has no "score"'),
        ("echo score: 1", "left no 'out-dev.csv'"),
    ],
)
def test_a_failure_leaves_no_score_and_ends_with_its_cause(project, command, cause):
    for name in ("metrics", "examples", "partial"):
        (project.folder / f"{name}.json").write_text('{"score": 99}')
    result = project.score(command, required_outputs=["out-{split}.csv"])
    last = result.stderr.splitlines()[-1]
    assert result.returncode == 1 and last.startswith("arbor: ") and cause in last
    assert project.file("metrics") is project.file("examples") is None
    assert project.file("partial") != {"score": 99}


def test_the_command_gets_its_variables(project):
    command = "echo $ARBOR_SPLIT $ARBOR_STAGE $ARBOR_SEED $ARBOR_NODE $ARBOR_MAX_STEPS $MODE "
    command += "{node_id} ${N:-1} ${cwd} {x}"
    result = project.run(
        "produce", {"produce": command}, params={"max-steps": 5}, vars={"MODE": "fast", "cwd": "c"}
    )
    assert result.stdout == "dev full 7 1.2 5 fast 1.2 1 c {x}\n"


def test_an_awkward_path_survives_any_quoting(tmp_path):
    project = Project(tmp_path / 'it\'s "a" $HOME `x` \\ {split}')
    forms = ["{cwd}", '"{cwd}"', "'{cwd}'", '"$(printf %s {cwd})"', "\"$(printf %s '{cwd}')\""]
    command = "# don't\n: \\' \"it's\" ${#N}; printf '%s\\n' " + " ".join(forms)
    lines = project.run("produce", {"produce": command}).stdout.splitlines()
    assert lines == [str(project.root)] * len(forms)


def test_prepare_runs_only_outside_a_study(project, monkeypatch):
    assert project.run("prepare", {"prepare": "echo made"}).stdout == "made\n"
    monkeypatch.setenv("ARBOR_STUDY", "x")
    assert project.run("prepare", {"prepare": "echo made"}).stdout == ""


def test_added_dependencies_reach_the_candidate_but_not_a_separate_scorer(project):
    setup = 'mkdir -p "$PIP_PREFIX"/{bin,lib/python3.9/site-packages}'
    commands = dict.fromkeys(("produce", "score"), 'echo "$PYTHONPATH $PATH"')
    project.run("setup", {"setup": setup})
    assert project.run("produce", commands).stdout.count(".arbor-deps") == 2
    assert project.run("score", commands).stdout.count(".arbor-deps") == 0
    assert project.score(commands["score"]).stdout.count(".arbor-deps") == 2


def test_a_detached_child_that_holds_the_pipe_is_not_waited_for(project):
    project.score("sleep 600 & echo pid: $!; echo score: 1")
    metrics = project.file("metrics")
    os.kill(int(metrics["pid"]), signal.SIGKILL)
    assert metrics["score"] == 1


def test_a_killed_run_leaves_its_last_report_as_partial_evidence(project):
    command = project.command(
        "score", {"score": "echo score: 1; sleep 0.05; echo score: 2; sleep 600"}
    )
    with subprocess.Popen(
        command, cwd=project.root, stdout=subprocess.DEVNULL, start_new_session=True
    ) as process:
        deadline = time.monotonic() + 60
        while project.file("partial") != {"score": 2} and time.monotonic() < deadline:
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGKILL)
    assert (project.file("partial"), project.file("metrics")) == ({"score": 2}, None)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.heavy  # it prints 200 MB
def test_200_mb_of_progress_is_read_in_flat_memory(project):
    progress = f"yes 'score: 0.1 [{'#' * 60}]' | head -c 200000000 | tr '\\n' '\\r'"
    peak = "awk '/VmHWM/ {print \"peak_kb:\", $2}' /proc/$PPID/status"
    command = project.command("score", {"score": f"{progress}; echo; echo score: 0.9; {peak}"})
    subprocess.run(command, cwd=project.root, stdout=subprocess.DEVNULL, check=True)
    assert project.file("metrics")["score"] == 0.9
    assert project.file("metrics")["peak_kb"] < 60_000


def test_it_runs_from_its_source_as_under_dvc_repro_and_leaves_no_bytecode(project):
    (project.root / scaffold.COMPILED).unlink()
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(bundled.STAGES / "arbor_stage", project.root / scaffold.PACKAGE, ignore=ignore)
    project.score("echo score: 3")
    assert project.file("metrics") == {"score": 3}
    assert not list(project.root.rglob("__pycache__"))


def test_a_step_of_a_study_imports_nothing_that_was_left_in_its_folder(project):
    (project.root / scaffold.PACKAGE).mkdir()
    for name in ("json.py", "arbor_stage/__init__.py", "arbor_stage/steps.py"):
        (project.folder / name).write_text("raise SystemExit(9)")
    assert project.score("echo score: 3").returncode == 0


def test_a_plain_score_loads_no_reader_of_tools_and_no_advice(project):
    command = project.command("score", {"score": """echo '{"score": 1}'"""})
    command[1:1] = ["-X", "importtime"]
    imports = subprocess.run(command, cwd=project.root, capture_output=True, text=True).stderr
    assert "arbor_stage.reader" in imports
    assert not [name for name in ("tool_", "advice", "tempfile", "shutil") if name in imports]


def test_the_line_and_its_shape_are_saved_and_the_shape_holds_a_later_run(project):
    project.score("echo epoch 1 score=2; echo score: 3")
    reading = project.file("reading")
    assert (reading["line"], reading["timing"]) == ("score: 3", False)
    result = project.score("echo epoch 1 score=9", params={"shape": reading["shape"]})
    assert result.returncode == 1 and "as the baseline does" in result.stderr


def test_where_may_name_the_split(project):
    project.score("echo '[dev] score: 1'; echo '[test] score: 2'", where="[{split}]")
    assert project.file("metrics")["score"] == 1


def test_the_file_that_lm_eval_names_by_the_date_is_read_and_removed(project, monkeypatch):
    temporary = project.root / "tmp"
    temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    (project.root / "report").write_text(report_of("lm-eval-group.json"))
    project.score('cp report "${ARBOR_METRICS%.json}_2026-01-02T10-11-12.json"', metric="acc")
    assert project.file("metrics")["acc"] == 15 / 32
    assert not list(temporary.iterdir())


def test_without_a_study_each_step_gets_an_empty_folder_for_checkpoints(tmp_path):
    project = Project(tmp_path)
    count = 'echo x >> "$ARBOR_CHECKPOINTS/a"; echo "score: $(wc -l < "$ARBOR_CHECKPOINTS/a")"'
    assert [project.score(count).stdout.split() for _ in range(2)] == [["score:", "1"]] * 2
