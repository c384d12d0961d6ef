"""The messages themselves. A scope holds each once, however many entries say it, and so each attachment."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from refold.store.database import chunks, prepared_insert_new
from refold.store.packing import Packed, pack, with_gap
from refold.store.prepared import Prepared, with_all_columns
from refold.store.schema import bodies, entries

Row = dict[str, Any]

_ADD_ENTRIES = prepared_insert_new(entries)
_MANY = 200  # messages; so many come with a history that is new to refold, while its call waits
_ENCODED_FILE = re.compile(rb'(?:"data": ?"|;base64,)([A-Za-z0-9+/=]{2048,})')

_attached = bodies.alias("attached")
_whole = sa.func.coalesce(sa.cast(bodies.c.data.op("||")(_attached.c.data), sa.LargeBinary), bodies.c.data)
_OF_THE_ENTRY = bodies.c.id == entries.c.body
_STORED = (
    sa.select(_whole)
    .select_from(bodies.outerjoin(_attached, _attached.c.id == bodies.c.attachment))
    .where(_OF_THE_ENTRY)
    .correlate(entries)
    .scalar_subquery()
)

# Columns for a query on `entries`. A key that leads nowhere stays, so the entry is damaged, not forgotten.
BODY = sa.type_coerce(sa.func.coalesce(_STORED, entries.c.body), Packed).label("body")
WITHOUT_FILES = sa.select(bodies.c.data).where(_OF_THE_ENTRY).correlate(entries).scalar_subquery()  # packed
SIZE = sa.func.coalesce(sa.select(bodies.c.size).where(_OF_THE_ENTRY).correlate(entries).scalar_subquery(), 0)


def key_of(scope: str, body: bytes) -> bytes:
    digest = hashlib.sha256(scope.encode() + b"\0")
    digest.update(body)
    return digest.digest()[:16]


def add_entries(connection: sa.Connection, rows: Sequence[Row]) -> None:
    """An entry that is there already brings no body with it, since it may have been forgotten."""
    keyed = [row | {"body": row["body"] and key_of(row["scope"], row["body"])} for row in rows]
    new = {key: row for row, each in zip(rows, keyed, strict=True) if (key := each["body"])}
    added = _ADD_ENTRIES.write(connection, keyed)
    if added != len(rows):
        held = sa.select(entries.c.body).where(entries.c.body.in_(sa.bindparam("keys", expanding=True)))
        found = (connection.scalars(held.distinct(), {"keys": some}) for some in chunks(list(new)))
        new = {key: new[key] for keys in found for key in keys}
    _add_or_lock.write(connection, rows_for({key: (row["scope"], row["body"]) for key, row in new.items()}))
    for some in chunks(list(new)) if added != len(rows) else ():
        release(connection, some)  # on PostgreSQL, an entry may have been forgotten since it was found


def replace(connection: sa.Connection, scope: str, new: Mapping[str, bytes | None]) -> None:
    """Give entries, by id, another message or none."""
    for ids in chunks(list(new)):
        some = {id_: new[id_] for id_ in ids}
        keys = {id_: body and key_of(scope, body) for id_, body in some.items()}
        old = connection.scalars(sa.select(entries.c.body).where(entries.c.id.in_(some))).all()
        change = entries.update().where(entries.c.id == sa.bindparam("entry"))
        connection.execute(change, [{"entry": id_, "body": key} for id_, key in keys.items()])
        _add_or_lock.write(
            connection, rows_for({key: (scope, some[id_] or b"") for id_, key in keys.items() if key})
        )
        release(connection, old)


def release(connection: sa.Connection, keys: Iterable[bytes | None]) -> None:
    """Delete those of a few bodies that nothing refers to any more."""
    if not (wanted := set(filter(None, keys))):
        return
    # The lock waits for a writer who has just found one of them there. The next statement sees its entry.
    these = bodies.c.id.in_(wanted)
    connection.execute(sa.select(bodies.c.id).where(these).order_by(bodies.c.id).with_for_update()).all()
    in_use = sa.exists().where(_OF_THE_ENTRY) | sa.exists().where(_attached.c.attachment == bodies.c.id)
    unused = bodies.delete().where(these, ~in_use).returning(bodies.c.attachment)
    release(connection, connection.scalars(unused).all())


def rows_for(messages: Mapping[bytes, tuple[str, bytes]]) -> list[Row]:
    """Given each one's scope and body, by its key. The files in a message go apart, as one stretch."""
    rows: dict[bytes, Row] = {}
    for key, (scope, body) in messages.items():
        rest, attachment = body, None
        if b"base64" in body and (files := [found.span(1) for found in _ENCODED_FILE.finditer(body)]):
            start, stop = files[0][0], files[-1][1]
            rest, attachment = with_gap(body, start, stop), key_of(scope, body[start:stop])
            if attachment not in rows:
                data = pack(body[start:stop])
                rows[attachment] = {"id": attachment, "size": stop - start, "attachment": None, "data": data}
        data = pack(rest, in_haste=len(messages) > _MANY)
        rows[key] = {"id": key, "size": len(body), "attachment": attachment, "data": data}
    return [rows[key] for key in sorted(rows)]  # so that writers take their locks in one order


@Prepared
def _add_or_lock(dialect: str) -> sa.Insert:
    if dialect == "sqlite":
        return with_all_columns(bodies.insert().prefix_with("OR IGNORE"))
    from sqlalchemy.dialects.postgresql import insert

    locking = insert(bodies).on_conflict_do_update(index_elements=["id"], set_={"size": 0}, where=sa.false())
    return with_all_columns(locking)
