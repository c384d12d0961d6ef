import pytest

from refold.replay.standin import StandIn, count_tokens, tool_call
from tests.standin.support import (
    HOUR,
    MARKER,
    UNCHECKED,
    assistant,
    png,
    result,
    send,
    system,
    text,
    user,
    words,
)

ASK = user("go")
A, B = tool_call("read", {}, "a"), tool_call("read", {}, "b")
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
SEARCHES = {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}
WAITS = {"tools": [{"type": "wait_20261101", "name": "wait"}]}
STARTED = [ASK, assistant(A), user(result("a", status="running")), assistant("waiting")]
FINISHED = [*STARTED, user(result("a", status="completed"))]

VALID = {
    "parallel calls": ([ASK, assistant(A, B), user(result("b"), result("a"), "and")], {}),
    "merged turns": ([ASK, assistant(A), assistant(B), user(result("a")), user(result("b"))], {}),
    "async result": (FINISHED, WAITS),
    "async call still running": ([*STARTED, ASK], WAITS),
    "server tool": ([ASK, assistant(SEARCH, FOUND, "so"), ASK], {}),
    "pending server tool": ([ASK, assistant(SEARCH, A), user(result("a"))], SEARCHES),
    "late server result": ([ASK, assistant(SEARCH, A), user(result("a")), assistant(FOUND), ASK], {}),
    "paused turn": ([ASK, assistant(SEARCH)], SEARCHES),
    "system messages": ([ASK, system("rule"), assistant("ok"), ASK, {"role": "system"}], {}),
    "system after a server result": ([ASK, assistant(SEARCH, FOUND), system("rule")], {}),
    "prefill on an old model": ([ASK, assistant("{")], {"model": "claude-haiku-4-5"}),
    "unknown block and field": ([user({"type": "hologram", "depth": 3})], {"novelty": 1}),
    "empty result": ([ASK, assistant(A), user(result("a", ""))], {}),
    "temperature on the old version": ([ASK], {"temperature": 0}),
}

INVALID = {
    "unanswered call": ([ASK, assistant(A, B), user(result("a"))], {}, "without `tool_result` blocks"),
    "late result": (
        [ASK, assistant(A), ASK, assistant("hm"), user(result("a"))],
        {},
        "without `tool_result`",
    ),
    "text before result": ([ASK, assistant(A), user("hm", result("a"))], {}, "without `tool_result`"),
    "orphan": ([user(result("a"))], {}, "unexpected `tool_use_id`"),
    "second result": ([ASK, assistant(A), user(result("a"), result("a"))], {}, "unexpected `tool_use_id`"),
    "duplicate id": ([ASK, assistant(A), user(result("a")), assistant(A)], {}, "must be unique"),
    "async without wait": (FINISHED, {}, "`wait` tool"),
    "result after the last": ([*FINISHED, assistant("ok"), user(result("a"))], WAITS, "unexpected"),
    "status and is_error": ([user(result("a", status="failed", is_error=True))], {}, "used together"),
    "orphan server result": ([ASK, assistant(FOUND), ASK], {}, "unexpected `tool_use_id`"),
    "text while server waits": ([ASK, assistant(SEARCH, A), user(result("a"), "hm")], SEARCHES, "`s`"),
    "undeclared server tool": ([ASK, assistant(SEARCH)], {}, "must stay declared"),
    "call from the user": ([user(A)], {}, "only be in `assistant`"),
    "system first": ([system("rule"), ASK], {}, "first message"),
    "assistant first": ([assistant("hi"), ASK], {}, "first message"),
    "system after assistant": ([ASK, assistant("ok"), system("rule")], {}, "must follow"),
    "system before user": ([ASK, system("rule"), ASK], {}, "must be last or precede"),
    "system on Sonnet 5": ([ASK, system("rule")], {"model": UNCHECKED}, "not supported on this model"),
    "blank text": (
        [ASK, user("a", " \n")],
        {},
        "messages.1.content.1: text content blocks must be non-empty",
    ),
    "empty content": ([ASK, assistant(), ASK], {}, "non-empty content"),
    "no messages": ([], {}, "at least one"),
    "prefill": ([ASK, assistant("{")], {}, "prefill"),
    "thinking budget": ([ASK], {"thinking": {"type": "enabled"}}, "not supported"),
    "thinking off": ([ASK], {"thinking": {"type": "disabled"}}, "not supported"),
    "forced tool": ([ASK], {"model": "claude-opus-5-6", "tool_choice": {"type": "any"}}, "forced tool"),
    "output cap": ([ASK], {"max_tokens": 128_001}, "max_tokens"),
    "temperature": ([ASK], {"temperature": 0, "version": "2026-10-21"}, "`temperature`"),
    "two tools of one name": ([ASK], {"tools": [{"name": "a"}, {"name": "a"}]}, "unique"),
    "images": ([user(*[png(1, 1)] * 101)], {"model": "claude-haiku-4-5"}, "101 > 100"),
    "five markers": ([user(*[text("a", MARKER)] * 5)], {}, "Found 5"),
    "no slot for automatic": ([user(*[text("a", MARKER)] * 4, "b")], {"cache_control": MARKER}, "Found 5"),
    "automatic of another ttl": ([user(text("a", HOUR))], {"cache_control": MARKER}, "different ttl"),
    "1h after 5m": ([user(text("a", MARKER), text("b", HOUR))], {}, "must not come after"),
    "not a message": ([7], {}, "messages.0.role"),
}


@pytest.mark.parametrize("case", VALID)
def test_valid_requests_are_answered(case):
    messages, fields = VALID[case]
    standin = StandIn()
    assert send(standin, messages, **fields).get("stop_reason") == "end_turn", standin.calls[0].error


@pytest.mark.parametrize("case", INVALID)
def test_invalid_requests_are_refused_before_the_script_runs(case):
    messages, fields, fragment = INVALID[case]
    standin = StandIn(lambda call: pytest.fail("the script ran"))
    error = send(standin, messages, **fields)["error"]
    assert error["type"] == "invalid_request_error"
    assert fragment in error["message"]
    assert [(call.status, call.error) for call in standin.refused] == [(400, error["message"])]


def test_the_window_and_the_body_have_limits():
    standin = StandIn(window=100, max_body=1000)
    assert "error" not in send(standin, [user(words(100))])
    assert (
        send(standin, [user(words(101))])["error"]["message"]
        == "prompt is too long: 101 tokens > 100 maximum"
    )
    assert send(standin, [user(words(400))])["error"]["type"] == "request_too_large"
    assert [call.status for call in standin.calls] == [200, 400, 413]


def test_only_what_a_model_reads_is_counted():
    assert count_tokens(user(text(words(10), MARKER))) == 10
    assert count_tokens({"type": "thinking", "thinking": "abc", "signature": words(500)}) == 1
    assert count_tokens(tool_call("run", {"a": 123}, words(50))) == 4
    assert count_tokens(result("a", [png(280, 57)])) == 30
    assert count_tokens(png(8000, 8000)) == 4784


def test_counting_agrees_with_the_bill():
    standin = StandIn()
    messages = [ASK, assistant("so", A), user(result("a", words(40)))]
    fields = {"system": "Be brief.", "tools": [{"name": "read", "input_schema": {"type": "object"}}]}
    counted = send(standin, messages, path="/v1/messages/count_tokens", **fields)["input_tokens"]
    assert send(standin, messages, **fields)["usage"]["input_tokens"] == counted
    (call,) = standin.calls
    assert call.prompt_tokens == count_tokens(call.body) == counted
