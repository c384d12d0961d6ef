"""Whichever SDKs are installed: those on httpx2, or under scripts/test-pinned those on httpx."""

import asyncio
import gzip
import threading

import anthropic
import httpx2
import openai
import pytest

from refold.replay.standin.server import serve
from tests.frameworks import sdks
from tests.hosts import errand
from tests.hosts.clouds import ACCESS_KEY, SECRET_KEY, TOKEN, Cloud
from tests.hosts.errand import settled

httpx = pytest.importorskip("httpx")

HELLO = {"model": "claude-sonnet-5-6", "max_tokens": 99, "messages": [{"role": "user", "content": "Hi"}]}
SCOPED = {"default_headers": {"x-refold-scope": "acme"}, "max_retries": 0}
AWS = {"aws_access_key_id": ACCESS_KEY, "aws_secret_access_key": SECRET_KEY, "aws_region": "us-east-1"}

either = pytest.mark.parametrize("prefix", ["", "Async"])
each_way = pytest.mark.parametrize(
    ("prefix", "stream"), [("", False), ("", True), ("Async", False), ("Async", True)]
)


def claude(prefix, **options):
    return getattr(anthropic, f"{prefix}Anthropic")(**SCOPED, **options)


@pytest.fixture
def cloud(standin, monkeypatch):
    pytest.importorskip("boto3", reason="the AWS clients sign with it")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_BEARER_TOKEN_BEDROCK", "AWS_PROFILE", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    front = Cloud(standin)
    with serve(front) as front.url:
        yield front


def check_managed(answer, standin, reports):
    assert answer == errand.ANSWER
    errand.check_folded_and_recalled(standin)
    assert [report.scope for report in reports] == ["acme"] * (errand.FILES + 1)


@each_way
def test_anthropic(rf, standin, reports, prefix, stream):
    check_managed(sdks.messages(rf.wrap(claude(prefix)), stream), standin, reports)


@each_way
@pytest.mark.parametrize("run", [sdks.chat, sdks.responses])
def test_openai(rf, standin, reports, run, prefix, stream):
    client = rf.wrap(getattr(openai, f"{prefix}OpenAI")(**SCOPED))
    check_managed(run(client, stream), standin, reports)


def test_wrapping_twice_bills_once_and_the_clients_own_hooks_still_run(rf, standin, reports):
    sizes = []
    hooks = {
        "request": [lambda sent: sizes.append(len(sent.content))],
        "response": [lambda answer: answer.read()],
    }
    client = openai.OpenAI(**SCOPED, http_client=httpx.Client(event_hooks=hooks))

    check_managed(sdks.chat(rf.wrap(rf.wrap(client)).with_options(timeout=9), True), standin, reports)
    assert sizes == [len(call.content) for call in standin.calls]


@each_way
def test_anthropics_bedrock_client(rf, standin, reports, cloud, prefix, stream):
    keys = {"aws_access_key": ACCESS_KEY, "aws_secret_key": SECRET_KEY, "aws_region": "us-east-1"}
    client = getattr(anthropic, f"{prefix}AnthropicBedrock")(base_url=cloud.url, **keys)
    client = rf.wrap(client).with_options(**SCOPED)
    check_managed(sdks.messages(client, stream, "anthropic.claude-sonnet-5-6"), standin, reports)


@either
def test_anthropics_vertex_client(rf, standin, reports, cloud, prefix):
    place = {"access_token": TOKEN, "region": "us-east5", "project_id": "dummy"}
    client = getattr(anthropic, f"{prefix}AnthropicVertex")(base_url=cloud.url, **place, **SCOPED)
    check_managed(sdks.messages(rf.wrap(client), bool(prefix)), standin, reports)


@each_way
def test_openais_bedrock_client_signs_each_pass(rf, standin, reports, cloud, prefix, stream):
    client = getattr(openai, f"{prefix}BedrockOpenAI")(base_url=f"{cloud.url}/openai/v1", **AWS, **SCOPED)
    check_managed(sdks.responses(rf.wrap(rf.wrap(client)), stream), standin, reports)


def test_bedrock_as_a_provider_and_with_a_token(rf, standin, reports, cloud):
    from openai.providers import bedrock

    url = f"{cloud.url}/openai/v1"
    provider = bedrock(
        base_url=url, region="us-east-1", access_key_id=ACCESS_KEY, secret_access_key=SECRET_KEY
    )
    for client in (openai.OpenAI(provider=provider), openai.BedrockOpenAI(base_url=url, api_key=TOKEN)):
        rf.wrap(client).responses.create(model="gpt-5", input="Hi")

    assert [report.status for report in reports] == [200, 200]


def test_a_copy_of_a_bedrock_client_signs_as_itself_and_so_do_other_calls(rf, cloud):
    client = rf.wrap(openai.BedrockOpenAI(base_url=f"{cloud.url}/openai/v1", **AWS, **SCOPED))
    other = client.with_options(aws_access_key_id="AKIDOTHER", aws_secret_access_key=SECRET_KEY)

    other.responses.create(model="gpt-5", input="Hi")
    with pytest.raises(openai.NotFoundError):  # and not refused for its signature
        other.post("/unknown", cast_to=object, body={"a": 1})

    assert ["AKIDOTHER" in sent.headers["authorization"] for sent in cloud.requests] == [True, True]
    assert not any("x-refold-scope" in sent.headers for sent in cloud.requests)


@either
def test_failures_keep_their_class(rf, standin, prefix):
    released = threading.Event()

    def upstream(request):
        if "/slow/" in request.url.path:
            released.wait(30)
        if "/busy/" in request.url.path:
            return httpx2.Response(429, json={"type": "error", "error": {"message": "Slow down."}})
        raise httpx2.ReadError("hung up")

    def ask(url, **options):
        asyncio.run(settled(rf.wrap(claude(prefix, base_url=url, **options)).messages.create(**HELLO)))

    with serve(httpx2.MockTransport(upstream)) as url:
        with pytest.raises(anthropic.RateLimitError, match="Slow down"):
            ask(f"{url}/busy")
        with pytest.raises(anthropic.APIConnectionError) as broken:
            ask(url)
        with pytest.raises(anthropic.APITimeoutError):
            ask(f"{url}/slow", timeout=0.05)
        released.set()

    assert broken.type is anthropic.APIConnectionError


@either
def test_a_stream_arrives_as_it_is_sent_and_leaving_it_is_billed(rf, standin, reports, prefix):
    released, ended = threading.Event(), threading.Event()

    def upstream(request):
        response = standin.handle_request(request)
        *opening, last = response.read().split(b"\n\n")[:-1]

        def events():
            yield from (event + b"\n\n" for event in opening)
            released.wait(30)
            ended.set()
            yield last + b"\n\n"

        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=events())

    async def leave(client):
        stream = await settled(client.messages.create(**HELLO, stream=True))
        first = await anext(stream) if prefix else next(stream)
        await settled(stream.close())
        return first

    with serve(httpx2.MockTransport(upstream)) as url:
        first = asyncio.run(leave(rf.wrap(claude(prefix, base_url=url))))
        assert (first.type, ended.is_set()) == ("message_start", False)
        released.set()

    assert [report.status for report in reports] == [499]


@either
def test_uploads_and_compressed_replies_pass_through(rf, standin, prefix):
    def upstream(request):
        found = b'{"id": "%d"}' % request.content.count(b"one line\n")
        headers = {"content-encoding": "gzip", "content-type": "application/json"}
        return httpx2.Response(200, headers=headers, content=gzip.compress(found))

    with serve(httpx2.MockTransport(upstream)) as url:
        client = rf.wrap(getattr(openai, f"{prefix}OpenAI")(base_url=url, **SCOPED))
        made = asyncio.run(settled(client.files.create(file=b"one line\n" * 20_000, purpose="batch")))

    assert made.id == "20000"
