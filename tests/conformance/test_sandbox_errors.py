"""No error of the sandbox is a node's verdict, and no command can pass its failure off as one."""

import asyncio
from dataclasses import replace

import pytest

from arbor.lab.sandbox.bubblewrap import Bubblewrap
from arbor.lab.sandbox.choice import choose_sandbox
from arbor.lab.sandbox.command import SandboxFailed
from arbor.lab.sandbox.landlock import Landlock
from arbor.lab.sandbox.unsealed import Unsealed
from tests.support.labs import DEV_ONLY, agents_worktree
from tests.support.model_server import ModelServer, call, in_turn
from tests.support.projects import EVAL, Project, outcomes

WIN = "echo 1 > src/a.txt"
# The hook is a further command in the worktree, which starts in task.folder after the executor.
HOOKS = {"after_executor": "hook.sh"}
BWRAPS_WORDS = "bwrap: Creating new namespace failed: No space for it"
# Stands in for `Sandbox.wrap`. Unlike a lambda, it can be pickled for an evaluation's job.
BROKEN_WRAP = f"echo '{BWRAPS_WORDS}' >&2; exit 1".format


@pytest.fixture
def break_sandbox_at(monkeypatch):
    """Makes listeners, which break the sandbox of the running study at an event of a given type."""
    sandboxes = []

    def choose(config):
        sandboxes.append(choose_sandbox(config))
        return sandboxes[-1]

    def listener_for(event_type):
        def listener(tree, event):
            if event.type == event_type:
                sandboxes[-1].wrap = BROKEN_WRAP

        return listener

    monkeypatch.setattr("arbor.lab.lab.choose_sandbox", choose)
    return listener_for


def assert_stopped_in(phase, tree):
    node = tree.nodes["1"]
    assert tree.stopped.reason == "error"
    assert BWRAPS_WORDS in tree.stopped.detail
    assert (node.status, node.phase) == ("running", phase)
    assert not node.measurements


def test_a_sandbox_that_cannot_start_stops_the_study_and_a_resume_finishes_the_node(
    tmp_path, break_sandbox_at
):
    project = Project(tmp_path, task=DEV_ONLY)
    assert_stopped_in("implement", project.run(WIN, listener=break_sandbox_at("began")))
    assert_stopped_in("measure", project.resume(listener=break_sandbox_at("implemented")))

    tree = project.resume()
    assert outcomes(tree) == {"1": ("merged", 51)}
    assert tree.cycles == 1


def test_a_models_shell_tool_does_not_swallow_the_error(tmp_path, on_twins, monkeypatch):
    for backend in (Bubblewrap, Landlock, Unsealed):
        monkeypatch.setattr(backend, "wrap", BROKEN_WRAP)
    script = in_turn(call("bash", command=WIN), call("finish", report="Done."))
    executor = {"kind": "llm", "command": None}
    with ModelServer(script) as server:
        project = Project(tmp_path, executor=executor, llm=server.llm(), sandbox={"mode": "off"})
        tree = project.run("Add one")
    assert_stopped_in("implement", tree)
    assert len(server.requests) == 1


def test_each_sandbox_tells_its_own_failure_from_the_commands(sealed, tmp_path, monkeypatch):
    with agents_worktree(sealed(tmp_path)) as worktree:
        for exit_code in (1, 126, 127):
            command = f"echo '{BWRAPS_WORDS}' >&2; exit {exit_code}"
            assert asyncio.run(worktree.run(command)) == (exit_code, f"{BWRAPS_WORDS}\n")

        for backend in (Bubblewrap, Landlock):
            monkeypatch.setattr(backend, "wrap", starting_in_a_missing_folder(backend.wrap))
        with pytest.raises(SandboxFailed, match="missing") as raised:
            asyncio.run(worktree.run("true"))
    assert "missing" not in raised.value.public


def starting_in_a_missing_folder(wrap):
    return lambda self, access, command: wrap(self, replace(access, folder="missing"), command)


def test_a_failure_that_looks_like_the_sandboxs_is_only_that_nodes(sealed, tmp_path):
    files = {
        "app/eval.sh": f"sh src/first.sh || exit\n{EVAL}",
        "app/src/first.sh": "",
        "app/src/base.txt": "0\n",
        "app/hook.sh": "",
    }
    project = sealed(tmp_path, files, task=DEV_ONLY | {"folder": "app"}, hooks=HOOKS)
    pretend = f'echo "{BWRAPS_WORDS}" >&2; exit 126'

    tree = project.run(pretend, f"echo '{pretend}' > src/first.sh", "cd ..; rm -r app", WIN)

    *others, last = tree.walk()
    assert tree.stopped.reason != "error"
    assert all(node.status in ("done", "failed") for node in others)
    assert "exited with code 126" in tree.nodes["2"].reason
    assert tree.nodes["3"].status == "failed"
    assert (last.status, last.dev) == ("merged", 51)
