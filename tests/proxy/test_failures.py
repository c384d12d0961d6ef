import itertools
import socket
import threading

import anthropic
import httpx2
import openai
import pytest

from refold.replay.standin import tool_call
from tests.proxy.support import STREAMERS, TOOLS, Altered, eventually, http, post_message, stream_text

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


@pytest.mark.parametrize("dialect", STREAMERS)
def test_an_upstream_that_falls_silent_within_a_stream(start_proxy, standin, dialect):
    gave_up = threading.Event()

    def stall_once(chunks):
        yield from itertools.islice(chunks, 3)
        gave_up.wait(30)
        yield from chunks

    url = start_proxy(Altered(standin, stall_once), timeout=0.5)

    with pytest.raises(SDK_ERRORS, match="did not answer in time"):
        stream_text(dialect, url)
    gave_up.set()
    assert stream_text(dialect, url) == "OK"


@pytest.mark.parametrize("status", [429, 529])
@pytest.mark.parametrize("dialect", STREAMERS)
def test_a_busy_provider_is_not_retried_and_the_next_call_works(start_proxy, standin, dialect, status):
    standin.script = [
        httpx2.Response(status, headers={"retry-after": "7"}, json={"error": {"message": "busy"}})
    ]
    url = start_proxy()

    with pytest.raises(SDK_ERRORS, match="busy") as raised:
        stream_text(dialect, url)

    assert (raised.value.status_code, raised.value.response.headers["retry-after"]) == (status, "7")
    assert len(standin.calls) == 1
    assert stream_text(dialect, url) == "OK"


@pytest.mark.parametrize("stream", [False, True])
def test_an_overload_after_a_hidden_turn_is_passed_on_and_the_turn_is_billed(
    start_proxy, standin, visits, stream
):
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "busy"}}
    standin.script = [tool_call("refold_recall", {"query": "hello"}), httpx2.Response(529, json=overloaded)]
    url = start_proxy()

    response = post_message(url, tools=TOOLS, stream=stream)

    assert response.status_code == (200 if stream else 529)
    assert "overloaded_error" in response.text.splitlines()[-2 if stream else 0]
    assert "refold_recall" not in response.text
    assert eventually(lambda: visits)[0].tokens.output > 0
    assert post_message(url, tools=TOOLS).status_code == 200
    assert not standin.refused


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


def test_every_item_of_a_checkpoint_has_the_type_that_local_servers_need(start_proxy, standin):
    turns = [("user", "Go on."), ("assistant", "word " * 5_000)] * 6
    turns += [("user", "Stop."), ("assistant", "OK"), ("user", "Thanks.")]
    items = [{"type": "message", "role": role, "content": text} for role, text in turns]
    headers = {"x-refold-fold": "now", "authorization": "Bearer dummy"}

    http.post(f"{start_proxy()}/v1/responses", json={"model": "smol", "input": items}, headers=headers)

    sent = standin.calls[0].body["input"]
    assert [(item.get("type"), item["role"]) for item in sent[:2]] == [
        ("message", role) for role, _ in turns[:2]
    ]
    assert sent[1]["content"].startswith("[refold]")


def test_a_relay_that_is_cut_within_an_event_breaks_the_connection(start_proxy, standin):
    url = start_proxy(Altered(standin, cut_once(2, b"data: {")), relay=True)

    with pytest.raises(httpx2.RemoteProtocolError):
        post_message(url, stream=True)
