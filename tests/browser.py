"""Headless Chromium for tests. Import both fixtures: `from tests.browser import browser, page  # noqa: F401`.

A test that takes `each_page`, imported beside them, runs in Chromium and in Firefox.
"""

import shutil

import pytest

from tests.firefox import firefox_tab

_NAMES = ("chromium", "chromium-browser", "google-chrome")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    """Per module, since Playwright holds an event loop while it is open, and `asyncio.run` then refuses to start."""
    path = next(filter(None, map(shutil.which, _NAMES)), None)
    if path is None:
        pytest.skip("no Chromium is on PATH")
    driver = pytest.importorskip("playwright.sync_api", reason="the playwright package is not installed")
    with driver.sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A fresh tab. The test fails if a script on it throws, opens a dialog or breaks the page's own policy."""
    context = browser.new_context(viewport={"width": 1200, "height": 900})
    context.set_default_timeout(10_000)
    tab, faults = context.new_page(), []
    tab.on("pageerror", lambda error: faults.append(str(error)))
    tab.on("dialog", lambda dialog: (faults.append(f"dialog: {dialog.message}"), dialog.dismiss()))
    tab.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    yield tab
    context.close()
    assert not faults


@pytest.fixture(params=["chromium", "firefox"])
def each_page(request, tmp_path_factory):
    """A fresh tab in each browser. Use only the methods of `tests.firefox.Tab` on it."""
    if request.param == "chromium":
        yield request.getfixturevalue("page")
        return
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None:
        pytest.skip("no Firefox is on PATH")
    with firefox_tab(program, tmp_path_factory.mktemp("profile")) as tab:
        yield tab
    assert not tab.faults
