import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import pytest
from anthropic.types.beta import BetaMessage

from refold.replay.standin import StandIn, tool_call
from tests.standin.support import BINDS, URL, Clock, assistant, claude, post, result, send, user

REQUEST = {"model": BINDS, "max_tokens": 100, "messages": [user("go")]}
TURN = ["Let me look at that file.", tool_call("read", {"path": "naïve.py"})]


def test_a_stream_adds_up_to_the_reply_and_can_be_continued():
    standin = StandIn([TURN])
    with claude(standin).messages.stream(**REQUEST) as stream:
        pieces = list(stream.text_stream)
        reply = stream.get_final_message()
    assert len(pieces) > 1
    assert [block.to_dict(exclude_none=True) for block in reply.content] == standin.calls[0].reply["content"]
    assert reply.usage.to_dict(exclude_none=True) == standin.calls[0].usage
    assert BetaMessage.model_validate(standin.calls[0].reply).stop_reason == "tool_use"

    messages = [
        user("go"),
        {"role": "assistant", "content": reply.content},
        user(result(reply.content[-1].id)),
    ]
    assert claude(standin).messages.create(**{**REQUEST, "messages": messages}).content[-1].text == "OK"


def test_the_async_client_streams_too():
    async def ask():
        http = httpx2.AsyncClient(transport=StandIn(["hello"]))
        client = anthropic.AsyncAnthropic(api_key="dummy", base_url=URL, http_client=http)
        async with client.messages.stream(**REQUEST) as stream:
            return await stream.get_final_text()

    assert asyncio.run(ask()) == "hello"


def test_a_scripted_failure_is_neither_billed_nor_a_refusal():
    standin = StandIn()
    standin.script = [httpx2.Response(429, json={"error": {}})]
    with pytest.raises(anthropic.RateLimitError):
        claude(standin).messages.create(**REQUEST)
    assert ([(call.status, call.usage) for call in standin.calls], standin.refused) == ([(429, {})], [])


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/chat/completions", "/v1/responses"])
@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"model": "m", "messages": 3, "input": 3}', b'"\xff"'])
def test_a_broken_body_is_a_400(path, body):
    assert httpx2.Client(transport=StandIn()).post(URL + path, content=body).status_code == 400


def test_ids_repeat_between_runs_but_not_within_one():
    def run():
        standin = StandIn(lambda call: TURN)
        return [send(standin, [user("go")])["content"][-1]["id"] for _ in range(3)]

    assert run() == run()
    assert len(set(run())) == 3


def test_only_the_latest_body_is_kept_on_request():
    standin = StandIn(lambda call: call.body["model"], keep_bodies=False)
    for _ in range(3):
        send(standin, [user("go")])
    assert [bool(call.content) for call in standin.calls] == [False, False, True]
    with pytest.raises(ValueError, match="keep_bodies"):
        _ = standin.calls[0].body


def test_the_tool_runner_continues_a_thread():
    @anthropic.beta_tool
    def read(path: str) -> str:
        """Read a file."""
        return path

    standin = StandIn([TURN, TURN, "done"])
    assert (
        claude(standin).beta.messages.tool_runner(tools=[read], **REQUEST).until_done().content[-1].text
        == "done"
    )
    assert [call.body["thread"]["type"] for call in standin.calls] == ["create", "continue", "continue"]
    assert standin.calls[0].prompt_tokens < standin.calls[1].prompt_tokens < standin.calls[2].prompt_tokens


def test_a_thread_continues_once_and_expires():
    standin = StandIn(clock=Clock())

    def threaded(**thread):
        return send(standin, [user("go")], betas=["message-threads-2026-08-12"], thread=thread)

    first = threaded(type="create")["id"]
    second = threaded(type="continue", previous_message_id=first)["id"]
    again = threaded(type="continue", previous_message_id=first)
    assert again["error"]["details"]["error_code"] == "thread_already_continued"
    standin.clock.now = 301
    assert threaded(type="continue", previous_message_id=second)["error"]["type"] == "not_found_error"


@pytest.mark.parametrize(
    "path",
    [
        f"/model/us.anthropic.{BINDS}-v1:0/invoke",
        f"/v1/projects/p/locations/l/publishers/anthropic/models/{BINDS}@20261201:rawPredict",
    ],
)
def test_cloud_paths_name_the_model(path):
    standin = StandIn()
    assert post(standin, path, {"max_tokens": 9, "messages": [user("go")]}).status_code == 200
    assert "prefill" in post(standin, path, {"max_tokens": 9, "messages": [user("go"), assistant("{")]}).text


def test_vertex_counts_tokens_under_a_model_path():
    path = "/v1/projects/p/locations/l/publishers/anthropic/models/count-tokens:rawPredict"
    assert post(StandIn(), path, {"model": BINDS, "messages": [user("go")]}).json() == {"input_tokens": 1}


def test_the_server_answers_clients_in_parallel():
    together = threading.Barrier(4, timeout=5)
    standin = StandIn(lambda call: f"answer {together.wait()}")
    with standin.serve() as url, anthropic.Anthropic(api_key="dummy", base_url=url) as client:

        def ask(_):
            with client.messages.stream(**REQUEST) as stream:
                return stream.get_final_text()

        with ThreadPoolExecutor(4) as pool:
            assert sorted(pool.map(ask, range(4))) == [f"answer {number}" for number in range(4)]


def test_the_server_keeps_a_connection_and_answers_probes():
    with StandIn().serve() as url, httpx2.Client(base_url=url, trust_env=False) as client:
        responses = [
            client.head("/api/hello"),
            client.get("/v1/responses", headers={"upgrade": "websocket"}),
            client.get("/v1/nothing"),
            client.post("/v1/responses", content=iter([b'{"model": "m",', b'"input": "go"}'])),
        ]
        assert [response.status_code for response in responses] == [200, 426, 404, 200]
        assert len({id(response.extensions["network_stream"]) for response in responses}) == 1


def test_the_server_relays_each_chunk_at_once_and_can_break_off():
    received = threading.Event()

    def broken():
        yield b"first"
        received.wait(5)
        raise httpx2.ReadError("cut")

    with (
        StandIn([httpx2.Response(200, content=broken())]).serve() as url,
        httpx2.stream("POST", f"{url}/v1/messages", json=REQUEST, trust_env=False, timeout=2) as response,
    ):
        chunks = response.iter_raw()
        assert next(chunks) == b"first"
        received.set()
        with pytest.raises(httpx2.RemoteProtocolError):
            next(chunks)
