"""Records and their versions, as rows. Who may write what is decided in `refold.memory`.

Where a query takes `scopes`, the last is the reader's own. Of the others it finds only approved records.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import sqlalchemy as sa

from refold.store.database import insert_new
from refold.store.log import chunks, rows_among, within
from refold.store.schema import entries, records, tombstones

Author = Literal["person", "agent"]
Source = Literal["user", "tool", "agent"]


@dataclass(frozen=True, slots=True)
class Record:
    """One version of a durable fact. `str(record)` is its id."""

    id: str
    lineage: str  # the id of the first version
    version: int
    scope: str
    kind: str
    text: str
    key: str = field(repr=False)  # no two current records of a scope share one
    author: Author
    source: Source  # the user's words, tool output, or only the agent's claim
    at: float
    pinned: bool = False
    entry: str | None = None  # the log entry that it came from
    session: str | None = None
    quote: str | None = None  # words that were found in that entry
    reason: str | None = None  # why this version replaced the one before
    path: str | None = None  # for a file of Anthropic's memory tool
    superseded_at: float | None = None

    # Not stored. The last two are set only on the result of a write.
    source_gone: Literal["forgotten", "pruned"] | None = field(default=None, compare=False)
    duplicate: bool = field(default=False, compare=False, repr=False)
    similar: tuple["Record", ...] = field(default=(), compare=False, repr=False)

    @property
    def current(self) -> bool:
        return self.superseded_at is None

    @property
    def approved(self) -> bool:
        """A person wrote, approved or pinned it. Nested scopes inherit no other."""
        return self.author == "person" or self.pinned

    def __str__(self) -> str:
        return self.id


@dataclass(frozen=True)
class RecordFilter:
    """By default, every current record. With `as_of`, those that were current then."""

    kinds: Collection[str] | None = None
    session: str | None = None
    since: float | None = None
    until: float | None = None
    as_of: float | None = None
    not_kind: str | None = None
    not_source: Source | None = None
    approved: bool = False

    def conditions(self) -> list[sa.ColumnElement[bool]]:
        column, then = records.c, self.as_of
        return [
            CURRENT if then is None else (column.at <= then) & (CURRENT | (column.superseded_at > then)),
            *([column.kind.in_(self.kinds)] if self.kinds else []),
            *([column.session == self.session] if self.session is not None else []),
            *([column.at >= self.since] if self.since is not None else []),
            *([column.at <= self.until] if self.until is not None else []),
            *([column.kind != self.not_kind] if self.not_kind else []),
            *([column.source != self.not_source] if self.not_source else []),
            *([_APPROVED] if self.approved else []),
        ]


STORED = tuple(item.name for item in fields(Record) if item.name in records.c)
CURRENT = records.c.superseded_at.is_(None)

_APPROVED = (records.c.author == "person") | (records.c.pinned == sa.true())
_SOURCE_GONE = sa.case(
    (records.c.entry.is_(None), sa.null()),
    (entries.c.id.is_(None), "pruned"),
    (entries.c.body.is_(None), "forgotten"),
)
_SELECT = (
    sa.select(*(records.c[name] for name in STORED), _SOURCE_GONE)
    .select_from(records.outerjoin(entries, entries.c.id == records.c.entry))
    .order_by(records.c.seq)
)
_IDS = records.c.id.in_(sa.bindparam("ids", expanding=True))
_SCOPES = records.c.scope.in_(sa.bindparam("scopes", expanding=True))
_PINNED_THEN_NEWEST = records.c.pinned.desc(), records.c.seq.desc()
_WITH_IDS = _SELECT.where(_IDS)
_WITH_KEY = _SELECT.where(
    records.c.scope == sa.bindparam("scope"), records.c.key == sa.bindparam("key"), CURRENT
)
_PINNED = _SELECT.where(_SCOPES, records.c.pinned == sa.true(), CURRENT)
_STANDING = sa.select(records.c.id, records.c.lineage, records.c.scope, CURRENT, _APPROVED)
_HELD_OR_PINNED = sa.union_all(
    _STANDING.where(_IDS), _STANDING.where(_SCOPES, records.c.pinned == sa.true(), CURRENT)
)
_TAKEN = sa.union_all(
    sa.select(records.c.id).where(records.c.id == sa.bindparam("id")),
    sa.select(tombstones.c.id).where(tombstones.c.id == sa.bindparam("id")),
)
_later = records.alias("later")
_CORRECTED_SOURCES = (
    sa.select(records.c.entry, _later.c.id)
    .join(_later, (_later.c.lineage == records.c.lineage) & _later.c.superseded_at.is_(None))
    .where(_later.c.key != records.c.key, _later.c.entry.is_distinct_from(records.c.entry))
    .order_by(records.c.seq)
)


def _read(connection: sa.Connection, query: sa.Executable, **values: Any) -> list[Record]:
    return [Record(*row) for row in connection.execute(query, values)]


def _where(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[Record]:
    """Oldest first."""
    return _read(connection, _SELECT.where(*conditions))


def _readable(scopes: Sequence[str]) -> sa.ColumnElement[bool]:
    return records.c.scope.in_(scopes) & (records.c.scope.in_(scopes[-1:]) | _APPROVED)


def matching(connection: sa.Connection, scopes: Sequence[str], only: RecordFilter) -> list[Record]:
    return _where(connection, _readable(scopes), *only.conditions())


def all_within(connection: sa.Connection, scope: str | None) -> list[Record]:
    return _where(connection, within(records.c.scope, scope))


def all_in(connection: sa.Connection, scope: str) -> list[Record]:
    return _where(connection, records.c.scope == scope)


def written_in(connection: sa.Connection, scope: str, session: str) -> list[Record]:
    return _where(connection, records.c.session == session, records.c.scope == scope)


def citing(connection: sa.Connection, entry_ids: Sequence[str]) -> list[Record]:
    return [Record(*row) for row in rows_among(connection, _SELECT, records.c.entry, entry_ids)]


def files_under(connection: sa.Connection, scope: str, path: str) -> list[Record]:
    return _where(connection, records.c.scope == scope, CURRENT, within(records.c.path, path))


def count_current(connection: sa.Connection, scopes: Sequence[str]) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(_readable(scopes), CURRENT)) or 0


def page(connection: sa.Connection, scopes: Sequence[str], limit: int, offset: int) -> list[Record]:
    """Of the current ones: the pinned first, then the newest."""
    ids = sa.select(records.c.id).where(_readable(scopes), CURRENT).order_by(*_PINNED_THEN_NEWEST)
    query = _SELECT.where(records.c.id.in_(ids.limit(limit).offset(offset).correlate(None))).order_by(None)
    return _read(connection, query.order_by(*_PINNED_THEN_NEWEST))


def with_ids(connection: sa.Connection, ids: Sequence[str]) -> dict[str, Record]:
    return {record.id: record for some in chunks(ids) for record in _read(connection, _WITH_IDS, ids=some)}


def with_key(connection: sa.Connection, scope: str, key: str) -> Record | None:
    return next(iter(_read(connection, _WITH_KEY, scope=scope, key=key)), None)


def versions(connection: sa.Connection, lineage: str) -> list[Record]:
    return sorted(_where(connection, records.c.lineage == lineage), key=lambda record: record.version)


def current_versions(connection: sa.Connection, lineages: Sequence[str]) -> dict[str, Record]:
    """By lineage."""
    rows = rows_among(connection, _SELECT.where(CURRENT), records.c.lineage, lineages)
    return {row.lineage: Record(*row) for row in rows}


def pinned(connection: sa.Connection, scopes: Sequence[str]) -> list[Record]:
    return _read(connection, _PINNED, scopes=scopes)


def held_or_pinned(
    connection: sa.Connection, held: Sequence[str], scopes: Sequence[str]
) -> dict[str, tuple[str, bool]]:
    """Each one's lineage and whether it is current, by id. Every request asks, so no text is read."""
    rows = connection.execute(_HELD_OR_PINNED, {"ids": held, "scopes": scopes})
    return {
        id_: (lineage, bool(current))
        for id_, lineage, scope, current, approved in rows
        if scope in (scopes if approved else scopes[-1:])
    }


def corrected_sources(connection: sa.Connection, entry_ids: Sequence[str]) -> dict[str, str]:
    """For each entry that a since corrected record came from, the id of the current version."""
    return dict(rows_among(connection, _CORRECTED_SOURCES, records.c.entry, entry_ids))


def is_taken(connection: sa.Connection, record_id: str) -> bool:
    return connection.execute(_TAKEN, {"id": record_id}).first() is not None


def add(connection: sa.Connection, record: Record) -> bool:
    """False if another writer got there first with the same key or version."""
    row = {name: getattr(record, name) for name in STORED}
    return (
        connection.execute(insert_new(connection, records).returning(records.c.id), row).first() is not None
    )


def supersede(connection: sa.Connection, record: Record, at: float) -> bool:
    """False if it was superseded, pinned or unpinned since it was read."""
    unchanged = (records.c.id == record.id, records.c.pinned == record.pinned, CURRENT)
    return connection.execute(records.update().where(*unchanged).values(superseded_at=at)).rowcount == 1


def relink(connection: sa.Connection, record: Record) -> bool:
    """Make a record that had no other version the next version of another. False if it has one by now."""
    values = {name: getattr(record, name) for name in ("lineage", "version", "pinned", "reason")}
    alone = (records.c.id == record.id, records.c.scope == record.scope, records.c.version == 1, CURRENT)
    return connection.execute(records.update().where(*alone).values(values)).rowcount == 1


def set_pinned(connection: sa.Connection, record_id: str, value: bool) -> bool:
    change = records.update().where(records.c.id == record_id, CURRENT).values(pinned=value)
    return connection.execute(change).rowcount == 1


def searchable_text(text: str, path: str | None) -> str:
    return f"{path.removeprefix('/memories/')}\n{text}" if path else text
