"""What `auto_recall` puts in the request of a chat that has no tools, and how long it takes.

python benchmarks/auto_recall.py quality LOCOMO.json LONGMEMEVAL_S.json
python benchmarks/auto_recall.py requests LONGMEMEVAL_S.json FOLDER     (for a reader to answer from)
python benchmarks/auto_recall.py speed LONGMEMEVAL_S.json [--passages 100000]

The test of relevance was fitted on the first three LoCoMo conversations, every second LongMemEval history and
every second unrelated turn. The rest is reported as held out.

Each question opens a chat. An evidence turn counts if a passage of it is in the request.
"""

import argparse
import json
import re
import statistics
import tempfile
import time
from collections import defaultdict
from itertools import chain, zip_longest
from pathlib import Path

import anthropic
import httpx2
from recall_quality import History, locomo, longmemeval
from recall_speed import endless_sessions, report

from refold import Refold
from refold.memory.search.passages import split
from refold.replay.standin import StandIn
from refold.store import log
from refold.wire.size import tokens_in

UNRELATED = Path(__file__).with_name("unrelated_turns.txt").read_text().splitlines()
GRADED = 60


class Chat:
    """A wrapped client whose every question opens a conversation."""

    def __init__(self, store: Path, **settings: bool) -> None:
        self.now = time.time()
        self.rf = Refold(store, clock=lambda: self.now, **settings)
        self.rf.engine.listeners.append(lambda report: setattr(self, "_session", report.session))
        self._standin = StandIn(thinking=False)
        http = httpx2.Client(transport=self._standin)
        self._client = self.rf.wrap(anthropic.Anthropic(api_key="dummy", http_client=http))

    def ask(self, scope: str, question: str) -> list[str]:
        """The texts of the request that went upstream."""
        self._client.messages.create(
            model="claude-sonnet-5",
            max_tokens=100,
            messages=[{"role": "user", "content": question}],
            extra_headers={"x-refold-scope": scope},
        )
        contents = [message["content"] for message in self._standin.calls.pop().body["messages"]]
        return [
            text
            for each in contents
            for text in ([each] if isinstance(each, str) else [b["text"] for b in each])
        ]

    def ask_and_undo(self, scope: str, question: str) -> list[str]:
        texts = self.ask(scope, question)
        self.undo()
        return texts

    def undo(self) -> None:
        """So that no question is found by a later one."""
        memory = self.rf.engine.memory
        with memory.database.write() as connection:
            newest = log.latest_call(connection, self._session)
            memory.index.remove(connection, [newest.request, newest.reply])

    def learn(self, scope: str, history: History) -> list[list[str]]:
        self.now = history.asked_at or max(at for at, _ in history.sessions) + 86_400
        refs = [self.rf.ingest(messages, at=at, scope=scope) for at, messages in history.sessions]
        self.rf.engine.memory.index.catch_up(scope)
        return refs


def quality(folder: Path, locomo_file: Path, longmemeval_file: Path) -> None:
    sets = {"LoCoMo": list(locomo(locomo_file)), "LongMemEval": list(longmemeval(longmemeval_file))}
    chat, scores, largest = Chat(folder / "store.db", auto_recall=True), defaultdict(list), 0
    for (name, histories), others in zip(sets.items(), reversed(sets.values()), strict=True):
        foreign = [question.text for history in others for question in history.questions]
        share = (
            1 if name == "LoCoMo" else 15
        )  # of the unrelated turns, each history is asked one in this many
        for number, history in enumerate(histories):
            scope, held_out = f"{name}-{number}", number >= 3 if name == "LoCoMo" else number % 2 == 1
            refs = chat.learn(scope, history)
            found: list[tuple[str, bool, float]] = []
            for question in history.questions:
                added = "\n".join(chat.ask_and_undo(scope, question.text)[1:])
                largest = max(largest, tokens_in(added))
                places = question.evidence
                cited = [f"[{refs[session][turn]}]" in added for session, turn in places]
                whole = [
                    letters(history.sessions[s][1][turn]["content"]) in letters(added) for s, turn in places
                ]
                found += [("evidence turns quoted", held_out, statistics.mean(cited))]
                found += [("evidence turns quoted whole", held_out, statistics.mean(whole))]
            for place in range(number // 2 % share, len(UNRELATED), share):
                quiet = len(chat.ask_and_undo(scope, UNRELATED[place])) == 1
                found += [("nothing added to an unrelated turn", held_out and place % 2 == 1, quiet)]
            for text in foreign[number :: len(histories) * (1 if name == "LoCoMo" else 3)]:
                found += [
                    (
                        "nothing added to the other set's question",
                        held_out,
                        len(chat.ask_and_undo(scope, text)) == 1,
                    )
                ]
            for what, unseen, score in found:
                scores[name, what].append((unseen, score))
    for (name, what), pairs in scores.items():
        parts = ([score for _, score in pairs], [score for unseen, score in pairs if unseen])
        every, unseen = (f"{100 * statistics.mean(part):5.1f}% of {len(part):<4}" for part in parts)
        print(f"{name:<13}{what:<44}{every} held out: {unseen}")
    print(f"the largest addition was {largest} tokens")


def letters(text: str) -> str:
    return re.sub(r"\W", "", text)


def requests(folder: Path, data: Path, output: Path) -> None:
    """The kinds of question take turns, each in the order of the file."""
    by_kind = defaultdict(list)
    for history in longmemeval(data):
        by_kind[history.questions[0].kind].append(history)
    chosen = list(filter(None, chain.from_iterable(zip_longest(*by_kind.values()))))[:GRADED]
    chat, references = Chat(folder / "store.db", auto_recall=True), {}
    (output / "requests").mkdir(parents=True, exist_ok=True)
    for number, history in enumerate(chosen, 1):
        [question], name = history.questions, f"{number:02}"
        chat.learn(name, history)
        texts = chat.ask(name, question.text)
        (output / "requests" / f"{name}.txt").write_text("\n\n".join(texts) + "\n")
        references[name] = {"kind": question.kind, "question": question.text, "answer": question.answer}
    (output / "references.json").write_text(json.dumps(references, indent=1, ensure_ascii=False))


def speed(store: Path, data: Path, passages: int) -> None:
    """The same call with and without, in turns, by this thread's CPU time and by the clock."""
    histories = list(longmemeval(data))
    plain, recalling = Chat(store), Chat(store, auto_recall=True)
    sessions, size = (
        endless_sessions(histories),
        0 if plain.rf.recall("the first day", scope="large") else passages,
    )
    while size > 0:
        at, messages = next(sessions)
        plain.rf.ingest(messages, at=at, scope="large")
        size -= sum(1 for message in messages for _ in split(message["content"]))
    plain.rf.engine.memory.index.catch_up("large")
    questions = [history.questions[0].text for history in histories]
    for title, texts in (("questions", questions), ("unrelated turns", UNRELATED)):
        added = defaultdict(list)
        for text in texts:
            marks = []
            for chat in (plain, recalling):
                plain.rf.engine.memory.index.catch_up("large")
                marks.append((time.thread_time(), time.perf_counter()))
                chat.ask("large", text)
                marks.append((time.thread_time(), time.perf_counter()))
                chat.undo()
            for column, clock in enumerate(("CPU", "clock")):
                a, b, c, d = (mark[column] for mark in marks)
                added[clock].append(1000 * ((d - c) - (b - a)))
        for clock, times in added.items():
            report(f"added to {title}, {clock}", times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["quality", "requests", "speed"])
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--passages", type=int, default=100_000)
    parser.add_argument("--store", type=Path, help="for speed: empty, or filled by an earlier run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.what == "speed":
            speed(options.store or Path(folder, "store.db"), *options.paths, options.passages)
        else:
            (quality if options.what == "quality" else requests)(Path(folder), *options.paths)


if __name__ == "__main__":
    main()
