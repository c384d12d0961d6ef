"""The queries behind pruning: how large and how idle each session is, and which entries can go."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from refold.store import bodies, heirs
from refold.store.database import chunks
from refold.store.log import within
from refold.store.schema import blobs, calls, entries


@dataclass
class SessionSize:
    scope: str
    session: str
    active_at: float = 0.0
    size: int = 0  # of its entries and blobs, in bytes
    first_entry: int = 0  # a fork's is later than that of the session it left


def usage(connection: sa.Connection, scope: str | None) -> list[SessionSize]:
    """Of each session that still holds anything, in a scope and those nested in it, or in all."""

    def per_session(table: sa.Table, *columns: sa.ColumnElement[Any]) -> Any:
        query = sa.select(table.c.scope, table.c.session, *columns).group_by(table.c.scope, table.c.session)
        return query.where(within(table.c.scope, scope))

    sessions: dict[tuple[str, str], SessionSize] = {}
    logged = per_session(
        entries, sa.func.max(entries.c.at), sa.func.sum(bodies.SIZE), sa.func.min(entries.c.seq)
    )
    for home, session, at, size, first in connection.execute(logged.where(entries.c.body.is_not(None))):
        sessions[home, session] = SessionSize(home, session, at, int(size), first)
    for home, session, at in connection.execute(per_session(calls, sa.func.max(calls.c.at))):
        known = sessions.setdefault((home, session), SessionSize(home, session))
        known.active_at = max(known.active_at, at)
    for home, session, size in connection.execute(per_session(blobs, sa.func.sum(blobs.c.size))):
        if (home, session) in sessions:
            sessions[home, session].size += int(size)
    return list(sessions.values())


def still_idle(connection: sa.Connection, chosen: Sequence[SessionSize]) -> list[str]:
    """The sessions, all of one scope, that have not gone on since they were measured."""
    measured = {item.session: item.active_at for item in chosen}
    resumed: set[str] = set()
    for table, conditions in ((entries, [entries.c.body.is_not(None)]), (calls, [])):
        latest = sa.select(table.c.session, sa.func.max(table.c.at)).group_by(table.c.session)
        latest = latest.where(table.c.scope == chosen[0].scope, table.c.session.in_(measured), *conditions)
        resumed.update(session for session, at in connection.execute(latest) if at > measured[session])
    return [session for session in measured if session not in resumed]


def unneeded_entries(connection: sa.Connection, scope: str, sessions: Sequence[str]) -> dict[str, int]:
    """The size of each entry of these sessions that no other session descends from. Tombstones stay."""
    theirs = (entries.c.scope == scope, entries.c.session.in_(sessions), entries.c.body.is_not(None))
    needed = heirs.of_entries(connection, scope, sessions)
    rows = connection.execute(sa.select(entries.c.id, bodies.SIZE).where(*theirs))
    return {entry_id: size for entry_id, size in rows if entry_id not in needed}


def affected(connection: sa.Connection, scope: str, sessions: Sequence[str], ids: Sequence[str]) -> set[str]:
    """The sessions that would lose a call, or one of these entries."""
    called = sa.select(calls.c.session).where(calls.c.scope == scope, calls.c.session.in_(sessions))
    queries = [called, *(sa.select(entries.c.session).where(entries.c.id.in_(some)) for some in chunks(ids))]
    return {session for query in queries for session in connection.scalars(query.distinct())}


def delete_entries(connection: sa.Connection, ids: Sequence[str]) -> None:
    for some in chunks(ids):
        delete = entries.delete().where(entries.c.id.in_(some)).returning(entries.c.body)
        bodies.release(connection, connection.scalars(delete).all())
