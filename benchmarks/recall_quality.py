"""How often recall finds the turns that answer a question, on LoCoMo and LongMemEval-S.

python benchmarks/recall_quality.py --locomo locomo10.json --longmemeval longmemeval_s.json [--embeddings]

Recall@10 is the mean share of a question's evidence turns among the first ten hits, with one scope for
each history. The same share is given for the hits that fit in 1,000 tokens, headings included. The
published figures are for categories 1 to 4 of five LoCoMo conversations, and about a quarter of
LongMemEval-S, where the sampling error is about 2.5 points.
"""

import argparse
import gzip
import json
import re
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from refold import Refold

BUDGET = 1_000

Place = tuple[int, int]  # a session's number, and a turn's within it


@dataclass
class Question:
    text: str
    kind: str
    evidence: set[Place]
    answer: str = ""


@dataclass
class History:
    sessions: list[tuple[float, list[dict[str, str]]]]  # each with its time
    questions: list[Question]
    asked_at: float | None = None


def locomo(path: Path, speaker: str = "name") -> Iterator[History]:
    """`speaker` says where the speaker's name goes: "name" for the field, "prefix" for the text."""
    for sample in json.loads(path.read_text()):
        conversation, sessions, places = sample["conversation"], [], {}
        for key in filter(re.compile(r"session_\d+").fullmatch, conversation):
            messages = []
            for turn in conversation[key]:
                places[turn["dia_id"]] = len(sessions), len(messages)
                role = "user" if turn["speaker"] == conversation["speaker_a"] else "assistant"
                text = " ".join(filter(None, [turn["text"], turn.get("blip_caption")]))
                named = {"name": turn["speaker"], "content": text}
                prefixed = {"content": f"{turn['speaker']}: {text}"}
                messages.append({"role": role, **(named if speaker == "name" else prefixed)})
            sessions.append((_time(conversation[f"{key}_date_time"], "%I:%M %p on %d %B, %Y"), messages))
        questions = []
        for item in sample["qa"]:
            cited = re.findall(r"D\d+:\d+", " ".join(item["evidence"]))
            evidence = {places[turn] for turn in cited if turn in places}
            if evidence and item["category"] <= 4:
                questions.append(Question(item["question"], f"category {item['category']}", evidence))
        yield History(sessions, questions)


def longmemeval(path: Path) -> Iterator[History]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        for item in map(json.loads, file) if ".jsonl" in path.suffixes else json.load(file):
            sessions, evidence = [], set()
            for date, turns in zip(item["haystack_dates"], item["haystack_sessions"], strict=True):
                evidence |= {(len(sessions), n) for n, turn in enumerate(turns) if turn.get("has_answer")}
                messages = [{"role": turn["role"], "content": turn["content"]} for turn in turns]
                sessions.append((_time(date, "%Y/%m/%d (%a) %H:%M"), messages))
            if evidence and not item["question_id"].endswith("_abs"):
                question = Question(item["question"], item["question_type"], evidence, str(item["answer"]))
                yield History(sessions, [question], _time(item["question_date"], "%Y/%m/%d (%a) %H:%M"))


def _time(text: str, layout: str) -> float:
    return datetime.strptime(text, layout).replace(tzinfo=UTC).timestamp()


def measure(histories: Iterable[History], embeddings: bool) -> dict[str, list[tuple[float, float]]]:
    """For each kind of question, the share of its evidence in the first ten hits and within the budget."""
    shares = defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as folder,
        Refold(Path(folder, "store.db"), embeddings=embeddings) as rf,
    ):
        for number, history in enumerate(histories):
            scope = f"history-{number}"
            refs = [rf.ingest(messages, at=at, scope=scope) for at, messages in history.sessions]
            for question in history.questions:
                wanted = {refs[session][turn] for session, turn in question.evidence}
                ten = {hit.ref for hit in rf.recall(question.text, limit=10, scope=scope)}
                packed = {hit.ref for hit in rf.recall(question.text, limit=30, budget=BUDGET, scope=scope)}
                pair = len(wanted & ten) / len(wanted), len(wanted & packed) / len(wanted)
                shares["all"].append(pair)
                shares[question.kind].append(pair)
    return shares


def report(title: str, shares: dict[str, list[tuple[float, float]]]) -> None:
    print(f"\n{title:<32}{'questions':>10}{'recall@10':>11}{f'in {BUDGET} tokens':>16}")
    for kind, pairs in sorted(shares.items()):
        ten, packed = (100 * statistics.mean(column) for column in zip(*pairs, strict=True))
        print(f"  {kind:<30}{len(pairs):>10}{ten:>11.1f}{packed:>16.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--locomo", type=Path)
    parser.add_argument("--longmemeval", type=Path, help="JSON, or JSON lines; may be gzipped")
    parser.add_argument("--embeddings", action="store_true")
    parser.add_argument("--first", type=int, help="use only this many histories of each set")
    options = parser.parse_args()
    sets = {}
    if options.locomo:
        sets |= {f"LoCoMo, speaker as {form}": locomo(options.locomo, form) for form in ("name", "prefix")}
    if options.longmemeval:
        sets["LongMemEval-S"] = longmemeval(options.longmemeval)
    if not sets:
        parser.error("name at least one data set")
    for title, histories in sets.items():
        report(title, measure(islice(histories, options.first), options.embeddings))


if __name__ == "__main__":
    main()
