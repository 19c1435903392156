"""The page as a newcomer reads it: gains, carried changes, trades, words, search, small screens."""

import re

import pytest
from playwright.sync_api import expect

from arbor.views.web.server import serve
from tests.support import journals, page_studies
from tests.support.browsers import is_on_screen, open_export, row

pytestmark = pytest.mark.heavy

NARROW = {"width": 390, "height": 800}
# Returns the text of each element that is cut, reaches beyond the window, or scrolls sideways.
FIND_WHAT_DOES_NOT_FIT = """() => [...document.querySelectorAll("html, body *:not(svg *)")]
  .filter((element) => {
    const isTooWide = element.clientWidth && element.scrollWidth > element.clientWidth + 1;
    const isClipped = getComputedStyle(element).overflowY === "hidden";
    const isTooTall = isClipped && element.scrollHeight > element.clientHeight + 1;
    const sticksOut = element.getBoundingClientRect().right > window.innerWidth;
    return element.textContent && (isTooWide || isTooTall || sticksOut);
  })
  .map((element) => `${element.tagName} ${element.id}: ${element.textContent.slice(0, 60)}`)"""


def steps_of(line):
    """Return how often a line of the chart changes its level."""
    return line.get_attribute("d").count("V")


def test_a_gain_is_over_the_code_that_the_node_was_compared_with(tmp_path, page):
    journal = page_studies.carried(tmp_path)
    page_studies.merge_what_is_carried(journal)
    journal.run(journal.propose("Add the season"), 0.77)
    panel = open_export(page, journal.stop(), "#node=2")
    expect(panel.locator("[data-label=Dev]")).to_contain_text("+0.02 over carried node 1's 0.74")
    expect(row(page, "1").locator(".gain")).to_contain_text("+0.04 over trunk")
    expect(row(page, "2").locator(".gain")).to_contain_text("+0.02 over carried node 1")
    expect(row(page, "3").locator(".gain")).to_contain_text("-0.01 over carried node 2")
    expect(row(page, "4").locator(".gain")).to_contain_text("+0.01 over trunk")


def test_carried_nodes_are_explained_and_do_not_move_trunks_line(tmp_path, page):
    panel = open_export(page, page_studies.carried(tmp_path).stop())
    expect(page.locator("#headline .pill")).to_have_text(["nothing merged", "2 carried"])
    expect(page.locator("#headline")).to_contain_text("not proven")
    expect(page.locator("#legend")).to_contain_text("carried: built on, but not proven")
    expect(page.locator("#chart .dev .dot.carried")).to_have_count(2)
    expect(page.locator("#chart .dev .dot.merged")).to_have_count(1)  # the baseline
    for split in ("dev", "test"):
        assert steps_of(page.locator(f"#chart .line.trunk.{split}")) == 0
        assert steps_of(page.locator(f"#chart .line.carried.{split}")) == 2
    row(page, "2").click()
    expect(panel).to_contain_text("Carried: it probably helps")


def test_trunks_line_takes_one_step_when_carried_nodes_merge_together(tmp_path, page):
    journal = page_studies.carried(tmp_path)
    page_studies.merge_what_is_carried(journal)
    open_export(page, journal.stop())
    trunk = page.locator("#chart .line.trunk.test")
    assert steps_of(trunk) == 1
    expect(page.locator("#chart .carried")).to_have_count(0)

    last_step = int(page.get_attribute("#slider", "max"))
    page.fill("#slider", str(last_step - 2))
    expect(page.locator("#chart .test .dot.carried")).to_have_count(2)
    assert steps_of(trunk) == 0


def test_a_trade_is_in_the_header_the_charts_and_the_table(tmp_path, page):
    open_export(page, page_studies.trade(tmp_path))
    expect(page.locator("#headline .figure")).to_have_text(
        [
            re.compile("^proven for latency_ms"),
            re.compile(r"^latency_ms.*100 → 60 40\.0% lower$"),
            re.compile(r"^accuracy.*0\.9 → 0\.891 -1\.0% given up in the trade$"),
            re.compile("^memory_mb.*200 → 210 must be at most 300$"),
        ]
    )
    expect(page.locator("#headline .good")).to_have_text(["40.0% lower"])
    expect(page.locator(".bad")).to_have_count(0)

    expect(page.locator("#chart figcaption b")).to_have_text(
        ["accuracy", "latency_ms", "memory_mb"]
    )
    latency_chart = page.locator("#chart figure").nth(1)
    expect(latency_chart.locator(".test[data-node='1'] title")).to_have_text("Node 1: 60 on test")
    expect(row(page, "1")).to_contain_text("latency_ms 60 40.0% lower")
    expect(row(page, "1").locator(".good")).to_have_text(["40.0% lower"])


@pytest.mark.parametrize("study", [page_studies.wordy, page_studies.trade, journals.hostile])
def test_nothing_is_cut_and_nothing_scrolls_sideways(tmp_path, page, study):
    open_export(page, study(tmp_path), "#node=1")
    for width in (920, 390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        for tab in ("Node", "Diff", "Legend", "Result"):
            page.click(f"#tabs >> text={tab}")
            assert page.evaluate(FIND_WHAT_DOES_NOT_FIT) == [], (width, tab)


def test_close_scores_show_the_digits_that_tell_them_apart_on_one_line(tmp_path, page):
    journal = journals.Journal(tmp_path).baseline(1234.5678901, [1234.5])
    journal.run(journal.propose("Round later"), 1234.5678934, [1234.6], merge=True)
    open_export(page, journal.stop())
    before, after = [row(page, id).locator(".dev") for id in ("ROOT", "1")]
    assert float(before.inner_text()) < float(after.inner_text())
    assert (
        after.bounding_box()["height"] == row(page, "1").locator(".test").bounding_box()["height"]
    )


def test_a_narrow_window_shows_the_verdict_whole_titles_and_the_chosen_node(tmp_path, page):
    page.set_viewport_size(NARROW)
    panel = open_export(page, page_studies.wordy(tmp_path).stop())
    for selector in ("#state", "#headline [data-kind=unproven]", "#headline .change"):
        assert is_on_screen(page.locator(selector))
    assert page.locator("#chart text").first.bounding_box()["height"] >= 12
    for number, name in enumerate(page_studies.FEATURES, start=1):
        title = row(page, f"1.{number}").locator(".title")
        expect(title).to_have_text(f"Use features.{name}=true in place of false")
    for cell in ("dev", "gain", "test"):
        expect(row(page, "1.2").locator(f".{cell}")).to_be_visible()

    row(page, "1.2").click()
    assert is_on_screen(panel.locator("h2"))
    chosen = row(page, "1.2").bounding_box()
    assert 0 <= chosen["y"] <= page.locator("#detail").bounding_box()["y"] - chosen["height"] + 1


def test_search_finds_whatever_is_shown_of_a_node_and_says_when_nothing_matches(tmp_path, page):
    open_export(page, page_studies.wordy(tmp_path).stop())
    matches = page.locator("#sheet .row:not(.context) .id")
    for query, ids in [
        ("CRASHED modulenotfounderror", ["1.3"]),
        ("failed", ["1.3"]),
        ("likely a gain", ["1.2"]),
        ("0.6318", ["1.1"]),
        ("/n1.4", ["1.4"]),
        ("in place of", ["1.1", "1.2", "1.3", "1.4"]),
    ]:
        page.fill("#search", query)
        expect(matches).to_have_text(ids)

    page.fill("#search", "ModuleNotFoundError")
    expect(row(page, "1.3").locator("mark")).to_have_text("ModuleNotFoundError")
    page.fill("#search", "no such thing (.*")
    expect(page.locator("#matches")).to_have_text("no match")
    expect(page.locator("#no-rows")).to_be_visible()
    expect(page.locator("#sheet .row")).to_have_count(0)
    page.fill("#search", "")
    expect(page.locator("#sheet .row")).to_have_count(6)
    expect(page.locator("#matches")).to_be_empty()


def test_the_states_of_the_study_and_its_nodes_are_whole_words(tmp_path, page):
    page.set_viewport_size(NARROW)
    journal = page_studies.wordy(tmp_path)
    with journal.session.lock(), serve(journal.session) as url:
        page.goto(url)
        expect(row(page, "1.4").locator(".doing")).to_have_text("being tested for a merge")
        assert page.evaluate(FIND_WHAT_DOES_NOT_FIT) == []
        journal.stop("max_cycles")
        expect(page.locator("#state")).to_have_text("finished: ran all its experiments")
        assert "max_cycles" not in page.inner_text("header") + page.inner_text("#progress")


def test_every_mark_and_status_on_the_page_is_in_a_legend(tmp_path, page):
    panel = open_export(page, page_studies.wordy(tmp_path).stop(), "#tab=Legend")

    def looks(selector):
        classes = "elements => elements.flatMap((element) => [...element.classList])"
        return set(page.locator(selector).evaluate_all(classes))

    assert looks("#chart svg *") - looks("#legend svg *") == {"grid"}
    pills = {*page.locator("#sheet .pill").all_inner_texts(), "unproven"}
    assert pills <= set(panel.locator("dt").all_inner_texts())
