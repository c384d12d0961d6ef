"""Search by meaning: embedding passages and records, and finding the ones that are close to a query."""

from collections.abc import Collection, Iterator, Mapping
from itertools import groupby

import msgspec
import numpy as np
from numpy.typing import NDArray

from refold import forking
from refold.memory.search import encoder
from refold.memory.search.indexing import read_entry
from refold.memory.search.passages import speaker
from refold.store import index_vectors, index_writes
from refold.store.database import Connection, Database
from refold.store.index_postings import Shelf
from refold.store.index_reads import TurnFilter
from refold.store.index_writes import PASSAGE_BITS
from refold.store.records import RecordFilter

_PASSAGES_PER_STEP = 32
_RESCORED = 400
_UNRELATED = 0.15  # the cosine of two texts that have nothing to do with each other
_SHELVES_IN_MEMORY = 256
_REVISIONS_PER_READ = 1_000


class _Sketch(msgspec.Struct, frozen=True):
    """The signs of a shelf's vectors, 48 bytes each. It only nominates, so it may hold removed passages."""

    revision: int = 0
    ids: NDArray[np.int64] = msgspec.field(default_factory=lambda: np.empty(0, np.int64))
    signs: NDArray[np.uint64] = msgspec.field(default_factory=lambda: _signs(_matrix({})))


class EmbeddingIndex:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._sketches: dict[int, _Sketch] = {}
        self._sketching = forking.lock()

    def embed(self, scope: str) -> Iterator[None]:
        """Embed the passages that lack a vector, yielding after each transaction."""
        while texts := self._unembedded(scope):
            model = encoder.load()
            vectors = {passage: _packed(model.encode(text)) for passage, text in texts.items()}
            with self._database.write() as connection:
                index_vectors.add(connection, scope, vectors)
            yield

    def embed_records(self, scope: str) -> Iterator[None]:
        while True:
            with self._database.read() as connection:
                shelf = index_writes.find_shelf(connection, scope, "records")
                texts = shelf and index_vectors.unembedded_records(connection, shelf.id, _PASSAGES_PER_STEP)
            if not texts:
                return
            vectors = {row: _packed(encoder.load().encode(text)) for row, text in texts.items()}
            with self._database.write() as connection:
                index_vectors.add_to_records(connection, vectors)
            yield

    def record_cosines(
        self, connection: Connection, shelves: Mapping[int, RecordFilter], query: str
    ) -> dict[int, float]:
        """For each record that its shelf's filter lets through, by its row in the index."""
        vectors: dict[int, bytes] = {}
        for shelf, only in shelves.items():
            vectors |= index_vectors.of_records(connection, shelf, only)
        if not vectors:
            return {}
        return dict(zip(vectors, _cosines(vectors, encoder.load().encode(query)).tolist(), strict=True))

    def closeness(
        self,
        connection: Connection,
        shelf: Shelf,
        branch: Collection[int] | None,
        only: TurnFilter,
        query: str,
        shortlist: Collection[int],
    ) -> dict[int, float]:
        """From 0 to 1, closest first, for the passages near the query and those on the shortlist."""
        target = encoder.load().encode(query)
        if branch is None and not only.conditions():
            nearest = self._nearest(connection, shelf, target)
            vectors = index_vectors.of_passages(connection, {*nearest, *shortlist})
        else:
            vectors = index_vectors.of_entries(connection, shelf.id, branch, only)
        excess = _cosines(vectors, target) - _UNRELATED
        ids = list(vectors)
        top = excess.max(initial=0.0)
        return {ids[n]: float(excess[n] / top) for n in np.argsort(-excess, kind="stable") if excess[n] > 0}

    def clear(self) -> None:
        with self._sketching:
            self._sketches.clear()

    def _unembedded(self, scope: str) -> dict[int, str]:
        with self._database.read() as connection:
            shelf = index_writes.find_shelf(connection, scope, "log")
            spans = index_vectors.unembedded(connection, shelf.id, _PASSAGES_PER_STEP) if shelf else []
            if not spans:
                return {}
            entries = index_writes.entries_at(connection, {span[0] >> PASSAGE_BITS for span in spans})
        texts: dict[int, str] = {}
        for seq, own in groupby(spans, lambda span: span[0] >> PASSAGE_BITS):
            content = read_entry(entries[seq]) if seq in entries else None
            text, prefix = (content[1].text, f"{speaker(*content)}: ") if content else ("", "")
            texts |= {passage: text[start:stop].removeprefix(prefix) for passage, start, stop in own}
        return texts

    def _nearest(self, connection: Connection, shelf: Shelf, target: NDArray[np.float32]) -> list[int]:
        sketch = self._sketch(connection, shelf)
        ids = sketch.ids
        if len(ids) > _RESCORED:
            distances = np.bitwise_count(sketch.signs ^ _signs(target[np.newaxis])).sum(axis=1)
            ids = ids[np.argpartition(distances, _RESCORED)[:_RESCORED]]
        return list(map(int, ids))

    def _sketch(self, connection: Connection, shelf: Shelf) -> _Sketch:
        with self._sketching:
            sketch = self._sketches.get(shelf.id) or _Sketch()
        if sketch.revision < shelf.revision:
            ids, signs = [sketch.ids], [sketch.signs]
            for after in range(sketch.revision, shelf.revision, _REVISIONS_PER_READ):
                until = min(after + _REVISIONS_PER_READ, shelf.revision)
                added = index_vectors.added_between(connection, shelf.id, after, until)
                ids.append(np.fromiter(added, np.int64))
                signs.append(_signs(_matrix(added)))
            sketch = _Sketch(shelf.revision, np.concatenate(ids), np.concatenate(signs))
        with self._sketching:
            self._sketches.pop(shelf.id, None)
            self._sketches[shelf.id] = sketch
            if len(self._sketches) > _SHELVES_IN_MEMORY:
                del self._sketches[next(iter(self._sketches))]
        return sketch


def _cosines(vectors: Mapping[int, bytes], target: NDArray[np.float32]) -> NDArray[np.float32]:
    matrix = _matrix(vectors).astype(np.float32)
    lengths = np.maximum(np.linalg.norm(matrix, axis=1) * np.linalg.norm(target), 1e-9)
    cosines: NDArray[np.float32] = np.einsum("ij,j->i", matrix, target) / lengths
    return cosines


def _packed(vector: NDArray[np.float32]) -> bytes:
    return bytes(np.round(vector * (127 / np.abs(vector).max())).astype(np.int8).tobytes())


def _matrix(vectors: Mapping[int, bytes]) -> NDArray[np.int8]:
    return np.frombuffer(b"".join(vectors.values()), np.int8).reshape(-1, encoder.DIMENSIONS)


def _signs(matrix: NDArray[np.int8] | NDArray[np.float32]) -> NDArray[np.uint64]:
    return np.packbits(matrix > 0, axis=1).view(np.uint64)
