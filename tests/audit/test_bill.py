import json

import pytest
from pytest import approx

from tests.audit.logs import INPUT, LONG_WRITE, MODEL, OUTPUT, READ, WRITE, Claude, audited, refold, usage
from tests.replay.recordings import (
    CODEX,
    assistant,
    codex_line,
    codex_message,
    codex_tokens,
    result,
    text,
    use,
    user,
    write_lines,
)

COMPACTED = usage(
    220,
    output=8,
    iterations=[usage(55_000, output=125, type="compaction"), usage(220, output=8, type="message")],
)


def response(response_id, billed, **fields):
    return {
        "id": response_id,
        "type": "message",
        "role": "assistant",
        "model": MODEL,
        "usage": billed,
        **fields,
    }


def test_a_response_on_several_lines_is_priced_once_by_kind(tmp_path):
    billed = usage(10, 2_000, 300, 40, cache_creation={"ephemeral_1h_input_tokens": 100})
    (session,) = audited(Claude().say("Hi").reply(text("a"), text("b"), billed=billed).save(tmp_path))[
        "sessions"
    ]
    assert session["usage"] == {"input": 10, "cache_read": 2_000, "cache_write": 300, "output": 40}
    write = 200 * WRITE + 100 * LONG_WRITE
    by_kind = {"input": 10 * INPUT, "cache_read": 2_000 * READ, "cache_write": write, "output": 40 * OUTPUT}
    assert session["models"][MODEL]["dollars_by_kind"] == approx(by_kind)
    assert (session["dollars"], session["calls"]) == (approx(sum(by_kind.values())), 1)
    assert session["compactions"] == []


def test_rewound_branches_subagents_and_iterations_are_beside_the_top_level(tmp_path):
    session = Claude().say("Hi")
    fork = session.tip
    session.reply(billed=usage(1_000)).tip = fork
    session.reply(billed=COMPACTED).save(tmp_path)
    helper = Claude("h", isSidechain=True, agentId="h").say("Look").reply(billed=usage(30))
    helper.save(tmp_path / "s" / "subagents", "agent-h")
    total = audited(tmp_path / "s.jsonl")["total"]
    parts = {name: part["usage"]["input"] for name, part in total["parts"].items()}
    assert parts == {"main": 220, "rewound": 1_000, "subagents": 30, "hidden": 55_000}
    assert (total["top_level"]["usage"]["input"], total["usage"]["input"]) == (220, 56_250)


def delegating():
    helper = Claude("h", isSidechain=True, agentId="h").say("Look")
    helper.reply(billed=usage(write=4_000, output=50)).say("More").reply(billed=usage(read=4_000, output=70))
    parent = Claude().say("Hi").reply(use("t", "Task"), billed=usage(10))
    outcome = {"agentId": "h", "totalToolUseCount": 1, "usage": usage(read=4_000, output=70)}
    return parent, helper, outcome


def test_a_subagent_counts_once_wherever_it_is_logged(tmp_path):
    parent, helper, outcome = delegating()
    parent.line("progress", data={"type": "agent_progress", "agentId": "h", "message": helper.lines[1]})
    parent.say([result("t", "found")], toolUseResult=outcome).save(tmp_path)
    alone = audited(tmp_path)["total"]
    assert (alone["usage"]["cache_write"], alone["estimated"]["usage"]["cache_read"]) == (4_000, 4_000)
    for name in ("agent-h", "renamed"):
        saved = helper.save(tmp_path, name)
        both = audited(tmp_path)["total"]
        assert (both["dollars"], both["estimated"]["dollars"]) == (approx(alone["dollars"]), 0)
        saved.unlink()


def test_a_subagent_without_any_log_is_estimated_from_its_last_call(tmp_path):
    parent, _, outcome = delegating()
    total = audited(parent.say([result("t", "found")], toolUseResult=outcome).save(tmp_path))["total"]
    estimate = total["parts"]["subagent_calls"]
    assert estimate["usage"] == {"input": 0, "cache_read": 4_000, "cache_write": 4_000, "output": 70}
    assert (estimate["estimated"], total["usage"]["cache_read"]) == (True, 0)


@pytest.mark.parametrize(("stop", "estimate"), [(None, 998), ("end_turn", 0)])
def test_an_output_count_from_the_start_of_the_stream_is_topped_up_apart(tmp_path, stop, estimate):
    session = Claude().say("Hi").reply(text("abc" * 1_000), billed=usage(5, output=2), stop=stop)
    total = audited(session.save(tmp_path))["total"]
    assert (total["usage"]["output"], total["estimated"]["usage"]["output"]) == (2, estimate)


def test_copies_and_resumed_sessions_add_only_what_is_new(tmp_path):
    session = Claude().say("Hi").reply().compact("So far.").reply()
    session.save(tmp_path, "first")
    whole = session.replies(2).save(tmp_path, "resumed")
    expected = audited(whole)
    session.save(tmp_path / "backup")
    found = audited(tmp_path, whole)
    assert (found["total"], found["losses"], len(found["copies"])) == (
        expected["total"],
        expected["losses"],
        2,
    )


def test_a_codex_fork_is_billed_for_its_own_calls(tmp_path):
    parent = [codex_line("session_meta", id="a"), *CODEX[1:]]
    copied = [line | {"timestamp": "2026-03-02T00:00:00Z"} for line in parent[1:]]
    fork = [codex_line("session_meta", id="b", forked_from_id="a"), *copied]
    write_lines(tmp_path / "a.jsonl", parent)
    write_lines(tmp_path / "b.jsonl", [*fork, codex_message("assistant", "More."), codex_tokens(2_700)])
    write_lines(tmp_path / "unrelated.jsonl", [codex_line("session_meta", id="c"), *CODEX[1:]])
    assert audited(tmp_path)["total"]["calls"] == 2 + 1 + 2


def test_a_model_without_a_price_is_unknown_until_it_is_given_one(tmp_path):
    path = Claude().say("Hi").reply(billed=usage(1_000_000), model="our-own").save(tmp_path)
    total = audited(path)["total"]
    assert (total["dollars"], total["unpriced_tokens"]) == (None, 1_000_000)
    assert "Bill unknown" in refold("audit", path).stdout
    (tmp_path / "prices.toml").write_text("our-own = { input = 3, output = 9 }")
    assert audited(path, "--prices", tmp_path / "prices.toml")["total"]["dollars"] == approx(3)


def as_lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


STREAM = [
    {"type": "message_start", "message": response("m", usage(220, output=1))},
    {"type": "message_delta", "usage": {"output_tokens": 8, "iterations": COMPACTED["iterations"]}},
]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(response("m", COMPACTED), indent=2),
        json.dumps([response("m", COMPACTED)]),
        as_lines([response("m", COMPACTED)] * 2),
        as_lines([{"custom_id": "1", "result": {"message": response("m", COMPACTED)}}]),
        as_lines([{"request": {}, "response": {"body": json.dumps(response("m", COMPACTED))}}]),
        as_lines([{"model": MODEL, "usage": COMPACTED}]),
        as_lines(STREAM),
        "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in STREAM),
    ],
    ids=["one", "array", "repeated", "batch", "text body", "bare", "events", "server-sent"],
)
def test_a_log_of_responses_shows_the_pass_that_the_top_level_hides(tmp_path, content):
    (tmp_path / "api.log").write_text(content)
    (session,) = audited(tmp_path)["sessions"]
    hidden = 55_000 * INPUT + 125 * OUTPUT
    assert session["top_level"]["dollars"] == approx(220 * INPUT + 8 * OUTPUT)
    assert session["dollars"] - session["top_level"]["dollars"] == approx(hidden)
    assert [(each["cost"], each["estimated"]) for each in session["compactions"]] == [(approx(hidden), False)]


def test_openai_responses_do_not_count_cached_tokens_as_input(tmp_path):
    chat = {"prompt_tokens": 50, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": 20}}
    items = {"input_tokens": 500, "output_tokens": 30, "input_tokens_details": {"cached_tokens": 200}}
    lines = [
        {"id": "a", "model": "gpt-5.5", "usage": chat},
        {"id": "b", "model": "gpt-5.5", "usage": items, "output": [{"type": "compaction"}]},
        {"id": "c", "model": "gpt-5.5", "usage": {"input_tokens": -1}},
    ]
    (session,) = audited(write_lines(tmp_path / "api.jsonl", lines))["sessions"]
    assert session["usage"] == {"input": 330, "cache_read": 220, "cache_write": 0, "output": 33}
    assert (session["broken_lines"], session["compactions"][0]["cost"]) == (1, None)


def test_a_conversation_without_usage_is_all_estimate(tmp_path):
    messages = [
        user(text("abc" * 1_000)),
        assistant(text("Yes.")),
        user(text("And?")),
        assistant(text("No.")),
    ]
    (tmp_path / "chat.json").write_text(json.dumps({"model": MODEL, "messages": messages}))
    total = audited(tmp_path)["total"]
    assert (total["calls"], total["logged"]["dollars"]) == (2, 0)
    assert total["estimated"]["usage"]["cache_read"] == approx(1_000, abs=20)


def cache_of(session, folder):
    cache = audited(session.save(folder))["total"]["cache"]
    return {cause: (each["calls"], each["dollars"]) for cause, each in cache.items() if each["calls"]}


@pytest.mark.parametrize(("pause", "cause"), [(0, "broken"), (400, "expired")])
def test_a_miss_costs_the_write_less_the_read(tmp_path, pause, cause):
    session = Claude().say("Hi").reply(grow=50_000).replies(1).wait(pause)
    session.say("Back").reply(billed=usage(read=11_000, write=41_000))
    assert cache_of(session, tmp_path) == {cause: (1, approx(40_000 * (WRITE - READ)))}


def test_a_one_hour_cache_has_not_expired_after_ten_minutes(tmp_path):
    billed = usage(write=50_000, cache_creation={"ephemeral_1h_input_tokens": 50_000})
    session = Claude().say("Hi").reply(billed=billed).wait(600).say("Back").reply(billed=billed)
    assert cache_of(session, tmp_path) == {"broken": (1, approx(50_000 * (LONG_WRITE - READ)))}


def test_neither_a_compaction_nor_another_conversation_is_a_miss(tmp_path):
    assert (
        cache_of(Claude().say("Hi").reply(grow=90_000).compact("So far.").reply(grow=9_000), tmp_path) == {}
    )
    mixed = [response(f"m{size}", usage(size)) for size in (9_000, 20_000, 8_000)]
    cache = audited(write_lines(tmp_path / "api.jsonl", mixed))["total"]["cache"]
    assert not any(each["calls"] for each in cache.values())


def headlines(session, folder):
    return [each["headline"] for each in audited(session.save(folder))["recommendations"]]


def test_advice_follows_from_the_figures(tmp_path):
    assert headlines(Claude().replies(5), tmp_path) == ["You do not need compaction."]
    assert headlines(Claude().say("Hi").reply(grow=300_000).replies(20), tmp_path) == [
        "Fold long sessions with `refold run`."
    ]
    uncached = Claude().say("Hi").reply(billed=usage(9_000)).say("And?").reply(billed=usage(9_500))
    assert headlines(uncached, tmp_path)[1:] == ["Turn on prompt caching."]
    for pause, advice in [(900, "Use the one-hour cache."), (9_000, "Start afresh after a break.")]:
        paused = Claude()
        for _ in range(4):
            paused.wait(pause).say("Back").reply(billed=usage(write=50_000))
        assert headlines(paused, tmp_path)[1:] == [advice]
