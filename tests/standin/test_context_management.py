import httpx2
import pytest

from refold.replay.standin import StandIn, tool_call
from tests.standin.support import (
    BINDS,
    MARKER,
    assistant,
    claude,
    converse,
    result,
    send,
    system,
    user,
    words,
)

BETAS = ["compact-2026-09-04", "compact-2026-01-12", "context-management-2025-06-27"]
SUMMARIZE = {"compaction": {"type": "summarize"}}
COMPACT = {"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": 50_000}}
CLEAR = {"type": "clear_tool_uses_20250919", "trigger": {"type": "tool_uses", "value": 4}}
BOUND = "bound to a different conversation"


def editing(*edits):
    return {"betas": BETAS, "context_management": {"edits": list(edits)}}


def through_sdk(standin, streamed, messages, **fields):
    request = {"model": BINDS, "max_tokens": 8000, "messages": messages, "betas": BETAS, **fields}
    if not streamed:
        return claude(standin).beta.messages.create(**request)
    with claude(standin).beta.messages.stream(**request) as stream:
        return stream.get_final_message()


def summary_of(messages, **fields):
    return send(StandIn(), messages, betas=BETAS, **SUMMARIZE, **fields)["content"][0]


def error_of(messages, **fields):
    return send(StandIn(), messages, **{"betas": BETAS, **fields}).get("error")


@pytest.mark.parametrize("streamed", [False, True])
def test_on_demand_compaction_reads_the_cache_and_keeps_the_tail_valid(streamed):
    standin = StandIn()
    history = converse(standin, 3, [user(words(2000))], cache_control=MARKER)
    reply = through_sdk(standin, streamed, history[:4], cache_control=MARKER, **SUMMARIZE)
    (summary_pass,) = reply.usage.iterations
    assert (reply.stop_reason, reply.usage.input_tokens, reply.usage.output_tokens) == ("compaction", 0, 0)
    assert (summary_pass.type, summary_pass.output_tokens) == ("compaction", 3500)
    assert summary_pass.cache_read_input_tokens == standin.calls[-1].prompt_tokens
    assert "not written by a model" in reply.content[0].content

    compacted = [{"role": "assistant", "content": reply.content}, *history[4:], user("next")]
    assert through_sdk(standin, streamed, compacted).stop_reason == "end_turn"
    assert 3500 < standin.calls[-1].prompt_tokens < 3600


def test_thinking_survives_a_second_compaction():
    history = converse(StandIn(), 2)
    history = converse(StandIn(), 2, [assistant(summary_of(history[:2])), *history[2:]], betas=BETAS)
    assert error_of([assistant(summary_of(history[:3])), *history[3:], user("next")]) is None


def test_kept_thinking_needs_the_turns_to_follow_directly():
    history = [*converse(StandIn(), 3), user("next")]
    block = summary_of(history[:2])
    assert error_of([user(block, *history[2]["content"]), *history[3:]]) is None
    assert BOUND in error_of([assistant(block), user("inserted"), *history[2:]])["message"]
    assert BOUND in error_of([assistant(block), *history[4:]])["message"]
    assert BOUND in error_of([assistant(block), *history[2:]], system="changed")["message"]
    unbound = summary_of(history[:2], model="claude-sonnet-5")
    assert BOUND in error_of([assistant(unbound), *history[2:]])["message"]


def test_kept_thinking_is_lost_behind_a_system_message():
    history = [user("go"), system("rule")]
    history += [assistant(*send(StandIn(), history)["content"]), user("next")]
    assert BOUND in error_of([user(summary_of(history[:1])), *history[1:]])["message"]


def test_misused_blocks_have_error_codes():
    block, ask = summary_of([user("go")]), user("next")
    cases = {
        "block_misplaced": ([ask, assistant(block), ask], {}),
        "block_ambiguous": ([assistant(block), ask, assistant(block), ask], {}),
        "signature_invalid": ([assistant({**block, "signature": "forged"}), ask], {}),
        "content_mismatch": ([assistant({**block, "content": "edited"}), ask], {}),
        "incomplete_turn": ([ask, assistant(tool_call("read", {}, "a"))], SUMMARIZE),
        "nothing_to_summarize": ([assistant(block)], SUMMARIZE),
    }
    for code, (messages, fields) in cases.items():
        assert error_of(messages, **fields)["details"] == {"error_code": f"compaction_{code}"}
    assert "unchanged" in error_of([assistant({**block, "encrypted_content": None}), ask])["message"]
    assert BETAS[0] in error_of([assistant(block), ask], betas=[])["message"]
    assert "compact_20260112" in error_of([assistant(block), ask], **editing(COMPACT))["message"]


@pytest.mark.parametrize(
    ("fields", "fragment"),
    [
        ({**SUMMARIZE, **editing()}, "context_management"),
        ({**SUMMARIZE, "tool_choice": {"type": "any"}}, "tool_choice"),
        ({**SUMMARIZE, "model": "claude-haiku-4-5"}, "not supported"),
        ({**editing(COMPACT), "betas": []}, BETAS[1]),
        (editing({**COMPACT, "trigger": {"type": "input_tokens", "value": 49_999}}), "at least 50000"),
        (editing(CLEAR, {"type": "clear_thinking_20251015"}), "must be the first"),
    ],
)
def test_conflicting_settings_are_refused(fields, fragment):
    assert fragment in error_of([user("go")], **fields)["message"]


def test_a_summary_can_fail():
    failing = StandIn(summarize=lambda call: None)
    assert send(failing, [user("go")], betas=BETAS, **SUMMARIZE)["content"] == []
    cut_off = send(StandIn(), [user("go")], betas=BETAS, max_tokens=100, **SUMMARIZE)
    assert (cut_off["content"], cut_off["usage"]["iterations"][0]["output_tokens"]) == ([], 100)
    unavailable = StandIn(summarize=lambda call: httpx2.Response(529, json={"busy": True}))
    assert send(unavailable, [user("go")], betas=BETAS, **SUMMARIZE) == {"busy": True}

    history = [user(words(50_001))]
    content = send(failing, history, **editing(COMPACT))["content"]
    assert content[0] == {"type": "compaction", "content": None}
    assert send(failing, [*history, assistant(*content), user("next")])["usage"]["input_tokens"] > 50_000


@pytest.mark.parametrize("streamed", [False, True])
def test_threshold_compaction_bills_a_hidden_pass_and_replaces_the_history(streamed):
    standin = StandIn()
    history = [*converse(standin, 1, [user(words(49_000))], cache_control=MARKER), user(words(2000))]
    reply = through_sdk(standin, streamed, history, cache_control=MARKER, **editing(COMPACT))
    hidden, visible = reply.usage.iterations
    assert [block.type for block in reply.content] == ["compaction", "thinking", "text"]
    assert (hidden.cache_read_input_tokens, hidden.output_tokens) == (standin.calls[0].prompt_tokens, 3500)
    assert (reply.usage.cache_read_input_tokens, reply.usage.cache_creation_input_tokens) == (0, 3500)
    assert reply.usage.output_tokens == visible.output_tokens

    tail = [{"role": "assistant", "content": reply.content}, user("next")]
    for messages in (history + tail, tail):
        later = through_sdk(standin, streamed, messages, cache_control=MARKER, **editing(COMPACT))
        assert [each.type for each in later.usage.iterations] == ["message"]
        assert 3500 <= later.usage.cache_read_input_tokens < 3600


def test_a_paused_compaction_goes_on_when_it_is_sent_back():
    standin = StandIn(["answer"])
    settings = editing({**COMPACT, "pause_after_compaction": True})
    history = [user(words(50_001))]
    paused = send(standin, history, **settings)
    assert (paused["stop_reason"], len(paused["content"])) == ("compaction", 1)
    history.append(assistant(*paused["content"]))
    resumed = send(standin, history, **settings)
    assert resumed["content"][-1]["text"] == "answer"
    assert error_of([*history, assistant(*resumed["content"]), user("next")], **settings) is None


@pytest.fixture
def tool_rounds():
    standin = StandIn([[tool_call(name, {"path": words(10)})] for name in ("memory", *["read"] * 5)])
    history = [user("go")]
    for _ in range(6):
        content = send(standin, history)["content"]
        history += [assistant(*content), user(result(content[-1]["id"], words(1000)))]
    return history


@pytest.mark.parametrize(
    ("options", "uses", "tokens"),
    [
        ({}, 3, 2973),
        ({"exclude_tools": ["memory"]}, 2, 1982),
        ({"keep": {"type": "tool_uses", "value": 5}, "clear_tool_inputs": True}, 1, 1004),
        ({"clear_at_least": {"type": "input_tokens", "value": 3000}}, 0, 0),
        ({"trigger": {"type": "input_tokens", "value": 7000}}, 0, 0),
    ],
)
def test_old_results_are_cleared_without_touching_the_thinking(tool_rounds, options, uses, tokens):
    settings = editing({**CLEAR, **options})
    reply = through_sdk(StandIn(), True, tool_rounds, **settings)
    applied = [
        (edit.cleared_tool_uses, edit.cleared_input_tokens) for edit in reply.context_management.applied_edits
    ]
    assert applied == ([(uses, tokens)] if uses else [])
    counted = send(StandIn(), tool_rounds, path="/v1/messages/count_tokens", **settings)
    assert counted["input_tokens"] == reply.usage.input_tokens
    assert counted["context_management"]["original_input_tokens"] == reply.usage.input_tokens + tokens


def test_old_thinking_is_cleared_on_request_and_by_older_models():
    history = [*converse(StandIn(), 3), user("next")]
    edit = {"type": "clear_thinking_20251015", "keep": {"type": "thinking_turns", "value": 1}}
    cleared = send(StandIn(), history, **editing(edit))
    assert cleared["context_management"]["applied_edits"] == [
        {"type": "clear_thinking_20251015", "cleared_thinking_turns": 2, "cleared_input_tokens": 6}
    ]
    assert send(StandIn(), history, model="claude-haiku-4-5")["usage"] == cleared["usage"]
    assert (
        send(StandIn(), history, **editing({**edit, "keep": "all"}))["context_management"]["applied_edits"]
        == []
    )
