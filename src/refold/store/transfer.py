"""The rows of a store as lines of JSON, and back. The search index is derived, so it is left out."""

import base64
import functools
from collections.abc import Iterator
from typing import Any

import msgspec
import sqlalchemy as sa

from refold.store import bodies
from refold.store.database import insert_new
from refold.store.log import SELECT_ENTRIES, Entry, concealed, within
from refold.store.schema import abandoned, blobs, calls, entries, passes, records, tombstones
from refold.wire.chain import path_key

Row = dict[str, Any]

FORMAT = 2
# In the order of a file: what was forgotten is known before anything that it rules out.
TABLES = {str(table.name): table for table in (tombstones, entries, records, blobs, calls, passes, abandoned)}

_INT32, _INT64 = 2**31, 2**63
_LATEST_TIME = 253_000_000_000


def rows(connection: sa.Connection, scope: str | None) -> Iterator[tuple[str, Row]]:
    """Every row, or those of a scope and the scopes nested in it, as of one moment."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN")
    else:
        connection.execution_options(isolation_level="REPEATABLE READ")
    for name, table in TABLES.items():
        names = [str(column.name) for column in _columns(table)]
        chosen = within(table.c.scope, scope) | within(table.c.scope, scope and concealed(scope))
        query = sa.select(
            *(bodies.BODY if column is entries.c.body else column for column in _columns(table))
        )
        query = query.where(chosen).order_by(*table.primary_key)
        for row in connection.execute(query.execution_options(yield_per=100)):
            yield name, dict(zip(names, row, strict=True))


def entries_by_session(connection: sa.Connection, scope: str | None) -> Iterator[Entry]:
    query = SELECT_ENTRIES.where(entries.c.body.is_not(None), within(entries.c.scope, scope))
    query = query.order_by(entries.c.scope, entries.c.session, entries.c.position, entries.c.seq)
    return (Entry(*row) for row in connection.execute(query.execution_options(yield_per=100)))


def add(connection: sa.Connection, table: str, new: list[Row]) -> None:
    if new and table == "entries":
        bodies.add_entries(connection, new)
    elif new:
        connection.execute(insert_new(connection, TABLES[table]), new)


def last_pass(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(passes.c.seq))) or 0


def tombstone_times(connection: sa.Connection) -> dict[tuple[str, str, str], float]:
    """By kind, concealed scope and id."""
    marks = connection.execute(tombstones.select().order_by(tombstones.c.at))
    return {(row.kind, concealed(row.scope), row.id): row.at for row in marks}


def absent(connection: sa.Connection, table: str, offered: list[Row], last_pass: int) -> list[Row]:
    """The blobs, calls or passes that the store lacks. Passes that came after `last_pass` do not count."""
    key = TABLES[table].c["call" if table == "passes" else "id"]
    present = sa.select(key).where(key.in_({row[key.name] for row in offered}))
    if table == "passes":  # they are indexed by session, and those of a call may span two batches
        sessions = {row["session"] for row in offered}
        present = present.where(passes.c.session.in_(sessions), passes.c.seq <= last_pass)
    known = set(connection.scalars(present))
    return [row for row in offered if row[key.name] not in known]


def known_entries(connection: sa.Connection, ids: list[str]) -> dict[str, tuple[str, bool]]:
    """The scope of each, and whether it is forgotten."""
    query = sa.select(entries.c.id, entries.c.scope, entries.c.body.is_(None)).where(entries.c.id.in_(ids))
    return {id_: (scope, forgotten) for id_, scope, forgotten in connection.execute(query)}


def to_json(row: Row) -> Row:
    return {name: _bytes_to_json(value) if isinstance(value, bytes) else value for name, value in row.items()}


def from_json(table: str, row: Row, version: int = FORMAT) -> Row:
    """Raises ValueError for a row that its table could not hold."""
    if table not in TABLES:
        raise ValueError(f"unknown table {table!a}")
    if version == 1 and table == "records":
        row = row | {"identity": row.get("key"), "key": None}
    columns = _columns(TABLES[table])
    if version == 1 and table == "calls":
        row = {name: value for name, value in row.items() if name != "reply_key"}
    if version == 1 and table == "entries":  # an entry's id was its path
        row = row | {"path": path_key(str(row.get("id", "0")))}
    if unknown := row.keys() - {column.name for column in columns}:
        raise ValueError(f"unknown field {min(unknown)!a}")
    return {column.name: _checked(column, row.get(column.name)) for column in columns}


@functools.cache
def _columns(table: sa.Table) -> list[sa.Column[Any]]:
    return [column for column in table.c if column.name not in ("seq", "size")]


def _bytes_to_json(value: bytes) -> str | Row:
    """As a string and not as nested JSON, so that every byte comes back."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(value).decode()}


def _checked(column: sa.Column[Any], value: Any) -> Any:
    if value is None:
        if column.nullable:
            return None
        raise ValueError(f"{column.name} is missing")
    kind = column.type.python_type
    try:
        if kind is bytes:
            return value.encode() if isinstance(value, str) else msgspec.convert(value["base64"], bytes)
        value = msgspec.convert(value, kind)
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"{column.name} has the wrong type") from error
    if kind is str and "\0" in value:
        raise ValueError(f"{column.name} holds a NUL")
    limit = _LATEST_TIME if kind is float else _INT64 if isinstance(column.type, sa.BigInteger) else _INT32
    if kind in (int, float) and not 0 <= value < limit:
        raise ValueError(f"{column.name} is out of range")
    return value
