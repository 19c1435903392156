"""A node's curves and pictures in a real browser."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from arbor.views.web.server import serve
from tests.support import browsers, journals, trainings

pytestmark = pytest.mark.heavy

NAME = "<img src=x onerror=window.hacked=1>"
SVG = b"""<svg xmlns="http://www.w3.org/2000/svg" width="40" height="20" onload="top.hacked=1">
<script>top.hacked=1</script></svg>"""


def files_of(score):
    third = "nan" if score > 0.5 else "0.6"
    rows = ["0,0.9,NA,1", "1,0.7,0.8,2", f"2,{third},NA,inf", f"3,{score},0.75,1e300"]
    log = "\n".join([f"epoch,loss,val_loss,{NAME}", *rows])
    return trainings.stored({"log.csv": log.encode(), "drawn.svg": SVG})


@pytest.fixture
def journal(tmp_path):
    journal = journals.Journal(tmp_path)
    journal.files_of = files_of
    journal.baseline(0.5, [0.5]).propose("Train longer")
    return journal


@pytest.mark.parametrize(("scheme", "width"), [("light", 1300), ("dark", 360)])
def test_the_export_draws_each_series_and_what_a_candidate_wrote_runs_nothing(
    journal, page, scheme, width
):
    journal.run("1", 0.55, [0.6], merge=True)
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(color_scheme=scheme)
    browsers.open_export(page, journal.stop(), "#node=1&tab=Plots")
    losses, hostile = page.locator("figure.curve").all()
    expect(losses.locator(".axis")).to_have_text(["epoch", "loss"])
    expect(losses.locator("[scope=row]")).to_have_text(["loss", "val_loss"])
    expect(losses.locator(".before .line")).to_have_count(2)
    expect(losses.locator(".nan")).to_have_text(["loss: NaN at epoch 2"])
    loss, val_loss = losses.locator("g:not(.before)").all()
    assert loss.locator(".line").get_attribute("d").count("M") == 2
    assert val_loss.locator(".line").get_attribute("d").count("M") == 1
    expect(val_loss.locator("circle")).to_have_count(2)
    expect(losses).to_contain_text("blank in 2 of 4 rows")

    expect(hostile.locator("figcaption b")).to_have_text(NAME)
    expect(hostile.locator(".axis").last).to_contain_text("(log)")
    expect(hostile.locator(".infinite")).to_have_count(2)
    expect(page.locator("#panel img")).to_have_js_property("naturalWidth", 40)
    assert page.evaluate("window.hacked") is None
    assert page.locator("#panel").evaluate("panel => panel.scrollWidth <= panel.clientWidth")
    found = Axe().run(page)
    assert not found.violations_count, found.generate_report()


def test_the_live_page_draws_a_run_when_it_ends_and_fetches_it_once(journal, page):
    with journal.session.lock(), serve(journal.session) as url:
        page.goto(f"{url}#node=1&tab=Plots")
        expect(page.locator("#panel")).to_contain_text("This node has no plots.")
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        journal.run("1", 0.55, [0.6], merge=True)
        expect(page.locator("figure.curve")).to_have_count(2)
        for _ in range(2):
            page.wait_for_event("response")
    assert requested.count(f"{url}plots/1") == 1
