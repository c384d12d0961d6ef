"""What the transport adds to a call, how long a fold takes, and how the store grows.

python -m benchmarks.transport_speed [--marathon]

The session is a generated coding one, and a mean includes the folds. --marathon plays 10,000 calls with
about 500 user turns.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import httpx2
import msgspec

from refold import Refold
from refold.replay.standin import StandIn
from refold.wire.message import input_text
from tests.exchange import marathon

MODEL = "claude-sonnet-5"
URL = "http://stand-in.invalid/v1/messages"
TIMED_CALLS = 150


class Session:
    """A client that keeps its whole history. The stand-in's own time is left out of each figure."""

    def __init__(self, store, first_calls=0, **options):
        self.store, self.reply, self.reports, self.upstream_time = store, [], [], 0.0
        self.standin = StandIn(lambda _: self.reply, thinking=False, keep_bodies=False)
        self.refold = Refold(store)
        self.refold.engine.listeners.append(self.reports.append)
        self.refold.sessions()  # opens the store
        self.transport = self.refold.transport(httpx2.MockTransport(self._upstream))
        self.turns = marathon.turns(10**9, **options)
        self.messages = [msgspec.json.encode(marathon.history(0)[0])]
        for _ in range(first_calls):
            self._add(*next(self.turns))

    def _upstream(self, request):
        start = time.perf_counter()
        response = self.standin.handle_request(request)
        response.read()
        self.upstream_time += time.perf_counter() - start
        return response

    def _add(self, reply, answer):
        for role, content in (("assistant", reply), ("user", answer)):
            self.messages.append(msgspec.json.encode({"role": role, "content": content}))

    def grow_to(self, size):
        while (missing := size - sum(map(len, self.messages))) > 0:
            for _ in range(missing // 4_000 + 1):
                self._add(*next(self.turns))

    def body(self):
        settings = msgspec.json.encode({"model": MODEL, "max_tokens": 1_000, "tools": marathon.TOOLS})
        return b'%s,"messages":[%s]}' % (settings[:-1], b",".join(self.messages))

    def call(self):
        """The milliseconds that refold added."""
        self.reply, answer = next(self.turns)
        request = httpx2.Request(
            "POST", URL, content=self.body(), headers={"anthropic-version": "2023-06-01"}
        )
        self.upstream_time, start = 0.0, time.perf_counter()
        response = self.transport.handle_request(request)
        response.read()
        elapsed = time.perf_counter() - start - self.upstream_time
        assert response.status_code == 200, response.text
        self._add(self.reply, answer)
        return 1_000 * elapsed

    @property
    def folded(self):
        return self.reports[-1].decision.fold


def parse_and_serialise(body, library):
    loads, dumps = (
        (json.loads, json.dumps) if library == "json" else (msgspec.json.decode, msgspec.json.encode)
    )
    times = []
    for _ in range(9):
        start = time.perf_counter()
        dumps(loads(body))
        times.append(1_000 * (time.perf_counter() - start))
    return statistics.median(times)


def overhead(folder):
    print("History   Added: median   mean   p99   Parse and serialise: json  msgspec   Allowed")
    for megabytes in (0.1, 1, 10):
        session = Session(folder / f"{megabytes}.db")
        session.grow_to(int(megabytes * 1e6))
        body = session.body()
        session.call()
        added = [session.call() for _ in range(min(TIMED_CALLS, int(400 * megabytes)))]
        plain, fast = parse_and_serialise(body, "json"), parse_and_serialise(body, "msgspec")
        p99 = statistics.quantiles(added, n=100, method="inclusive")[-1]
        print(
            f"{megabytes:4} MB {statistics.median(added):12.1f} ms {statistics.mean(added):6.1f} {p99:5.0f}"
            f" {plain:27.1f} {fast:8.1f} {3 * plain + 3:9.1f}"
        )
        session.refold.close()


def large_fold(folder):
    for lines in (25, 250):
        times = []
        for seed in range(5):
            session = Session(folder / f"fold-{lines}-{seed}.db", lines_per_file=lines, seed=seed)
            session.grow_to(1_500_000)
            times.append(session.call())
            assert session.folded
            session.refold.close()
        print(
            f"Archiving and folding 500k tokens in {len(session.messages):,} messages, all of them new:"
            f" {statistics.median(times):.0f} ms"
        )


def long_run(folder, calls):
    session, part = Session(folder / "long.db"), calls // 5
    print(" Calls  History   Store  Peak window  Folds  Fold: median   max   Other calls")
    for end in range(part, calls + 1, part):
        folds, others, peak = [], [], 0
        for _ in range(part):
            elapsed = session.call()
            (folds if session.folded else others).append(elapsed)
            peak = max(peak, session.standin.calls[-1].prompt_tokens)
        session.refold.close()  # moves SQLite's write-ahead log into the file
        print(
            f"{end:6} {len(session.body()) / 1e6:5.1f} MB {session.store.stat().st_size / 1e6:4.0f} MB"
            f" {peak:12,} {len(folds):6} {statistics.median(folds):10.0f} ms {max(folds):5.0f}"
            f" {statistics.median(others):10.1f} ms"
        )
    window = input_text(session.standin.calls[-1].body["messages"])
    print(f"In view from call 20: rule {marathon.RULE in window}, decision {marathon.DECISION in window}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--marathon", action="store_true", help="run 10,000 calls instead of 1,000")
    with tempfile.TemporaryDirectory() as scratch:
        calls = 10_000 if parser.parse_args().marathon else 1_000
        overhead(Path(scratch))
        large_fold(Path(scratch))
        long_run(Path(scratch), calls)
