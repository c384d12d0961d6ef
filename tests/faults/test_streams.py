"""Seeded fuzzing of the three stream parsers, through the whole exchange."""

import json
import logging
import random
from itertools import pairwise

import httpx2
import pytest

from refold import Refold
from refold.replay.standin import StandIn, tool_call
from refold.wire.sse import EventSplitter
from tests.exchange.support import Clock

ROUNDS = 150
SCHEMA = {"type": "object"}
PATHS = {"anthropic": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}
ODD_VALUES = [None, True, -1, 7, 2**70, 1.5, "", "x", "\0", [], [None], [{}], {}, {"type": "x"}, {"type": []}]
ODD_BYTES = [b"\xff", b"\n\n", b"\r\n", b"data: ", b"data: [DONE]\n\n", b": hello\n\n", b"[" * 2_000, b'"']


def body(dialect, text):
    messages = [{"role": "user", "content": text}]
    fields = {
        "anthropic": {"max_tokens": 2_000, "tools": [{"name": "read", "input_schema": SCHEMA}]},
        "chat": {"tools": [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]},
        "responses": {"tools": [{"type": "function", "name": "read", "parameters": SCHEMA}]},
    }[dialect]
    model = "claude-sonnet-5-6" if dialect == "anthropic" else "gpt-5"
    return {
        "model": model,
        "stream": True,
        "input" if dialect == "responses" else "messages": messages,
        **fields,
    }


class Provider(httpx2.BaseTransport):
    """Answers first with a call to refold's tool, if `hidden`, and then with one to the client's."""

    def __init__(self, hidden, change):
        final = ["Voilà, 完了.", tool_call("read", {"path": "a.py"})]
        script = [["Hm.", tool_call("refold_recall", {"query": "x"})]] * hidden + [final]
        self._standin = StandIn(script, clock=Clock())
        self._change = change

    def handle_request(self, request):
        response = self._standin.handle_request(request)
        chunks = self._change(response.read()) if response.status_code == 200 else [response.read()]
        return httpx2.Response(response.status_code, headers=response.headers, content=iter(chunks))


def ask(refold, dialect, text, provider):
    request = httpx2.Request("POST", f"http://stand-in.invalid{PATHS[dialect]}", json=body(dialect, text))
    return refold.transport(provider).handle_request(request).read()


def chunked(stream, choices):
    cuts = sorted(choices.sample(range(len(stream) + 1), min(len(stream), choices.choice([0, 3, 300]))))
    return [stream[start:end] for start, end in pairwise([0, *cuts, len(stream)])]


def places(value):
    keys = value.keys() if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def mutated(stream, choices):
    events = EventSplitter().feed(stream)
    raws = [event.raw for event in events]
    for _ in range(choices.choice([1, 1, 3])):
        at, how = choices.randrange(len(events)), choices.randrange(10)
        if how < 6 and events[at].data:
            holder, key = choices.choice(list(places(events[at].data)))
            if how == 0:
                del holder[key]
            else:
                holder[key] = json.loads(json.dumps(choices.choice(ODD_VALUES)))
            raws[at] = b"data: %s\n\n" % json.dumps(events[at].data).encode()
        elif how < 8:
            raws[at] = choices.choice([b"", raws[at] * 2, choices.choice(raws)])
        else:
            cut = choices.randrange(len(raws[at]) + 1)
            raws[at] = raws[at][:cut] + choices.choice(ODD_BYTES) + raws[at][cut:] * (how == 8)
    whole = b"".join(raws)
    return whole[: choices.randrange(len(whole) + 1)] if choices.random() < 0.1 else whole


@pytest.fixture
def refold(tmp_path):
    with Refold(tmp_path / "store.db", clock=Clock()) as refold:
        yield refold


@pytest.mark.parametrize("hidden", [0, 1])
@pytest.mark.parametrize("dialect", PATHS)
def test_how_a_stream_is_cut_into_chunks_changes_nothing(refold, dialect, hidden):
    choices = random.Random(0)
    whole = ask(refold, dialect, "Go.", Provider(hidden, lambda stream: [stream]))
    assert b'"name":"read"' in whole
    for _ in range(10):
        assert ask(refold, dialect, "Go.", Provider(hidden, lambda stream: chunked(stream, choices))) == whole


@pytest.mark.parametrize("dialect", PATHS)
def test_no_stream_makes_refold_fail(refold, dialect, caplog):
    """Each call ends without an exception, and is recorded."""
    reports = []
    refold.engine.listeners.append(reports.append)
    for seed in range(ROUNDS):
        choices = random.Random(seed)

        def change(stream, choices=choices):
            return chunked(mutated(stream, choices) if choices.random() < 0.8 else stream, choices)

        ask(refold, dialect, f"Go, {seed}.", Provider(seed % 2, change))
        faults = [
            record.exc_text or record.message for record in caplog.records if record.levelno >= logging.ERROR
        ]
        assert (faults, len(reports)) == ([], seed + 1), seed
