import pytest

pytest.importorskip("playwright", reason="the playwright package is not installed")

from playwright.sync_api import expect

from refold import Refold
from refold.errors import InvalidInput
from refold.memory import files
from tests.ui.browsing import follow, open_hit, open_session, search


@pytest.fixture
def memory(store):
    with Refold(store, "shop") as refold:
        yield refold


def open_record(page, text):
    follow(page, "Memory")
    follow(page, page.locator("#records").get_by_role("link", name=text))


def test_a_fact_is_added_with_its_key_and_tags(inspect, memory):
    page = inspect()
    follow(page, "Memory")
    page.get_by_label("What later sessions should know").fill("Ships to 9 Oak Road.")
    page.get_by_label("In the scope").fill("shop")
    page.get_by_label("Key").fill("Shipping address")
    page.get_by_label("Tags").fill("crm=4411, team = billing")
    page.get_by_label("Expires").fill("2999-06-01")
    page.get_by_label("Pin it").check()
    follow(page, "Add")

    (record,) = memory.records()
    assert (record.text, record.author, record.pinned) == ("Ships to 9 Oak Road.", "person", True)
    badges = ["pinned", "key: shipping address", "crm=4411", "team=billing", "2999"]
    expect(page.locator(".statement .badge")).to_contain_text(badges)


def test_a_record_is_corrected_by_keyboard(inspect, memory):
    def tab_to_and_press(locator):
        expect(locator).to_be_visible()
        for _ in range(60):
            page.keyboard.press("Tab")
            if locator.evaluate("element => element === document.activeElement"):
                return page.keyboard.press("Enter")
        pytest.fail("Tab does not reach it")

    record = memory.remember("We deploy on Tuesdays.")
    page = inspect()
    tab_to_and_press(page.get_by_role("link", name="Memory"))
    tab_to_and_press(page.get_by_role("link", name=record.text))
    page.get_by_label("What is true now").fill("We deploy\non Thursdays.")
    tab_to_and_press(page.get_by_role("button", name="Save as a new version"))

    expect(page.locator("#versions h2")).to_have_text("2 versions")
    assert [version.text for version in memory.history(record)] == [record.text, "We deploy\non Thursdays."]


@pytest.mark.parametrize("second_click", ["at once", "on the next page"])
def test_a_double_click_a_reload_and_back_have_one_effect(inspect, memory, second_click):
    def double_click(name, result):
        page.get_by_role("button", name=name, exact=True).click(trial=True)
        # With time stopped, the second click falls in the next page's first moments however slow the machine.
        devtools.send("Animation.setPlaybackRate", {"playbackRate": 0})
        with page.expect_navigation():
            page.get_by_role("button", name=name, exact=True).click(
                click_count=1 + (second_click == "at once")
            )
        if second_click == "on the next page":
            page.mouse.down()
            page.mouse.up()
        devtools.send("Animation.setPlaybackRate", {"playbackRate": 1})
        expect(page.locator("main")).to_contain_text(result)
        shown = page.inner_text("main")
        page.reload()
        assert page.inner_text("main") == shown
        return shown

    record = memory.remember("We deploy on Tuesdays.")
    page = inspect()
    devtools = page.context.new_cdp_session(page)
    devtools.send("Animation.enable")
    open_record(page, record.text)
    page.get_by_label("What is true now").fill("We deploy on Thursdays.")
    assert "Not saved" not in double_click("Save as a new version", "2 versions")
    double_click("Pin", "Unpin")
    assert [version.pinned for version in memory.history(record)] == [False, True]
    follow(page, "Forget…")
    shown = double_click("Forget for good", "Erased 2 versions")

    assert memory.records() == []
    for _ in range(2):
        page.go_back()
        assert page.inner_text("main") == shown


def test_a_search_highlights_counts_and_pages_its_hits(inspect, memory):
    memory.ingest([{"role": "user", "content": f"Build {n} was <b>deployed</b> late."} for n in range(45)])
    page = inspect()
    follow(page, "Memory")
    search(page, "deploys")

    seen = []
    for number in (2, 3, 1):
        expect(page.locator("#hits h2")).to_have_text("45 matches")
        assert set(page.locator("#hits mark").all_inner_texts()) == {"deployed"}
        seen += page.locator("#hits .passage").all_inner_texts()
        follow(page, f"Page {number}")
    assert sorted(seen) == sorted(f"Build {n} was <b>deployed</b> late." for n in range(45))
    open_hit(page)
    expect(page.locator("#original mark")).to_have_text(["deployed"])


def test_the_chosen_scope_stays_chosen(inspect, new_agent):
    for scope in ("acme/ann", "acme/bob"):
        new_agent(scope=scope).run(1).refold.remember(f"This is {scope}.")
    page = inspect()
    page.get_by_label("Scope").select_option("acme/ann")
    follow(page, "Show")
    open_session(page)
    search(page, "billing")
    open_hit(page)
    open_record(page, "This is acme/ann.")
    follow(page, "Pin")
    follow(page, "Sessions")

    expect(page.get_by_label("Scope")).to_have_value("acme/ann")
    page.get_by_label("Scope").select_option("")
    follow(page, "Show")
    follow(page, "Sessions")
    expect(page.locator("tbody tr")).to_have_count(2)


def test_pin_is_offered_only_where_it_can_work(inspect, new_agent):
    memory = new_agent(scope="shop").run(2).refold
    memory.remember("File 0 holds v0x7.", quote="holds value v0x7", author="agent")
    memory.remember("The sale is on.", expires="2020-01-01")
    memory.remember("We deploy on Tuesdays.")
    page = inspect()

    for text, why in [("File 0", "tool output"), ("The sale", "has expired")]:
        open_record(page, text)
        expect(page.locator(".statement")).to_contain_text(why)
        expect(page.get_by_role("button", name="Pin")).to_have_count(0)
    open_record(page, "Tuesdays")
    expect(page.get_by_role("button", name="Pin")).to_have_count(1)
    with pytest.raises(InvalidInput, match="would not fit"):
        for number in range(200):
            memory.remember(f"Rule {number}.", pin=True)
    page.reload()
    expect(page.locator(".statement")).to_contain_text("would not fit")


def test_empty_and_deleted_files_are_opened_and_forgotten(inspect, memory):
    for command in (
        {"command": "create", "path": "/memories/empty.md", "file_text": ""},
        {"command": "create", "path": "/memories/gone.md", "file_text": "The door code is 4471."},
        {"command": "delete", "path": "/memories/gone.md"},
    ):
        files.run(memory.engine.memory, "shop", command)
    page = inspect()
    open_record(page, "/memories/empty.md")
    expect(page.get_by_role("button", name="Pin")).to_have_count(0)
    follow(page, "Forget…")
    follow(page, "Forget for good")
    follow(page, "Memory")
    follow(page, "1 deleted or set aside")
    follow(page, page.get_by_role("link", name="/memories/gone.md"))
    expect(page.locator("#versions")).to_contain_text("4471")
    follow(page, "Forget…")
    follow(page, "Forget for good")

    assert memory.scopes() == []


def test_a_dispute_shows_both_sides_and_is_settled(inspect, memory):
    record = memory.remember("We deploy on Tuesdays.")
    said = "We deploy on Thursdays now."
    memory.ingest([{"role": "user", "content": said}])
    memory.correct(record, "We deploy on Thursdays.", quote=said, author="agent")
    page = inspect()
    follow(page, "Memory")
    expect(page.locator("#records .badge.bad")).to_have_text(["disputes a record", "disputed"])
    open_record(page, "Tuesdays")
    expect(page.locator("#dispute")).to_contain_text("Thursdays")
    follow(page, "Accept the change")

    assert [(each.text, each.author) for each in memory.records()] == [("We deploy on Thursdays.", "person")]


def test_right_to_left_text_starts_at_the_right(inspect, memory):
    def starts_right_of_its_end(locator):
        return locator.first.evaluate("""element => {
            const text = element.lastChild, range = document.createRange();
            const left = at => {
                range.setStart(text, at);
                range.setEnd(text, at + 1);
                return range.getBoundingClientRect().left;
            };
            return left(0) > left(text.length - 2) && left(text.length - 2) > left(text.length - 1);
        }""")

    said = "אנחנו פורסים את deploy ביום שלישי!"
    memory.remember(said, source=memory.ingest([{"role": "user", "content": said}])[0])
    page = inspect()
    assert starts_right_of_its_end(page.locator("tbody a bdi"))
    follow(page, "Memory")
    assert starts_right_of_its_end(page.locator("#records a"))
    open_record(page, said)
    assert starts_right_of_its_end(page.locator("#text"))
    assert starts_right_of_its_end(page.locator("#source pre"))
