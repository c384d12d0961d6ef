import gzip
import itertools
import socket

import anthropic
import httpx2
import openai
import pytest

from tests.proxy.support import KEY, STREAMERS, Altered, eventually, http, post_message, stream_text

SDK_ERRORS = (anthropic.APIError, openai.APIError)


def cut_once(after, tail=b"", *, cleanly=False):
    cuts = iter([True])

    def cut(chunks):
        if not next(cuts, False):
            yield from chunks
            return
        yield from itertools.islice(chunks, after)
        yield tail
        if not cleanly:
            raise httpx2.ReadError("cut")

    return cut


@pytest.mark.parametrize("dialect", STREAMERS)
def test_an_upstream_that_is_down(start_proxy, dialect):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = start_proxy(f"http://127.0.0.1:{unused.getsockname()[1]}")
        with pytest.raises(SDK_ERRORS, match="cannot connect to the upstream") as raised:
            stream_text(dialect, url)

    assert raised.value.status_code == 502
    assert (raised.value.response.json().get("type") == "error") == (dialect == "anthropic")


def test_an_upstream_that_stays_silent(start_proxy):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        response = post_message(start_proxy(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.1))

    assert (response.status_code, response.json()["error"]["type"]) == (504, "timeout_error")


def test_a_client_that_leaves_a_silent_upstream_hangs_it_up(start_proxy, visits):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = httpx2.URL(start_proxy(f"http://127.0.0.1:{silent.getsockname()[1]}"))
        with socket.create_connection((url.host, url.port)) as client:
            client.sendall(b"GET /v1/models HTTP/1.1\r\nhost: localhost\r\n\r\n")
            waiting = silent.accept()[0]
            waiting.recv(1_000)
        with waiting:
            waiting.settimeout(30)
            assert waiting.recv(1_000) == b""

    assert eventually(lambda: visits)[0].status == 499


@pytest.mark.parametrize("cleanly", [False, True], ids=["broken", "ended early"])
@pytest.mark.parametrize("dialect", STREAMERS)
def test_a_stream_that_is_cut_off_ends_in_an_error_and_the_next_works(start_proxy, standin, dialect, cleanly):
    standin.script = lambda call: "An answer that comes in several pieces."
    url = start_proxy(Altered(standin, cut_once(3, cleanly=cleanly)))

    with pytest.raises(SDK_ERRORS, match="broke off"):
        stream_text(dialect, url)
    assert stream_text(dialect, url) == "An answer that comes in several pieces."


def test_a_providers_error_within_a_stream_is_the_only_one(start_proxy, standin):
    overloaded = b'event: error\ndata: {"type": "error", "error": {"type": "overloaded_error"}}\n\n'

    response = post_message(start_proxy(Altered(standin, cut_once(2, overloaded, cleanly=True))), stream=True)

    assert response.content.endswith(overloaded)


def test_a_local_servers_overflow_is_understood_in_the_anthropic_dialect(start_proxy, standin):
    error = {"type": "exceed_context_size_error", "message": "", "n_prompt_tokens": 6_000, "n_ctx": 4_096}
    standin.script = [httpx2.Response(400, json={"error": error})]
    turns = [
        {"role": role, "content": f"{n} word " * 100} for n in range(12) for role in ("user", "assistant")
    ]

    assert post_message(start_proxy(), messages=turns[:-1]).status_code == 200
    assert len(standin.calls[1].content) < len(standin.calls[0].content)


def test_a_relay_that_is_cut_within_an_event_breaks_the_connection(start_proxy, standin):
    url = start_proxy(Altered(standin, cut_once(2, b"data: {")), relay=True)

    with pytest.raises(httpx2.RemoteProtocolError):
        post_message(url, stream=True)


def test_a_body_declared_too_large_is_refused_unread(start_proxy):
    url = httpx2.URL(start_proxy())
    with socket.create_connection((url.host, url.port)) as client:
        client.sendall(b"POST /v1/messages HTTP/1.1\r\nhost: localhost\r\ncontent-length: 256000001\r\n\r\n")

        assert client.recv(100).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize(
    ("content", "encoding", "status"),
    [
        (lambda: iter([b" " * 6_000] * 2), "identity", 413),
        (lambda: gzip.compress(b" " * 5_000_000), "gzip", 413),
        (lambda: b"not gzip", "gzip", 400),
        (lambda: b"not zstd", "zstd", 400),
        (lambda: b"{}", "br", 415),
    ],
    ids=["chunked", "expands", "bad gzip", "bad zstd", "unknown encoding"],
)
def test_a_bad_body_never_goes_upstream(start_proxy, standin, content, encoding, status):
    url, headers = start_proxy(max_body=10_000), KEY | {"content-encoding": encoding}

    response = http.post(f"{url}/v1/messages", content=content(), headers=headers)

    assert (response.status_code, response.json()["type"]) == (status, "error")
    assert standin.calls == []


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/chat/completions", "/v1/responses"])
def test_endless_nesting_is_refused(start_proxy, standin, path):
    content = b'{"model": "m", "messages": ' + b"[" * 1_000_000 + b"]" * 1_000_000 + b"}"

    response = http.post(start_proxy() + path, content=content, headers=KEY)

    assert response.status_code == 400
    assert "nested too deeply" in response.json()["error"]["message"]
    assert standin.calls == []


def test_the_stated_depth_is_accepted(start_proxy, visits):
    nested = {}
    for _ in range(200):
        nested = {"a": nested}
    call = {"type": "tool_use", "id": "toolu_1", "name": "read", "input": nested}
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "done"}
    turns = [("user", "Go."), ("assistant", [call]), ("user", [result])]

    response = post_message(start_proxy(), messages=[{"role": r, "content": c} for r, c in turns])

    assert response.status_code == 200
    assert eventually(lambda: visits)[0].report
