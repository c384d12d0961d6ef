"""Forgetting a record, an entry, a session or a scope: in tables, index, refold's copies and files."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from refold.errors import NotFound, StoreError
from refold.memory import inputs, lookup
from refold.memory.service import Memory
from refold.memory.sources import message_of, normalised
from refold.memory.writing import check_agent_may_change
from refold.store import erase, records, scopes
from refold.store.database import Connection
from refold.store.log import Entry, read_entries
from refold.store.records import Author, Record
from refold.wire.chain import ref_of

logger = logging.getLogger("refold")

_RECENT_VERSIONS = 10


@dataclass(frozen=True)
class Forgotten:
    records: int = 0  # versions
    entries: int = 0
    copies: int = 0  # checkpoints, briefings, recall results and the like
    remaining_sources: tuple[str, ...] = ()  # entries that a forgotten record came from, or that repeat it
    remaining_records: tuple[str, ...] = ()  # records that came from a forgotten entry
    remaining_scopes: tuple[str, ...] = ()  # scopes nested in a forgotten one
    scrubbed: bool = True  # false while the files await `refold prune --compact`

    def summary(self) -> str:
        counts = f"record versions: {self.records}, entries: {self.entries}, copies: {self.copies}"
        remaining = {
            "These turns remain, and can be forgotten too": self.remaining_sources,
            "These records came from it, and remain": self.remaining_records,
            "These scopes inside it remain": self.remaining_scopes,
        }
        lines = [
            f"Forgotten ({counts}).",
            *(f"{what}: {' '.join(refs)}" for what, refs in remaining.items() if refs),
        ]
        if not self.scrubbed:
            lines.append("The store's files may hold the text until `refold prune --compact` is run.")
        return "\n".join(lines)


def forget(memory: Memory, scope: str | None, ref: object, author: Author = "person") -> Forgotten:
    """A record with all its versions or, for a person, one entry."""
    with memory.database.write(durable=True) as connection:
        erase.announce(connection)
        found = (lookup.find if author == "person" else lookup.find_record)(connection, ref, scope)
        versions: list[Record] = []
        if isinstance(found, Entry):
            outcome = erase_entries(memory, connection, found.scope, [found.id])
        else:
            lookup.check_own(found, scope)
            versions = records.versions(connection, found.lineage)
            for version in versions if author == "agent" else ():
                check_agent_may_change(version)
            outcome = erase_records(memory, connection, found.scope, [version.id for version in versions])
    scrubbed = scrub(memory, records_only=bool(versions))
    return replace(outcome, scrubbed=scrubbed, remaining_sources=_sources(memory, versions))


def forget_session(memory: Memory, scope: str | None, session: str) -> Forgotten:
    """The records that it wrote remain."""
    inputs.check_session(session)
    with memory.database.write(durable=True) as connection:
        erase.announce(connection)
        home = next((name for name in scopes.of_session(connection, session) if scope in (None, name)), None)
        if home is None:
            raise NotFound(f"unknown session {session!a}")
        outcome = _erase_sessions(memory, connection, home, [session])
    return replace(outcome, scrubbed=scrub(memory))


def forget_scope(memory: Memory, scope: str, *, nested: bool = False) -> Forgotten:
    with memory.database.write(durable=True) as connection:
        erase.announce(connection)
        present = scopes.holding_text(connection, scope)
        doomed = [name for name in present if nested or name == scope]
        if not doomed:
            others = "; only scopes nested in it do" if present else ""
            raise NotFound(f"the scope {scope} holds nothing{others}")
        outcomes = []
        for name in doomed:
            outcomes += [
                erase_records(memory, connection, name, scopes.record_ids(connection, name)),
                _erase_sessions(memory, connection, name, scopes.sessions_in(connection, name)),
                Forgotten(copies=erase.delete_scope_blobs(connection, name)),
            ]
            memory.index.remove_scope(connection, name)
    return Forgotten(
        sum(outcome.records for outcome in outcomes),
        sum(outcome.entries for outcome in outcomes),
        sum(outcome.copies for outcome in outcomes),
        remaining_scopes=tuple(name for name in present if name not in doomed),
        scrubbed=scrub(memory),
    )


def erase_records(memory: Memory, connection: Connection, scope: str, ids: Sequence[str]) -> Forgotten:
    memory.index.remove(connection, ids)
    erase.delete_records(connection, scope, ids, memory.clock())
    return Forgotten(records=len(ids), copies=erase.delete_copies(connection, scope, ids))


def erase_entries(memory: Memory, connection: Connection, scope: str, ids: Sequence[str]) -> Forgotten:
    memory.index.remove(connection, ids)
    erase.blank_entries(connection, ids)
    citing = tuple(record.id for record in records.citing(connection, ids))
    copies = erase.delete_windows(connection, scope, ids) + erase.delete_copies(connection, scope, ids)
    return Forgotten(entries=len(ids), copies=copies, remaining_records=citing)


def scrub(memory: Memory, *, records_only: bool = False) -> bool:
    """The erasure is already committed, so a store that is too busy for this step is no error.

    Rewriting PostgreSQL's tables would stop a whole team's sessions, so it is left for the operator to time.
    """
    try:
        memory.index.purge(records_only=records_only)
        if memory.database.path is None:
            return False
        if erase.rewrite_files(memory.database, records_only=records_only):
            return True
    except StoreError as error:
        logger.warning("%s", error)
    logger.warning("the store is busy, so its files may hold erased text until `refold prune --compact`")
    return False


def _erase_sessions(memory: Memory, connection: Connection, scope: str, sessions: Sequence[str]) -> Forgotten:
    ids = scopes.kept_entry_ids(connection, scope, sessions)
    copies = erase.delete_traffic(connection, scope, sessions)
    erase.mark(connection, "session", scope, sessions, memory.clock())
    outcome = erase_entries(memory, connection, scope, ids)
    return replace(outcome, copies=outcome.copies + copies)


def _sources(memory: Memory, versions: Sequence[Record]) -> tuple[str, ...]:
    refs = [version.entry for version in versions if version.entry and not version.source_gone]
    for version in versions[-_RECENT_VERSIONS:]:
        found = memory.index.search(inputs.check_query(version.text), version.scope, limit=20)
        with memory.database.read() as connection:
            for entry in read_entries(connection, [item.entry_id for item in found]):
                if (message := message_of(entry)) and normalised(version.text) in normalised(message.text):
                    refs.append(entry.id)
    return tuple(dict.fromkeys(map(ref_of, refs)))
