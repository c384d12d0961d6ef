"""Finding entries by what a client sends, and the branch that leads to one."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from refold.store.database import insert_new
from refold.store.log import delete_among, read_entries, rows_among
from refold.store.prepared import prepared
from refold.store.schema import abandoned, calls, entries

_MOST_TWINS = 30
_KEYS_PER_QUERY = 500


class KeyedEntry(NamedTuple):
    id: str
    session: str
    position: int
    path: int | None
    echo: int | None


class Lineage(NamedTuple):
    """The entries from a root to a tip, without their text. The sets hold positions."""

    ids: list[str]
    digests: list[int | None]  # None for what 0.1.0 logged
    replies: list[bool]  # whether each is in the model's role
    relayed: frozenset[int]  # replies that came through refold
    forgotten: frozenset[int]
    amended: dict[int, bytes]  # the bodies from which a text has been erased
    path: str = ""  # of a request that is known to have held all of it, unchanged


_KEYED = sa.select(*(entries.c[name] for name in KeyedEntry._fields)).order_by(entries.c.seq.desc())
_WITH_PATH = prepared(_KEYED.where(entries.c.path == sa.bindparam("key")).limit(_MOST_TWINS))
_WITH_ECHO = prepared(_KEYED.where(entries.c.echo == sa.bindparam("key")).limit(_MOST_TWINS))
_IS_FORGOTTEN = entries.c.body.is_(None)


def with_path(connection: sa.Connection, key: int) -> list[KeyedEntry]:
    """Newest first."""
    return [KeyedEntry(*row) for row in _WITH_PATH.rows(connection, key=key)]


def with_echo(connection: sa.Connection, key: int) -> list[KeyedEntry]:
    return [KeyedEntry(*row) for row in _WITH_ECHO.rows(connection, key=key)]


def last_known_path(connection: sa.Connection, keys: Sequence[int]) -> int | None:
    """The index of the last of `keys` that an entry has."""
    for end in range(len(keys), 0, -_KEYS_PER_QUERY):
        some = keys[max(end - _KEYS_PER_QUERY, 0) : end]
        if known := set(
            connection.scalars(sa.select(entries.c.path).where(entries.c.path.in_(some)).distinct())
        ):
            return next(index for index in reversed(range(end)) if keys[index] in known)
    return None


def read(connection: sa.Connection, tip: str) -> Lineage | None:
    """None if its start has been pruned."""
    columns = [entries.c[name] for name in ("id", "parent", "position", "role", "digest", "echo", "amended")]
    wanted = sa.select(*columns, _IS_FORGOTTEN.label("forgotten"))
    chain = wanted.where(entries.c.id == tip).cte("chain", recursive=True)
    chain = chain.union_all(wanted.join(chain, entries.c.id == chain.c.parent))
    rows = connection.execute(sa.select(chain).order_by(chain.c.position)).all()
    if not rows or len(rows) != rows[-1].position + 1:
        return None
    unkeyed = [row.id for row in rows if row.digest is None]
    replies = {row[0] for row in rows_among(connection, sa.select(calls.c.reply), calls.c.reply, unkeyed)}
    amended = read_entries(connection, [row.id for row in rows if row.amended])
    return Lineage(
        [row.id for row in rows],
        [row.digest for row in rows],
        [row.role == "assistant" for row in rows],
        frozenset(row.position for row in rows if row.echo is not None or row.id in replies),
        frozenset(row.position for row in rows if row.forgotten),
        {entry.position: entry.body for entry in amended if entry.body},
    )


def logged_among(connection: sa.Connection, ids: Sequence[str]) -> dict[str, bool]:
    """For each of these entries that is in the log, whether any of it has been erased."""
    query = sa.select(entries.c.id, sa.or_(_IS_FORGOTTEN, entries.c.amended.is_(True)))
    return {id_: bool(erased) for id_, erased in rows_among(connection, query, entries.c.id, ids)}


def is_in_use(connection: sa.Connection, session: str) -> bool:
    return (
        connection.scalar(sa.select(entries.c.seq).where(entries.c.session == session).limit(1)) is not None
    )


def abandoned_in(connection: sa.Connection, session: str) -> set[str]:
    return set(connection.scalars(sa.select(abandoned.c.id).where(abandoned.c.session == session)))


def set_abandoned(connection: sa.Connection, scope: str, session: str, ids: Collection[str]) -> None:
    marked = abandoned_in(connection, session)
    take_up(connection, list(marked.difference(ids)))
    if rows := [{"id": id_, "scope": scope, "session": session} for id_ in ids if id_ not in marked]:
        connection.execute(insert_new(connection, abandoned), rows)


def take_up(connection: sa.Connection, ids: Sequence[str]) -> None:
    delete_among(connection, abandoned, ids)


def abandoned_among(connection: sa.Connection, ids: Sequence[str]) -> set[str]:
    return {row.id for row in rows_among(connection, sa.select(abandoned.c.id), abandoned.c.id, ids)}
