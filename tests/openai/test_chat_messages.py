import json

import pytest
from openai.types.chat import ChatCompletionMessage

from refold.wire.message import Attachment, Result, Text, Thinking, ToolCall
from refold.wire.shape import legal_cuts
from tests.openai.support import CHAT, PICTURE, chat_call, parse, render, shape, user

IMAGE = {"type": "image_url", "image_url": {"url": PICTURE}}
REPLY = {"role": "assistant", "content": "On it.", "tool_calls": [chat_call("a", "ls", '{"p":"é","n":1.0}')]}


def tool(call_id, content="done"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def test_reading_a_tool_round():
    custom = {"id": "b", "type": "custom", "custom": {"name": "patch", "input": "+x"}}
    calls = [*REPLY["tool_calls"], custom, chat_call("c", "ls", '{"cut')]

    assert CHAT.read({**REPLY, "tool_calls": calls, "reasoning_content": "Hm."}).parts == (
        Thinking("Hm.", ""),
        Text("On it."),
        ToolCall("a", "ls", {"p": "é", "n": 1}),
        ToolCall("b", "patch", "+x"),
        ToolCall("c", "ls", '{"cut'),
    )
    result = CHAT.read(tool("a", [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]))
    assert (result.role, result.parts) == ("user", (Result("a", "one\ntwo"),))


def test_no_cut_parts_a_call_from_its_result():
    history = [
        user("go"),
        {"role": "assistant", "tool_calls": [chat_call("a", "ls"), chat_call("b", "ls")]},
        tool("a"),
        tool("b"),
        {"role": "assistant", "function_call": {"name": "ls", "arguments": "{}"}},
        {"role": "function", "name": "ls", "content": None},
        user("more"),
    ]
    assert [cut.position for cut in legal_cuts([shape(CHAT, m) for m in history], 0)] == [1, 4, 6]


@pytest.mark.parametrize(
    "echo",
    [
        ChatCompletionMessage.model_validate(REPLY).model_dump(),
        {**REPLY, "content": [{"type": "text", "text": "On "}, {"type": "text", "text": "it.\n"}]},
        {**REPLY, "tool_calls": [{**chat_call("a", "ls", '{"n": 1, "p": "\\u00e9"}'), "index": 0}]},
        {**REPLY, "name": "agent", "parsed": {"a": 1}, "annotations": [], "reasoning_content": "Hm."},
    ],
)
def test_an_echo_is_the_same_reply(echo):
    assert shape(CHAT, echo).digest == shape(CHAT, REPLY).digest


def test_a_cache_marker_does_not_change_a_message():
    part = {"type": "text", "text": "hi", "prompt_cache_breakpoint": {"mode": "explicit"}}
    assert shape(CHAT, user([part])).digest == shape(CHAT, user("hi")).digest


def test_different_messages_stay_different():
    messages = [
        REPLY,
        {**REPLY, "content": None},
        {**REPLY, "tool_calls": [chat_call("a", "ls", '{"p":"e","n":1}')]},
        {**REPLY, "tool_calls": [chat_call("b", "ls", '{"p":"é","n":1}')]},
        {"role": "assistant", "refusal": "No."},
        {"role": "assistant", "audio": {"id": "audio_1"}},
        {"role": "assistant", "audio": {"id": "audio_2"}},
        *(user("done"), {**user("done"), "name": "ann"}, {"role": "developer", "content": "done"}),
        *(user([IMAGE]), user([{**IMAGE, "image_url": {"url": PICTURE + "BBBB"}}])),
        *(tool("a"), tool("b")),
    ]
    assert len({shape(CHAT, message).digest for message in messages}) == len(messages)


def test_own_turns_read_back_as_written():
    call, result = ToolCall("refold_1", "refold_recall", {"ref": "x"}), Result("refold_1", "found")
    written = [*CHAT.calls([call]), *CHAT.results([result])]
    assert [CHAT.read(message).parts for message in written] == [(call,), (result,)]


def test_a_recalled_image_waits_for_the_clients_results():
    asked = {"role": "assistant", "tool_calls": [chat_call("a", "refold_recall"), chat_call("b", "ls")]}
    own = CHAT.results([Result("a", "found", attachments=(Attachment("image", IMAGE),))])
    window = [user("go"), asked, *own, tool("b"), user("next")]

    sent = render(CHAT, parse(CHAT, messages=[]), window, altered=True)["messages"]

    assert sent[:4] == [user("go"), asked, tool("a", "found"), tool("b")]
    assert (sent[4]["role"], sent[4]["content"][1], sent[5]) == ("user", IMAGE, user("next"))


def test_an_attachment_of_another_api_is_only_named():
    foreign = Attachment("image", {"type": "image", "source": {}})
    assert CHAT.user_turn([foreign]) == user([{"type": "text", "text": "[image]"}])


def test_rewriting_leaves_no_copy_of_the_old_text():
    call = chat_call("a", "ls", '{"path": "secret"}')
    call["function"]["parsed_arguments"] = {"path": "secret"}
    message = {"role": "assistant", "content": "secret", "parsed": "secret", "tool_calls": [call]}

    changed = CHAT.rewrite({**message, "reasoning_content": "secret"}, lambda _: 'a "gap"')

    assert "secret" not in json.dumps(changed)
    assert CHAT.read(changed).of(ToolCall) == [ToolCall("a", "ls", {"path": 'a "gap"'})]
    assert CHAT.rewrite(message, str) == message


def test_leaving_out_attachments_and_thinking():
    assert CHAT.read(CHAT.rewrite(user([IMAGE]), str, attachments=False)).parts == (Text("[image left out]"),)
    assert CHAT.without_thinking({**REPLY, "reasoning": "Hm."}) == REPLY
    assert CHAT.without_thinking({"role": "assistant", "content": "", "reasoning": "Hm."}) is None
