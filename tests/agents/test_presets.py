"""Coding agents as executors.

mini-swe-agent is the real one. Scripts play the rare endings of the other two.
"""

import json
import os

import pytest

from arbor.agents import team
from arbor.errors import UsageError
from tests.support.model_server import KEY, ModelServer, Reply, call
from tests.support.projects import Project, needs_sandbox, outcomes

# The hypothesis is a shell command, which ends by printing what the real program would.
STAND_IN = """#!/bin/sh
brief=$(cat)
case "$brief" in *"# Your hypothesis"*) ;; *) exit 9 ;; esac
echo "$@" > "src/flags-$ARBOR_NODE"
cat ~/.claude/login ~/.codex/login > src/logins
echo "${ANTHROPIC_API_KEY%%-*}/${CODEX_API_KEY%%-*}" >> src/logins
eval "$ARBOR_HYPOTHESIS"
"""


@pytest.fixture
def project(tmp_path, home, monkeypatch):
    programs = tmp_path / "bin"
    programs.mkdir()
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    for name, variable in (("claude", "ANTHROPIC_API_KEY"), ("codex", "CODEX_API_KEY")):
        (programs / name).write_text(STAND_IN)
        (programs / name).chmod(0o755)
        (home / f".{name}").mkdir()
        (home / f".{name}/login").write_text(f"{name}'s login\n")
        monkeypatch.setenv(variable, f"{name:-<10}0123456789")
    project = Project(tmp_path / "repo")
    del project.config["executor"]
    project.configure()
    return project


def prints(*events):
    return "; ".join(f"echo '{json.dumps(event)}'" for event in events)


def claude_says(cost, subtype="success", **more):
    usage = {
        "input_tokens": 10,
        "cache_creation_input_tokens": 20,
        "cache_read_input_tokens": 70,
        "output_tokens": 5,
    }
    result = {
        "type": "result",
        "subtype": subtype,
        "is_error": subtype != "success",
        "total_cost_usd": cost,
    }
    return prints(result | {"usage": usage} | more)


@needs_sandbox
def test_claude_code_gets_its_own_login_and_what_is_left_of_the_budget(project):
    tree = project.run(
        f"echo 1 > src/a.txt; echo a warning >&2; {claude_says(0.25, result='Added one.')}",
        f"{claude_says(0, is_error=True, result='Not logged in')}; exit 1",
        f"echo 2 > src/b.txt; {claude_says(0.5, 'error_max_turns')}; exit 1",
        "sleep 60",
        "never begun",
        executor={"kind": "claude_code", "timeout": 3},
        llm={"executor_model": "anthropic/claude-opus-4-1"},
        budget={"cost": 2},
    )
    statuses = [node.status for node in tree.walk()]
    assert statuses == ["merged", "failed", "merged", "done", "pending"]
    assert tree.nodes["1"].report == "Added one."
    assert "Claude Code failed: Not logged in" in tree.nodes["2"].reason
    assert "limit of turns" in tree.nodes["3"].report
    assert project.on_trunk("src/logins") == "claude's login\nclaude/"
    assert project.on_trunk("src/flags-1").startswith("--print --permission-mode acceptEdits")
    assert project.on_trunk("src/flags-3").endswith(
        "json --max-turns 50 --max-budget-usd 1.7500 --model claude-opus-4-1"
    )
    # The run that was cut short told no cost, so all that it was allowed counts as spent.
    assert (tree.stopped.reason, tree.usage.cost, tree.usage.tokens) == ("cost", 2, 315)


@needs_sandbox
def test_codex_reports_its_last_message_and_its_tokens(project):
    messages = [
        {"type": "item.completed", "item": {"type": "agent_message", "text": text}}
        for text in ("Hm.", "Done.")
    ]
    done = {
        "type": "turn.completed",
        "usage": {"input_tokens": 90, "cached_input_tokens": 40, "output_tokens": 10},
    }
    tree = project.run(
        f"echo 1 > src/a.txt; seq 9000; {prints(*messages, done)}",
        prints({"type": "turn.failed", "error": {"message": "Out of quota"}}),
        "echo 1 > src/b.txt; echo Some other format",
        executor="codex",
    )
    assert outcomes(tree) == {"1": ("merged", 51), "2": ("failed", None), "3": ("failed", None)}
    assert tree.nodes["1"].report == "Done."
    assert (tree.usage.tokens, tree.usage.cost) == (100, None)
    assert "Out of quota" in tree.nodes["2"].reason
    assert "Some other format" in tree.nodes["3"].reason
    assert project.on_trunk("src/logins") == "codex's login\n/codex"
    assert project.on_trunk("src/flags-1").endswith(
        "allow_login_shell=false --json --sandbox danger-full-access -"
    )


@pytest.mark.heavy
@pytest.mark.real
def test_the_real_mini_swe_agent_implements_a_node_that_merges(project):
    def script(request):
        if not request.results:
            return call("bash", command="echo 7 > src/a.txt; sh eval.sh dev")
        submit = ("bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"})
        return Reply(f"It printed {json.loads(request.last)['output']}", [submit], tokens=(1000, 0))

    with ModelServer(script) as server:
        llm = server.llm(input_price=1, output_price=1)
        tree = project.run(
            "Add seven", executor="mini_swe_agent", llm=llm, budget={"node": {"cost": 1}}
        )
    assert outcomes(tree) == {"1": ("merged", 57)}, tree.nodes["1"].reason
    assert tree.nodes["1"].report == "It printed score: 57"
    assert "Add seven" in server.requests[0].text
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert tree.usage.tokens > 1000
    assert tree.usage.cost == pytest.approx(tree.usage.tokens / 1e6)
    assert project.on_trunk("src/a.txt") == "7"


@pytest.mark.parametrize(
    ("overrides", "advice"),
    [
        ("executor=codex budget.cost=5", "Codex reports no cost"),
        ("executor=claude_code budget.node.tokens=5", "no limit on tokens"),
        ("executor=mini_swe_agent budget.cost=5 llm.model=openai/scripted", "no known price"),
        ("executor=command executor.command=true budget.node.cost=1", "budget.node can't be kept"),
        ("executor=claude_code sandbox.network=false", "must reach its model"),
        ("executor=codex llm.executor_base_url=http://127.0.0.1:1", "its own server setting"),
        ("executor=codex executor.command=nosuchagent", "not on PATH"),
    ],
)
def test_a_setting_that_an_agent_cannot_honour_is_refused(project, overrides, advice):
    with pytest.raises(UsageError, match=advice):
        team.check(project.settings("ideas=[one]", *overrides.split()).config, project.path)


def test_one_executor_takes_the_place_of_another(project):
    project.configure(executor="claude_code")
    assert project.settings("executor=llm").config.executor.command is None
    settings = team.resolve(project.settings("executor=codex", "executor.max_turns=5"))
    assert settings.config.executor.logins == ["~/.codex"]
    assert "max_turns has no effect" in settings.notices_for("arbor")[-1]
