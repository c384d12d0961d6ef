import pytest

pytest.importorskip("playwright", reason="the playwright package is not installed")

from playwright.sync_api import expect

from refold import Refold
from refold.ui.server import Inspector
from tests.ui.browser import CHROMIUM, chromium, run_demo

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")


@pytest.fixture(scope="module")
def demo_store(tmp_path_factory):
    store = tmp_path_factory.mktemp("demo") / "demo.db"
    run_demo(store)
    return store


@pytest.fixture(scope="module")
def url(demo_store):
    with Inspector(demo_store) as inspector, inspector.in_background() as url:
        yield url


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, url):
    """Fails the test if a page asks for anything elsewhere, or if the browser complains of one."""
    page = browser.new_page()
    faults = []
    page.on(
        "request", lambda request: request.url.startswith(url.partition("?")[0]) or faults.append(request)
    )
    page.on("console", lambda message: faults.append(message.text))
    page.goto(url)
    yield page
    page.close()
    assert faults == []


def open_session(page):
    page.locator("tbody a").last.click()
    expect(page.locator("#folds")).to_be_visible()


def test_from_a_session_to_a_fold_to_an_original(page):
    title = page.locator("tbody a").last.inner_text()
    open_session(page)
    page.locator(".drawing.wide .series.fold a").last.click()
    expect(page.locator(".notice.fold")).to_contain_text("Folded:")

    ref = page.locator("#checkpoint pre a.ref").first
    name = ref.inner_text()
    ref.click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Original {name}")
    expect(page.locator("#original .message")).to_contain_text(title.removesuffix("…"))


def test_a_record_is_corrected_by_keyboard(page, demo_store):
    def tab_to_and_press(locator):
        expect(locator).to_be_visible()
        for _ in range(60):
            page.keyboard.press("Tab")
            if locator.evaluate("element => element === document.activeElement"):
                return page.keyboard.press("Enter")
        pytest.fail("Tab does not reach it")

    with Refold(demo_store, "keyboard") as refold:
        record = refold.remember("We deploy on Tuesdays.")
        tab_to_and_press(page.get_by_role("link", name="Memory"))
        tab_to_and_press(page.get_by_role("link", name=record.text))
        page.get_by_label("What is true now").fill("We deploy\non Thursdays.")
        tab_to_and_press(page.get_by_role("button", name="Save as a new version"))

        expect(page.locator("#versions h2")).to_have_text("2 versions")
        assert [version.text for version in refold.history(record)] == [
            record.text,
            "We deploy\non Thursdays.",
        ]


def test_pages_fit_a_phone_and_follow_its_dark_mode(page):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme="dark")
    assert background() != light
    steps = ["tbody a >> nth=-1", "#folds a >> nth=0", "#checkpoint a.ref >> nth=0", ".top >> text=Memory"]
    for selector in steps:
        with page.expect_navigation():
            page.click(selector)
        assert page.evaluate("document.documentElement.scrollWidth") == 340, page.title()
