"""The browsers that are installed, driven by Playwright. Neither can reach more than loopback."""

import os
import shutil
import tempfile
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from arbor.views.web.export import standalone_page

_PROGRAMS = {
    "chromium": ["chromium", "chromium-browser", "google-chrome"],
    "firefox": ["firefox", "firefox-esr"],
}
NAMES = list(_PROGRAMS)

# Playwright turns off updates and telemetry. With no proxy and no names, nothing else gets out.
_CHROMIUM_OFFLINE = [
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_FIREFOX_OFFLINE = {"network.proxy.type": 0, "network.dns.disabled": True, "network.trr.mode": 5}


def find(name):
    """Return the path of "chromium" or "firefox", or None if it isn't installed."""
    for program in _PROGRAMS[name]:
        path = shutil.which(program)
        if path:
            return path
    return None


@contextmanager
def launched(name):
    """Yield that browser, which writes only to a home folder of its own."""
    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        options = {"executable_path": find(name), "env": {**os.environ, "HOME": home}}
        if name == "firefox":
            browser = playwright.firefox.launch(
                channel="moz-firefox", firefox_user_prefs=_FIREFOX_OFFLINE, **options
            )
        else:
            browser = playwright.chromium.launch(args=_CHROMIUM_OFFLINE, **options)
        yield browser
        browser.close()


@contextmanager
def opened(name, **options):
    """Yield a new page in that browser."""
    with launched(name) as browser:
        yield browser.new_page(**options)


def open_export(page, journal, address=""):
    """Export a study and open it, at an address such as "#node=1". Return the page's panel."""
    path = journal.session.path / "study.html"
    path.write_text(standalone_page(journal.session), encoding="utf-8")
    page.goto(path.as_uri() + address)
    return page.locator("#panel")


def row(page, id):
    return page.locator(f".row[data-node='{id}']")


def is_on_screen(locator):
    box = locator.bounding_box()
    size = locator.page.viewport_size
    return (
        0 <= box["x"] <= size["width"] - box["width"]
        and 0 <= box["y"] <= size["height"] - box["height"]
    )
