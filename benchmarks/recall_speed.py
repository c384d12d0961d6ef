"""How long recall and a write take: as a scope grows, and beside Mem0.

python benchmarks/recall_speed.py scale longmemeval_s.json --passages 100000 [--store postgresql://...]
python benchmarks/recall_speed.py compare longmemeval_s.json STORE...    (each filled by `scale`)
python benchmarks/recall_speed.py mem0 locomo10.json MODEL_FOLDER    (where Mem0 is installed too)

`scale` fills a scope with LongMemEval's sessions, repeated, and asks its questions, without embeddings.
`compare` asks each question of several such stores in turn.

`mem0` needs mem0ai, fastembed, spacy and en_core_web_sm, and MODEL_FOLDER is a download of
Xenova/all-MiniLM-L6-v2. Mem0 runs without extraction, on local Qdrant, with its BM25 and spaCy extras.
The two take turns in one process, on one LoCoMo conversation. Mem0 embeds each text and refold does not.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from recall_quality import History, locomo, longmemeval

from refold import Refold
from refold.memory.search.passages import split


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def report(title: str, times: Sequence[float]) -> None:
    median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    print(
        f"{title:<52}median {median:6.1f} ms   95th percentile {slow:6.1f} ms   load {os.getloadavg()[0]:.1f}"
    )


def endless_sessions(histories: Sequence[History]) -> Iterator[tuple[float, list[dict[str, str]]]]:
    """The data over and over. A number in the opening keeps each copy a session of its own."""
    numbers = count()
    while True:
        for history in histories:
            for at, (first, *rest) in filter(lambda session: session[1], history.sessions):
                yield at, [{**first, "content": f"{next(numbers)}. {first['content']}"}, *rest]


def scale(data: Path, passages: int, store: str) -> None:
    histories = list(longmemeval(data))
    questions = [question.text for history in histories for question in history.questions]
    sessions = endless_sessions(histories)
    with Refold(store) as rf:

        def fill(scope: str, size: int) -> None:
            while size > 0:
                at, messages = next(sessions)
                rf.ingest(messages, at=at, scope=scope)
                size -= sum(1 for message in messages for _ in split(message["content"]))
            rf.recall("catch up", scope=scope, wait=True)

        def recall(title: str, scope: str, **filters: Any) -> None:
            report(
                title, [milliseconds(partial(rf.recall, q, scope=scope, **filters)) for q in questions * 2]
            )

        if not rf.recall(questions[0], scope="large"):
            fill("small", 2_000)
            recall("2,000 passages, alone in the store", "small")
            seconds = milliseconds(partial(fill, "large", passages)) / 1000
            print(f"archived and indexed {passages:,} passages in {seconds:.0f} s")
        recall(f"2,000 passages, beside {passages:,} in another scope", "small")
        recall(f"{passages:,} passages", "large")
        recall(f"{passages:,} passages, filtered by date", "large", since="2023-05-25")
        if Path(store).exists():
            print(f"the store takes {Path(store).stat().st_size / 1e6:.0f} MB")


def compare(data: Path, stores: Sequence[str]) -> None:
    questions = [question.text for history in longmemeval(data) for question in history.questions]
    times = defaultdict(list)
    with ExitStack() as stack:
        opened = {store: stack.enter_context(Refold(store, "large")) for store in stores}
        for question in questions * 2:
            for store, rf in opened.items():
                times[store].append(milliseconds(partial(rf.recall, question)))
    for store, measured in times.items():
        ratio = statistics.median(measured) / statistics.median(times[stores[0]])
        report(f"{store[-40:]}: {ratio:.1f} times", measured)


def open_mem0(folder: str, model: Path) -> Any:
    """Without extraction, and with MiniLM, BM25 and spaCy. Nothing is downloaded."""
    os.environ |= {"MEM0_TELEMETRY": "False", "MEM0_DIR": folder}
    from fastembed import SparseTextEmbedding, TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from mem0 import Memory
    from mem0.embeddings import fastembed
    from spacy.lang.en.stop_words import STOP_WORDS

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), 384)
    fastembed.TextEmbedding = partial(TextEmbedding, specific_model_path=str(model))
    vectors = {"path": f"{folder}/qdrant", "embedding_model_dims": 384, "on_disk": True}
    memory = Memory.from_config(
        {
            "llm": {"provider": "openai", "config": {"api_key": "unused"}},
            "embedder": {"provider": "fastembed", "config": {"model": name, "embedding_dims": 384}},
            "vector_store": {"provider": "qdrant", "config": vectors},
            "history_db_path": f"{folder}/history.db",
        }
    )
    memory.vector_store._bm25_encoder = SparseTextEmbedding(
        "Qdrant/bm25", specific_model_path=folder, stopwords=STOP_WORDS
    )
    return memory


def beside_mem0(data: Path, model: Path, folder: str) -> None:
    """The two take turns, so that a busy machine slows both alike."""
    history = list(locomo(data, "prefix"))[1]
    mem0 = open_mem0(folder, model)
    times = defaultdict(list)
    with Refold(Path(folder, "refold.db"), scope="log") as rf:
        for at, messages in history.sessions:
            for number, message in enumerate(messages, 1):
                writes = {
                    "write: Mem0 add": partial(mem0.add, [message], user_id="ann", infer=False),
                    "write: refold ingest": partial(rf.ingest, messages[:number], at=at),
                    "write: refold, indexing it": partial(rf.engine.memory.index.catch_up, "log"),
                    "write: refold remember": partial(rf.remember, message["content"], scope="records"),
                }
                for title, write in writes.items():
                    times[title].append(milliseconds(write))
        for question in history.questions:
            searches = {
                "search: Mem0": partial(mem0.search, question.text, top_k=10, filters={"user_id": "ann"}),
                "search: refold, the log": partial(rf.recall, question.text),
                "search: refold, records": partial(rf.recall, question.text, scope="records"),
            }
            for title, search in searches.items():
                times[title].append(milliseconds(search))
    print(f"{len(times['write: Mem0 add'])} turns, {len(history.questions)} questions")
    for title, measured in times.items():
        report(title, measured)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    growing, filled, peer = map(commands.add_parser, ("scale", "compare", "mem0"))
    growing.add_argument("data", type=Path)
    growing.add_argument("--passages", type=int, default=100_000)
    growing.add_argument("--store", help="empty, or filled by an earlier run; by default a temporary file")
    filled.add_argument("data", type=Path)
    filled.add_argument("stores", nargs="+")
    peer.add_argument("data", type=Path)
    peer.add_argument("model", type=Path, help="a download of Xenova/all-MiniLM-L6-v2")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.command == "scale":
            scale(options.data, options.passages, options.store or f"{folder}/store.db")
        elif options.command == "compare":
            compare(options.data, options.stores)
        else:
            beside_mem0(options.data, options.model, folder)


if __name__ == "__main__":
    main()
