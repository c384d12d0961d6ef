import gzip
import json
import socket
import threading
import time

import httpx2
import pytest

from refold.proxy.bodies import zstd
from refold.replay.standin import tool_call
from tests.proxy.support import (
    KEY,
    MESSAGE,
    STREAMERS,
    TOOLS,
    Altered,
    eventually,
    http,
    post_message,
    stream_text,
)

PING = b'event: ping\ndata: {"type": "ping"}\n\n'


def recording(response):
    """An upstream that always gives one response, and the requests that it got."""
    seen = []
    return httpx2.MockTransport(lambda request: seen.append(request) or response()), seen


@pytest.mark.parametrize("dialect", STREAMERS)
def test_each_sdk_streams_through_the_exchange(start_proxy, standin, visits, dialect):
    standin.script = ["A long enough answer."]

    assert stream_text(dialect, start_proxy()) == "A long enough answer."
    assert eventually(lambda: visits)[0].report.status == 200


def test_a_hidden_turn_stays_hidden(start_proxy, standin, visits):
    standin.script = [tool_call("refold_recall", {"query": "hello"}), "Found."]

    reply = post_message(start_proxy(), tools=TOOLS).json()

    assert [block["text"] for block in reply["content"] if block["type"] != "thinking"] == ["Found."]
    assert eventually(lambda: visits)[0].report.hidden_turns == 1


def test_headers_go_up_but_for_refolds_own_and_the_connections(start_proxy, standin):
    sent = {"anthropic-beta": "a,b", "authorization": "Bearer login", "x-refold-fold": "hold"}
    sent |= {"connection": "x-this-hop", "x-this-hop": "1", "accept-encoding": "br, gzip"}

    post_message(start_proxy(), sent)

    got = standin.calls[0].headers
    assert (got["anthropic-beta"], got["authorization"], got["x-api-key"]) == ("a,b", "Bearer login", "dummy")
    assert got["accept-encoding"] == "gzip"
    assert not {"x-refold-fold", "x-this-hop"} & set(got)


@pytest.mark.parametrize("status", [429, 529])
def test_a_providers_error_comes_back_as_it_is(start_proxy, standin, status):
    headers = [("retry-after", "7"), ("set-cookie", "a=1"), ("set-cookie", "b=2")]
    standin.script = [httpx2.Response(status, headers=headers, content=b'{"odd": true}')]

    response = post_message(start_proxy())

    assert (response.status_code, response.content) == (status, b'{"odd": true}')
    assert response.headers["retry-after"] == "7"
    assert response.headers.get_list("set-cookie") == ["a=1", "b=2"]


def test_an_unknown_path_is_relayed_byte_for_byte(start_proxy):
    packed = gzip.compress(b"the answer")
    headers = {"content-encoding": "gzip"}
    upstream, seen = recording(lambda: httpx2.Response(201, headers=headers, content=packed))
    url = start_proxy(upstream)

    with http.stream("PUT", f"{url}/v1/files/a%2Fb?x=%20", content=iter([b"up", b"load"])) as response:
        assert (response.status_code, b"".join(response.iter_raw())) == (201, packed)
    assert http.head(f"{url}/api/hello").status_code == 201

    assert (seen[0].method, seen[0].url.raw_path, seen[0].content) == (
        "PUT",
        b"/v1/files/a%2Fb?x=%20",
        b"upload",
    )


@pytest.mark.parametrize("relay", [False, True])
def test_events_and_pings_arrive_before_the_stream_has_ended(start_proxy, standin, relay):
    pinged = threading.Event()

    def hold_after_a_ping(chunks):
        yield next(chunks)
        yield PING
        assert pinged.wait(30)
        yield from chunks

    url, received = start_proxy(Altered(standin, hold_after_a_ping), relay=relay), b""
    with http.stream("POST", f"{url}/v1/messages", json=MESSAGE | {"stream": True}, headers=KEY) as response:
        for chunk in response.iter_bytes():
            received += chunk
            if PING in received:
                pinged.set()

    assert b"message_stop" in received


def test_a_client_that_leaves_cancels_the_upstream(start_proxy, standin, visits):
    hung_up = threading.Event()

    def ping_for_ever(chunks):
        try:
            yield next(chunks)
            while True:
                time.sleep(0.01)
                yield PING
        finally:
            hung_up.set()

    url = start_proxy(Altered(standin, ping_for_ever))
    with http.stream("POST", f"{url}/v1/messages", json=MESSAGE | {"stream": True}, headers=KEY) as response:
        next(response.iter_bytes())

    assert hung_up.wait(30)
    visit = eventually(lambda: visits)[0]
    assert visit.status == visit.report.status == 499
    assert visit.tokens.prompt > 0, "what was used is still billed"


def test_a_websocket_is_declined_at_once(start_proxy, standin):
    upgrade = {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-version": "13"}

    assert http.get(f"{start_proxy()}/v1/responses", headers=upgrade).status_code == 426


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
def test_a_compressed_request_is_managed(start_proxy, standin, visits, encoding, compress):
    content, headers = compress(json.dumps(MESSAGE).encode()), KEY | {"content-encoding": encoding}

    assert http.post(f"{start_proxy()}/v1/messages", content=content, headers=headers).status_code == 200
    assert "content-encoding" not in standin.calls[0].headers
    assert eventually(lambda: visits)[0].report


def test_a_relay_changes_and_stores_nothing(start_proxy, standin, refold):
    content = json.dumps(MESSAGE | {"tools": TOOLS}, indent=3).encode()

    http.post(
        f"{start_proxy(relay=True)}/v1/messages", content=content, headers=KEY | {"x-refold-scope": "a"}
    )

    assert standin.calls[0].content == content
    assert "x-refold-scope" not in standin.calls[0].headers
    assert not refold.engine.database.path.exists()


def test_the_upstream_is_reached_through_the_environments_http_proxy(start_proxy, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as gateway:
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{gateway.getsockname()[1]}")

        post_message(start_proxy("http://provider.invalid", timeout=0.5))

        with gateway.accept()[0] as connection:
            assert connection.recv(100).startswith(b"POST http://provider.invalid/v1/messages ")


def test_the_log_does_not_name_the_person_in_a_scope(start_proxy, visits, caplog):
    with caplog.at_level("INFO", "refold.proxy"):
        post_message(start_proxy(), {"x-refold-scope": "shop/ann@example.com"})
        eventually(lambda: visits)

    assert "scope shop/…" in caplog.text
    assert "ann@" not in caplog.text
