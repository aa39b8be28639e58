"""Real JupyterLab servers, each open in a browser profile of its own."""

import os
import re
import shutil
import sys
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from servers import PATIENCE_S, jupyterlab

CHROMIUM_OPTIONS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
ELSEWHERE = re.compile(r"^https?://(?!127\.0\.0\.1:)")


@pytest.fixture
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs a browser, and there is no `chromium` on PATH")
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_OPTIONS)


@pytest.fixture
def open_lab(browser):
    """Start JupyterLab in a folder, and return its page."""
    with ExitStack() as stack:

        def open_lab(folder):
            command = [sys.executable, "-m", "jupyterlab"] + ["--allow-root"] * (os.geteuid() == 0)
            url = stack.enter_context(jupyterlab(command, folder)).format("lab")
            profile = browser.new_context(viewport={"width": 1400, "height": 1000})
            stack.enter_context(profile)
            profile.set_default_timeout(PATIENCE_S * 1000)
            profile.route(ELSEWHERE, lambda route: route.abort())  # Formgrader asks for MathJax
            page = profile.new_page()
            page.goto(url)
            expect(page.locator(".jp-Launcher")).to_be_visible()
            return page

        yield open_lab
