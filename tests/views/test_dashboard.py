"""The dashboard, driven by Textual's pilot over synthetic journals."""

import asyncio

import pytest

from arbor.errors import ArborError
from arbor.text import plain
from arbor.tree import events as ev
from arbor.tree.inbox import Command, drain
from arbor.tree.records import ROOT
from arbor.views.terminal.dashboard import Dashboard
from tests.support import journals
from tests.support.journals import HOSTILE, Driver

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def journal(tmp_path):
    journal = journals.small(tmp_path, budget={"cost": 5})
    with journal.session.lock():
        yield journal


async def test_at_80_by_24_it_shows_the_study_and_follows_it(journal):
    async with Dashboard(journal.session).run_test(size=(80, 24)) as pilot:
        user = Driver(pilot)
        await user.sees(
            "running", "0.5 → 0.59", "3/20", "$0.06/$5.00", "✔ 1.1 +0.1 Add the hour of day", "●──"
        )
        journal.begin("1.3")
        journal.add(ev.Acted(node="1.3", text="edit model.py"))
        await user.sees("● 1.3", "edit model.py", "4/20", "[1.3] experiment 4 of 20 started")
        await pilot.resize_terminal(140, 40)
        await user.sees("✔ 1.1 merged 0.6 +0.1 0.6 Add the hour of day")
        await pilot.press("down", "down", "enter")
        await user.sees("Passed, on held-out test", "+Edited the model.")
        await pilot.press("escape")
        await user.sees("Running now")
        await pilot.click("#nodes", offset=(5, 2))
        await user.sees("Refused, on held-out test")


async def test_each_command_that_looks_gives_its_answer(journal):
    answers = {
        "/status": "3 of 20 experiments",
        "/tree": "✘ 2.1 failed",
        "/evidence": "chose the winners",
        "/branches": "research/demo/n1.2",
        "/cost": "executor 2,700 0 300 $0.06",
        "/report": "Wrote",
        "/show 2": "Too slow for the time limit.",
        "/help": "/steer ADVICE advise the next ideas",
        "/ask why?": "needs a model",
        "/paws": "Did you mean /pause?",
        "hello": "Start with /steer",
    }
    async with Dashboard(journal.session).run_test(size=(80, 24)) as pilot:
        for line, answer in answers.items():
            await Driver(pilot).types(line)
            await Driver(pilot).sees(answer)
    assert (journal.session.path / "REPORT.md").is_file()
    assert not list(drain(journal.session))


async def test_each_command_that_steers_reaches_the_inbox(journal):
    async with Dashboard(journal.session).run_test(size=(80, 24)) as pilot:
        user = Driver(pilot)
        await pilot.press(*"/pause", "enter")
        await user.sees("Sent /pause.")
        await user.types("/resume", "/steer Go small", "/retry 2.1")
        journal.add(ev.Asked(node="1.3", text="Add the weather"))
        await user.sees(
            "waiting", "Review 1.3: Add the weather", "/approve /edit", "With no answer in 30m"
        )
        await user.types("/approve", "/edit Add rain", "/skip too slow")
        journal.add(ev.Asked(node=ROOT, text="Where next?"))
        await user.sees("Direction: Where next?", "/steer ADVICE /skip")
        await user.types("/edit no")
        await user.sees("The question is about direction")
        await user.types("/abort")
    assert list(drain(journal.session)) == [
        Command(verb="pause"),
        Command(verb="resume"),
        Command(verb="steer", text="Go small"),
        Command(verb="retry", node="2.1"),
        Command(verb="approve", node="1.3"),
        Command(verb="edit", node="1.3", text="Add rain"),
        Command(verb="skip", node="1.3", text="too slow"),
        Command(verb="abort"),
    ]


async def test_talk_with_the_companion_never_reaches_the_study(journal):
    async def ask(question):
        if question == "fail":
            raise ArborError("The model is unreachable.")
        return f"[bold]You said {question}"

    journal.add(ev.Paused(paused=True))
    before = journal.session.journal.read_bytes()
    async with Dashboard(journal.session, ask).run_test(size=(80, 24)) as pilot:
        user = Driver(pilot)
        await user.sees("Paused: ask anything")
        await user.types("why 1.1?", "/ask and 1.2?", "fail")
        await user.sees("[bold]You said why 1.1?", "You said and 1.2?", "The model is unreachable.")
    assert journal.session.journal.read_bytes() == before
    assert not list(drain(journal.session))


async def test_hostile_text_stays_text(tmp_path):
    dashboard = Dashboard(journals.hostile(tmp_path).session, attached=True)
    async with dashboard.run_test(size=(220, 40)) as pilot:
        user = Driver(pilot)
        await user.sees(
            f"Review 5: {plain(HOSTILE)}", f"Steering: {plain(HOSTILE)}", "s =1+1 <script>"
        )
        assert user.screen() == plain(user.screen())
        await user.types("/show 3")
        await user.sees(f"Insight Learned: {plain(HOSTILE)}", f"+{plain(HOSTILE)}")
        assert user.screen() == plain(user.screen())
        await user.types("/show [/oops]")
        await user.sees("has no node '[/oops]'")


async def test_attached_it_ends_with_the_study(journal):
    dashboard = Dashboard(journal.session, attached=True)
    running = asyncio.create_task(dashboard.run_async(headless=True))
    await asyncio.sleep(0.5)
    assert not running.done()
    journal.stop()
    await running
    assert dashboard.return_code == 0


async def test_alone_it_outlasts_the_study_and_leaving_sends_nothing(journal):
    dashboard = Dashboard(journal.session)
    async with dashboard.run_test(size=(80, 24)) as pilot:
        journal.stop()
        await Driver(pilot).sees("finished: ran all its experiments")
        assert dashboard.return_code is None
        await pilot.press("ctrl+c")
        assert dashboard.return_code == 0
    assert not list(drain(journal.session))


async def test_the_live_pages_address_stays_on_screen_and_a_loss_is_called_worse(tmp_path):
    address = "http://127.0.0.1:41234/Zm9vYmFyYmF6cXV4cXV1eA/"
    async with Dashboard(journals.worse_in_the_end(tmp_path).session, page=address).run_test(
        size=(80, 24)
    ) as pilot:
        await Driver(pilot).sees(address, "0.5 → 0.44", "worse")
