"""Which scopes there are, and what each holds."""

from collections.abc import Sequence

import sqlalchemy as sa

from refold.store.index_schema import shelves
from refold.store.log import rows_among, within
from refold.store.schema import blobs, calls, entries, records, tombstones

_KEPT = entries.c.body.is_not(None)
_NAMED = ~entries.c.scope.startswith("/")


def searchable(connection: sa.Connection) -> list[str]:
    names = connection.scalars(sa.union(sa.select(records.c.scope), sa.select(entries.c.scope).where(_NAMED)))
    return sorted(filter(None, names))


def latest(connection: sa.Connection) -> str:
    """That of the newest record or, failing that, of the newest entry."""
    tables = ((records, sa.true()), (entries, _NAMED))
    newest = (sa.select(t.c.scope).where(named).order_by(t.c.seq.desc()).limit(1) for t, named in tables)
    return next(filter(None, map(connection.scalar, newest)), "")


def holding_text(connection: sa.Connection, scope: str | None) -> list[str]:
    """Of a scope and those nested in it, or of all."""
    logged, *others = (
        sa.select(t.c.scope).where(within(t.c.scope, scope)) for t in (entries, records, blobs)
    )
    return sorted(connection.scalars(sa.union(logged.where(_KEPT), *others)))


def named(connection: sa.Connection, scope: str | None) -> list[str]:
    """Those whose name stands anywhere, of a scope and those nested in it, or of all."""
    tables = (entries, records, blobs, calls, tombstones, shelves)
    names = connection.scalars(
        sa.union(*(sa.select(t.c.scope).where(within(t.c.scope, scope)) for t in tables))
    )
    return sorted(name for name in names if not name.startswith("/"))


def of_session(connection: sa.Connection, session: str) -> Sequence[str]:
    holders = (sa.select(t.c.scope).where(t.c.session == session) for t in (entries, calls))
    return connection.scalars(sa.union(*holders)).all()


def sessions_in(connection: sa.Connection, scope: str) -> Sequence[str]:
    ran = (sa.select(t.c.session).where(t.c.scope == scope) for t in (entries, calls))
    return connection.scalars(sa.union(*ran)).all()


def record_ids(connection: sa.Connection, scope: str) -> Sequence[str]:
    return connection.scalars(sa.select(records.c.id).where(records.c.scope == scope)).all()


def kept_entry_ids(connection: sa.Connection, scope: str, sessions: Sequence[str]) -> list[str]:
    kept = sa.select(entries.c.id).where(entries.c.scope == scope, _KEPT)
    return [row.id for row in rows_among(connection, kept, entries.c.session, sessions)]


def of_label(connection: sa.Connection, label: str) -> Sequence[str]:
    return connection.scalars(sa.select(calls.c.scope).where(calls.c.label == label).distinct()).all()
