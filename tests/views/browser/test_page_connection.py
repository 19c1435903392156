"""What the page says when its study or its server stops, and when it is a saved copy."""

import json
import re
import signal

import pytest
from playwright.sync_api import expect

from arbor.tree import events as ev
from arbor.views.web.server import serve
from tests.support import journals, page_studies
from tests.support.browsers import open_export, row
from tests.support.projects import Project, wait_until

pytestmark = pytest.mark.heavy

AS_OF_A_TIME = re.compile(r"as of .*\d:\d\d")


def test_a_page_whose_server_is_gone_does_not_call_a_resumed_study_interrupted(tmp_path, page):
    journal = journals.small(tmp_path)
    with serve(journal.session) as url:
        with journal.session.lock():
            page.goto(url)
            journal.stop("interrupted")
        expect(page.locator("#state")).to_have_text("interrupted")
        expect(page.locator("#notice")).to_contain_text("arbor run --resume")
    journal.add(ev.Resumed(config=journal.tree.stored_config, sealed=True))

    expect(page.locator("#state")).to_have_text("disconnected")
    expect(page.locator("#notice")).to_contain_text("This page's server is gone")
    expect(page.locator("#notice")).to_contain_text(AS_OF_A_TIME)
    expect(page.locator("#notice .command")).to_have_text(f"arbor web demo --cwd {tmp_path}")
    with journal.session.lock(), serve(journal.session) as url:
        page.goto(url)
        expect(page.locator("#state")).to_have_text("running")
        expect(page.locator("#notice")).to_be_hidden()


def test_no_node_is_shown_as_running_after_a_kill_or_without_a_server(tmp_path, page):
    journal = page_studies.wordy(tmp_path)
    status = row(page, "1.4").locator(".status")

    def expect_nothing_to_run():
        expect(status).to_have_text("unfinished")
        expect(page.locator("main [data-kind=running]")).to_have_count(0)
        expect(page.locator("main")).not_to_contain_text("at the gate")

    with serve(journal.session) as url:
        with journal.session.lock():
            page.goto(f"{url}#node=1.4")
            expect(status).to_have_text("running")
        expect(page.locator("#state")).to_have_text("not running")
        expect(page.locator("#notice .command")).to_contain_text("arbor run --resume")
        expect_nothing_to_run()
    with journal.session.lock():
        with serve(journal.session) as url:
            page.goto(f"{url}#node=1.4")
            expect(status).to_have_text("running")
        expect(page.locator("#state")).to_have_text("disconnected")
        expect_nothing_to_run()


@pytest.mark.parametrize("stop_reason", [None, "interrupted"])
def test_an_export_of_an_unfinished_study_says_that_it_is_a_copy(tmp_path, page, stop_reason):
    journal = page_studies.wordy(tmp_path)
    if stop_reason:
        journal.stop(stop_reason)
    with journal.session.lock():
        open_export(page, journal)
    expect(page.locator("#state")).to_have_text("snapshot")
    expect(page.locator("#as-of")).to_have_text(AS_OF_A_TIME)
    expect(page.locator("#notice")).to_contain_text("It does not update")
    expect(row(page, "1.4").locator(".status")).to_have_text("unfinished")


def test_a_page_left_open_beside_arbor_run_ends_on_the_final_result(tmp_path, page):
    project = Project(
        tmp_path / "project", ideas=["echo 5 > src/a.txt"], ui={"web_port": 0, "mode": "review"}
    )
    process = project.start("run", "--run-name", "x")
    try:
        page.goto(next(line for line in process.stdout if "Live page" in line).split()[-1])
        wait_until(lambda: project.session().load().question)
        expect(page.locator("#notice")).to_contain_text("The study waits for")
        expect(page.locator("#notice .command").first).to_contain_text(
            "arbor send /approve --run x"
        )
        assert project.arbor("send", "/approve")[0] == 0
        process.communicate()
    finally:
        process.kill()
    expect(page.locator("#notice")).to_contain_text("This page's server is gone")
    expect(page.locator("#state")).to_contain_text("finished")
    expect(page.locator("#as-of")).to_have_text(AS_OF_A_TIME)
    headline = json.loads(project.arbor("show", "--json")[1])["headline"]
    assert headline["gain"] == 5
    expect(page.locator("#panel h2")).to_have_text(headline["sentence"].replace("`", ""))


def test_a_suspended_server_is_noticed_and_the_page_recovers_when_it_returns(tmp_path, page):
    project = Project(tmp_path)
    journal = journals.small(tmp_path)
    panel = page.locator("#panel")
    server = project.start("web")
    try:
        with journal.session.lock():
            page.goto(server.stdout.readline().strip() + "#node=1.1&tab=Diff")
            expect(panel).to_contain_text("+Edited the model.")
            server.send_signal(signal.SIGSTOP)
            page.click(".row[data-node='1.2']")
            assert "Edited" not in panel.inner_text()
            expect(page.locator("#state")).to_have_text("disconnected")
            expect(panel).to_contain_text("arbor web demo")
            server.send_signal(signal.SIGCONT)
            expect(page.locator("#state")).to_have_text("running")
            expect(page.locator("#notice")).to_be_hidden()
            expect(panel).to_contain_text("+Edited the model.")
    finally:
        server.kill()
        server.communicate()
