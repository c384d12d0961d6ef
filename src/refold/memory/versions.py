"""Adding a version to a record, and what makes two records the same one."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import chain, count
from typing import Self

from refold.errors import Conflict, InvalidInput
from refold.memory.service import Memory
from refold.memory.sources import Citation, normalised
from refold.store import records
from refold.store.database import Connection
from refold.store.records import Author, Record, RecordKind
from refold.wire.chain import ref_of

_PUNCTUATION = ".,;:!?()\"'"


@dataclass(frozen=True)
class Writer:
    scope: str
    author: Author
    citation: Citation
    at: float
    ids: Sequence[str] = ()  # for the new version, if one is free: an imported record keeps its own


@dataclass(frozen=True)
class RecordContent:
    """What a version says, as against who wrote it and when."""

    kind: RecordKind
    text: str
    key: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    expires: float | None = None
    path: str | None = None
    disputes: str | None = None

    @classmethod
    def of(cls, record: Record) -> Self:
        return cls(**{item.name: getattr(record, item.name) for item in fields(cls)})

    def identities(self) -> list[str]:
        """No two current records of a scope share one. A text has a second, for when only case differs."""
        if self.path:
            return [_digest(f"\0{self.path}")]  # no record's text has a NUL
        if self.disputes:
            return [_digest(f"\0disputes {self.disputes}")]
        if self.key:
            return [_digest(f"\0key {self.key}")]
        return [_digest(normalised(self.text)), _digest(f"\0exactly {' '.join(self.text.split())}")]


def same_words(one: str, other: str) -> bool:
    """A capital may open any word, but `-f` is not `-F`, nor is Mb MB."""
    shouted = one.isupper() or other.isupper()
    return normalised(one) == normalised(other) and all(
        a == b or (_is_prose(a, shouted) and _is_prose(b, shouted))
        for a, b in zip(one.split(), other.split(), strict=True)
    )


def holder(connection: Connection, scope: str, content: RecordContent) -> Record | None:
    """The current record that has this path, key or dispute or, failing any, these words."""
    named = content.path or content.key or content.disputes
    found = records.with_identities(connection, scope, content.identities())
    return next((record for record in found if named or same_words(record.text, content.text)), None)


def revise(
    memory: Memory,
    connection: Connection,
    writer: Writer,
    old: Record,
    content: RecordContent,
    reason: str | None,
) -> Record:
    """Supersede `old`, or raise `Conflict`."""
    writer = replace(writer, at=max(writer.at, old.at))  # a clock can step back
    retire(connection, old, writer.at)
    return add_version(memory, connection, writer, old, content, reason)


def retire(connection: Connection, record: Record, at: float) -> None:
    if not records.supersede(connection, record, max(at, record.at)):
        raise superseded(connection, record)


def add_version(
    memory: Memory,
    connection: Connection,
    writer: Writer,
    old: Record | None,
    content: RecordContent,
    reason: str | None = None,
) -> Record:
    """Raises `Conflict` if another writer got there first, which only PostgreSQL allows."""
    given = vars(content) | {"reason": reason} | writer.citation._asdict()
    stored = memory.database.redactor.row(given)
    if stored["path"] != content.path:
        raise InvalidInput("that path holds text that may not be stored; choose another")
    identity = free_identity(connection, writer.scope, content)
    # Not random, so that a replayed session sends the same bytes.
    candidates = (ref_of(_digest(f"{writer.scope} {old} {identity} {writer.at!r} {n}")) for n in count())
    record_id = next(
        candidate
        for candidate in chain(writer.ids, candidates)
        if not records.is_taken(connection, candidate)
    )
    record = Record(
        id=record_id,
        lineage=old.lineage if old else record_id,
        version=old.version + 1 if old else 1,
        scope=writer.scope,
        identity=identity,
        author=writer.author,
        at=writer.at,
        pinned=bool(old and old.pinned),
        **stored,
    )
    if (added := records.add(connection, record)) is None:
        raise Conflict("someone else wrote the same just now; try again")
    memory.index.add_record(connection, record.id, record.scope, records.searchable_text(record))
    return added


def free_identity(connection: Connection, scope: str, content: RecordContent) -> str:
    usual, *spare = content.identities()
    taken = records.with_identities(connection, scope, [usual]) if spare else []
    return spare[0] if taken and not same_words(taken[0].text, content.text) else usual


def superseded(connection: Connection, old: Record) -> Conflict:
    current = records.current_versions(connection, [old.lineage]).get(old.lineage)
    if current is None or current.id == old.id:
        return Conflict(f"record {old.id} was changed by someone else first")
    return Conflict(f"record {old.id} was already corrected; read {current.id}, and correct that if need be")


def _is_prose(token: str, shouted: bool) -> bool:
    word = token.strip(_PUNCTUATION).replace("'", "").replace("’", "")
    plain = word.isalpha() and (len(word) > 1 or word in "aAiI") and not token.startswith(".")
    return plain and (shouted or word[1:] == word[1:].lower())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
