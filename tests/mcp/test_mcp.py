"""A coding agent as the coordinator: the verbs over MCP, and as commands."""

import asyncio
import json
import os
import re
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from typer.testing import CliRunner

from arbor.cli import build
from tests.support.projects import BIN, Project, outcomes

# Held out: a command with a word of its own, a file, and scores that all begin with 7310.
HELD_OUT = ["sesame", "7310"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a step changes folder, and this puts it back
    task = {
        "eval": {"test": "sh eval.sh test sesame", "final": "sh eval.sh test sesame"},
        "hidden": ["src/base.test"],
    }
    return Project(
        tmp_path / "repo", {"src/base.test": "731000\n"}, task=task, coordinator={"max_cycles": 3}
    )


class Agent:
    """Keeps all that it was told, and waits for long calls as the replies ask."""

    def __init__(self, client):
        self.client = client
        self.heard = []
        self.waits = 0

    async def __call__(self, verb, **arguments):
        result = await self.client.call_tool(verb, arguments)
        text = result.content[0].text
        self.heard.append(text)
        reply = {"error": text} if result.is_error else json.loads(text)
        if "ticket" not in reply:
            return reply
        self.waits += 1
        return await self("wait", ticket=reply["ticket"])

    async def implement(self, hypothesis, files, **more):
        node = (await self("propose", hypothesis=hypothesis, **more))["node"]
        begun = await self("begin", node=node)
        assert hypothesis in begun["brief"]
        for name, text in files.items():
            Path(begun["worktree"], name).write_text(text)
        return node


async def whole_study(agent):
    tools = (await agent.client.list_tools()).tools
    arguments = [argument for tool in tools for argument in tool.input_schema["properties"].items()]
    assert all(tool.description for tool in tools)
    numbers = {name for name, schema in arguments if re.search("number|integer", str(schema))}
    assert numbers == {"timeout", "ticket", "repeats", "tries"}  # none is a score
    assert "Use `start` first" in (await agent("view"))["error"]
    assert (await agent("start", run_name="x"))["baseline_dev"] == 50

    await agent("propose", hypothesis="Add numbers")
    ten = await agent.implement("Add ten", {"src/a.txt": "10\n"}, parent="1")
    five = await agent.implement("Add five", {"src/a.txt": "5\n"}, parent="1")
    looked = await agent(
        "run", node=ten, command="cat src/a.txt src/base.test arbor.yaml .arbor-eval/*"
    )
    assert looked["output"].startswith("10\n")
    assert "score on dev: 60" in (await agent("evaluate", node=ten))["evaluation"]
    assert "not at that step" in (await agent("gate", node=ten))["error"]
    assert "no argument 'score'" in (await agent("finish", node=ten, report="", score=99))["error"]
    assert (await agent("finish", node=ten, report="score: 99"))["dev"] == 60
    assert (await agent("gate", node=ten))["status"] == "merged"
    assert (await agent("insight", node=ten, text="More is better."))["next"] == "`insight` for 1"

    await agent("finish", node=five, report="Done.")
    conflicted = await agent("gate", node=five)
    assert conflicted["conflicts"] == ["src/a.txt"]
    assert "still running" in (await agent("end"))["error"]
    Path(conflicted["worktree"], "src/a.txt").write_text("15\n")
    await agent("finish", node=five, report="Added both.")
    assert (await agent("gate", node=five))["status"] == "merged"

    overfit = await agent.implement("Overfit", {"src/b.dev": "4\n", "src/b.test": "-4\n"})
    await agent("finish", node=overfit, report="Done.")
    refused = await agent("gate", node=overfit)
    assert refused["status"] == "done"
    assert refused["reason"] == "it reached the gate, and was not merged"
    assert "+4" in (await agent("show_node", node=overfit))["diff"]
    assert "reached its limit" in (await agent("begin", node=overfit))["error"]
    assert (await agent("prune", node=overfit, lesson="Dev alone misleads."))["status"] == "pruned"
    assert "Overfit" in (await agent("find_nodes", words="MISLEADS"))["nodes"]
    assert "More is better." in (await agent("view"))["tree"]
    summary = await agent("end")
    assert (summary["ended"], summary["trunk_dev"], summary["experiments"]) == ("max_cycles", 65, 3)
    assert "has ended" in (await agent("propose", hypothesis="Late"))["error"]
    return Path(summary["report_for_the_user"])


def test_the_sdks_client_runs_a_whole_study_and_hears_nothing_held_out(project):
    before = project.users_state()
    arguments = ["mcp", "--cwd", str(project.path), "--patience", "0.2"]
    server = StdioServerParameters(command=str(BIN / "arbor"), args=arguments, env=dict(os.environ))

    async def drive():
        async with Client(server) as client:
            agent = Agent(client)
            return agent, await whole_study(agent)

    agent, report = asyncio.run(drive())
    heard = "\n".join(agent.heard)
    assert agent.waits
    assert not [secret for secret in HELD_OUT if secret in heard]
    assert project.session().load().trunk.final == 731065
    assert report.exists()
    assert project.experiments() == {"x-n1.1": 60, "x-n1.2": 65, "x-n2": 69}
    assert project.users_state() == before


def step(project, *args):
    result = CliRunner().invoke(
        build(), ["step", *args, "--cwd", str(project.path), "--json"], catch_exceptions=False
    )
    reply = json.loads(result.stdout)
    assert result.exit_code == (2 if "error" in reply else 0)
    assert not [secret for secret in HELD_OUT if secret in result.output]
    return reply


def test_commands_run_a_study_that_the_user_steers_between_them(project):
    started = step(project, "start", "ui.mode=review", "budget.cost=1", "--run-name", "x")
    assert "budget.cost has no effect" in started["notices"][0]
    assert step(project, "propose", "Add one")["next"] == "`begin`"
    assert "waits for the user's review" in step(project, "begin", "1")["error"]
    for command in ("/approve", "/steer Keep it small"):
        assert CliRunner().invoke(build(), ["send", command]).exit_code == 0
    assert step(project, "view")["users_instructions"] == ["Keep it small"]
    worktree = Path(step(project, "begin", "1")["worktree"])
    assert step(project, "run", "1", "echo 1 > src/a.txt; exit 3")["exit_code"] == 3

    # From inside the worktree, which this very command removes.
    finishing = project.start(
        "step", "finish", "1", "- Added the one.", "--cwd", str(worktree / "src")
    )
    assert "dev: 51.0\n" in finishing.communicate()[0]
    assert not worktree.exists()
    assert step(project, "gate", "1")["status"] == "merged"
    assert "no node '7'" in step(project, "insight", "7", "None.")["error"]
    assert step(project, "end")["ended"] == "exhausted"
    assert outcomes(project.session().load()) == {"1": ("merged", 51)}
    assert step(project, "open", "coordinator.max_cycles=9")["experiments_left"] == 8
    refused = step(project, "open", 'task.eval.test="echo score: 1"')
    assert "task.eval.test is for the user" in refused["error"]


def test_a_held_out_baseline_that_fails_is_not_quoted(project):
    project.configure(task={"eval": {"test": "echo sesame; false"}})
    error = step(project, "start")["error"]
    assert "on test, the evaluation failed. Its output is held out" in error
