"""Records and their versions, as rows. Who may write what is decided in `refold.memory`.

Where a query takes `scopes`, the last is the reader's own. Of the others it finds only approved records.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

import msgspec
import sqlalchemy as sa

from refold.store.database import chunks, insert_new
from refold.store.index_lists import among, list_named
from refold.store.log import rows_among, within
from refold.store.schema import entries, records, tombstones

Author = Literal["person", "agent"]
Source = Literal["user", "tool", "agent"]
Kind = Literal["fact", "decision", "rule", "preference", "dead_end", "task"]
RecordKind = Kind | Literal["file"]  # a file of Anthropic's memory tool


@dataclass(frozen=True, slots=True)
class Record:
    """One version of a durable fact. `str(record)` is its id."""

    id: str
    lineage: str  # the id of the first version
    version: int
    scope: str
    kind: RecordKind
    text: str
    identity: str = field(repr=False)  # no two current records of a scope share one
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
    key: str | None = None  # writing it again supersedes this record
    expires: float | None = None
    disputes: str | None = None  # the lineage of a person's record that the user has contradicted
    tags: Mapping[str, str] = field(default_factory=dict, hash=False)

    seq: int = field(default=0, compare=False, repr=False)  # rises with each write to this store
    # Not stored. The last three are set only on the result of a write.
    source_gone: Literal["forgotten", "pruned"] | None = field(default=None, compare=False)
    duplicate: bool = field(default=False, compare=False, repr=False)
    similar: tuple["Record", ...] = field(default=(), compare=False, repr=False)
    merged: str | None = field(default=None, compare=False, repr=False)  # the record whose history it joined

    @property
    def order(self) -> tuple[float, int]:
        return self.at, self.seq

    def has_expired(self, now: float | None) -> bool:
        return self.expires is not None and now is not None and self.expires <= now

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
    key: str | None = None
    tags: Mapping[str, str] | None = None  # a record must have them all
    now: float | None = None  # what has expired by then is left out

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
            *([column.key == self.key] if self.key is not None else []),
            *(_has_tag(name, value) for name, value in (self.tags or {}).items()),
            *([column.expires.is_(None) | (column.expires > self.now)] if self.now is not None else []),
        ]


STORED = tuple(item.name for item in fields(Record) if item.name in records.c and item.name != "seq")
CURRENT = records.c.superseded_at.is_(None)

_APPROVED = (records.c.author == "person") | (records.c.pinned == sa.true())
_SOURCE_GONE = sa.case(
    (records.c.entry.is_(None), sa.null()),
    (entries.c.id.is_(None), "pruned"),
    (entries.c.body.is_(None), "forgotten"),
)
_SELECT = (
    sa.select(*(records.c[name] for name in STORED), records.c.seq, _SOURCE_GONE)
    .select_from(records.outerjoin(entries, entries.c.id == records.c.entry))
    .order_by(records.c.seq)
)
_IDS = records.c.id.in_(sa.bindparam("ids", expanding=True))
_SCOPES = records.c.scope.in_(sa.bindparam("scopes", expanding=True))
_PINNED_THEN_NEWEST = records.c.pinned.desc(), records.c.seq.desc()
_WITH_IDS = _SELECT.where(_IDS)
_IN_SCOPE = _SELECT.where(records.c.scope == sa.bindparam("scope"), CURRENT)
_WITH_IDENTITIES = _IN_SCOPE.where(records.c.identity.in_(sa.bindparam("identities", expanding=True)))
_KEYED_WITH_TEXT = _IN_SCOPE.where(
    records.c.key.is_not(None), records.c.text == sa.bindparam("text"), records.c.disputes.is_(None)
)
_DISPUTING = _SELECT.where(CURRENT, among(records.c.disputes, list_named("lineages")))
_HOLDS = CURRENT & (records.c.expires.is_(None) | (records.c.expires > sa.bindparam("now")))
_PINNED = _SELECT.where(_SCOPES, records.c.pinned == sa.true(), CURRENT)
_STANDING = sa.select(records.c.id, records.c.lineage, records.c.scope, _HOLDS, _APPROVED)
_HELD_OR_PINNED = sa.union_all(
    _STANDING.where(_IDS), _STANDING.where(_SCOPES, records.c.pinned == sa.true(), _HOLDS)
)
_TAKEN = sa.union_all(
    sa.select(records.c.id).where(records.c.id == sa.bindparam("id")),
    sa.select(tombstones.c.id).where(tombstones.c.id == sa.bindparam("id")),
)
_later = records.alias("later")
_CORRECTED_SOURCES = (
    sa.select(records.c.entry, _later.c.id)
    .join(_later, (_later.c.lineage == records.c.lineage) & _later.c.superseded_at.is_(None))
    .where(_later.c.text != records.c.text, _later.c.entry.is_distinct_from(records.c.entry))
    .where(among(records.c.entry, list_named("entries")))
    .order_by(records.c.seq)
)


def to_row(record: Record) -> dict[str, Any]:
    tags = msgspec.json.encode(record.tags, order="sorted").decode() if record.tags else None
    return {name: getattr(record, name) for name in STORED} | {"tags": tags}


def from_row(row: Mapping[str, Any]) -> Record:
    return Record(**{**row, "tags": _tags(row["tags"])})


def _tags(stored: str | None) -> dict[str, str]:
    return msgspec.json.decode(stored, type=dict[str, str]) if stored else {}


def _record(row: Any) -> Record:
    *fields, tags, seq, source_gone = row
    return Record(*fields, tags=_tags(tags), seq=seq, source_gone=source_gone)  # type: ignore[misc]


def _has_tag(name: str, value: str) -> sa.ColumnElement[bool]:
    """Both stores can look for a piece of text, and a quote within a name or a value is escaped."""
    piece = msgspec.json.encode({name: value}).decode()[1:-1]
    return sa.func.replace(records.c.tags, piece, "") != records.c.tags


def _read(connection: sa.Connection, query: sa.Executable, **values: Any) -> list[Record]:
    return list(map(_record, connection.execute(query, values).all()))


def _where(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[Record]:
    """Oldest first."""
    return _read(connection, _SELECT.where(*conditions))


def _readable(scopes: Sequence[str]) -> sa.ColumnElement[bool]:
    return records.c.scope.in_(scopes) & (records.c.scope.in_(scopes[-1:]) | _APPROVED)


def matching(connection: sa.Connection, scopes: Sequence[str], only: RecordFilter) -> list[Record]:
    return _where(connection, _readable(scopes), *only.conditions())


def newest(connection: sa.Connection, scopes: Sequence[str], only: RecordFilter, limit: int) -> list[Record]:
    ids = sa.select(records.c.id).where(_readable(scopes), *only.conditions()).order_by(records.c.seq.desc())
    return _where(connection, records.c.id.in_(ids.limit(limit).correlate(None)))[::-1]


def all_within(connection: sa.Connection, scope: str | None) -> list[Record]:
    return _where(connection, within(records.c.scope, scope))


def all_in(connection: sa.Connection, scope: str) -> list[Record]:
    return _where(connection, records.c.scope == scope)


def written_in(connection: sa.Connection, scope: str, session: str) -> list[Record]:
    return _where(connection, records.c.session == session, records.c.scope == scope)


def citing(connection: sa.Connection, entry_ids: Sequence[str]) -> list[Record]:
    return [_record(row) for row in rows_among(connection, _SELECT, records.c.entry, entry_ids)]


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


def with_identities(connection: sa.Connection, scope: str, identities: Sequence[str]) -> list[Record]:
    return _read(connection, _WITH_IDENTITIES, scope=scope, identities=identities)


def keyed_with_text(connection: sa.Connection, scope: str, text: str) -> list[Record]:
    return _read(connection, _KEYED_WITH_TEXT, scope=scope, text=text)


def disputing(connection: sa.Connection, lineages: Sequence[str]) -> list[Record]:
    return _read(connection, _DISPUTING, lineages=lineages) if lineages else []


def versions(connection: sa.Connection, lineage: str) -> list[Record]:
    return sorted(_where(connection, records.c.lineage == lineage), key=lambda record: record.version)


def current_versions(connection: sa.Connection, lineages: Sequence[str]) -> dict[str, Record]:
    """By lineage."""
    rows = rows_among(connection, _SELECT.where(CURRENT), records.c.lineage, lineages)
    return {row.lineage: _record(row) for row in rows}


def pinned(connection: sa.Connection, scopes: Sequence[str]) -> list[Record]:
    return _read(connection, _PINNED, scopes=scopes)


def held_or_pinned(
    connection: sa.Connection, held: Sequence[str], scopes: Sequence[str], now: float
) -> dict[str, tuple[str, bool]]:
    """Each one's lineage and whether it still holds, by id. Every request asks, so no text is read."""
    rows = connection.execute(_HELD_OR_PINNED, {"ids": held, "scopes": scopes, "now": now})
    return {
        id_: (lineage, bool(current))
        for id_, lineage, scope, current, approved in rows
        if scope in (scopes if approved else scopes[-1:])
    }


def corrected_sources(connection: sa.Connection, entry_ids: Sequence[str]) -> dict[str, str]:
    """For each entry that a since corrected record came from, the id of the current version."""
    return dict(connection.execute(_CORRECTED_SOURCES, {"entries": entry_ids}).all())


def is_taken(connection: sa.Connection, record_id: str) -> bool:
    return connection.execute(_TAKEN, {"id": record_id}).first() is not None


def add(connection: sa.Connection, record: Record) -> Record | None:
    """None if another writer got there first with the same identity or version."""
    seq = connection.scalar(insert_new(connection, records).returning(records.c.seq), to_row(record))
    return None if seq is None else replace(record, seq=seq)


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


def searchable_text(record: Record) -> str:
    name = record.path.removeprefix("/memories/") if record.path else record.key
    return f"{name}\n{record.text}" if name else record.text
