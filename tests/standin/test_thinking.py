import pytest

from refold.replay.standin import StandIn, tool_call
from tests.standin.support import (
    MARKER,
    UNCHECKED,
    assistant,
    converse,
    result,
    send,
    text,
    unthinking,
    user,
)

BOUND = "The block is bound to a different conversation"
DROP = {"thinking": {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}}
BETAS = ["thinking-binding-controls-2026-08-01"]


@pytest.fixture
def history():
    return [*converse(StandIn(), 3), user("next")]


def refusal(messages, **fields):
    return send(StandIn(), messages, **fields).get("error", {}).get("message", "")


@pytest.mark.parametrize(
    ("omitted", "valid"), [([], 1), ([1], 1), ([1, 3], 1), ([5], 1), ([1, 3, 5], 1), ([3], 0)]
)
def test_the_blocks_sent_must_be_an_unbroken_run(history, omitted, valid):
    messages = [unthinking(message) if index in omitted else message for index, message in enumerate(history)]
    assert refusal(messages) == "" if valid else BOUND in refusal(messages)


def test_omitted_thinking_must_stay_omitted(history):
    later = converse(StandIn(), 1, map(unthinking, history))
    assert refusal([*later, user("more")]) == ""
    assert BOUND in refusal([*history, *later[len(history) :], user("more")])


@pytest.mark.parametrize("change", [{"system": "new"}, {"tools": [{"name": "new"}]}])
def test_system_and_tools_are_bound(history, change):
    assert BOUND in refusal(history, **change)


def test_an_edit_is_refused_only_by_models_that_check(history):
    history[2] = user("edited")
    assert refusal(history).startswith("messages.3.content.0")
    assert refusal(history, model=UNCHECKED) == ""


def test_form_and_parameters_are_not_changes(history):
    history[0] = {"content": history[0]["content"][0]["text"], "role": "user"}
    history[1]["content"][1] |= {"citations": None, "cache_control": MARKER}
    billing_line = [text("x-anthropic-billing-header: cc_version=1")]
    assert (
        refusal(history, max_tokens=5, system=billing_line, tools=[{"name": "t", "defer_loading": True}])
        == ""
    )


def test_a_deferred_tool_is_bound_once_it_is_loaded():
    tool = {"name": "t", "description": "old", "defer_loading": True}
    loaded = result("a", [{"type": "tool_reference", "tool_name": "t"}])
    messages = [user("go"), assistant(tool_call("search", {}, "a")), user(loaded)]
    messages = [*converse(StandIn(), 1, messages, tools=[tool]), user("next")]
    assert refusal(messages, tools=[tool]) == ""
    assert BOUND in refusal(messages, tools=[{**tool, "description": "new"}])


def test_drop_block_reports_what_it_drops_and_does_not_bill_it(history):
    history[2] = user("edited")
    assert BETAS[0] in refusal(history, **DROP)
    reply = send(StandIn(), history, betas=BETAS, **DROP)
    assert reply["input_transformations"] == [
        {
            "type": "thinking_dropped",
            "path": f"messages.{index}.content.0",
            "reason": "prefix_binding_mismatch",
        }
        for index in (3, 5)
    ]
    stripped = [*history[:3], *map(unthinking, history[3:])]
    assert reply["usage"] == send(StandIn(), stripped)["usage"]
    assert refusal([*stripped, assistant(*reply["content"]), user("more")]) == ""


def test_the_latest_thinking_cannot_be_edited_or_thinned():
    thought = {"type": "thinking", "thinking": "hm"}
    first, second, answer = send(StandIn([[thought, thought, "so"]]), [user("go")])["content"]

    def after(*content):
        return refusal([user("go"), assistant(*content), user("next")], model=UNCHECKED)

    assert after(first, second, answer) == after(answer) == ""
    assert "cannot be modified" in after(second, answer)
    assert "cannot be modified" in after({**first, "thinking": "no"}, second, answer)
