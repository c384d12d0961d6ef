"""The turns and records that still say what was forgotten."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from refold.errors import StoreError
from refold.memory import inputs
from refold.memory.literals import Literals
from refold.memory.service import Memory
from refold.memory.sources import message_of, normalised, texts_by_source
from refold.store import amending, records
from refold.store.database import Connection
from refold.store.log import UNSTORABLE, Entry, read_entries
from refold.store.records import Record
from refold.wire.chain import ref_of

_RECENT_VERSIONS = 10
_MOST_TEXTS = 20
_CHARACTERS_SOUGHT = 100


def suspects(connection: Connection, scope: str, literals: Literals, after: int = 0) -> Iterator[Entry]:
    logged = amending.entries_after(connection, scope, after)
    return (entry for entry in logged if literals.may_be_in(entry.body or b""))


def of_record(memory: Memory, versions: Sequence[Record]) -> tuple[str, ...]:
    """The refs of the entries that it came from, or that repeat it."""
    refs = [version.entry for version in versions if version.entry and not version.source_gone]
    for version in versions[-_RECENT_VERSIONS:]:
        found = memory.index.search(inputs.check_query(version.text), version.scope, limit=20)
        with memory.database.read() as connection:
            for entry in read_entries(connection, [item.entry_id for item in found]):
                if (message := message_of(entry)) and normalised(version.text) in normalised(message.text):
                    refs.append(entry.id)
    return tuple(dict.fromkeys(map(ref_of, refs)))


def of_entry(memory: Memory, forgotten: Entry) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The refs of the entries, and the ids of the records, that hold the whole of one of its texts."""
    said = sorted(_texts(forgotten), key=len, reverse=True)[:_MOST_TEXTS]
    if not said:
        return (), ()

    def is_in(texts: Sequence[str | None]) -> bool:
        return any(wanted in text for text in filter(None, texts) for wanted in said)

    openings = Literals(max(UNSTORABLE.split(text[:_CHARACTERS_SOUGHT]), key=len) for text in said)
    with memory.database.read() as connection:
        turns = [
            entry.id for entry in suspects(connection, forgotten.scope, openings) if is_in(_texts(entry))
        ]
        written = records.all_in(connection, forgotten.scope)
    repeating = (record.id for record in written if is_in([record.text, record.quote, record.reason]))
    return tuple(map(ref_of, turns)), tuple(repeating)


def _texts(entry: Entry) -> list[str]:
    with suppress(StoreError):  # a damaged entry says nothing
        if message := message_of(entry):
            return [stripped for _, text in texts_by_source(message) if (stripped := text.strip())]
    return []
