"""The browsers that are installed, driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_PROGRAMS = {
    "chromium": ["chromium", "chromium-browser", "google-chrome"],
    "firefox": ["firefox", "firefox-esr"],
}


def find(name):
    """Return the path of "chromium" or "firefox", or None if it isn't installed."""
    for program in _PROGRAMS[name]:
        path = shutil.which(program)
        if path:
            return path
    return None


@contextmanager
def opened(name, **options):
    """Yield a new page in that browser."""
    with sync_playwright() as playwright:
        if name == "firefox":
            browser = playwright.firefox.launch(executable_path=find(name), channel="moz-firefox")
        else:
            browser = playwright.chromium.launch(executable_path=find(name))
        yield browser.new_page(**options)
        browser.close()
