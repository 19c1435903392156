"""Every test here runs in Chromium and in Firefox."""

import pytest
from playwright.sync_api import expect

from tests.support import browsers

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module", params=browsers.NAMES)
def browser(request):
    """One browser a module: an open Playwright holds the event loop, which other tests need."""
    if not browsers.find(request.param):
        pytest.skip(f"there is no {request.param} on PATH")
    with browsers.launched(request.param) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A new page, 1280 pixels wide. An error in its script fails the test."""
    page = browser.new_page(viewport={"width": 1280, "height": 860})
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors
