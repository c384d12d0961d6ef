"""Real sessions through the real transport. Set WHOLE_CORPUS=1 for all 25 long ones."""

import csv
import json
import os
from contextlib import closing
from itertools import takewhile

import httpx2
import msgspec
import pytest

from refold import Policy
from refold.replay.compare import refold_manager
from refold.replay.player import replay
from refold.replay.transcripts import read_transcript
from refold.store.database import Database
from tests.conftest import SHARED_DATA
from tests.exchange.support import bare
from tests.memory.support import rows_of

ALWAYS = ("gitsync-d0406407", "gitsync-019d8d438682")


def long_sessions():
    manifest = SHARED_DATA / "manifest.tsv"
    rows = csv.DictReader(manifest.read_text().splitlines() if manifest.exists() else (), delimiter="\t")
    for name in (row["file"] for row in rows if row["long"] == "yes"):
        if os.environ.get("WHOLE_CORPUS") or any(stem in name for stem in ALWAYS):
            yield name, "anthropic", "claude-sonnet-5"
            yield name, "anthropic", "claude-sonnet-5-6"
            if "/codex/" in name:
                yield name, "responses", "gpt-6.2-sol"
                yield name, "chat", "gpt-6.2-sol"


class Tap(httpx2.BaseTransport):
    """Keeps the client's latest request."""

    def __init__(self, manager):
        self._manager = manager

    def __call__(self, inner, clock):
        self._inner = self._manager(inner, clock)
        return self

    def handle_request(self, request):
        self.content = request.content
        return self._inner.handle_request(request)


@pytest.mark.parametrize(("name", "dialect", "model"), list(long_sessions()))
def test_a_long_session_is_valid_bounded_and_archived_whole(tmp_path, caplog, name, dialect, model):
    transcript = read_transcript(SHARED_DATA / name)
    with refold_manager(tmp_path / "store.db") as manager:
        tap = Tap(manager)
        totals = replay(transcript, tap, model=model, dialect=dialect).totals
    assert (totals.calls, totals.refusals) == (len(transcript.calls), 0)
    assert totals.folds
    assert totals.peak_window <= Policy().ceiling
    assert totals.words in (1, None)
    assert not [record.message for record in caplog.records if record.exc_info]

    request = json.loads(tap.content)
    messages = request.get("input") or request["messages"]
    opening = list(takewhile(lambda each: each.get("role") in ("system", "developer"), messages))
    with closing(Database(tmp_path / "store.db")) as store:
        logged = [json.loads(row["body"]) for row in rows_of(store, "entries")]
        preambles = b"".join(row["body"] for row in rows_of(store, "blobs") if row["session"] is None)
    assert bare([*opening, *logged][: len(messages)]) == bare(messages)
    assert all(msgspec.json.encode(message) in preambles for message in opening)
