import ssl
import time

import anthropic
import httpx2
import openai

HELLO = [{"role": "user", "content": "Hello."}]
MESSAGE = {"model": "claude-sonnet-5", "max_tokens": 100, "messages": HELLO}
TOOLS = [{"name": "read", "description": "Read.", "input_schema": {"type": "object"}}]
KEY = {"x-api-key": "dummy", "anthropic-version": "2023-06-01"}

# No certificates and no kept connections: loading the first is slow, and the second delay a shutdown.
http = httpx2.Client(
    verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    limits=httpx2.Limits(max_keepalive_connections=0),
    trust_env=False,
    timeout=30,
)


def post_message(url, headers=(), **fields):
    return http.post(f"{url}/v1/messages", json=MESSAGE | fields, headers=KEY | dict(headers))


def _stream_anthropic(url, key):
    client = anthropic.Anthropic(base_url=url, api_key=key, max_retries=0, http_client=http)
    with client.messages.stream(**MESSAGE) as stream:
        return stream.get_final_text()


def _openai(url, key):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0, http_client=http)


def _stream_chat(url, key):
    chunks = _openai(url, key).chat.completions.create(model="gpt-5", messages=HELLO, stream=True)
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def _stream_responses(url, key):
    events = _openai(url, key).responses.create(model="gpt-5", input=HELLO, stream=True)
    return list(events)[-1].response.output_text


STREAMERS = {"anthropic": _stream_anthropic, "chat": _stream_chat, "responses": _stream_responses}


def stream_text(dialect, url, key="dummy"):
    """One streamed reply, through the provider's real SDK."""
    return STREAMERS[dialect](url, key)


class Altered(httpx2.BaseTransport):
    """A transport whose response bodies pass through `change`, a generator over the chunks."""

    def __init__(self, inner, change):
        self.inner, self.change = inner, change

    def handle_request(self, request):
        response = self.inner.handle_request(request)
        content = self.change(iter(response.stream))
        return httpx2.Response(response.status_code, headers=response.headers, content=content)


def eventually(condition):
    for _ in range(3_000):
        if result := condition():
            return result
        time.sleep(0.01)
    raise AssertionError("it never happened")
