"""The search index as the rest of refold uses it."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from refold.errors import InvalidInput
from refold.memory.search import indexing, records
from refold.memory.search.background import BackgroundIndexer
from refold.memory.search.query import parse
from refold.memory.search.records import FoundRecord
from refold.memory.search.terms import terms
from refold.memory.search.turns import FoundPassage, LogSearch, search_log
from refold.store import index_reads, index_writes
from refold.store.database import Connection, Database
from refold.store.index_reads import TurnFilter
from refold.store.records import RecordFilter

if TYPE_CHECKING:
    from refold.memory.search.meaning import EmbeddingIndex

# The caller's own session ranks above others, and most of all the part that it can no longer see.
_FOLDED, _IN_VIEW = 2.0, 1.2
_EMBEDDING_STEPS_AWAITED = 128  # about 4,000 passages


class Index:
    def __init__(self, database: Database, embeddings: bool = False) -> None:
        self._database = database
        self._meaning = _meaning(database) if embeddings else None
        self._background = BackgroundIndexer(self._steps)

    def close(self) -> None:
        self._background.stop()

    def search(
        self,
        query: str,
        scope: str,
        *,
        limit: int = 10,
        ancestors: Sequence[str] | None = None,
        folded: int = 0,
        session: str | None = None,
        since: float | None = None,
        until: float | None = None,
        role: str | None = None,
    ) -> list[FoundPassage]:
        """The best passage of each of the best entries of the scope. With no scope, of `ancestors` alone.

        `ancestors` are the entries of the request in hand, of which the first `folded` are out of view.
        `since` and `until` are both included.
        """
        parsed = parse(query)
        if limit <= 0 or not parsed.terms or not (scope or ancestors):
            return []
        self._prepare(scope, ancestors)
        with self._database.read() as connection:
            shelf = index_writes.find_shelf(connection, scope, "log")
            if shelf is None:
                return []
            boosts = _boosts(connection, scope, ancestors, folded) if ancestors else {}
            branch = None if scope else boosts.keys()
            only = TurnFilter(session, since, until, role)
            closeness = None
            if self._meaning:
                closeness = partial(self._meaning.closeness, connection, shelf, branch, only)
            return search_log(connection, LogSearch(parsed, shelf, only, boosts, branch, limit), closeness)

    def catch_up(self, scope: str) -> None:
        """Index, and embed, whatever the scope's log has gained."""
        _finish(self._steps(scope))

    def catch_up_soon(self, scope: str) -> None:
        self._background.request(scope)

    def add_record(self, connection: Connection, record_id: str, scope: str, text: str) -> None:
        index_writes.add_record(connection, record_id, scope, " ".join(terms(text)))

    def search_records(
        self, query: str, scopes: Sequence[str], *, limit: int = 10, only: RecordFilter | None = None
    ) -> list[FoundRecord]:
        """`only` is applied before anything is cut off."""
        parsed = parse(query)
        if limit <= 0 or not parsed.terms:
            return []
        with self._database.read() as connection:
            return records.search_records(connection, parsed, scopes, limit, only)

    def remove(self, connection: Connection, ids: Collection[str]) -> None:
        """Remove entries and records. Call it before an entry's row is deleted from the log."""
        index_writes.remove(connection, ids)

    def remove_scope(self, connection: Connection, scope: str) -> None:
        index_writes.remove_scope(connection, scope)

    def purge(self, *, records_only: bool = False) -> None:
        """Once a removal is committed, erase what the index's files still hold of it."""
        index_writes.purge_records(self._database)
        if records_only:
            return
        index_writes.purge_entries(self._database)
        if self._meaning:
            self._meaning.clear()

    def _steps(self, scope: str) -> Iterator[None]:
        yield from indexing.index_scope(self._database, scope)
        if self._meaning:
            yield from self._meaning.embed(scope)

    def _prepare(self, scope: str, ancestors: Sequence[str] | None) -> None:
        """Words are always up to date. A model's request never waits for vectors; other callers do."""
        if scope:
            _finish(indexing.index_scope(self._database, scope))
        else:
            indexing.index_branch(self._database, scope, ancestors or ())
        if self._meaning:
            awaited = _EMBEDDING_STEPS_AWAITED if ancestors is None else 0
            if len(list(islice(self._meaning.embed(scope), awaited))) == awaited:
                self.catch_up_soon(scope)


def _boosts(connection: Connection, scope: str, ancestors: Sequence[str], folded: int) -> dict[int, float]:
    seqs = index_reads.seqs_of(connection, scope, ancestors)
    return {
        seqs[entry_id]: _FOLDED if position < folded else _IN_VIEW
        for position, entry_id in enumerate(ancestors)
        if entry_id in seqs
    }


def _finish(steps: Iterator[None]) -> None:
    deque(steps, maxlen=0)


def _meaning(database: Database) -> "EmbeddingIndex":
    try:
        from refold.memory.search.meaning import EmbeddingIndex
    except ImportError as error:
        raise InvalidInput("embeddings need refold's `embeddings` extra") from error
    return EmbeddingIndex(database)
