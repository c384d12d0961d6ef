"""Listing sessions, with or without calls, and reading one's messages in the order that they were logged."""

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from refold.store import log
from refold.store.index_lists import among
from refold.store.log import Entry
from refold.store.schema import calls, entries, passes

_OWN = entries.c.session == sa.bindparam("session")
_IDS = sa.select(entries.c.id).where(_OWN).order_by(entries.c.seq)
_FIRST_POSITION = sa.select(entries.c.position).where(_OWN).order_by(entries.c.seq).limit(1)
_FIRST_REQUEST = (
    sa.select(calls.c.request)
    .where(calls.c.session == sa.bindparam("session"))
    .order_by(calls.c.seq)
    .limit(1)
)


class ListedSession(NamedTuple):
    id: str
    scope: str
    first_at: float
    last_at: float
    calls: int  # 0 for one that was imported, ingested or archived by a hook
    dollars: float  # of the passes that have a price
    names: str  # a model that it used, and what its host calls it


def every(connection: sa.Connection) -> list[ListedSession]:
    paid = sa.select(passes.c.session, sa.func.sum(passes.c.dollars)).group_by(passes.c.session)
    bills = dict(connection.execute(paid).all())
    names = sa.func.max(calls.c.model) + " " + sa.func.coalesce(sa.func.max(calls.c.label), "")
    listed = [
        ListedSession(session, scope, first, last, count, bills.get(session) or 0.0, named)
        for session, scope, first, last, count, named in connection.execute(
            _spans(calls).add_columns(sa.func.count(), names)
        )
    ]
    others = set(connection.scalars(sa.select(entries.c.session).distinct())) - {each.id for each in listed}
    archived = _spans(entries).where(among(entries.c.session, others), entries.c.body.is_not(None))
    return listed + [
        ListedSession(*row, calls=0, dollars=0.0, names="") for row in connection.execute(archived)
    ]


def _spans(table: sa.Table) -> sa.Select[str, str, float, float]:
    column = table.c
    query = sa.select(
        column.session, sa.func.min(column.scope), sa.func.min(column.at), sa.func.max(column.at)
    )
    return query.group_by(column.session).order_by(sa.func.max(column.seq).desc())


def length(connection: sa.Connection, session: str) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(entries.c.session == session)) or 0


def messages(connection: sa.Connection, session: str, limit: int, offset: int = 0) -> list[Entry]:
    ids = connection.scalars(_IDS.limit(limit).offset(offset), {"session": session}).all()
    return list(log.read_entries(connection, ids))


def opening(connection: sa.Connection, session: str, limit: int) -> Iterator[Entry]:
    """Its first entries in the user's role, read one by one. An earlier session may have logged some."""
    own = {"session": session}
    if connection.scalar(_FIRST_POSITION, own) != 0 and (request := connection.scalar(_FIRST_REQUEST, own)):
        yield from [entry for entry in log.ancestry(connection, request) if entry.role == "user"][:limit]
    for entry_id in connection.scalars(_IDS.where(entries.c.role == "user").limit(limit), own).all():
        yield from log.read_entries(connection, [entry_id])


def logged_before(connection: sa.Connection, entry: Entry) -> int:
    """How many of its session's messages were."""
    own = sa.select(entries.c.seq).where(entries.c.id == entry.id).correlate(None).scalar_subquery()
    query = sa.select(sa.func.count()).where(entries.c.session == entry.session, entries.c.seq < own)
    return connection.scalar(query) or 0


def leading_from(connection: sa.Connection, entry: Entry) -> set[str]:
    """The entry, and those of its session that have it in their history."""
    later = (entries.c.session == entry.session, entries.c.position > entry.position)
    found = {entry.id}
    for id_, parent in connection.execute(
        sa.select(entries.c.id, entries.c.parent).where(*later).order_by(entries.c.position)
    ):
        if parent in found:
            found.add(id_)
    return found
