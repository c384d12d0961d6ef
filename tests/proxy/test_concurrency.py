"""What holds up one session leaves the others alone."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from refold.exchange import own_tools
from refold.replay.standin import tool_call
from tests.proxy.support import STREAMERS, TOOLS, eventually, http, post_message, stream_text

STUCK_SESSIONS = 30
TURNS = [{"role": role, "content": f"{n} word " * 300} for n in range(12) for role in ("user", "assistant")]


@pytest.fixture
def snag():
    """Blocks its callers until the test releases it."""

    class Snag:
        def __init__(self):
            self.caught = []
            self.released = threading.Event()

        def __call__(self, *_):
            self.caught.append(None)
            self.released.wait(60)

    return Snag()


def others_go_on(url, snag, count, ask):
    with ThreadPoolExecutor(count) as pool:
        try:
            stuck = [pool.submit(ask, number) for number in range(count)]
            eventually(lambda: len(snag.caught) == count)

            assert [stream_text(dialect, url) for dialect in STREAMERS] == ["OK"] * 3
            assert http.get(f"{url}/health").json()["status"] == "ok"
            assert not any(each.done() for each in stuck)
        finally:
            snag.released.set()
    assert {each.result().status_code for each in stuck} == {200}


def test_a_slow_fold(start_proxy, refold, snag):
    refold.engine.on_fold, url = snag, start_proxy()

    others_go_on(url, snag, 1, lambda _: post_message(url, {"x-refold-fold": "now"}, messages=TURNS[:-1]))


def test_many_slow_queries(start_proxy, refold, standin, snag, monkeypatch):
    def answer_slowly(*arguments, answer=own_tools.answer_from_memory):
        with refold.engine.database.read():
            snag()
        return answer(*arguments)

    def recall_once(call):
        is_first_pass = b"refold_recall" in call.content and b"tool_result" not in call.content
        return tool_call("refold_recall", {"query": "hello"}) if is_first_pass else "OK"

    monkeypatch.setattr(own_tools, "answer_from_memory", answer_slowly)
    standin.script, url = recall_once, start_proxy()

    others_go_on(url, snag, STUCK_SESSIONS, lambda _: post_message(url, tools=TOOLS))
