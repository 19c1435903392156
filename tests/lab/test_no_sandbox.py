"""Machines without a sandbox, such as Macs."""

import os
import shutil

import psutil
import pytest

from arbor.errors import UsageError
from arbor.lab.compute.local import LocalCompute
from arbor.lab.sandbox.bubblewrap import Bubblewrap
from arbor.lab.sandbox.landlock import Landlock
from tests.support.labs import DEV_ONLY, agents_worktree, as_agent, output_of
from tests.support.projects import BIN, EVAL, Project, outcomes

WIN = "echo 1 > src/a.txt"
MERGED = {"1": ("merged", 51)}


@pytest.fixture(autouse=True)
def no_sandbox(monkeypatch):
    monkeypatch.setattr(Bubblewrap, "probe", staticmethod(lambda: "bubblewrap is not installed"))
    monkeypatch.setattr(Landlock, "probe", staticmethod(lambda: "this kernel has no Landlock"))


def test_no_command_changes_the_users_inputs_through_a_link(tmp_path):
    for name in ("ignored", "committed"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "rows").write_text("1\n2\n")
    count_rows = "cat data/rows data/*/rows big/rows src/*.txt | wc -l"
    files = {
        "eval.sh": f"sh src/first.sh; echo score: $({count_rows})",
        "src/first.sh": "",
        ".gitignore": "/data\narbor.yaml\n",
    }
    project = Project(tmp_path / "repo", files, {"data/rows": "1\n2\n"}, task=DEV_ONLY)
    (project.path / "data/more").symlink_to(tmp_path / "ignored")
    (project.path / "big").symlink_to(tmp_path / "committed")
    project.git("add", "big")
    project.git("commit", "-qm", "Link the data")
    grow = "for file in data/rows data/more/rows big/rows; do chmod u+w $file; seq 99 > $file; done"

    tree = project.run(grow, f"echo '{grow}' > src/first.sh", WIN)

    assert outcomes(tree) == {"1": ("done", 7), "2": ("failed", None), "3": ("merged", 8)}
    for folder in ("repo/data", "ignored", "committed"):
        assert (tmp_path / folder / "rows").read_text() == "1\n2\n"
    assert project.on_trunk("big") == str(tmp_path / "committed")
    assert not (project.session().path / "work/inputs").exists()


def test_a_folder_that_the_user_opens_is_not_copied(tmp_path):
    project = Project(
        tmp_path, ignored={"data/cache/old": ""}, sandbox={"writable": ["data/cache"]}
    )
    as_agent(project, "touch data/cache/new")
    assert (tmp_path / "data/cache/new").exists()


@pytest.mark.parametrize(
    "team", [{"strategist": {"kind": "llm"}}, {"executor": {"kind": "llm", "command": None}}]
)
def test_a_model_writes_code_only_once_the_sandbox_is_turned_off(tmp_path, team, on_twins):
    project = Project(
        tmp_path, llm={"model": "openai/scripted", "base_url": "http://127.0.0.1:9"}, **team
    )
    with pytest.raises(UsageError, match="add sandbox=off"):
        project.run(WIN)
    assert not project.events()
    assert project.run(WIN, sandbox={"mode": "off"}, coordinator={"max_cycles": 0}).root.dev == 50


def test_verify_says_that_commands_run_unconfined(tmp_path, on_twins):
    project = Project(tmp_path)
    project.run(WIN)
    code, output = project.arbor("verify", "x", "sandbox=off", "--yes")
    assert code == 0
    assert "run unconfined" in output
    assert "sandbox" not in output


def test_library_paths_outlive_a_shell_that_drops_them_as_apples_does(tmp_path, home, monkeypatch):
    (home / "bash").write_text(
        f'#!/bin/sh\nunset DYLD_LIBRARY_PATH; exec {shutil.which("bash")} "$@"\n'
    )
    (home / "bash").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}:{os.environ['PATH']}")
    check = """[ "$DYLD_LIBRARY_PATH" = '/a b/$c' ]"""
    task = DEV_ONLY | {"vars": {"DYLD_LIBRARY_PATH": "/a b/$c"}, "prepare": check}
    project = Project(tmp_path, {"eval.sh": f"{check} || exit\n{EVAL}"}, task=task)
    assert outcomes(project.run(f"{check} && {WIN}")) == MERGED


def test_a_detached_process_that_shows_no_variables_ends_with_its_command(tmp_path):
    seconds = f"600.{os.getpid()}"
    with agents_worktree(Project(tmp_path)) as worktree:
        output_of(worktree, f"(env -i setsid sleep {seconds} > /dev/null 2>&1 &); sleep 0.3")
        commands = [process.info["cmdline"] for process in psutil.process_iter(["cmdline"])]
    assert ["sleep", seconds] not in commands


def test_jobs_can_be_started_without_a_fork(tmp_path, monkeypatch):
    monkeypatch.setattr("arbor.lab.compute.local.START_METHOD", "spawn")
    monkeypatch.setattr("arbor.lab.compute.machines.LocalCompute", LocalCompute)
    assert Project(tmp_path, task=DEV_ONLY).run().root.dev == 50


def test_a_virtual_environment_is_copied_with_its_links(tmp_path):
    script = (
        """.venv/bin/python -c 'import sys; open(sys.prefix + "/pyvenv.cfg"); print("score: 1")'"""
    )
    project = Project(
        tmp_path, {"eval.sh": script, ".gitignore": ".venv\narbor.yaml\n"}, task=DEV_ONLY
    )
    psutil.Popen([BIN / "python", "-m", "venv", "--without-pip", tmp_path / ".venv"]).wait()
    assert project.run("chmod -R u+w .venv/; rm .venv/pyvenv.cfg").nodes["1"].dev == 1
    assert (tmp_path / ".venv/pyvenv.cfg").exists()
