"""The dashboard steering real studies in each mode. The model is a scripted server."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from arbor.study.companion import companion
from arbor.study.lifecycle import running
from arbor.tree.records import ROOT
from arbor.views.terminal import slash
from arbor.views.terminal.dashboard import Dashboard
from tests.support.journals import Driver
from tests.support.model_server import ModelServer, call
from tests.support.projects import Project

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def model():
    def script(request):
        if "plan" in request.tools:
            return call("plan", ideas=[{"parent": ROOT, "hypothesis": "echo 5 > src/idea.txt"}])
        return "Nothing has run yet."

    with ModelServer(script) as server:
        yield server


def with_strategist(path, model, mode):
    coordinator = {"max_cycles": 1, "insights": False}
    return Project(
        path,
        llm=model.llm(),
        strategist={"kind": "llm"},
        coordinator=coordinator,
        ui={"mode": mode},
    )


def ideations(model):
    return [request.text for request in model.requests if "plan" in request.tools]


@asynccontextmanager
async def watching(project):
    """Run a study under the dashboard, as `arbor watch` would. Leaving waits for its end."""
    opened = asyncio.Event()

    async def watcher(study, work):
        opened.set()
        await work

    study = asyncio.create_task(running.run(project.settings(), "x", watcher=watcher))
    study.add_done_callback(lambda _: opened.set())
    await opened.wait()
    try:
        async with Dashboard(project.session(), companion(project.session())).run_test(
            size=(100, 30)
        ) as pilot:
            yield Driver(pilot)
            await study
    finally:
        study.cancel()
        await asyncio.wait([study])


async def test_review_runs_only_what_was_approved_or_edited(tmp_path):
    ideas = ["echo 1 > src/a.txt", "echo 2 > src/b.txt", "echo 3 > src/c.txt"]
    project = Project(tmp_path, ideas=ideas, ui={"mode": "review"})
    async with watching(project) as user:
        await user.sees("Review 1: echo 1")
        await user.types("/retry 2")
        await user.sees("/retry was refused")
        await user.types("/skip too small")
        await user.sees("Review 2: echo 2")
        await user.types("/edit echo 20 > src/b.txt")
        await user.sees("Review 3: echo 3")
        await user.types("/approve")
        await user.sees("finished: out of ideas", "50 → 73")
    tree = project.session().load()
    assert [node.status for node in tree.walk()] == ["pruned", "merged", "merged"]
    assert "too small" in tree.nodes["1"].lesson


async def test_direction_reaches_the_ideation_and_the_companion_does_not(tmp_path, model):
    project = with_strategist(tmp_path, model, "direction")
    async with watching(project) as user:
        await user.sees("Direction: Where should")
        await user.types("/pause")
        await user.sees("Paused: ask anything")
        await user.types("Is the private matter done?")
        await user.sees("Nothing has run yet.")
        await user.types("/steer Prefer fives")
        await user.sees("Steering: Prefer fives")
        await asyncio.sleep(0.6)  # three turns of the coordinator's loop
        assert not ideations(model)
        await user.types("/resume")
        await user.sees("finished: ran all its experiments", "50 → 55")
    [prompt] = ideations(model)
    assert "Prefer fives" in prompt
    assert "private matter" not in prompt + project.session().journal.read_text(encoding="utf-8")


async def test_collaborative_asks_for_a_direction_and_then_for_a_review(tmp_path, model):
    project = with_strategist(tmp_path, model, "collaborative")
    async with watching(project) as user:
        await user.sees("Direction: Where should")
        await user.types("/skip")
        await user.sees("Review 1: echo 5")
        await user.types("/abort")
        await user.sees("aborted")
    assert project.session().load().cycles == 0


async def test_auto_asks_nothing_and_a_pause_lets_running_work_finish_and_starts_no_more(tmp_path):
    go = tmp_path / "signals/go"
    ideas = [f"until [ -e {go} ]; do sleep 0.1; done; exit 1", "echo 2 > src/b.txt"]
    go.parent.mkdir()
    project = Project(tmp_path / "repo", ideas=ideas, sandbox={"writable": [str(go.parent)]})
    async with watching(project) as user:
        await user.types("/pause")
        await user.sees("paused score", "● 1")
        go.touch()
        await user.sees("✘ 1")
        await asyncio.sleep(0.6)  # three turns of the coordinator's loop
        assert project.session().load().nodes["2"].status == "pending"
        await user.types("/resume")
        await user.sees("50 → 52")


def test_an_answer_left_for_a_stopped_study_settles_its_review_on_resume(tmp_path):
    project = Project(tmp_path, ui={"mode": "review", "answer_timeout": 0.1})
    tree = project.run("echo 1 > src/a.txt")
    assert tree.stopped.reason == "needs_review"
    assert "waits in its inbox" in slash.deliver(project.session(), tree, "approve", "")
    assert project.resume().nodes["1"].status == "merged"
