"""Rules that refold keeps to at the first try: no request of these tests is refused."""

import base64
import json
import struct

import httpx2
import openai
import pytest

from refold import Policy, Refold
from refold.replay.standin import StandIn, tool_call
from refold.wire.dialect import Refusal
from refold.wire.dialects import DIALECTS
from refold.wire.images import is_large
from refold.wire.message import Attachment
from refold.wire.openai.chat_reply import whole_thinking
from refold.wire.profiles import profile_of
from tests.exchange.support import OWN, SMALL, TOOLS, file_text, recall
from tests.servers.support import PINNED, Loop, has_own_tools, longer_than, refusal

MODELS = {
    "gemini": "gemini-3.1-pro-preview",
    "deepseek": "deepseek-v4-pro",
    "mistral": "devstral-latest",
    "cerebras": "cerebras/gpt-oss-120b",
    "groq": "openai/gpt-oss-120b",
    "gateway": "anthropic/claude-sonnet-5-6",
}
STRICT = [{"type": "function", "function": {"name": "read", "parameters": {}, "strict": True}}]


def picture(data):
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(data).decode()}
    return {"type": "image", "source": source}


def png(width, height):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("like", MODELS)
def test_a_compatible_server(store, like, stream):
    loop = Loop(store, model=MODELS[like], like=like, pinned=True, stream=stream)
    loop.settings["tools"] = STRICT
    loop.work(3)
    loop.refold.remember("Sizes are in metres.", pin=True)
    loop.answers = [[recall(query="plain line")]]
    loop.work(15)
    assert not loop.standin.refused
    assert loop.folds
    assert has_own_tools(loop.gate.sent[-1])
    assert PINNED in json.dumps(loop.gate.sent[-1])
    assert "finalfinal" not in json.dumps(loop.gate.sent[4]["messages"][-2]), "the hidden turn"


@pytest.mark.parametrize("like", ["gemini", "deepseek", "mistral", "cerebras", "gateway"])
def test_the_same_server_under_an_alias_is_learnt(store, like):
    loop = Loop(store, model="house-model", like=like, pinned=True)
    loop.settings["tools"] = STRICT
    loop.work(30)
    assert 1 <= len(loop.standin.refused) <= 3
    assert loop.folds >= 2


def test_a_server_is_also_known_by_its_host():
    assert profile_of("api.cerebras.ai", "gpt-oss-120b", manual_thinking=False).strict_must_agree
    assert not profile_of("claude.example", "gpt-5", manual_thinking=False).binds_thinking


def test_deepseek_keeps_its_field_when_thinking_is_forgotten(store):
    loop = Loop(store, model=MODELS["deepseek"], like="deepseek", pinned=True)
    loop.work(3)
    loop.forget("Tidy")
    loop.work()
    assert not loop.standin.refused
    assert "Scripted." not in json.dumps(loop.gate.sent[-1])


def test_claude_behind_a_gateway_is_cached(store):
    loop = Loop(store, model=MODELS["gateway"], like="gateway", policy=Policy())
    loop.work(6)
    usage = loop.standin.calls[-1].usage
    assert usage["prompt_tokens_details"]["cached_tokens"] == loop.standin.calls[-2].prompt_tokens


@pytest.mark.parametrize("last", ["", "One two."])
def test_thinking_that_a_gateway_streams_in_pieces_is_joined(last):
    pieces = [{"type": "thinking", "thinking": text, "signature": ""} for text in ("One ", "two.")]
    signed = {"type": "thinking", "thinking": last, "signature": "s"}
    assert whole_thinking([*pieces, signed]) == [{**signed, "thinking": "One two."}]


class TestAnthropic:
    def test_a_message_that_will_be_cleared_gets_no_marker(self, new_agent):
        agent = new_agent()
        for _ in range(16):
            agent.work()
            agent.history.append({"role": "system", "clear_at": "next_user_message", "content": "Be brief."})
        assert agent.folds
        assert not agent.standin.refused
        assert "cache_control" in json.dumps(agent.sent["messages"][-2])

    def test_manual_thinking_stays_on(self, new_agent):
        agent = new_agent(model="claude-haiku-4-5", scope="a")
        agent.settings["thinking"] = {"type": "enabled", "budget_tokens": 1_024}
        agent.refold.remember(PINNED, pin=True)
        agent.work_through_folds(2)
        agent.work()
        assert all(call.reply["content"][0]["type"] == "thinking" for call in agent.standin.calls)

    @pytest.mark.parametrize("asked", [None, {"skills": []}])
    @pytest.mark.parametrize("stream", [False, True])
    def test_a_further_pass_runs_in_the_same_container(self, new_agent, stream, asked):
        agent = new_agent(stream=stream)
        tools = [*TOOLS, {"type": "code_execution_20260120", "name": "code_execution"}]
        agent.ask([recall(query="x")], "Done.", tools=tools, container=asked)
        first, second = agent.standin.calls
        started = first.reply["container"]["id"]
        assert second.body["container"] == ({**asked, "id": started} if asked else started)

    @pytest.mark.parametrize(("height", "folds"), [(2_400, True), (2_000, False)])
    def test_past_twenty_images_none_is_large(self, new_agent, height, folds):
        agent = new_agent(Policy())
        for number in range(6):
            agent.use(
                "read",
                {"query": number},
                [picture(png(20, height))] * 6,
                extra_headers={"x-refold-fold": "hold"},
            )
        assert not agent.standin.refused
        assert bool(agent.folds) is folds


@pytest.mark.parametrize(
    "header",
    [
        lambda side: png(10, side),
        lambda side: b"GIF89a" + struct.pack("<HH", side, 10),
        lambda side: b"\xff\xd8\xff\xe0\0\4ab\xff\xc0\0\x11\x08" + struct.pack(">HH", side, 10),
        lambda side: b"RIFF....WEBPVP8X........" + (side - 1).to_bytes(3, "little") + bytes(3),
        lambda side: b"RIFF....WEBPVP8L..../" + (side - 1 << 14).to_bytes(4, "little"),
        lambda side: b"RIFF....WEBPVP8 .........." + struct.pack("<HH", side, 10),
    ],
)
def test_the_size_of_an_image_is_read_from_its_header(header):
    for side, large in ((2_000, False), (2_001, True)):
        url = f"data:image/x;base64,{base64.b64encode(header(side)).decode()}"
        for block in (picture(header(side)), {"image_url": {"url": url}}, {"image_url": url}):
            assert is_large(Attachment("image", block)) is large
    assert not is_large(Attachment("image", picture(header(3_000)[:9])))


class TestResponses:
    def run(self, store, standin, calls, *, policy=SMALL, between=lambda number: [], stream=False):
        reports, history = [], [{"role": "user", "content": "Tidy up."}]
        request = {"model": "gpt-6.1-sol", "tools": [{"type": "function", "name": "read"}], "store": False}
        with Refold(store, policy=policy) as refold:
            refold.engine.listeners.append(reports.append)
            client = refold.wrap(openai.OpenAI(api_key="dummy", http_client=httpx2.Client(transport=standin)))
            for number in range(calls):
                reply = client.responses.create(input=history, stream=stream, **request)
                output = (list(reply)[-1].response if stream else reply).output
                history += [item.model_dump(exclude_none=True) for item in output]
                history.append(
                    {
                        "type": "function_call_output",
                        "call_id": output[-1].call_id,
                        "output": file_text(number),
                    }
                )
                history += between(number)
        assert not standin.refused
        assert any(report.decision.fold for report in reports)
        return reports, history

    @pytest.mark.parametrize("way", ["verbatim", "provider"])
    def test_updates_of_the_configuration_never_meet(self, store, way):
        def between(number):
            update = {
                "type": "configuration_update",
                "reasoning": {"effort": ["low", "max", "high"][number % 3]},
            }
            return [update, {"role": "user", "content": "Go on."}] * (number < 3)

        standin = StandIn(lambda call: [tool_call("read", {"n": call.number})], summary_tokens=100)
        self.run(store, standin, 16, policy=Policy(ceiling=16_000, checkpoint=way), between=between)
        updates = [item for item in standin.calls[-1].body["input"] if "reasoning" in item]
        assert updates[-1]["reasoning"] == {"effort": "high"}

    def test_codex_with_a_chatgpt_login(self, store):
        def script(call):
            return [recall(query="x") if call.number == 3 else tool_call("read", {"n": call.number})]

        reports, history = self.run(store, StandIn(script, like="chatgpt"), 16, stream=True)
        assert all(report.costs for report in reports)
        assert len({report.session for report in reports}) == 1
        assert not OWN.search(json.dumps(history))


def test_a_stream_without_a_type_is_relayed_as_it_arrives(store):
    read, standin = [], StandIn(["A reply of some length, in several pieces."], like="chatgpt")

    def server(request):
        stream = standin.handle_request(request).read()
        return httpx2.Response(
            200, content=(read.append(at) or stream[at : at + 2] for at in range(0, len(stream), 2))
        )

    body = {"model": "gpt-5", "stream": True, "input": "Hello."}
    http = httpx2.Client(transport=Refold(store).transport(httpx2.MockTransport(server)))
    with http.stream("POST", "http://chatgpt.invalid/backend-api/codex/responses", json=body) as response:
        progress = [len(read) for _ in response.iter_raw()]
    assert progress[0] < progress[-1] / 2


@pytest.mark.parametrize("dialect", ["anthropic", "chat"])
@pytest.mark.parametrize(
    ("message", "tokens", "limit"),
    [
        ("The input token count (2000) exceeds the maximum number of tokens allowed (1000).", 2000, 1000),
        ("This model's maximum prompt length is 1000 but the request contains 2000 tokens", 2000, 1000),
        ("Input length 2000 exceeds the maximum allowed input length of 1000 tokens.", 2000, 1000),
        ("prompt token count of 2000 exceeds the limit of 1000", 2000, 1000),
        ("Prompt contains 2000 tokens, too large for model with 1000 maximum context length", 2000, 1000),
        ("Your request exceeded model token limit: 1000 (requested: 2000)", None, 1000),
        ("Range of input length should be [1, 1000]", None, 1000),
        ("input length and `max_tokens` exceed context limit: 2000 + 500 > 1000", None, None),
        ("Please reduce the length of the messages or completion", None, None),
        ("invalid params, context window exceeds limit", None, None),
        ("prompt too long; exceeded max context length by 100 tokens", None, None),
        ("Input is too long for requested model.", None, None),
    ],
)
def test_an_overflow_in_other_words(dialect, message, tokens, limit):
    error = {"error": {"message": message}}
    for body in (error, [error]):
        assert DIALECTS[dialect].refusal(400, json.dumps(body).encode()) == Refusal("too_long", tokens, limit)


def test_a_stated_limit_is_kept_by_the_next_session(store):
    too_long = "prompt token count of 9100 exceeds the limit of 9000"
    loop = Loop(store, lambda body: longer_than(10_000)(body) and refusal(too_long), policy=Policy())
    for _ in range(2):
        loop.work(12, extra_headers={"x-refold-fold": "hold"})
        loop.restart()
        loop.begin()
    assert len(loop.gate.refused) == 1
