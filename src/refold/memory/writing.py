"""Writing, correcting, approving and pinning records, and who may do which."""

import hashlib
from dataclasses import dataclass, replace
from itertools import count

from refold.errors import Conflict, InvalidInput
from refold.memory import inputs
from refold.memory.briefing import check_pin_fits
from refold.memory.lookup import check_own, find_record
from refold.memory.recall import matching_records
from refold.memory.service import Memory
from refold.memory.sources import Citation, normalised
from refold.store import records
from refold.store.database import Connection
from refold.store.records import Author, Record
from refold.wire.chain import ref_of

_SIMILAR = 0.5
_NEIGHBOURS = 3


@dataclass(frozen=True)
class Writer:
    scope: str
    author: Author
    citation: Citation
    at: float


def remember(memory: Memory, writer: Writer, text: str, kind: str = "fact", *, pin: bool = False) -> Record:
    """The new record with those like it, or the one that already says the same."""
    text, kind = storable_text(memory, text), inputs.check_kind(kind)
    key = key_of(normalised(text))
    with memory.database.write(durable=True) as connection:
        existing = records.with_key(connection, writer.scope, key)
        if existing is None:
            written = add_version(memory, connection, writer, None, kind=kind, text=text, key=key)
            # Only on PostgreSQL can another writer get in between.
            existing = None if written else records.with_key(connection, writer.scope, key)
        if existing and (existing.author, writer.author) == ("agent", "person"):
            # A person's word protects a record from agents, so it must not be lost as a duplicate.
            written = revise(
                memory, connection, writer, existing, kind=kind, text=text, reason="confirmed by a person"
            )
        elif existing:
            written = replace(existing, duplicate=True)
        if written is None:
            raise Conflict("the same record was changed by someone else just now; try again")
        if pin:
            written = _set_pinned(connection, written, True)
    if written.duplicate:
        return written
    alike = matching_records(
        memory, writer.scope, text, limit=_NEIGHBOURS + 1, only=records.RecordFilter(inputs.KINDS)
    )
    similar = [record for record, found in alike if found.coverage >= _SIMILAR and record.id != written.id]
    return replace(written, similar=tuple(similar[:_NEIGHBOURS]))


def correct(
    memory: Memory, writer: Writer, ref: object, text: str, kind: str | None = None, reason: str | None = None
) -> Record:
    """`ref` names the version that the writer saw. If that is no longer current, someone else won."""
    text, reason = storable_text(memory, text), inputs.check_note(reason, "the reason")
    with memory.database.write(durable=True) as connection:
        old = find_record(connection, ref, writer.scope)
        check_own(old, writer.scope)
        if old.kind == inputs.FILE:
            raise InvalidInput(f"record {old.id} is the file {old.path}; edit it with the memory tool")
        if not old.current:
            raise _superseded(connection, old)
        if writer.author == "agent":
            check_agent_may_change(old)
        kind = inputs.check_kind(old.kind if kind is None else kind)
        if (text, kind, writer.author) == (old.text, old.kind, old.author):
            return replace(old, duplicate=True)
        key, reason = key_of(normalised(text)), reason and memory.database.redactor.text(reason)
        twin = records.with_key(connection, writer.scope, key)
        previous = _join(connection, writer, old, twin, reason) if twin and twin.id != old.id else old
        if previous is not old and (previous.author == "person" or writer.author == "agent"):
            new = previous
        else:
            new = revise(memory, connection, writer, previous, kind=kind, text=text, key=key, reason=reason)
        if new.pinned:
            _check_may_be_pinned(connection, new)
        return new


def approve(memory: Memory, scope: str | None, ref: object) -> Record:
    """For people only. `ref` names the version that they read, so an agent cannot swap the text first."""
    with memory.database.write(durable=True) as connection:
        old = find_record(connection, ref, scope)
        check_own(old, scope)
        if old.kind == inputs.FILE:
            raise InvalidInput(f"record {old.id} is a file of the memory tool; remember what it should share")
        if not old.current:
            raise _superseded(connection, old)
        if old.author == "person":
            return replace(old, duplicate=True)
        writer = Writer(old.scope, "person", Citation(old.source, old.entry, old.session), memory.clock())
        return revise(
            memory, connection, writer, old, kind=old.kind, text=old.text, reason="approved by a person"
        )


def set_pinned(memory: Memory, scope: str | None, ref: object, value: bool) -> Record:
    """For people only: no tool of an agent leads here."""
    with memory.database.write(durable=True) as connection:
        named = find_record(connection, ref, scope)
        check_own(named, scope)
        return _set_pinned(connection, records.versions(connection, named.lineage)[-1], value)


def check_agent_may_change(record: Record) -> None:
    if record.approved:
        how = "pinned" if record.pinned else "written"
        raise InvalidInput(
            f"record {record.id} was {how} by a person, and only a person can change it; "
            "tell the user if it is wrong"
        )


def storable_text(memory: Memory, text: object) -> str:
    """Redacted before anything is derived from it, such as its key."""
    return inputs.check_record_text(memory.database.redactor.text(inputs.check_record_text(text)))


def key_of(identity: str) -> str:
    return hashlib.sha256(identity.encode()).hexdigest()[:32]


def revise(
    memory: Memory,
    connection: Connection,
    writer: Writer,
    old: Record,
    *,
    kind: str,
    text: str,
    key: str | None = None,
    reason: str | None = None,
    path: str | None = None,
) -> Record:
    """Supersede `old`, or raise `Conflict`."""
    writer = replace(writer, at=max(writer.at, old.at))  # a clock can step back
    if not records.supersede(connection, old, writer.at):
        raise _superseded(connection, old)
    new = add_version(
        memory, connection, writer, old, kind=kind, text=text, key=key or old.key, reason=reason, path=path
    )
    if new is None:
        raise Conflict("someone else wrote the same just now")
    return new


def add_version(
    memory: Memory,
    connection: Connection,
    writer: Writer,
    old: Record | None,
    *,
    kind: str,
    text: str,
    key: str,
    reason: str | None = None,
    path: str | None = None,
) -> Record | None:
    fields = {"text": text, "reason": reason, "path": path, **writer.citation._asdict()}
    fields = memory.database.redactor.row(fields)
    if fields["path"] != path:
        raise InvalidInput("that path holds text that may not be stored; choose another")
    # Not random, so that a replayed session sends the same bytes.
    candidates = (ref_of(key_of(f"{writer.scope} {old} {key} {writer.at!r} {n}")) for n in count())
    record_id = next(candidate for candidate in candidates if not records.is_taken(connection, candidate))
    record = Record(
        id=record_id,
        lineage=old.lineage if old else record_id,
        version=old.version + 1 if old else 1,
        scope=writer.scope,
        kind=kind,
        key=key,
        author=writer.author,
        at=writer.at,
        pinned=bool(old and old.pinned),
        **fields,
    )
    if not records.add(connection, record):
        return None
    memory.index.add_record(connection, record.id, record.scope, records.searchable_text(record.text, path))
    return record


def _join(connection: Connection, writer: Writer, old: Record, twin: Record, reason: str | None) -> Record:
    """The writer saved `twin`, was shown `old` as similar, and now supersedes it with the same words."""
    if twin.version > 1:
        raise Conflict(f"record {twin.id} already says that; use other words")
    if not records.supersede(connection, old, max(writer.at, old.at)):
        raise _superseded(connection, old)
    if twin.approved and writer.author == "agent":  # nested scopes would inherit the agent's words with it
        reason = twin.reason
    pinned = old.pinned or twin.pinned
    joined = replace(twin, lineage=old.lineage, version=old.version + 1, pinned=pinned, reason=reason)
    if not records.relink(connection, joined):
        raise _superseded(connection, twin)
    return joined


def _set_pinned(connection: Connection, record: Record, value: bool) -> Record:
    record = replace(record, pinned=value)
    if value:
        _check_may_be_pinned(connection, record)
    if not records.set_pinned(connection, record.id, value):
        raise _superseded(connection, record)
    return record


def _check_may_be_pinned(connection: Connection, record: Record) -> None:
    if record.kind == inputs.FILE:
        raise InvalidInput(f"record {record.id} is a file of the memory tool, which cannot be pinned")
    if record.source == "tool":
        raise InvalidInput(
            "a record from tool output is never briefed; correct it in your own words, then pin it"
        )
    check_pin_fits(connection, record)


def _superseded(connection: Connection, old: Record) -> Conflict:
    current = records.current_versions(connection, [old.lineage]).get(old.lineage)
    if current is None or current.id == old.id:
        return Conflict(f"record {old.id} was changed by someone else first")
    return Conflict(f"record {old.id} was already corrected; read {current.id}, and correct that if need be")
