"""Reading and appending to the log: entries, blobs and calls."""

import hashlib
import re
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from refold.store import bodies
from refold.store.database import chunks, insert_new, prepared_insert_new, redactor_of
from refold.store.prepared import prepared
from refold.store.schema import blobs, calls, counters, entries

UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")

_ENTRIES_PER_READ = 40
_LARGEST_COUNT = 2**40  # sums of these still fit in 64 bits


class Entry(msgspec.Struct, frozen=True):
    id: str
    parent: str | None
    scope: str
    session: str
    position: int
    dialect: str
    role: str
    at: float
    body: bytes | None
    path: int | None = None
    echo: int | None = None
    digest: int | None = None
    stands_for: str | None = None
    amended: bool | None = None


class Blob(msgspec.Struct, frozen=True):
    id: str
    scope: str
    session: str | None
    entry: str | None
    body: bytes


class CallRow(msgspec.Struct, frozen=True):
    id: str
    scope: str
    session: str
    label: str | None
    at: float
    dialect: str
    model: str
    status: int
    request: str
    reply: str | None
    length: int
    seal: str
    preamble: str
    view: bytes
    decision: bytes
    link: str | None = None
    outcome: float | None = None


SELECT_ENTRIES = sa.select(
    *(bodies.BODY if name == "body" else entries.c[name] for name in Entry.__struct_fields__)
)
SELECT_CALLS = sa.select(*(calls.c[name] for name in CallRow.__struct_fields__))

_WITH_IDS = SELECT_ENTRIES.where(entries.c.id.in_(sa.bindparam("ids", expanding=True)))
_ERASURES = prepared(sa.select(counters.c.value).where(counters.c.name == "erasures"))
_ADD_CALL = prepared_insert_new(calls)
_NEWEST_CALLS = SELECT_CALLS.order_by(calls.c.seq.desc())
_CALLS_WITH_REPLY = _NEWEST_CALLS.where(calls.c.reply == sa.bindparam("reply")).limit(20)
_LATEST_CALL = prepared(_NEWEST_CALLS.where(calls.c.session == sa.bindparam("session")).limit(1))
_CALL_WITH_REQUEST = _NEWEST_CALLS.where(
    calls.c.request == sa.bindparam("request"), calls.c.preamble == sa.bindparam("preamble")
).limit(1)


def rows_among(
    connection: sa.Connection,
    query: sa.Select[*tuple[Any, ...]],
    column: sa.ColumnElement[str],
    ids: Sequence[str],
) -> Iterator[Any]:
    return (row for some in chunks(ids) for row in connection.execute(query.where(column.in_(some))).all())


def delete_among(connection: sa.Connection, table: sa.Table, ids: Sequence[str]) -> None:
    for some in chunks(ids):
        connection.execute(table.delete().where(table.c.id.in_(some)))


def within(column: sa.ColumnElement[str], name: str | None) -> sa.ColumnElement[bool]:
    """A scope or a path and those nested in it, or all for None. "0" is the character after "/"."""
    return sa.true() if name is None else (column == name) | ((column > name + "/") & (column < name + "0"))


def concealed(scope: str) -> str:
    """What stands for an erased scope's name. It nests as the name did, and is no valid name itself."""
    if not scope or scope.startswith("/"):
        return scope
    parts = scope.split("/")
    enclosing = ("/".join(parts[: length + 1]) for length in range(len(parts)))
    return "".join(f"/{hashlib.sha256(name.encode()).hexdigest()[:16]}" for name in enclosing)


def append(connection: sa.Connection, new_entries: Sequence[Entry], new_blobs: Sequence[Blob] = ()) -> None:
    """What is already there stays as it is, so a forgotten entry is never archived again."""
    redact = redactor_of(connection).row
    if new_entries:
        bodies.add_entries(connection, [redact(msgspec.structs.asdict(entry)) for entry in new_entries])
    if rows := list(map(msgspec.structs.asdict, new_blobs)):
        # A session's blobs were redacted when they were made, since they are also sent.
        rows = [row if row["session"] else redact(row) for row in rows]
        connection.execute(insert_new(connection, blobs), rows)


def add_call(connection: sa.Connection, call: CallRow) -> bool:
    """False if it is there already, as after a commit whose answer was lost."""
    return bool(_ADD_CALL.write(connection, [redactor_of(connection).row(storable(call))]))


def storable(row: msgspec.Struct) -> dict[str, object]:
    """Names and counts come from clients and providers. One that no column can hold would fail for ever."""
    values = msgspec.structs.asdict(row)
    for name, value in values.items():
        if isinstance(value, str):
            values[name] = UNSTORABLE.sub("\ufffd", value)
        elif isinstance(value, int):
            values[name] = min(value, _LARGEST_COUNT)
    return values


def delete_blobs(connection: sa.Connection, ids: Sequence[str]) -> None:
    delete_among(connection, blobs, ids)


def erasures(connection: sa.Connection) -> int:
    return int(_ERASURES.rows(connection)[0][0])


def entries_with_ref(connection: sa.Connection, ref: str) -> list[Entry]:
    """The entries of any scope whose id starts with `ref`. The caller decides who may see them."""
    query = SELECT_ENTRIES.where(entries.c.id >= ref, entries.c.id < ref + "g").limit(10)
    return [Entry(*row) for row in connection.execute(query)]


def read_entries(connection: sa.Connection, ids: Sequence[str]) -> Iterator[Entry]:
    """In the order given, a few at a time, so that a caller who stops early has read little."""
    for start in range(0, len(ids), _ENTRIES_PER_READ):
        some = ids[start : start + _ENTRIES_PER_READ]
        found = {row.id: Entry(*row) for row in connection.execute(_WITH_IDS, {"ids": some})}
        yield from (found[entry_id] for entry_id in some if entry_id in found)


def last_position(connection: sa.Connection, session: str) -> int:
    return (
        connection.scalar(sa.select(sa.func.max(entries.c.position)).where(entries.c.session == session)) or 0
    )


def last_seq(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(entries.c.seq))) or 0


def count_after(connection: sa.Connection, scope: str, seq: int) -> int:
    # By `seq` alone, so that the database does not walk the whole scope.
    return connection.scalars(sa.select(entries.c.scope).where(entries.c.seq > seq)).all().count(scope)


def latest_replies(connection: sa.Connection, scope: str, limit: int) -> Generator[Entry, None, None]:
    query = SELECT_ENTRIES.where(entries.c.scope == scope, entries.c.role == "assistant")
    with connection.execute(query.order_by(entries.c.seq.desc()).limit(limit)) as rows:
        yield from (Entry(*row) for row in rows)


def ancestry(connection: sa.Connection, tip: str) -> list[Entry]:
    """The branch that ends at an entry, oldest first."""
    chain = sa.select(entries.c.id, entries.c.parent).where(entries.c.id == tip).cte("chain", recursive=True)
    chain = chain.union_all(
        sa.select(entries.c.id, entries.c.parent).join(chain, entries.c.id == chain.c.parent)
    )
    query = SELECT_ENTRIES.join(chain, entries.c.id == chain.c.id).order_by(entries.c.position)
    return [Entry(*row) for row in connection.execute(query)]


def read_blobs(connection: sa.Connection, ids: Sequence[str]) -> dict[str, bytes]:
    return dict(rows_among(connection, sa.select(blobs.c.id, blobs.c.body), blobs.c.id, ids))


def calls_with_reply(connection: sa.Connection, reply: str) -> list[CallRow]:
    """Newest first."""
    return [CallRow(*row) for row in connection.execute(_CALLS_WITH_REPLY, {"reply": reply})]


def call_with_request(connection: sa.Connection, request: str, preamble: str) -> CallRow | None:
    row = connection.execute(_CALL_WITH_REQUEST, {"request": request, "preamble": preamble}).first()
    return CallRow(*row) if row else None


def calls_with_link(connection: sa.Connection, key: str) -> list[CallRow]:
    return [CallRow(*row) for row in connection.execute(_NEWEST_CALLS.where(calls.c.link == key).limit(20))]


def latest_call(connection: sa.Connection, session: str) -> CallRow | None:
    return next((CallRow(*row) for row in _LATEST_CALL.rows(connection, session=session)), None)


def last_known_reply(connection: sa.Connection, ids: Sequence[str]) -> str | None:
    """The first of `ids` that is the reply of a logged call."""
    for some in chunks(ids):
        known = set(connection.scalars(sa.select(calls.c.reply).where(calls.c.reply.in_(some)).distinct()))
        if known:
            return next(entry_id for entry_id in some if entry_id in known)
    return None
