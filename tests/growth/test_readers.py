"""Whole requests, replies, streams, transcripts and searches take time in line with their size."""

import json
import random
from functools import partial

import pytest

from refold.memory.masking import mask
from tests.growth import readers
from tests.growth.measuring import CHARACTERS, excess
from tests.growth.readers import PATHS, READERS, round_of, said
from tests.memory.support import GITHUB_TOKEN

SIZE = 2_000
UNITS = [*CHARACTERS, "\r\n", "a ", "a\n", "aA", "a.", "a. ", "<a>", "```\n", "A1+/" * 16 + "\r\n"]


@pytest.fixture
def rf(tmp_path, caplog):
    with readers.open_store(tmp_path) as refold:
        yield refold
    assert not [record for record in caplog.get_records("call") if record.levelname == "ERROR"]


def run_of(unit, size):
    return f"a{unit * (size // len(unit))}b"


def mixture(size):
    """Seeded. It has the same make-up at any size."""
    chance = random.Random(0)
    return "".join(run_of(chance.choice(UNITS), 50) for _ in range(size // 50))


@pytest.mark.parametrize("name", READERS)
def test_long_runs_of_each_kind_of_character(rf, name):
    read = partial(READERS[name], rf)
    read(f"Warm up: api_key = {GITHUB_TOKEN}.")()
    mask(GITHUB_TOKEN)  # loads the scanner
    for kind, text in {**{unit: partial(run_of, unit) for unit in UNITS}, "mixture": mixture}.items():
        found = excess(lambda size, text=text: read(text(size)), SIZE, negligible=0.03)
        assert found is None, repr(kind)


def many_turns(dialect, count):
    return [said(role, f"Word {number}.") for number in range(count) for role in ("assistant", "user")]


def many_rounds(dialect, count):
    return [turn for number in range(count) for turn in round_of(dialect, [(f"make {number}", "Error: no")])]


def many_calls_at_once(dialect, count):
    return round_of(dialect, [(f"cat {number}.py", f"x = {number}") for number in range(count)])


def many_pointers(dialect, count):
    return [
        turn for n in range(count) for turn in round_of(dialect, [(f"cat {n}.py", "unchanged since then")])
    ]


@pytest.mark.parametrize("dialect", PATHS)
@pytest.mark.parametrize("turns", [many_turns, many_rounds, many_calls_at_once, many_pointers])
def test_many_small_messages(rf, dialect, turns):
    assert excess(lambda count: readers.folded(rf, dialect, turns(dialect, count)), 150, 0.03) is None


def _chat(**delta):
    return {"id": "c", "choices": [{"index": 0, "delta": delta}]}


def _anthropic(**delta):
    return {"type": "content_block_delta", "index": 0, "delta": delta}


WORDS = "Some words. " * 40
SCHEMA = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "object"}}}
# A dialect, the event to repeat, the number of real events that come before it, and the request's fields.
STREAMS = {
    "citations": ("anthropic", _anthropic(type="citations_delta", citation={"type": "x"}), 2, {}),
    "text": ("chat", _chat(content=WORDS), 1, {}),
    "structured text": ("chat", _chat(content=WORDS), 1, {"response_format": SCHEMA}),
    "reasoning": ("chat", _chat(reasoning_content=WORDS, reasoning_details=[{"text": "a"}]), 1, {}),
    "arguments": ("chat", _chat(tool_calls=[{"index": 0, "function": {"arguments": WORDS}}]), 2, {}),
    "waiting": ("responses", {"type": "response.in_progress", "response": {"id": "r"}}, 1, {}),
}


@pytest.mark.parametrize("name", STREAMS)
def test_many_events_in_a_stream(rf, name):
    dialect, event, before, fields = STREAMS[name]
    answer = readers.tool_call("bash", {}) if name == "arguments" else "Done."
    real = [each + b"\n\n" for each in readers.answer_of(dialect, answer, stream=True).split(b"\n\n")[:-1]]

    def stream(count):
        chunks = [*real[:before], *[f"data: {json.dumps(event)}\n\n".encode()] * count, *real[before:]]
        return readers.exchange(rf, dialect, [said("user", "Hi")], chunks, stream=True, **fields)

    assert excess(stream, 2_000, negligible=0.03) is None
