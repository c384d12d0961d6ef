"""Many streaming sessions through proxies on one store: errors, text that crosses over, stalls and cost.

    scripts/loopback-only scripts/with-postgres .venv/bin/python benchmarks/proxy_load.py

Each call goes to a proxy chosen at random. Without `with-postgres`, the store is a new SQLite file.

Half of the sessions have a scope each and half have none. All of them fold and recall. Each carries a marker,
and the upstream refuses a request that holds another's. Twice a minute a newcomer brings 3 MB of history,
which is archived, folded and searched in one call. A few more sessions bypass the proxies, to show how much
of any delay is the machine's.

Each reply is 40 events, and each round adds 3 KB to a history that never ends. An open call holds its
history, so that much memory must grow. The rest is caches, which `--start-megabytes 1` fills to their limits.
"""

import argparse
import asyncio
import os
import random
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx2
import psutil
from prometheus_client.parser import text_string_to_metric_families
from proxy_stores import PostgresqlMeter, SqliteMeter
from proxy_streams import Tally, call, long_history, marked_excerpts, new_client, refold_serve
from proxy_upstream import Conversation, upstream

DELTAS = 40
CEILING = 12_000  # tokens, so that a session folds every minute or two
DIRECT_SESSIONS = 10


async def converse(ports, number, conversation, start_after, until, tally):
    excerpts, chance = marked_excerpts(conversation.marker), random.Random(number)
    await asyncio.sleep(start_after)
    async with new_client() as client:
        if number % 2:  # each its own, since recall reaches every session of a scope
            client.headers["x-refold-scope"] = f"team/{conversation.marker}"
        while time.monotonic() < until:
            if reply := await call(client, chance.choice(ports), conversation, tally):
                conversation.add_round(reply, next(excerpts))


async def bring_long_histories(ports, pause, until, tally):
    async with new_client() as client:
        while time.monotonic() + pause < until:
            await asyncio.sleep(pause)
            port = ports[tally.calls % len(ports)]
            await call(client, port, long_history(f"marker00{tally.calls}x"), tally)


async def watch(seconds, proxies, store, conversations):
    print("Second  All histories, MB  Connections  Each proxy's memory, MB")
    for tenth in range(1, 11):
        await asyncio.sleep(seconds / 10)
        history = sum(each.size for each in conversations) / 1e6
        memory = "  ".join(f"{proxy.memory_info().rss / 1e6:.0f}" for proxy in proxies)
        connections = await asyncio.to_thread(store.connections)
        print(f"{seconds * tenth / 10:6.0f}  {history:17.1f}  {connections:11}  {memory}", flush=True)


async def load(arguments, proxies, direct_port, store):
    until, ports = time.monotonic() + arguments.seconds, list(proxies)
    tallies = {"Through refold": Tally(), "Direct": Tally(), "Newcomers": Tally()}
    pause = arguments.reply_seconds / DELTAS
    proxied, direct = (
        [Conversation(f"marker{number}x", DELTAS, pause) for number in range(count)]
        for count in (arguments.sessions, DIRECT_SESSIONS)
    )
    for conversation in proxied:
        conversation.grow_to(arguments.start_megabytes * 1e6, marked_excerpts(conversation.marker))
    async with asyncio.TaskGroup() as group:
        group.create_task(watch(arguments.seconds, proxies.values(), store, proxied))
        group.create_task(bring_long_histories(ports, arguments.newcomer_pause, until, tallies["Newcomers"]))
        for targets, conversations, name in (
            (ports, proxied, "Through refold"),
            ([direct_port], direct, "Direct"),
        ):
            for number, conversation in enumerate(conversations):
                start_after = number / len(conversations) * arguments.reply_seconds
                group.create_task(converse(targets, number, conversation, start_after, until, tallies[name]))
    return tallies


def counted(ports, metric):
    pages = (httpx2.get(f"http://127.0.0.1:{port}/metrics").text for port in ports)
    families = (family for page in pages for family in text_string_to_metric_families(page))
    return sum(family.samples[0].value for family in families if family.name == metric)


def used(proxies, store):
    cpu = sum(sum(proxy.cpu_times()[:2]) for proxy in proxies.values())
    return {"ms of CPU in the proxies": cpu * 1000, **store.totals()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sessions", type=int, default=200)
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--proxies", type=int, default=2)
    parser.add_argument("--reply-seconds", type=float, default=8)
    parser.add_argument("--newcomer-pause", type=float, default=30, help="In seconds.")
    parser.add_argument("--start-megabytes", type=float, default=0, help="Of each history.")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = os.environ.get("REFOLD_TEST_POSTGRES")
        store = PostgresqlMeter(url) if url else SqliteMeter(folder / "refold.db")
        log = stack.enter_context((folder / "serve.log").open("a"))
        _, direct_port, _ = stack.enter_context(upstream())
        proxies = {}
        for _ in range(arguments.proxies):
            server = refold_serve(store.location, direct_port, "--ceiling", CEILING, stderr=log)
            process, port, _ = stack.enter_context(server)
            proxies[port] = psutil.Process(process.pid)
        before = used(proxies, store)
        tallies = asyncio.run(load(arguments, proxies, direct_port, store))
        for name, tally in tallies.items():
            print(f"{name}: {tally}")
        calls = tallies["Through refold"].calls + tallies["Newcomers"].calls
        print("For each call, with the newcomers' work spread over all:")
        for name, total in used(proxies, store).items():
            print(f"  {(total - before[name]) / calls:8.2f} {name}")
        folds, recalls, store_failures = (
            counted(proxies, f"refold_{name}") for name in ("folds", "hidden_turns", "store_failures")
        )
        faults = (folder / "serve.log").read_text().count("Traceback")
    print(f"{folds:,.0f} folds, {recalls:,.0f} recalls, {store_failures:.0f} store failures, {faults} faults")
    print(f"Load average {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores")
    sys.exit(bool(faults or store_failures or any(tally.errors for tally in tallies.values())))


if __name__ == "__main__":
    main()
