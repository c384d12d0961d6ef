import json

import pytest

pytest.importorskip("playwright", reason="the playwright package is not installed")

from playwright.sync_api import expect

from refold import Policy
from refold.replay.standin import tool_call
from tests.ui.browsing import follow, open_hit, open_session, search

PASSWORD = "Tr0ub4dor&3"


def forget(page):
    follow(page, "Forget…")
    follow(page, "Forget for good")


def log_in(agent, password):
    agent.step(tool_call("read", {"path": f"sshpass -p {password} ssh deploy@staging"}), result="Connected.")


def test_a_password_is_erased_everywhere_in_one_step_while_its_session_goes_on(location, inspect, new_agent):
    opening = f"Das Passwort für staging ist {PASSWORD}."
    agent = new_agent(store=location, scope="shop", opening=opening, policy=Policy())
    log_in(agent, PASSWORD)
    agent.step(result=f"DSN=postgres://deploy:{PASSWORD}@staging")
    agent.run(3).step(fold="now")
    record = agent.refold.remember(f"Staging takes {PASSWORD} as its password.")
    page = inspect(location)
    open_session(page)
    follow(page, "Conversation")
    follow(page, page.locator(".message .ref"))
    forget(page)

    expect(page.locator(".holders h2")).to_have_text(f"{PASSWORD} is in 2 messages and 1 record")
    expect(page.locator(".holders .ref").last).to_have_text(record.id)
    agent.step()
    with page.expect_navigation():
        page.get_by_role("button", name="Erase it everywhere").dblclick()
    page.reload()
    expect(page.locator("main")).to_contain_text("taken out of 2 messages, 1 record version")
    assert "Tr0ub" not in page.url
    page.go_back()
    assert "Tr0ub" not in page.content()

    agent.run(2)
    assert PASSWORD in json.dumps(agent.history)
    assert "Tr0ub" not in json.dumps(agent.last_passes[-1].body)
    assert "as its password" in agent.refold.records()[0].text
    follow(page, "Memory")
    search(page, f'"{PASSWORD}"')
    expect(page.locator("#hits h2")).to_have_text("Nothing found")


@pytest.mark.parametrize("password", [PASSWORD, "correcthorse"])
def test_forgetting_the_first_hit_erases_the_command_and_not_its_result(inspect, new_agent, password):
    agent = new_agent(scope="shop")
    log_in(agent, password)
    agent.run(1)
    page = inspect()
    follow(page, "Memory")
    search(page, password)
    open_hit(page)

    expect(page.locator("#original .message")).to_have_count(1)
    expect(page.locator(".message").first).to_contain_text("sshpass")
    forget(page)
    follow(page, "Sessions")
    open_session(page)
    follow(page, "Conversation")
    expect(page.locator(".message")).to_contain_text(["billing folder", "was forgotten", "Connected."])
    assert password not in page.inner_text("main")


def test_any_text_is_looked_for_before_it_is_erased(inspect, new_agent):
    memory = new_agent(scope="shop", opening="Ask Ann Oakes about it.").run(1).refold
    memory.remember("Ann Oakes buys socks.", scope="other")
    memory.remember("Ann Oakes buys hats.")
    page = inspect()
    follow(page, "Memory")
    page.locator("#erase summary").click()
    page.get_by_label("The exact text").fill("Ann Oakes")
    follow(page, "Find it…")

    expect(page.locator(".holders h2")).to_contain_text("1 message and 1 record")
    assert "Oakes" in memory.records()[0].text
    follow(page, "Erase it everywhere")
    assert ["Oakes" in memory.records(scope=scope)[0].text for scope in ("shop", "other")] == [False, True]
