"""The entries of a session that other sessions descend from, which outlive it."""

from collections.abc import Sequence
from contextlib import suppress

import sqlalchemy as sa

from refold.store.database import chunks
from refold.store.index_schema import indexed_entries
from refold.store.log import Entry, read_entries
from refold.store.schema import calls, entries
from refold.wire.dialect import MALFORMED
from refold.wire.dialects import DIALECTS


def of_entries(connection: sa.Connection, scope: str, sessions: Sequence[str]) -> dict[str, str]:
    """For each entry of these sessions that another needs, one such session."""
    theirs = (entries.c.scope == scope, entries.c.session.in_(sessions))
    own = connection.execute(sa.select(*entries.c["id", "parent", "at", "stands_for"]).where(*theirs)).all()
    parents = {row.id: row.parent for row in own}
    ids, other = sa.select(entries.c.id).where(*theirs), entries.alias("other")
    outside = (other.c.scope == scope, other.c.session.not_in(sessions), other.c.body.is_not(None))
    needed = sa.union(
        *(
            sa.select(link, other.c.session).where(link.in_(ids), *outside)
            for link in (other.c.parent, other.c.stands_for)
        ),
        *(
            sa.select(tip, calls.c.session).where(tip.in_(ids), calls.c.session.not_in(sessions))
            for tip in (calls.c.request, calls.c.reply)
        ),
    )
    heirs: dict[str, str] = {}
    for entry_id, session in sorted(map(tuple, connection.execute(needed))):
        while entry_id in parents and entry_id not in heirs:
            heirs[entry_id] = session
            entry_id = parents[entry_id]
    heirs |= {row.id: heirs[row.stands_for] for row in own if row.stands_for in heirs}
    # An incidental message is nobody's parent. It belongs with the turn that it was logged beside.
    places = {(row.parent, row.at): heirs[row.id] for row in own if row.id in heirs}
    beside = [row.id for row in own if row.id not in heirs and (row.parent, row.at) in places]
    incidental = filter(_is_incidental, read_entries(connection, beside))
    return heirs | {entry.id: places[entry.parent, entry.at] for entry in incidental}


def bequeath(connection: sa.Connection, scope: str, session: str) -> None:
    shares: dict[str, list[str]] = {}
    for entry_id, heir in of_entries(connection, scope, [session]).items():
        shares.setdefault(heir, []).append(entry_id)
    for heir, ids in shares.items():
        for some in chunks(ids):
            indexed = indexed_entries.c.seq.in_(sa.select(entries.c.seq).where(entries.c.id.in_(some)))
            connection.execute(indexed_entries.update().where(indexed).values(session=heir))
            connection.execute(entries.update().where(entries.c.id.in_(some)).values(session=heir))


def _is_incidental(entry: Entry) -> bool:
    with suppress(*MALFORMED):
        return entry.body is not None and DIALECTS[entry.dialect].shape(entry.body).incidental
    return False
