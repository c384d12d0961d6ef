"""The embeddings of passages, as opaque bytes."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from refold.store.index_lists import among
from refold.store.index_reads import TurnFilter
from refold.store.index_schema import indexed_entries, passages, vectors
from refold.store.index_writes import PASSAGE_BITS, lock_shelf, passage_ids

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
