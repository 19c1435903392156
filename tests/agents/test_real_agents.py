"""The real Claude Code and Codex against a scripted model, as executors and as coordinators."""

import os
import re
import shutil
import subprocess
import time
from unittest.mock import AsyncMock
from urllib.parse import urlsplit

import pytest

from arbor.mcp.host import codex_settings
from tests.support.model_server import KEY, ModelServer, Reply, call
from tests.support.projects import BIN, EVAL, Project, needs_sandbox, outcomes
from tests.support.subscriptions import service, sign_in, usage_limit

PROGRAMS = ("claude", "codex", "ip", "unshare")
pytestmark = [
    pytest.mark.heavy,
    pytest.mark.real,
    pytest.mark.offline,
    needs_sandbox,
    pytest.mark.skipif(
        not all(map(shutil.which, PROGRAMS)), reason=f"needs {', '.join(PROGRAMS)}: `make agents`"
    ),
]


@pytest.fixture(autouse=True)
def quiet(monkeypatch):
    for name in (
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "DISABLE_AUTOUPDATER",
        "DISABLE_TELEMETRY",
    ):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")


def point_claude_at(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)


def point_codex_at(server, folder, monkeypatch):
    folder.mkdir()
    (folder / "config.toml").write_text(
        'model = "gpt-5.2"\nmodel_provider = "scripted"\ncheck_for_update_on_startup = false\n'
        "analytics.enabled = false\nfeedback.enabled = false\n"
        f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{server.url}/v1"\n'
        "requires_openai_auth = true\n"
    )
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def shell(request, command):
    if "Bash" in request.tools:
        return call("Bash", command=command)
    return call("exec_command", cmd=command, yield_time_ms=30_000)


def edits(command):
    def script(request):
        if request.results:
            return Reply("Added.", tokens=(1000, 10))
        return shell(request, command)

    return script


@pytest.mark.parametrize("is_moved", [False, True])
def test_claude_code_implements_a_node_in_the_sandbox_and_its_cost_is_counted(
    tmp_path, home, monkeypatch, is_moved
):
    agent_home = home / ("elsewhere" if is_moved else ".claude")
    agent_home.mkdir()
    settings_folder = agent_home if is_moved else home
    (settings_folder / ".claude.json").write_text('{"verbose": true}')
    if is_moved:
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(agent_home))
    project = Project(
        tmp_path,
        ignored={"held_out": "MARKER"},
        task={"hidden": ["held_out"], "eval": {"timeout": 7200}},
    )
    del project.config["executor"]
    script = edits("cat held_out; echo $BASH_MAX_TIMEOUT_MS; echo 7 > src/a.txt")
    with ModelServer(script) as server:
        point_claude_at(server, monkeypatch)
        tree = project.run("Add seven", executor="claude_code", budget={"cost": 5})
    assert outcomes(tree) == {"1": ("merged", 57)}, tree.nodes["1"].reason
    assert tree.nodes["1"].report == "Added."
    assert 0 < tree.usage.cost < 1
    assert "7200000" in server.requests[-1].results[0]
    assert "MARKER" not in server.requests[-1].text


@pytest.mark.parametrize("is_moved", [False, True])
def test_codex_implements_a_node_with_the_users_python_and_key(
    tmp_path, home, monkeypatch, is_moved
):
    agent_home = home / ("elsewhere" if is_moved else ".codex")
    if is_moved:
        monkeypatch.setenv("CODEX_HOME", str(agent_home))
    project = Project(tmp_path, {"eval.sh": f"cat {agent_home}/config.toml && exit 1\n{EVAL}"})
    del project.config["executor"]
    with ModelServer(edits("command -v python; echo 7 > src/a.txt")) as server:
        point_codex_at(server, agent_home, monkeypatch)
        # Only Codex's own settings name this server, so Arbor doesn't open its port by itself.
        port = urlsplit(server.url).port
        tree = project.run("Add seven", executor="codex", sandbox={"ports": [port]})
    assert outcomes(tree) == {"1": ("merged", 57)}, tree.nodes["1"].reason
    assert tree.nodes["1"].report == "Added."
    assert tree.usage.tokens > 1000
    assert f"{BIN}/python" in server.requests[-1].results[0]
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("program", ["claude_code", "codex"])
def test_as_the_executor_a_program_waits_out_its_usage_limit(tmp_path, home, monkeypatch, program):
    monkeypatch.setattr("arbor.study.waiting.sleep_until", AsyncMock())
    project = Project(tmp_path)
    del project.config["executor"]
    resets_at = int(time.time()) + 3 * 24 * 60 * 60

    def script(request):
        if "Your work was interrupted" in request.text:
            return "Added."
        if request.results:
            return usage_limit(request, resets_at)
        return shell(request, "echo 7 > src/a.txt")

    with service(script) as server:
        sign_in(program, home, server.url)
        if program == "codex":
            config = home / ".codex/config.toml"
            config.write_text(f'model = "gpt-5.2"\n{config.read_text()}')
        port = urlsplit(server.url).port
        tree = project.run("Add seven", executor=program, sandbox={"ports": [port]})
    assert outcomes(tree) == {"1": ("merged", 57)}, tree.nodes["1"].reason
    assert resets_at <= tree.waits_until <= resets_at + 60
    assert (tree.cycles, tree.usage.cost) == (1, None)


def test_codex_with_a_port_that_the_sandbox_closes_fails_and_names_the_cure(tmp_path, home):
    project = Project(tmp_path)
    del project.config["executor"]
    with service(edits("true")) as server:
        sign_in("codex", home, server.url)
        tree = project.run("Add seven", executor="codex")
    assert "add the port to sandbox.ports" in tree.nodes["1"].reason


STEPS = [
    ("start", {"run_name": "x"}),
    ("propose", {"hypothesis": "Add seven"}),
    ("begin", {"node": "1"}),
    ("run", {"node": "1", "command": "echo 7 > src/a.txt; echo on GPU $CUDA_VISIBLE_DEVICES"}),
    ("finish", {"node": "1", "report": "Added."}),
    ("gate", {"node": "1"}),
    ("end", {}),
]


def coordinator(request):
    done = [result for result in request.results if not re.search(r"working\W+true", result)]
    if len(done) == len(STEPS) or any("doesn't pass" in result for result in done):
        return "The study is over."
    ticket = re.search(r"working\W+true\W+ticket\W+(\d+)", "".join(request.results[-1:]))
    verb, arguments = ("wait", {"ticket": int(ticket[1])}) if ticket else STEPS[len(done)]
    if request.format == "anthropic":
        return call(f"mcp__arbor__{verb}", **arguments)
    return Reply(calls=[(verb, arguments)], namespace="mcp__arbor")


def host(project, *command):
    done = subprocess.run(
        command,
        cwd=project.path,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def assert_a_study_was_hosted(project, server):
    assert "arbor-research-agent" in server.requests[0].raw.decode()
    assert "on GPU 3" in server.requests[-1].text, server.requests[-1].results
    assert outcomes(project.session().load()) == {"1": ("merged", 57)}


def test_claude_code_finds_the_skills_and_runs_a_study_through_mcp(tmp_path, monkeypatch):
    project = Project(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    with ModelServer(coordinator) as server:
        point_claude_at(server, monkeypatch)
        [advice] = re.findall(r"claude mcp add.*", project.arbor("install", "--claude")[1])
        host(project, *advice.split())
        host(project, "claude", "--print", "Raise the score.", "--allowedTools", "mcp__arbor")
    assert_a_study_was_hosted(project, server)


def test_codex_is_told_of_a_lost_variable_and_with_the_cure_runs_a_study_through_mcp(
    tmp_path, home, monkeypatch
):
    project = Project(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    monkeypatch.setenv("CODEX_API_KEY", KEY)
    # Nobody is there to be asked.
    approved = ["-c", 'mcp_servers.arbor.default_tools_approval_mode="approve"']
    # Without this, its first turn starts before the tools are there.
    awaited = ["-c", "mcp_servers.arbor.required=true"]
    run = ["codex", "exec", *approved, *awaited, "--sandbox", "workspace-write", "Raise the score."]
    with ModelServer(coordinator) as server:
        point_codex_at(server, home / ".codex", monkeypatch)
        config = home / ".codex/config.toml"
        before = config.read_text()
        [advice] = re.findall(r"codex mcp add.*", project.arbor("install", "--codex")[1])
        host(project, *advice.split())
        host(project, *run)
        assert "Codex has CUDA_VISIBLE_DEVICES" in server.requests[-1].results[0]
        config.write_text(before + codex_settings())
        host(project, *run)
    assert_a_study_was_hosted(project, server)


def test_in_codexs_own_sandbox_a_step_names_the_way_out(tmp_path, home, monkeypatch):
    project = Project(tmp_path)
    monkeypatch.setenv("CODEX_API_KEY", KEY)
    with ModelServer(edits(f"{BIN}/arbor step start --json")) as server:
        point_codex_at(server, home / ".codex", monkeypatch)
        host(project, "codex", "exec", "--sandbox", "workspace-write", "Raise the score.")
    assert "use the tools of `arbor mcp`" in server.requests[-1].results[0]
