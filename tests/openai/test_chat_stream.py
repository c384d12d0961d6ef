import json

import openai
import pytest

from tests.openai.support import (
    CHAT,
    HIDDEN,
    chat_call,
    client_reading,
    events,
    framed,
    parse,
    relayed,
    shape,
    user,
)

WITH_USAGE = {"stream_options": {"include_usage": True}}


def chunk(delta, finish_reason=None, index=0):
    return {"choices": [{"index": index, "delta": delta, "finish_reason": finish_reason}]}


def calling(index, call_id, name):
    return [
        chunk({"tool_calls": [{"index": index, **chat_call(call_id, name, "")}]}),
        *(
            chunk({"tool_calls": [{"index": index, "function": {"arguments": part}}]})
            for part in ('{"a"', ":1}")
        ),
    ]


def upstream(number, *chunks):
    usage = {"prompt_tokens": number * 100, "completion_tokens": 1, "total_tokens": number * 100 + 1}
    head = {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion.chunk",
        "created": number,
        "model": "gpt-5",
    }
    chunks = [chunk({"role": "assistant", "content": ""}), *chunks, {"choices": [], "usage": usage}]
    return [*({**head, **each} for each in chunks), "[DONE]"]


def final(stream):
    with client_reading(stream).chat.completions.stream(model="gpt-5", messages=[user("hi")]) as reading:
        return reading.get_final_completion()


def names(completion):
    return [
        (call.id, call.function.name, call.function.arguments)
        for call in completion.choices[0].message.tool_calls
    ]


PLAIN = upstream(
    1, chunk({"content": "On "}), chunk({"content": "it."}), *calling(0, "a", "ls"), chunk({}, "tool_calls")
)
RECALLING = upstream(
    1, chunk({"content": "Looking."}), *calling(0, "r", "refold_recall"), chunk({}, "tool_calls")
)


def test_a_stream_with_nothing_to_hide_is_relayed_byte_for_byte():
    sent, (reply,) = relayed(CHAT, [PLAIN], **WITH_USAGE)

    assert sent == framed(PLAIN)
    assert reply.messages == [
        {"role": "assistant", "content": "On it.", "tool_calls": [chat_call("a", "ls", '{"a":1}')]}
    ]
    assert reply.awaits_results


def test_usage_reaches_the_ledger_but_not_a_client_that_did_not_ask():
    sent, (reply,) = relayed(CHAT, [PLAIN])
    assert sent == framed([*PLAIN[:-2], "[DONE]"])
    assert reply.usage["prompt_tokens"] == 100


def test_text_is_never_held():
    relay = CHAT.relay(parse(CHAT, messages=[]), HIDDEN)
    for event in events(framed(RECALLING[:2]) + b": ping\n\n"):
        assert relay.feed(event) == event.raw


def test_passes_join_into_one_completion():
    answer = upstream(2, chunk({"content": "Found."}), *calling(0, "a", "ls"), chunk({}, "tool_calls"))
    sent, replies = relayed(CHAT, [RECALLING, answer], **WITH_USAGE)
    completion = final(sent)
    message = completion.choices[0].message

    assert b"refold_recall" not in sent
    assert {event.data["id"] for event in events(sent) if event.data} == {"chatcmpl-1"}
    assert (sent.count(b"[DONE]"), sent.count(b'"usage"')) == (1, 1)
    assert (message.role, message.content) == ("assistant", "Looking.\n\nFound.")
    assert names(completion) == [("a", "ls", '{"a":1}')]
    assert completion.usage.prompt_tokens == 200
    assert (
        shape(CHAT, message.model_dump()).digest
        == shape(CHAT, CHAT.shown(replies, HIDDEN).messages[0]).digest
    )


def whole_calls(**index):
    calls = [chat_call("r", "refold_recall", '{"a":1}'), chat_call("a", "ls", '{"a":1}')]
    return [chunk({"tool_calls": [{**index, **call} for call in calls]}, "tool_calls")]


@pytest.mark.parametrize(
    "chunks",
    [
        [*calling(0, "r", "refold_recall"), *calling(1, "a", "ls"), chunk({}, "tool_calls")],
        [
            *(
                each
                for pair in zip(calling(0, "r", "refold_recall"), calling(1, "a", "ls"), strict=True)
                for each in pair
            ),
            chunk({}, "tool_calls"),
        ],
        [
            calling(0, "r", "refold_")[0],
            chunk({"tool_calls": [{"index": 0, "function": {"name": "recall", "arguments": "{}"}}]}),
            *calling(1, "a", "ls"),
            chunk({}, "tool_calls"),
        ],
        whole_calls(),
        whole_calls(index=0),
    ],
    ids=["in order", "interleaved", "name in pieces", "no index", "one index"],
)
def test_a_mixed_turn_shows_only_the_clients_call(chunks):
    sent, (reply,) = relayed(CHAT, [upstream(1, *chunks)])
    completion = final(sent)

    assert b"refold_" not in sent
    assert (names(completion), completion.choices[0].finish_reason) == (
        [("a", "ls", '{"a":1}')],
        "tool_calls",
    )
    assert [call["function"]["name"] for call in reply.messages[0]["tool_calls"]] == ["refold_recall", "ls"]


def test_a_call_whose_name_begins_like_refolds_is_let_go_at_the_end():
    sent, _ = relayed(CHAT, [upstream(1, calling(0, "a", "re")[0], chunk({}, "tool_calls"))])
    assert names(final(sent)) == [("a", "re", "")]


def test_a_reply_that_ends_on_a_hidden_call_does_not_ask_for_tools():
    choice = final(relayed(CHAT, [RECALLING])[0]).choices[0]
    assert (choice.finish_reason, choice.message.tool_calls) == ("stop", None)


def test_several_choices_pass_untouched():
    chunks = [
        chunk({"content": "A"}),
        chunk({"role": "assistant", "content": "B"}, index=1),
        chunk({}, "stop"),
    ]
    sent, (reply,) = relayed(
        CHAT, [upstream(1, *chunks, chunk({"content": "b"}, "stop", index=1))], hidden=()
    )

    assert [choice.message.content for choice in final(sent).choices] == ["A", "Bb"]
    assert reply.messages == [{"role": "assistant", "content": "A"}]


@pytest.mark.parametrize("payloads", [PLAIN[:5], [*PLAIN[:2], {"error": {"message": "Down."}}, "[DONE]"], []])
def test_a_broken_stream_is_not_whole(payloads):
    relay = CHAT.relay(parse(CHAT, messages=[]), HIDDEN)
    for event in events(framed(payloads)):
        relay.feed(event)
    assert not relay.end_pass()[1]


@pytest.mark.parametrize("body", [CHAT.error(503, "Upstream is down."), b"<p>\nUpstream is down.</p>"])
def test_a_late_error_raises_in_the_sdk(body):
    relay = CHAT.relay(parse(CHAT, messages=[]), HIDDEN)
    with pytest.raises(openai.APIError, match="Upstream is down"):
        final(framed(PLAIN[:2]) + relay.fail(body))


def unstreamed(finish_reason, **message):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", **message}}
    return CHAT.reply(json.dumps({"choices": [choice]}).encode())


@pytest.mark.parametrize(("reason", "awaits"), [("tool_calls", True), ("stop", True), ("length", False)])
def test_a_call_that_was_cut_off_is_not_run(reason, awaits):
    assert unstreamed(reason, tool_calls=[chat_call("a", "ls")]).awaits_results is awaits


def test_citations_follow_their_text_when_passes_are_joined():
    cited = {"type": "url_citation", "url_citation": {"start_index": 0, "end_index": 5}}
    first = unstreamed("tool_calls", content="Looking.", tool_calls=[chat_call("r", "refold_recall")])
    second = unstreamed("stop", content="Found.", annotations=[cited])

    message = CHAT.shown([first, second], HIDDEN).body["choices"][0]["message"]

    span = message["annotations"][0]["url_citation"]
    assert message["content"][span["start_index"] : span["end_index"]] == "Found"
    assert "tool_calls" not in message


def test_only_an_answer_that_the_model_ended_is_finished():
    assert unstreamed("stop", content="Done.").finished
    assert not unstreamed("length", content="Do").finished
    assert not unstreamed("stop", refusal="No.").finished
    assert not unstreamed("stop", tool_calls=[chat_call("a", "ls")]).finished
