"""The web page in real browsers: Chromium, and Firefox where it is installed."""

import json
import re
import signal

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from arbor.text import plain
from arbor.tree import events as ev
from arbor.views.web.export import standalone_page
from arbor.views.web.server import serve
from tests.support import browsers, journals
from tests.support.projects import Project, wait_until

pytestmark = pytest.mark.heavy
expect.set_options(timeout=30_000)


@pytest.fixture(params=["chromium", pytest.param("firefox", marks=pytest.mark.opt_in)])
def page(request):
    """One browser a test: an open Playwright holds the event loop, which other tests need."""
    if not browsers.find(request.param):
        pytest.skip(f"there is no {request.param} on PATH")
    with browsers.opened(request.param) as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors


def exported(page, journal, address=""):
    path = journal.session.path / "study.html"
    path.write_text(standalone_page(journal.session), encoding="utf-8")
    page.goto(path.as_uri() + address)
    return page.locator("#panel")


def is_on_screen(locator):
    box = locator.bounding_box()
    size = locator.page.viewport_size
    return (
        0 <= box["x"] <= size["width"] - box["width"]
        and 0 <= box["y"] <= size["height"] - box["height"]
    )


def test_browser_opens_a_node_sees_it_change_and_replays_the_study(tmp_path, page):
    journal = journals.small(tmp_path)
    panel = page.locator("#panel")
    rows = page.locator("#rows .row")
    with journal.session.lock(), serve(journal.session, 0) as url:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(url)
        expect(page.locator("#state")).to_have_text("running")
        expect(panel).to_contain_text("went from 0.5 to 0.59")

        page.click("#chart .dev[data-node='1.2'] .dot")
        expect(panel).to_contain_text("The gain is within the noise.")
        page.click("#tabs >> text=Diff")
        expect(page.locator(".added")).to_have_text("+Edited the model.")
        page.click("#tabs >> text=Transcript")
        expect(panel).to_contain_text("command: ls")

        page.click("#tabs >> text=Node")
        page.click(".row[data-node='1.3']")
        expect(panel).to_contain_text("Add the weather")
        journal.run("1.3", 0.8, [0.79, 0.81], merge=True, said="Rain delays flights.")
        expect(panel).to_contain_text("Learned: Rain delays flights.")
        expect(page.locator("#figures")).to_contain_text("0.5 → 0.8")
        expect(page.locator("#chart .dev[data-node='1.3']")).to_be_visible()

        page.locator("#search").press_sequentially("deep")
        expect(rows).to_have_count(3)
        page.fill("#search", "")
        page.click("#filters >> text=2 merged")
        expect(rows).to_have_count(4)
        page.click("#filters >> text=2 merged")

        page.fill("#slider", "7")
        expect(page.locator("#step")).to_have_text("[1.1] experiment 1 of 20 started")
        expect(rows).to_have_count(3)
        expect(page.locator(".row[data-node='1.1']")).to_have_attribute("data-kind", "running")
        expect(page.locator("#chart .dev[data-node='1.1']")).to_be_hidden()
        page.press("#slider", "End")
        journal.add(ev.Paused(paused=True))
        expect(page.locator("#state")).to_have_text("paused")
    expect(page.locator("#state")).to_have_text("disconnected")
    assert all(address.startswith(url) for address in requested)


def test_exported_page_stands_alone_and_hostile_text_stays_text(tmp_path, page):
    path = tmp_path / "study.html"
    path.write_text(standalone_page(journals.hostile(tmp_path).session), encoding="utf-8")
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(path.as_uri())
    page.click(".row[data-node='1']")
    for tab in ("Node", "Diff", "Transcript", "Result"):
        page.click(f"#tabs >> text={tab}")
        expect(page.locator("#panel")).to_contain_text(plain(journals.HOSTILE))
        assert page.locator("body img, main script, header script").count() == 0
    assert page.evaluate("window.hacked") is None
    assert set(requested) <= {path.as_uri()}


def test_a_page_left_open_beside_arbor_run_ends_on_the_final_result(tmp_path, page):
    project = Project(
        tmp_path / "project", ideas=["echo 5 > src/a.txt"], ui={"web_port": 0, "mode": "review"}
    )
    process = project.start("run", "--run-name", "x")
    page.goto(next(line for line in process.stdout if "Live page" in line).split()[-1])
    wait_until(lambda: project.session().load().question)
    expect(page.locator("#notice")).to_contain_text("The study waits for")
    expect(page.locator("#notice .command").first).to_contain_text("arbor send /approve --run x")
    assert project.arbor("send", "/approve")[0] == 0
    process.communicate()
    page.wait_for_timeout(1500)
    expect(page.locator("#state")).to_contain_text("stopped")
    expect(page.locator("#notice")).to_be_hidden()
    headline = json.loads(project.arbor("show", "--json")[1])["headline"]
    assert headline["gain"] == 5 and page.inner_text("#panel h2") == headline["sentence"]


def test_a_loss_on_the_final_split_is_called_worse_and_no_earlier_step_knows_of_it(tmp_path, page):
    panel = exported(page, journals.worse_in_the_end(tmp_path))
    expect(page.locator("#headline")).to_contain_text("0.5 → 0.44 -12.0%, worse")
    expect(panel.locator("h2")).to_contain_text("a loss of 0.06")
    expect(page.locator("#chart .final")).to_have_count(2)

    page.click(".row[data-node='1']")
    page.click("#tabs >> text=Diff")
    expect(panel).to_contain_text("+Edited the model.")
    page.fill("#slider", "5")
    expect(page.locator("#step")).to_have_text("[1] idea: Add the hour of day")
    expect(panel).to_contain_text("came later than this step")
    expect(page.locator("#chart [data-node]")).to_have_count(2)  # the baseline, on dev and on test
    ticks = page.locator("#chart text").all_text_contents()
    assert not [tick for tick in ticks if tick.startswith("0.6")]
    page.click("#tabs >> text=Result")
    expect(panel).to_contain_text("Nothing was merged")


def test_an_export_in_mid_study_and_a_killed_study_say_what_they_are(tmp_path, page):
    journal = journals.small(tmp_path)
    journal.begin("1.3")
    with journal.session.lock():
        exported(page, journal)
    expect(page.locator("#state")).to_have_text("snapshot")
    expect(page.locator("#notice")).to_contain_text("It does not update")
    with serve(journal.session) as url:
        with journal.session.lock():
            page.goto(url)
            expect(page.locator("#state")).to_have_text("running")
        expect(page.locator("#state")).to_have_text("not running")
        expect(page.locator("#notice .command")).to_contain_text(
            "arbor run --resume --run-name demo"
        )
        expect(page.locator(".row[data-node='1.3']")).to_contain_text("was implementing")


def test_a_suspended_server_is_noticed_and_no_other_nodes_diff_is_left_on_show(tmp_path, page):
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
            expect(panel).to_contain_text("+Edited the model.")
    finally:
        server.kill()
        server.communicate()


def test_the_chosen_node_the_focus_and_shut_messages_outlast_news(tmp_path, page):
    journal = journals.large(tmp_path, 70)
    with journal.session.lock(), serve(journal.session) as url:
        page.goto(url)
        page.press("#rows", "End")
        page.press("#rows", "ArrowUp")
        chosen = page.locator(".row[aria-selected=true]")
        id = chosen.get_attribute("data-node")
        place = chosen.bounding_box()
        page.press("#tabs >> text=Transcript", "Enter")
        first = page.locator(".message summary").first
        first.press("Enter")
        for _ in range(30):
            journal.propose("One more, above the chosen one", "1")
        with (journal.session.node_dir(id) / "transcript.jsonl").open("a") as file:
            file.write('{"role": "assistant", "content": "A last word."}\n')
        expect(page.locator("#filters")).to_contain_text("30 pending")
        expect(page.locator("#panel")).to_contain_text("A last word.")
        assert chosen.bounding_box() == pytest.approx(place, abs=1) and is_on_screen(chosen)
        expect(first).to_be_focused()
        assert page.locator(".message").first.get_attribute("open") is None
        page.reload()
        expect(chosen).to_have_attribute("data-node", id)
        expect(page.locator("#tabs [aria-pressed=true]")).to_have_text("Transcript")


def test_a_narrow_window_shows_status_headline_and_details_at_a_readable_size(tmp_path, page):
    page.set_viewport_size({"width": 390, "height": 800})
    panel = exported(page, journals.small(tmp_path).stop())
    assert is_on_screen(page.locator("#state")) and is_on_screen(page.locator("#headline .pill"))
    assert page.locator("#chart text").first.bounding_box()["height"] >= 12
    expect(page.locator(".row[data-node='2.1'] .pill")).to_be_visible()
    page.click(".row[data-node='1.2']")
    assert is_on_screen(panel.locator("h2")) and is_on_screen(page.locator(".row[data-node='1.2']"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_refusal_above_zero_and_a_study_of_failures_explain_themselves(tmp_path, page):
    journal = journals.Journal(tmp_path).baseline(0.5, [0.5])
    journal.run(journal.propose("Lucky"), 0.6, [0.52, 0.53], refusal="Its gain is within noise.")
    expect(exported(page, journal.stop(), "#node=1")).to_contain_text(
        "among many tries luck brings some that far"
    )
    failing = journals.Journal(tmp_path, run="failing").baseline(0.5, [0.5])
    failing.run(failing.propose("Broken"), None, said="No module named torch")
    exported(page, failing.stop("exhausted"))
    expect(page.locator("#notice")).to_contain_text(
        re.compile("every experiment failed.*named torch.*arbor doctor")
    )


def test_carried_and_rival_nodes_curves_and_the_audit_are_shown(tmp_path, page):
    panel = exported(page, journals.varied(tmp_path))
    expect(panel).to_contain_text("found no way to a false gain, in 9 probes")
    expect(panel).to_contain_text("1 carried change (2)")
    expect(panel).to_contain_text("seconds")
    expect(panel.locator("svg")).to_contain_text("The front on dev")
    expect(page.locator(".row[data-node='2']")).to_contain_text("carried")
    expect(page.locator(".row[data-node='3']")).to_contain_text("rival")
    page.click(".row[data-node='1']")
    page.click("#tabs >> text=Plots")
    expect(panel.locator("figure")).to_contain_text("dvclive/loss.tsv")
    expect(panel.locator("figure .line")).to_have_count(2)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_finds_no_fault_of_contrast_or_markup(tmp_path, scheme):
    if not browsers.find("chromium"):
        pytest.skip("there is no chromium on PATH")
    with browsers.opened("chromium", color_scheme=scheme) as page:
        exported(page, journals.varied(tmp_path), "#node=1&tab=Diff")
        found = Axe().run(page)
    assert not found.violations_count, found.generate_report()
