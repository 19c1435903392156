import json
import math

import pytest
from typer.testing import CliRunner

from arbor.agents.intake.files import IntakeFiles
from arbor.cli import build
from arbor.cli.onboarding.contract import Contract
from arbor.cli.onboarding.intake import is_setting
from arbor.config.settings import Invocation
from arbor.errors import UsageError
from tests.support.model_server import KEY, ModelServer, Reply, call, error, in_turn
from tests.support.projects import Project

GOAL = 'Raise the score, "honestly": it\'s ${LOW}\n提高'
RESEARCH_CONFIG = """\
task: >
  Raise the score.
coordinator:
  max_cycles: 10  # enough
  merge_threshold: 5.0
"""
LONG_AUDIT_SECONDS = "arbor.cli.onboarding.evaluation._LONG_AUDIT_SECONDS"
DEV = ("task", "eval", "dev")
TEST = ("task", "eval", "test")


@pytest.fixture(autouse=True)
def no_audit_is_long(monkeypatch):
    """On a busy machine, intake would ask before its audit, and so take a line that is typed."""
    monkeypatch.setattr(LONG_AUDIT_SECONDS, math.inf)


def plain_project(path, files=None, ignored=None):
    """A repository that knows nothing of Arbor."""
    project = Project(path / "a b, 'c' ${d}", files, ignored)
    (project.path / "arbor.yaml").unlink()
    return project


def arbor(project, *args, typing=""):
    result = CliRunner().invoke(
        build(), [*args, "--cwd", str(project.path)], input=typing, catch_exceptions=False
    )
    return result.exit_code, result.output


def use(server, home):
    (home / ".arbor").mkdir(exist_ok=True)
    (home / ".arbor/config.yaml").write_text(json.dumps({"llm": server.llm()}))


def test_a_limit_in_dollars_that_cannot_be_kept_is_refused_as_it_is_typed(tmp_path):
    project = Project(tmp_path, strategist={"kind": "llm"}, llm={"model": "openai/unpriced"})
    contract = Contract(Invocation(cwd=project.path))
    with pytest.raises(UsageError, match=r"no known price.*budget\.tokens"):
        contract.override("budget.cost=$20")
    assert not contract.settings.config.budget.needs_prices

    contract.override("budget.cost=$20", "llm.input_price=1", "llm.output_price=2")
    assert contract.settings.config.budget.max_dollars == 20


def test_one_sentence_leads_to_a_contract_and_a_study(tmp_path, home):
    broken_on_held_out = (
        'if [ "$1" = holdout ]; then echo "LEAKED 87654"; exit 1; fi; sh score.sh "$1"'
    )
    files = {
        "README.md": "Run eval.sh.",
        "run.sh": broken_on_held_out,
        "src/a.test": "87604\n",
        "data/test.csv": "ROWS",
    }
    project = plain_project(tmp_path, files)
    project.git("mv", "eval.sh", "score.sh")
    project.git("commit", "-qm", "Rename")
    script = in_turn(
        Reply(calls=[("read", {"path": "README.md"}), ("read", {"path": "data/test.csv"})]),
        "Is higher better?",
        call(
            "propose",
            dev_command="sh run.sh dev",
            test_command="sh run.sh holdout",
            hidden=["data/test.csv"],
        ),
        call("propose", test_command="sh run.sh test"),
        call("propose", experiments=1, guards={"score": {"min": 0}}, is_timing=True),
    )
    study = [
        "strategist=none",
        "gate=margin",
        "executor=command",
        "executor.command='echo 5 > src/a.txt'",
        "ideas=[a]",
    ]
    with ModelServer(script) as server:
        use(server, home)
        typing = "It is.\nonly one experiment\ncoordinator.paralel=1\ncoordinator.parallel=1\ny\n"
        code, output = arbor(project, "start", GOAL, *study, "--run-name", "x", typing=typing)

    assert code == 0, output
    for line in (
        "Is higher better?",
        "baseline 50,",
        "baseline 87654,",
        "1 experiment, 1 at once",
        "Did you mean",
    ):
        assert line in output
    told = server.requests[-1].text
    assert "Run eval.sh." in told
    assert "on test, the evaluation failed. Its output is held out" in told
    assert not [word for word in ("ROWS", "LEAKED", "87654") if word in told]
    tree = project.session().load()
    assert tree.nodes["1"].status == "merged"
    assert tree.config.task.guards["score"].min == 0
    assert tree.config.task.eval.exclusive
    saved = project.settings()
    assert saved.config.without_secrets() == tree.stored_config
    assert saved.config.task.goal == GOAL
    assert "arbor.yaml" in tree.started.private_files


@pytest.mark.real
def test_intake_can_name_a_stages_metrics_file_dotted_metrics_and_data_and_hears_of_typed_settings(
    tmp_path, home
):
    stage = {
        "cmd": "cp data/given.yaml b.yaml; touch a.yaml",
        "deps": ["src"],
        "metrics": ["a.yaml", "b.yaml"],
    }
    files = {"dvc.yaml": json.dumps({"stages": {"score": stage}}), ".dvc/config": ""}
    project = Project(
        tmp_path, files, ignored={"data/given.yaml": "val:\n  acc: 0.5\n  top.5: 0.9\nval/f1: 1"}
    )
    (tmp_path / "arbor.yaml").unlink()
    guards = {"val.top.5": {"min": 0.8}, "val/f1": {"min": 0.5}}
    terms = {
        "dev_command": "dvc:score b.yaml",
        "metric": "val.acc",
        "guards": guards,
        "data": ["data/"],
    }
    with ModelServer(in_turn(call("propose", **terms), "Noted.")) as server:
        use(server, home)
        _, output = arbor(
            project,
            "start",
            "Raise it",
            typing="task.guards.val.top.5.max=2\nWhat is guarded?\nn\n",
        )
    assert "baseline 0.5" in output
    told = server.requests[-1].last
    assert "task.guards.val.top.5.max=2" in told
    assert "dvc:score b.yaml" in told and "val/f1" in told and "data/" in told


def test_the_user_is_asked_about_a_script_that_both_trains_and_scores(tmp_path, monkeypatch):
    launched = []
    monkeypatch.setattr("arbor.cli.launch.launch", lambda settings, *_: launched.append(settings))
    script = "class Model:\n    def fit(self): pass\nModel().fit()\nprint('score: 1')\n"
    project = plain_project(tmp_path, {"train.py": script})
    _, output = arbor(
        project, "start", "Raise it", "task.eval.dev=python3 train.py", typing="y\ny\n"
    )
    assert "May agents edit train.py?" in output
    assert launched[0].config.task.protected == ["!/train.py"]


def test_a_long_audit_can_be_declined(tmp_path, monkeypatch):
    monkeypatch.setattr(LONG_AUDIT_SECONDS, 0)
    project = plain_project(tmp_path)
    _, output = arbor(project, "start", "Raise it", "task.eval.dev=sh eval.sh", typing="n\nn\n")
    assert "Run it?" in output
    assert "The audit found" not in output


def test_an_older_project_file_goes_through_intake_untouched_and_then_needs_no_chat(
    tmp_path, home, monkeypatch
):
    launched = []
    monkeypatch.setattr("arbor.cli.launch.launch", lambda settings, *_: launched.append(settings))
    project = plain_project(tmp_path, {"research_config.yaml": RESEARCH_CONFIG})
    script = in_turn(
        "Which script?", call("propose", dev_command="sh eval.sh dev", experiments=99, goal="Other")
    )
    with ModelServer(script) as server:
        use(server, home)
        code, output = arbor(project, "start", "--yes")

    assert code == 0
    assert "merges rest on dev" in " ".join(output.split())
    assert "Nobody is there to answer" in server.requests[-1].last
    assert project.git("status", "--porcelain") == ""
    config = project.settings().config
    assert config == launched[0].config
    assert (config.task.eval.dev, config.task.goal) == ("sh eval.sh dev", "Raise the score.\n")
    assert config.coordinator.max_cycles == 10


def test_leaving_intake_saves_nothing_and_plugins_load_without_a_model(tmp_path):
    plugin = "eval_contract: {eval_cmd: exit 3}\nprofiles: {short: {max_cycles: 7}}"
    project = plain_project(tmp_path, {"plugins/mine.yaml": plugin})
    _, output = arbor(
        project, "start", typing="/plugin load mien\n/plugin load mine short\nRaise it\ny\nn\n"
    )
    assert "Did you mean mine?" in output
    assert "7 experiments" in output
    assert output.count("The baseline has no score") == 2
    assert "Nothing was saved or started." in output
    assert not list(project.path.rglob("*.jsonl"))
    assert not (project.path / "arbor.yaml").exists()


def test_without_a_sandbox_a_models_command_runs_only_once_the_user_agrees(tmp_path, home):
    project = plain_project(tmp_path)
    with ModelServer(in_turn(call("propose", dev_command=f"touch {tmp_path}/ran"))) as server:
        use(server, home)
        _, output = arbor(project, "start", "Raise it", "sandbox=off", typing="n\nn\n")
    assert "There is no sandbox" in output
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("args", "advice"),
    [
        (["Raise it"], "arbor setup"),
        (["--yes"], "needs a goal"),
        ([], "No answer came"),
        (["--run-name=a b"], "branch"),
    ],
)
def test_intake_that_cannot_go_on_says_why(tmp_path, args, advice):
    with pytest.raises(UsageError, match=advice):
        arbor(plain_project(tmp_path), "start", *args)


def test_a_sentence_is_not_taken_for_a_setting():
    assert not any(map(is_setting, ["lr=0.1 is too high", "Make x=1", "~ 5% faster"]))
    assert all(map(is_setting, ["max_cycles=3", "task.eval.dev=sh eval.sh", "~task.eval.test"]))


def test_intake_reads_code_and_docs_and_nothing_that_may_be_held_out(tmp_path):
    closed = [
        "test.csv",
        "cases.txt",
        "data/x.py",
        "Holdout.py",
        "test_set.yaml",
        "credentials.yaml",
        "mine.py",
    ]
    files = dict.fromkeys([*closed, "README.md", "lib/test_model.py"], "x")
    project = plain_project(
        tmp_path, files, ignored={".env": "x", "notes.md": "x", "corpus/b.csv": "x"}
    )
    (project.path / "link.py").symlink_to("test.csv")
    (project.path / "out.py").symlink_to(__file__)
    project.git("add", "-A")
    seen = IntakeFiles(project.settings("task.hidden=[mine.py]"))
    for path in ("README.md", "./lib/test_model.py"):
        assert seen.resolve(path).read_text() == "x"
    assert {"test.csv", "corpus/b.csv"} <= set(seen.paths())
    for path in [
        *closed,
        ".env",
        "notes.md",
        "link.py",
        "out.py",
        "..",
        __file__,
        ".git",
        ".git/config",
    ]:
        with pytest.raises(UsageError):
            seen.resolve(path)


def test_a_draft_fills_gaps_and_adds_safeguards_but_undoes_nothing(tmp_path):
    (tmp_path / "arbor.yaml").write_text("task: {eval: {test: {stage: mine}}, protected: [a]}")
    contract = Contract(Invocation(cwd=tmp_path))
    contract.draft({DEV: "d", TEST: "theirs", ("task", "protected"): ["b"]})
    contract.draft({("task", "protected"): ["c"]})
    task = contract.settings.config.task
    assert (task.eval.dev, task.eval.test.stage, task.protected) == ("d", "mine", ["a", "c"])


def test_what_is_saved_composes_to_what_was_confirmed_less_the_key(tmp_path):
    (tmp_path / "research_config.yaml").write_text(RESEARCH_CONFIG)
    contract = Contract(
        Invocation(cwd=tmp_path, overrides=["llm.api_key=SECRET", "profile=smoke"], goal=GOAL)
    )
    contract.use_plugin("mle_kaggle", "mle_bench_lite")
    contract.set({TEST: {"stage": "score"}})
    assert "SECRET" not in contract.save().read_text()
    again = Contract(Invocation(cwd=tmp_path))
    assert again.settings.config.without_secrets() == contract.settings.config.without_secrets()
    assert "replaces task.goal" in again.settings.notices[0]
    again.set({TEST: None})
    again.save()
    assert Contract(Invocation(cwd=tmp_path)).settings.config == again.settings.config
    assert (tmp_path / "research_config.yaml").read_text() == RESEARCH_CONFIG


def test_init_writes_a_contract_that_check_measures(tmp_path):
    project = plain_project(tmp_path, {"eval.sh": 'echo "loss: $((ARBOR_SEED % 1000))"'})
    code, output = arbor(
        project,
        "init",
        "gate=margin",
        typing='Lower it\n\n\nloss\ndown\nMin\n"my data/", src/base.txt\n',
    )
    assert code == 0
    assert "should be 'maximize' or 'minimize'" in output
    task = project.settings().config.task
    assert (task.eval.dev, task.eval.test, task.metric.direction) == (
        "bash eval.sh dev",
        None,
        "minimize",
    )
    assert task.protected == ["my data/", "src/base.txt"]
    _, output = arbor(project, "check", "--repeats", "2")
    assert "noise (standard deviation)" in output
    assert "the mean of 2 runs" in output


def test_setup_saves_a_model_that_answers_for_its_owner_only_and_keeps_the_rest(home):
    file = home / ".arbor/config.yaml"
    file.parent.mkdir()
    file.write_text(
        "llm:\n  provider: anthropic\n  model: old\ndefaults:\n  max_cycles: 7  # mine\n"
    )
    with ModelServer(in_turn(call("ready"))) as server:
        typing = f"no-provider\nopenai/scripted\n{server.url}/v1\n{KEY}\n"
        CliRunner().invoke(build(), ["setup"], input=typing, catch_exceptions=False)
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert file.stat().st_mode & 0o777 == 0o600
    assert "# mine" in file.read_text()
    config = Contract(Invocation(cwd=home)).settings.config
    assert (config.llm.model, config.coordinator.max_cycles) == ("openai/scripted", 7)


def test_setup_saves_nothing_when_the_call_fails(home):
    with ModelServer(in_turn(error(401, f"Bad key {KEY}"))) as server:
        result = CliRunner().invoke(
            build(), ["setup", "--model=openai/m", f"--base-url={server.url}", f"--api-key={KEY}"]
        )
    assert "Bad key" in str(result.exception)
    assert KEY not in f"{result.exception}{result.output}"
    assert not (home / ".arbor/config.yaml").exists()


def test_doctor_names_each_problem_with_its_cure(tmp_path, home):
    project = Project(tmp_path)
    with ModelServer(
        in_turn(call("look", names=["first"]), call("ready"), error(401, "Bad key"))
    ) as server:
        use(server, home)
        assert arbor(project, "doctor")[0] == 0
        project.write({"eval.sh": "changed"})
        code, output = arbor(project, "doctor")
    failures = [line for line in output.splitlines() if line.startswith("FAIL")]
    assert (code, len(failures)) == (2, 2)
    assert "arbor setup" in failures[0]
    assert "Commit or stash" in failures[1]
