"""What the command line imports, and that loading it lazily changes nothing that a user sees."""

import json
import subprocess
import sys

import pytest
from typer.main import get_command

from arbor.cli import build
from arbor.cli.app import dispatch
from arbor.text import plain
from tests.support.projects import Project

ENGINE = {"dvc", "hydra", "litellm", "mcp", "optuna", "pandas", "sklearn", "starlette", "textual"}
DECLARATIONS = ("arbor.cli.app", "arbor.cli.commands", "arbor.cli.help", "arbor.cli.options")
LIST_MODULES_AT_EXIT = """
import atexit, json, sys
atexit.register(lambda: print(json.dumps(list(sys.modules)), file=sys.stderr))
from arbor.cli import main
main()
"""


def modules_imported_by(*args):
    command = [sys.executable, "-c", LIST_MODULES_AT_EXIT, *args]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    return set(json.loads(process.stderr.splitlines()[-1]))


def exit_code_and_output(capsys, app, args):
    with pytest.raises(SystemExit) as stop:
        app(args)
    return stop.value.code, plain("".join(capsys.readouterr()))


def beyond_declarations(modules):
    arbor_modules = {name for name in modules if name.startswith("arbor.")} - {"arbor.cli"}
    return {name for name in arbor_modules if not name.startswith(DECLARATIONS)}


def test_help_imports_no_operation_and_nothing_heavy():
    modules = modules_imported_by("--help")
    assert not modules & {*ENGINE, "asyncio", "numpy", "pydantic", "rich.markdown"}
    assert not beyond_declarations(modules)


def test_a_commands_own_help_imports_no_operation():
    # Typer imports pydantic as soon as it parses a command's arguments.
    modules = modules_imported_by("run", "--help")
    assert not modules & ENGINE
    assert not beyond_declarations(modules)


def test_show_imports_only_what_reads_a_study(tmp_path):
    Project(tmp_path, ideas=["echo 5 > src/a.txt"]).run()
    modules = modules_imported_by("show", "--cwd", str(tmp_path))
    assert not modules & {*ENGINE, "arbor.agents", "arbor.handover", "arbor.lab", "arbor.study"}
    operations = {name for name in modules if name.startswith("arbor.cli.operations.")}
    assert operations == {"arbor.cli.operations.show"}


@pytest.mark.parametrize("word", ["--help", "-h", "help"])
def test_help_lists_every_command_once_with_the_everyday_ones_first(capsys, monkeypatch, word):
    monkeypatch.setenv("COLUMNS", "80")
    code, output = exit_code_and_output(capsys, dispatch, [word])

    # A summary that needed a second line would add a word to these.
    listed = [line.split()[0] for line in output.splitlines() if line.startswith("  ")]
    listed.remove("arbor")  # the second line of the usage
    assert code == 0
    assert listed[:5] == ["setup", "start", "run", "show", "ship"]
    assert sorted(listed) == sorted(get_command(build()).commands)


def test_help_before_a_command_is_that_commands_help(capsys):
    expected = exit_code_and_output(capsys, dispatch, ["ship", "--help"])
    assert "--pr" in expected[1]
    assert exit_code_and_output(capsys, dispatch, ["help", "ship"]) == expected


def test_a_mistyped_command_gets_a_suggestion(capsys):
    code, output = exit_code_and_output(capsys, dispatch, ["shwo"])
    assert code == 2
    assert "Did you mean 'show'?" in output
