"""How long the inspector's pages take over loopback HTTP, with a replayed transcript among 200 sessions.

python benchmarks/ui_speed.py TRANSCRIPT

The store is SQLite, with an indexed log and 200 records. The published figures are for a 511-call Claude
Code session from the entireio/git-sync repository.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import httpx2

from refold import Policy, Refold
from refold.replay.compare import refold_manager
from refold.replay.player import replay
from refold.replay.standin import StandIn
from refold.replay.transcripts import read_transcript
from refold.reports import session_reports
from refold.ui.server import Inspector
from refold.wire.chain import ref_of

REPEATS = 10
RECORDS = 200
SESSIONS, CALLS_EACH = 200, 10


def add_short_sessions(store: Path) -> None:
    settings = {"model": "claude-sonnet-5", "max_tokens": 100, "system": "You fix builds. " * 300}
    with (
        Refold(store, "benchmark", Policy(holdout=0.3)) as refold,
        httpx2.Client(
            transport=refold.transport(StandIn(keep_bodies=False)),
            base_url="http://stand-in.invalid",
            headers={"anthropic-version": "2023-06-01"},
        ) as client,
    ):
        for session in range(SESSIONS):
            messages = []
            for call in range(CALLS_EACH):
                messages.append(
                    {"role": "user", "content": f"Service {session} deploys badly at step {call}."}
                )
                reply = client.post("/v1/messages", json=settings | {"messages": messages}).raise_for_status()
                messages.append({"role": "assistant", "content": reply.json()["content"]})


def pages_of(store: Path) -> dict[str, list[str]]:
    with Refold(store, "benchmark") as refold:
        records = [refold.remember(f"Service {n} deploys on day {n % 7}.") for n in range(RECORDS)]
        report = max(
            session_reports.sessions(refold.engine.database, limit=None), key=lambda each: each.calls
        )
        calls = session_reports.calls(refold.engine.database, report.id)
        for scope in ("", "benchmark"):
            refold.engine.memory.index.catch_up(scope)
    session = f"/sessions/{report.id}"
    print(f"{report.calls} calls, {report.folds} folds, {RECORDS} records, {SESSIONS} other sessions")
    return {
        "sessions": ["/"] * REPEATS,
        "sessions, filtered": ["/?q=service&order=dearest"] * REPEATS,
        "the report": ["/report"] * REPEATS,
        "one session": [session] * REPEATS,
        "its conversation": [f"{session}/messages?page={page + 1}" for page in range(REPEATS)],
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


def milliseconds(client: httpx2.Client, url: httpx2.URL) -> tuple[float, float]:
    """On the clock, and of the CPU. The server runs in this process."""
    start, used = time.perf_counter(), time.process_time()
    client.get(url).raise_for_status()
    return 1_000 * (time.perf_counter() - start), 1_000 * (time.process_time() - used)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcript", type=Path)
    transcript = read_transcript(parser.parse_args().transcript)
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "refold.db"
        with refold_manager(store) as manager:
            replay(transcript, manager)
        add_short_sessions(store)
        pages = pages_of(store)
        with (
            Inspector(store) as inspector,
            inspector.in_background() as address,
            httpx2.Client(trust_env=False) as client,
        ):
            home = httpx2.URL(address)
            print(f"{'ms':<24}{'median':>8}{'worst':>8}{'CPU':>8}{'worst':>8}")
            for name, paths in pages.items():
                times = [
                    milliseconds(client, home.join(path).copy_merge_params(home.params)) for path in paths
                ]
                figures = (
                    pick(kind) for kind in zip(*times, strict=True) for pick in (statistics.median, max)
                )
                print(f"{name:<24}" + "".join(f"{figure:>8.0f}" for figure in figures))


if __name__ == "__main__":
    main()
