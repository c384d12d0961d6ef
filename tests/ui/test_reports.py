import httpx2
import pytest

from refold import Policy, cost
from refold.errors import NotFound
from refold.replay.standin import tool_call
from refold.reports import past_window, session_reports
from refold.store.schema import entries
from refold.wire.chain import ref_of
from tests.ui.agent import DIALECTS, RULE, SYSTEM, reading

RECALL = tool_call("refold_recall", {"query": "billing"})


def only_session(agent):
    (report,) = session_reports.sessions(agent.database)
    return report


def calls_of(agent):
    return session_reports.calls(agent.database, only_session(agent).id)


def unmarked(value):
    """Without cache markers or empty fields, and with a lone text as a string."""
    if isinstance(value, list):
        items = [unmarked(item) for item in value]
        lone_text = len(items) == 1 and isinstance(items[0], dict) and items[0].get("type") == "text"
        return items[0]["text"] if lone_text else items
    if isinstance(value, dict):
        return {
            key: unmarked(item)
            for key, item in value.items()
            if key != "cache_control" and item not in (None, [])
        }
    return value


def assert_windows_are_what_was_received(agent):
    for call, received in zip(calls_of(agent), agent.last_passes, strict=True):
        window = past_window.window_at(agent.database, call.id)
        assert unmarked([seen.message for seen in window.messages]) == unmarked(received.body[agent.field])
        names = [tool.get("function", tool)["name"] for tool in received.body["tools"]]
        assert ["read", *(tool.name for tool in window.tools)] == names
        assert window.gaps == []


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_window_is_what_the_provider_received(new_agent, dialect):
    agent = new_agent(dialect, scope="shop")
    agent.refold.remember("Deploys are on Tuesdays.", pin=True)
    agent.run(4)
    agent.step(RECALL, RECALL, reading(90))
    agent.step(result="a long line of output\n" * 4_000)
    agent.run(12)
    agent.step(tool_call("refold_fold", {"note": "Files are read."}), reading(91))
    agent.run(2)

    assert only_session(agent).folds
    assert_windows_are_what_was_received(agent)
    windows = [past_window.window_at(agent.database, call.id) for call in calls_of(agent)]
    origins = {seen.origin for window in windows for seen in window.messages}
    assert origins == {"log", "checkpoint", "hidden", "patch", "insert"}


@pytest.mark.parametrize("model", ["claude-sonnet-5", "claude-opus-5-5"])
def test_thinking_is_shown_only_where_it_was_sent(new_agent, model):
    agent = new_agent(model=model, thinking={"type": "adaptive"}).run(5)
    agent.step(fold="now")
    assert_windows_are_what_was_received(agent.run(2))


def test_a_reply_that_also_calls_the_client_is_not_part_of_its_own_window(new_agent):
    agent = new_agent().run(2)
    agent.step([RECALL, reading(50)])
    assert_windows_are_what_was_received(agent)


def test_a_window_has_its_preamble_and_the_refs_of_its_entries(new_agent):
    agent = new_agent().run(2)
    window = past_window.window_at(agent.database, calls_of(agent)[-1].id)
    assert unmarked(window.preamble) == {"system": SYSTEM, "tools": agent.settings["tools"]}
    assert [agent.refold.read(seen.ref) for seen in window.messages] == agent.history[:3]


def test_what_was_forgotten_is_named_and_not_shown(new_agent):
    agent = new_agent(scope="shop").run(6)
    agent.step(fold="now")
    first, *_, last = calls_of(agent)
    agent.refold.forget(ref_of(first.request))

    for call in (first, last):
        window = past_window.window_at(agent.database, call.id)
        assert window.gaps
        assert window.messages[0].origin == "missing"
        assert RULE not in str(window)
    assert only_session(agent).title == ""


def test_what_was_pruned_is_named(new_agent):
    agent = new_agent().run(3)
    with agent.database.write() as connection:
        connection.execute(entries.delete().where(entries.c.position < 2))
    window = past_window.window_at(agent.database, calls_of(agent)[-1].id)
    assert [seen.origin for seen in window.messages] == ["missing"] * 2 + ["log"] * 3
    assert "pruned" in window.gaps[0]


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_session_totals_its_ledger(request, new_agent, store, kind):
    agent = new_agent(store=store if kind == "sqlite" else request.getfixturevalue("postgres_url")).run(25)
    agent.step(RECALL, reading(90))
    report, calls = only_session(agent), calls_of(agent)
    billed = sum(cost(call.usage, "claude-sonnet-5").total for call in agent.standin.calls)

    assert (report.title, report.calls, report.model) == (RULE, 26, "claude-sonnet-5")
    assert report.last_at - report.first_at == 250
    assert report.dollars == pytest.approx(billed) == sum(call.dollars for call in calls)
    assert report.saving == pytest.approx(report.unmanaged - billed)
    assert report.tokens.prompt == sum(call.prompt_tokens for call in agent.standin.calls)
    assert [call.size for call in calls] == [sent.prompt_tokens for sent in agent.last_passes]
    assert [each.kind for each in calls[-1].passes] == ["hidden", "message"]
    assert past_window.window_at(agent.database, calls[-1].id).folded > 0
    agent.refold.close()


def test_an_unknown_price_is_not_zero(new_agent):
    agent = new_agent("chat", model="homemade-7b").run(2)
    report = only_session(agent)
    assert (report.dollars, report.unmanaged, report.saving) == (None, None, None)
    assert [call.dollars for call in calls_of(agent)] == [None, None]


def test_a_refused_call_is_listed_and_costs_nothing(new_agent):
    agent = new_agent()
    agent.step(httpx2.Response(529, json={"type": "error", "error": {"type": "overloaded_error"}}))
    assert [(call.status, call.dollars) for call in calls_of(agent)] == [(529, 0)]


def test_sessions_are_paged_latest_first_and_by_scope(new_agent):
    for opening, scope in (("one", "a"), ("two", None), ("one", "a"), ("word " * 99, "b")):
        database = new_agent(opening=opening, scope=scope).run(1).database

    def titles(*arguments, **options):
        return [report.title for report in session_reports.sessions(database, *arguments, **options)]

    assert titles() == [" ".join(["word"] * 24) + "…", "one", "two", "one"]
    assert titles(limit=2, offset=1) == ["one", "two"]
    assert (titles("a"), titles(""), titles("c")) == (["one", "one"], ["two"], [])


def test_a_pause_is_a_cache_miss_and_a_warm_fold_is_not(new_agent):
    agent = new_agent(policy=Policy()).run(6, fold="hold")
    agent.step(fold="now")
    agent.now += 7_200
    agent.run(2, fold="hold")
    assert [call.number for call in calls_of(agent) if call.cache_missed] == [8]


def test_a_fold_is_open_until_it_pays_back_or_another_comes_first(new_agent):
    agent = new_agent(policy=Policy()).run(2, fold="hold")
    agent.run(8, fold="hold", result="a short listing\n" * 15).step(fold="now")
    fold = calls_of(agent)[-1]
    assert fold.paid_back is None
    assert fold.net == pytest.approx(fold.decision.saving - fold.decision.price)

    agent.run(1, fold="hold", result="more output\n" * 2_000).step(fold="hold")
    agent.step(fold="now")
    agent.run(20, fold="hold", result="ok")
    first, second = (call for call in calls_of(agent) if call.decision.fold)
    assert (first.paid_back, second.paid_back) == (False, True)
    assert second.net == pytest.approx(21 * second.decision.saving - second.decision.price)


def test_a_shadow_session_says_what_would_have_been_saved(new_agent):
    agent = new_agent(policy=Policy(shadow=True)).run(12, fold="hold")
    agent.step(fold="now")
    agent.run(20, fold="hold", result="ok")
    report, calls = only_session(agent), calls_of(agent)
    fold = calls[12].decision
    assert (report.shadow, report.folds, report.unmanaged) == (True, 1, report.dollars)
    assert report.saving == pytest.approx(sum(call.decision.saved for call in calls))
    assert calls[13].decision.saved > fold.saving / 2
    window = past_window.window_at(agent.database, calls[-1].id)
    assert ([seen.message for seen in window.messages], window.tools) == (agent.history[:-2], [])


def test_unknown_ids_are_not_found(new_agent):
    database = new_agent().database
    for ask in (session_reports.session, session_reports.calls, past_window.window_at):
        with pytest.raises(NotFound, match="unknown"):
            ask(database, "nothing")
