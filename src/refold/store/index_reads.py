"""What a search reads from the index."""

from collections.abc import Collection, Mapping

import msgspec
import sqlalchemy as sa

from refold.store.index_postings import among
from refold.store.index_schema import PASSAGE_BITS, indexed_entries, indexed_records, passages
from refold.store.index_writes import PASSAGE_POSTINGS, PassageRow, of_entry
from refold.store.schema import entries


class Filter(msgspec.Struct, frozen=True):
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


class Turn(msgspec.Struct, frozen=True, gc=False):
    """An indexed entry."""

    seq: int
    session: str
    position: int
    role: str
    at: float
    speaker: str
    size: int


_TURNS = sa.select(*(indexed_entries.c[name] for name in Turn.__struct_fields__))
_PASSAGES = sa.select(*(passages.c[name] for name in PassageRow.__struct_fields__))


def seqs_of(connection: sa.Connection, scope: str, ids: Collection[str]) -> dict[str, int]:
    # The scope is checked here so that the planner has only the ids to go by.
    query = sa.select(entries.c.id, entries.c.seq, entries.c.scope).where(
        among(connection, entries.c.id, ids)
    )
    return {entry_id: seq for entry_id, seq, owner in connection.execute(query).all() if owner == scope}


def terms_of_entries(connection: sa.Connection, seqs: Collection[int], only: Filter) -> dict[int, str]:
    """The terms of every passage of these entries."""
    query = (
        sa.select(passages.c.id, passages.c.terms)
        .join_from(indexed_entries, passages, of_entry(passages.c.id, indexed_entries.c.seq))
        .where(among(connection, indexed_entries.c.seq, seqs), *only.conditions())
    )
    return {passage: terms for passage, terms in connection.execute(query).all()}


def passages_at(connection: sa.Connection, ids: Collection[int]) -> list[PassageRow]:
    query = _PASSAGES.where(among(connection, passages.c.id, ids))
    return [PassageRow(*row) for row in connection.execute(query).all()]


def turns_at(connection: sa.Connection, seqs: Collection[int], only: Filter) -> dict[int, Turn]:
    query = _TURNS.where(among(connection, indexed_entries.c.seq, seqs), *only.conditions())
    return {row[0]: Turn(*row) for row in connection.execute(query).all()}


def turns_around(
    connection: sa.Connection, shelf: int, seqs: Collection[int], reach: int, only: Filter
) -> dict[int, Turn]:
    """The turns within `reach` positions of any of these, in the same session."""
    centre = indexed_entries.alias("centre")
    near = sa.and_(
        indexed_entries.c.session == centre.c.session,
        indexed_entries.c.position.between(centre.c.position - reach, centre.c.position + reach),
        indexed_entries.c.shelf + 0 == shelf,  # the sum keeps the planner off the shelf's index
    )
    query = _TURNS.join_from(centre, indexed_entries, near).where(
        among(connection, centre.c.seq, seqs), *only.conditions()
    )
    return {row[0]: Turn(*row) for row in connection.execute(query).all()}


def records_at(connection: sa.Connection, rowids: Collection[int]) -> Mapping[str, str]:
    """The terms of each record, newest first."""
    query = sa.select(indexed_records.c.record, indexed_records.c.terms).order_by(indexed_records.c.id.desc())
    rows = connection.execute(query.where(among(connection, indexed_records.c.id, rowids)))
    return {record: terms for record, terms in rows}
