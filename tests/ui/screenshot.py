"""Retake docs/images/inspector.png from the demo: python -m tests.ui.screenshot"""

import tempfile
from pathlib import Path

from refold.ui.server import Inspector
from tests.ui.browser import chromium, run_demo

IMAGE = Path(__file__).resolve().parents[2] / "docs" / "images" / "inspector.png"


def main():
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "demo.db"
        run_demo(store)
        with Inspector(store) as inspector, inspector.in_background() as url, chromium() as browser:
            page = browser.new_page(viewport={"width": 1160, "height": 900}, device_scale_factor=1.25)
            page.goto(url)
            page.locator("tbody a").first.click()
            rows = page.locator("#folds tbody tr")
            rows.first.wait_for()
            last = rows.nth(min(rows.count(), 4) - 1).bounding_box()
            clip = {"x": 0, "y": 0, "width": 1160, "height": last["y"] + last["height"] + 1}
            page.screenshot(path=IMAGE, clip=clip, full_page=True)
    print(f"{IMAGE.name}: {IMAGE.stat().st_size // 1000} KB")


if __name__ == "__main__":
    main()
