import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.samples import invoke


@pytest.fixture(scope="module")
def visit():
    """Opens a folder's report, and checks that it says nothing and asks for nothing."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def visit(out, width=1280):
            assert invoke("report", out).exit_code == 0
            page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
            address, trouble = f"file://{out}/report.html", []
            page.on("console", lambda message: trouble.append(message.text))
            page.on("pageerror", trouble.append)
            page.on("request", lambda asked: asked.url == address or trouble.append(asked.url))
            page.goto(address)
            assert page.locator(".chart .cartesianlayer").count() == page.locator(".chart").count()
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert trouble == []
            return page

        yield visit
        browser.close()
