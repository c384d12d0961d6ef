"""Many streaming sessions through one proxy: errors, text that crosses over, stalls and memory.

    scripts/loopback-only .venv/bin/python benchmarks/proxy_load.py [--sessions 200] [--seconds 300]

Half of the sessions have a scope each and half have none. All of them fold and recall. Each carries a marker,
and the upstream refuses a request that holds another's. Twice a minute a newcomer brings 3 MB of history,
which is archived, folded and searched in one call. A few more sessions bypass the proxy, to show how much of
any delay is the machine's.

Each reply is 40 events over eight seconds, and each round adds 3 KB. With --rounds, a new session takes
over after that many. Without it every history keeps growing, and so does memory, since each open call
holds its body and each message has a digest.
"""

import argparse
import asyncio
import os
import ssl
import statistics
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import httpx2
import psutil
from prometheus_client.parser import text_string_to_metric_families
from proxy_speed import file_excerpts
from proxy_upstream import HEADERS, MARKER, Conversation, started, streamed_content, upstream

DELTAS, PAUSE = 40, 0.2  # a reply takes eight seconds
CEILING = 12_000  # tokens, so that a session folds every minute or two
DIRECT_SESSIONS = 10
NEWCOMER_BYTES, NEWCOMER_SECONDS = 3_000_000, 30


@dataclass
class Tally:
    calls: int = 0
    errors: Counter = field(default_factory=Counter)
    first_bytes: list = field(default_factory=list)
    delays: list = field(default_factory=list)  # of a delta, beyond the upstream's own pause

    def __str__(self):
        return (
            f"{self.calls:,} calls, {self.errors.total()} errors {dict(self.errors) or ''}\n"
            f"  first byte: {spread(self.first_bytes)}\n  delay within a stream: {spread(self.delays)}"
        )


def spread(seconds):
    marks = statistics.quantiles(seconds, n=100, method="inclusive")
    return (
        f"median {marks[49] * 1000:.0f} ms, p99 {marks[98] * 1000:.0f} ms, most {max(seconds) * 1000:.0f} ms"
    )


async def converse(port, number, start_after, until, rounds, tally):
    conversation, excerpts = Conversation(f"marker{number}x", DELTAS, PAUSE), file_excerpts()
    await asyncio.sleep(start_after)
    no_certificates = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading them 200 times takes seconds
    async with httpx2.AsyncClient(headers=HEADERS, timeout=60, verify=no_certificates) as client:
        for made in count(number):  # so that the sessions do not all end together
            if time.monotonic() > until:
                break
            if rounds and made % rounds == 0:
                conversation = Conversation(f"marker{number}0{made:04}x", DELTAS, PAUSE)
            if number % 2:  # each its own, since recall reaches every session of a scope
                client.headers["x-refold-scope"] = f"team/{conversation.marker}"
            tally.calls += 1
            try:
                reply = await call(client, port, conversation, tally)
            except (AssertionError, httpx2.HTTPError) as error:
                tally.errors[repr(error)[:200]] += 1
                await asyncio.sleep(1)
            else:
                conversation.add_round(reply, f"{conversation.marker}\n{next(excerpts)}")


async def bring_long_histories(port, until):
    """The seconds that each took."""
    taken = []
    async with httpx2.AsyncClient(headers=HEADERS, timeout=120) as client:
        while time.monotonic() + NEWCOMER_SECONDS < until:
            await asyncio.sleep(NEWCOMER_SECONDS - (taken[-1] if taken else 0))
            conversation = Conversation(f"marker00{len(taken)}x", deltas=0, pause=PAUSE)
            conversation.grow_to(NEWCOMER_BYTES, file_excerpts())
            began = time.monotonic()
            response = await client.post(
                f"http://127.0.0.1:{port}/v1/messages", content=conversation.body(False)
            )
            response.raise_for_status()
            taken.append(round(time.monotonic() - began, 1))
    return taken


async def call(client, port, conversation, tally):
    url, chunks, last = f"http://127.0.0.1:{port}/v1/messages", [], time.monotonic()
    async with client.stream("POST", url, content=conversation.body(True)) as response:
        async for chunk in response.aiter_raw():
            waited, last = time.monotonic() - last, time.monotonic()
            if not chunks:
                tally.first_bytes.append(waited)
            elif b"text_delta" in chunk:
                tally.delays.append(max(waited - PAUSE, 0))
            chunks.append(chunk)
    content = b"".join(chunks)
    assert response.status_code == 200, content
    assert set(MARKER.findall(content)) == {conversation.marker.encode()}, "another session's text"
    return streamed_content(content)


async def sample_memory(process, seconds):
    samples = []
    for _ in range(10):
        await asyncio.sleep(seconds / 10)
        samples.append(round(process.memory_info().rss / 1e6))
    return samples


async def load(arguments, process, port, direct_port):
    until, proxied, direct = time.monotonic() + arguments.seconds, Tally(), Tally()
    async with asyncio.TaskGroup() as group:
        memory = group.create_task(sample_memory(process, arguments.seconds))
        newcomers = group.create_task(bring_long_histories(port, until))
        for target, sessions, tally in (
            (port, arguments.sessions, proxied),
            (direct_port, DIRECT_SESSIONS, direct),
        ):
            for number in range(sessions):
                start_after = number / sessions * DELTAS * PAUSE
                group.create_task(converse(target, number, start_after, until, arguments.rounds, tally))
    print(f"Through refold: {proxied}\nDirect: {direct}")
    print(f"Seconds for each newcomer: {newcomers.result()}")
    print(f"Memory in MB, at each tenth of the run: {memory.result()}")
    return proxied.errors.total()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sessions", type=int, default=200)
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--rounds", type=int, help="Replace each session after this many. Default: never.")
    parser.add_argument("--postgres", metavar="URL", help="An empty database. Default: a new SQLite file.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, upstream() as (_, direct_port, _):
        folder = Path(name)
        store = arguments.postgres or folder / "refold.db"
        command = [Path(sys.executable).with_name("refold"), "serve", "--store", store]
        command += ["--ceiling", CEILING, "--anthropic-upstream", f"http://127.0.0.1:{direct_port}"]
        with (
            (folder / "serve.log").open("w") as log,
            started(lambda port: [*command, "--port", port], stderr=log) as (server, port, _),
        ):
            errors = asyncio.run(load(arguments, psutil.Process(server.pid), port, direct_port))
            page = httpx2.get(f"http://127.0.0.1:{port}/metrics").text
        metrics = {family.name: family.samples for family in text_string_to_metric_families(page)}
        for metric in ("refold_folds", "refold_hidden_turns", "refold_store_failures", "process_cpu_seconds"):
            print(f"{metric}: {metrics[metric][0].value:,.0f}")
        if not arguments.postgres:
            print(f"Store: {sum(file.stat().st_size for file in folder.glob('refold.db*')) / 1e6:.0f} MB")
        faults = (folder / "serve.log").read_text().count("Traceback")
    print(f"{faults} faults logged. Load average {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores")
    sys.exit(bool(errors or faults or metrics["refold_store_failures"][0].value))


if __name__ == "__main__":
    main()
