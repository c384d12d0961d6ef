"""The inverted index: FTS5 on SQLite, GIN over tsvector on PostgreSQL. It matches and does not rank."""

from collections.abc import Collection, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from refold.store.database import Database

_PAGES_PER_MERGE = 500


def is_sqlite(connection: sa.Connection) -> bool:
    return connection.dialect.name == "sqlite"


def among(
    connection: sa.Connection, column: sa.ColumnElement[Any], values: Collection[Any]
) -> sa.ColumnElement[bool]:
    """`IN` for any number of values, as one parameter."""
    if is_sqlite(connection):
        listed = sa.func.json_each(msgspec.json.encode(list(values)).decode()).table_valued("value")
        return column.in_(sa.select(listed.c.value))
    item = sa.BigInteger() if isinstance(column.type, sa.Integer) else sa.Text()
    return column == sa.any_(sa.literal(list(values), sa.ARRAY(item)))


class Match(msgspec.Struct, frozen=True):
    """The rows that have `term` and, if there are any `companions`, one of those too."""

    term: str
    companions: Sequence[str] = ()


class Postings:
    """The postings of one table, whose rows have an `id` and their `terms`."""

    def __init__(self, table: sa.Table) -> None:
        self._name = f"{table.name}_fts"
        self.rowid: sa.ColumnClause[int] = sa.column("rowid", sa.BigInteger)
        self._table = sa.table(self._name, self.rowid)

    def add(self, connection: sa.Connection, shelf: int, rows: Sequence[tuple[int, str]]) -> None:
        values = "?, ?" if is_sqlite(connection) else "%s, array_to_tsvector(string_to_array(%s, ' '))"
        if rows:
            statement = f"INSERT INTO {self._name} (rowid, tokens) VALUES ({values})"
            connection.exec_driver_sql(statement, _tokenised(shelf, rows))

    def remove(self, connection: sa.Connection, shelf: int, rows: Sequence[tuple[int, str]]) -> None:
        if not is_sqlite(connection):
            connection.execute(self._table.delete().where(among(connection, self.rowid, dict(rows))))
        elif rows:
            statement = f"INSERT INTO {self._name} ({self._name}, rowid, tokens) VALUES ('delete', ?, ?)"
            connection.exec_driver_sql(statement, _tokenised(shelf, rows))

    def counts(self, connection: sa.Connection, shelf: int, terms: Sequence[str]) -> dict[str, int]:
        """How many rows have each term."""
        queries = [_query(connection, shelf, Match(term)) for term in terms]
        if is_sqlite(connection):
            statement = f"SELECT (SELECT count(*) FROM {self._name}(value)) FROM json_each(?) ORDER BY key"
            rows = connection.exec_driver_sql(statement, (msgspec.json.encode(queries).decode(),))
        else:
            statement = (
                f"SELECT (SELECT count(*) FROM {self._name} WHERE tokens @@ query::tsquery)"
                " FROM unnest(%s::text[]) WITH ORDINALITY AS queries (query, number) ORDER BY number"
            )
            rows = connection.exec_driver_sql(statement, (queries,))
        return dict(zip(terms, rows.scalars(), strict=True))

    def newest(
        self,
        connection: sa.Connection,
        shelf: int,
        match: Match,
        limit: int,
        condition: sa.ColumnElement[bool] | None = None,
    ) -> list[int]:
        """The highest ids that match. `condition` may refer to `self.rowid`."""
        query = _query(connection, shelf, match)
        if is_sqlite(connection):
            matches, order = sa.text(f"{self._name} MATCH :query"), self.rowid.desc()
        else:
            # Without the sum, the planner may walk the primary key through every other shelf.
            matches, order = sa.text("tokens @@ CAST(:query AS tsquery)"), (self.rowid + 0).desc()
        select = sa.select(self.rowid).where(matches).order_by(order).limit(limit)
        found = (select if condition is None else select.where(condition)).subquery()
        # One row for all ids: a row for each would take longer than the search.
        joined = sa.func.aggregate_strings(sa.cast(found.c.rowid, sa.Text), ",")
        ids = connection.scalar(sa.select(joined), {"query": query})
        return msgspec.json.decode(f"[{ids or ''}]", type=list[int])

    def compact(self, database: Database) -> None:
        """Rewrite the postings, which keep the tokens of removed rows until then."""
        if database.path is None:
            rewrite_tables(database, [self._name])
            return
        # A negative page count starts a merge of all segments, and a positive one carries it on.
        pages = -_PAGES_PER_MERGE
        while self._merge(database, pages):
            pages = _PAGES_PER_MERGE

    def _merge(self, database: Database, pages: int) -> bool:
        changes = sa.select(sa.func.total_changes())
        with database.write() as connection:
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


def _tokenised(shelf: int, rows: Sequence[tuple[int, str]]) -> list[tuple[int, str]]:
    prefix = f"{shelf}_"
    return [(rowid, prefix + terms.replace(" ", " " + prefix)) for rowid, terms in sorted(rows)]


def _query(connection: sa.Connection, shelf: int, match: Match) -> str:
    """Terms hold only letters and digits, so none can end its quotes."""
    quote, both, either = ('"', " AND ", " OR ") if is_sqlite(connection) else ("'", " & ", " | ")
    first, *rest = (f"{quote}{shelf}_{term}{quote}" for term in (match.term, *match.companions))
    return f"{first}{both}({either.join(rest)})" if rest else first
