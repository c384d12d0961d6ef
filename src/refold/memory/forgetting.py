"""Forgetting a record, an entry, a text, a session or a scope: in tables, index, copies and files."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from refold.errors import InvalidInput, NotFound, StoreError
from refold.memory import echoes, files, inputs, lookup
from refold.memory.fingerprints import fingerprint
from refold.memory.literals import Literals
from refold.memory.service import Memory
from refold.memory.versions import RecordContent
from refold.memory.writing import check_agent_may_change
from refold.store import amending, erase, heirs, log, records, scopes, sweeping
from refold.store.database import Connection
from refold.store.log import Entry
from refold.store.records import Author, Record
from refold.store.sessions import named as named_sessions
from refold.system import spool
from refold.wire import texts
from refold.wire.chain import chain_id, ref_of
from refold.wire.dialect import MALFORMED
from refold.wire.dialects import DIALECTS

logger = logging.getLogger("refold")

MAX_TEXT_CHARACTERS = 2_000

_REFS_SHOWN = 50
_ENTRIES_PER_TRANSACTION = 200


@dataclass(frozen=True)
class Forgotten:
    records: int = 0  # versions
    entries: int = 0
    copies: int = 0  # checkpoints, briefings, recall results and the like
    remaining_sources: tuple[str, ...] = ()  # entries that a forgotten record came from, or that repeat it
    remaining_records: tuple[str, ...] = ()  # records that came from a forgotten entry, or that repeat it
    remaining_scopes: tuple[str, ...] = ()  # scopes nested in the one that was named
    scrubbed: bool = True  # false while the files await `refold prune --compact`

    def summary(self) -> str:
        counts = f"record versions: {self.records}, entries: {self.entries}, copies: {self.copies}"
        remaining = {
            "These turns remain, and can be forgotten too": self.remaining_sources,
            "These records came from it or repeat it, and remain": self.remaining_records,
            "These scopes inside it remain": self.remaining_scopes,
        }
        lines = [
            f"Forgotten ({counts}).",
            *(f"{what}: {_listed(refs)}" for what, refs in remaining.items() if refs),
        ]
        if not self.scrubbed:
            lines.append("The store's files may hold the text until `refold prune --compact` is run.")
        return "\n".join(lines)


def forget(memory: Memory, scope: str | None, ref: object, author: Author = "person") -> Forgotten:
    """A record with all its versions or, for a person, one entry."""
    with _erasing(memory) as connection:
        found: Entry | Record | None = None
        versions: list[Record] = []
        outcome = Forgotten()
        try:
            found = (lookup.find if author == "person" else lookup.find_record)(connection, ref, scope)
        except NotFound:
            if not erase.was_erased(connection, scope, inputs.check_ref(ref)):
                raise
        if isinstance(found, Entry):
            _mark_turns_of_thinking(connection, [found])
            outcome = erase_entries(memory, connection, found.scope, erase.kept_versions(connection, found))
        elif found:
            lookup.check_own(found, scope)
            versions = records.versions(connection, found.lineage)
            for version in versions if author == "agent" else ():
                check_agent_may_change(version)
            outcome = erase_records(memory, connection, found.scope, [version.id for version in versions])
    outcome = replace(outcome, scrubbed=scrub(memory, records_only=bool(versions)))
    if not isinstance(found, Entry):
        return replace(outcome, remaining_sources=echoes.of_record(memory, versions))
    turns, repeating = echoes.of_entry(memory, found)
    remaining = tuple(dict.fromkeys(outcome.remaining_records + repeating))
    return replace(outcome, remaining_sources=turns, remaining_records=remaining)


def forget_text(memory: Memory, text: str, scope: str) -> Forgotten:
    """The messages and records that held it stay, with a note in its place. The counts are of those."""
    literal, in_keys = literals_of(text)
    with memory.database.read() as connection:  # the long search holds no lock
        seen = log.last_seq(connection)
        suspects = [entry.id for entry in echoes.suspects(connection, scope, literal)]
    with _erasing(memory) as connection:
        erase.mark(connection, "prompt", scope, _in_prompts(connection, scope, literal), memory.clock())
        held = [*log.read_entries(connection, suspects), *echoes.suspects(connection, scope, literal, seen)]
        new = {entry.id: body for entry in held if (body := literal.blanked_body(entry.body or b""))}
        copies = amend_entries(memory, connection, scope, new)
        amended = [
            record.id
            for record in records.all_in(connection, scope)
            if amend_record(memory, connection, record, blanked_record(record, literal, in_keys))
        ]
        copies += erase.delete_copies(connection, scope, amended)
        copies += amending.amend_copies(connection, scope, literal.blanked_body)
        copies += amending.amend_labels(connection, scope, literal.blanked)
        if new or amended or copies:
            erase.mark(connection, "text", scope, [""], memory.clock())
        nested = tuple(name for name in scopes.holding_text(connection, scope) if name != scope)
    return Forgotten(len(amended), len(new), copies, remaining_scopes=nested, scrubbed=scrub(memory))


def _in_prompts(connection: Connection, scope: str, literal: Literals) -> list[str]:
    """A fingerprint for each way in which the scope's system prompts and tools spell it."""
    found: set[bytes] = set()
    for body in filter(literal.may_be_in, amending.preambles(connection, scope)):
        with suppress(ValueError):  # a damaged one
            found |= literal.spellings_in(texts.instructions_in(body))
    return [fingerprint(scope, each) for each in found]


def check_text(text: str) -> str:
    if len(stripped := inputs.check_storable(text, "the text", MAX_TEXT_CHARACTERS).strip()) < 2:
        raise InvalidInput("the text to forget needs at least two characters")
    return stripped


def literals_of(text: str) -> tuple[Literals, Literals]:
    """What finds it in any text, and in a record's key."""
    text = check_text(text)
    return Literals([text]), Literals([text, inputs.as_key(text) or text])


def forget_session(memory: Memory, scope: str | None, session: str) -> Forgotten:
    """By its id or its caller's. Its records remain, as do entries that another session descends from."""
    inputs.check_session(session)
    with _erasing(memory) as connection:
        named = named_sessions(connection, scope or "", session)
        home = (
            scope or ""
            if named
            else next(
                (name for name in scopes.of_session(connection, session) if scope in (None, name)), None
            )
        )
        alias = ref_of(chain_id("session", session.encode()))  # a caller's id may say who it was
        if home is not None:
            outcomes = []
            for each in named or [session]:
                heirs.bequeath(connection, home, each)
                outcomes.append(_erase_sessions(memory, connection, home, [each]))
            erase.mark(
                connection, "session", home, [alias] * (session not in (named or [session])), memory.clock()
            )
            outcome = replace(
                outcomes[0],
                entries=sum(each.entries for each in outcomes),
                copies=sum(each.copies for each in outcomes),
            )
        elif any(erase.was_erased(connection, scope, each) for each in (session, alias)):
            outcome = Forgotten()
        else:
            raise NotFound(f"unknown session {session!a}")
    return replace(outcome, scrubbed=scrub(memory))


def forget_scope(memory: Memory, scope: str, *, nested: bool = False) -> Forgotten:
    """Its name goes too. One that holds nothing is no error, so that a request can be repeated."""
    memory.backlog.catch_up()
    with memory.database.read() as connection:
        doomed = [name for name in scopes.named(connection, scope) if nested or name == scope]
    outcomes = [outcome for name in doomed for outcome in _erase_scope(memory, name)]
    with memory.database.read() as connection:
        remaining = tuple(scopes.holding_text(connection, scope))
    return Forgotten(
        sum(outcome.records for outcome in outcomes),
        sum(outcome.entries for outcome in outcomes),
        sum(outcome.copies for outcome in outcomes),
        remaining_scopes=remaining,
        scrubbed=scrub(memory, whole_scopes=True),
    )


def erase_records(memory: Memory, connection: Connection, scope: str, ids: Sequence[str]) -> Forgotten:
    memory.index.remove(connection, ids)
    erase.delete_records(connection, scope, ids, memory.clock())
    return Forgotten(records=len(ids), copies=erase.delete_copies(connection, scope, ids))


def erase_entries(memory: Memory, connection: Connection, scope: str, ids: Sequence[str]) -> Forgotten:
    memory.index.remove(connection, ids)
    erase.blank_entries(connection, scope, ids)
    citing = tuple(record.id for record in records.citing(connection, ids))
    return Forgotten(
        entries=len(ids), copies=_delete_copies(connection, scope, ids), remaining_records=citing
    )


def amend_entries(memory: Memory, connection: Connection, scope: str, new: dict[str, bytes]) -> int:
    """Returns the number of copies that went."""
    memory.index.remove(connection, list(new))
    _mark_turns_of_thinking(connection, list(log.read_entries(connection, list(new))))
    amending.amend_entries(connection, scope, new)
    return _delete_copies(connection, scope, list(new))


def _mark_turns_of_thinking(connection: Connection, erased: Sequence[Entry]) -> None:
    """So that a client which sends the thinking again has it left out."""
    for entry in erased:
        with suppress(*MALFORMED):
            if (
                entry.body
                and entry.role == "assistant"
                and DIALECTS[entry.dialect].shape(entry.body).incidental
            ):
                amending.mark_turn_of(connection, entry)


def amend_record(memory: Memory, connection: Connection, old: Record, new: Record) -> bool:
    """Its identity was a digest of what it said. Two that now say the same both stay."""
    if new == old:
        return False
    if old.identity not in (identities := RecordContent.of(new).identities()):
        taken = {each.identity for each in records.with_identities(connection, new.scope, identities)}
        new = replace(new, identity=next((each for each in identities if each not in taken), new.id))
    memory.index.remove(connection, [new.id])
    amending.amend_record(connection, new)
    memory.index.add_record(connection, new.id, new.scope, records.searchable_text(new))
    return True


def scrub(memory: Memory, *, records_only: bool = False, whole_scopes: bool = False) -> bool:
    """The erasure is already committed, so a store that is too busy for this step is no error.

    Rewriting PostgreSQL's tables would stop a whole team's sessions, so it is left for the operator to time.
    """
    spool.discard_all()
    memory.index.drop_cached()
    if memory.database.path is None:
        return False
    try:
        if not whole_scopes:  # whose postings mean nothing without the salts that went with them
            memory.index.purge(records_only=records_only)
        if sweeping.sweep(memory.database):
            return True
    except StoreError as error:
        logger.warning("%s", error)
    logger.warning("the store is busy, so its files may hold erased text until `refold prune --compact`")
    return False


@contextmanager
def _erasing(memory: Memory) -> Iterator[Connection]:
    memory.backlog.catch_up()  # so that no row or name outlasts the erasure there
    with memory.database.write(durable=True) as connection:
        erase.announce(connection)
        yield connection


def _erase_scope(memory: Memory, scope: str) -> Iterator[Forgotten]:
    """The bulk goes in short transactions, between which other scopes' sessions get to write."""
    with memory.database.read() as connection:
        bulk = scopes.kept_entry_ids(connection, scope, scopes.sessions_in(connection, scope))
    while len(bulk) > _ENTRIES_PER_TRANSACTION:
        some = [bulk.pop() for _ in range(_ENTRIES_PER_TRANSACTION)]
        with memory.database.write_in_turn() as connection:
            memory.index.remove(connection, some)
            erase.blank_entries(connection, scope, some)
        yield Forgotten(entries=len(some))
    with _erasing(memory) as connection:
        yield Forgotten(copies=erase.delete_scope_blobs(connection, scope))
        yield erase_records(memory, connection, scope, scopes.record_ids(connection, scope))
        yield _erase_sessions(memory, connection, scope, scopes.sessions_in(connection, scope))
        erase.mark(connection, "scope", scope, [""] if scope else [], memory.clock())
        erase_name(memory, connection, scope)


def erase_name(memory: Memory, connection: Connection, scope: str) -> None:
    """Of a scope that holds no text any more."""
    memory.index.remove_scope(connection, scope)
    erase.conceal_scope(connection, scope)


def _erase_sessions(memory: Memory, connection: Connection, scope: str, sessions: Sequence[str]) -> Forgotten:
    ids = scopes.kept_entry_ids(connection, scope, sessions)
    copies = erase.delete_traffic(connection, scope, sessions)
    erase.mark(connection, "session", scope, sessions, memory.clock())
    outcome = erase_entries(memory, connection, scope, ids)
    return replace(outcome, copies=outcome.copies + copies)


def _delete_copies(connection: Connection, scope: str, entry_ids: Sequence[str]) -> int:
    windows = erase.delete_windows(connection, scope, entry_ids) if entry_ids else 0
    return windows + erase.delete_copies(connection, scope, entry_ids, nested=False)


def blanked_record(record: Record, literal: Literals, in_keys: Literals) -> Record:
    """The note may be longer than the text, and a name that outgrew its limit could not be imported."""
    blank, path = literal.blanked, record.path
    tags = {name: value for name, value in record.tags.items() if blank(name) == name}
    return replace(
        record,
        text=blank(record.text),
        quote=record.quote and blank(record.quote),
        reason=record.reason and blank(record.reason),
        path=path and (files.ROOT + blank(path.removeprefix(files.ROOT)))[: files.MAX_PATH_CHARACTERS],
        key=record.key and in_keys.blanked(record.key)[: inputs.MAX_KEY_CHARACTERS].strip(),
        tags={name: blank(value)[: inputs.MAX_TAG_CHARACTERS] for name, value in tags.items()},
    )


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _REFS_SHOWN
    return " ".join(names[:_REFS_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
