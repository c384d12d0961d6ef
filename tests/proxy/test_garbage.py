"""A body must go when its call ends. One that is left in a cycle waits for the next full collection."""

import gc
import itertools
import socket
import threading

import httpx2
import pytest

from refold.adapters.transport import _AsyncBody
from refold.replay.standin import tool_call
from refold.window.branch import Branch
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


@pytest.fixture
def calls_in_cycles(visits):
    def find():
        eventually(lambda: visits)
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect()
        return [each for each in gc.garbage if type(each) in (Branch, _AsyncBody)]

    gc.collect()
    gc.disable()
    yield find
    gc.set_debug(0)
    gc.garbage.clear()
    gc.enable()


@pytest.mark.parametrize("dialect", STREAMERS)
def test_a_stream(start_proxy, calls_in_cycles, dialect):
    assert stream_text(dialect, start_proxy()) == "OK"

    assert not calls_in_cycles()


def test_a_fold_and_a_recall(start_proxy, standin, visits, calls_in_cycles):
    standin.script = [tool_call("refold_recall", {"query": "word"})]
    roles = itertools.cycle(("user", "assistant"))
    turns = [{"role": next(roles), "content": f"{n} word " * 2_000} for n in range(41)]

    post_message(start_proxy(), {"x-refold-fold": "now"}, messages=turns, tools=TOOLS)

    assert not calls_in_cycles()
    assert (visits[0].report.decision.fold, visits[0].report.hidden_turns) == (True, 1)


def test_an_upstream_that_is_down(start_proxy, calls_in_cycles):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert post_message(start_proxy(f"http://127.0.0.1:{unused.getsockname()[1]}")).status_code == 502

    assert not calls_in_cycles()


def test_a_stream_that_is_cut_off(start_proxy, standin, calls_in_cycles):
    def cut(chunks):
        yield from itertools.islice(chunks, 3)
        raise httpx2.ReadError("cut")

    assert "broke off" in post_message(start_proxy(Altered(standin, cut)), stream=True).text

    assert not calls_in_cycles()


def test_a_client_that_leaves(start_proxy, standin, visits, calls_in_cycles):
    checked = threading.Event()

    def stall(chunks):
        yield from itertools.islice(chunks, 3)
        checked.wait(30)

    url = start_proxy(Altered(standin, stall))
    with http.stream("POST", f"{url}/v1/messages", json=MESSAGE | {"stream": True}, headers=KEY):
        pass
    found = calls_in_cycles()
    checked.set()

    assert not found
    assert visits[0].status == 499
