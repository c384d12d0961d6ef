"""Taking records from elsewhere into one scope. Ids travel with them, so corrections and forgetting hold."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from refold.errors import Conflict, InvalidInput
from refold.memory import inputs, versions, writing
from refold.memory.masking import mask
from refold.memory.service import Memory
from refold.memory.sources import Citation
from refold.memory.versions import Writer
from refold.store import records
from refold.store.records import Author, Record, Source
from refold.wire.chain import ref_of

FILE_TAG = "from"  # names the file of notes that a record was read from

_MOST_REPLACED = 10
_REASON = "changed in an imported file"
_SOURCES: dict[str, Source] = {"person": "user", "agent": "agent", "tool": "tool"}


@dataclass
class SharedRecord:
    text: str
    kind: str
    place: str  # for messages
    origin: str = "person"  # or "agent" or "tool". Whether an agent quoted the user cannot be checked here.
    pinned: bool = False
    key: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    expires: float | None = None
    id: str = ""
    replaces: Sequence[str] = ()


@dataclass
class Merged:
    scope: str
    added: int = 0
    corrected: int = 0
    retired: int = 0  # their file no longer says them
    known: int = 0  # there already, corrected here since, or forgotten
    refused: list[str] = field(default_factory=list)  # each with its cause


def shared_records(stored: Iterable[Record]) -> list[SharedRecord]:
    """The current ones. Disputes and the memory tool's files stay at home."""
    lineages = defaultdict(list)
    for record in sorted(stored, key=lambda record: record.version):
        lineages[record.lineage].append(record)
    return [
        SharedRecord(
            last.text,
            last.kind,
            f"record {last.id}",
            "tool" if last.source == "tool" else last.author,
            last.pinned,
            last.key,
            last.tags,
            last.expires,
            last.id,
            [each.id for each in earlier[-_MOST_REPLACED:]],
        )
        for *earlier, last in lineages.values()
        if last.current and last.kind != inputs.FILE and not last.disputes
    ]


def merge(memory: Memory, merged: Merged, shared: Iterable[SharedRecord]) -> None:
    for record in shared:
        try:
            _merge_one(memory, merged, record)
        except (InvalidInput, Conflict) as error:
            merged.refused.append(f"{record.place}: {error}")


def retire_others(memory: Memory, merged: Merged, file: str, shared: Sequence[SharedRecord]) -> None:
    """What was read from this file before, is as it was then, and is no longer in it."""
    ids, keys = {_id_of(merged.scope, each) for each in shared}, {each.key for each in shared} - {None}
    texts = {writing.storable_text(memory, each.text) for each in shared}
    with memory.database.write(durable=True) as connection:
        for old in records.all_in(connection, merged.scope):
            is_from_file = old.current and old.version == 1 and old.tags.get(FILE_TAG) == file
            if is_from_file and not (old.id in ids or old.key in keys or old.text in texts):
                versions.retire(connection, old, memory.clock())
                merged.retired += 1


def _merge_one(memory: Memory, merged: Merged, shared: SharedRecord) -> None:
    scope = merged.scope
    # A store may hold a record in two scopes, so each id has a spare.
    named = [_id_of(scope, shared), *reversed(shared.replaces)]
    ids = [each for id_ in named for each in (id_, _derived(scope, id_))]
    with memory.database.read() as connection:
        held = records.with_ids(connection, ids)
        is_forgotten = any(id_ not in held and records.is_taken(connection, id_) for id_ in ids)
        match = next((held[id_] for id_ in ids if id_ in held and held[id_].scope == scope), None)
        history = records.versions(connection, match.lineage) if match else []
    last = history[-1] if history and history[-1].current else None
    # A later version that was itself imported came from an edit of the file, and not from this side.
    is_overtaken = last and last != match and last.reason != _REASON
    is_withdrawn = shared.id and history and not last
    if is_forgotten or is_overtaken or is_withdrawn:
        merged.known += 1
        return
    same = [each for each in history if _says_the_same(memory, each, shared)]
    if last and same and match and match.id in ids[:2]:
        written = replace(last, duplicate=True)
    else:
        written = _write(memory, scope, shared, last, ids[:2])
    merged.known += written.duplicate
    merged.corrected += not written.duplicate and written.version > 1
    merged.added += not written.duplicate and written.version == 1
    if shared.pinned and not written.pinned:
        writing.set_pinned(memory, scope, written, True)


def _says_the_same(memory: Memory, record: Record, shared: SharedRecord) -> bool:
    """A file has credentials masked, and a store may have more redacted."""
    texts = (shared.text, writing.storable_text(memory, shared.text))
    has_its_words = any(text in (record.text, mask(record.text)) for text in texts)
    return has_its_words and (record.kind, record.expires) == (shared.kind, shared.expires)


def _write(
    memory: Memory, scope: str, shared: SharedRecord, old: Record | None, ids: Sequence[str]
) -> Record:
    author: Author = "person" if shared.origin == "person" else "agent"
    writer = Writer(scope, author, Citation(_SOURCES[shared.origin]), memory.clock(), ids)
    details: dict[str, Any] = {"key": shared.key, "tags": shared.tags or None, "expires": shared.expires}
    if old:
        return writing.correct(memory, writer, old, shared.text, shared.kind, _REASON, **details)
    return writing.remember(memory, writer, shared.text, shared.kind, with_similar=False, **details)


def _id_of(scope: str, shared: SharedRecord) -> str:
    return shared.id or _derived(scope, shared.text)


def _derived(scope: str, name: str) -> str:
    return ref_of(hashlib.sha256(f"{scope}\0{name}".encode()).hexdigest())
