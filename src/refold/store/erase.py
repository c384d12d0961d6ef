"""Erasing text from the store's tables and from its files. The caller sees to the search index."""

import re
from collections.abc import Collection, Iterable, Sequence

import sqlalchemy as sa

from refold.store import bodies
from refold.store.database import Database, chunks, insert_new
from refold.store.log import Entry, concealed, delete_among, delete_blobs, rows_among, within
from refold.store.schema import (
    abandoned,
    blobs,
    calls,
    counters,
    entries,
    metadata,
    passes,
    records,
    tombstones,
)
from refold.wire.chain import REF_LENGTH

_HEX_RUN = re.compile(rb"[0-9a-f]{%d,}" % REF_LENGTH)
_FEW_REFS = 16


def announce(connection: sa.Connection, step: int = 1) -> None:
    """Tell every process to check what it holds. Call it first: on PostgreSQL it queues erasers."""
    connection.execute(
        counters.update().where(counters.c.name == "erasures").values(value=counters.c.value + step)
    )


def kept_versions(connection: sa.Connection, entry: Entry) -> Sequence[str]:
    """It and every other form in which its client has sent it, but for those already forgotten."""
    first = entry.stands_for or entry.id
    versions = (entries.c.id == first) | (entries.c.stands_for == first)
    return connection.scalars(sa.select(entries.c.id).where(versions, entries.c.body.is_not(None))).all()


def blank_entries(connection: sa.Connection, scope: str, ids: Sequence[str]) -> None:
    """The rows stay, so that a client which sends the messages again does not archive them again."""
    bodies.replace(connection, scope, dict.fromkeys(ids))
    for some in chunks(ids):
        connection.execute(records.update().where(records.c.entry.in_(some)).values(quote=None))


def delete_records(connection: sa.Connection, scope: str, ids: Sequence[str], at: float) -> None:
    for table in (records, abandoned):
        delete_among(connection, table, ids)
    mark(connection, "record", scope, ids, at)


def mark(connection: sa.Connection, kind: str, scope: str, ids: Sequence[str], at: float) -> None:
    """Leave tombstones, or move those that are there to a later time."""
    for some in chunks(ids):
        these = (tombstones.c.kind == kind, tombstones.c.scope == scope, tombstones.c.id.in_(some))
        connection.execute(tombstones.update().where(*these, tombstones.c.at < at).values(at=at))
        rows = [{"id": id_, "kind": kind, "scope": scope, "at": at} for id_ in some]
        connection.execute(insert_new(connection, tombstones), rows)


def marked(connection: sa.Connection, kind: str, scope: str) -> Sequence[str]:
    these = (tombstones.c.kind == kind, tombstones.c.scope == scope)
    return connection.scalars(sa.select(tombstones.c.id).where(*these)).all()


def was_erased(connection: sa.Connection, scope: str | None, ref: str) -> bool:
    """Whether it names a record or a session that was erased, or an entry that went with its scope."""
    homes = connection.scalars(sa.select(tombstones.c.scope).where(tombstones.c.id == ref)).all()
    if ref and any(scope is None or concealed(scope) == concealed(home) for home in homes):
        return True
    named = (entries.c.id >= ref) & (entries.c.id < ref + "g") if len(ref) == REF_LENGTH else sa.false()
    homes = connection.scalars(sa.select(entries.c.scope).where(named)).all()
    return bool(scope and concealed(scope) in homes)


def conceal_scope(connection: sa.Connection, scope: str) -> None:
    """Take its name off the rows that outlast it. Fingerprints of its texts do not."""
    connection.execute(tombstones.delete().where(tombstones.c.kind == "prompt", tombstones.c.scope == scope))
    if (digest := concealed(scope)) == scope:
        return
    connection.execute(entries.update().where(entries.c.scope == scope).values(scope=digest))
    marks = tombstones.delete().where(tombstones.c.scope == scope)
    alike: dict[tuple[str, float], list[str]] = {}
    for id_, kind, at in connection.execute(marks.returning(*tombstones.c["id", "kind", "at"])):
        alike.setdefault((kind, at), []).append(id_)
    for (kind, at), ids in alike.items():
        mark(connection, kind, digest, ids, at)


def delete_copies(connection: sa.Connection, scope: str, ids: Collection[str], *, nested: bool = True) -> int:
    """Delete the blobs that stand in for, or quote, any of these entries and records."""
    if not ids:
        return 0
    whole, refs = set(ids), {id_[:REF_LENGTH].encode() for id_ in ids}
    query = sa.select(blobs.c.id, blobs.c.entry, blobs.c.body)
    query = query.where(within(blobs.c.scope, scope) if nested else blobs.c.scope == scope)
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
        connection.execute(
            abandoned.delete().where(abandoned.c.session.in_(some), abandoned.c.scope == scope)
        )
        deleted += connection.execute(
            blobs.delete().where(blobs.c.session.in_(some), blobs.c.scope == scope)
        ).rowcount
    return deleted + delete_unused_preambles(connection, scope, preambles)


def delete_scope_blobs(connection: sa.Connection, scope: str, *, preambles: bool = True) -> int:
    delete = blobs.delete().where(blobs.c.scope == scope)
    return connection.execute(delete if preambles else delete.where(blobs.c.session.is_not(None))).rowcount


def rewrite_files(database: Database) -> bool:
    """Return the free space to the file system, and with it whatever deleted rows it still holds.

    False if another process was reading throughout, so that SQLite's old log could not be emptied.
    """
    with database.read() as connection:
        if database.path is None:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {', '.join(metadata.tables)}")
            return True
        connection.exec_driver_sql("VACUUM")
        return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()


def delete_unused_preambles(connection: sa.Connection, scope: str, candidates: Iterable[str]) -> int:
    deleted = 0
    for some in chunks(sorted(candidates)):
        in_use = sa.select(calls.c.preamble).where(calls.c.scope == scope, calls.c.preamble.in_(some))
        deleted += connection.execute(
            blobs.delete().where(blobs.c.id.in_(some), blobs.c.id.not_in(in_use))
        ).rowcount
    return deleted


def _mentions(body: bytes, refs: Collection[bytes]) -> bool:
    if len(refs) <= _FEW_REFS:
        return any(ref in body for ref in refs)
    return any(
        run[start : start + REF_LENGTH] in refs
        for run in _HEX_RUN.findall(body)
        for start in range(len(run) - REF_LENGTH + 1)
    )
