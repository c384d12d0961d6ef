"""Proxies that share a store need no sticky routing."""

import re
from contextlib import ExitStack, contextmanager
from itertools import cycle

import httpx2
import psycopg

from refold import Refold
from refold.replay.player import replay
from refold.replay.standin.server import serve
from refold.replay.transcripts import read_transcript
from tests.proxy.processes import refold_serve

# Each session has refs of its own, and signatures depend on them.
REF = re.compile(rb'(?<![0-9a-f])[0-9a-f]{12}(?![0-9a-f])|(?<=refold_)[0-9a-f]{12}|"signature":"[^"]*"')


class Recording(httpx2.BaseTransport):
    def __init__(self, inner, sent):
        self._inner, self._sent = inner, sent

    def handle_request(self, request):
        headers = [(name, value) for name, value in request.headers.items() if name != "host"]
        self._sent.append((request.url.path, headers, REF.sub(b"ref", request.read())))
        return self._inner.handle_request(request)


class InTurn(httpx2.HTTPTransport):
    def __init__(self, urls):
        super().__init__()
        self._urls = cycle(urls)

    def handle_request(self, request):
        url = next(self._urls) + request.url.path
        headers = {**request.headers, "host": httpx2.URL(url).netloc.decode(), "x-api-key": "dummy"}
        return super().handle_request(httpx2.Request("POST", url, headers=headers, content=request.content))


def sent_through(count, transcript, store, folder):
    with psycopg.connect(store) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    with Refold(store, "team", clock=lambda: 1_800_000_000.0) as refold:
        refold.remember("Never push to main.", "rule", pin=True)
    sent = []

    @contextmanager
    def proxies(standin, clock):
        with ExitStack() as stack:
            upstream = stack.enter_context(serve(Recording(standin, sent)))
            options = [
                "--store",
                store,
                "--scope",
                "team",
                "--ceiling",
                50_000,
                "--anthropic-upstream",
                upstream,
            ]
            urls = []
            for number in range(count):
                (own := folder / f"{number} of {count}").mkdir()
                urls.append(stack.enter_context(refold_serve(own, *options)).url)
            yield stack.enter_context(InTurn(urls))

    result = replay(transcript, proxies, model="claude-sonnet-5-6")
    assert (len(result.calls), result.refusals) == (len(transcript.calls), [])
    assert sum(call.folded for call in result.calls) >= 3
    print(f"{count}: {len(sent)} calls, {sum(call.folded for call in result.calls)} folds")
    return sent


def test_two_proxies_in_turn_send_what_one_sends(postgres_url, shared_data, tmp_path):
    transcript = read_transcript(shared_data / "transcripts" / "claude-code" / "entire-cli-0276a600.jsonl")
    alone, in_turn = (sent_through(count, transcript, postgres_url, tmp_path) for count in (1, 2))
    assert [
        number for number, pair in enumerate(zip(alone, in_turn, strict=True)) if pair[0] != pair[1]
    ] == []
    assert b"Never push to main." in in_turn[-1][2]
