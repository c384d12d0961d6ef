import json

import openai
import pytest

from tests.openai.support import (
    HIDDEN,
    RESPONSES,
    client_reading,
    events,
    framed,
    function_call,
    output_message,
    parse,
    reasoning,
    relayed,
)

RECALL, LS = function_call("r", "refold_recall"), function_call("a", "ls", '{"a":1}')


def item_events(index, item):
    def event(kind, **fields):
        return {"type": f"response.{kind}", "output_index": index, **fields}

    where = {"item_id": item["id"]}
    if item["type"] == "message":
        part, where = item["content"][0], {**where, "content_index": 0}
        yield event("output_item.added", item={**item, "content": []})
        yield event("content_part.added", part={**part, "text": ""}, **where)
        yield event("output_text.delta", delta=part["text"], logprobs=[], **where)
    elif item["type"] == "function_call":
        yield event("output_item.added", item={**item, "arguments": ""})
        yield event("function_call_arguments.delta", delta=item["arguments"], **where)
    else:
        yield event("output_item.added", item={**item, "summary": [], "encrypted_content": "partial"})
        for part in item["summary"]:
            yield event("reasoning_summary_text.delta", delta=part["text"], summary_index=0, **where)
    yield event("output_item.done", item=item)


def upstream(number, *items, status="completed"):
    response = {"id": f"resp_{number}", "object": "response", "status": "in_progress", "output": []}
    ending = {"status": status, "output": list(items), "usage": {"input_tokens": number * 100}}
    payloads = [
        {"type": "response.created", "response": response},
        {"type": "response.in_progress", "response": response},
        *(event for index, item in enumerate(items) for event in item_events(index, item)),
        {"type": f"response.{status}", "response": {**response, **ending}},
    ]
    return [{**payload, "sequence_number": place} for place, payload in enumerate(payloads)]


def final(stream):
    with client_reading(stream).responses.stream(model="gpt-5", input="hi") as reading:
        return reading.get_final_response()


def finished(stream):
    """The items as Codex collects them."""
    done = [event.data for event in events(stream) if event.data["type"] == "response.output_item.done"]
    assert [data["output_index"] for data in done] == list(range(len(done)))
    return [data["item"]["id"] for data in done]


def new_relay():
    return RESPONSES.relay(parse(RESPONSES), HIDDEN)


@pytest.mark.parametrize(
    "items", [[reasoning("rs"), output_message("m", "On it."), LS], [reasoning("rs")], []]
)
def test_a_stream_with_nothing_to_hide_is_relayed_byte_for_byte(items):
    sent, (reply,) = relayed(RESPONSES, [upstream(1, *items)])

    assert sent == framed(upstream(1, *items))
    assert (reply.messages, reply.usage, reply.awaits_results) == (items, {"input_tokens": 100}, LS in items)


@pytest.mark.parametrize(
    ("passes", "expected"),
    [
        ([[reasoning("rs1"), RECALL], [reasoning("rs2"), output_message("m", "Found.")]], ["rs2", "m"]),
        ([[reasoning("rs"), output_message("m", "Looking."), RECALL], [RECALL], [LS]], ["rs", "m", "fc_a"]),
        ([[reasoning("rs"), RECALL, LS]], ["rs", "fc_a"]),
        ([[reasoning("rs"), RECALL]], []),
    ],
    ids=["hidden pass", "text before it", "mixed", "only hidden"],
)
def test_passes_join_into_one_response(passes, expected):
    sent, _ = relayed(RESPONSES, [upstream(number, *items) for number, items in enumerate(passes, 1)])
    response, data = final(sent), [event.data for event in events(sent)]

    assert b"refold_recall" not in sent and b"fc_r" not in sent
    assert [item.id for item in response.output] == finished(sent) == expected
    assert response.usage.input_tokens == len(passes) * 100
    assert [each["sequence_number"] for each in data] == list(range(len(data)))
    assert [each["response"]["id"] for each in data if "response" in each] == ["resp_1"] * 3


def test_text_is_never_held_not_even_a_summary_of_reasoning():
    relay = new_relay()
    for event in events(framed(upstream(1, reasoning("rs", "Hm."), output_message("m", "Looking."), RECALL))):
        sent = relay.feed(event)
        if event.data["type"].endswith("text.delta"):
            assert sent.endswith(event.raw)


def test_reasoning_that_was_already_streamed_is_left_out_of_the_final_output():
    passes = [upstream(1, reasoning("rs", "Hm."), RECALL), upstream(2, output_message("m", "Found."))]
    sent, _ = relayed(RESPONSES, passes)

    assert finished(sent) == ["rs", "m"]
    assert [item.id for item in final(sent).output] == ["m"]


def test_a_ping_passes_held_reasoning_and_the_numbers_stay_in_order():
    payloads = upstream(1, reasoning("rs"), LS)
    payloads.insert(3, {"type": "keepalive"})
    sent, _ = relayed(RESPONSES, [[{**each, "sequence_number": n} for n, each in enumerate(payloads)]])

    assert events(sent)[2].data["type"] == "keepalive"
    assert [event.data["sequence_number"] for event in events(sent)] == list(range(len(payloads)))


def test_a_server_that_numbers_nothing_and_ends_with_an_empty_output():
    def sparse(payloads):
        kept = [
            {k: v for k, v in each.items() if k not in ("output_index", "sequence_number")}
            for each in payloads
        ]
        return [*kept[:-1], {**kept[-1], "response": {"id": "resp_1"}}]

    answer = output_message("m", "Found.")
    sent, replies = relayed(RESPONSES, [sparse(upstream(1, RECALL)), sparse(upstream(2, answer))])

    assert [(reply.messages, reply.awaits_results) for reply in replies] == [
        ([RECALL], True),
        ([answer], False),
    ]
    assert b"fc_r" not in sent
    assert events(sent)[-1].data["response"]["output"] == [answer]


@pytest.mark.parametrize(("status", "whole"), [("incomplete", True), ("failed", False)])
def test_a_response_that_did_not_complete_runs_no_tools(status, whole):
    relay, stream = new_relay(), framed(upstream(1, LS, status=status))
    sent = b"".join(map(relay.feed, events(stream)))
    reply, arrived = relay.end_pass()

    assert (arrived, reply.awaits_results) == (whole, False)
    assert sent + relay.finish(None) == stream


def test_only_output_shows_that_a_request_was_accepted():
    opens = [new_relay().opens(event) for event in events(framed(upstream(1, LS, status="failed")))]
    assert opens == [False, False, True, True, True, False]


def test_a_late_error_raises_in_the_sdk_and_fails_the_response():
    relay = new_relay()
    sent = b"".join(map(relay.feed, events(framed(upstream(1, LS)[:3]))))
    sent += relay.fail(RESPONSES.error(503, "Upstream is down."))

    with pytest.raises(openai.APIError, match="Upstream is down"):
        final(sent)
    last = events(sent)[-1].data
    assert (last["type"], last["sequence_number"], last["response"]["id"]) == ("response.failed", 4, "resp_1")


def test_an_unstreamed_reply_has_the_id_under_which_the_whole_turn_is_stored():
    tools = [{"type": "function", "name": name} for name in ("ls", "refold_recall")]
    bodies = [upstream(1, reasoning("rs"), RECALL)[-1]["response"], upstream(2, LS)[-1]["response"]]
    replies = [RESPONSES.reply(json.dumps({**body, "tools": tools}).encode()) for body in bodies]

    shown = RESPONSES.shown(replies, HIDDEN)

    assert (shown.body["id"], shown.body["output"], shown.body["tools"]) == ("resp_2", [LS], tools[:1])


def test_only_an_answer_that_the_model_ended_is_finished():
    def is_finished(status, item):
        return RESPONSES.reply(json.dumps({"status": status, "output": [item]}).encode()).finished

    answer = output_message("m", "Done.")
    assert is_finished("completed", answer)
    assert not is_finished("incomplete", answer)
    assert not is_finished("completed", {**answer, "content": [{"type": "refusal", "refusal": "No."}]})
    assert not is_finished("completed", LS)
