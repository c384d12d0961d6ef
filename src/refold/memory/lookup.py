"""Finding what a ref names. What a scope may not see is unknown to it, with the same words."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from refold.errors import InvalidInput, NotFound
from refold.memory.inputs import check_ref
from refold.memory.scopes import readable_scopes
from refold.store import log, records, scopes, sessions
from refold.store.database import Connection
from refold.store.log import Entry
from refold.store.records import Record

# As a scope: the store's owner, who sees all of them.
ANY_SCOPE = None
SIDE_REQUEST_LENGTH = 2  # a host's request for a title, say: one question and its answer


def unknown(ref: str) -> NotFound:
    return NotFound(f"unknown ref {ref}")


def seen_from(scope: str | None, found: Iterable[Record]) -> list[Record]:
    """Of an enclosing scope's records, only what a person stands behind: anyone's session may run there."""
    enclosing = readable_scopes(scope or "")
    return [
        # A pin approves the text, not the notes that an agent put beside it.
        record if own or record.author == "person" else replace(record, quote=None, reason=None)
        for record in found
        if (own := scope in (ANY_SCOPE, record.scope)) or (record.approved and record.scope in enclosing)
    ]


def history(connection: Connection, ref: object, scope: str | None) -> list[Record]:
    """The versions of a record that the scope may see, oldest first."""
    return seen_from(scope, records.versions(connection, find_record(connection, ref, scope).lineage))


def successors(connection: Connection, lineages: Iterable[str], scope: str) -> dict[str, Record]:
    """The current versions that the scope may see, by lineage."""
    current = records.current_versions(connection, list(dict.fromkeys(lineages)))
    return {record.lineage: record for record in seen_from(scope, current.values())}


def other_sides(
    connection: Connection, shown: Sequence[Record], scope: str, now: float | None
) -> dict[str, Record]:
    """For each record that is in a dispute, by its id, the record that says otherwise."""
    disputes = records.disputing(connection, [record.lineage for record in shown if record.approved])
    against = {dispute.disputes: dispute for dispute in seen_from(scope, disputes)}
    disputed = successors(connection, (record.disputes for record in shown if record.disputes), scope)
    sides = {
        record.id: against.get(record.lineage) or disputed.get(record.disputes or "") for record in shown
    }
    return {id_: side for id_, side in sides.items() if side and not side.has_expired(now)}


def find(connection: Connection, ref: object, scope: str | None) -> Entry | Record:
    ref = check_ref(ref)
    for record in seen_from(scope, records.with_ids(connection, [ref]).values()):
        return record
    for entry in log.entries_with_ref(connection, ref):
        if scope in (ANY_SCOPE, entry.scope):
            return entry
    raise unknown(ref)


def find_record(connection: Connection, ref: object, scope: str | None) -> Record:
    found = find(connection, ref, scope)
    if isinstance(found, Entry):
        raise InvalidInput(f"{ref} is a log entry, not a record")
    return found


def find_entry(connection: Connection, ref: object, scope: str | None) -> Entry:
    found = find(connection, ref, scope)
    if isinstance(found, Record):
        raise InvalidInput(f"{ref} is a record, not a log entry")
    return found


def end_of_session(connection: Connection, name: str, scope: str | None) -> Entry | None:
    """By refold's id, or else by its caller's, which other scopes may use too."""
    name = log.UNSTORABLE.sub("\ufffd", name)
    if (tip := sessions.tip(connection, name)) and scope in (ANY_SCOPE, tip.scope):
        return tip
    homes = [home for home in scopes.of_label(connection, name) if scope in (ANY_SCOPE, home)]
    if len(homes) > 1:
        raise InvalidInput(f"{len(homes)} scopes have a session called {name!a}; give --scope")
    if not homes:
        return None
    return sessions.tip(connection, sessions.with_label(connection, homes[0], name, SIDE_REQUEST_LENGTH))


def check_own(record: Record, scope: str | None) -> None:
    if scope not in (ANY_SCOPE, record.scope):
        raise InvalidInput(
            f"record {record.id} belongs to the scope {record.scope}, and can be changed only there"
        )
