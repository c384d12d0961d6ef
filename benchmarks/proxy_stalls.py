"""How long a stream's events are held up while the proxy folds another session's history.

    scripts/loopback-only .venv/bin/python benchmarks/proxy_stalls.py

Ten sessions stream through the proxy and ten straight from the upstream, at the same time. Each gets 20
events a second, in replies of five seconds. Newcomers arrive one after another for the whole run, each with 3
MB of history that is archived, folded and searched in one call. So the proxy is never without such work.

An event's delay is the time since the one before it, less the upstream's pause.
"""

import argparse
import asyncio
import gc
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from proxy_streams import Tally, call, long_history, marked_excerpts, new_client, percentile, refold_serve
from proxy_upstream import Conversation, upstream

STREAMS, DELTAS, PAUSE = 10, 100, 0.05


async def converse(port, number, until, tally):
    conversation = Conversation(f"marker{number}x", DELTAS, PAUSE)
    excerpts = marked_excerpts(conversation.marker)
    await asyncio.sleep(number / STREAMS * (DELTAS + 1) * PAUSE)
    async with new_client() as client:
        while time.monotonic() < until:
            if reply := await call(client, port, conversation, tally):
                conversation.add_round(reply, next(excerpts))


async def stream(ports, until):
    tallies = {port: Tally() for port in ports}
    await asyncio.gather(*(converse(port, n, until, tallies[port]) for port in ports for n in range(STREAMS)))
    return tallies.values()


def bring_long_histories(port, until):
    async def bring():
        async with new_client() as client:
            while time.monotonic() < until + DELTAS * PAUSE:  # when the last stream ends
                await call(client, port, long_history(f"marker00{tally.calls}x"), tally)

    tally = Tally()
    asyncio.run(bring())
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=int, default=30)
    arguments = parser.parse_args()
    gc.disable()  # a pause of the client's own would count as a delay
    with tempfile.TemporaryDirectory() as folder, upstream() as (_, direct_port, _):
        store = os.environ.get("REFOLD_TEST_POSTGRES") or Path(folder, "refold.db")
        with (
            refold_serve(store, direct_port, stderr=subprocess.DEVNULL) as (_, port, _),
            ProcessPoolExecutor(1) as elsewhere,
        ):
            until = time.monotonic() + arguments.seconds
            bringing = elsewhere.submit(bring_long_histories, port, until)
            proxied, direct = asyncio.run(stream([port, direct_port], until))
            newcomers = bringing.result()
    print(f"Through refold: {proxied}\nDirect: {direct}\nNewcomers: {newcomers}")
    ratio = percentile(proxied.delays, 99) / percentile(direct.delays, 99)
    print(f"At p99, an event's delay is {ratio:.1f} times that of no proxy.")
    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    sys.exit(bool(proxied.errors or direct.errors or newcomers.errors))


if __name__ == "__main__":
    main()
