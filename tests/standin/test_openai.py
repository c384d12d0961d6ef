import openai
import pytest
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from refold.replay.standin import Reply, StandIn, count_tokens, tool_call
from tests.standin.support import GPT, Clock, gpt, post, words

ASK = {"role": "user", "content": "go"}
TURN = ["Let me look at both.", tool_call("read", {"path": "a.py"}), tool_call("read", {"path": "b.py"})]
CALL = {"type": "function_call", "call_id": "a", "name": "read", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "done"}
CHAT_CALL = {
    "role": "assistant",
    "tool_calls": [{"id": "a", "function": {"name": "read", "arguments": "{}"}}],
}
CHAT_RESULT = {"role": "tool", "tool_call_id": "a", "content": "done"}


def respond(standin, items, **fields):
    return post(standin, "/v1/responses", {"model": GPT, "input": items, **fields}).json()


def outputs_for(items):
    return [{**OUTPUT, "call_id": item["call_id"]} for item in items if "call_id" in item]


def test_a_chat_stream_adds_up_to_the_reply_and_can_be_continued():
    standin = StandIn([TURN])
    options = {"include_usage": True}
    with gpt(standin).chat.completions.stream(model=GPT, messages=[ASK], stream_options=options) as stream:
        completion = stream.get_final_completion()
    (choice,) = completion.choices
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", TURN[0])
    assert [call.function.arguments for call in choice.message.tool_calls] == [
        '{"path":"a.py"}',
        '{"path":"b.py"}',
    ]
    assert completion.usage == ChatCompletion.model_validate(standin.calls[0].reply).usage

    results = [{**CHAT_RESULT, "tool_call_id": call.id} for call in choice.message.tool_calls]
    chunks = list(
        gpt(standin).chat.completions.create(model=GPT, messages=[ASK, choice.message, *results], stream=True)
    )
    assert chunks[-1].choices[0].finish_reason == "stop"
    assert all(chunk.usage is None for chunk in chunks)


def test_a_responses_stream_adds_up_to_the_reply_and_can_be_continued():
    standin = StandIn([TURN])
    with gpt(standin).responses.stream(model=GPT, input=[ASK]) as stream:
        events = list(stream)
        response = stream.get_final_response()
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert "".join(event.delta for event in events if event.type == "response.output_text.delta") == TURN[0]
    assert [item.type for item in response.output] == [
        "reasoning",
        "message",
        "function_call",
        "function_call",
    ]
    assert response.usage == Response.model_validate(standin.calls[0].reply).usage

    results = outputs_for(standin.calls[0].reply["output"])
    assert (
        gpt(standin).responses.create(model=GPT, input=[ASK, *response.output, *results]).output_text == "OK"
    )


@pytest.mark.parametrize(
    ("messages", "fragment"),
    [
        ([ASK, CHAT_CALL], "must be followed by tool messages"),
        ([ASK, CHAT_CALL, ASK, CHAT_RESULT], "must be followed by tool messages"),
        ([ASK, CHAT_RESULT], "must be a response to a preceding message"),
        ([ASK, CHAT_CALL, CHAT_RESULT, CHAT_RESULT], "must be a response to a preceding message"),
        ([{"role": "robot"}], "Invalid value"),
        ([{"role": "assistant", "tool_calls": [7]}], "not valid"),
    ],
)
def test_invalid_chats_are_refused(messages, fragment):
    with pytest.raises(openai.BadRequestError, match=fragment):
        gpt(StandIn()).chat.completions.create(model=GPT, messages=messages)


def test_calls_and_outputs_pair_up():
    standin = StandIn()
    assert (
        "No tool output found for function call a" in respond(standin, [ASK, CALL, ASK])["error"]["message"]
    )
    assert "No tool call found for" in respond(standin, [ASK, OUTPUT])["error"]["message"]
    assert respond(standin, [ASK, {**CALL, "async": True}, ASK])["error"] is None
    assert respond(standin, [ASK, CALL, OUTPUT, {"type": "hologram"}])["error"] is None


def test_reasoning_stays_or_goes_with_what_it_led_to():
    reasoning, message = respond(StandIn(), [ASK])["output"]
    standin = StandIn()
    assert (
        "without its required following item" in respond(standin, [ASK, reasoning, ASK])["error"]["message"]
    )
    assert (
        "without its required 'reasoning' item" in respond(standin, [ASK, message, ASK])["error"]["message"]
    )
    assert respond(standin, [ASK, {**message, "id": None}, ASK])["error"] is None


def test_a_custom_tool_in_additional_tools_is_called_in_its_own_form():
    tools = [{"type": "namespace", "name": "functions", "tools": [{"type": "custom", "name": "exec"}]}]
    declared = {"type": "additional_tools", "role": "developer", "tools": tools}
    standin = StandIn([[tool_call("exec", {"input": "ls()"})]], thinking=False)
    (item,) = respond(standin, [declared, ASK])["output"]
    assert (item["type"], item["namespace"], item["input"]) == ("custom_tool_call", "functions", "ls()")


def test_native_content_passes_as_it_is():
    standin = StandIn([Reply([CALL], native=True, output_tokens=77), Reply(CHAT_CALL, native=True)])
    response = respond(standin, [ASK])
    assert (response["output"], response["usage"]["output_tokens"]) == ([CALL], 77)
    (choice,) = post(standin, "/v1/chat/completions", {"model": GPT, "messages": [ASK]}).json()["choices"]
    assert (choice["message"], choice["finish_reason"]) == (CHAT_CALL, "tool_calls")


def test_a_cut_off_reply_says_so_in_each_dialect():
    client = gpt(StandIn(lambda call: Reply("half", stop_reason="max_tokens")))
    assert client.chat.completions.create(model=GPT, messages=[ASK]).choices[0].finish_reason == "length"
    *_, last = client.responses.create(model=GPT, input="go", stream=True)
    assert (last.type, last.response.incomplete_details.reason) == (
        "response.incomplete",
        "max_output_tokens",
    )


def test_the_shared_prefix_is_cached_and_included_in_the_total():
    standin = StandIn(clock=Clock())

    def billed(question, model=GPT, **fields):
        usage = respond(standin, question, instructions=words(2000), model=model, **fields)["usage"]
        details = usage["input_tokens_details"]
        return usage["input_tokens"], details["cached_tokens"], details["cache_write_tokens"]

    assert billed("one", prompt_cache_options={"mode": "explicit"}) == (2001, 0, 0)
    assert billed("one") == (2001, 0, 2001)
    assert billed("two") == (2001, 2000, 1)
    assert billed([{"role": "user", "content": [{"type": "input_text", "text": "two"}]}]) == (2001, 2001, 0)
    assert billed("two", model="gpt-5.4-mini") == (2001, 0, 0)
    standin.clock.now = 1801
    assert billed("two") == (2001, 0, 2001)


def test_overflow_is_worded_as_each_api_words_it():
    client = gpt(StandIn(window=100))
    long = [{"role": "user", "content": words(100)}, ASK]
    with pytest.raises(openai.BadRequestError, match=r"limit of 100 tokens.*resulted in 101 tokens") as chat:
        client.chat.completions.create(model=GPT, messages=long)
    with pytest.raises(openai.BadRequestError, match="exceeds the context window") as responses:
        client.responses.create(model=GPT, input=long)
    assert chat.value.code == responses.value.code == "context_length_exceeded"
    assert client.responses.create(model=GPT, input=long, truncation="auto").usage.input_tokens == 1
    assert client.responses.input_tokens.count(model=GPT, input=long).input_tokens == 101


def test_a_stored_response_carries_the_history_but_not_the_instructions():
    standin = StandIn([TURN])
    first = respond(standin, [ASK], instructions=words(500))
    results = outputs_for(first["output"])
    second = respond(standin, results, previous_response_id=first["id"], store=False)
    assert second["usage"]["input_tokens"] == count_tokens([ASK, *first["output"], *results])
    assert (
        respond(standin, [ASK], previous_response_id=second["id"])["error"]["code"]
        == "previous_response_not_found"
    )


@pytest.mark.filterwarnings("ignore:Pydantic serializer")  # the SDK types a kept user message as output
def test_explicit_compaction_keeps_the_user_messages_and_reads_the_cache():
    standin = StandIn(summary_tokens=100)
    history = [ASK, CALL, {**OUTPUT, "output": words(5000)}]
    respond(standin, history)
    compacted = gpt(standin).responses.compact(model=GPT, input=history)
    assert [item.type for item in compacted.output] == ["message", "compaction"]
    assert compacted.usage.input_tokens_details.cached_tokens == count_tokens(history)
    assert gpt(standin).responses.create(model=GPT, input=[*compacted.output, ASK]).usage.input_tokens == 102
    triggered = respond(standin, [*history, {"type": "compaction_trigger"}])
    assert [item["type"] for item in triggered["output"]] == ["compaction"]


@pytest.mark.parametrize("answer", ["done", TURN])
def test_threshold_compaction_replaces_what_came_before(answer):
    standin = StandIn([answer], summary_tokens=100)
    settings = {"context_management": [{"type": "compaction", "compact_threshold": 1000}]}
    history = [{"role": "user", "content": words(1001)}]
    with gpt(standin).responses.stream(model=GPT, input=history, **settings) as stream:
        assert "compaction" in [item.type for item in stream.get_final_response().output]
    output = standin.calls[0].reply["output"]
    later = respond(standin, [*history, *output, *outputs_for(output), ASK], **settings)
    assert 100 < later["usage"]["input_tokens"] < 200
    assert "compaction" not in [item["type"] for item in later["output"]]
