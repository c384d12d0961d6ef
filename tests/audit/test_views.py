"""Choosing days, splitting the bill, naming sessions, and knowing those that ran under refold."""

import json
import re
import time
from datetime import UTC, datetime

import pytest

from refold import InvalidInput, Policy, cost
from tests.audit.logs import Claude, audited, refold, usage
from tests.exchange.support import IGNORES_THINKING, Agent, file_text, recall


@pytest.fixture
def tokyo(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def projects(scratch_home, tokyo):
    """The shop's session runs past Tokyo's midnight on 1 March, and has a subagent in a subfolder."""
    folder = scratch_home / ".claude" / "projects"
    shop = Claude("shop", cwd="/code/my_shop").say("<command-name>/clear</command-name>")
    shop.say("Fix the cart.\nThe key is sk-ant-api03-" + "aB3xZ9" * 16).reply().wait(6 * 3_600).replies(2)
    shop.save(folder / "-code-my-shop")
    helper = Claude("agent-1", cwd="/code/my_shop/web", isSidechain=True).say("Find the cart.").reply()
    helper.save(folder / "-code-my-shop" / "shop" / "subagents")
    Claude("blog", cwd="/code/blog").wait(48 * 3_600).say("Write a post.").reply(model="claude-opus-5").save(
        folder / "-code-blog"
    )


def calls_by(grouping, *options):
    return {group[grouping]: group["calls"] for group in audited("--by", grouping, *options)["groups"]}


def test_the_bill_splits_by_day_project_and_model(projects):
    assert calls_by("day") == {"2026-03-01": 2, "2026-03-02": 2, "2026-03-03": 1}
    assert calls_by("project") == {"/code/my_shop": 4, "/code/blog": 1}
    assert calls_by("model") == {"claude-sonnet-5": 4, "claude-opus-5": 1}
    found = audited("--by", "day")
    assert sum(group["dollars"] for group in found["groups"]) == pytest.approx(found["total"]["dollars"])
    assert re.search(r"2026-03-02 +2 ", refold("audit", "--by", "day").stdout)


def test_days_choose_calls_and_not_whole_sessions(projects):
    assert calls_by("day", "--since", "2026-03-02", "--until", "20260302") == {"2026-03-02": 2}
    assert audited("--until", "2026-03-01")["copies"] == []
    for options, message in [
        (["--since", "2026-04-01"], "no call on those days"),
        (["--since", "1/3/26"], "is not a day"),
        (["--since", "2026-03-02", "--until", "2026-03-01"], "is after"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            refold("audit", *options)


def test_a_session_is_shown_by_its_first_prompt_project_and_day(projects, tmp_path):
    screen = refold("audit", "--details", "--html", tmp_path / "a.html", env={"COLUMNS": "100"}).stdout
    assert re.search(r"Fix the cart\. The key is .* my_shop +1 Mar 2026", screen)
    everything = screen + (tmp_path / "a.html").read_text() + json.dumps(audited())
    assert (everything.count("Write a post.") >= 3, "aB3xZ9" in everything) == (True, False)


def test_a_call_has_the_prices_of_its_day(tmp_path):
    session, counts = Claude(), usage(fresh=10_000)
    session.now = datetime(2025, 5, 1, tzinfo=UTC)  # o3 then cost five times as much
    path = session.say("Go.").reply(model="o3", billed=counts).save(tmp_path)
    assert audited(path)["total"]["dollars"] == pytest.approx(5 * cost(counts, "o3").total)


def test_what_has_no_price_is_never_shown_as_free(tmp_path):
    unpriced = Claude("a").say("Go.").reply(model="house-model", grow=50_000).wait(7_200)
    unpriced.say("Again.").reply(model="house-model", billed=usage(write=51_000)).compact("Summary.").save(
        tmp_path
    )
    Claude("b").say("Go.").reply(billed=usage(*[500_000] * 4)).save(tmp_path)
    screen = refold("audit", tmp_path, "--details", "--by", "model", "--html", tmp_path / "a.html").stdout
    page = (tmp_path / "a.html").read_text()
    assert "$0.00" not in screen + page
    assert all("$7.35+" in each and "Not priced" in each for each in (screen, page))
    assert audited(tmp_path / "a.jsonl")["total"]["cache"]["expired"]["dollars"] is None


def test_the_folds_of_a_session_that_ran_under_refold_are_not_broken_prefixes(tmp_path, monkeypatch):
    agent, log = Agent(tmp_path / "refold.db", Policy(), model=IGNORES_THINKING), Claude(sessionId="one")
    agent.settings["system"] = file_text(0, 200)
    agent.settings |= {
        "cache_control": {"type": "ephemeral"},
        "extra_headers": {"x-claude-code-session-id": "one"},
    }
    agent.work(30)
    agent.ask(recall(query="parser"), "Done.")
    for call in [*agent.standin.calls[:-2], agent.standin.calls[-1]]:  # the host sees no hidden pass
        log.say("Go on.").reply(billed=call.usage)
    path, managed = log.save(tmp_path), agent.refold.sessions()[0]
    alone = audited(path)["total"]["cache"]
    assert (alone["broken"]["calls"], alone["trimmed"]["calls"] > 0) == (0, True)

    monkeypatch.setenv("REFOLD_STORE", str(tmp_path / "refold.db"))
    found = audited(path, "--ledger")
    (session,) = found["sessions"]
    assert [each["is_fold"] for each in session["compactions"]] == [True] * managed.folds
    screen = refold("audit", path, "--html", tmp_path / "a.html").stdout
    assert "fold" in screen and "dropped" not in screen
    assert "What each one dropped" not in (tmp_path / "a.html").read_text()
    assert (session["saving"], session["dollars"]) == pytest.approx((managed.saving, managed.dollars))
    assert not any(each["calls"] for each in found["total"]["cache"].values())
