"""Finding a text wherever a scope keeps any, and putting another in its place."""

from collections.abc import Callable, Iterator, Sequence

import sqlalchemy as sa

from refold.store import bodies
from refold.store.database import chunks
from refold.store.index_schema import unindexed
from refold.store.log import SELECT_ENTRIES, Entry, delete_blobs
from refold.store.records import Record, to_row
from refold.store.schema import blobs, calls, entries, records

_AT_A_TIME = 50


def entries_after(connection: sa.Connection, scope: str, seq: int) -> Iterator[Entry]:
    query = SELECT_ENTRIES.where(entries.c.scope == scope, entries.c.seq > seq, entries.c.body.is_not(None))
    rows = connection.execute(query.order_by(entries.c.seq).execution_options(yield_per=_AT_A_TIME))
    return (Entry(*row) for row in rows)


def amend_entries(connection: sa.Connection, scope: str, new: dict[str, bytes]) -> None:
    """They must have left the index, and are queued for it again."""
    bodies.replace(connection, scope, new)
    for some in chunks(list(new)):
        connection.execute(entries.update().where(entries.c.id.in_(some)).values(amended=True))
        queued = sa.select(entries.c.seq, entries.c.scope).where(entries.c.id.in_(some))
        connection.execute(unindexed.insert().from_select(["seq", "scope"], queued))


def mark_turn_of(connection: sa.Connection, thinking: Entry) -> None:
    """Thinking that is an entry of its own is in no lineage, so its reply counts as amended."""
    later = entries.c.seq > sa.select(entries.c.seq).where(entries.c.id == thinking.id).scalar_subquery()
    beside = entries.c.session == thinking.session, entries.c.parent == thinking.parent, later
    ids = connection.scalars(sa.select(entries.c.id).where(*beside, entries.c.digest.is_not(None))).all()
    marked = entries.c.id.in_(ids or [thinking.parent]), entries.c.body.is_not(None)
    connection.execute(entries.update().where(*marked).values(amended=True))


def amend_record(connection: sa.Connection, record: Record) -> None:
    connection.execute(records.update().where(records.c.id == record.id).values(to_row(record)))


def preambles(connection: sa.Connection, scope: str) -> Iterator[bytes]:
    query = sa.select(blobs.c.body).where(blobs.c.scope == scope, blobs.c.session.is_(None))
    return iter(connection.scalars(query.execution_options(yield_per=_AT_A_TIME)))


def amend_copies(connection: sa.Connection, scope: str, change: Callable[[bytes], bytes | None]) -> int:
    """A preamble is the only copy of a system prompt, so it is rewritten. Other blobs can be made again."""
    query = sa.select(blobs.c.id, blobs.c.session, blobs.c.body).where(blobs.c.scope == scope)
    rows = connection.execute(query.execution_options(yield_per=_AT_A_TIME))
    changed = [(id_, session, new) for id_, session, body in rows if (new := change(body))]
    delete_blobs(connection, [id_ for id_, session, _ in changed if session])
    for id_, body in ((id_, body) for id_, session, body in changed if not session):
        connection.execute(blobs.update().where(blobs.c.id == id_).values(body=body, size=len(body)))
    return len(changed)


def amend_labels(connection: sa.Connection, scope: str, change: Callable[[str], str]) -> int:
    labelled = calls.c.scope == scope, calls.c.label.is_not(None)
    labels: Sequence[str] = connection.scalars(sa.select(calls.c.label).where(*labelled).distinct()).all()
    changed = {label: new for label in labels if (new := change(label)) != label}
    for label, new in changed.items():
        connection.execute(calls.update().where(*labelled, calls.c.label == label).values(label=new))
    return len(changed)
