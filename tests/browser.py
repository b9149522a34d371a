"""A headless browser for tests. Import both fixtures: `from tests.browser import browser, page  # noqa: F401`.

It is Chromium. A test that is marked `@in_each_browser` also runs in Firefox.
"""

import shutil

import pytest

_NAMES = {"chromium": ("chromium", "chromium-browser", "google-chrome"), "firefox": ("firefox-esr", "firefox")}
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# Playwright drives a stock Firefox over WebDriver BiDi, which cannot emulate these.
_NO_EMULATION = dict.fromkeys(("color_scheme", "reduced_motion", "forced_colors", "contrast"), "null")

in_each_browser = pytest.mark.parametrize("browser", list(_NAMES), indirect=True)


@pytest.fixture(scope="module")
def browser(request):
    """Per module, since Playwright holds an event loop while it is open, and `asyncio.run` then refuses to start."""
    name = getattr(request, "param", "chromium")
    path = next(filter(None, map(shutil.which, _NAMES[name])), None)
    if path is None:
        pytest.skip(f"none of {', '.join(_NAMES[name])} is on PATH")
    driver = pytest.importorskip("playwright.sync_api", reason="the playwright package is not installed")
    with driver.sync_playwright() as playwright:
        if name == "firefox":
            offline = {"network.dns.disabled": True}
            opened = playwright.firefox.launch(channel="moz-firefox", executable_path=path, firefox_user_prefs=offline)
        else:
            opened = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield opened
        opened.close()


@pytest.fixture
def page(browser):
    """A fresh tab. The test fails if a script on it throws, opens a dialog or breaks the page's own policy."""
    emulation = _NO_EMULATION if browser.browser_type.name == "firefox" else {}
    context = browser.new_context(viewport={"width": 1200, "height": 900}, **emulation)
    context.set_default_timeout(10_000)
    tab, faults = context.new_page(), []
    tab.on("pageerror", lambda error: faults.append(str(error)))
    tab.on("dialog", lambda dialog: (faults.append(f"dialog: {dialog.message}"), dialog.dismiss()))
    tab.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    yield tab
    context.close()
    assert not faults
