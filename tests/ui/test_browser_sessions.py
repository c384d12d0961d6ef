import json
import re
import shutil
from datetime import date

import pytest

pytest.importorskip("playwright", reason="the playwright package is not installed")

from playwright.sync_api import expect
from typer.testing import CliRunner

from refold import Policy, Refold
from refold.cli.app import app
from refold.figures import dollars
from refold.reports import session_reports
from tests.ui.agent import RULE
from tests.ui.browser import run_demo
from tests.ui.browsing import PHONE, follow, open_hit, open_session, search

ERROR = "Error: the migration 0042 is locked by another process"
DAY = 86_400


@pytest.fixture(scope="module")
def two_demos(tmp_path_factory):
    store = tmp_path_factory.mktemp("demo") / "demo.db"
    for _ in range(2):
        run_demo(store)
    return store


def titles(page):
    return page.locator("tbody .lead > a").all_inner_texts()


def heading(page):
    return page.get_by_role("heading", level=1)


def test_a_hit_says_whether_it_is_in_view_and_leads_to_the_fold_that_removed_it(inspect, new_agent):
    agent = new_agent(policy=Policy())
    agent.step(result=ERROR)
    agent.run(8, fold="hold").step(fold="now")
    agent.run(8, fold="hold").step(fold="now", result="Error: the disk is full")
    agent.step(fold="hold")
    page = inspect()
    open_session(page)

    search(page, "disk is full")
    open_hit(page)
    expect(page.locator("#whereabouts")).to_contain_text("Still in view")
    page.go_back()
    search(page, "migration locked")
    open_hit(page)
    expect(page.locator("#whereabouts")).to_contain_text("Out of view")
    follow(page, "the fold at call 10")
    expect(page.locator(".notice.fold")).to_contain_text("Folded:")


def test_a_cache_miss_gives_its_cause_and_its_cost_and_all_are_listed(inspect, new_agent):
    def cost_of_fourth_call(agent, pause):
        agent.run(3, fold="hold")
        agent.now += pause
        agent.step(fold="hold")
        return agent.refold.calls(agent.refold.sessions()[0])[3].dollars

    agent = new_agent(scope="paused", policy=Policy())
    extra = cost_of_fourth_call(agent, 7_200) - cost_of_fourth_call(
        new_agent(scope="busy", policy=Policy()), 0
    )
    agent.settings["system"] = "Be brief. " + agent.settings["system"]
    agent.step(fold="hold")
    agent.settings["model"] = "claude-opus-5"
    agent.step(fold="hold")
    page = inspect()
    open_session(page)
    follow(page, "Calls")
    follow(page, page.locator("tr", has_text="cache miss").get_by_role("link"))

    expect(page.locator("#miss")).to_contain_text("expired in a pause of 2 hours; it lasts 5 minutes")
    expect(page.locator("#miss")).to_contain_text(f"cost {dollars(extra, 3)} more")
    follow(page, "All cache misses")
    causes = ["expired", "system prompt or the tools changed", "model changed from claude-sonnet-5"]
    expect(page.locator("tbody .lead")).to_contain_text(causes)


def test_the_money_of_a_demo_or_a_replay_is_marked_as_simulated(
    inspect, new_agent, two_demos, store, tmp_path
):
    shutil.copy(two_demos, store)
    messages = [{"role": "user", "content": "Replay this talk."}, {"role": "assistant", "content": "Done."}]
    (transcript := tmp_path / "chat.json").write_text(json.dumps(messages))
    assert CliRunner().invoke(app, ["replay", str(transcript), "--store", str(store)]).exit_code == 0
    new_agent().run(1)
    page = inspect()

    for title, simulated in (("Survey", True), ("Replay this", True), (RULE, False)):
        follow(page, "Sessions")
        row = page.locator("tbody tr", has_text=title).first
        assert ("simulated" in row.inner_text()) is simulated
        follow(page, row.get_by_role("link"))
        expect(page.locator(".tile dt").first).to_have_text("Simulated cost" if simulated else "Cost")
        follow(page, "Show its window")
        assert ("simulated" in page.inner_text(".heading")) is simulated
    follow(page, "Report")
    expect(page.locator("main")).to_contain_text("is simulated")
    assert (
        CliRunner().invoke(app, ["sessions", "--all", "--store", str(store)]).stdout.count("(simulated)") == 3
    )
    assert "4 sessions (3 simulated)" in CliRunner().invoke(app, ["audit", str(store)]).stdout


@pytest.mark.parametrize("nth", [0, 1])
def test_an_original_leads_back_to_its_own_run_of_the_demo(inspect, two_demos, nth):
    page = inspect(two_demos)
    open_session(page, nth)
    session = page.url
    follow(page, page.locator("#folds tbody a"))
    follow(page, page.locator("#checkpoint pre a.ref"))
    expect(page.locator("#original")).to_contain_text("Survey the standard library")
    follow(page, page.locator(".back"))
    assert page.url == session


def test_the_dearest_session_is_found_among_many(inspect, new_agent):
    agent = new_agent(scope="shop", system="Be brief.")
    start = agent.now
    for number in range(28):
        agent.now = start - number * DAY  # each is written later, but happened earlier
        agent.history = [
            {"role": "user", "content": "/mode"},
            {"role": "assistant", "content": "Done."},
            {"role": "user", "content": f"Repair the invoice job{number}."},
        ]
        agent.run(3 if number == 26 else 1)
    dearest = max(agent.refold.sessions(), key=lambda session: session.dollars)
    page = inspect()

    assert titles(page) == [f"Repair the invoice job{number}." for number in range(25)]
    page.get_by_label("Order").select_option("dearest")
    follow(page, "Show")
    day = date.fromtimestamp(dearest.last_at)
    for shown in ("job26.", dearest.id, f"{day.day} {day:%b %Y}", dollars(dearest.dollars)):
        expect(page.locator("tbody tr").first).to_contain_text(shown)
    follow(page, "Page 2")
    expect(page.get_by_label("Order")).to_have_value("dearest")
    for words in ("JOB26 invoice", dearest.id):
        search(page, words)
        assert titles(page) == [dearest.title]
    page.get_by_label("Day").fill(day.isoformat())
    search(page, "")
    assert titles(page) == [dearest.title]


def test_an_imported_conversation_is_read_past_a_forgotten_message(inspect, store, tmp_path):
    roles = ["user", "assistant"] * 60
    messages = [{"role": role, "content": f"This is remark number {n}."} for n, role in enumerate(roles, 1)]
    (transcript := tmp_path / "chat.json").write_text(json.dumps(messages))
    imported = CliRunner().invoke(app, ["import", str(transcript), "--scope", "shop", "--store", str(store)])
    assert imported.exit_code == 0, imported.output
    with Refold(store, "shop") as refold:
        refold.forget(refold.recall('"number 52."')[0].ref)
    page = inspect()
    open_session(page)

    expect(page.locator(".message")).to_have_count(50)
    follow(page, "Page 2")
    expect(page.locator(".message")).to_contain_text(["number 51.", "was forgotten", "number 53."])
    follow(page, page.locator(".message .ref"))
    for _ in range(2):
        follow(page, page.locator("section", has_text="Just after it").locator(".ref"))
    expect(page.locator("#original")).to_contain_text("number 53.")
    follow(page, "message 53 of the conversation")
    expect(page.locator(".message:target")).to_contain_text("number 53.")
    search(page, '"number 117."')
    expect(page.locator("#hits mark")).to_have_text(["number 117."])


def test_back_from_a_ref_returns_to_the_same_line_of_the_checkpoint(inspect, new_agent):
    agent = new_agent(policy=Policy())
    for number in range(40):
        agent.step(fold="hold")
        agent.history.append({"role": "user", "content": f"File {number} is fine. Go on to the next."})
    agent.step(fold="now")
    page = inspect()
    open_session(page)
    follow(page, page.locator("#folds tbody a"))
    refs = page.locator("#checkpoint pre a.ref")
    assert refs.count() > 20
    refs.last.scroll_into_view_if_needed()
    place, name = refs.last.bounding_box(), refs.last.inner_text()

    follow(page, refs.last)
    expect(heading(page)).to_have_text(f"Original {name}")
    page.go_back()
    expect(refs.last).to_be_in_viewport()
    assert refs.last.bounding_box() == pytest.approx(place, abs=2)


@pytest.mark.parametrize("device", [{}, PHONE], ids=["desktop", "phone"])
def test_a_mark_opens_its_own_call_and_the_window_fills_the_chart(inspect, new_agent, device):
    agent = new_agent(policy=Policy(), system="Be brief. " * 2_000)
    for number in range(1, 81):
        agent.now += 7_200 * (number in (31, 32, 60))
        agent.step(fold="now" if number % 10 == 0 else "hold")
    page = inspect(**device)
    open_session(page)

    plot, line = (page.locator(part).bounding_box() for part in (".plot", "polygon.window"))
    assert line["height"] > 0.7 * plot["height"]
    expect(page.locator(".legend")).to_contain_text("off the chart")
    marks, reached = page.locator(".lane a:visible"), []
    for nth in range(marks.count()):
        marks.nth(nth).scroll_into_view_if_needed()
        box, title = marks.nth(nth).bounding_box(), marks.nth(nth).locator("title").text_content()
        with page.expect_navigation():
            page.mouse.click(box["x"] + (2 if nth % 2 else box["width"] - 2), box["y"] + box["height"] / 2)
        names = titles(page) if "only=" in page.url else [heading(page).inner_text()]
        numbers = [int(name.split()[1]) for name in names]
        assert title.startswith(f"Call {numbers[0]}:") or title.endswith(f"{numbers[0]} to {numbers[-1]}")
        reached += numbers
        page.go_back()
    calls = agent.refold.calls(agent.refold.sessions()[0])
    folds, misses = [c.number for c in calls if c.decision.fold], [c.number for c in calls if c.cache_missed]
    assert reached == folds + misses
    assert {31, 32} <= set(misses)


def test_the_audit_shows_each_rows_name_with_its_total_on_a_phone(browser, new_agent, store, tmp_path):
    agent = new_agent(policy=Policy()).run(6, fold="hold")
    agent.step(fold="now")
    report = tmp_path / "audit.html"
    assert CliRunner().invoke(app, ["audit", str(store), "--html", str(report)]).exit_code == 0
    with browser.new_context(**PHONE) as context:
        page = context.new_page()
        page.set_content(report.read_text().replace("<details", "<details open"))

        total = page.locator("#bill tr.sum .total")
        expect(total).to_have_text(dollars(session_reports.sessions(agent.database)[0].dollars))
        assert total.bounding_box()["y"] == pytest.approx(
            page.get_by_text("All", exact=True).bounding_box()["y"], abs=4
        )
        clipped = "cells => cells.filter(cell => cell.getBoundingClientRect().right > innerWidth).length"
        assert page.locator("td").evaluate_all(clipped) == 0


def test_the_report_compares_managed_sessions_with_held_out_ones(inspect, new_agent):
    agent = new_agent(scope="shop", policy=Policy(holdout=0.5), system="Be brief.")
    for number in range(12):
        agent.history = [{"role": "user", "content": f"Task {number}."}]
        agent.step()
    held_out = sum(session.held_out for session in agent.refold.sessions())
    page = inspect()

    expect(page.locator(".badge", has_text="held out")).to_have_count(held_out)
    follow(page, "Report")
    expect(page.locator("#holdout")).to_contain_text(f"{12 - held_out} managed and {held_out} held out")
    expect(page.locator("#holdout")).to_contain_text("Cost: too little data")


def test_pages_fit_a_phone_and_a_finger_and_follow_its_dark_mode(inspect, new_agent):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    too_small = """targets => targets.filter(each => {
        const box = each.getBoundingClientRect(), least = each.closest('.lane') ? 24 : 40;
        return box.width && (box.height < least - 0.5 || box.width < 23.5);
    }).map(each => each.outerHTML)"""
    agent = new_agent(scope="shop", policy=Policy()).run(6, fold="hold")
    agent.step(fold="now")
    agent.refold.remember("Billing is off limits.", quote=RULE, key="billing", tags={"team": "x" * 90})
    page = inspect(**PHONE)
    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light

    steps = [
        ".brand",
        "tbody a",
        "text=Conversation",
        ".tabs >> text=Calls",
        "tbody a >> nth=-1",
        "#checkpoint .ref",
    ]
    for selector in [*steps, "text=Forget…", ".top >> text=Report", ".top >> text=Memory", "#records a"]:
        follow(page, page.locator(selector))
        assert page.evaluate("document.documentElement.scrollWidth") == 360, page.title()
        # A link within a sentence is as high as its line.
        targets = page.locator(
            "a:not(.skip, pre a, .notice a), button, select, summary, input:not([type=checkbox])"
        )
        assert targets.evaluate_all(too_small) == [], page.title()
        assert not re.search(r"\brent\b", page.inner_text("main"))
