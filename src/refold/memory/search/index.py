"""The search index as the rest of refold uses it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import cast

import sqlalchemy as sa

from refold.memory.search import indexing, ranking, records, shortlist
from refold.memory.search.background import Background
from refold.memory.search.found import Found, FoundRecord
from refold.memory.search.passages import Source
from refold.memory.search.query import parse
from refold.memory.search.terms import terms
from refold.store import index_reads, index_writes
from refold.store.database import Database
from refold.store.index_reads import Filter
from refold.store.index_schema import PASSAGE_BITS

__all__ = ["Found", "FoundRecord", "Index"]

SHORTLIST = 200
CENTRES = 20


class Index:
    def __init__(self, database: Database, embeddings: bool = False) -> None:
        self._database = database
        self._background = Background(self._steps)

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
    ) -> list[Found]:
        parsed, only, ancestors = parse(query), Filter(session, since, until, role), ancestors or ()
        if limit <= 0 or not parsed.terms or not (scope or ancestors):
            return []
        if scope:
            self.catch_up(scope)
        else:
            indexing.index_branch(self._database, scope, ancestors)
        with self._database.read() as connection:
            shelf = index_writes.find_shelf(connection, scope, "log")
            if shelf is None:
                return []
            seqs = index_reads.seqs_of(connection, scope, ancestors) if ancestors else {}
            boosts = {seqs[a]: 2.0 if n < folded else 1.2 for n, a in enumerate(ancestors) if a in seqs}
            if scope:
                matches = shortlist.matches_on_shelf(connection, shelf, parsed.terms, only)
            else:
                matches = shortlist.matches_on_branch(connection, boosts, parsed.terms, only)
            ids = shortlist.shortlist(matches, boosts, max(SHORTLIST, 4 * limit))
            found = ranking.evidence(parsed, matches.weights, index_reads.passages_at(connection, ids), {})
            turns = index_reads.turns_at(connection, found, only)
            around = index_reads.turns_around(connection, shelf.id, list(found)[:CENTRES], 2, only)
            turns |= {seq: turn for seq, turn in around.items() if scope or seq in boosts}
            ranked = ranking.rank(parsed, matches.weights, found, list(turns.values()), boosts)[:limit]
            rows = {seq: found[seq].passage for _, seq in ranked if seq in found}
            for row in index_reads.passages_at(
                connection, [s << PASSAGE_BITS for _, s in ranked if s not in rows]
            ):
                rows[row.id >> PASSAGE_BITS] = row
            entries = index_writes.entries_at(connection, rows)
        hits = []
        for score, seq in ranked:
            if (entry := entries.get(seq)) and (content := indexing.read_entry(entry)):
                row = rows[seq]
                text = content[1].text[row.start : row.stop]
                source = cast(Source, row.source)
                hits.append(
                    Found(entry.id, entry.session, entry.role, entry.at, source, text, row.start, score)
                )
        return hits

    def catch_up(self, scope: str) -> None:
        """Index whatever the scope's log has gained."""
        for _ in self._steps(scope):
            pass

    def catch_up_soon(self, scope: str) -> None:
        self._background.request(scope)

    def add_record(self, connection: sa.Connection, record_id: str, scope: str, text: str) -> None:
        index_writes.add_record(connection, record_id, scope, " ".join(terms(text)))

    def search_records(
        self,
        query: str,
        scopes: Collection[str],
        *,
        limit: int = 10,
        keep: Callable[[sa.ColumnElement[str]], sa.ColumnElement[bool]] | None = None,
    ) -> list[FoundRecord]:
        """`keep` turns the column of record ids into an SQL condition, applied before anything is cut off:

        `keep=lambda record_id: sa.exists().where(records.c.id == record_id, ...)`
        """
        parsed = parse(query)
        if limit <= 0 or not parsed.terms:
            return []
        with self._database.read() as connection:
            return records.search_records(connection, parsed, scopes, limit, keep)

    def remove(self, connection: sa.Connection, ids: Collection[str]) -> None:
        """Remove entries and records. Call it before an entry's row is deleted from the log."""
        index_writes.remove(connection, ids)

    def remove_scope(self, connection: sa.Connection, scope: str) -> None:
        index_writes.remove_scope(connection, scope)

    def purge(self) -> None:
        """Once a removal is committed, erase what the index's files still hold of it."""
        index_writes.purge(self._database)

    def _steps(self, scope: str) -> Iterator[None]:
        yield from indexing.index_scope(self._database, scope)
