"""The browsers that are installed, driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_PROGRAMS = {
    "chromium": ["chromium", "chromium-browser", "google-chrome"],
    "firefox": ["firefox", "firefox-esr"],
}


def find(name):
    return next(filter(None, map(shutil.which, _PROGRAMS[name])), None)


@contextmanager
def opened(name, **options):
    with sync_playwright() as playwright:
        if name == "firefox":
            browser = playwright.firefox.launch(executable_path=find(name), channel="moz-firefox")
        else:
            browser = playwright.chromium.launch(executable_path=find(name))
        yield browser.new_page(**options)
        browser.close()
