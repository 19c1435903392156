"""The web page: choosing nodes, following a study, replaying it, and exporting it."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from arbor.text import plain
from arbor.tree import events as ev
from arbor.views.web.export import standalone_page
from arbor.views.web.server import serve
from tests.support import journals, page_studies
from tests.support.browsers import is_on_screen, open_export

pytestmark = pytest.mark.heavy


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
        expect(page.locator("#headline")).to_contain_text("0.5 → 0.8")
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


def test_a_loss_on_the_final_split_is_called_worse_and_no_earlier_step_knows_of_it(tmp_path, page):
    panel = open_export(page, journals.worse_in_the_end(tmp_path))
    expect(page.locator("#headline .pill")).to_have_text("worse")
    expect(page.locator("#headline")).to_contain_text("0.5 → 0.44")
    expect(page.locator("#headline .bad")).to_have_text("-12.0%")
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
    expect(panel).to_contain_text("Nothing has merged yet")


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
        expect(page.locator("#filters")).to_contain_text("30 queued")
        expect(page.locator("#panel")).to_contain_text("A last word.")
        assert chosen.bounding_box() == pytest.approx(place, abs=1) and is_on_screen(chosen)
        expect(first).to_be_focused()
        assert page.locator(".message").first.get_attribute("open") is None
        page.reload()
        expect(chosen).to_have_attribute("data-node", id)
        expect(page.locator("#tabs [aria-pressed=true]")).to_have_text("Transcript")


def test_a_refusal_above_zero_and_a_study_of_failures_explain_themselves(tmp_path, page):
    journal = journals.Journal(tmp_path).baseline(0.5, [0.5])
    journal.run(journal.propose("Lucky"), 0.6, [0.52, 0.53], refusal="Its gain is within noise.")
    expect(open_export(page, journal.stop(), "#node=1")).to_contain_text(
        "some get that far by luck"
    )
    failing = journals.Journal(tmp_path, run="failing").baseline(0.5, [0.5])
    failing.run(failing.propose("Broken"), None, said="No module named torch")
    open_export(page, failing.stop("exhausted"))
    expect(page.locator("#notice")).to_contain_text(
        re.compile("every experiment failed.*named torch.*arbor doctor")
    )


def test_carried_and_rival_nodes_curves_and_the_audit_are_shown(tmp_path, page):
    panel = open_export(page, journals.varied(tmp_path))
    expect(panel).to_contain_text("found no way to a false gain, in 9 probes")
    expect(panel).to_contain_text("1 carried change (2)")
    expect(panel).to_contain_text("seconds")
    expect(panel.locator("svg")).to_contain_text("score on dev")
    expect(page.locator(".row[data-node='2']")).to_contain_text("carried")
    expect(page.locator(".row[data-node='3']")).to_contain_text("rival")
    page.click(".row[data-node='1']")
    page.click("#tabs >> text=Plots")
    expect(panel.locator("figure")).to_contain_text("dvclive/loss.tsv")
    expect(panel.locator("figure .line")).to_have_count(2)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_finds_no_fault_of_contrast_or_markup(tmp_path, page, scheme):
    page.emulate_media(color_scheme=scheme)
    for journal, address in [
        (journals.varied(tmp_path), "#node=1&tab=Diff"),
        (page_studies.wordy(tmp_path), "#tab=Legend"),
    ]:
        open_export(page, journal, address)
        found = Axe().run(page)
        assert not found.violations_count, found.generate_report()
