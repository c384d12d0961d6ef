"""The size of a SQLite store with its index against the history that it holds, and the CPU time of a call.

python -m benchmarks.store_size [TRANSCRIPT ...]

Without arguments it plays the long corpus, from ../shared/data. The history is each message once, as JSON.
"""

import argparse
import csv
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import httpx2

from refold import Refold
from refold.replay.baselines import Clock
from refold.replay.player import replay
from refold.replay.transcripts import read_transcript
from refold.store import transfer

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


class Timed(httpx2.BaseTransport):
    def __init__(self, inner: httpx2.BaseTransport) -> None:
        self.inner, self.seconds = inner, 0.0

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        start = time.thread_time()
        response = self.inner.handle_request(request)
        response.read()
        self.seconds += time.thread_time() - start
        return response


def play(path: Path, store: Path, scope: str) -> tuple[int, float]:
    """How many calls there were, and the seconds that refold added to them."""
    timers: list[Timed] = []

    @contextmanager
    def manager(inner: httpx2.BaseTransport, clock: Clock) -> Iterator[httpx2.BaseTransport]:
        with Refold(store, scope, clock=clock) as refold:
            refold.sessions()  # opens the store
            timers.append(Timed(inner))
            timers.append(Timed(refold.transport(timers[0])))
            yield timers[1]
            refold.engine.memory.index.catch_up(scope)

    result = replay(read_transcript(path), manager)
    assert not result.stopped, result.stopped
    return len(result.calls), timers[1].seconds - timers[0].seconds


def history_bytes(store: Path, scope: str) -> int:
    with Refold(store) as refold, refold.engine.database.read() as connection:
        return sum(len(entry.body or b"") for entry in transfer.entries_by_session(connection, scope))


def store_bytes(store: Path) -> int:
    """With the write-ahead log's pages counted in their places."""
    with closing(sqlite3.connect(store)) as connection:
        [[size]] = connection.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
    return int(size)


def long_corpus() -> list[Path]:
    with (DATA / "manifest.tsv").open() as manifest:
        return [DATA / row[0] for row in csv.reader(manifest, delimiter="\t") if row[1] == "yes"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcripts", nargs="*", type=Path)
    calls, seconds, history, size, ratios = 0, 0.0, 0, 0, []
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "store.db"
        # A scope for each, so that no session saves by what another holds.
        for number, path in enumerate(parser.parse_args().transcripts or long_corpus()):
            played, spent = play(path, store, f"project-{number}")
            logged = history_bytes(store, f"project-{number}")
            grown = store_bytes(store) - size
            calls, seconds, history, size = calls + played, seconds + spent, history + logged, size + grown
            ratios.append(grown / logged)
            print(f"{path.name:50.50} {logged / 1e6:5.1f} MB {ratios[-1]:5.2f} times", flush=True)
        with closing(sqlite3.connect(store)) as connection:
            parts = "SELECT name, sum(pgsize) FROM dbstat GROUP BY name ORDER BY 2 DESC LIMIT 12"
            print(*(f"{name} {part / history:.2f}" for name, part in connection.execute(parts)), sep=", ")
    print(f"History {history / 1e6:.1f} MB, store {size / 1e6:.1f} MB: {size / history:.2f} times", end=" ")
    print(f"(median session {statistics.median(ratios):.2f}, worst {max(ratios):.2f})")
    print(f"{calls:,} calls, {1000 * seconds / calls:.2f} ms of CPU each")


if __name__ == "__main__":
    main()
