"""The embeddings of passages and records, as opaque bytes."""

from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa

from refold.store.index_lists import among
from refold.store.index_reads import TurnFilter
from refold.store.index_schema import indexed_entries, indexed_records, passages, vectors
from refold.store.index_writes import PASSAGE_BITS, lock_shelf, passage_ids
from refold.store.records import CURRENT, RecordFilter
from refold.store.schema import records

_VECTORS = sa.select(vectors.c.passage, vectors.c.vector)
_LACKS_VECTOR = ~sa.exists().where(vectors.c.passage == passages.c.id)


def unembedded(connection: sa.Connection, shelf: int, limit: int) -> list[tuple[int, int, int]]:
    """The id, start and stop of passages that have no vector, from the newest entries."""
    waiting = indexed_entries.c.shelf == shelf, indexed_entries.c.embedded == sa.false()
    ids = passage_ids(connection, *waiting, limit=limit)
    query = sa.select(passages.c.id, passages.c.start, passages.c.stop).where(
        among(passages.c.id, ids), _LACKS_VECTOR
    )
    return sorted((row[0], row[1], row[2]) for row in connection.execute(query.limit(limit)))


def add(connection: sa.Connection, scope: str, new: Mapping[int, bytes]) -> None:
    """Passes over passages that were removed, or embedded by another process, in the meantime."""
    shelf = lock_shelf(connection, scope, "log")
    lacking = sa.select(passages.c.id).where(among(passages.c.id, new), _LACKS_VECTOR)
    rows = [
        {"passage": passage, "shelf": shelf.id, "revision": shelf.revision, "vector": new[passage]}
        for passage in connection.scalars(lacking)
    ]
    if rows:
        connection.execute(vectors.insert(), rows)
    first = indexed_entries.c.seq * (1 << PASSAGE_BITS)
    embedded = sa.select(sa.func.count()).where(
        vectors.c.passage.between(first, first + indexed_entries.c.size - 1)
    )
    connection.execute(
        indexed_entries.update()
        .where(among(indexed_entries.c.seq, {passage >> PASSAGE_BITS for passage in new}))
        .values(embedded=indexed_entries.c.size == embedded.scalar_subquery())
    )


def added_between(connection: sa.Connection, shelf: int, after: int, until: int) -> dict[int, bytes]:
    query = _VECTORS.where(vectors.c.shelf == shelf, vectors.c.revision.between(after + 1, until))
    return dict(connection.execute(query).all())


def of_passages(connection: sa.Connection, ids: Collection[int]) -> dict[int, bytes]:
    return dict(connection.execute(_VECTORS.where(among(vectors.c.passage, ids))).all())


def of_entries(
    connection: sa.Connection, shelf: int, seqs: Collection[int] | None, only: TurnFilter
) -> dict[int, bytes]:
    chosen = indexed_entries.c.shelf == shelf if seqs is None else among(indexed_entries.c.seq, seqs)
    return of_passages(connection, passage_ids(connection, chosen, *only.conditions()))


def unembedded_records(connection: sa.Connection, shelf: int, limit: int) -> dict[int, str]:
    """The text of the newest current records that have no vector, by their row in the index."""
    query = _of_records(shelf, records.c.text).where(indexed_records.c.vector.is_(None), CURRENT)
    return dict(connection.execute(query.order_by(indexed_records.c.id.desc()).limit(limit)).all())


def add_to_records(connection: sa.Connection, new: Mapping[int, bytes]) -> None:
    change = indexed_records.update().where(indexed_records.c.id == sa.bindparam("row"))
    connection.execute(change, [{"row": row, "vector": vector} for row, vector in new.items()])


def of_records(connection: sa.Connection, shelf: int, only: RecordFilter) -> dict[int, bytes]:
    query = _of_records(shelf, indexed_records.c.vector).where(indexed_records.c.vector.is_not(None))
    return dict(connection.execute(query.where(*only.conditions())).all())


def _of_records(shelf: int, column: sa.ColumnElement[Any]) -> sa.Select[int, Any]:
    joined = sa.select(indexed_records.c.id, column).join_from(
        indexed_records, records, records.c.id == indexed_records.c.record
    )
    return joined.where(indexed_records.c.shelf == shelf)
