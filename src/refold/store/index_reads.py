"""What a search reads from the index."""

from collections.abc import Collection, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from refold.store.index_lists import among, list_named
from refold.store.index_schema import indexed_entries, indexed_records, passages
from refold.store.index_writes import (
    PASSAGE_BITS,
    PASSAGE_POSTINGS,
    RECORD_POSTINGS,
    PassageRow,
    passage_ids,
    terms_at,
)
from refold.store.records import RecordFilter
from refold.store.schema import entries, records


class TurnFilter(msgspec.Struct, frozen=True):
    session: str | None = None
    since: float | None = None
    until: float | None = None
    role: str | None = None

    def conditions(self) -> list[sa.ColumnElement[bool]]:
        column = indexed_entries.c
        return [
            *([column.session == self.session] if self.session is not None else []),
            *([column.at >= self.since] if self.since is not None else []),
            *([column.at <= self.until] if self.until is not None else []),
            *([column.role == self.role] if self.role is not None else []),
        ]

    def on_postings(self) -> sa.ColumnElement[bool] | None:
        if conditions := self.conditions():
            seq = PASSAGE_POSTINGS.rowid.bitwise_rshift(sa.literal_column(str(PASSAGE_BITS)))
            return sa.exists().where(indexed_entries.c.seq == seq, *conditions)
        return None


class IndexedTurn(msgspec.Struct, frozen=True, gc=False):
    """An indexed entry."""

    seq: int
    session: str
    position: int
    role: str
    at: float
    speaker: str
    size: int


_IDS = list_named("ids")
_TURNS = sa.select(*(indexed_entries.c[name] for name in IndexedTurn.__struct_fields__))
_centre = indexed_entries.alias("centre")
_reach = sa.bindparam("reach", type_=sa.Integer)

_SEQS = sa.select(entries.c.id, entries.c.seq, entries.c.scope).where(among(entries.c.id, _IDS))
_SEQS_IN_SESSION = sa.select(indexed_entries.c.seq).where(
    indexed_entries.c.session == sa.bindparam("session")
)
_PASSAGES_AT = sa.select(*(passages.c[name] for name in PassageRow.__struct_fields__)).where(
    among(passages.c.id, _IDS)
)
_PASSAGES_OF_CALLS = sa.select(passages.c.id, passages.c.call).where(among(passages.c.call, _IDS))
_TURNS_AT = _TURNS.where(among(indexed_entries.c.seq, _IDS))
_TURNS_AROUND = _TURNS.where(
    among(_centre.c.seq, _IDS),
    indexed_entries.c.session == _centre.c.session,
    indexed_entries.c.position.between(_centre.c.position - _reach, _centre.c.position + _reach),
    indexed_entries.c.shelf + 0 == _centre.c.shelf + 0,  # the sums keep the planner off the shelf's index
)
_RECORDS_AT = (
    sa.select(indexed_records.c.id, indexed_records.c.record, indexed_records.c.terms)
    .where(among(indexed_records.c.id, _IDS))
    .order_by(indexed_records.c.id.desc())
)


def seqs_of(connection: sa.Connection, scope: str, ids: Collection[str]) -> dict[str, int]:
    # The scope is checked here so that the planner has only the ids to go by.
    return {entry_id: seq for entry_id, seq, owner in _rows(connection, _SEQS, ids) if owner == scope}


def seqs_on_shelf(connection: sa.Connection, shelf: int) -> dict[str, int]:
    query = sa.select(entries.c.id, entries.c.seq).join(
        indexed_entries, indexed_entries.c.seq == entries.c.seq
    )
    return dict(connection.execute(query.where(indexed_entries.c.shelf == shelf)).all())


def seqs_in_session(connection: sa.Connection, session: str) -> Sequence[int]:
    return connection.scalars(_SEQS_IN_SESSION, {"session": session}).all()


def terms_of_entries(connection: sa.Connection, seqs: Collection[int], only: TurnFilter) -> dict[int, str]:
    """The terms of every passage of these entries."""
    return terms_at(
        connection, passage_ids(connection, among(indexed_entries.c.seq, seqs), *only.conditions())
    )


def newest_passages(connection: sa.Connection, shelf: int, only: TurnFilter, entries: int) -> list[int]:
    """The first passage of each of the newest entries."""
    query = sa.select(indexed_entries.c.seq).where(indexed_entries.c.shelf == shelf, *only.conditions())
    seqs = connection.scalars(query.order_by(indexed_entries.c.seq.desc()).limit(entries))
    return [seq << PASSAGE_BITS for seq in seqs]


def passages_at(connection: sa.Connection, ids: Collection[int]) -> list[PassageRow]:
    return [PassageRow(*row) for row in _rows(connection, _PASSAGES_AT, ids)]


def passages_of_calls(connection: sa.Connection, keys: Collection[int]) -> dict[int, int]:
    """The key of each passage that has one of these."""
    return dict(_rows(connection, _PASSAGES_OF_CALLS, keys))


def turns_at(
    connection: sa.Connection, seqs: Collection[int], only: TurnFilter | None = None
) -> dict[int, IndexedTurn]:
    return {row[0]: IndexedTurn(*row) for row in _rows(connection, _TURNS_AT, seqs, only)}


def turns_around(
    connection: sa.Connection, seqs: Collection[int], reach: int, only: TurnFilter
) -> dict[int, IndexedTurn]:
    """The turns within `reach` positions of any of these, in the same session."""
    return {row[0]: IndexedTurn(*row) for row in _rows(connection, _TURNS_AROUND, seqs, only, reach=reach)}


def on_record_postings(only: RecordFilter) -> sa.ColumnElement[bool]:
    eligible = sa.exists().where(records.c.id == indexed_records.c.record, *only.conditions())
    return sa.exists().where(indexed_records.c.id == RECORD_POSTINGS.rowid, eligible)


def records_at(connection: sa.Connection, rowids: Collection[int]) -> Sequence[tuple[int, str, str]]:
    """Each one's row, id and terms, newest first."""
    return _rows(connection, _RECORDS_AT, rowids)


def _rows(
    connection: sa.Connection,
    query: sa.Select[Any],
    ids: Collection[int] | Collection[str],
    only: TurnFilter | None = None,
    **values: int,
) -> Sequence[Any]:
    if only and (conditions := only.conditions()):
        query = query.where(*conditions)
    return connection.execute(query, {"ids": ids, **values}).all() if ids else []
