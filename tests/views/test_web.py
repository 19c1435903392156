"""The web page: its server, and a real browser on it."""

import shutil
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from arbor.errors import UsageError
from arbor.text import plain
from arbor.tree import events as ev
from arbor.views.web.export import standalone_page
from arbor.views.web.server import serve
from tests.support import journals

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
needs_browser = pytest.mark.skipif(not BROWSER, reason="there is no chromium on PATH")
expect.set_options(timeout=30_000)


def fetch(url, path, method="GET", **headers):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=30)
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    answer = response.status, response.read().decode()
    connection.close()
    return answer


@pytest.fixture
def page():
    """One browser a test: while Playwright is open it holds the thread's event loop, which other tests need."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER)
        page, errors = browser.new_page(), []
        page.on("pageerror", errors.append)
        yield page
        browser.close()
    assert not errors


def test_server_answers_only_reads_with_its_token_and_a_local_host(tmp_path):
    with serve(journals.small(tmp_path).session, 0) as url:
        home = urlsplit(url).path
        assert urlsplit(url).hostname == "127.0.0.1"
        assert "Encode each day" in fetch(url, home)[1]
        assert fetch(url, home, Host="localhost:9000")[0] == 200
        assert fetch(url, home, Host="elsewhere.example")[0] == 400
        assert fetch(url, home, method="POST")[0] == 405
        for path in ("/", "/news/0", "/wrong/", "/wrong/files/1.1"):
            status, body = fetch(url, path)
            assert (status, home in body) == (404, False)


def test_server_gives_nothing_from_outside_the_study(tmp_path):
    session = journals.small(tmp_path).session
    (tmp_path / "secret").write_text('{"role": "user", "content": "top secret"}\n')
    for name in ("diff.patch", "transcript.jsonl"):
        (session.node_dir("1.1") / name).unlink()
        (session.node_dir("1.1") / name).symlink_to(tmp_path / "secret")
    with serve(session, 0) as url:
        home = urlsplit(url).path
        assert fetch(url, f"{home}files/1.1") == (200, '{"diff":"","transcript":[]}')
        assert [fetch(url, f"{home}files/{id}")[0] for id in ("1.2", "..", "..%2F..")] == [200, 404, 404]


def test_a_port_in_use_is_explained_and_a_closed_one_is_free_again(tmp_path):
    session = journals.small(tmp_path).session
    with (
        serve(session, 0) as url,
        pytest.raises(UsageError, match="Choose another"),
        serve(session, urlsplit(url).port),
    ):
        pass
    with serve(session, urlsplit(url).port) as again:
        assert again != url


@needs_browser
def test_browser_opens_a_node_sees_it_change_and_replays_the_study(tmp_path, page):
    journal = journals.small(tmp_path)
    panel, rows = page.locator("#panel"), page.locator("#rows .row")
    with journal.session.lock(), serve(journal.session, 0) as url:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(url)
        expect(page.locator("#state")).to_have_text("running")
        expect(panel).to_contain_text("went from 0.5 to 0.6")

        page.click("#chart .dev[data-node='1.2']")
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

        page.fill("#search", "deep")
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


@needs_browser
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
    assert requested == [path.as_uri()]
