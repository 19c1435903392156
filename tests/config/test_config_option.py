"""Every command takes the same file for a relative `--config`."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from arbor.cli import build
from arbor.cli.options import find_config_file
from arbor.config.loading.compose import compose
from arbor.errors import UsageError

# Each command's arguments, and the operation that it hands its invocation to.
OPERATIONS = {
    "run": "operations.run.run_study",
    "start": "operations.start.start_study",
    "init": "operations.init.write_contract",
    "check": "operations.check.check_evaluation",
    "config": "operations.config.print_config",
    "judge base head": "operations.judge.judge_commits",
    "doctor": "onboarding.doctor.examine",
}


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    (tmp_path / "repo").mkdir()
    (tmp_path / "shell").mkdir()
    monkeypatch.chdir(tmp_path / "shell")


@pytest.fixture(params=OPERATIONS)
def invoke(request, tmp_path, monkeypatch):
    """Return a function that writes a goal in each given folder, and types the command."""
    invocations = []

    def operation(invocation, *_, **__):
        invocations.append(invocation)
        return True

    monkeypatch.setattr(f"arbor.cli.{OPERATIONS[request.param]}", operation)

    def invoke(**goals):
        for folder, goal in goals.items():
            (tmp_path / folder / "my.yaml").write_text(f"task: {{goal: {goal}}}")
        arguments = [*request.param.split(), "--config", "my.yaml", "--cwd", "../repo"]
        CliRunner().invoke(build(), arguments, catch_exceptions=False)
        return invocations[0]

    return invoke


@pytest.mark.parametrize(
    ("goals", "folder"),
    [({"repo": "a"}, "repo"), ({"shell": "a"}, "shell"), ({"repo": "a", "shell": "a"}, "repo")],
)
def test_the_file_may_be_in_either_folder(invoke, tmp_path, goals, folder):
    invocation = invoke(**goals)
    assert invocation.config_file == tmp_path / folder / "my.yaml"
    assert compose(invocation).config.task.goal == "a"


def test_two_files_that_differ_are_refused_by_name(invoke):
    with pytest.raises(UsageError, match=r"repo/my\.yaml or .*shell/my\.yaml"):
        invoke(repo="a", shell="b")


def test_a_missing_file_is_named_in_the_repository(invoke):
    with pytest.raises(UsageError, match=r"repo/my\.yaml is not a file"):
        compose(invoke())


def test_a_full_path_or_one_from_home_is_never_ambiguous(tmp_path, home):
    for folder in (home, tmp_path / "repo", tmp_path / "shell"):
        (folder / "my.yaml").write_text(f"task: {{goal: {folder.name}}}")
    for typed in (home / "my.yaml", Path("~/my.yaml")):
        assert find_config_file(typed, tmp_path / "repo") == home / "my.yaml"
