"""The real cloud clients, with dummy credentials, against a mock that checks them."""

import asyncio
import json
import os

import anthropic
import httpx2
import openai
import pytest

from refold import Refold
from refold.replay.standin import StandIn, tool_call
from tests.hosts import errand
from tests.hosts.clouds import ACCESS_KEY, SECRET_KEY, TOKEN, Cloud
from tests.hosts.examples import run_example

pytest.importorskip("boto3", reason="Anthropic's AWS clients sign with boto3")

URL = "http://127.0.0.1:9"  # never dialled: every client gets a mock transport
AWS = {"aws_access_key": ACCESS_KEY, "aws_secret_key": SECRET_KEY, "aws_region": "us-east-1"}
CLOUDS = {
    "AnthropicBedrock": (AWS, "us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
    "AnthropicBedrockMantle": (AWS, "anthropic.claude-sonnet-5-6"),
    "AnthropicAWS": ({**AWS, "workspace_id": "dummy"}, "claude-sonnet-5-6"),
    "AnthropicVertex": (
        {"access_token": TOKEN, "region": "us-east5", "project_id": "dummy"},
        "claude-sonnet-4-5@20250929",
    ),
    "AnthropicFoundry": ({"api_key": TOKEN}, "claude-sonnet-5-6"),
}
TOOLS = [{"name": "read", "input_schema": {"type": "object"}}]
HELLO = {
    "model": CLOUDS["AnthropicBedrock"][1],
    "max_tokens": 99,
    "messages": [{"role": "user", "content": "Hi"}],
}


@pytest.fixture(autouse=True)
def no_real_credentials(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "AZURE_", "CLOUD_ML_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def rf(tmp_path):
    with Refold(tmp_path / "store.db", policy=errand.POLICY) as refold:
        yield refold


def connect(name, transport, **options):
    http = httpx2.AsyncClient if name.startswith("Async") else httpx2.Client
    options = {"max_retries": 0, **CLOUDS[name.removeprefix("Async")][0], **options}
    return getattr(anthropic, name)(base_url=URL, http_client=http(transport=transport), **options)


async def ask(client, stream, **request):
    if not type(client).__name__.startswith("Async"):
        if not stream:
            return client.messages.create(**request)
        with client.messages.stream(**request) as events:
            return events.get_final_message()
    if not stream:
        return await client.messages.create(**request)
    async with client.messages.stream(**request) as events:
        return await events.get_final_message()


async def run_errand(client, model, stream=False):
    messages = [{"role": "user", "content": errand.RULE}]
    while True:
        reply = await ask(client, stream, model=model, max_tokens=999, tools=TOOLS, messages=messages)
        messages.append({"role": "assistant", "content": reply.content})
        if (call := reply.content[-1]).type != "tool_use":
            return messages
        result = {"type": "tool_result", "tool_use_id": call.id, "content": errand.read(**call.input)}
        messages.append({"role": "user", "content": [result]})


@pytest.mark.parametrize(
    ("name", "prefix", "stream"),
    [
        *((name, prefix, bool(prefix)) for name in CLOUDS for prefix in ("", "Async")),
        *(
            (name, prefix, not prefix)
            for name in ("AnthropicBedrock", "AnthropicVertex")
            for prefix in ("", "Async")
        ),
    ],
)
def test_a_cloud_client_folds_and_recalls(rf, name, prefix, stream):
    standin, reports = StandIn(errand.script()), []
    rf.engine.listeners.append(reports.append)
    original = connect(prefix + name, Cloud(standin), default_headers={"x-refold-scope": "acme"})
    client = rf.wrap(original)

    messages = asyncio.run(run_errand(client, CLOUDS[name][1], stream))

    assert type(client) is type(original)
    assert messages[-1]["content"][-1].text == errand.ANSWER
    errand.check_folded_and_recalled(standin)
    assert {report.scope for report in reports} == {"acme"}
    assert all(cost.total for report in reports for cost in report.costs)


def test_azure_openai_folds_and_recalls(rf):
    standin = StandIn(errand.script())
    http = httpx2.Client(transport=Cloud(standin))
    client = rf.wrap(openai.AzureOpenAI(azure_endpoint=URL, api_key=TOKEN, api_version="1", http_client=http))
    messages, tools = (
        [{"role": "user", "content": errand.RULE}],
        [{"type": "function", "function": {"name": "read"}}],
    )

    while (
        reply := client.chat.completions.create(model="gpt-5", messages=messages, tools=tools)
        .choices[0]
        .message
    ).tool_calls:
        call = reply.tool_calls[0]
        content = errand.read(**json.loads(call.function.arguments))
        messages += [reply, {"role": "tool", "tool_call_id": call.id, "content": content}]

    assert reply.content == errand.ANSWER
    assert standin.calls[0].path == "/openai/deployments/gpt-5/chat/completions"
    errand.check_folded_and_recalled(standin)


def test_the_mock_refuses_a_body_that_changed_after_signing():
    cloud = Cloud(StandIn())

    def tamper(request):
        changed = httpx2.Request("POST", request.url, headers=request.headers, content=request.content + b" ")
        return cloud.handle_request(changed)

    with pytest.raises(anthropic.PermissionDeniedError):
        connect("AnthropicBedrock", httpx2.MockTransport(tamper)).messages.create(**HELLO)


@pytest.mark.parametrize("name", ["AnthropicBedrock", "AnthropicBedrockMantle", "AnthropicVertex"])
def test_a_bare_transport_under_a_cloud_client_says_once_that_it_cannot_help(rf, name, caplog):
    standin = StandIn()
    client = connect(name, rf.transport(Cloud(standin)), default_headers={"x-refold-scope": "acme"})

    replies = [client.messages.create(**HELLO, tools=TOOLS) for _ in range(2)]

    assert [reply.content[-1].text for reply in replies] == ["OK", "OK"]
    assert standin.calls[0].body["tools"] == TOOLS
    assert caplog.text.count("not archived, folded or billed") == 1


def test_the_users_middleware_sees_neither_folds_nor_hidden_turns(rf):
    standin, seen = StandIn(errand.script()), []

    def watch(request, call_next):
        response = call_next(request)
        seen.append((len(request.json["messages"]), response.parse().content[-1]))
        return response

    client = rf.wrap(rf.wrap(connect("AnthropicBedrock", Cloud(standin), middleware=[watch])))
    asyncio.run(run_errand(client.with_options(timeout=5), HELLO["model"]))

    assert [length for length, _ in seen] == list(range(1, 2 * errand.FILES + 2, 2))
    assert {getattr(block, "name", "read") for _, block in seen} == {"read"}
    assert len(client.middleware) == 2
    errand.check_folded_and_recalled(standin)


@pytest.mark.parametrize("stream", [False, True])
def test_errors_keep_their_type_and_the_sdk_retries_a_hidden_pass(rf, stream):
    busy = httpx2.Response(429, headers={"retry-after-ms": "1"}, json={"message": "Slow down."})
    standin = StandIn([busy])
    with pytest.raises(anthropic.RateLimitError, match="Slow down"):
        asyncio.run(ask(rf.wrap(connect("AnthropicBedrock", Cloud(standin))), stream, **HELLO))

    standin.script = [tool_call("refold_recall", {"query": "x"}), busy, "Done."]
    client = rf.wrap(connect("AnthropicBedrock", Cloud(standin), max_retries=1))
    assert client.messages.create(**HELLO, tools=TOOLS).content[-1].text == "Done."


def test_an_outage_and_a_bad_header_reach_the_caller_as_the_sdks_errors(rf):
    def down(request):
        raise httpx2.ConnectError("refused")

    client = rf.wrap(connect("AnthropicBedrock", httpx2.MockTransport(down)))
    with pytest.raises(anthropic.APIConnectionError):
        client.messages.create(**HELLO)
    with pytest.raises(anthropic.BadRequestError, match="x-refold-fold"):
        client.messages.create(**HELLO, extra_headers={"x-refold-fold": "soon"})


def test_betas_raw_responses_and_counting_work_on_bedrock(rf):
    cloud = Cloud(StandIn())
    client = rf.wrap(connect("AnthropicBedrock", cloud))

    raw = client.beta.messages.with_raw_response.create(**HELLO, betas=["some-beta"])
    with client.messages.with_streaming_response.create(**HELLO) as lazy:
        assert lazy.parse().content[-1].text == "OK"
    bare = connect("AnthropicBedrock", cloud).messages.count_tokens
    counts = [
        count(model=HELLO["model"], messages=HELLO["messages"], tools=TOOLS).input_tokens
        for count in (bare, client.messages.count_tokens)
    ]

    assert raw.parse().content[-1].text == "OK"
    assert raw.url.path.endswith("/invoke")
    assert cloud.standin.calls[0].body["anthropic_beta"] == ["some-beta"]
    assert counts[0] < counts[1]  # refold's tools are counted


def test_the_documented_example(rf, monkeypatch):
    standin = StandIn(errand.script())
    with standin.serve() as url:
        monkeypatch.setenv("ANTHROPIC_BEDROCK_BASE_URL", url)
        monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", TOKEN)
        client = run_example("Bedrock, Vertex and other clouds", rf=rf)["client"]
        asyncio.run(run_errand(client, HELLO["model"]))
    errand.check_folded_and_recalled(standin)
