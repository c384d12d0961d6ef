"""Every memory call, command and MCP tool, on a usual store and on one of ten times its size.

python benchmarks/memory_speed.py TRANSCRIPTS... [--only python|tool|mcp|command|start]

The published stores have 10 recorded sessions and 200 records, and ten times as many. They have no
checkpoints, which forgetting a record would also rewrite.
"""

import argparse
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from typing import Any

import mcp
from anyio.from_thread import start_blocking_portal
from recall_speed import milliseconds

from refold import Refold
from refold.memory import briefing
from refold.replay.transcripts import find_transcripts, read_transcript
from refold.wire.dialects import DIALECTS
from refold.wire.message import Text

SESSIONS, RECORDS = 10, 200  # in the usual store
SCOPE = "project"
REFOLD = str(Path(sys.executable).with_name("refold"))

Messages = list[dict[str, Any]]
# Making a case sets it up, and calling it is what is timed.
Cases = Iterator[tuple[str, Callable[[], object]]]


class Material:
    """Real sessions, and records made of their sentences. A number keeps each copy apart."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._histories = [read_transcript(path).messages for path in find_transcripts(paths)]
        random.Random(0).shuffle(self._histories)
        read = DIALECTS["anthropic"].read
        replies = (read(message) for each in self._histories for message in each[1::2])
        prose = " ".join(part.text for reply in replies for part in reply.of(Text))
        self._sentences = cycle(dict.fromkeys(re.findall(r"[A-Z][^.\n]{50,200}\.", prose)))
        self._numbers = count(int(time.time()))  # new ones, also for a store that was kept

    def sentence(self) -> str:
        return f"{next(self._sentences)} ({next(self._numbers)})"

    def query(self) -> str:
        return " ".join(self.sentence().split()[:6])

    def sessions(self, number: int) -> Iterator[Messages]:
        for messages in islice(cycle(self._histories), number):
            yield [{"role": "user", "content": self.sentence()}, *messages[1:]]


def fill(store: Path, material: Material, times: int) -> None:
    with Refold(store, SCOPE) as rf:
        for messages in material.sessions(SESSIONS * times):
            rf.ingest(messages)
        for _ in range(RECORDS * times):
            rf.remember(material.sentence())
        rf.recall("catch up", wait=True)


def in_python(rf: Refold, material: Material) -> Cases:
    record = rf.remember(material.sentence())
    [messages] = material.sessions(1)
    [ref] = rf.ingest([{"role": "user", "content": (said := material.sentence())}])
    rf.recall("catch up", wait=True)
    yield "remember", partial(rf.remember, material.sentence())
    yield "remember, with a quote", partial(rf.remember, material.sentence(), quote=said)
    yield "correct", partial(rf.correct, record, material.sentence())
    for call in (rf.history, rf.pin, rf.unpin):
        yield call.__name__, partial(call, record)
    yield "recall", partial(rf.recall, material.query())
    yield "recall, as of a time", partial(rf.recall, material.query(), as_of=record.at)
    yield "a session's briefing", partial(briefing.opening, rf.engine.memory, SCOPE, material.sentence())
    yield "records", rf.records
    yield "read", partial(rf.read, ref)
    yield "ingest 40 messages", partial(rf.ingest, messages[:40])
    rf.recall("catch up", wait=True)
    yield "forget a record", partial(rf.forget, record)
    yield "forget an entry", partial(rf.forget, ref)
    session = rf.recall(messages[0]["content"], kind="passage", since=record.at)[0].session
    yield "forget_session", partial(rf.forget_session, str(session))
    rf.remember(material.sentence(), scope="another")
    yield "forget_scope", partial(rf.forget_scope, "another")


def by_the_memory_tool(rf: Refold, material: Material) -> Cases:
    path, moved = "/memories/notes.md", "/memories/old/notes.md"
    commands = {
        "create": {
            "path": path,
            "file_text": "\n".join(["Title", *(material.sentence() for _ in range(20))]),
        },
        "view": {"path": "/memories"},
        "str_replace": {"path": path, "old_str": "Title\n", "new_str": "Notes\n"},
        "insert": {"path": path, "insert_line": 1, "insert_text": material.sentence()},
        "rename": {"old_path": path, "new_path": moved},
        "delete": {"path": moved},
    }
    for name, arguments in commands.items():
        yield name, partial(rf.memory_tool().call, {"command": name, **arguments})


def over_mcp(call: Callable[..., None], rf: Refold, material: Material) -> Cases:
    record = rf.remember(material.sentence(), author="agent").id
    [hit] = rf.recall("the test fails", 1, kind="passage")
    yield "refold_recall, a query", partial(call, "refold_recall", query=material.query())
    yield "refold_recall, a ref", partial(call, "refold_recall", ref=hit.ref)
    yield "refold_remember", partial(call, "refold_remember", text=material.sentence())
    yield "refold_correct", partial(call, "refold_correct", id=record, text=material.sentence())
    yield "refold_why", partial(call, "refold_why", id=record)
    yield "refold_forget", partial(call, "refold_forget", id=record)


def by_command(rf: Refold, material: Material, only: Sequence[str] = ()) -> Cases:
    store = rf.engine.database.path
    assert store
    record, export, copy = rf.remember(material.sentence()).id, f"{store}.jsonl", store.with_suffix(".copy")
    copy.unlink(missing_ok=True)
    commands: dict[str, list[str]] = {
        "--help": [],
        "remember": [material.sentence()],
        "recall": [material.query()],
        "correct": [record, material.sentence()],
        "why": [record],
        "pin": [record],
        "show": [record],
        "forget": [record],
        "export": [export],
        "export --verbatim": [export],
        "import": [export, "--store", str(copy)],
        "prune --older-than 90d": [],
        "prune --compact": [],
    }
    settings = {**os.environ, "REFOLD_STORE": str(store), "REFOLD_SCOPE": SCOPE}
    for name in only or commands:
        command = [REFOLD, *name.split(), *commands[name]]
        yield name, partial(subprocess.run, command, env=settings, check=True, stdout=subprocess.DEVNULL)


def measure(store: Path, material: Material, only: Sequence[str]) -> dict[str, float]:
    server = mcp.StdioServerParameters(command=REFOLD, args=["mcp", "--store", str(store), "--scope", SCOPE])
    times = defaultdict(list)
    with (
        Refold(store, SCOPE) as rf,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(mcp.Client(server)) as client,
    ):

        def call(tool: str, **arguments: str) -> None:
            result = portal.call(client.call_tool, tool, arguments)
            assert not result.is_error, result.content

        ways: dict[str, tuple[Callable[[Refold, Material], Cases], int]] = {
            "python": (in_python, 5),
            "tool": (by_the_memory_tool, 5),
            "mcp": (partial(over_mcp, call), 5),
            "command": (by_command, 1),
            "start": (partial(by_command, only=("--help", "recall", "remember", "show")), 11),
        }
        for way in only or ways:
            cases, rounds = ways[way]
            for _ in range(rounds):
                for name, case in cases(rf, material):
                    times[f"{way}: {name}"].append(milliseconds(case))
    return {name: statistics.median(each) for name, each in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcripts", type=Path, nargs="+", help="files or folders")
    ways = ["python", "tool", "mcp", "command", "start"]
    parser.add_argument("--only", action="append", choices=ways, default=[])
    parser.add_argument("--keep", type=Path, help="a folder that keeps the filled stores between runs")
    options = parser.parse_args()
    material = Material(options.transcripts)
    sizes, results = [], []
    with tempfile.TemporaryDirectory() as folder:
        for times in (1, 10):
            filled = Path(options.keep or folder, f"filled-{times}.db")
            if not filled.exists():
                fill(filled, material, times)
            sizes.append(f"{filled.stat().st_size / 1e6:.0f} MB")
            store = Path(shutil.copy(filled, Path(folder, f"{times}.db")))
            results.append(measure(store, material, options.only))
    print(f"{'median, in ms':<36}{sizes[0]:>10}{sizes[1]:>10}{'ratio':>8}    load {os.getloadavg()[0]:.1f}")
    for name, small in results[0].items():
        print(f"{name:<36}{small:>10.1f}{results[1][name]:>10.1f}{results[1][name] / small:>8.1f}")


if __name__ == "__main__":
    main()
