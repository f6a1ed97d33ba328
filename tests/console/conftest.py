import shutil

import pytest

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
async def page():
    """A tab in a real browser. Anything that the content security policy blocks fails the test."""
    playwright = pytest.importorskip("playwright.async_api", reason="browser tests need the package playwright")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("browser tests need chromium on PATH")
    async with playwright.async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=chromium, args=_QUIET)
        tab, complaints = await browser.new_page(), []
        tab.set_default_timeout(30_000)
        tab.on("console", lambda message: complaints.append(message.text))
        yield tab
        await browser.close()
    assert not [complaint for complaint in complaints if "Content Security Policy" in complaint]
