"""The inverted index: FTS5 on SQLite, GIN over tsvector on PostgreSQL. It matches and does not rank.

A token is a digest of a term under its shelf's salt. Postings keep removed tokens until they are all
rewritten, but those of an erased scope mean nothing once its shelves are gone.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import msgspec
import sqlalchemy as sa

from refold.store.database import Database
from refold.store.index_lists import among, texts

_PAGES_PER_MERGE = 500
_QUERY = sa.literal_column("queries.value", sa.Text)
_TOKEN_LENGTH = 7  # 35 bits: a rare collision only adds a candidate, since ranking reads the terms
_AS_DIGITS = b"0123456789abcdefghijklmnopqrstuv" * 8


def is_sqlite(connection: sa.Connection) -> bool:
    return connection.dialect.name == "sqlite"


class Shelf(msgspec.Struct, frozen=True):
    id: int
    size: int
    revision: int
    languages: str
    stale: bool
    salt: bytes | None


class TermMatch(msgspec.Struct, frozen=True):
    """The rows that have one of `spellings`, one of any `companions` and all of `required`."""

    spellings: Sequence[str]  # a term, and then its variants
    companions: Sequence[str] = ()
    required: Sequence[str] = ()

    @property
    def term(self) -> str:
        return self.spellings[0]


class Postings:
    """The postings of one table, whose rows have an `id` and their `terms`."""

    def __init__(self, table: sa.Table) -> None:
        self._name = f"{table.name}_fts"
        self.rowid: sa.ColumnClause[int] = sa.column("rowid", sa.BigInteger)
        self._table = sa.table(self._name, self.rowid)
        self._counting = {sqlite: self._count_statement(sqlite) for sqlite in (True, False)}
        self._listing = {kind: self._list_statement(*kind) for kind in product((True, False), (True, False))}

    def add(self, connection: sa.Connection, shelf: Shelf, rows: Sequence[tuple[int, str]]) -> None:
        values = "?, ?" if is_sqlite(connection) else "%s, array_to_tsvector(string_to_array(%s, ' '))"
        if rows:
            statement = f"INSERT INTO {self._name} (rowid, tokens) VALUES ({values})"
            connection.exec_driver_sql(statement, _ShelfTokens(connection, shelf).of_rows(rows))

    def remove(self, connection: sa.Connection, shelf: Shelf, rows: Sequence[tuple[int, str]]) -> None:
        if not is_sqlite(connection):
            connection.execute(self._table.delete().where(among(self.rowid, dict(rows))))
        elif rows:
            statement = f"INSERT INTO {self._name} ({self._name}, rowid, tokens) VALUES ('delete', ?, ?)"
            connection.exec_driver_sql(statement, _ShelfTokens(connection, shelf).of_rows(rows))

    def counts(self, connection: sa.Connection, shelf: Shelf, matches: Sequence[TermMatch]) -> list[int]:
        """How many rows each match has."""
        return self._ask(connection, shelf, matches, self._counting[is_sqlite(connection)])

    def ids(
        self,
        connection: sa.Connection,
        shelf: Shelf,
        matches: Sequence[TermMatch],
        newest: int | None = None,
        condition: sa.ColumnElement[bool] | None = None,
    ) -> list[list[int]]:
        """Each match's ids, or its `newest` so many, in no order. `condition` may refer to `self.rowid`."""
        kind = is_sqlite(connection), newest is not None
        statement = self._listing[kind] if condition is None else self._list_statement(*kind, condition)
        listed = self._ask(connection, shelf, matches, statement, limit=newest)
        return [msgspec.json.decode(f"[{ids or ''}]") for ids in listed]

    def counts_and_ids(
        self,
        connection: sa.Connection,
        shelf: Shelf,
        matches: Sequence[TermMatch],
        wanted: Callable[[dict[str, int]], Mapping[str, int]],
        condition: sa.ColumnElement[bool] | None,
    ) -> tuple[dict[str, int], dict[str, list[int]]]:
        """By term. Given the counts, `wanted` says how many of each term's newest ids to read.

        `condition` narrows only the ids.
        """
        by_term = {match.term: match for match in matches}
        if condition is None and not is_sqlite(connection):  # which visits every row even to count it
            every = dict(zip(by_term, self.ids(connection, shelf, matches), strict=True))
            counts = {term: len(ids) for term, ids in every.items()}
            return counts, {term: sorted(every[term])[-most:] for term, most in wanted(counts).items()}
        counts = dict(zip(by_term, self.counts(connection, shelf, matches), strict=True))
        terms_by_limit = defaultdict(list)
        for term, most in wanted(counts).items():
            terms_by_limit[most if most < counts[term] else None].append(term)
        found: dict[str, list[int]] = {}
        for limit, terms in terms_by_limit.items():
            listed = self.ids(connection, shelf, [by_term[term] for term in terms], limit, condition)
            found.update(zip(terms, listed, strict=True))
        return counts, found

    def compact(self, database: Database) -> None:
        """Rewrite the postings, which keep the tokens of removed rows until then."""
        if database.path is None:
            rewrite_tables(database, [self._name])
            return
        # A negative page count starts a merge of all segments, and a positive one carries it on.
        pages = -_PAGES_PER_MERGE
        while self._merge(database, pages):
            pages = _PAGES_PER_MERGE

    def _matching(self, sqlite: bool) -> sa.TextClause:
        return sa.text(f"{self._name} MATCH {_QUERY}" if sqlite else f"tokens @@ CAST({_QUERY} AS tsquery)")

    def _count_statement(self, sqlite: bool) -> sa.Executable:
        count = sa.select(sa.func.count()).select_from(self._table).where(self._matching(sqlite))
        return sa.select(_QUERY, count.scalar_subquery()).select_from(texts("queries"))

    def _list_statement(
        self, sqlite: bool, limited: bool, condition: sa.ColumnElement[bool] | None = None
    ) -> sa.Executable:
        ids = sa.select(self.rowid).where(self._matching(sqlite))
        if limited:  # FTS5 takes over half as long again to read backwards
            # Without the sum, PostgreSQL may walk the primary key through every other shelf.
            order = self.rowid if sqlite else self.rowid + sa.literal_column("0")
            ids = ids.order_by(order.desc()).limit(sa.bindparam("limit", type_=sa.Integer))
        found = (ids if condition is None else ids.where(condition)).subquery()
        # One value for all ids: a row for each would take longer than the search.
        text = found.c.rowid if sqlite else sa.cast(found.c.rowid, sa.Text)
        joined = sa.select(sa.func.aggregate_strings(text, ","))
        return sa.select(_QUERY, joined.scalar_subquery()).select_from(texts("queries"))

    def _ask(
        self,
        connection: sa.Connection,
        shelf: Shelf,
        matches: Sequence[TermMatch],
        statement: sa.Executable,
        **values: int | None,
    ) -> list[Any]:
        """The statement's answer for each match."""
        if not matches:
            return []
        queries = list(map(_ShelfTokens(connection, shelf).query, matches))
        answers: dict[str, Any] = dict(connection.execute(statement, {"queries": queries, **values}).all())
        return [answers[query] for query in queries]

    def _merge(self, database: Database, pages: int) -> bool:
        changes = sa.select(sa.func.total_changes())
        with database.write_in_turn() as connection:
            before: int = connection.execute(changes).scalar_one()
            statement = f"INSERT INTO {self._name} ({self._name}, rank) VALUES ('merge', ?)"
            connection.exec_driver_sql(statement, (pages,))
            return bool(connection.execute(changes).scalar_one() - before > 1)


def rewrite_tables(database: Database, names: Sequence[str]) -> None:
    """PostgreSQL leaves deleted rows in its files. SQLite has overwritten them already."""
    if database.path is None:
        with database.read() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.exec_driver_sql(f"VACUUM FULL {', '.join(names)}")


class _ShelfTokens(dict[str, str]):
    """A shelf's token for each term."""

    def __init__(self, connection: sa.Connection, shelf: Shelf) -> None:
        self._prefix = f"{shelf.id}_"
        self._salted = hashlib.blake2s(shelf.salt or b"")
        self._syntax = ('"', " AND ", " OR ") if is_sqlite(connection) else ("'", " & ", " | ")

    def __missing__(self, term: str) -> str:
        digest = self._salted.copy()
        digest.update(term.encode())
        token = self[term] = self._prefix + digest.digest()[:_TOKEN_LENGTH].translate(_AS_DIGITS).decode()
        return token

    def of_rows(self, rows: Sequence[tuple[int, str]]) -> list[tuple[int, str]]:
        return [(rowid, " ".join(map(self.__getitem__, terms.split(" ")))) for rowid, terms in sorted(rows)]

    def query(self, match: TermMatch) -> str:
        quote, both, either = self._syntax
        groups = filter(None, [match.spellings, match.companions, *([term] for term in match.required)])
        return both.join(f"({either.join(quote + self[term] + quote for term in group)})" for group in groups)
