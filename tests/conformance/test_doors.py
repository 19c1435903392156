"""One suite of scenarios, through each door onto a study: the coordinator, Python and MCP.

Each door tries the ideas, which are commands, finishes what was left, and ends. It returns the
error that stopped it, or an empty text.
"""

import asyncio
import json
import threading
from contextlib import suppress
from unittest.mock import patch

import pytest
from mcp import Client

import arbor
from arbor.lab.sandbox.unsealed import Unsealed
from arbor.mcp.server import StrictServer, serve
from arbor.tree import inbox
from tests.support import twins
from tests.support.projects import EVAL, Project, outcomes, wait_until


@pytest.fixture(autouse=True)
def twins_unless_real(request, monkeypatch):
    if not request.node.get_closest_marker("real"):
        twins.install(monkeypatch)


def by_coordinator(project, ideas):
    project.configure(ideas=project.config.get("ideas", []) + ideas)
    if project.session().has_started:
        tree = project.resume()
    else:
        tree = project.run(*project.config["ideas"])
    return tree.stopped.detail if tree.stopped.reason == "error" else ""


def by_api(project, ideas):
    opener = arbor.reopen_study if project.session().has_started else arbor.open_study
    try:
        with opener(cwd=project.path, name="x") as study:
            for node in study.view.running:
                study.finish(node)
            for node in [study.propose(idea) for idea in ideas]:
                with suppress(arbor.UsageError), study.work(node) as work:
                    work.run(study.view[node].hypothesis)
    except arbor.ArborError as error:
        return str(error)
    return ""


async def mcp_session(project, script):
    """Run a script as the client of a server in this process, and return its result."""
    results = []

    async def talk_to(server):
        async with Client(server) as client:

            async def call(verb, **arguments):
                result = await client.call_tool(verb, arguments)
                if result.is_error:
                    return {"error": result.content[0].text}
                reply = json.loads(result.content[0].text)
                return await call("wait", ticket=reply["ticket"]) if "ticket" in reply else reply

            opened = await call("open" if project.session().has_started else "start")
            results.append(await script(call, opened))

    with patch.object(StrictServer, "run_stdio_async", talk_to):
        await serve(project.path, "x", patience=20)
    return results[0]


def by_mcp(project, ideas):
    async def script(call, opened):
        for node in opened["running"]:
            await call("finish", node=node, report="")
            await call("gate", node=node)
        proposed = [await call("propose", hypothesis=idea) for idea in ideas]
        for proposal, idea in zip(proposed, ideas, strict=True):
            steps = {"begin": {}, "run": {"command": idea}, "finish": {"report": ""}, "gate": {}}
            for verb, arguments in steps.items():
                reply = await call(verb, node=proposal["node"], **arguments)
                stopped = project.session().load().stopped
                if stopped and stopped.reason == "error":
                    return reply["error"]
        await call("end")
        return ""

    return asyncio.run(mcp_session(project, script))


@pytest.fixture(params=[by_coordinator, by_api, by_mcp])
def door(request):
    return request.param


# For scenarios in which the real evaluator and DVC fail or are cancelled in ways of their own.
one_door_for_real = pytest.mark.parametrize(
    "door", [pytest.param(by_coordinator, marks=pytest.mark.real), by_api, by_mcp]
)


@pytest.fixture
def project(tmp_path):
    """A candidate with the file `hold` waits in its evaluation. The signal `down` fails test."""
    signals = tmp_path / "signals"
    signals.mkdir()
    script = f"""[ -e hold ] && touch {signals}/held && sleep 200
[ $1 = test -a -e {signals}/down ] && exit 1
{EVAL}"""
    return Project(tmp_path / "repo", {"eval.sh": script}, sandbox={"writable": [str(signals)]})


def test_each_kind_of_node_ends_the_same_way_and_the_budget_holds(door, project):
    project.configure(coordinator={"max_cycles": 4})
    overfit = "echo 9 > src/b.dev; echo -9 > src/b.test"
    assert not door(
        project, ["echo 5 > src/a.txt", "echo -1 > src/b.txt", overfit, "rm eval.sh", "echo never"]
    )
    tree = project.session().load()
    assert list(outcomes(tree).values()) == [
        *[("merged", 55), ("done", 54), ("done", 64), ("failed", None), ("pending", None)]
    ]
    assert (tree.stopped.reason, tree.contests) == ("max_cycles", 2)


def test_a_crash_stops_for_a_person_where_that_is_asked_for(door, project):
    project.configure(coordinator={"on_crash": "stop"})
    door(project, ["rm eval.sh", "echo 1 > src/a.txt"])
    tree = project.session().load()
    assert (tree.stopped.reason, tree.cycles) == ("needs_review", 1)


@one_door_for_real
@pytest.mark.parametrize("lock", ["n1", "trunk", None], ids=["recording", "promoting", "held-out"])
def test_an_error_is_no_verdict_and_a_resume_finishes_the_work(door, project, lock):
    door(project, [])
    obstacle = project.path / (
        f".git/refs/heads/research/x/{lock}.lock" if lock else "../signals/down"
    )
    obstacle.touch()
    assert (f"{lock}.lock" if lock else "on test") in door(project, ["echo 5 > src/a.txt"])
    tree = project.session().load()
    assert (tree.stopped.reason, tree.nodes["1"].status) == ("error", "running")
    obstacle.unlink()
    assert not door(project, [])
    tree = project.session().load()
    assert (outcomes(tree), tree.cycles, tree.contests) == ({"1": ("merged", 55)}, 1, 1)


@pytest.mark.parametrize("door", [by_api, by_mcp])
def test_a_sandbox_that_cannot_start_a_command_is_no_verdict(door, project, monkeypatch):
    project.configure(sandbox={"mode": "off"})
    monkeypatch.setattr(Unsealed, "wrap", lambda *_: "exit 1")
    assert "A command could not be started" in door(project, ["echo 5 > src/a.txt"])
    tree = project.session().load()
    assert (tree.stopped.reason, tree.nodes["1"].phase) == ("error", "implement")


def abort_once_held(project):
    wait_until((project.path / "../signals/held").exists)
    inbox.send(project.session(), inbox.Command(verb="abort"))


@one_door_for_real
def test_an_abort_cancels_the_work_in_flight_and_nothing_is_written_after_it(door, project):
    threading.Thread(target=abort_once_held, args=[project], daemon=True).start()
    door(project, ["echo 5 > src/a.txt; touch hold", "echo never"])
    tree = project.session().load()
    assert outcomes(tree) == {"1": ("failed", None), "2": ("pending", None)}
    assert not tree.nodes["1"].measurements
    assert (tree.stopped.reason, tree.damage) == ("aborted", "")
    assert project.events()[-1].type == "stopped"
    assert project.git("show", "research/x/n1:src/a.txt") == "5"


def test_mcp_calls_that_overlap_take_turns_on_a_node_and_an_abort_ends_them_all(project):
    project.configure(coordinator={"parallel": 2})

    async def script(call, _):
        for node, command in enumerate(
            ["echo 1 > src/a.txt", "echo 2 > src/b.txt", "touch hold", "true"], 1
        ):
            await call("propose", hypothesis=command)
            await call("begin", node=str(node))
            await call("run", node=str(node), command=command)
        twice = await asyncio.gather(*(call("finish", node=node, report="") for node in "1122"))
        assert sum("not at that step" in reply.get("error", "") for reply in twice) == 2
        gated = await asyncio.gather(*(call("gate", node=node) for node in "1212"))
        assert sum(reply.get("status") == "merged" for reply in gated) == 2
        calls = [call("finish", node="3", report=""), call("run", node="4", command="sleep 200")]
        in_flight = asyncio.gather(*calls, call("evaluate", node="4"))
        await asyncio.to_thread(abort_once_held, project)
        await call("view")
        return await in_flight

    assert all("has ended" in reply["error"] for reply in asyncio.run(mcp_session(project, script)))
    tree = project.session().load()
    assert (tree.stopped.reason, tree.damage) == ("aborted", "")
    assert (tree.trunk.dev, tree.running) == (53, {})
    assert project.run("echo 1 > src/a.txt", name="next").trunk.dev == 51


def test_no_door_adds_an_idea_under_a_parent_that_is_exhausted(project):
    with arbor.open_study(
        "convergence.parent_exhaustion_count=1", cwd=project.path, name="x"
    ) as study:
        parent = study.propose("A direction")
        with study.work(study.propose("Lose", parent)) as work:
            work.run("echo -1 > src/a.txt")
        with pytest.raises(arbor.UsageError, match="all missed"):
            study.propose("Again", parent)
    project.arbor("step", "open")
    assert "all missed" in project.arbor("step", "propose", "Again", "--parent", parent)[1]
