"""One suite of scenarios, through each door onto a study: the coordinator, the Python API and the MCP server."""

import asyncio
import json
import os
import threading
from contextlib import suppress

import pytest
from mcp import Client, StdioServerParameters

import arbor
from arbor.tree import inbox
from tests.support.projects import BIN, EVAL, Project, outcomes, wait_until


def by_coordinator(project, ideas):
    """Each door tries the ideas, which are commands, finishes what was left, and ends. It returns what stopped it."""
    project.configure(ideas=project.config.get("ideas", []) + ideas)
    tree = (
        project.resume() if project.session().has_started else project.run(*project.config["ideas"])
    )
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
    arguments = ["mcp", "--cwd", str(project.path), "--run-name", "x"]
    server = StdioServerParameters(command=str(BIN / "arbor"), args=arguments, env=dict(os.environ))
    async with Client(server) as client:

        async def call(verb, **arguments):
            result = await client.call_tool(verb, arguments)
            reply = (
                {"error": result.content[0].text}
                if result.is_error
                else json.loads(result.content[0].text)
            )
            return await call("wait", ticket=reply["ticket"]) if "ticket" in reply else reply

        return await script(call, await call("open" if project.session().has_started else "start"))


def by_mcp(project, ideas):
    async def script(call, opened):
        for node in opened["running"]:
            await call("finish", node=node, report="")
            await call("gate", node=node)
        for node, idea in [
            ((await call("propose", hypothesis=idea))["node"], idea) for idea in ideas
        ]:
            for verb, more in {
                "begin": {},
                "run": {"command": idea},
                "finish": {"report": ""},
                "gate": {},
            }.items():
                reply = await call(verb, node=node, **more)
                if (stopped := project.session().load().stopped) and stopped.reason == "error":
                    return reply["error"]
        await call("end")
        return ""

    return asyncio.run(mcp_session(project, script))


@pytest.fixture(params=[by_coordinator, by_api, by_mcp])
def door(request):
    return request.param


@pytest.fixture
def project(tmp_path):
    """A candidate with the file `hold` waits in its evaluation. With the file `down`, the test split fails."""
    (signals := tmp_path / "signals").mkdir()
    script = f"[ -e hold ] && touch {signals}/held && sleep 200\n[ $1 = test -a -e {signals}/down ] && exit 1\n{EVAL}"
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


def abort_once_held(project):
    wait_until((project.path / "../signals/held").exists)
    inbox.send(project.session(), inbox.Command(verb="abort"))


def test_an_abort_cancels_the_work_in_flight_and_nothing_is_written_after_it(door, project):
    threading.Thread(target=abort_once_held, args=[project], daemon=True).start()
    door(project, ["echo 5 > src/a.txt; touch hold", "echo never"])
    tree = project.session().load()
    assert (
        outcomes(tree) == {"1": ("failed", None), "2": ("pending", None)}
        and not tree.nodes["1"].measurements
    )
    assert (tree.stopped.reason, tree.damage, project.events()[-1].type) == (
        "aborted",
        "",
        "stopped",
    )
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
    assert (tree.stopped.reason, tree.damage, tree.trunk.dev, tree.running) == (
        "aborted",
        "",
        53,
        {},
    )
    assert project.run("echo 1 > src/a.txt", name="next").trunk.dev == 51


def test_no_door_adds_an_idea_under_a_parent_that_is_exhausted(project):
    with arbor.open_study(
        "convergence.parent_exhaustion_count=1", cwd=project.path, name="x"
    ) as study:
        with study.work(study.propose("Lose", parent := study.propose("A direction"))) as work:
            work.run("echo -1 > src/a.txt")
        with pytest.raises(arbor.UsageError, match="all missed"):
            study.propose("Again", parent)
    project.arbor("step", "open")
    assert "all missed" in project.arbor("step", "propose", "Again", "--parent", parent)[1]
