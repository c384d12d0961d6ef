"""The real SDK, wrapped by refold, against the stand-in provider."""

import json
import re
from itertools import pairwise, product

import httpx2
import openai
import pytest

from refold import Policy, Refold
from refold.replay.standin import StandIn, tool_call
from tests.openai.agents import MODEL, RULE, ChatAgent, CodexLikeAgent, ForgetfulAgent, ResponsesAgent
from tests.openai.support import PICTURE, framed, function_call, user

CEILING = 12_000


def reading(number):
    return tool_call("read", {"path": f"src/file{number}.py"})


def recalling(**arguments):
    return tool_call("refold_recall", arguments)


BOTH_APIS = pytest.mark.parametrize("kind", [ChatAgent, ResponsesAgent])
BOTH_WAYS = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


@pytest.fixture
def connect(tmp_path):
    """Each client gets a new Refold on the same store, as after a restart."""

    def connect(provider, *, asynchronous=False, ceiling=CEILING, scope=None):
        sdk, http = (
            (openai.AsyncOpenAI, httpx2.AsyncClient) if asynchronous else (openai.OpenAI, httpx2.Client)
        )
        client = sdk(
            api_key="dummy",
            base_url="http://127.0.0.1/v1",
            http_client=http(transport=provider),
            max_retries=0,
        )
        return Refold(store=tmp_path / "refold.db", scope=scope, policy=Policy(ceiling=ceiling)).wrap(client)

    return connect


def rewrites(provider, field):
    """How many requests did not simply extend the one before."""
    sent = [call.body[field] for call in provider.calls]
    return sum(after[: len(before)] != before for before, after in pairwise(sent))


@BOTH_APIS
@BOTH_WAYS
def test_a_long_run_folds_recalls_and_survives_a_restart(connect, kind, stream):
    provider = StandIn([*map(reading, range(1, 17)), recalling(query="v2x57"), "It is in file 2.", "Bye."])
    agent = kind(connect(provider), stream)
    for _ in range(16):
        agent.step()
    folds = rewrites(provider, agent.field)

    assert agent.step() == "It is in file 2."
    agent.client = connect(provider)
    agent.history.append(user("Thanks."))
    assert agent.step() == "Bye."

    assert not provider.refused
    assert 0 < folds <= rewrites(provider, agent.field) <= 5
    assert max(call.prompt_tokens for call in provider.calls) < CEILING
    assert b"line 57 of file 2 " not in provider.calls[-4].content
    assert b"line 57 of file 2 " in provider.calls[-2].content
    assert RULE.encode() in provider.calls[-1].content
    assert b"You edit code." in provider.calls[-1].content
    assert "refold_" not in json.dumps(agent.history)


@BOTH_WAYS
@pytest.mark.parametrize(
    ("kind", "asynchronous"),
    [*product([ChatAgent, ResponsesAgent], [False, True]), (ForgetfulAgent, False), (CodexLikeAgent, False)],
)
def test_hidden_and_mixed_turns_stay_in_the_window_but_out_of_sight(connect, kind, stream, asynchronous):
    hidden = recalling(query="billing")
    provider = StandIn(
        [hidden, ["Looking.", hidden], reading(1), [hidden, reading(2), hidden], "Done.", "Bye."]
    )
    agent = kind(connect(provider, asynchronous=asynchronous), stream)

    assert agent.step() == "Looking."
    agent.step()
    agent.client = connect(provider, asynchronous=asynchronous)
    assert agent.step() == "Done."
    agent.history.append(user("Thanks."))
    agent.step()

    assert not provider.refused
    assert rewrites(provider, agent.field) == 0
    assert agent.files_read == 2
    assert "refold_" not in json.dumps(agent.history)


@BOTH_APIS
def test_a_folded_image_can_be_recalled_in_a_mixed_turn(connect, kind):
    def script(call):
        if call.number < 12:
            return reading(call.number)
        if call.number == 12:
            return recalling(query="zebra mockup")
        if call.number == 13:
            found = json.dumps(call.body[kind.field][-1])
            return [recalling(ref=re.search(r"\b[0-9a-f]{12}\b", found)[0]), reading(13)]
        return "Seen."

    provider = StandIn(script)
    agent = kind(connect(provider), stream=False)
    agent.history.append(kind.picture)
    while agent.step() != "Seen.":
        pass

    assert not provider.refused
    assert PICTURE in json.dumps(provider.calls[-1].body[kind.field][-2:])


@BOTH_APIS
@BOTH_WAYS
def test_an_overflow_is_cured_out_of_the_clients_sight(connect, kind, stream):
    provider = StandIn([*map(reading, range(12)), "Done."], window=9_000)
    agent = kind(connect(provider, ceiling=100_000), stream)

    assert [agent.step() for _ in range(13)][-1] == "Done."
    assert 0 < len(provider.refused) <= 2
    assert all(call.prompt_tokens > 9_000 for call in provider.refused)


def test_an_overflow_that_arrives_as_an_event_is_cured_too(connect):
    response = {"id": "resp_refused", "output": []}
    error = {"code": "context_length_exceeded", "message": "Too long."}
    payloads = [
        {"type": "response.created", "response": response, "sequence_number": 0},
        {"type": "response.failed", "response": {**response, "error": error}, "sequence_number": 1},
    ]
    refusal = httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=framed(payloads))
    provider = StandIn([*map(reading, range(8)), refusal, "Done."])
    agent = ResponsesAgent(connect(provider, ceiling=100_000), stream=True)

    assert [agent.step() for _ in range(9)][-1] == "Done."
    assert provider.calls[-1].prompt_tokens < provider.calls[-2].prompt_tokens


@BOTH_WAYS
def test_history_on_the_server_is_passed_on_unchanged(connect, stream):
    provider = StandIn([reading(1), "Done."])
    agent = ResponsesAgent(connect(provider), stream)
    first = agent.call(**agent.request())
    answer = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "x"}
    request = {**agent.request(), "input": [answer], "previous_response_id": first.id}

    assert agent.call(**request).output_text == "Done."
    assert request.items() <= provider.calls[-1].body.items()


@BOTH_WAYS
def test_a_client_can_go_on_from_the_id_of_a_reply_with_a_hidden_turn(connect, stream):
    provider = StandIn([recalling(query="billing"), "Noted.", "Bye."])
    agent = ResponsesAgent(connect(provider), stream)
    first = agent.call(**agent.request())

    assert agent.call(model=MODEL, input="Thanks.", previous_response_id=first.id).output_text == "Bye."


@BOTH_WAYS
def test_a_stored_reply_that_also_called_refold_gets_both_results(connect, stream):
    provider = StandIn([[recalling(query="billing"), reading(1)], "Done."])
    first = ResponsesAgent(connect(provider), stream)
    reply = first.call(**first.request())
    answer = {"type": "function_call_output", "call_id": reply.output[-1].call_id, "output": "x"}

    restarted = ResponsesAgent(connect(provider), stream)
    assert restarted.call(model=MODEL, input=[answer], previous_response_id=reply.id).output_text == "Done."
    assert len(provider.calls[-1].body["input"]) == 2


def test_counting_tokens_counts_the_folded_window(connect):
    provider = StandIn(map(reading, range(14)))
    agent = ResponsesAgent(connect(provider), stream=False)
    for _ in range(14):
        agent.step()

    assert 0 < agent.client.responses.input_tokens.count(**agent.request()).input_tokens < CEILING


def test_loaded_tools_instructions_and_a_running_call_outlast_a_fold(connect):
    rare = {"type": "function", "name": "rare", "parameters": {}}
    started = {**function_call("slow", "build"), "async": True, "namespace": "ci"}
    later = {"role": "developer", "content": "Answer in French."}
    provider = StandIn([*map(reading, range(12)), "Built."])
    agent = ResponsesAgent(connect(provider), stream=False)
    agent.history += [
        {"type": "tool_search_call", "call_id": "search", "execution": "client", "arguments": {}},
        {"type": "tool_search_output", "call_id": "search", "execution": "client", "tools": [rare]},
        later,
        started,
    ]
    for _ in range(12):
        agent.step()
    agent.history.append({"type": "function_call_output", "call_id": "slow", "output": "ok"})

    assert agent.step() == "Built."
    sent = provider.calls[-1].body["input"]
    assert not any(item.get("call_id") == "search" for item in sent)
    assert {"type": "additional_tools", "role": "developer", "tools": [rare]} in sent
    assert later in sent
    assert not provider.refused
