"""Erasing text from the store's tables and from its files. The caller sees to the search index."""

import re
from collections.abc import Collection, Iterable, Sequence

import sqlalchemy as sa

from refold.store.database import Database, insert_new
from refold.store.log import chunks, delete_among, delete_blobs, rows_among, within
from refold.store.schema import blobs, calls, counters, entries, passes, records, tombstones
from refold.wire.chain import REF_LENGTH

_HEX_RUN = re.compile(rb"[0-9a-f]{%d,}" % REF_LENGTH)
_FEW_REFS = 16
_TABLES_WITH_RECORDS = (
    *("records", "blobs"),
    *("indexed_records", "indexed_records_fts_data", "indexed_records_fts_idx"),
)


def announce(connection: sa.Connection) -> None:
    """Tell every process to check what it holds. Call it first: on PostgreSQL it queues erasers."""
    connection.execute(
        counters.update().where(counters.c.name == "erasures").values(value=counters.c.value + 1)
    )


def blank_entries(connection: sa.Connection, ids: Sequence[str]) -> None:
    """The rows stay, so that a client which sends the messages again does not archive them again."""
    for some in chunks(ids):
        connection.execute(entries.update().where(entries.c.id.in_(some)).values(body=None))
        connection.execute(records.update().where(records.c.entry.in_(some)).values(quote=None))


def delete_records(connection: sa.Connection, scope: str, ids: Sequence[str], at: float) -> None:
    delete_among(connection, records, ids)
    mark(connection, "record", scope, ids, at)


def mark(connection: sa.Connection, kind: str, scope: str, ids: Sequence[str], at: float) -> None:
    """Leave tombstones, or move those that are there to a later time."""
    for some in chunks(ids):
        these = (tombstones.c.kind == kind, tombstones.c.scope == scope, tombstones.c.id.in_(some))
        connection.execute(tombstones.update().where(*these, tombstones.c.at < at).values(at=at))
        rows = [{"id": id_, "kind": kind, "scope": scope, "at": at} for id_ in some]
        connection.execute(insert_new(connection, tombstones), rows)


def delete_copies(connection: sa.Connection, scope: str, ids: Collection[str]) -> int:
    """Delete the blobs that stand in for, or quote, any of these entries and records."""
    if not ids:
        return 0
    whole, refs = set(ids), {id_[:REF_LENGTH].encode() for id_ in ids}
    query = sa.select(blobs.c.id, blobs.c.entry, blobs.c.body).where(within(blobs.c.scope, scope))
    rows = connection.execute(query.execution_options(yield_per=50))
    doomed = [row.id for row in rows if row.entry in whole or _mentions(row.body, refs)]
    delete_blobs(connection, doomed)
    return len(doomed)


def delete_windows(connection: sa.Connection, scope: str, ids: Sequence[str]) -> int:
    """Delete the blobs of every session that saw these entries: a note can quote one without its ref."""
    first: dict[str, int] = {}
    earliest = sa.select(entries.c.session, sa.func.min(entries.c.position)).group_by(entries.c.session)
    for session, position in rows_among(connection, earliest, entries.c.id, ids):
        first[session] = min(position, first.get(session, position))
    parent = entries.alias()
    forks = connection.execute(
        sa.select(entries.c.session, parent.c.session, parent.c.position)
        .join(parent, parent.c.id == entries.c.parent)
        .where(entries.c.scope == scope, entries.c.session != parent.c.session)
        .order_by(parent.c.position)
    )
    for session, from_session, position in forks:
        if position >= first.get(from_session, position + 1):
            first[session] = min(position, first.get(session, position))
    doomed = (blobs.c.session.in_(some) for some in chunks(sorted(first)))
    return sum(
        connection.execute(blobs.delete().where(each, blobs.c.scope == scope)).rowcount for each in doomed
    )


def delete_traffic(
    connection: sa.Connection, scope: str, sessions: Sequence[str], until: float | None = None
) -> int:
    """Delete all that sessions left besides their entries. Returns the number of blobs."""
    deleted = 0
    preambles: set[str] = set()
    for some in chunks(sessions):
        used = sa.select(calls.c.preamble).where(calls.c.session.in_(some), calls.c.scope == scope)
        preambles.update(connection.scalars(used.distinct()))
        for table in (calls, passes):
            delete = table.delete().where(table.c.session.in_(some), table.c.scope == scope)
            connection.execute(delete if until is None else delete.where(table.c.at <= until))
        deleted += connection.execute(
            blobs.delete().where(blobs.c.session.in_(some), blobs.c.scope == scope)
        ).rowcount
    return deleted + delete_unused_preambles(connection, preambles)


def delete_scope_blobs(connection: sa.Connection, scope: str) -> int:
    return connection.execute(blobs.delete().where(blobs.c.scope == scope)).rowcount


def rewrite_files(database: Database, *, records_only: bool = False) -> bool:
    """Pages and the write-ahead log keep stale copies of deleted rows until they are rewritten.

    False if another process was reading throughout, so that SQLite's old log could not be emptied.
    """
    if records_only and database.path:
        _refill(database, _TABLES_WITH_RECORDS)
    with database.read() as connection:
        if database.path is None:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.exec_driver_sql("VACUUM FULL entries, blobs, records, calls, passes")
            return True
        if not records_only:
            connection.exec_driver_sql("VACUUM")
        return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()


def delete_unused_preambles(connection: sa.Connection, candidates: Iterable[str]) -> int:
    deleted = 0
    for some in chunks(sorted(candidates)):
        in_use = sa.select(calls.c.preamble).where(calls.c.preamble.in_(some))
        deleted += connection.execute(
            blobs.delete().where(blobs.c.id.in_(some), blobs.c.id.not_in(in_use))
        ).rowcount
    return deleted


def _refill(database: Database, tables: Sequence[str]) -> None:
    """A VACUUM of some tables: SQLite zeroes the pages that it frees, and no row leaves its table."""
    with database.write() as connection:
        for table in tables:
            connection.exec_driver_sql(f"CREATE TEMP TABLE kept AS SELECT * FROM {table}")
            connection.exec_driver_sql(f"DELETE FROM {table}")
            connection.exec_driver_sql(f"INSERT INTO {table} SELECT * FROM kept")
            connection.exec_driver_sql("DROP TABLE kept")


def _mentions(body: bytes, refs: Collection[bytes]) -> bool:
    if len(refs) <= _FEW_REFS:
        return any(ref in body for ref in refs)
    return any(
        run[start : start + REF_LENGTH] in refs
        for run in _HEX_RUN.findall(body)
        for start in range(len(run) - REF_LENGTH + 1)
    )
