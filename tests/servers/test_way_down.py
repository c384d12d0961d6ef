"""Servers that refold has never met, which refuse in words that it does not know."""

import json

import httpx2
import openai
import pytest

from refold import Policy
from refold.exchange.attempts import MOST_STEPS
from refold.replay.standin import tool_call
from tests.exchange.support import extends, file_text, recall
from tests.servers.support import (
    PINNED,
    Loop,
    has_made_up_calls,
    has_own_tools,
    is_folded,
    longer_than,
    refusal,
)

RULES = {
    "made-up calls": has_made_up_calls,
    "stream_options": lambda body: "stream_options" in body,
    "strict": lambda body: "strict" in json.dumps(body["tools"]).replace('"strict": true', ""),
    "refold's tools": has_own_tools,
}
STRICT = [{"type": "function", "function": {"name": "read", "parameters": {}, "strict": True}}]
# So that only the server's limit makes a fold.
NO_HURRY = {"extra_headers": {"x-refold-fold": "hold"}}


@pytest.mark.parametrize("rule", RULES)
def test_what_worked_is_said_once_and_remembered_across_restarts(store, rule, caplog):
    loop = Loop(store, RULES[rule], stream=True, pinned=True)
    loop.settings["tools"] = STRICT
    loop.work(16)
    wasted, said = len(loop.gate.refused), caplog.text.count("refused a request of refold's")
    assert loop.folds
    assert 1 <= wasted <= 3
    assert 1 <= said <= wasted
    assert [row.dollars for row in loop.ledger if row.kind == "refused"] == [0] * wasted
    assert len(loop.ledger) == len(loop.gate.sent)

    loop.restart()
    loop.begin()
    loop.work(16)
    assert PINNED in json.dumps(loop.gate.sent[-1])
    assert len(loop.gate.refused) == wasted
    assert caplog.text.count("refused a request of refold's") == said


def test_a_server_that_refuses_only_tools_still_reports_usage(store):
    loop = Loop(store, has_own_tools, stream=True)
    loop.settings["tools"] = STRICT
    loop.work(2)
    assert loop.reports[-1].costs


def test_a_lesson_holds_for_one_model_at_one_upstream_and_runs_out(location):
    Loop(location, has_own_tools).work()
    later = Loop(location)
    later.clock.now += 8 * 86_400
    others = [Loop(location, model="other"), Loop(location, host="other.invalid"), later]
    for loop, offered in ((Loop(location), False), *((other, True) for other in others)):
        loop.work()
        assert has_own_tools(loop.gate.sent[-1]) is offered


def test_a_running_session_is_rebuilt_when_the_server_turns_strict(store):
    loop = Loop(store, pinned=True)
    loop.work(12)
    assert has_made_up_calls(loop.gate.sent[-1])
    loop.gate.rule = has_made_up_calls
    loop.work(2)
    before, after = loop.gate.sent[-2:]
    assert is_folded(after)
    assert has_own_tools(after)
    assert PINNED in json.dumps(after)
    assert extends(after, before)


def test_another_sessions_lesson_leaves_a_working_one_as_it_is(store):
    loop = Loop(store)
    loop.work(10)
    Loop(store, has_own_tools).work()
    loop.restart()
    loop.work(**NO_HURRY)
    assert extends(*loop.gate.sent[:-3:-1])


@pytest.mark.parametrize("stream", [False, True])
def test_a_hidden_turn_that_is_refused_does_not_reach_the_client(store, stream):
    loop = Loop(store, lambda body: "refold_recall" in json.dumps(body["messages"]), stream=stream)
    loop.settings["tools"] = STRICT
    loop.answers = [["Let me see.", recall(query="x")], "Nothing there."]
    loop.work()
    assert loop.history[2]["content"] == "Let me see.\n\nNothing there."
    assert "tool_calls" not in loop.history[2]
    loop.work(3)


def test_the_clients_own_request_is_last_and_still_lacks_what_was_forgotten(store):
    loop = Loop(store, is_folded, pinned=True)
    loop.work(7)
    loop.history[-1]["content"] += " The vault's code is zebra-4411."
    loop.work(9)
    assert loop.gate.sent[-1]["messages"] == loop.history[:-2]
    assert not has_own_tools(loop.gate.sent[-1])
    wasted = len(loop.gate.refused)
    assert wasted <= 4

    loop.forget("zebra")
    loop.work(3)
    assert "zebra" not in json.dumps(loop.gate.sent[-3:])
    assert len(loop.gate.sent[-1]["messages"]) == len(loop.history) - 2
    assert len(loop.gate.refused) == wasted

    loop.gate.rule = lambda body: None
    loop.clock.now += 3_601
    loop.work()
    assert is_folded(loop.gate.sent[-1])


def test_a_session_left_as_it_is_still_folds_when_it_overflows(store):
    loop = Loop(store, is_folded)
    loop.work(12)
    loop.gate.rule = lambda body: longer_than(12_000)(body) and refusal("prompt is too long")
    loop.work(3)
    assert is_folded(loop.gate.sent[-1])


def test_a_fault_of_the_clients_gets_its_own_error_and_teaches_nothing(store):
    def rule(body):
        return "seed" in body and refusal(f"No seed, in {len(body['messages'])} messages.")

    loop = Loop(store, rule)
    loop.work(10)
    before = loop.gate.sent[-1]
    with pytest.raises(openai.BadRequestError, match=f"in {len(loop.history)} messages"):
        loop.work(seed=1, **NO_HURRY)
    assert len(loop.gate.refused) <= MOST_STEPS + 2
    assert len(loop.ledger) == len(loop.gate.sent)
    loop.work(**NO_HURRY)
    assert extends(loop.gate.sent[-1], before)


def test_the_length_of_the_whole_history_does_not_hide_the_cause(store):
    def rule(body):
        return refusal("prompt is too long") if longer_than(14_000)(body) else "seed" in body

    loop = Loop(store, rule)
    loop.work(20)
    with pytest.raises(openai.BadRequestError, match="Nee"):
        loop.work(seed=1)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (401, "Who are you?"),
        (429, "Slow down."),
        (503, "Later."),
        (500, "Oops."),
        (400, "API key not valid. Please pass a valid API key."),
        (400, "Your credit balance is too low."),
    ],
)
def test_what_refold_cannot_have_caused_is_not_tried_again(store, status, message):
    loop = Loop(store, lambda body: refusal(message, status), pinned=True)
    with pytest.raises(openai.APIStatusError, match=message):
        loop.work()
    assert len(loop.gate.sent) == 1


def test_a_request_that_refold_did_not_change_is_not_tried_again(store):
    loop = Loop(store, lambda body: True)
    with pytest.raises(openai.BadRequestError):
        loop.work(tools=openai.omit)
    assert len(loop.gate.sent) == 1


def test_a_500_counts_when_it_repeats_for_something_new(store):
    loop = Loop(store, lambda body: has_made_up_calls(body) and refusal("Oops.", 500), pinned=True)
    with pytest.raises(openai.InternalServerError):
        loop.work()
    loop.work(3)
    loop.gate.rule, sent = lambda body: refusal("Oops.", 500), len(loop.gate.sent)
    for _ in range(3):
        with pytest.raises(openai.InternalServerError):
            loop.work()
    assert len(loop.gate.sent) == sent + 3


def test_a_refusal_within_a_stream(store):
    event = {"error": {"code": 400, "message": "Nee."}}
    content, headers = f"data: {json.dumps(event)}\n\n", {"content-type": "text/event-stream"}
    loop = Loop(
        store, lambda body: has_own_tools(body) and httpx2.Response(200, headers=headers, content=content)
    )
    loop.stream, loop.settings["tools"] = True, STRICT
    loop.work(2)
    assert not has_own_tools(loop.gate.sent[-1])


class TestSize:
    def test_a_limit_is_found_whatever_the_wording(self, store):
        loop = Loop(store, longer_than(15_000), policy=Policy())
        loop.work(45, **NO_HURRY)
        wasted = len(loop.gate.refused)
        assert wasted <= 4
        assert has_own_tools(loop.gate.sent[-1])
        assert has_made_up_calls(loop.gate.sent[-1])
        loop.restart()
        loop.begin()
        loop.work(20, **NO_HURRY)
        assert len(loop.gate.refused) == wasted

    def test_one_fluke_sets_no_limit(self, store):
        loop = Loop(store, policy=Policy())
        loop.work(8, **NO_HURRY)
        loop.gate.rule = lambda body: not is_folded(body)
        loop.work(30, **NO_HURRY)
        assert loop.folds == 1

    def test_a_long_history_at_first_contact(self, store, tmp_path):
        earlier = Loop(tmp_path / "other.db")
        earlier.work(20)
        loop = Loop(store, longer_than(9_000), policy=Policy())
        loop.history = earlier.history
        loop.work()
        assert is_folded(loop.gate.sent[-1])
        assert has_own_tools(loop.gate.sent[-1])

    def test_a_guess_never_cuts_the_persons_words(self, store):
        loop = Loop(store, longer_than(5_000))
        loop.history[1]["content"] = file_text(1, 400)
        with pytest.raises(openai.BadRequestError):
            loop.work()
        assert all(body["messages"] == loop.history for body in loop.gate.sent)

    def test_words_that_fit_only_without_refolds_tools_stay_whole(self, store):
        loop = Loop(store)
        loop.history[1]["content"] = file_text(1, 200)
        loop.answers = [[tool_call("read", {})]]
        loop.work()
        loop.standin.window = loop.standin.calls[0].prompt_tokens - 20
        del loop.history[2:]
        loop.work()
        assert loop.gate.sent[-1]["messages"] == loop.history[:2]


def test_shadow_mode_never_tries_again(store):
    loop = Loop(store, lambda body: True, policy=Policy(shadow=True))
    with pytest.raises(openai.BadRequestError):
        loop.work()
    assert len(loop.gate.sent) == 1
