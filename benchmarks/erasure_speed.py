"""How long erasing one customer takes as the store grows, and how long the others wait to write meanwhile.

python -m benchmarks.erasure_speed [--customers 10 300] [--store POSTGRESQL_URL]

Every customer has 10 conversations of 20 messages. Their words are random, and as unevenly used as real ones.

On SQLite, erasing overwrites deleted rows, zeroes the stale copies in pages and empties the write-ahead
log, which takes one read of the file. Erasing less than a scope also merges the index, in short
transactions.
"""

import argparse
import itertools
import multiprocessing
import random
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

from refold import Refold

WORDS = [f"w{number:x}" for number in range(20_000)]
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def add_customer(refold: Refold, number: int) -> None:
    choices, scope = random.Random(number), f"shop/{number}"
    for _ in range(10):
        texts = (" ".join(choices.choices(WORDS, cum_weights=WEIGHTS, k=300)) for _ in range(20))
        roles = itertools.cycle(("user", "assistant"))
        refold.ingest([{"role": next(roles), "content": text} for text in texts], scope=scope)
    refold.engine.memory.index.catch_up(scope)


def keep_writing(store: str, pipe: Connection) -> None:
    with Refold(store, "another") as refold:
        waits = []
        for number in itertools.count():
            start = time.perf_counter()
            refold.ingest([{"role": "user", "content": f"Message {number} at {start}"}])
            waits.append(time.perf_counter() - start)
            if not number:
                pipe.send(None)
            if pipe.poll(0.01):
                break
    pipe.send(max(waits[1:], default=0))


def measure(store: str, name: str, erase: Callable[[], object]) -> None:
    ours, theirs = multiprocessing.Pipe()
    writer = multiprocessing.get_context("spawn").Process(target=keep_writing, args=(store, theirs))
    writer.start()
    ours.recv()
    start, cpu = time.perf_counter(), time.process_time()
    erase()
    took, cpu = time.perf_counter() - start, time.process_time() - cpu
    ours.send(None)
    print(
        f"  {name}: {took:.2f} s ({cpu:.2f} of CPU), another's slowest write {ours.recv():.2f} s", flush=True
    )
    writer.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, nargs="+", default=[10, 300])
    parser.add_argument("--store")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = options.store or str(Path(folder) / "store.db")
        with Refold(store) as refold:
            for first, count in itertools.pairwise([0, *options.customers]):
                for number in range(first, count):
                    add_customer(refold, number)
                print(
                    f"{count} customers, {sum(f.stat().st_size for f in Path(folder).iterdir()) / 1e6:.0f} MB"
                )
                for number in (first, first + 1):  # the first also sweeps what all the writing left
                    measure(store, "a scope", lambda n=number: refold.forget_scope(f"shop/{n}"))
                scope = f"shop/{first + 2}"
                session = refold.recall("w1", scope=scope)[0].session
                measure(store, "a session", lambda s=session, t=scope: refold.forget_session(s, scope=t))


if __name__ == "__main__":
    main()
