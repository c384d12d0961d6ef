"""How long the inspector's pages take over loopback HTTP, with one replayed transcript in the store.

python benchmarks/ui_speed.py TRANSCRIPT
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import httpx2

from refold import Refold
from refold.replay.compare import refold_manager
from refold.replay.player import replay
from refold.replay.transcripts import read_transcript
from refold.reports import session_reports
from refold.ui.server import Inspector
from refold.wire.chain import ref_of

REPEATS = 10
RECORDS = 200


def pages_of(store: Path) -> dict[str, list[str]]:
    with Refold(store, "benchmark") as refold:
        records = [refold.remember(f"Service {n} deploys on day {n % 7}.") for n in range(RECORDS)]
        report = max(session_reports.sessions(refold.engine.database), key=lambda each: each.calls)
        calls = session_reports.calls(refold.engine.database, report.id)
    session = f"/sessions/{report.id}"
    print(f"{report.calls} calls, {report.folds} folds, {RECORDS} records")
    return {
        "sessions": ["/"] * REPEATS,
        "one session": [session] * REPEATS,
        "its calls": [f"{session}/calls"] * REPEATS,
        "a call's window": [
            f"{session}/calls/{call.number}" for call in calls if call.decision.fold or call.number % 10 == 1
        ],
        "an original": [f"/refs/{ref_of(call.request)}" for call in calls[::10]],
        "search of the session": [f"{session}/search?q=test+failed"] * REPEATS,
        "memory": ["/memory"] * REPEATS,
        "search of memory": ["/memory?q=deploys"] * REPEATS,
        "a record": [f"/refs/{record}" for record in records[:REPEATS]],
    }


def milliseconds(client: httpx2.Client, url: httpx2.URL) -> float:
    start = time.perf_counter()
    client.get(url).raise_for_status()
    return 1_000 * (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcript", type=Path)
    transcript = read_transcript(parser.parse_args().transcript)
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "refold.db"
        with refold_manager(store) as manager:
            replay(transcript, manager)
        pages = pages_of(store)
        with (
            Inspector(store) as inspector,
            inspector.in_background() as address,
            httpx2.Client(trust_env=False) as client,
        ):
            home = httpx2.URL(address)
            print(f"{'ms':<24}{'first':>7}{'median':>8}{'worst':>7}")
            for name, paths in pages.items():
                times = [
                    milliseconds(client, home.join(path).copy_merge_params(home.params)) for path in paths
                ]
                print(f"{name:<24}{times[0]:>7.0f}{statistics.median(times):>8.0f}{max(times):>7.0f}")


if __name__ == "__main__":
    main()
