"""Large bodies stay within the proxy's memory. benchmarks/proxy_memory.py does this at the default limit."""

import json
import pickle
import resource
import socket
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import anyio
import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refold.proxy import footprint as footprints
from refold.proxy.bodies import zstd
from refold.proxy.failures import ProxyError
from refold.proxy.footprint import footprint
from refold.proxy.room import Room
from refold.replay.standin.server import serve
from tests.proxy import heavy
from tests.proxy.processes import refold_serve
from tests.proxy.support import KEY, http, post_message

MB = 1_000_000
WHATEVER_THE_SIZE = 4 * MB


@pytest.mark.parametrize("shape", heavy.SHAPES)
def test_the_footprint_bounds_what_the_exchange_takes(refold, shape):
    client = httpx2.Client(
        transport=refold.transport(heavy.accepts_anything), headers={"x-refold-fold": "now"}
    )
    client.post("http://127.0.0.1/v1/messages", content=heavy.body("tool results", 100_000, "Warm up."))
    body = heavy.body(shape, 100_000 if shape in ("tiny messages", "empty objects") else 2 * MB)

    tracemalloc.start()
    try:
        assert client.post("http://127.0.0.1/v1/messages", content=body).status_code == 200
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert len(body) + peak < footprint(body, "messages", 10**12) + WHATEVER_THE_SIZE


def test_a_session_of_large_calls_is_not_kept_in_memory(refold):
    client = httpx2.Client(transport=refold.transport(heavy.accepts_anything))
    reports = []
    refold.engine.listeners.append(reports.append)

    client.post("http://127.0.0.1/v1/messages", content=heavy.body("written files", 18 * MB))

    activity = refold.engine.activities.get(reports[0].session)
    assert activity is None or len(pickle.dumps(activity)) < activity.weight < 8 * MB


@settings(max_examples=50)
@given(st.lists(st.text('"\\,[{a'), min_size=1), st.integers(1, 9))
def test_punctuation_in_strings_is_no_value(texts, step):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(footprints, "_STEP", step)
        assert footprints._count_values(json.dumps(texts).encode()) == len(texts)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_bodies_at_the_limit_are_carried_together_within_the_stated_memory(tmp_path):
    limit = 25 * MB
    bodies = [heavy.body("screenshots", limit, f"Task {number}.") for number in range(2)]
    requests = [(body, "identity") for body in bodies * 3]
    requests += [(zstd.compress(bodies[0]), "zstd"), (iter(bodies[:1]), "identity")]
    requests += [
        (heavy.body(shape, limit), "identity") for shape in ("one log with an emoji", "empty objects")
    ]

    def post(content, encoding):
        headers = KEY | {"content-encoding": encoding}
        return http.post(f"{served.url}/v1/messages", content=content, headers=headers, timeout=120)

    with (
        serve(heavy.accepts_anything) as upstream,
        refold_serve(tmp_path, "--anthropic-upstream", upstream, "--max-body", "25MB") as served,
        ThreadPoolExecutor(len(requests)) as pool,
    ):
        answers = list(pool.map(post, *zip(*requests, strict=True)))
        peak = served.peak_memory()

    assert [answer.status_code for answer in answers] == [200] * 8 + [413] * 2
    assert "a higher --max-body" in answers[-1].json()["error"]["message"]
    assert peak < 8 * limit + 200 * MB


def test_a_stalled_upload_holds_up_no_ordinary_call_and_gives_its_memory_back(start_proxy):
    url = start_proxy(heavy.accepts_anything, max_body=30 * MB, timeout=1)
    with socket.create_connection((httpx2.URL(url).host, httpx2.URL(url).port)) as stalled:
        stalled.sendall(b"POST /v1/messages HTTP/1.1\r\nhost: localhost\r\ncontent-length: 30000000\r\n\r\n{")

        assert post_message(url).status_code == 200
        large = http.post(f"{url}/v1/messages", content=heavy.body("screenshots", 11 * MB), headers=KEY)

        assert large.status_code == 200
        assert stalled.recv(100).startswith(b"HTTP/1.1 408")


def test_of_calls_that_would_wait_for_each_other_one_gives_way():
    room, outcomes = Room(100 * MB), []

    async def grow(call):
        try:
            await room.hold(call, 700 * MB)
            outcomes.append(200)
        except ProxyError as failure:
            outcomes.append(failure.status)
        room.release(call)

    async def both():
        for call in "ab":
            await room.hold(call, 300 * MB)
        async with anyio.create_task_group() as group:
            for call in "ab":
                group.start_soon(grow, call)

    anyio.run(both)

    assert outcomes == [503, 200]
