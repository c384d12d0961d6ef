"""Headless Chromium from PATH, and the demo's store."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright
from typer.testing import CliRunner

from refold.cli.app import app

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"]
        )
        try:
            yield browser
        finally:
            browser.close()


def run_demo(store):
    result = CliRunner().invoke(app, ["demo", "--store", str(store)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
