"""Writing, correcting, approving and pinning records, and who may do which."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from refold.errors import Conflict, InvalidInput
from refold.memory import inputs, subjects, support, versions
from refold.memory.briefing import check_pin_fits
from refold.memory.lookup import check_own, find_record
from refold.memory.service import Memory
from refold.memory.sources import Citation, normalised
from refold.memory.versions import RecordContent, Writer, revise, same_words, superseded
from refold.store import lineage as lineages
from refold.store import records
from refold.store.database import Connection
from refold.store.records import Record

_ATTEMPTS = 20  # of writers that race for one key, each round has a winner


def remember(
    memory: Memory,
    writer: Writer,
    text: str,
    kind: str | None = None,
    *,
    pin: bool = False,
    key: str | None = None,
    tags: Mapping[str, str] | None = None,
    expires: inputs.When | None = None,
    with_similar: bool = True,
) -> Record:
    """The new record with those that it may be replacing, or the one that already says the same.

    With the key of a current record, it is that record's next version.
    """
    given = _checked(memory, text, kind, key, tags, expires)

    def attempt() -> Record:
        with memory.database.write(durable=True) as connection:
            if old := _already_there(connection, writer.scope, given):
                lineages.take_up(connection, [old.id])  # if it was written on a turn that was rewound
                content = _inheriting(given, old, kind, tags)
                written = _write_again(
                    memory, connection, _vouched(connection, writer, content, old), old, content
                )
            else:
                written = versions.add_version(
                    memory, connection, _vouched(connection, writer, given), None, given
                )
            return _set_pinned(connection, written, True) if pin else written

    for _ in range(_ATTEMPTS - 1):
        with suppress(Conflict):
            written = attempt()
            break
    else:
        written = attempt()
    if written.duplicate or not with_similar:
        return written
    return replace(written, similar=tuple(subjects.neighbours(memory, written)))


def correct(
    memory: Memory,
    writer: Writer,
    ref: object,
    text: str,
    kind: str | None = None,
    reason: str | None = None,
    *,
    key: str | None = None,
    tags: Mapping[str, str] | None = None,
    expires: inputs.When | None = None,
) -> Record:
    """`ref` names the version that the writer saw. If that is no longer current, someone else won."""
    given, reason = _checked(memory, text, kind, key, tags, expires), inputs.check_note(reason, "the reason")
    with memory.database.write(durable=True) as connection:
        old = _changeable(connection, ref, writer.scope)
        if writer.author == "person":
            old = _disputed_by(connection, old) or old
        content = _inheriting(given, old, kind, tags)
        if expires is None and not old.has_expired(writer.at):
            content = replace(content, expires=old.expires)
        if (content, writer.author) == (RecordContent.of(old), old.author):
            _settle(connection, writer, old)
            return replace(old, duplicate=True)
        writer = _vouched(connection, writer, content, old)
        twin = versions.holder(connection, writer.scope, replace(content, key=given.key))
        if not (twin or content.key):
            twin = _already_there(connection, writer.scope, content)
        if twin and twin.id != old.id and not (writer.author == "agent" and old.approved):
            return _merge(memory, connection, writer, old, twin, content, reason)
        return _supersede(memory, connection, writer, old, content, reason)


def approve(memory: Memory, scope: str | None, ref: object) -> Record:
    """For people only. `ref` names the version that they read, so an agent cannot swap the text first.

    Of two records in dispute, the one that is approved stands.
    """
    with memory.database.write(durable=True) as connection:
        old = _changeable(connection, ref, scope)
        writer = Writer(old.scope, "person", Citation(old.source, old.entry, old.session), memory.clock())
        if old.author == "person":
            _settle(connection, writer, old)
            return replace(old, duplicate=True)
        target = _disputed_by(connection, old) or old
        content = replace(RecordContent.of(target), text=old.text)
        _settle(connection, writer, target)
        return _supersede(memory, connection, writer, target, content, "approved by a person")


def set_pinned(memory: Memory, scope: str | None, ref: object, value: bool) -> Record:
    """For people only: no tool of an agent leads here."""
    with memory.database.write(durable=True) as connection:
        named = find_record(connection, ref, scope)
        check_own(named, scope)
        return _set_pinned(connection, records.versions(connection, named.lineage)[-1], value)


def check_agent_may_change(record: Record, advice: str = "tell the user if it is wrong") -> None:
    if record.approved:
        how = "pinned" if record.pinned else "written"
        raise InvalidInput(
            f"record {record.id} was {how} by a person, and only a person can change it; {advice}"
        )


def storable_text(memory: Memory, text: object) -> str:
    """Redacted before anything is derived from it, such as its identity."""
    return inputs.check_record_text(memory.database.redactor.text(inputs.check_record_text(text)))


def _checked(
    memory: Memory, text: object, kind: object, key: object, tags: object, expires: inputs.When | None
) -> RecordContent:
    redact = memory.database.redactor.text
    key = inputs.check_key(key)
    if key and redact(key) != key:  # two keys that became one would supersede each other
        raise InvalidInput("that key holds text that may not be stored; choose another")
    return RecordContent(
        inputs.check_record_kind("fact" if kind is None else kind),
        storable_text(memory, text),
        key,
        {name: redact(value) for name, value in inputs.check_tags(tags).items()},
        None if expires is None else inputs.timestamp(expires),
    )


def _inheriting(given: RecordContent, old: Record, kind: object, tags: object) -> RecordContent:
    """What the writer left out stays as it was."""
    return replace(
        given,
        kind=old.kind if kind is None else given.kind,
        key=given.key or old.key,
        tags=old.tags if tags is None else given.tags,
        disputes=old.disputes,
    )


def _changeable(connection: Connection, ref: object, scope: str | None) -> Record:
    record = find_record(connection, ref, scope)
    check_own(record, scope)
    if record.kind == inputs.FILE:
        raise InvalidInput(f"record {record.id} is the file {record.path}; edit it with the memory tool")
    if not record.current:
        raise superseded(connection, record)
    return record


def _already_there(connection: Connection, scope: str, content: RecordContent) -> Record | None:
    """The record with this key. Failing that, one with these words, unless they have another key."""
    if found := versions.holder(connection, scope, content):
        return found
    if content.key:
        return versions.holder(connection, scope, replace(content, key=None))
    return next(iter(records.keyed_with_text(connection, scope, content.text)), None)


def _vouched(
    connection: Connection, writer: Writer, content: RecordContent, old: Record | None = None
) -> Writer:
    """An agent's record is the user's only if the user's words say it."""
    if writer.author == "person" or writer.citation.source != "user":
        return writer
    subject = f"{content.key or ''}\n{old.text if old and not same_words(old.text, content.text) else ''}"
    if support.user_said(connection, writer.citation, content.text, content.kind, subject):
        return writer
    return replace(writer, citation=writer.citation._replace(source="agent", quote=None))


def _write_again(
    memory: Memory, connection: Connection, writer: Writer, old: Record, content: RecordContent
) -> Record:
    if not same_words(old.text, content.text):
        return _supersede(memory, connection, writer, old, content, None)
    if (old.author, writer.author) == ("agent", "person"):
        # A person's word protects a record from agents, so it must not be lost as a duplicate.
        return _supersede(memory, connection, writer, old, content, "confirmed by a person")
    if content.expires is None and not old.has_expired(writer.at):
        content = replace(content, expires=old.expires)
    news = (content.key, content.tags, content.expires) != (old.key, old.tags, old.expires)
    if writer.author == "person":
        return (
            _supersede(memory, connection, writer, old, content, None)
            if news
            else replace(old, duplicate=True)
        )
    if old.approved and old.has_expired(writer.at):
        return _supersede(memory, connection, writer, old, content, None)
    if old.approved and writer.citation.source == "user":  # the user has taken a dispute back
        _settle(connection, writer, old)
    if old.approved or not (news or writer.citation.source == "user" != old.source):
        return replace(old, duplicate=True)
    return _supersede(memory, connection, writer, old, content, None)


def _supersede(
    memory: Memory,
    connection: Connection,
    writer: Writer,
    old: Record,
    content: RecordContent,
    reason: str | None,
) -> Record:
    if writer.author == "agent" and old.approved:
        return _dispute(memory, connection, writer, old, content, reason)
    if not same_words(old.text, content.text):
        _settle(connection, writer, old)
    new = revise(memory, connection, writer, old, content, reason)
    if new.pinned:
        check_may_be_pinned(connection, new)
    return new


def _dispute(
    memory: Memory,
    connection: Connection,
    writer: Writer,
    old: Record,
    content: RecordContent,
    reason: str | None,
) -> Record:
    """A person's record stands, and what the user said against it is kept beside it."""
    if writer.citation.source != "user" or old.disputes:
        check_agent_may_change(old, "if the user says otherwise, save their words with a `quote` of them")
    content = replace(content, disputes=old.lineage)
    earlier = versions.holder(connection, writer.scope, content)
    if earlier is None:
        return versions.add_version(memory, connection, writer, None, content, reason)
    if same_words(earlier.text, content.text):
        return replace(earlier, duplicate=True)
    check_agent_may_change(earlier)
    return revise(memory, connection, writer, earlier, content, reason)


def _disputed_by(connection: Connection, record: Record) -> Record | None:
    return (
        records.current_versions(connection, [record.disputes]).get(record.disputes)
        if record.disputes
        else None
    )


def _settle(connection: Connection, writer: Writer, record: Record) -> None:
    for dispute in records.disputing(connection, [record.lineage]) if record.approved else ():
        versions.retire(connection, dispute, writer.at)


def _merge(
    memory: Memory,
    connection: Connection,
    writer: Writer,
    old: Record,
    twin: Record,
    content: RecordContent,
    reason: str | None,
) -> Record:
    """The writer saved `twin`, was shown `old` beside it, and now supersedes that with the same words."""
    follows = twin.version == 1 and twin.seq > old.seq and normalised(twin.text) == normalised(content.text)
    may_change = writer.author == "person" or not twin.approved
    if not (follows and may_change and subjects.are_neighbours(old, twin)):
        clash = "has that key" if twin.key else "already says that"
        raise Conflict(f"record {twin.id} {clash}; correct that one, or forget one of the two")
    _settle(connection, writer, old)
    versions.retire(connection, old, writer.at)
    reason = reason and memory.database.redactor.text(reason)
    pinned = old.pinned or twin.pinned
    new = replace(twin, lineage=old.lineage, version=old.version + 1, pinned=pinned, reason=reason)
    if not records.relink(connection, new):
        raise superseded(connection, twin)
    content = replace(RecordContent.of(twin), key=twin.key or content.key, tags={**content.tags, **twin.tags})
    if content != RecordContent.of(twin) or writer.author != twin.author:
        new = revise(memory, connection, writer, new, content, reason)
    if new.pinned:
        check_may_be_pinned(connection, new)
    return replace(new, merged=old.id)


def _set_pinned(connection: Connection, record: Record, value: bool) -> Record:
    record = replace(record, pinned=value)
    if value:
        check_may_be_pinned(connection, record)
    if not records.set_pinned(connection, record.id, value):
        raise superseded(connection, record)
    return record


def check_may_be_pinned(connection: Connection, record: Record) -> None:
    if record.kind == inputs.FILE:
        raise InvalidInput(f"record {record.id} is a file of the memory tool, which cannot be pinned")
    if record.source == "tool":
        raise InvalidInput(
            "a record from tool output is never briefed; correct it in your own words, then pin it"
        )
    check_pin_fits(connection, record)
