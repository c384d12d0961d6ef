"""How long the first recall takes on a large history that has not been indexed.

python benchmarks/first_recall.py LONGMEMEVAL_S.json [--megabytes 100] [--compare]

Each question is asked of a fresh copy of the store, by a model whose one session holds all the text.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from recall_quality import History, Question, longmemeval
from recall_speed import endless_sessions

from refold import Refold
from refold.memory import tools
from refold.memory.caller import Caller
from refold.store import log
from refold.wire.message import ToolCall

QUESTIONS = 20


def finds(rf: Refold, caller: Caller, history: History, question: Question) -> bool:
    answer = tools.answer(rf.engine.memory, ToolCall("", "refold_recall", {"query": question.text}), caller)
    shown = [line[2:] for line in answer.text.splitlines() if line.startswith("> ") and len(line) > 40]
    evidence = [history.sessions[session][1][turn]["content"] for session, turn in question.evidence]
    return any(line in text for line in shown for text in evidence)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--compare", action="store_true", help="also ask once all is indexed")
    options = parser.parse_args()
    histories = list(longmemeval(options.data))
    messages, size = [], 0
    for _, session in endless_sessions(histories):
        messages += session
        if (size := size + sum(len(message["content"]) for message in session)) > options.megabytes * 10**6:
            break
    with tempfile.TemporaryDirectory() as folder:
        store, copy = Path(folder, "store.db"), Path(folder, "copy.db")
        with Refold(store, "large") as rf:
            tip = rf.ingest(messages)[-1]
            with rf.engine.database.read() as connection:
                branch = log.ancestry(connection, log.entries_with_ref(connection, tip)[0].id)
        caller = Caller("large", branch[0].session, 0.0, [entry.id for entry in branch], len(branch))
        del branch
        questions = [(history, history.questions[0]) for history in histories[:: len(histories) // QUESTIONS]]
        cpu, clock, hurried = [], [], 0
        for history, question in questions:
            shutil.copy(store, copy)
            with Refold(copy) as rf:
                start = time.thread_time(), time.perf_counter()
                hurried += finds(rf, caller, history, question)
                cpu.append(time.thread_time() - start[0])
                clock.append(time.perf_counter() - start[1])
        print(f"{len(messages):,} messages; evidence found for {hurried} of {len(questions)} questions")
        if options.compare:
            with Refold(store) as rf:
                rf.engine.memory.index.catch_up("large")
                print(f"once all is indexed, for {sum(finds(rf, caller, *asked) for asked in questions)}")
    for name, seconds in (("CPU", cpu), ("clock", clock)):
        print(f"{name:<6}median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s")


if __name__ == "__main__":
    main()
