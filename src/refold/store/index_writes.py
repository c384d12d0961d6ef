"""Adding to the search index and removing from it. Every writer locks its shelf first."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal

import msgspec
import sqlalchemy as sa

from refold.store import bodies
from refold.store.database import Database, insert_new
from refold.store.index_lists import among, list_named
from refold.store.index_postings import Postings, Shelf, rewrite_tables
from refold.store.index_schema import indexed_entries, indexed_records, passages, shelves, unindexed, vectors
from refold.store.log import SELECT_ENTRIES, Entry
from refold.store.packing import unpack
from refold.store.prepared import prepared, with_all_columns
from refold.store.schema import entries

ShelfName = Literal["log", "records"]

# A passage's id is its entry's `seq` followed by its number within the entry, so a bare list of ids can be
# grouped and filtered by entry.
PASSAGE_BITS = 20

_REMOVED_AT_ONCE = 2_000

PASSAGE_POSTINGS = Postings(passages)
RECORD_POSTINGS = Postings(indexed_records)


class PassageRow(msgspec.Struct, frozen=True, gc=False):
    id: int
    kind: str
    start: int
    stop: int
    asks: bool
    terms: str
    call: int | None


class AnalysedEntry(msgspec.Struct, frozen=True):
    """An entry that is ready to be indexed."""

    seq: int
    entry: Entry
    speaker: str
    passages: Sequence[PassageRow]


_THE_SHELF = (shelves.c.scope == sa.bindparam("of_scope")) & (shelves.c.name == sa.bindparam("of_name"))
_SHELF_FIELDS = tuple(shelves.c[name] for name in Shelf.__struct_fields__)
_FIND_SHELF = sa.select(*_SHELF_FIELDS).where(_THE_SHELF)
_REVISE_SHELF = (
    shelves.update()
    .where(_THE_SHELF)
    .values(revision=shelves.c.revision + 1, size=shelves.c.size + sa.bindparam("growth"))
    .returning(*_SHELF_FIELDS)
)
_ENTRIES_AT = SELECT_ENTRIES.add_columns(entries.c.seq).where(among(entries.c.seq, list_named("seqs")))
_ADD_PASSAGE = prepared(with_all_columns(passages.insert()))
_CLAIM = unindexed.delete().where(among(unindexed.c.seq, list_named("seqs"))).returning(unindexed.c.seq)
_QUEUED = (
    sa.select(unindexed.c.seq)
    .outerjoin(entries, entries.c.seq == unindexed.c.seq)
    .where(unindexed.c.scope == sa.bindparam("scope"))
)
_QUEUED_AMONG = sa.select(entries.c.seq).where(
    among(entries.c.id, list_named("ids")),
    sa.exists().where(unindexed.c.seq == entries.c.seq, unindexed.c.scope == sa.bindparam("scope")),
)
_WAITING, _WAITING_AMONG = (
    query.add_columns(bodies.SIZE).order_by(query.selected_columns[0]).limit(sa.bindparam("limit"))
    for query in (_QUEUED, _QUEUED_AMONG)
)


def find_shelf(connection: sa.Connection, scope: str, name: ShelfName) -> Shelf | None:
    row = connection.execute(_FIND_SHELF, {"of_scope": scope, "of_name": name}).first()
    return Shelf(*row) if row else None


def lock_shelf(connection: sa.Connection, scope: str, name: ShelfName, growth: int = 0) -> Shelf:
    """Hold a shelf until the transaction ends, creating it if need be, and add `growth` to its size."""
    values = {"of_scope": scope, "of_name": name, "growth": growth}
    while (row := connection.execute(_REVISE_SHELF, values).first()) is None:
        empty = {"scope": scope, "name": name, "size": 0, "revision": 0}
        connection.execute(insert_new(connection, shelves), empty)
    return Shelf(*row)


def note_languages(connection: sa.Connection, shelf: Shelf, spoken: Collection[str]) -> None:
    """The shelf must be locked."""
    known = set(shelf.languages.split())
    if not known.issuperset(spoken):
        listed = " ".join(sorted(known.union(spoken)))
        connection.execute(shelves.update().where(shelves.c.id == shelf.id).values(languages=listed))


def mark_fresh(connection: sa.Connection, shelf: Shelf) -> None:
    connection.execute(shelves.update().where(shelves.c.id == shelf.id).values(stale=False))


def waiting(
    connection: sa.Connection, scope: str, limit: int, among_ids: Collection[str] | None = None
) -> list[tuple[int, int]]:
    """The `seq` and the size in bytes of a scope's oldest entries that are not indexed yet."""
    query = _WAITING if among_ids is None else _WAITING_AMONG
    rows = connection.execute(query, {"scope": scope, "limit": limit, "ids": among_ids})
    return [(seq, size) for seq, size in rows.all()]


def still_waiting(connection: sa.Connection, seqs: Collection[int]) -> Sequence[int]:
    return connection.scalars(sa.select(unindexed.c.seq).where(among(unindexed.c.seq, seqs))).all()


def waiting_bodies(
    connection: sa.Connection, scope: str, among_ids: Collection[str] | None
) -> Iterator[list[tuple[int, bytes]]]:
    """Each `seq` with its body, less its images and documents, a few at a time."""
    query = (_QUEUED if among_ids is None else _QUEUED_AMONG).add_columns(bodies.WITHOUT_FILES)
    rows = connection.execute(query.execution_options(yield_per=100), {"scope": scope, "ids": among_ids})
    return ([(seq, unpack(packed)) for seq, packed in some if packed] for some in rows.partitions())


def entries_at(connection: sa.Connection, seqs: Collection[int]) -> dict[int, Entry]:
    return {row[-1]: Entry(*row[:-1]) for row in connection.execute(_ENTRIES_AT, {"seqs": seqs}).all()}


def add_entries(
    connection: sa.Connection,
    scope: str,
    seqs: Collection[int],
    analysed: Sequence[AnalysedEntry],
    spoken: Collection[str],
) -> None:
    """Take `seqs` off the queue. One that has left it meanwhile was indexed by another, or forgotten."""
    shelf = lock_shelf(connection, scope, "log")
    claimed = set(connection.scalars(_CLAIM, {"seqs": seqs}))
    new = [item for item in analysed if item.seq in claimed and item.passages]
    if not new:
        return
    note_languages(connection, shelf, spoken)
    rows = [row for item in new for row in item.passages]
    connection.execute(indexed_entries.insert(), [_entry_row(shelf, item) for item in new])
    _ADD_PASSAGE.write(connection, list(map(msgspec.structs.asdict, rows)))
    if scope:  # without one, a search reads the passages of its own branch and needs no postings
        PASSAGE_POSTINGS.add(connection, shelf, [(row.id, row.terms) for row in rows])
    lock_shelf(connection, scope, "log", len(rows))


def add_record(
    connection: sa.Connection, record_id: str, scope: str, terms: str, spoken: Collection[str]
) -> None:
    shelf = lock_shelf(connection, scope, "records", 1)
    note_languages(connection, shelf, spoken)
    insert = insert_new(connection, indexed_records).returning(indexed_records.c.id)
    rowid = connection.scalar(insert, {"record": record_id, "shelf": shelf.id, "terms": terms})
    if rowid is None:
        lock_shelf(connection, scope, "records", -1)
    else:
        RECORD_POSTINGS.add(connection, shelf, [(rowid, terms)])


def remove(connection: sa.Connection, ids: Collection[str]) -> None:
    """Entries must still have their rows in the log, with or without a body."""
    logged = sa.select(entries.c.scope, entries.c.seq).where(among(entries.c.id, ids))
    for scope, seqs in _by_scope(connection, logged):
        _remove_entries(connection, scope, seqs)
    recorded = (
        sa.select(shelves.c.scope, indexed_records.c.id)
        .join(shelves, shelves.c.id == indexed_records.c.shelf)
        .where(among(indexed_records.c.record, ids))
    )
    for scope, rowids in _by_scope(connection, recorded):
        _remove_records(connection, scope, rowids)


def remove_scope(connection: sa.Connection, scope: str) -> None:
    log, records = lock_shelf(connection, scope, "log"), lock_shelf(connection, scope, "records")
    connection.execute(unindexed.delete().where(unindexed.c.scope == scope))
    seqs = connection.scalars(sa.select(indexed_entries.c.seq).where(indexed_entries.c.shelf == log.id))
    _remove_entries(connection, scope, seqs.all())
    rowids = connection.scalars(sa.select(indexed_records.c.id).where(indexed_records.c.shelf == records.id))
    _remove_records(connection, scope, rowids.all())
    connection.execute(shelves.delete().where(shelves.c.scope == scope))


def purge_records(database: Database) -> None:
    RECORD_POSTINGS.compact(database)
    rewrite_tables(database, [indexed_records.name])


def purge_entries(database: Database) -> None:
    PASSAGE_POSTINGS.compact(database)
    rewrite_tables(database, [table.name for table in (passages, indexed_entries, vectors)])


def passage_ids(
    connection: sa.Connection, *conditions: sa.ColumnElement[bool], limit: int | None = None
) -> list[int]:
    """The passages of the entries that meet the conditions, or of the newest `limit` of those.

    They are counted out here because PostgreSQL plans a join on ranges of ids very badly.
    """
    query = sa.select(indexed_entries.c.seq, indexed_entries.c.size).where(*conditions)
    rows = connection.execute(query.order_by(indexed_entries.c.seq.desc()).limit(limit)).all()
    return [(seq << PASSAGE_BITS) + number for seq, size in rows for number in range(size)]


def terms_at(connection: sa.Connection, ids: Collection[int]) -> dict[int, str]:
    query = sa.select(passages.c.id, passages.c.terms).where(among(passages.c.id, ids))
    return dict(connection.execute(query).all())


def _entry_row(shelf: Shelf, item: AnalysedEntry) -> dict[str, object]:
    copied = {name: getattr(item.entry, name) for name in ("session", "position", "role", "at")}
    own = {"seq": item.seq, "speaker": item.speaker, "size": len(item.passages), "embedded": False}
    return {"shelf": shelf.id, **copied, **own}


def _by_scope(connection: sa.Connection, query: sa.Executable) -> list[tuple[str, list[int]]]:
    """Sorted, so that writers lock shelves in one order."""
    grouped: dict[str, list[int]] = {}
    for scope, number in connection.execute(query):
        grouped.setdefault(scope, []).append(number)
    return sorted(grouped.items())


def _remove_entries(connection: sa.Connection, scope: str, seqs: Sequence[int]) -> None:
    shelf = lock_shelf(connection, scope, "log")
    for start in range(0, len(seqs), _REMOVED_AT_ONCE):
        some = seqs[start : start + _REMOVED_AT_ONCE]
        chosen = among(indexed_entries.c.seq, some)
        rows = terms_at(connection, passage_ids(connection, chosen))
        if scope:
            PASSAGE_POSTINGS.remove(connection, shelf, list(rows.items()))
        connection.execute(vectors.delete().where(among(vectors.c.passage, rows)))
        connection.execute(passages.delete().where(among(passages.c.id, rows)))
        connection.execute(indexed_entries.delete().where(chosen))
        connection.execute(unindexed.delete().where(among(unindexed.c.seq, some)))
        lock_shelf(connection, scope, "log", -len(rows))


def _remove_records(connection: sa.Connection, scope: str, rowids: Sequence[int]) -> None:
    shelf = lock_shelf(connection, scope, "records")
    delete = indexed_records.delete().where(among(indexed_records.c.id, rowids))
    removed = connection.execute(delete.returning(indexed_records.c.id, indexed_records.c.terms))
    rows = [(rowid, terms) for rowid, terms in removed]
    RECORD_POSTINGS.remove(connection, shelf, rows)
    lock_shelf(connection, scope, "records", -len(rows))
