"""Bodies that are too large, too deep or unreadable."""

import gzip
import itertools
import resource
import socket

import httpx2
import pytest

from refold.proxy.bodies import zstd
from tests.proxy.processes import refold_serve
from tests.proxy.support import KEY, eventually, http, post_message

MEMORY_CAP = 600_000_000


def test_a_body_declared_too_large_is_refused_unread(start_proxy):
    url = httpx2.URL(start_proxy())
    with socket.create_connection((url.host, url.port)) as client:
        client.sendall(b"POST /v1/messages HTTP/1.1\r\nhost: localhost\r\ncontent-length: 100000001\r\n\r\n")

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


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_the_default_limits_hold_under_a_memory_cap(standin, tmp_path):
    megabyte = b" " * 1_000_000
    bodies = [
        (itertools.repeat(megabyte, 300), "identity", 413),
        (zstd.compress(megabyte) * 20_000, "zstd", 413),
        (b'{"model": "m", "messages": ' + b"[" * 50_000_000, "identity", 413),
    ]
    with standin.serve() as upstream, refold_serve(tmp_path, "--anthropic-upstream", upstream) as served:
        resource.prlimit(served.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        for content, encoding, status in bodies:
            headers = KEY | {"content-encoding": encoding}
            response = http.post(f"{served.url}/v1/messages", content=content, headers=headers)
            assert response.status_code == status

        assert standin.calls == []
        assert post_message(served.url).status_code == 200
