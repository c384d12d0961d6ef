"""What a person does in the browser."""

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True}


def follow(page, target):
    """Click a link or a button, given as a locator or by its whole name, and wait for the next page."""
    if isinstance(target, str):
        named = {"name": target, "exact": True}
        target = page.get_by_role("link", **named).or_(page.get_by_role("button", **named))
    with page.expect_navigation():
        target.first.click()


def search(page, words):
    page.get_by_role("searchbox").fill(words)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def open_session(page, nth=0):
    follow(page, page.locator("tbody .lead > a").nth(nth))


def open_hit(page):
    follow(page, page.locator("#hits li > a"))
