"""The search index as the rest of refold uses it."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from refold.errors import InvalidInput, missing_extra
from refold.memory.search import backlog, indexing, records
from refold.memory.search.background import BackgroundIndexer
from refold.memory.search.query import Query, parse
from refold.memory.search.records import FoundRecord
from refold.memory.search.turns import FoundPassage, LogSearch, search_log
from refold.store import index_reads, index_writes
from refold.store.database import Connection, Database
from refold.store.index_postings import Shelf
from refold.store.index_reads import TurnFilter
from refold.store.records import RecordFilter

if TYPE_CHECKING:
    from refold.memory.search.meaning import EmbeddingIndex

# The caller's own session ranks above others, and most of all the part that it can no longer see.
_FOLDED, _IN_VIEW = 2.0, 1.2
_EMBEDDING_STEPS_AWAITED = 128  # about 4,000 passages
_RECORD_STEPS_AWAITED = 2  # by a model's request: the newest 64 records


class Index:
    def __init__(self, database: Database, embeddings: bool = False) -> None:
        self._database = database
        self._meaning = _meaning(database) if embeddings else None
        self._background = BackgroundIndexer(self._steps)

    def close(self) -> None:
        self._background.stop()

    def search(
        self,
        query: str | Query,
        scope: str,
        *,
        limit: int = 10,
        ancestors: Sequence[str] | None = None,
        folded: int = 0,
        session: str | None = None,
        since: float | None = None,
        until: float | None = None,
        role: str | None = None,
        not_session: str | None = None,
        prose_only: bool = False,
        hurried: bool = False,
    ) -> list[FoundPassage]:
        """The best passage of each of the best entries of the scope. With no scope, of `ancestors` alone.

        `ancestors` are the entries of the request in hand, of which the first `folded` are out of view.
        `since` and `until` are both included. A `hurried` search does not wait for a large backlog.
        Only a `Query` can ask for exact phrases.
        """
        parsed = _parsed(query)
        if limit <= 0 or not (parsed.terms or parsed.demanded) or not (scope or ancestors):
            return []
        only, awaits_vectors = TurnFilter(session, since, until, role), not ancestors and not_session is None
        with self._background.paused(), ExitStack() as stack:
            if self._prepare(scope, ancestors, parsed if hurried else None, awaits_vectors):
                stack.callback(self.catch_up_soon, scope)
            connection = stack.enter_context(self._database.look_up())
            shelf = index_writes.find_shelf(connection, scope, "log")
            if shelf is None:
                return []
            boosts = _boosts(connection, scope, shelf, ancestors, folded) if ancestors else {}
            if not_session:
                boosts |= dict.fromkeys(index_reads.seqs_in_session(connection, not_session), 0.0)
            branch = None if scope else boosts.keys()
            closeness = None
            if self._meaning:
                closeness = partial(self._meaning.closeness, connection, shelf, branch, only)
            parsed = parsed.in_languages(shelf.languages.split())
            return search_log(
                connection, LogSearch(parsed, shelf, only, boosts, branch, limit, prose_only), closeness
            )

    def catch_up(self, scope: str) -> None:
        """Index, and embed, whatever the scope's log has gained."""
        _finish(self._steps(scope))

    def catch_up_soon(self, scope: str) -> None:
        self._background.request(scope)

    def add_record(self, connection: Connection, record_id: str, scope: str, text: str) -> None:
        indexing.index_record(connection, record_id, scope, text)

    def search_records(
        self,
        query: str | Query,
        scopes: Sequence[str],
        *,
        limit: int = 10,
        only: RecordFilter | None = None,
        patient: bool = False,
    ) -> list[FoundRecord]:
        """The last of `scopes` is the reader's own, and of the others only approved records are found.

        `only` is applied before anything is cut off. A `patient` search waits for records to be embedded.
        """
        parsed = _parsed(query)
        if limit <= 0 or not parsed.terms:
            return []
        shelves = self._record_shelves(scopes, only)
        if not shelves:
            return []
        if self._meaning:
            awaited = _EMBEDDING_STEPS_AWAITED if patient else _RECORD_STEPS_AWAITED
            for scope in scopes:
                if _unfinished(self._meaning.embed_records(scope), awaited):
                    self.catch_up_soon(scope)
        with self._database.look_up() as connection:
            cosines = partial(self._meaning.record_cosines, connection) if self._meaning else None
            return records.search_records(connection, parsed, shelves, limit, cosines)

    def newest_records(
        self, terms: Collection[str], scopes: Sequence[str], each: int, only: RecordFilter
    ) -> list[str]:
        """The ids of the newest few that have each term."""
        shelves = self._record_shelves(scopes, only) if terms else {}
        with self._database.look_up() as connection:
            return records.newest_with(connection, terms, shelves, each)

    def remove(self, connection: Connection, ids: Collection[str]) -> None:
        """Remove entries and records. Call it before an entry's row is deleted from the log."""
        index_writes.remove(connection, ids)

    def remove_scope(self, connection: Connection, scope: str) -> None:
        index_writes.remove_scope(connection, scope)

    def purge(self, *, records_only: bool = False) -> None:
        """Once a removal is committed, erase what the index's files still hold of it."""
        index_writes.purge_records(self._database)
        if not records_only:
            index_writes.purge_entries(self._database)

    def drop_cached(self) -> None:
        if self._meaning:
            self._meaning.clear()

    def _record_shelves(
        self, scopes: Sequence[str], only: RecordFilter | None
    ) -> dict[Shelf, RecordFilter | None]:
        """Brought up to date, and each with what the last of the scopes may find on it."""
        with self._database.look_up() as connection:
            found = {scope: index_writes.find_shelf(connection, scope, "records") for scope in scopes}
        if stale := [scope for scope, shelf in found.items() if shelf and shelf.stale]:
            for scope in stale:
                indexing.index_records_again(self._database, scope)
            return self._record_shelves(scopes, only)
        inherited = replace(only or RecordFilter(), approved=True)
        return {shelf: only if scope == scopes[-1] else inherited for scope, shelf in found.items() if shelf}

    def _steps(self, scope: str) -> Iterator[None]:
        yield from indexing.index_scope(self._database, scope)
        if self._meaning:
            yield from self._meaning.embed_records(scope)
            yield from self._meaning.embed(scope)

    def _prepare(
        self, scope: str, ancestors: Sequence[str] | None, hurried: Query | None, awaits_vectors: bool
    ) -> bool:
        """Whether work is left. A model's request never waits for vectors; other callers do."""
        branch = None if scope else ancestors
        with self._database.look_up() as connection:
            waiting = index_writes.waiting(connection, scope, backlog.AWAITED_ENTRIES, branch)
        if hurried and backlog.is_large(waiting):
            waiting = backlog.most_promising(self._database, scope, branch, hurried)
            _finish(indexing.index_entries(self._database, scope, waiting))
            return True
        if waiting:
            _finish(indexing.index_scope(self._database, scope, branch))
        awaited = _EMBEDDING_STEPS_AWAITED if awaits_vectors else 0
        return self._meaning is not None and _unfinished(self._meaning.embed(scope), awaited)


def _parsed(query: str | Query) -> Query:
    return parse(query, exact=False) if isinstance(query, str) else query


def _unfinished(steps: Iterator[None], most: int) -> bool:
    return len(list(islice(steps, most))) == most


def _boosts(
    connection: Connection, scope: str, shelf: Shelf, ancestors: Sequence[str], folded: int
) -> dict[int, float]:
    if shelf.size < len(ancestors):  # most of the branch is still to be indexed
        seqs = index_reads.seqs_on_shelf(connection, shelf.id)
    else:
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
        raise InvalidInput(f"embeddings need {missing_extra('embeddings')}") from error
    return EmbeddingIndex(database)
