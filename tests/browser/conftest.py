import pytest
from playwright.sync_api import expect, sync_playwright

from scripts.browser import installed_chromium

expect.set_options(timeout=90_000)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def page():
    """Fails the test on a script error, a content policy violation or a request to another host."""
    faults = []
    # Not shared between tests: its event loop would keep Django's ORM from running in this thread.
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=installed_chromium(), args=QUIET)
        opened = browser.new_page(viewport={"width": 1280, "height": 900})
        opened.set_default_timeout(90_000)
        opened.on("pageerror", lambda error: faults.append(str(error)))
        opened.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        opened.on(
            "request", lambda each: each.url.startswith(("http://127.0.0.1:", "data:")) or faults.append(each.url)
        )
        yield opened
        browser.close()
    assert faults == []
