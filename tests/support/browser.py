"""Starts Debian's Chromium so that it can reach loopback and nothing else."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.processes import require_program

_FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-quic",
    "--disable-gpu",
]


@contextmanager
def chromium_page():
    """Yield a Playwright page in a new headless Chromium."""
    program = require_program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_FLAGS)
        try:
            context = browser.new_context(viewport={"width": 1400, "height": 1600})
            context.set_default_timeout(120_000)
            yield context.new_page()
        finally:
            browser.close()
