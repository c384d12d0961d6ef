"""Bringing the index up to date with the log."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec

from refold.memory.search.outputs import call_key
from refold.memory.search.passages import PROSE, is_own_tool, spans, speaker
from refold.memory.search.terms import indexed_terms, languages_of, terms
from refold.store import index_writes, log, records
from refold.store.database import Connection, Database
from refold.store.index_writes import PASSAGE_BITS, AnalysedEntry, PassageRow
from refold.store.log import Entry, read_entries
from refold.wire.dialect import MALFORMED
from refold.wire.dialects import DIALECTS
from refold.wire.message import Json, Message, Result, ToolCall

logger = logging.getLogger("refold")

# Text is analysed outside the transaction, so other writers get the lock between batches.
_BATCH_BYTES = 256_000
_BATCH_ENTRIES = 500
_FURTHEST_CALL = 200  # how many entries before its result a call is looked for


class _IndexedCall(NamedTuple):
    tool: str
    key: int


def index_scope(database: Database, scope: str, branch: Sequence[str] | None = None) -> Iterator[None]:
    """Index what is waiting, or the part of it on a branch, yielding after each transaction."""
    most = _BATCH_ENTRIES if branch is None else len(branch) + 1
    while True:
        with database.read() as connection:
            waiting = index_writes.waiting(connection, scope, most, branch)
        yield from index_entries(database, scope, waiting)
        if len(waiting) < most:
            return


def index_entries(database: Database, scope: str, waiting: Sequence[tuple[int, int]]) -> Iterator[None]:
    """Each is a `seq` and a size."""
    for batch in _batches(waiting):
        _index(database, scope, batch)
        yield


def index_record(connection: Connection, record_id: str, scope: str, text: str) -> None:
    indexed = " ".join(indexed_terms(text))
    index_writes.add_record(connection, record_id, scope, indexed, languages_of(indexed))


def index_records_again(database: Database, scope: str) -> None:
    """After a migration has emptied the index."""
    with database.write() as connection:
        shelf = index_writes.lock_shelf(connection, scope, "records")
        for record in records.all_in(connection, scope) if shelf.stale else ():
            index_record(connection, record.id, scope, records.searchable_text(record))
        index_writes.mark_fresh(connection, shelf)


def read_entry(entry: Entry) -> tuple[Json, Message] | None:
    """None if it is forgotten or unreadable: one bad entry must not stop every search of its scope."""
    if entry.body is None:
        return None
    try:
        original = msgspec.json.decode(entry.body, type=dict)
        return original, DIALECTS[entry.dialect].read(original)
    except MALFORMED as error:
        logger.warning("entry %s cannot be read for search: %s", entry.id, type(error).__name__)
        return None


def _batches(waiting: Sequence[tuple[int, int]]) -> Iterator[list[int]]:
    batch: list[int] = []
    filled = 0
    for seq, size in waiting:
        if batch and (filled + size > _BATCH_BYTES or len(batch) == _BATCH_ENTRIES):
            yield batch
            batch, filled = [], 0
        batch.append(seq)
        filled += size
    if batch:
        yield batch


def _index(database: Database, scope: str, seqs: Sequence[int]) -> None:
    with database.read() as connection:
        erasures = log.erasures(connection)
        entries = index_writes.entries_at(connection, seqs)
    calls = _CallFinder(database)
    analysed = []
    for seq, entry in sorted(entries.items()):
        if content := read_entry(entry):
            original, message = content
            analysed.append(_analyse(seq, entry, original, message, calls.of(entry, message)))
    spoken = {name for item in analysed for row in item.passages for name in languages_of(row.terms)}
    with database.write() as connection:
        index_writes.lock_shelf(connection, scope, "log")
        if log.erasures(connection) == erasures:
            index_writes.add_entries(connection, scope, seqs, analysed, spoken)
            return
        connection.rollback()
    # What was read may hold a text that has been forgotten since, and the scope itself may be gone.
    with database.read() as connection:
        seqs = index_writes.still_waiting(connection, seqs)
    if seqs:
        _index(database, scope, seqs)


def _analyse(
    seq: int, entry: Entry, original: Json, message: Message, calls: Mapping[str, _IndexedCall]
) -> AnalysedEntry:
    text = message.text
    name = terms(speaker(original, message))
    own_calls = {call_id for call_id, call in calls.items() if is_own_tool(call.tool)}
    rows: list[PassageRow] = []
    for span in islice(spans(message, own_calls), 1 << PASSAGE_BITS):
        passage = text[span.start : span.stop]
        if words := indexed_terms(passage, prose=span.kind in PROSE):
            if words[: len(name)] != name:
                words = name + words
            asks = span.kind == "call" or passage.rstrip().endswith(("?", "？"))
            passage_id = (seq << PASSAGE_BITS) + len(rows)
            key = calls[span.call].key if span.call and span.call in calls else None
            rows.append(PassageRow(passage_id, span.kind, span.start, span.stop, asks, " ".join(words), key))
    return AnalysedEntry(seq, entry, " ".join(name), rows)


class _CallFinder:
    """Finds the call that a result answers, which is in an earlier entry."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._seen: dict[str, tuple[str | None, dict[str, _IndexedCall]]] = {}

    def of(self, entry: Entry, message: Message) -> dict[str, _IndexedCall]:
        """The calls that this message makes or answers, by their ids."""
        self._note(entry, message)
        unmatched = {result.call_id for result in message.of(Result)}
        found: dict[str, _IndexedCall] = {}
        for made in islice(self._calls_back_from(entry.id), _FURTHEST_CALL):
            found = made | found
            unmatched -= made.keys()
            if not unmatched:
                break
        return found

    def _note(self, entry: Entry, message: Message | None) -> None:
        calls = message.of(ToolCall) if message else []
        made = {call.id: _IndexedCall(call.name, call_key(entry.id, call.id)) for call in calls}
        self._seen[entry.id] = entry.parent, made

    def _calls_back_from(self, entry_id: str | None) -> Iterator[dict[str, _IndexedCall]]:
        while entry_id is not None:
            if entry_id not in self._seen:
                with self._database.read() as connection:
                    entry = next(read_entries(connection, [entry_id]), None)
                if entry is None:
                    return
                content = read_entry(entry)
                self._note(entry, content[1] if content else None)
            entry_id, made = self._seen[entry_id]
            yield made
